"""What each command says of a recording whose files are missing or cut short."""

import json
import shutil
import struct
import sys

import pytest

from gpu_jobs import STANDIN, on_ranks, run_on_gpu
from harness import RINGSIDE, Bench, eventually, execute, first_finding, succeed

CANNOT_TELL = "Cannot tell whether the job hung: "


def copy_of(original, bench):
    shutil.copytree(original.recording, bench.recording)
    [folder] = bench.folders()
    return folder


@pytest.fixture(scope="module")
def hung(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("hung"))
    job = """
        world = Communicator(load(), fork_ranks(2), 2)
        world.complete(3)
        time.sleep(0.7)
        if world.rank == 0:
            world.get_stuck()
        hang()
    """
    bench.run(bench.script(job), "--stall-after", "3", "--on-stall", "kill")
    assert first_finding(bench.why()) == ("absent", [1])
    return bench


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("traced"))
    job = """
        import glob
        world = Communicator(load(), 0, 1)
        world.complete(1500)
        while not glob.glob("recording/*/history"):
            time.sleep(0.05)
        world.complete(1500)
    """
    bench.record(bench.script(job), "--trace")
    return bench


def ends_of_segments(path):
    content, ends = path.read_bytes(), [0]
    while ends[-1] < len(content):
        ends.append(ends[-1] + 12 + struct.unpack_from("<I", content, ends[-1] + 8)[0])
    return ends[1:]


def keep_start(path, size):
    path.write_bytes(path.read_bytes()[:size])


def spoil_states(folder, segments, extra_bytes, keeps_newer):
    oldest, *newer = sorted(folder.glob("state-*"))
    keep_start(oldest, ends_of_segments(oldest)[segments - 1] + extra_bytes)
    for path in newer:
        keep_start(path, 40) if keeps_newer else path.unlink()


def assert_cannot_tell(bench, words):
    text, as_json = bench.why_text(), bench.why_text("--json")
    assert (text.returncode, as_json.returncode) == (2, 2), text.stdout
    verdict = json.loads(as_json.stdout)
    assert verdict["findings"] == [] and words in verdict["cannot_tell"]
    assert text.stdout.startswith(CANNOT_TELL + verdict["cannot_tell"])


@pytest.mark.parametrize("segments", [1, 2])
@pytest.mark.parametrize(
    ("extra_bytes", "keeps_newer", "words"),
    [(5, True, "is cut short"), (0, True, "is cut short"), (0, False, "ends before the job did")],
)
def test_a_state_that_ends_before_the_hang(bench, hung, segments, extra_bytes, keeps_newer, words):
    spoil_states(copy_of(hung, bench), segments, extra_bytes, keeps_newer)
    assert_cannot_tell(bench, words)


def test_a_copy_that_was_made_before_the_hang_but_has_its_verdict(bench, hung):
    folder = copy_of(hung, bench)
    spoil_states(folder, 1, 0, False)
    keep_start(folder / "profile-1", ends_of_segments(folder / "profile-1")[0])
    assert_cannot_tell(bench, "ends before the job did")


def test_a_short_job_whose_last_state_is_gone(bench, traced):
    max(copy_of(traced, bench).glob("state-*")).unlink()
    assert_cannot_tell(bench, "ends before the job did")
    assert "lost: 1 file" in bench.output("report")


def test_a_changed_byte_of_the_history_is_a_loss(bench, traced):
    history = copy_of(traced, bench) / "history"
    content = bytearray(history.read_bytes())
    content[len(content) // 2] ^= 1
    history.write_bytes(content)
    assert "lost: 1 file" in bench.output("report")


def test_a_long_silence_after_a_call_whose_end_cannot_be_seen(bench):
    source = """
        rank.call(world)
        time.sleep(2)
        os.kill(os.getpid(), signal.SIGTERM)
    """
    run_on_gpu(bench, STANDIN, on_ranks(bench, 2, source), "--kernel-events", "off")
    assert_cannot_tell(bench, "the ends of the last ones cannot be seen")


def test_every_view_says_that_it_cannot_tell(bench, hung, prefix):
    spoil_states(copy_of(hung, bench), 2, 5, True)
    assert bench.output("top").startswith(CANNOT_TELL)
    assert CANNOT_TELL in bench.output("report")
    assert "is cut short" in bench.report()["cannot_tell"]
    page = bench.output("report", "--html", "-")
    assert CANNOT_TELL in page and "No hang" not in page
    assert bench.report("--baseline", hung.recording)["baseline"]["gone_findings"] == []
    program = f"""import ringside
recording = ringside.Recording({str(bench.recording)!r})
print(recording.verdict().cannot_tell)
recording.findings()"""
    result = execute(
        sys.executable, "-c", program, env={"PYTHONPATH": prefix / "lib/python3/dist-packages"}
    )
    assert "is cut short" in result.stdout
    assert "ringside.Error: cannot tell whether the job hung" in result.stderr


def test_a_healthy_job_of_which_a_node_is_missing(bench):
    runs = [bench.start(bench.script(f"train({rank}, 2)")) for rank in range(2)]
    assert [run.wait(60) for run in runs] == [0, 0]
    assert bench.why()["cannot_tell"] is None
    folder = bench.folders()[0]
    for state in folder.glob("state-*"):
        state.unlink()
    assert_cannot_tell(bench, f"{folder.name} has no state file")
    assert bench.report()["cost"]["lost"]["files"] == 1
    shutil.rmtree(folder)
    assert_cannot_tell(bench, "missing the data of rank")
    assert "lost: 1 rank" in bench.output("report")


def test_a_job_that_was_only_killed_has_a_verdict_on_any_node(bench):
    job = "world = Communicator(load(), fork_ranks(2), 2); world.complete(3); hang()"
    run = bench.start(bench.script(job))
    copy = Bench(bench.directory / "copy")

    def copy_has_the_calls():
        shutil.rmtree(copy.recording, ignore_errors=True)
        execute("cp", "-r", bench.recording, copy.recording)
        return "so far: 2 ranks made 6 calls" in copy.why_text().stdout

    copy.directory.mkdir()
    eventually(copy_has_the_calls)
    bench.kill(run)
    eventually(lambda: "so far" not in copy.why_text().stdout)
    assert succeed(RINGSIDE, "why", copy.recording).startswith("No hang or mismatch until its data")


@pytest.mark.parametrize("name", ["history", "profile-1"])
@pytest.mark.parametrize("fate", ["missing", "cut short"])
def test_a_lost_file_is_named_and_counted(bench, traced, name, fate):
    path = copy_of(traced, bench) / name
    assert "nothing was lost" in bench.output("report")
    # A cut between two segments leaves no trace in the file.
    path.unlink() if fate == "missing" else keep_start(path, ends_of_segments(path)[0])
    note = f"{path.parent.name}/{name} is {fate}"
    report = bench.report()
    assert (report["notes"], report["cost"]["lost"]["files"]) == ([note], 1)
    assert "lost: 1 file" in bench.output("report")
    for kind in ["sqlite", "perfetto", "folded", *["proxytrace"] * (name == "history")]:
        export = ["export", bench.recording, "--format", kind, "-o", bench.directory / "out"]
        assert note in execute(RINGSIDE, *export).stderr
