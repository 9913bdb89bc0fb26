#!/usr/bin/env python3
"""GPU activity beside torch.profiler: what each sees of a DDP job, and what each costs it.

It needs an NVIDIA GPU, and a Python with PyTorch.
"""

import argparse
import contextlib
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

JOB = Path(__file__).with_name("gpu_job.py")
MEASURED_KERNELS = """
    SELECT w.name, (w.end_ns - w.begin_ns) / 1e9 FROM regions r JOIN gpu_work w USING (process_id)
    WHERE r.name = 'measured' AND kind = 'kernel' AND w.begin_ns BETWEEN r.begin_ns AND r.end_ns"""
TOOLS = {
    "nothing": [],
    "ringside run --trace": [],
    "torch.profiler, CUDA only": ["--profiler", "cuda"],
    "torch.profiler": ["--profiler", "default"],
}


@dataclass
class Run:
    step: float
    stop: float
    kernels: list[tuple[str, float]]


def run(ringside: Path, tool: str, ranks: int, options: list[str], folder: Path) -> Run:
    recording, database = folder / "recording", folder / "database"
    is_ours = tool.startswith("ringside")
    prefix = [str(ringside), "run", "--trace", "-o", str(recording), "--"] if is_ours else []
    command = [*prefix, sys.executable, str(JOB), str(folder), *options, *TOOLS[tool]]
    processes = [
        subprocess.Popen(command, env=os.environ | {"RANK": str(rank), "WORLD_SIZE": str(ranks)})
        for rank in range(ranks)
    ]
    if any([process.wait() for process in processes]):
        sys.exit(f"the job has failed under {tool}")
    results = [json.loads((folder / f"rank{rank}.json").read_text()) for rank in range(ranks)]
    kernels = [kernel for result in results for kernel in result["kernels"]]
    if is_ours:
        subprocess.check_call([ringside, "export", recording, "--format", "sqlite", "-o", database])
        with contextlib.closing(sqlite3.connect(database)) as connection:
            kernels = connection.execute(MEASURED_KERNELS).fetchall()
    return Run(results[0]["step"], results[0]["stop"], kernels)


def print_row(tool: str, runs: list[Run], plain_step: float) -> None:
    steps = [1e3 * each.step for each in runs]
    step = statistics.median(steps)
    counts = sorted({len(each.kernels) for each in runs})
    # A collective's kernel also lasts for as long as it waits for other ranks.
    computing = statistics.median(
        sum(seconds for name, seconds in each.kernels if not name.startswith("nccl"))
        for each in runs
    )
    print(
        f"{tool:27}step {step:.3f} ms ({min(steps):.3f} to {max(steps):.3f}), "
        f"{step / 1e3 / plain_step - 1:+.1%}; "
        f"stop {statistics.median(each.stop for each in runs):.2f} s; "
        f"kernels {counts}, {1e3 * computing:.2f} ms outside NCCL"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Other options are {JOB.name}'s.")
    parser.add_argument("build", type=Path)
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    arguments, options = parser.parse_known_args()
    runs: dict[str, list[Run]] = {tool: [] for tool in TOOLS}
    for _ in range(arguments.rounds):
        for tool in TOOLS:
            with tempfile.TemporaryDirectory() as folder:
                ringside = arguments.build / "bin/ringside"
                runs[tool].append(run(ringside, tool, arguments.ranks, options, Path(folder)))
    for tool, own in runs.items():
        print_row(tool, own, statistics.median(each.step for each in runs["nothing"]))


if __name__ == "__main__":
    main()
