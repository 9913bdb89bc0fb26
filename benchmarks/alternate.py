#!/usr/bin/env python3
"""Runs the tightest loops by turns with and without Ringside, and compares the medians."""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from figures import has_nvidia_gpu, median_of

MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--mca", "btl", "self,vader"]
ONE_NODE = {"NCCL_MULTI_RANK_GPU_ENABLE": "1", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}


def compare(title: str, ringside: Path, command: list[str], runs: int) -> None:
    """The command prints each of its times as `NAME NUMBER us`."""
    times: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for run in range(2 * runs):
        with tempfile.TemporaryDirectory() as recording:
            prefix = [str(ringside), "run", "-o", recording, "--"] * (run % 2)
            output = subprocess.check_output(prefix + command, text=True, env=os.environ | ONE_NODE)
        for name, number in re.findall(r"([\w-]+) ([\d.]+) us", output):
            times[name][run % 2].append(float(number))
    for name, samples in times.items():
        bare, recorded = map(median_of, samples)
        print(f"{title}, {name}: {bare:.4g} µs bare, {recorded:.4g} µs under Ringside,", end=" ")
        print(f"{recorded.value / bare.value:.3f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, nargs="?", default=Path("build/test"))
    parser.add_argument("--only", choices=["mpi", "decode"])
    parser.add_argument("--runs", type=int, default=11, help="of each kind")
    options = parser.parse_args()
    ringside = options.build / "bin/ringside"
    loop, decode = (options.build / f"bin/ringside-benchmark-{name}" for name in ("mpi", "decode"))
    if options.only != "decode" and not (loop.exists() and shutil.which(MPIRUN[0])):
        print("MPI's all-reduce: skipped, since there is no Open MPI")
    elif options.only != "decode":
        for ranks in (2, 4) if len(os.sched_getaffinity(0)) >= 8 else (2,):
            command = [*MPIRUN, "--oversubscribe", "-n", str(ranks), str(loop)]
            compare(f"MPI, {ranks} ranks", ringside, command, options.runs)
    if options.only != "mpi" and not (decode.exists() and has_nvidia_gpu()):
        print("A decode step: skipped, since it needs an NVIDIA GPU and NCCL 2.30")
    elif options.only != "mpi":
        compare("A decode step", ringside, [str(decode)], options.runs)


if __name__ == "__main__":
    main()
