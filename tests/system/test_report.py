"""The report's pace and cost, and what changed since a baseline."""

import re

import pytest

from harness import RINGSIDE, Bench, execute
from reports import simulate
from test_activity import trace

GRID = {"tensor": 2, "data": 4, "pipeline": 2, "ranks_per_host": 2}


@pytest.fixture
def other(bench):
    (bench.directory / "other").mkdir()
    return Bench(bench.directory / "other")


def compare(bench, other):
    return bench.report("--baseline", other.recording)["baseline"]


def test_the_pace_splits_calls_into_waiting_and_moving(bench, other):
    simulate(other.recording)
    simulate(bench.recording, trouble="host", culprit=2, size=0.5)
    report, healthy = bench.report(), other.report()["pace"]
    pace = report["pace"]
    assert [(each["kind"], each["culprits"]) for each in report["findings"]] == [("late-host", [2])]
    assert pace["step"] > 1.3 * healthy["step"]
    assert pace["own"] + pace["waiting"] + pace["moving"] == pytest.approx(1)
    assert min(pace["ranks"], key=lambda rank: rank["waiting"])["rank"] == 2
    call = pace["calls"][0]
    (before,) = (each for each in healthy["calls"] if each["bytes"] == call["bytes"])
    assert call["waiting"] > 5 * before["waiting"]
    assert call["moving"] == pytest.approx(before["moving"], rel=0.2)
    text = bench.output("report")
    assert re.search(r"\n  late-host: rank 2 .*; a fix saves about \d+%\n", text)
    assert f"{pace['step'] * 1000:.3g} ms a step: {pace['own']:.0%} outside calls" in text
    assert re.search(r"waiting +moving +model\n.*% +\d+ .*s .*s +-  ReduceScatter of ", text)


def test_like_communicators_share_a_row(bench):
    simulate(bench.recording, **GRID)
    rows = bench.output("report", "--all").partition("model\n")[2].partition("\n\n")[0].splitlines()
    calls = bench.report()["pace"]["calls"]
    assert len(rows) < len(calls) / 2
    assert any(re.search(r"AllReduce .* \(8 x 2 ranks\)", row) for row in rows)


def test_the_recording_states_its_cost(bench):
    bench.record(bench.script("train(fork_ranks(4))"))
    cost = bench.report()["cost"]
    files = [path for folder in bench.folders() for path in folder.iterdir() if path.is_file()]
    assert cost["bytes"] == sum(path.stat().st_size for path in files)
    of_calls = sum(path.stat().st_size for path in files if not path.name.startswith("profile"))
    assert (cost["calls"], cost["bytes_per_call"]) == (16, of_calls / 16)
    assert 1 << 20 < cost["ring_bytes"] <= 16 << 20
    assert cost["agent_cpu"] > 0 and cost["agent_memory"] > 1 << 20
    assert not any(cost["lost"].values())
    assert bench.output("report").count("  nothing was lost\n") == 1


def test_losses_are_counted_in_the_cost(bench):
    job = bench.script("""
        from marking import blip
        agent = int(os.readlink(os.environ["RINGSIDE_RING_DIRECTORY"] + "/agent").split()[0])
        blip("before")
        os.kill(agent, signal.SIGSTOP)
        blip("flood", 100_000)
        os.kill(agent, signal.SIGCONT)
    """)
    bench.run(job, "--buffer-size", "1")
    report = bench.report()
    lost = sum(process["lost_events"] for process in report["processes"])
    assert report["cost"]["lost"]["events"] == lost > 0
    assert f"lost: {lost} events" in bench.output("report")


@pytest.mark.parametrize("style", ["blocking", "overlapped", "halo"])
def test_noise_and_length_are_no_change(bench, other, style):
    shape = GRID if style == "blocking" else {"data": 8}
    simulate(other.recording, **shape, style=style, seed=1, steps=60)
    simulate(bench.recording, **shape, style=style, seed=2, steps=150)
    lines = bench.output("report", "--baseline", other.recording).splitlines()
    assert "much as the baseline's" in lines[0]
    assert lines[1:] == ["No finding, setting or time differs by more than noise."]


def test_a_late_rank_shows_as_waiting_and_a_slow_link_as_moving(bench, other):
    simulate(other.recording, data=8, ranks_per_host=1, seed=1)
    for trouble, size, finding, kind in (
        ("host", 0.5, "late-host", "waiting"),
        ("link", 8, "slow-link", "moving"),
    ):
        bench.recording = bench.directory / trouble
        simulate(bench.recording, data=8, ranks_per_host=1, seed=2, trouble=trouble, size=size)
        worse, better = compare(bench, other), compare(other, bench)
        assert [each["kind"] for each in worse["new_findings"]] == [finding]
        assert (better["gone_findings"], better["new_findings"]) == (worse["new_findings"], [])
        first = worse["changes"][0]
        assert (first["kind"], better["changes"][0]["kind"]) == (kind, kind)
        assert first["before"] == better["changes"][0]["after"] < first["after"]
        step = worse["step"]
        added = sum(each["share"] for each in worse["changes"])
        assert added == pytest.approx(1 - step["before"] / step["after"], rel=0.3)


def test_calls_are_matched_between_jobs_of_different_sizes(bench, other):
    simulate(other.recording, data=4)
    simulate(bench.recording, data=8, trouble="host")
    changed = compare(bench, other)
    assert {"name": "ranks", "before": "4", "after": "8"} in changed["setup"]
    assert all(each["before"] is not None for each in changed["changes"])
    assert changed["changes"][0]["kind"] == "waiting"


KERNELS = """
    start_cuda()
    begin = now()
    kernel("warm_up", 100_000_000, begin=begin)
    for step in range({steps}):
        for name, milliseconds in {kernels}.items():
            kernel(name, milliseconds * 1_000_000, begin=begin)
    time.sleep(0.2)
"""


def test_kernels_are_compared_by_the_visit_however_long_the_runs(bench, other):
    trace(other, KERNELS.format(steps=10, kernels={"same": 50, "gemm": 40, "old": 30}))
    trace(bench, KERNELS.format(steps=30, kernels={"same": 50, "gemm": 90, "new": 20}))
    changes = compare(bench, other)["changes"]
    assert [tuple(each[key] for key in ("name", "before", "after", "per")) for each in changes] == [
        ("gemm", pytest.approx(0.04), pytest.approx(0.09), "a visit"),
        ("old", pytest.approx(0.9), None, "a rank"),
        ("new", None, pytest.approx(0.6), "a rank"),
    ]
    text = bench.output("report", "--baseline", other.recording)
    assert re.search(r"\n +\+[\d.]+% +40 ms +90 ms  a visit  kernel   gemm\n", text)
    assert "3 times the baseline's work" in text


def test_settings_regions_and_functions_are_compared(bench, other):
    source = """
        from marking import region
        def checkpoint():
            time.sleep(float(os.environ["PAUSE"]))
        with region("saving"):
            checkpoint()
        train(0, size=1, identifier=os.getpid())
    """
    same = {"NCCL_ALGO": "Ring"}
    before = {"PAUSE": 0.1, "NCCL_PROTO": "LL", "NCCL_DEBUG_FILE": "a", "MASTER_PORT": 1}
    after = {"PAUSE": 2, "NCCL_BUFFSIZE": "\x1b[2J", "NCCL_DEBUG_FILE": "b", "MASTER_PORT": 2}
    other.record(other.script(source), "--sample", env=same | before)
    bench.record(bench.script(source), "--sample", env=same | after)
    changed = compare(bench, other)
    assert [tuple(each.values()) for each in changed["setup"]] == [
        ("NCCL_BUFFSIZE", None, "\x1b[2J"),
        ("NCCL_PROTO", "LL", None),
    ]
    assert {(each["kind"], each["name"]) for each in changed["changes"] if each["share"] > 0} >= {
        ("region", "saving"),
        ("blocked", "checkpoint (job0.py)"),
    }
    assert "\x1b" not in bench.output("report", "--baseline", other.recording)


def test_a_baseline_that_is_no_recording_is_named(bench):
    simulate(bench.recording)
    result = execute(RINGSIDE, "report", bench.recording, "--baseline", bench.directory / "absent")
    assert (result.returncode, result.stdout, "absent" in result.stderr) == (2, "", True)


def test_names_are_cut_between_characters(bench):
    job = """
        name = "\\u6f22" * 400
        ctypes.CDLL(None).prctl(15, ("x" + name).encode())
        library = ctypes.CDLL(os.environ["BUILD_DIRECTORY"] + "/lib/libringside.so.1")
        for start in ("", "x", "xx"):
            library.ringside_region_begin((start + name).encode())
            Communicator(load(), 0, 1, len(start) + 1, (start + name).encode()).complete()
            time.sleep(0.1)
            library.ringside_region_end()
    """
    bench.record(bench.script(job))
    views = [["report"], ["report", "--all"], ["report", "--json"], ["report", "--html", "-"]]
    for view in [*views, ["why", "--all"], ["why", "--all", "--json"]]:
        text = bench.output(*view)
        assert "\u6f22" in text or "\\u6f22" in text
        assert "\ufffd" not in text and "\\ufffd" not in text
