#!/usr/bin/env python3
"""`ringside why` on Flight Recorder dumps beside torchfrtrace, and on a large log beside grep."""

import argparse
import json
import os
import pickle
import sys
import tempfile
import time
from pathlib import Path

from scale import Run, measure

ENTRIES = 2000
CULPRIT = 5
FILES = [f"/usr/lib/python3/site-packages/torch/module{depth}.py" for depth in range(15)]
FRAMES = [{"name": "call", "filename": file, "line": 7} for file in [*FILES, "/home/train.py"]]
CHATTER = (
    "[2026-01-01 10:00:00,123] [INFO] [logging.py:96] [Rank 0] step={0}, skipped=0, lr=[1e-05]\n"
    "iteration {0}/500000 | consumed samples: 10240 | elapsed time per iteration (ms): 1234.5 | "
    "lm loss: 2.123456E+00 | grad norm: 0.512 | number of nan iterations: 0 |\n"
)
CALL = (
    "node0:100:100 [0] NCCL INFO AllReduce: opCount {0:x} sendbuff 0x7f2a4c000000 recvbuff "
    "0x7f2a4c000000 count 1048576 datatype 7 op 0 root 0 comm 0x55d0c0 [nranks=8] stream 0x55d0d0\n"
)
TIMEOUT = (
    "[rank{0}]:[E101 10:00:00.1 ProcessGroupNCCL.cpp:616] [Rank {0}] Watchdog caught collective "
    "operation timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE, NumelIn=8, NumelOut=8, "
    "Timeout(ms)=600000) ran for 600020 milliseconds before timing out.\n"
)


def dump_of(ranks: int, is_culprit: bool) -> bytes:
    start = time.time_ns() - 3600 * 10**9
    entries = []
    for index in range(ENTRIES - is_culprit):
        is_done = index < ENTRIES - 1
        entries.append(
            {
                "frames": list(FRAMES),
                "record_id": index,
                "pg_id": 0,
                "process_group": ("0", "default_pg"),
                "thread_name": "python",
                "thread_id": "1",
                "collective_seq_id": index + 1,
                "p2p_seq_id": 0,
                "op_id": index + 1,
                "profiling_name": "nccl:all_reduce",
                "time_created_ns": start + index * 10**6,
                "input_sizes": [[1024]],
                "input_dtypes": ["Float"],
                "output_sizes": [[1024]],
                "output_dtypes": ["Float"],
                "state": "completed" if is_done else "scheduled",
                "time_discovered_started_ns": None,
                "time_discovered_completed_ns": start + index * 10**6 + 9 if is_done else None,
                "retired": is_done,
                "timeout_ms": 600_000,
                "is_p2p": False,
            }
        )
    config = {"0": {"name": "0", "desc": "default_pg", "ranks": str(list(range(ranks)))}}
    return pickle.dumps({"version": "2.10", "pg_config": config, "entries": entries}, 2)


def why(ringside: Path, path: Path) -> Run:
    run = measure([str(ringside), "why", "--json", str(path)], os.sched_getaffinity(0))
    assert json.loads(run.output)["findings"][0]["culprits"] == [CULPRIT]
    return run


def compare_dumps(ringside: Path, python: str, ranks: int, folder: Path) -> None:
    dumps = [dump_of(ranks, is_culprit) for is_culprit in (False, True)]
    for rank in range(ranks):
        (folder / f"trace_{rank}").write_bytes(dumps[rank == CULPRIT])
    ours = why(ringside, folder)
    print(f"{ranks} dumps: {ours.seconds:.2f} s and {ours.peak_mib:.0f} MiB")
    if not python:
        return
    tool = [python, "-m", "torch.distributed.flight_recorder.fr_trace", str(folder), "-p", "trace_"]
    theirs = measure(["sh", "-c", 'exec "$@" 2> /dev/null', "sh", *tool], os.sched_getaffinity(0))
    print(
        f"  torchfrtrace: {theirs.seconds:.1f} s and {theirs.peak_mib:.0f} MiB; "
        f"{theirs.seconds / ours.seconds:.1f} and {theirs.peak_mib / ours.peak_mib:.1f} times as much"
    )


def compare_log(ringside: Path, name: str, lines: str, gibibytes: float, folder: Path) -> None:
    block = "".join(lines.format(index) for index in range(10_000))
    path = folder / "job.log"
    with path.open("w") as log:
        log.write("node0:100:100 [0] NCCL INFO comm 0x55d0c0 rank 0 nranks 8 - Init COMPLETE\n")
        for _ in range(int(gibibytes * 2**30 / len(block))):
            log.write(block)
        log.writelines(TIMEOUT.format(rank) for rank in range(8) if rank != CULPRIT)
    search = ["grep", "-c", "Watchdog caught", str(path)]
    pairs = [(measure(search, os.sched_getaffinity(0)), why(ringside, path)) for _ in range(3)]
    grep, ours = (min(runs) for runs in zip(*pairs, strict=True))
    print(
        f"{gibibytes:g} GiB of {name}: {ours.seconds:.2f} s and {ours.peak_mib:.0f} MiB; "
        f"grep {grep.seconds:.2f} s, so {grep.seconds / ours.seconds:.2f} of its speed"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ringside", type=Path)
    parser.add_argument("--ranks", type=int, default=256)
    parser.add_argument("--gibibytes", type=float, default=2)
    parser.add_argument(
        "--python", default=sys.executable, help='with PyTorch 2.10 or later; or ""'
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare_dumps(options.ringside, options.python, options.ranks, Path(folder))
    for name, lines in {"training output": CHATTER, "NCCL's calls": CALL}.items():
        with tempfile.TemporaryDirectory() as folder:
            compare_log(options.ringside, name, lines, options.gibibytes, Path(folder))


if __name__ == "__main__":
    main()
