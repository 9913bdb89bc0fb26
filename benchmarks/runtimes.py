#!/usr/bin/env python3
"""What recording OpenMP, Kokkos and locks costs, each figure beside its baseline.

OpenMP needs clang and libomp, and Kokkos Debian's libtrilinos-kokkos-dev. Other tools can be
measured beside Ringside.
"""

import argparse
import os
import shlex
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
    parser.add_argument("--lock-peer", default="", help="a command's beginning, such as mutrace")
    parser.add_argument("--openmp-peer", default="", help="the same, such as 'eztrace -t ompt'")
    parser.add_argument("--kokkos-peer", default="", help="such as 'env KOKKOS_PROFILE_LIBRARY=X'")
    arguments = parser.parse_args()
    programs = arguments.build.resolve() / "bin"
    os.environ["OMP_NUM_THREADS"] = str(arguments.threads)

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)

        def measure(title: str, job: list[object], flag: str, peer: str) -> None:
            run: list[object] = [programs / "ringside", "run"]
            ways = {"not recorded": job, "run": [*run, "--", *job]}
            ways[f"run {flag}"] = [*run, flag, "--", *job]
            if peer:
                ways["the peer"] = [*shlex.split(peer), *job]
            compare(title, ways, arguments.rounds, scratch)

        def build(compiler: str, *flags: str) -> list[object]:
            command = [compiler, "-O2", "-g", "-xc++", "-", "-o", "step", *flags]
            subprocess.run(command, input=PROGRAM, text=True, cwd=scratch, check=True)
            return [scratch / "step"]

        for threads in (1, 2):
            job = [programs / "ringside-benchmark-locks", threads]
            title = f"A mutex's lock and unlock, with {threads} in the loop"
            measure(title, job, "--locks", arguments.lock_peer)
        job = build("clang++", "-fopenmp")
        measure("An empty `parallel for`", job, "--trace", arguments.openmp_peer)
        job = build("c++", "-I/usr/include/trilinos", "-ltrilinos_kokkoscore")
        measure("An empty Kokkos kernel", job, "--trace", arguments.kokkos_peer)


if __name__ == "__main__":
    main()
