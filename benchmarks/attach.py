#!/usr/bin/env python3
"""What `ringside attach` costs, beside `perf record -p` and py-spy where they are on PATH."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from figures import median_of

PYTHON_JOB = """
def descend(depth):
    return descend(depth - 1) if depth else sum(number * number for number in range(20000))
for _ in range(1000):
    descend(20)
"""
# Long enough for each tool to start, so that it sees all of the work.
START_SECONDS = 1


def cpu_time(process: "subprocess.Popen[bytes]") -> float:
    usage = os.wait4(process.pid, 0)[2]
    process.returncode = 0
    return usage.ru_utime + usage.ru_stime


def measure(job: list[str], tool: str | None) -> tuple[float, float, int]:
    """The job's CPU time, the tool's, and the bytes that it wrote."""
    with tempfile.TemporaryDirectory() as scratch:
        process = subprocess.Popen(job, stdout=subprocess.DEVNULL)
        if tool is None:
            return cpu_time(process), 0, 0
        time.sleep(0.05)
        process.send_signal(signal.SIGSTOP)
        words = [word.format(pid=process.pid, out=f"{scratch}/out") for word in tool.split()]
        sampler = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        time.sleep(START_SECONDS)
        process.send_signal(signal.SIGCONT)
        times = cpu_time(process), cpu_time(sampler)
        return *times, sum(p.stat().st_size for p in Path(scratch).rglob("*") if p.is_file())


def compare(title: str, job: list[str], tools: dict[str, str], rounds: int) -> None:
    print(f"{title}: {measure(job, None)[0]:.2f} s of CPU time alone")
    tools = {name: tool for name, tool in tools.items() if shutil.which(tool.split()[0])}
    rows: dict[str, list[tuple[float, float, float]]] = {name: [] for name in tools}
    for _ in range(rounds):
        alone = measure(job, None)[0]
        for name, tool in tools.items():
            own, tools_own, size = measure(job, tool)
            rows[name].append((100 * (own / alone - 1), 1e3 * tools_own, size / 1e3))
    for name, figures in rows.items():
        added, used, written = (median_of(column) for column in zip(*figures, strict=True))
        print(f"  {name:10} job {added:+.1f}%, tool {used:.0f} ms, {written.value:.0f} kB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, nargs="?", default=Path("build/test"))
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--rate", type=int, default=250)
    options = parser.parse_args()
    programs, rate = options.build / "bin", options.rate
    ringside = f"{programs}/ringside attach --sample-rate {rate} --pid {{pid}} -o {{out}}"
    perf = f"perf record -e task-clock -F {rate} --call-graph dwarf,32768 -p {{pid}} -o {{out}}"
    py_spy = f"py-spy record --nonblocking -f raw -r {rate} -p {{pid}} -o {{out}}"
    native = [str(programs / "ringside-benchmark-busy")]
    compare("Native code", native, {"ringside": ringside, "perf": perf}, options.rounds)
    python = [sys.executable, "-c", PYTHON_JOB]
    compare("Python", python, {"ringside": ringside, "py-spy": py_spy}, options.rounds)


if __name__ == "__main__":
    main()
