#!/usr/bin/env python3
"""Causal profiling's predictions, beside the gains measured by really making the code faster.

It needs three idle cores, and exits with 1 if a prediction is off by more than 5 points.
"""

import argparse
import collections
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

SHAPES = ["serial", "sleep", "join", "barrier", "spinning", "futex", "mutex", "pipeline"]
FUNCTIONS = ["first", "second"]
TOLERANCE = 0.05


def output_of(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


class Bench:
    def __init__(self, build: Path, scratch: Path, seconds: float) -> None:
        self.ringside = build / "bin/ringside"
        self.program = build / "bin/ringside-benchmark-bottlenecks"
        self.scratch = scratch
        self.seconds = seconds

    def line_of(self, function: str) -> str:
        return f"bottlenecks.cc:{int(output_of(self.program)) + FUNCTIONS.index(function)}"

    def true_gain(self, shape: str, function: str, speedup: int) -> float:
        def step(percent: int) -> float:
            return float(output_of(self.program, shape, self.seconds / 10, function, percent))

        return statistics.median(1 - step(speedup) / step(0) for _ in range(3))

    def predicted_gain(self, shape: str, function: str, speedup: int, mode: str) -> float:
        recording = tempfile.mkdtemp(dir=self.scratch)
        scope = (
            f"function:^{function}$" if mode == "function" else f"source:{self.line_of(function)}$"
        )
        options = ["--causal", mode, "--causal-only", scope, "--speedups", speedup]
        output_of(
            self.ringside, "run", "-o", recording, *options, "--", self.program, shape, self.seconds
        )
        report = json.loads(output_of(self.ringside, "report", recording, "--json"))
        return float(report["causal"]["points"][0]["places"][0]["gains"][0]["gain"])

    def coz_gain(self, shape: str, function: str, speedup: int) -> float:
        """With one speedup, Coz makes no baselines, so those are a run of their own."""
        periods = []
        for percent in (0, speedup):
            profile = Path(tempfile.mkdtemp(dir=self.scratch)) / "profile.coz"
            options = ["--fixed-line", self.line_of(function), "--fixed-speedup", percent]
            command = [
                "coz",
                "run",
                "-o",
                profile,
                *options,
                "---",
                self.program,
                shape,
                self.seconds / 2,
            ]
            subprocess.run([str(word) for word in command], capture_output=True, check=False)
            sums: collections.Counter[str] = collections.Counter()
            for field in profile.read_text().split() if profile.exists() else []:
                key, _, value = field.partition("=")
                if key in ("duration", "delta"):
                    sums[key] += int(value)
            periods.append(sums["duration"] / sums["delta"] if sums["delta"] else float("nan"))
        return 1 - periods[1] / periods[0]

    def cost(self, shape: str) -> float:
        """Of sampling and of the wrappers, with no pauses."""
        job = [self.program, shape, self.seconds / 5]
        options = ["--causal", "function", "--speedups", 0]

        def ratio() -> float:
            recording = tempfile.mkdtemp(dir=self.scratch)
            profiled = output_of(self.ringside, "run", "-o", recording, *options, "--", *job)
            return float(profiled) / float(output_of(*job))

        return statistics.median(ratio() for _ in range(3))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--functions", nargs="+", choices=FUNCTIONS, default=FUNCTIONS)
    parser.add_argument("--speedups", nargs="+", type=int, default=[20, 60])
    parser.add_argument("--seconds", type=float, default=5, help="of each profiled run")
    parser.add_argument("--coz", action="store_true", help="also ask Coz")
    arguments = parser.parse_args()
    if arguments.coz and not shutil.which("coz"):
        parser.error("coz is not on the PATH")
    errors = []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.build.resolve(), Path(scratch), arguments.seconds)
        print(f"{'':28}{'true':>8}{'predicted':>11}{'Coz' * arguments.coz:>8}")
        for shape in arguments.shapes:
            for function in arguments.functions[: 1 if shape == "sleep" else None]:
                for turn, speedup in enumerate(arguments.speedups):
                    mode = ("function", "line")[turn % 2]
                    true = bench.true_gain(shape, function, speedup)
                    predicted = bench.predicted_gain(shape, function, speedup, mode)
                    errors.append(abs(predicted - true))
                    row = f"{shape:9}{function:7}{speedup:3}% {mode:8}{true:7.1%}{predicted:11.1%}"
                    if arguments.coz:
                        row += f"{bench.coz_gain(shape, function, speedup):8.1%}"
                    print(row + "  MISSED" * (errors[-1] > TOLERANCE), flush=True)
        print(
            f"Off by {100 * statistics.mean(errors):.1f} points, and at most {100 * max(errors):.1f}"
        )
        print(
            f"A step takes {bench.cost(arguments.shapes[0]):.3f}x as long while there are no pauses"
        )
    return int(max(errors) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
