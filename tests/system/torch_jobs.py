"""Starts jobs of real PyTorch on Gloo. TORCH_PYTHONS names other interpreters to test, with colons
between."""

import os
import socket
import textwrap
from pathlib import Path

import pytest

from harness import ROOT

NEWEST, OLDEST = (ROOT / f"build/pytorch/{name}/bin/python" for name in ("newest", "oldest"))
OTHERS = [Path(each) for each in os.environ.get("TORCH_PYTHONS", "").split(":") if each]
KILL = ("--stall-after", "2", "--on-stall", "kill")
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def on_releases(*pythons):
    return pytest.mark.parametrize("python", pythons, ids=lambda each: each.parts[-3])


on_each_release = on_releases(NEWEST, OLDEST, *OTHERS)
on_newest = on_releases(NEWEST, *OTHERS)


def script(bench, python, source, prelude=""):
    """`source` is from line 3 of job.py."""
    if not python.exists():
        pytest.skip("needs PyTorch, which `tools/install-pytorch build/pytorch` installs")
    path = bench.directory / "job.py"
    path.write_text(f"from torch_rank import *\n{prelude}\n" + textwrap.dedent(source).lstrip("\n"))
    return [python, path]


def run_ranks(bench, python, source, *options, ranks=3):
    """Each rank runs `source` once it has joined the default group."""
    job = script(bench, python, source, f"rank = start_ranks({ranks})")
    return bench.run(job, *options, env=LOOPBACK)
