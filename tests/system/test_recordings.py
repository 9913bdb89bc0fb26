"""Recordings that are restarted, partial, damaged, or cannot be written."""

import os
import random
import shutil
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest

from harness import (
    KILL_AT_STALL,
    NATIVE_JOB,
    PLUGIN,
    RINGSIDE,
    agent_of,
    eventually,
    execute,
    first_finding,
    in_namespaces,
    is_running,
)


def record_hang_on_two_nodes(bench):
    """Ranks 0 and 1 under one agent, 2 and the absent 3 under another. Returns the two folders."""
    runs = []
    folders = []
    for first in (0, 2):
        job = bench.script(f"train({first} + fork_ranks(2), absent=3)")
        runs.append(bench.start(job, "--stall-after", "3", "--on-stall", "kill"))
        folders += eventually(lambda known=frozenset(folders): set(bench.folders()) - known)
    for run in runs:
        run.wait(60)
    return folders


def test_restarts_are_attempts(bench):
    for fault in ("absent=1", "absent=2", "absent=None"):
        bench.run(bench.script(f"train(fork_ranks(4), {fault})"), *KILL_AT_STALL)
    verdict = bench.why()
    assert (verdict["attempt"], verdict["attempts"], first_finding(verdict)) == (
        2,
        3,
        ("absent", [2]),
    )
    assert first_finding(bench.why("--attempt", "1")) == ("absent", [1])
    assert first_finding(bench.why("--attempt", "3")) is None
    assert "there is no attempt 4: the recording has 3" in bench.why_text("--attempt", "4").stderr


def test_restarts_under_one_agent_are_attempts(bench):
    job = bench.script("""
        rank = fork_ranks(3)
        os.environ["RANK"] = str(2 - rank)
        attempt = int(sys.argv[1])
        world = Communicator(load(), rank, 3, identifier=attempt)
        world.complete(count=9 if (attempt, rank) == (1, 0) else 8)
        world.close()
    """)
    result = bench.run(["sh", "-c", '"$@" 1; "$@" 2', "-", *job])
    verdict = bench.why()
    assert (verdict["attempt"], verdict["attempts"], first_finding(verdict)) == (
        1,
        2,
        ("mismatch", [2]),
    )
    assert "Attempt 1 of 2" in result.stderr


def test_nodes_merge_by_copying_and_missing_ones_are_named(bench):
    waiting, culprits = record_hang_on_two_nodes(bench)
    aside = culprits.rename(bench.directory / culprits.name)
    verdict = bench.why()
    assert (first_finding(verdict), verdict["missing_ranks"]) == (("unexplained", []), [2, 3])
    assert "missing the data of ranks 2, 3" in bench.why_text().stdout

    shutil.copytree(aside, culprits)
    shutil.rmtree(waiting)
    verdict = bench.why()
    assert (first_finding(verdict), verdict["missing_ranks"]) == (("absent", [3]), [0, 1])


def test_a_node_whose_data_stops_early_is_not_accused(bench):
    # Clocks are aligned by the ends of collectives, so the ranks must really make them together.
    job = """
        def wait_for(name):
            while not os.path.exists(name):
                time.sleep(0.02)
        world = Communicator(load(), {rank}, 2)
        open("ready{rank}", "w").close()
        wait_for("ready%d" % (1 - {rank}))
        world.complete(2)
        wait_for("go")
        world.complete(3)
        world.get_stuck()
        hang()
    """
    runs = [bench.start(bench.script(job.format(rank=1)))]
    (early,) = eventually(bench.folders)
    runs.append(bench.start(bench.script(job.format(rank=0))))

    def copy_has_the_calls():
        shutil.rmtree(bench.directory / "copy", ignore_errors=True)
        shutil.copytree(bench.recording, bench.directory / "copy", ignore=lambda *_: ["board"])
        return "made 4 calls" in execute(RINGSIDE, "why", bench.directory / "copy").stdout

    eventually(copy_has_the_calls)
    (bench.directory / "copy" / early.name).rename(bench.directory / "cut")
    (bench.directory / "go").touch()
    eventually(lambda: "made 12 calls" in bench.why_text().stdout or bench.why()["findings"])
    time.sleep(4)
    for run in runs:
        run.terminate()
        run.wait(60)
    shutil.rmtree(early)
    (bench.directory / "cut").rename(early)
    verdict = bench.why()
    assert first_finding(verdict) == ("unexplained", [])
    assert any("rank 1" in note and "cut short" in note for note in verdict["notes"])


@pytest.mark.parametrize("rescuer", ["why", "a later run"])
def test_after_sigkill_of_everything_the_rings_are_saved_and_removed(bench, rescuer):
    job = """
        print(os.environ["RINGSIDE_RING_DIRECTORY"])
        input()
        train(fork_ranks(4), absent=2)
    """
    run = bench.start(bench.script(job), stdin=subprocess.PIPE)
    rings = Path(run.stdout.readline().strip())
    eventually(lambda: bench.why_text().returncode == 0)
    # So that the hang is only in the rings.
    agent = agent_of(run)
    os.kill(agent, signal.SIGSTOP)
    run.stdin.write("\n")
    run.stdin.flush()
    eventually(lambda: len(list(rings.glob("*.ring"))) == 4)
    time.sleep(2)
    bench.kill(run)
    eventually(lambda: not is_running(agent))
    rescue = (
        ["why", bench.recording]
        if rescuer == "why"
        else ["run", "-o", bench.directory / "other", "true"]
    )
    eventually(lambda: execute(RINGSIDE, *rescue) and not rings.exists())
    assert first_finding(bench.why()) == ("absent", [2])


def test_nothing_stays_on_the_node(bench):
    rings = bench.run(
        bench.script("print(os.environ['RINGSIDE_RING_DIRECTORY']); train(0, 1)")
    ).stdout.strip()
    assert rings.startswith("/")
    assert not Path(rings).exists()


@pytest.mark.parametrize(
    ("prepare", "words"),
    [
        (lambda path: None, "No such file or directory"),
        (Path.touch, "recording is empty"),
        (Path.mkdir, "holds no recording"),
        (
            lambda path: (
                (path / "a").mkdir(parents=True),
                (path / "a/state-1").write_text("x" * 99),
            ),
            "header is damaged",
        ),
        (
            lambda path: ((path / "a").mkdir(parents=True), (path / "a/state-1").touch()),
            "cut short",
        ),
        (
            lambda path: ((path / "a").mkdir(parents=True), os.mkfifo(path / "a/state-1")),
            "cannot be read",
        ),
        (
            lambda path: ((path / "a").mkdir(parents=True), (path / "a/1.ring").touch()),
            "not a ring",
        ),
    ],
)
def test_what_is_no_recording_gets_a_clear_error(bench, prepare, words):
    prepare(bench.recording)
    result = bench.why_text("--json")
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr


@pytest.mark.parametrize("where", ["directory", "segment"])
def test_a_newer_recording_is_refused(bench, where):
    bench.run(["true"])
    if where == "directory":
        (bench.recording / "format").write_bytes(b"\xef\xbb\xbfRingside recording 9\r\n")
    else:
        (bench.folders()[0] / "state-99").write_bytes(
            b"RSEG" + struct.pack("<HHI", 9, 0xFFFF - 9, 0)
        )
    result = bench.why_text()
    assert result.returncode == 2
    assert "format version 9" in result.stderr


def test_damage_gives_a_partial_verdict_or_an_error_and_accuses_nobody_else(bench):
    record_hang_on_two_nodes(bench)
    intact = {path: path.read_bytes() for path in bench.recording.glob("*/state-*")}
    dice = random.Random(1)
    outcomes = set()
    for _ in range(60):
        for path, content in intact.items():
            at = dice.randrange(len(content))
            path.write_bytes(
                dice.choice(
                    [
                        content,
                        content[:at],
                        content[:at] + bytes([content[at] ^ 16]) + content[at + 1 :],
                    ]
                )
            )
        result = bench.why_text()
        outcomes.add(result.returncode)
        if result.returncode != 2:
            verdict = bench.why()
            assert first_finding(verdict) in (("absent", [3]), ("unexplained", []), None), (
                result.stdout
            )
            assert first_finding(verdict) == ("absent", [3]) or verdict["notes"]
    assert 1 in outcomes
    assert outcomes <= {0, 1, 2}


def test_a_damaged_ring_never_crashes_the_reader(bench):
    job = """
        world = Communicator(load(), fork_ranks(2), 2)
        for func in ("AllReduce", "Send", "Recv") * 3:
            world.transfer(world.get_stuck(func=func, root=1 - world.rank), 1 - world.rank, True, [4, 3, 1])
    """
    execute(
        *bench.script(job), env={"NCCL_PROFILER_PLUGIN": PLUGIN, "RINGSIDE_OUTPUT": bench.recording}
    )
    ring = next(bench.recording.glob("*/*.ring"))
    content = ring.read_bytes()
    used = sorted(
        {
            at // 8 * 8
            for block in range(0, len(content), 4096)
            if any(content[block : block + 4096])
            for at in range(block, min(block + 4096, len(content)))
            if content[at]
        }
    )
    dice = random.Random(2)
    with ring.open("r+b", buffering=0) as file:
        for _ in range(150):
            places = [dice.choice(used) + dice.randrange(8) for _ in range(6)]
            for at in places:
                os.pwrite(file.fileno(), bytes([dice.choice([0, 1, 127, 128, 255])]), at)
            assert execute(
                RINGSIDE, "why", bench.recording, "--all", errors="replace"
            ).returncode in (0, 1, 2), places
            for at in places:
                os.pwrite(file.fileno(), content[at : at + 1], at)


def test_an_unwritable_recording_costs_neither_the_job_nor_the_verdict(bench):
    bench.recording = Path("/proc/nowhere")
    healthy = bench.run(bench.script("train(0, 1); print('done'); sys.exit(5)"))
    assert (healthy.returncode, healthy.stdout) == (5, "done\n")
    assert healthy.stderr.count("cannot create /proc/nowhere") == 1
    assert (
        "HANG  rank 1"
        in bench.run(bench.script("train(fork_ranks(4), absent=1)"), *KILL_AT_STALL).stderr
    )


def test_a_full_disk_is_reported_and_recovered_from(bench):
    job = bench.script("""
        world = Communicator(load(), 0, 1)
        world.complete(3)
        time.sleep(1.5)
        os.remove("disk/filler")
        world.complete(4)
    """)
    (bench.directory / "disk").mkdir()
    steps = f"""mount -t tmpfs -o size=64k none disk; cat /dev/zero > disk/filler 2>/dev/null
        {RINGSIDE} run -o disk/recording -- {job[0]} {job[1]} && {RINGSIDE} why disk/recording"""
    result = execute(*in_namespaces("--mount"), "sh", "-c", steps, cwd=bench.directory)
    assert result.stderr.count("No space left on device") == 1
    assert "made 7 calls" in result.stdout
    assert "writes to the recording failed" in result.stdout


def test_ten_million_collectives_take_no_more_room_and_hide_no_early_mismatch(bench):
    run = bench.start([NATIVE_JOB, "many"], stdin=subprocess.PIPE)
    agent = agent_of(run)

    def make_calls(count):
        run.stdin.write(f"{count}\n")
        run.stdin.flush()
        run.stdout.readline()
        time.sleep(1)
        pids = [agent, bench.why("--all")["ranks"][0]["pid"]]
        peaks = [
            int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
            for pid in pids
        ]
        return peaks, sum(path.stat().st_size for path in bench.recording.glob("*/state-*"))

    early_peaks, _ = make_calls(1_000_000)
    late_peaks, disk = make_calls(9_000_000)
    # One byte per collective would add 27 MB.
    assert all(
        late - early < 8 * 1024 for early, late in zip(early_peaks, late_peaks, strict=True)
    ), (early_peaks, late_peaks)
    assert disk < 2 << 20
    run.stdin.close()
    assert run.wait(60) == 0
    (finding,) = bench.why()["findings"]
    assert (finding["kind"], finding["culprits"]) == ("mismatch", [1])
    sides = [
        (side["call"]["number"], side["call"]["count"]) for side in finding["evidence"]["sides"]
    ]
    assert sides == [(5, 1005), (5, 77)]


def test_a_trace_locates_mismatches_that_the_digest_cannot(bench):
    job = """
        rank = fork_ranks(3)
        world = Communicator(load(), rank, 3)
        world.complete(3)
        world.complete(2, count=5 if rank == 0 else 6)
        world.complete(1500)
    """
    bench.run(bench.script(job), "--trace")
    assert "on the count of AllReduce #4" in bench.why_text().stdout
