#!/usr/bin/env python3
"""What recording OpenMP, Kokkos and locks costs, each figure beside its baseline.

OpenMP needs clang and libomp, and Kokkos Debian's libtrilinos-kokkos-dev. Other tools can be
measured beside Ringside.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

# Prints the nanoseconds of the main thread's CPU time for one STEP.
PROGRAM = """
#include <cstdio>
#include <ctime>
#ifdef _OPENMP
#define STEP _Pragma("omp parallel for") for (int index = 0; index < 2; ++index) asm volatile("");
#else
#include <Kokkos_Core.hpp>
#define STEP Kokkos::parallel_for("step", 2, [](int) { asm volatile(""); });
#endif
double now() {
  timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}
int main() {
#ifndef _OPENMP
  Kokkos::ScopeGuard kokkos;
#endif
  STEP
  const double began = now();
  for (int step = 0; step < 50000; ++step) { STEP }
  std::fprintf(stderr, "took %f\\n", (now() - began) / 50000);
}
"""


def compare(title: str, ways: dict[str, list[object]], rounds: int, scratch: Path) -> None:
    """Each way is a command. The first is the baseline."""

    def run(command: list[object]) -> float:
        words = [str(word) for word in command]
        folder = tempfile.mkdtemp(dir=scratch)
        result = subprocess.run(words, capture_output=True, text=True, check=True, cwd=folder)
        return float((result.stderr.partition("took ")[2] or result.stdout).split()[0])

    rows = [[run(command) for command in ways.values()] for _ in range(rounds)]
    medians = [statistics.median(column) for column in zip(*rows, strict=True)]
    print(title)
    for name, median in zip(ways, medians, strict=True):
        print(
            f"  {name:24}{median:8.1f} ns  {median - medians[0]:+8.1f} ns  {median / medians[0]:.2f}x"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2, help="for OpenMP")
    parser.add_argument("--ompt-tool", type=Path, help="another tool's library")
    parser.add_argument("--kokkos-tool", type=Path, help="the same")
    parser.add_argument("--lock-tool", type=Path, help="one to preload, such as libmutrace.so")
    arguments = parser.parse_args()
    programs = arguments.build.resolve() / "bin"
    os.environ["OMP_NUM_THREADS"] = str(arguments.threads)

    def ways(
        job: list[object], flag: str, variable: str, tool: Path | None
    ) -> dict[str, list[object]]:
        run: list[object] = [programs / "ringside", "run"]
        found = {
            "not recorded": job,
            "run": [*run, "--", *job],
            f"run {flag}": [*run, flag, "--", *job],
        }
        return found | ({tool.name: ["env", f"{variable}={tool.resolve()}", *job]} if tool else {})

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for threads in (1, 2):
            job = [programs / "ringside-benchmark-locks", threads]
            tools = ways(job, "--locks", "LD_PRELOAD", arguments.lock_tool)
            compare(
                f"A mutex's lock and unlock, with {threads} in the loop",
                tools,
                arguments.rounds,
                scratch,
            )
        (scratch / "step.cc").write_text(PROGRAM)
        kokkos = ["-I/usr/include/trilinos", "-ltrilinos_kokkoscore"]
        for title, compiler, variable, tool in (
            (
                "An empty `parallel for`",
                ["clang++", "-fopenmp"],
                "OMP_TOOL_LIBRARIES",
                arguments.ompt_tool,
            ),
            (
                "An empty Kokkos kernel",
                ["c++", *kokkos],
                "KOKKOS_PROFILE_LIBRARY",
                arguments.kokkos_tool,
            ),
        ):
            command = [compiler[0], "-O2", "-g", "step.cc", "-o", "step", *compiler[1:]]
            subprocess.run(command, cwd=scratch, check=True)
            compare(
                title,
                ways([scratch / "step"], "--trace", variable, tool),
                arguments.rounds,
                scratch,
            )


if __name__ == "__main__":
    main()
