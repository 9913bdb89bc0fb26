"""Other people's training loops on real NCCL. This Python must have their packages."""

import importlib.util
import re
import sys
from pathlib import Path

import pytest

from gpu_jobs import HAS_GPU
from harness import first_finding

pytestmark = pytest.mark.skipif(not HAS_GPU, reason="needs an NVIDIA GPU")
LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": 1, "RINGSIDE_KERNEL_EVENTS": "auto"}
PACKAGES = {"trainer": "transformers", "lightning": "lightning", "flax": "flax"}


def train(bench, name, *fault):
    if not importlib.util.find_spec(PACKAGES[name]):
        pytest.skip(f"needs {PACKAGES[name]}")
    job = [sys.executable, Path(__file__).with_name("frameworks.py"), name, *fault]
    return bench.run(job, "--stall-after", 8, "--on-stall", "kill", env=LOOPBACK)


@pytest.mark.parametrize("name", PACKAGES)
def test_a_healthy_job_has_no_finding(bench, name):
    result = train(bench, name)
    assert result.returncode == 0, result.stderr
    assert first_finding(bench.why()) is None, bench.why_text().stdout
    assert re.search(r"2 ranks made \d+ calls", bench.why_text().stdout)


@pytest.mark.parametrize(
    ("name", "finding", "words"),
    [
        ("trainer", ("absent", [1]), ["upload_checkpoint", '"default_pg"', "at trainer (frame"]),
        ("lightning", ("mismatch", [0, 1]), ["training_step (frame", "at lightning (frame"]),
        ("flax", ("absent", [1]), ["upload_checkpoint"]),
    ],
)
def test_a_fault_is_told_in_the_users_terms(bench, name, finding, words):
    result = train(bench, name, "fault")
    text = bench.why_text().stdout
    assert first_finding(bench.why()) == finding, text + result.stderr
    assert all(each in text for each in words), text
