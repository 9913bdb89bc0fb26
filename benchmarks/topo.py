#!/usr/bin/env python3
"""CPU time and peak memory of `ringside topo` on MI300X nodes, by their number and beside topo_expl."""

import argparse
import os
import shlex
import statistics
import subprocess
from dataclasses import dataclass

NODE_COUNTS = (16, 160, 1638, 16384)
COMPARED_NODES = 32


@dataclass
class Cost:
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds:8.3f} s {self.mebibytes:8.1f} MiB"

    def over(self, other: "Cost") -> str:
        return f"{self.seconds / other.seconds:.1f}x the time, {self.mebibytes / other.mebibytes:.1f}x the memory"


def measure(command: list[str], runs: int) -> Cost:
    """Medians. A child's peak memory is never reported below this script's own."""
    usages = []
    for _ in range(runs):
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            raise SystemExit(f"{shlex.join(command)} failed")
        usages.append(usage)
    return Cost(
        statistics.median(usage.ru_utime + usage.ru_stime for usage in usages),
        statistics.median(usage.ru_maxrss for usage in usages) / 1024,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ringside", help="the executable")
    parser.add_argument("--file", help="a topology file, in place of the catalogue's MI300X")
    parser.add_argument(
        "--topo-expl",
        metavar="COMMAND",
        help="topo_expl and its model, such as 'topo_expl -m 55'; it needs 7 GiB",
    )
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()

    def ours(nodes: int) -> Cost:
        machine = [options.file] if options.file else ["--machine", "mi300x"]
        # Everything that topo_expl works out: all rings, trees and their transports.
        command = [options.ringside, "topo", *machine, "--nodes", str(nodes), "--json", "--all"]
        return measure(command, options.runs)

    previous = None
    for nodes in NODE_COUNTS:
        cost = ours(nodes)
        print(f"ringside  {nodes:6} nodes {cost}  {cost.over(previous) if previous else ''}")
        previous = cost
    cost = ours(COMPARED_NODES)
    print(f"ringside  {COMPARED_NODES:6} nodes {cost}")
    if options.topo_expl:
        theirs = measure([*shlex.split(options.topo_expl), "-n", str(COMPARED_NODES)], 1)
        print(f"topo_expl {COMPARED_NODES:6} nodes {theirs}  {theirs.over(cost)}")


if __name__ == "__main__":
    main()
