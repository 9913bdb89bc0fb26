#!/usr/bin/env python3
"""What the system profiler costs, each figure beside its baseline. Run it on an idle machine."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

REGIONS_PER_ROUND = 100_000


class Bench:
    def __init__(self, build: Path, scratch: Path) -> None:
        self.programs = build / "bin"
        self.ringside = self.programs / "ringside"
        self.scratch = scratch
        self.recording = scratch

    def run(self, options: list[str] | None, name: str, *arguments: str) -> list[list[float]]:
        """The numbers that a program prints. Without options it is not recorded."""
        self.recording = Path(tempfile.mkdtemp(dir=self.scratch))
        prefix = (
            [] if options is None else [self.ringside, "run", "-o", self.recording, *options, "--"]
        )
        command = [*prefix, self.programs / f"ringside-benchmark-{name}", *arguments]
        output = subprocess.check_output([str(word) for word in command], text=True)
        return [[float(word) for word in line.split()] for line in output.splitlines()]

    def report(self) -> Any:
        return json.loads(
            subprocess.check_output([self.ringside, "report", self.recording, "--json"])
        )


def regions(bench: Bench, rounds: int) -> None:
    print("A region's begin and end, and two reads of the clock")
    for title, options in (("not recorded", None), ("run", []), ("run --trace", ["--trace"])):
        rows = bench.run(options, "regions", str(rounds))
        clock, region = (statistics.median(column) for column in zip(*rows, strict=True))
        line = f"  {title:14}{region:6.1f} ns {clock:6.1f} ns  {region / clock:.2f}x"
        if options is not None:
            lost = sum(process["lost_events"] for process in bench.report()["processes"])
            line += f"  ({rows[0][1] / rows[0][0]:.2f}x in the first round; {lost} lost)"
        print(line)


def sampling(bench: Bench, rounds: int) -> None:
    print("Sampling a busy program at 1 kHz, against no recording")
    ratios, delays, wholes, rates = [], [], [], []
    for _ in range(rounds):
        [[plain, _]] = bench.run(None, "busy")
        [[sampled, ended]] = bench.run(["--sample", "--sample-rate", "1000"], "busy")
        delays.append((time.monotonic_ns() - ended) / 1e6)
        ratios.append(sampled / plain)
        running = bench.report()["running"]
        wholes.append(running["whole"] / running["samples"])
        rates.append(running["rate"])
    low, middle, high = (100 * (ratio - 1) for ratio in statistics.quantiles(ratios, n=4))
    print(f"  slower by {middle:.1f}% (quartiles {low:.1f}% and {high:.1f}%)")
    print(f"  {statistics.median(rates):.0f} Hz; at least {100 * min(wholes):.1f}% of stacks whole")
    print(f"  `ringside run` ends {statistics.median(delays):.0f} ms after the program's work")


def exit_delay(bench: Bench) -> None:
    print("From the program's end to that of `ringside run --trace`")
    for rounds in (5, 50):
        command = [
            bench.ringside,
            "run",
            "--trace",
            "-o",
            tempfile.mkdtemp(dir=bench.scratch),
            "--",
            "sh",
            "-c",
            '"$0" "$1" > /dev/null; date +%s%N',
        ]
        ended = int(
            subprocess.check_output(
                [*map(str, command), bench.programs / "ringside-benchmark-regions", str(rounds)]
            )
        )
        print(
            f"  {rounds * REGIONS_PER_ROUND:>10,} regions {(time.time_ns() - ended) / 1e6:5.0f} ms"
        )


def exports(bench: Bench) -> None:
    print("Exporting ten times the regions: CPU time and peak memory")
    recordings = []
    for rounds in (10, 100):
        bench.run(["--trace"], "regions", str(rounds))
        recordings.append(bench.recording)
    for name in ("perfetto", "sqlite", "rocpd", "hatchet", "folded"):
        costs = []
        for recording in recordings:
            command = [
                bench.ringside,
                "export",
                recording,
                "--format",
                name,
                "-o",
                bench.scratch / name,
            ]
            usages = [
                os.wait4(
                    subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL).pid, 0
                )[2]
                for _ in range(3)
            ]
            costs.append(
                (
                    min(usage.ru_utime + usage.ru_stime for usage in usages),
                    usages[0].ru_maxrss / 1024,
                )
            )
        (few, few_memory), (many, many_memory) = costs
        print(
            f"  {name:9}{few:6.2f} s {few_memory:5.1f} MiB, and {many:6.2f} s {many_memory:5.1f} MiB: {many / few:.1f}x"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, nargs="?", default=Path("build/test"))
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.build, Path(scratch))
        regions(bench, options.rounds)
        sampling(bench, options.rounds)
        exit_delay(bench)
        exports(bench)


if __name__ == "__main__":
    main()
