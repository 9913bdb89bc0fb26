"""`ringside doctor --self-test`."""

import json
import os
import shutil
import signal
import socket

import pytest

from gpu_jobs import HAS_GPU, STANDIN, is_real, on_cuda
from harness import BUILD, PLUGIN, RINGSIDE, eventually, execute

FOUR_AMD_GPUS = {"LD_LIBRARY_PATH": "", "STANDIN_GPUS": 4}


def self_test(bench, variables, *options):
    scratch = bench.directory / "scratch"
    scratch.mkdir()
    variables = {"TMPDIR": scratch, "RINGSIDE_STALL_AFTER": 1, **variables}
    return execute(
        RINGSIDE, "doctor", "--self-test", *options, env=variables, cwd=bench.directory
    ), scratch


def as_pytorch_for_rocm(folder):
    (folder / "torch/lib").mkdir(parents=True)
    shutil.copy(BUILD / "lib/standin-gpu/librccl.so.1", folder / "torch/lib/librccl.so")
    return {"PYTHONPATH": folder}


@on_cuda
def test_every_fault_is_found_and_nothing_private_is_printed(bench, library):
    alert = bench.directory / "alert"
    (bench.directory / "glob.py").write_text(f"open({str(alert)!r}, 'w')")
    variables = library | {"RINGSIDE_ON_VERDICT": f"touch {alert}"}
    # As in a job that is being recorded.
    variables |= {"LD_PRELOAD": BUILD / "lib/libringside-hooks.so", "NCCL_PROFILER_PLUGIN": PLUGIN}
    variables |= {"RINGSIDE_STALL_AFTER": 3} if is_real(library) else {}
    result, scratch = self_test(bench, variables)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    marks = [line[:6].strip() for line in result.stdout.splitlines()]
    assert marks == [""] * 5 + ["pass"] * 8 + ["cost"] * 2
    assert "/" not in result.stdout
    assert socket.gethostname() not in result.stdout.split()
    assert not alert.exists()
    assert not (bench.directory / "ringside-alone").exists()
    assert not list(scratch.iterdir())


@pytest.mark.skipif(HAS_GPU, reason="it would take this machine's NCCL")
def test_it_finds_the_rccl_of_pytorch_and_says_what_failed(bench):
    variables = as_pytorch_for_rocm(bench.directory) | FOUR_AMD_GPUS
    # The GPU is then never blocked, and so that job's verdict is not the expected one.
    result, scratch = self_test(bench, variables | {"STANDIN_SKIPS_HOST_FUNCTIONS": 1}, "--json")
    report = json.loads(result.stdout)
    assert report["libraries"] == "RCCL 2.21.5 on HIP 7.2"
    assert report["ranks"] == "4, each on its own GPU"
    assert [check["detail"] for check in report["checks"] if not check["passed"]] == [
        "expected gpu-blocked, rank 3, got no finding"
    ]
    assert [cost["bytes"] for cost in report["costs"]] == [1 << 10, 16 << 20]
    [kept] = scratch.iterdir()
    assert result.returncode == 1
    assert str(kept) in result.stderr
    assert execute(RINGSIDE, "why", kept / "absent").returncode == 1


@pytest.mark.skipif(HAS_GPU, reason="needs a machine without a GPU")
def test_without_a_gpu_it_says_what_it_needs(bench):
    library = as_pytorch_for_rocm(bench.directory)
    (bench.directory / "torch/lib/librccl.so").write_text("")
    result, scratch = self_test(bench, library)
    assert (result.returncode, result.stdout, list(scratch.iterdir())) == (2, "", [])
    assert "the self-test needs a GPU" in result.stderr
    assert "librccl.so: file too short" in result.stderr
    assert "/" not in result.stderr


def test_an_interrupt_leaves_nothing_behind(bench):
    variables = STANDIN | {"TMPDIR": bench.directory, "RINGSIDE_STALL_AFTER": 60}
    doctor = bench.spawn([RINGSIDE, "doctor", "--self-test"], env=variables)
    eventually(lambda: list(bench.directory.glob("ringside-self-test-*/absent/*/state-*")))
    os.killpg(doctor.pid, signal.SIGINT)
    assert doctor.wait(30) == 2
    assert "was interrupted" in doctor.errors()
    assert not list(bench.directory.glob("ringside-self-test-*"))
