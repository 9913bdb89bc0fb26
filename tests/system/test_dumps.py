"""Verdicts from Flight Recorder dumps, RAS reports, py-spy and proxy traces."""

import gzip
import json
import os
import pickle
import sys

import pytest

from harness import RINGSIDE, ROOT, execute, first_finding
from leftovers import (
    Recorder,
    finding_in,
    info_lines,
    ras_json,
    recorders,
    save_dumps,
    saved,
    timeout_line,
    unpack,
    why,
    why_text,
)

NOBODY = ("unexplained", [])
# By job: the verdict of its dumps, of its logs, and of its RAS report.
VERDICTS = {
    "ddp_healthy": (None, None, None),
    "watchdog": (("absent", [1]), ("absent", [1]), ("absent", [1])),
    "fsdp_no_data": (("mismatch", [1]), ("absent", [1]), ("absent", [1])),
    "mesh_stuck": (("absent", [3]), ("absent", [3]), None),
    "device_assert": (NOBODY, ("dead", [1]), None),
    "endless_kernel": (NOBODY, NOBODY, None),
    "moe_splits": (("mismatch", []), NOBODY, None),
    "pipe_order": (("deadlock", [1, 2]), NOBODY, None),
}


@pytest.mark.parametrize("name", VERDICTS)
def test_what_real_jobs_left_gives_the_culprit_or_nobody(tmp_path, name):
    job = unpack(name, tmp_path)
    of_dumps, of_logs, of_ras = VERDICTS[name]
    assert finding_in(job / "pickle") == finding_in(job / "json") == of_dumps
    assert finding_in(job / "logs") == of_logs
    assert not (job / "ras").exists() or finding_in(job / "ras") == of_ras
    assert finding_in(job) == (of_logs if name == "device_assert" else of_dumps)


def test_a_verdict_has_the_users_names_and_says_how_sure_it_is(tmp_path):
    job = unpack("mesh_stuck", tmp_path)
    text = why_text(job)
    assert 'rank 3 (vm, pid 4990) never called AllReduce #14 on communicator "mesh_tp"' in text
    assert "at mesh (torch_jobs.py:298)" in text and "how sure  certain" in text
    assert why(job / "logs")["findings"][0]["confidence"] == "likely"


def test_a_rank_without_a_dump_is_explained_by_its_traceback(tmp_path):
    job = unpack("device_assert", tmp_path)
    assert why(job / "pickle")["missing_ranks"] == [1, 2]
    text = why_text(job / "pickle", job / "logs/1/stderr.log")
    assert text.startswith("DEAD  rank 1 ") and "needed it for AllReduce #10" in text
    assert "device-side assert triggered, at ddp (torch_jobs.py:249)" in text


@pytest.mark.parametrize(("lost", "found"), [(2, ("absent", [1])), (1, NOBODY)])
def test_a_missing_dump_is_named_and_never_blamed(tmp_path, lost, found):
    dumps = unpack("watchdog", tmp_path) / "pickle"
    (dumps / f"trace_{lost}").unlink()
    assert finding_in(dumps) == found
    assert f"there is no data of rank {lost}" in why(dumps)["notes"]


def test_a_log_says_less_than_a_dump_and_is_no_mismatch_for_that(tmp_path):
    ranks = recorders(3)
    for recorder in ranks[:2]:
        recorder.collective("all_reduce_barrier", state="scheduled", size=1)
    save_dumps(ranks[:2], tmp_path)
    saved(tmp_path / "log", timeout_line(2, sequence=1, count=1))
    assert finding_in(tmp_path) == NOBODY


def test_the_setting_for_next_time_does_settle_it(tmp_path):
    assert "TORCH_NCCL_ENABLE_TIMING=1" in why_text(unpack("endless_kernel", tmp_path) / "json")
    ranks = recorders(3)
    for rank, recorder in enumerate(ranks):
        recorder.collective(time_discovered_started_ns=recorder.capacity)
        recorder.collective(state="scheduled" if rank == 2 else "started")
    (tmp_path / "timed").mkdir()
    assert finding_in(save_dumps(ranks, tmp_path / "timed")) == ("gpu-blocked", [2])


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("wrong", [None, 2100, 2990])
def test_buffers_that_have_wrapped_at_different_calls_are_compared(tmp_path, protocol, wrong):
    ranks = [Recorder({"0": [0, 1, 2], f"own{rank}": [rank]}) for rank in range(3)]
    for step in range(1, 3000):
        for rank, recorder in enumerate(ranks):
            recorder.collective(size=step % 7 + (1000 if (rank, step) == (1, wrong) else 1))
        if step % 2:
            ranks[0].collective(group="own0")
    verdict = why(save_dumps(ranks, tmp_path, protocol=protocol))
    found = [(each["culprits"], each["evidence"]["call"]["number"]) for each in verdict["findings"]]
    assert found == ([([1], wrong)] if wrong else []) and not verdict["cannot_tell"]


@pytest.mark.parametrize("capacity", [2000, 10])
@pytest.mark.parametrize("idle", [None, 2])
def test_batches_of_sends_take_the_state_of_their_last_entry(tmp_path, capacity, idle):
    ranks = recorders(3, capacity=capacity)
    for rank, recorder in enumerate(ranks):
        names = f"send {rank}->{(rank + 1) % 3}", f"recv {rank}<-{(rank - 1) % 3}"
        for _ in range(5):
            recorder.batch(*names)
        if idle not in (None, rank):
            recorder.batch(*names, state="scheduled")
    assert finding_in(save_dumps(ranks, tmp_path)) == (idle and ("unmatched-p2p", [idle]))


def test_dumps_of_a_healthy_job_at_different_moments_blame_nobody(tmp_path):
    ranks = recorders(3)
    for rank, recorder in enumerate(ranks):
        for _ in range(5 + 2 * rank):
            recorder.collective()
    verdict = why(save_dumps(ranks, tmp_path))
    assert not verdict["findings"] and "ranks 0, 1 is older than the rest" in verdict["notes"][0]


@pytest.mark.parametrize(("seconds", "found"), [(0.01, None), (30, ("absent", [0]))])
def test_a_call_in_flight_is_a_hang_only_once_it_has_lasted(tmp_path, seconds, found):
    ranks = recorders(2)
    for recorder in ranks:
        recorder.collective()
    ranks[1].collective(state="scheduled")
    assert finding_in(save_dumps(ranks, tmp_path, seconds_later=seconds)) == found


class Runs:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def doubled(times):
    value = [1]
    for _ in range(times):
        value = [value] * 1000
    return value


BAD_FILES = {
    "cut short": lambda whole, _: whole[: len(whole) // 2],
    "more than plain data": lambda _, folder: pickle.dumps({"entries": Runs(folder / "ran")}),
    "no Flight Recorder dump": lambda *_: pickle.dumps({"weights": [1.0]}),
    "neither a dump nor text": lambda *_: b"PK\3\4\0\0",
    "nested too deeply": lambda *_: b'{"entries": ' + b"[" * 10_000,
    "its JSON is damaged at byte 14": lambda *_: b'{"entries": [}',
    "it is cut short": lambda whole, _: gzip.compress(whole)[:-30],
    "the Flight Recorder was off": lambda *_: b'{"version": "2.4", "entries": []}',
    "repeats its own values": lambda *_: pickle.dumps(
        {
            "version": "2.4",
            "entries": [{"collective_seq_id": 1, "input_sizes": doubled(3)}] * 1000,
        }
    ),
}


@pytest.mark.parametrize("words", BAD_FILES)
def test_a_bad_file_is_named_and_the_rest_gives_the_verdict(tmp_path, words):
    dumps = unpack("watchdog", tmp_path) / "pickle"
    bad = dumps / "trace_2"
    bad.write_bytes(BAD_FILES[words](bad.read_bytes(), tmp_path))
    verdict = why(dumps)
    assert verdict["findings"][0]["culprits"] == [1] and not (tmp_path / "ran").exists()
    assert any(
        note.startswith(f"{bad} was not read") and words in note for note in verdict["notes"]
    )
    alone = execute(RINGSIDE, "why", bad)
    assert alone.returncode == 2 and words in alone.stderr


def test_a_dump_is_known_by_its_content_and_its_rank_by_its_name(tmp_path):
    job = unpack("watchdog", tmp_path)
    (tmp_path / "mixed").mkdir()
    (tmp_path / "mixed/rank0-2026.log").write_bytes((job / "pickle/trace_0").read_bytes())
    (tmp_path / "mixed/1.gz").write_bytes(gzip.compress((job / "pickle/trace_1").read_bytes()))
    text = json.dumps(json.loads((job / "json/trace_2.json").read_text()), indent=2)
    (tmp_path / "mixed/RANK_2.txt").write_text("\ufeff" + text, newline="\r\n")
    verdict = why(tmp_path / "mixed")
    assert (verdict["findings"][0]["culprits"], verdict["missing_ranks"]) == ([1], [])


@pytest.mark.parametrize(
    ("reports", "found"),
    [
        ([ras_json([5, 5, 4, 5])], ("absent", [2])),
        ([ras_json([5, 5, 4, 5]), ras_json([9, 9, 8, 9])], None),
        ([ras_json([4, 5, 4, 4])], None),
        ([ras_json([5, 5, 5, 5], missing=[3])], ("dead", [3])),
    ],
    ids=["behind", "moving", "ahead", "silent"],
)
def test_ras_as_json(tmp_path, reports, found):
    for number, report in enumerate(reports):
        saved(tmp_path / f"ras-{number}", report)
    assert finding_in(tmp_path) == found


def test_equal_counts_in_ras_say_what_is_left_to_look_for(tmp_path):
    for number in range(2):
        saved(tmp_path / f"ras-{number}", ras_json([5, 5, 5]))
    assert "no rank has left out a collective" in execute(RINGSIDE, "why", tmp_path).stdout
    saved(tmp_path / "ras-1", ras_json([6, 6, 6]))
    assert "left out a collective" not in execute(RINGSIDE, "why", tmp_path).stdout


def test_ras_names_a_process_until_a_log_gives_its_rank(tmp_path):
    job = unpack("mesh_stuck", tmp_path)
    assert "behind the others: pid 4990 on 127.0.0.1" in why_text(job / "ras")
    assert finding_in(job / "ras", *job.glob("logs/*/stdout.log"), job / "logs/torchrun.log") == (
        "absent",
        [3],
    )


def spied(pid, state, *frames):
    head = [f"Process {pid}: python train.py", "Python v3.11.7 (/usr/bin/python3.11)", ""]
    return [*head, f'Thread {pid} ({state}): "MainThread"', *(f"    {each}" for each in frames)]


IN_BARRIER = "barrier (torch/distributed/distributed_c10d.py:4164)", "main (train.py:30)"
SAVING = "save (train.py:12)", "main (train.py:29)"


@pytest.mark.parametrize(
    ("stacks", "found"),
    [
        ([("idle", *IN_BARRIER), ("idle", *SAVING), ("idle", *IN_BARRIER)], ("absent", [1])),
        ([("active", "main (train.py:31)")] * 2 + [("idle", *SAVING)], ("absent", [2])),
        ([("active", *SAVING), *[("idle", *IN_BARRIER)] * 2], ("absent", [0])),
        (
            [("idle", *SAVING), ("idle", "wait_for (train.py:40)"), *[("idle", *IN_BARRIER)] * 2],
            NOBODY,
        ),
    ],
    ids=["blocked", "others spin", "one spins", "one may wait for a request"],
)
def test_py_spy_as_text(tmp_path, stacks, found):
    for rank, stack in enumerate(stacks):
        saved(tmp_path / f"rank{rank}.txt", *spied(50 - rank, *stack))
    assert finding_in(tmp_path) == found
    assert "train.py:12" in why_text(tmp_path)


@pytest.mark.parametrize(
    ("capture", "found"), [("net-stall-4", None), ("missing-4", None), ("healthy-4", "nothing")]
)
def test_a_proxy_trace_gives_the_culprit_of_its_recording(bench, capture, found):
    replay = [
        sys.executable,
        ROOT / "tools/replay_capture.py",
        ROOT / "tests/data/captures" / capture,
    ]
    bench.run(replay)
    trace = saved(bench.directory / "proxy.log", *bench.proxy_lines())
    assert finding_in(trace) == (None if found else finding_in(bench.recording))


def test_the_proxy_trace_of_rocm_7_2_lists_finished_operations_as_active(tmp_path):
    folder = unpack("rccl", tmp_path) / "logs"
    healthy = execute(RINGSIDE, "why", folder / "healthy.log")
    assert (healthy.returncode, "HANG" in healthy.stdout) == (2, False)
    [finding] = why(folder / "absent.log")["findings"]
    assert (finding["kind"], finding["waiting"]) == ("unexplained", [0])


@pytest.mark.parametrize("late", [None, "host", "gpu"])
def test_traces_of_kernels_show_a_late_rank(tmp_path, late):
    for rank in range(3):
        events = []
        # One trace ends before its last kernel does.
        for step in range(40 - (rank == 2)):
            delay = 30_000 if late else 0
            launch = 10**6 + step * (delay + 10_000) + (delay if (rank, late) == (1, "host") else 0)
            start = launch + 10 + (delay if (rank, late) == (1, "gpu") else 0)
            end = 10**6 + step * (delay + 10_000) + delay + 1000
            kernel = {"cat": "kernel", "name": "ncclDevKernel_AllReduce", "dur": end - start}
            group = {"Process Group Name": "0", "Process Group Description": "default_pg"}
            linked = {"args": {"correlation": step} | group}
            events += [
                {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": launch} | linked,
                kernel | {"ts": start} | linked,
            ]
        trace = {"distributedInfo": {"rank": rank, "world_size": 3}, "traceEvents": events}
        saved(tmp_path / f"{9 - rank}.pt.trace.json", json.dumps(trace))
    assert finding_in(tmp_path) == (late and (f"late-{late}", [1]))

    for rank, name in enumerate(["IB", "Socket", "IB"]):
        network = ["NET/IB : Using [0]mlx5_0:1/IB [RO]; OOB eth0", f"Using network {name}"]
        saved(tmp_path / f"n{rank}.log", *info_lines(rank, 3, f"n{rank}", *network))
    verdict = why(tmp_path)
    assert first_finding(verdict) == (late and (f"late-{late}", [1]))
    assert [(each["kind"], each["ranks"]) for each in verdict["advice"]] == [("sockets", [1])]
