#!/usr/bin/env python3
"""The bus bandwidth that `ringside report` gives, beside what nccl-tests prints for the same run.

It needs nccl-tests built with MPI=1. The ranks share GPU 0, and talk over loopback sockets."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

PROGRAMS = {
    "all_reduce": "AllReduce",
    "all_gather": "AllGather",
    "reduce_scatter": "ReduceScatter",
    "broadcast": "Broadcast",
    "reduce": "Reduce",
    "sendrecv": "Recv",
}
AS_OWN_HOST = 'NCCL_HOSTID=host$OMPI_COMM_WORLD_RANK NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 NCCL_TESTS_DEVICE=0 exec "$@"'


def printed_bandwidth(output: str) -> float:
    """Over the calls out of place and in place, which Ringside does not tell apart."""
    [row] = (
        line.split() for line in output.splitlines() if line.split() and line.split()[0].isdigit()
    )
    return float(statistics.harmonic_mean([float(row[-6]), float(row[-2])]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nccl_tests", type=Path, help="its build directory")
    parser.add_argument("build", type=Path, nargs="?", default=Path("build/test"))
    parser.add_argument("--ranks", default="3")
    parser.add_argument("--size", default="48M")
    parser.add_argument("--iterations", default="60")
    options = parser.parse_args()
    ringside = options.build / "bin/ringside"
    mpirun = [
        "mpirun",
        "--allow-run-as-root",
        "--oversubscribe",
        "--bind-to",
        "none",
        "-n",
        options.ranks,
    ]
    sizes = ["-b", options.size, "-e", options.size, "-n", options.iterations, "-w", "1", "-c", "0"]
    print(f"{'GB/s':16}{'nccl-tests':>11}{'Ringside':>10}")
    for program, function in PROGRAMS.items():
        with tempfile.TemporaryDirectory() as recording:
            job = [
                *mpirun,
                "sh",
                "-c",
                AS_OWN_HOST,
                "sh",
                options.nccl_tests / f"{program}_perf",
                *sizes,
            ]
            output = subprocess.check_output(
                [ringside, "run", "-o", recording, "--", *job], text=True
            )
            report = json.loads(subprocess.check_output([ringside, "report", recording, "--json"]))
        theirs = printed_bandwidth(output)
        rows = [row for row in report["bandwidth"] if row["function"] == function]
        ours = max(rows, key=lambda row: row["bytes"])["bus_bandwidth"] / 1e9
        print(
            f"{program:16}{theirs:11.3f}{ours:10.3f}{100 * (ours / theirs - 1):+7.1f}%", flush=True
        )


if __name__ == "__main__":
    main()
