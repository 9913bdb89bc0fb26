"""Verdicts from a job's output."""

import gzip
import random

import pytest

from harness import RINGSIDE, execute
from leftovers import (
    finding_in,
    info_lines,
    saved,
    timeout_line,
    torchrun_lines,
    traceback_lines,
    unpack,
    why,
    why_text,
)

NOBODY = ("unexplained", [])
LOST = "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.1]:9"
PREFIXES = {
    "none": "",
    "srun": "{rank:2}: ",
    "srun of torchrun": "0: ",
    "Open MPI 4": "[1,{rank}]<stderr>:",
    "Open MPI 5": "[prterun-vm-7@1,{rank}]<stderr>: ",
    "MPICH": "[{rank}] ",
    "torchrun": "[default{rank}]:",
    "Ray": "\x1b[36m(RayTrainWorker pid=90{rank}, ip=10.0.0.1)\x1b[0m ",
    "kubectl": "[pod/train-{rank}/main] 2026-12-30T05:57:55.810923652Z ",
    "pdsh": "node1: ",
}


def interleaved(logs, prefix):
    """The lines of all ranks, each in its order, and then torchrun's."""
    streams = [
        [prefix.format(rank=int(path.parent.name)) + line for line in path.read_text().splitlines()]
        for path in sorted(logs.glob("*/std*.log"))
    ]
    turns = [stream for stream in streams for _ in stream]
    random.Random(1).shuffle(turns)
    shared = "" if "{rank" in prefix else prefix
    own = [shared + line for line in (logs / "torchrun.log").read_text().splitlines()]
    return "".join(f"{line}\n" for line in [*(stream.pop(0) for stream in turns), *own])


@pytest.mark.parametrize("prefix", PREFIXES)
def test_ranks_in_one_file_give_the_verdict_of_a_file_each(tmp_path, prefix):
    for name in ("watchdog", "mesh_stuck", "device_assert", "moe_splits", "pipe_order"):
        logs = unpack(name, tmp_path) / "logs"
        (tmp_path / "slurm-7.out").write_text(interleaved(logs, PREFIXES[prefix]))
        assert finding_in(tmp_path / "slurm-7.out") == finding_in(logs), name


BAR = "\r 40%|████      | 4/10 [00:01<00:02]"
SAVED_AS = {
    "Windows": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "colours": lambda text: text.replace("\n", "\x1b[0m\n\x1b[1;31m").encode(),
    "progress bars": lambda text: text.replace("\n[rank", f"\n{BAR * 3}[rank").encode(),
    "a bar of megabytes": lambda text: (BAR * 100_000 + text).encode(),
    "lines run together": lambda text: text.replace(".\n[rank", ".[rank").encode(),
    "a cut last line": lambda text: text[:-100].encode(),
    "blank lines": lambda text: text.replace("\n", "\n\n").encode(),
    "a hole": lambda text: b"\0" * 5000 + b"\n" + text.encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("name", ["watchdog", "device_assert"])
def test_a_log_as_people_have_it_reads_as_a_clean_one(tmp_path, name, form):
    text = interleaved(unpack(name, tmp_path) / "logs", "")
    (tmp_path / "clean").write_text(text)
    (tmp_path / "other").write_bytes(SAVED_AS[form](text))
    assert why_text(tmp_path / "other") == why_text(tmp_path / "clean")


def test_a_log_may_come_through_a_pipe(tmp_path):
    text = interleaved(unpack("watchdog", tmp_path) / "logs", "")
    assert execute(RINGSIDE, "why", "/dev/stdin", input=text).stdout.startswith("HANG  rank 1 ")


def timeouts(*ranks):
    return [timeout_line(rank) for rank in ranks]


def old_style(line):
    return line.partition("]:")[2].replace("E101 10:00:00.123456789", "E")


OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
LOGS = {
    "a silent rank that torchrun ended": (
        [*timeouts(1, 2), *torchrun_lines(1, -6, [0, 2])],
        ("absent", [0]),
    ),
    "one that it ended too soon to tell": (
        [*timeouts(1), *torchrun_lines(1, -6, [0], time="10:00:00")],
        NOBODY,
    ),
    "one of two that had time": ([*timeouts(1), *torchrun_lines(1, -6, [0])], ("absent", [0])),
    "only rank 0's output": (
        ["[default0]:" + timeout_line(0), *torchrun_lines(0, -6, [1])],
        NOBODY,
    ),
    "most ranks are silent": ([*timeouts(1), *torchrun_lines(1, -6, [0, 2, 3])], NOBODY),
    "the only gap": (timeouts(0, 1, 3), ("absent", [2])),
    "an excerpt": (timeouts(0, 1, 3, 7), NOBODY),
    "Ray drops lines": (
        [f"(W pid=9{r}) {timeout_line(r)} [repeated 2x across cluster]" for r in (0, 1, 3)],
        NOBODY,
    ),
    "before ranks were marked": (
        [*map(old_style, timeouts(0, 2, 3)), *torchrun_lines(2, -6, [0, 1, 3])],
        ("absent", [1]),
    ),
    "another function": (
        [*timeouts(0, 2), timeout_line(1, operation="BROADCAST")],
        ("mismatch", [1]),
    ),
    "another size": ([*timeouts(0, 1), timeout_line(2, count=9)], ("mismatch", [2])),
    "torchrun's first failure may be a victim": (torchrun_lines(0, -6, [1, 2]), None),
    "but not of SIGSEGV": (torchrun_lines(2, -11, [0, 1]), ("dead", [2])),
    "the first error, though another rank ended first": (
        [
            *traceback_lines("[rank0]: ", LOST),
            *traceback_lines("[rank1]: ", OOM),
            *torchrun_lines(0, 1, [1]),
        ],
        ("dead", [1]),
    ),
    "a traceback without a rank": (
        [*traceback_lines("", OOM), *torchrun_lines(1, 1, [0])],
        ("dead", [1]),
    ),
    "two such, of which one is a victim's": (
        [*traceback_lines("", OOM), *traceback_lines("", LOST), *torchrun_lines(1, 1, [0])],
        None,
    ),
    "one that was caught, like the timeouts that followed": (
        [
            *traceback_lines("", "FileNotFoundError: cache"),
            "step failed: Timed out waiting 5000ms for recv operation to complete",
            *torchrun_lines(0, 1, [1]),
        ],
        None,
    ),
    "one that was printed long before the rank lost its peer": (
        [
            *traceback_lines("0: ", "KeyError: 'x'"),
            "0: [rank0]:[E101 10:00:00.1 ProcessGroupNCCL.cpp:9] [PG ID 0 PG GUID 0 Rank 0] Process"
            " group watchdog thread terminated with exception: NCCL error: remote process exited",
            "srun: error: n0: task 1: Killed",
            "srun: error: n0: task 0: Aborted",
        ],
        ("dead", [1]),
    ),
    "handlers of SIGTERM that raise": (
        [
            *torchrun_lines(1, 3, [0])[:1],
            *traceback_lines("[rank0]: ", "RuntimeError: preempted"),
            *torchrun_lines(1, 3, [0])[1:],
        ],
        ("dead", [1]),
    ),
    "an exit without a word": (
        [*traceback_lines("[rank0]: ", LOST), *torchrun_lines(1, 1, [0])],
        ("dead", [1]),
    ),
    "a restart": (
        [
            *traceback_lines("[rank1]: ", OOM),
            *torchrun_lines(1, 1, [0]),
            *traceback_lines("[rank0]: ", "FileNotFoundError: checkpoint"),
            *torchrun_lines(0, 1, [1], time="10:01:00"),
        ],
        ("dead", [1]),
    ),
    "a checkpoint's error, which every rank repeats": (
        [
            f"[rank{rank}]: {line}"
            for rank in range(3)
            for line in [
                *traceback_lines("", "CheckpointException: CheckpointException ranks:[2]"),
                "Traceback (most recent call last): (RANK 2)",
                "OSError: [Errno 28] No space left on device",
            ]
        ],
        ("dead", [2]),
    ),
    "a kernel's timeout is no collective's": (
        [
            *traceback_lines("[rank1]: ", "DistBackendError: CUDA error: the launch timed out"),
            *timeouts(0),
        ],
        ("dead", [1]),
    ),
    "one error on all ranks": (
        [*traceback_lines("[rank0]: ", OOM), *traceback_lines("[rank1]: ", OOM)],
        ("error", [0, 1]),
    ),
    "an error that was only printed": (traceback_lines("1: ", "KeyError: 'x'"), None),
    "an error after the rank's own timeout": (
        [*timeouts(0, 1), *traceback_lines("[rank1]: ", "ValueError: loss is nan")],
        NOBODY,
    ),
    "a download's timeout is no collective's": (
        [*traceback_lines("[rank0]: ", "TimeoutError: timed out"), *timeouts(1)],
        ("dead", [0]),
    ),
    "srun's tasks": (
        [
            "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0.",
            "srun: error: n1: task 2: Out Of Memory",
            "srun: Terminating StepId=7.0",
            "srun: error: n[0-1]: tasks 0-1,3: Killed",
        ],
        ("dead", [2]),
    ),
    "a task that is a whole node": (
        [*timeouts(0, 5), "srun: error: n1: task 1: Killed", "srun: error: n0: task 0: Aborted"],
        NOBODY,
    ),
    "the time limit": (
        [
            "slurmstepd: error: *** STEP 7.0 ON n0 CANCELLED AT 2026-01-01 DUE TO TIME LIMIT ***",
            "srun: error: n0: task 1: Killed",
            "srun: error: n0: task 0: Terminated",
        ],
        None,
    ),
    "mpirun": (
        ["mpirun noticed that process rank 3 with PID 9 on node n1 exited on signal 11 (Segv)."],
        ("dead", [3]),
    ),
    "spawn": (
        ["-- Process 1 terminated with the following error:", *traceback_lines("", OOM)],
        ("error", [1]),
    ),
    "a creation that one rank never joins": (
        [
            *(f"{r}: {line}" for r in (0, 2) for line in info_lines(r, 3, "n", created=False)),
            "1: n:101:101 [0] NCCL INFO cudaDriverVersion 13000",
        ],
        ("init", [1]),
    ),
    "one whose other logs are not here": (info_lines(0, 2, "n", created=False), None),
}


@pytest.mark.parametrize("case", LOGS)
def test_a_log_names_only_a_rank_that_it_has_evidence_against(tmp_path, case):
    lines, found = LOGS[case]
    verdict = why(saved(tmp_path / "lora_rank1.log", *lines))
    assert [(each["kind"], each["culprits"]) for each in verdict["findings"][:1]] == [found] * bool(
        found
    )
    assert (found is not None and found != NOBODY) != ("to settle it" in verdict["notes"][-1])


def test_a_rank_whose_file_is_not_here_is_not_taken_for_silent(tmp_path):
    logs = unpack("endless_kernel", tmp_path) / "logs"
    for path in logs.glob("2/*"):
        path.unlink()
    assert finding_in(logs) == NOBODY


def test_a_loaders_error_is_shown_where_its_worker_raised_it(tmp_path):
    outer = traceback_lines("", "ValueError: Caught ValueError in DataLoader worker process 0.")
    inner = traceback_lines("", "ValueError: no label", "__getitem__", "data.py")
    lines = [f"[rank1]: {line}" for line in [*outer, f"Original {inner[0]}", *inner[1:]]]
    text = why_text(saved(tmp_path / "log", *lines, *traceback_lines("[rank0]: ", LOST)))
    assert "ValueError: no label, at __getitem__ (data.py:12)" in text


@pytest.mark.parametrize(
    ("last", "found"),
    [([8, 8, 8], None), ([8, 8, 9], ("mismatch", [2])), ([8, 0, 8], ("absent", [1]))],
)
def test_calls_that_nccl_logs_are_counted_by_their_lines(tmp_path, last, found):
    call = (
        "AllReduce: opCount 0 sendbuff 0x1 recvbuff 0x1 count {} datatype 7 op 0 root 0 comm 0xc0 "
    )
    for rank, count in enumerate(last):
        calls = [
            call.format(each) + "[nranks=3] stream 0x2" for each in [8] * 100 + [count] if each
        ]
        saved(tmp_path / f"nccl.n.{100 + rank}", *info_lines(rank, 3, "n", *calls))
    assert finding_in(tmp_path) == found


def network(ports=2, name="IB", direct="/GDRDMA", version="2.28.9"):
    listed = "".join(f" [{port}]mlx5_{port}:1/IB" for port in range(ports))
    return [
        f"NCCL version {version}+cuda13.0",
        f"NET/IB : Using{listed} [RO]; OOB eth0:10.0.0.1<0>"
        if ports
        else "NET/IB : No device found.",
        f"Using network {name}",
        f"Channel 00/0 : 0[0] -> 1[0] [send] via NET/{name}/0{direct}",
    ]


@pytest.mark.parametrize(
    ("odd", "kinds"),
    [
        (network(), []),
        (network(ports=0, name="Socket", direct=""), ["sockets"]),
        (network(direct=""), ["no-gpu-direct"]),
        (network(ports=1), ["unlike-topology"]),
        (network(version="2.27.7"), ["unlike-version"]),
        (["NCCL_PROTO set by environment to LL", *network()], ["unlike-settings"]),
    ],
)
def test_an_info_log_gives_advice_on_the_odd_node(tmp_path, odd, kinds):
    usual = "NCCL_PROTO set by environment to Simple"
    nodes = [[*network(), usual], [*odd, usual], [*network(), usual]]
    lines = [line for r, own in enumerate(nodes) for line in info_lines(r, 3, f"n{r}", *own)]
    advice = why(saved(tmp_path / "log", *lines))["advice"]
    assert [(each["kind"], each["ranks"]) for each in advice] == [(kind, [1]) for kind in kinds]


def test_a_logs_text_cannot_steer_the_terminal(tmp_path):
    log = saved(tmp_path / "log", *traceback_lines("[rank0]: ", "ValueError: \x1b]0;title\a{}"))
    assert "ValueError: \\x1b]0;title" in why_text(log) and "\x1b" not in why_text(log, "--all")
