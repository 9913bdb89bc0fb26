#!/usr/bin/env python3
"""What a traced call costs, beside uftrace and VizTracer. The tools take turns, and each has room
to time every call."""

import argparse
import json
import resource
import subprocess
import tempfile
from pathlib import Path

from figures import median_of

SCRIPT = """
import sys, time
def traced_leaf(number): return number
def traced_caller(number): return traced_leaf(number)
def main(calls):
    began = time.thread_time_ns()
    for call in range(calls // 2): traced_caller(call)
    print((time.thread_time_ns() - began) / calls)
main(int(sys.argv[1]))
"""


def children_cpu_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compare(commands: dict[str, list[str]], ringside: str, calls: int, rounds: int) -> None:
    """The commands are the job alone, under Ringside, and under the peer."""
    in_job: dict[str, list[float]] = {name: [] for name in commands}
    in_all: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            with tempfile.TemporaryDirectory() as scratch:
                before = children_cpu_time()
                output = subprocess.check_output([*command, str(calls)], cwd=scratch, text=True)
                in_all[name].append((children_cpu_time() - before) * 1e9 / calls)
                in_job[name].append(float(output.split()[0]))
                if name != "Ringside":
                    continue
                report = subprocess.check_output([ringside, "report", "run", "--json"], cwd=scratch)
                flat = json.loads(report)["regions"]["flat"]
                assert sum(entry["count"] - entry["untimed"] for entry in flat) == calls
    for title, times in (("in the job's thread", in_job), ("in all processes", in_all)):
        added = [
            (own - alone) / (peer - alone) for alone, own, peer in zip(*times.values(), strict=True)
        ]
        each = ", ".join(f"{name} {median_of(values).value:.1f}" for name, values in times.items())
        print(f"  CPU ns {title}: {each}; ratio of the added time {median_of(added):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--python", action="append", default=[], help="one that has VizTracer")
    parser.add_argument("--calls", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=11)
    options = parser.parse_args()
    ringside = str(options.build.resolve() / "bin/ringside")
    run = [ringside, "run", "-o", "run", f"--buffer-size={options.calls // 40_000 + 1}"]

    print("Native functions")
    job = [str(options.build.resolve() / "bin/ringside-benchmark-calls")]
    commands = {
        "alone": job,
        "Ringside": [*run, "--functions=^traced_", "--", *job],
        "uftrace": ["uftrace", "record", "--no-libcall", "--no-event", "-P", "^traced_", *job],
    }
    compare(commands, ringside, options.calls, options.rounds)

    calls = options.calls // 10
    with tempfile.NamedTemporaryFile("w", suffix=".py") as script:
        print(SCRIPT, file=script, flush=True)
        for python in options.python:
            print(subprocess.check_output([python, "--version"], text=True).strip())
            peer = [
                "-m",
                "viztracer",
                "--quiet",
                "--ignore_c_function",
                f"--tracer_entries={calls + 99}",
            ]
            commands = {
                "alone": [python, script.name],
                "Ringside": [*run, "--python-functions=^traced_", "--", python, script.name],
                "VizTracer": [python, *peer, "--", script.name],
            }
            compare(commands, ringside, calls, options.rounds)


if __name__ == "__main__":
    main()
