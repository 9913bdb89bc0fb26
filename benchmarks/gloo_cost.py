#!/usr/bin/env python3
"""What Ringside costs a PyTorch job on Gloo. The job runs twice at once, with and without Ringside,
and the two take short turns in random order, so that both meet the same noise."""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from figures import median_of

LOOPS = ("step", "all-reduce")


def time_of(job: subprocess.Popen[str], loop: str) -> float:
    assert job.stdin and job.stdout
    print(loop, file=job.stdin, flush=True)
    return float(job.stdout.readline())


def run_pair(ringside: Path, rounds: int, back_end: str) -> dict[str, tuple[float, float]]:
    """For each loop, its bare time and the ratio of the two times."""
    job = [sys.executable, str(Path(__file__).with_name("gloo_job.py")), back_end]
    results = {}
    with ExitStack() as stack:
        recording = stack.enter_context(tempfile.TemporaryDirectory())
        bare, recorded = (
            stack.enter_context(
                subprocess.Popen(
                    prefix + job,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                    env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"},
                )
            )
            for prefix in ([], [str(ringside), "run", "-o", recording, "--"])
        )
        turns: dict[str, list[dict[subprocess.Popen[str], float]]] = {loop: [] for loop in LOOPS}
        for _ in range(rounds):
            for loop in LOOPS:
                order = random.sample([bare, recorded], 2)
                turns[loop].append({each: time_of(each, loop) for each in order})
        for loop, times in turns.items():
            results[loop] = (
                statistics.median(each[bare] for each in times),
                statistics.median(each[recorded] / each[bare] for each in times),
            )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, nargs="?", default=Path("build/test"))
    parser.add_argument("--runs", type=int, default=15, help="pairs of jobs")
    parser.add_argument("--rounds", type=int, default=60, help="turns of each job in a run")
    parser.add_argument("--step-on", choices=["gloo", "nccl"], default="gloo")
    options = parser.parse_args()
    if subprocess.run([sys.executable, "-c", "import torch"], capture_output=True).returncode != 0:
        return print("PyTorch on Gloo: skipped, since this Python has no PyTorch")
    runs = [
        run_pair(options.build / "bin/ringside", options.rounds, options.step_on)
        for _ in range(options.runs)
    ]
    for loop in LOOPS:
        bare = median_of([1e6 * run[loop][0] for run in runs])
        ratio = median_of([run[loop][1] for run in runs])
        print(f"PyTorch, {loop}: {bare:.5g} µs bare, and {ratio:.4f} times that under Ringside")
    return None


if __name__ == "__main__":
    main()
