"""Runs jobs on a stand-in of HIP, under a stand-in rocprofiler-sdk or a real one."""

import textwrap

from harness import BUILD
from profiles import marking_job

STANDINS = BUILD / "lib/standin-rocm"
NATIVE_ROCM_JOB = BUILD / "bin/standin-rocm-job"
# What `use_gpu` does, with the results. It also calls hipGetDevice.
HIP_CALLS = [
    ("hipMalloc", 2),
    ("hipMalloc", 0),
    ("hipMemcpy", 0),
    ("hipGraphLaunch", 0),
    ("hipLaunchKernel", 0),
    ("hipMemcpy", 0),
    ("hipDeviceSynchronize", 0),
    ("hipFree", 0),
]


def using_rocm(prefix):
    return {"ROCM_PATH": prefix, "LD_LIBRARY_PATH": prefix / "lib"}


def rocm_job(bench, source, before=""):
    """Python loads the runtimes as `rocm`, out of the global scope, as it does a module's."""
    load = f"import ctypes\n{textwrap.dedent(before)}\nrocm = ctypes.CDLL('{STANDINS}/runtimes/libruntimes.so')"
    return marking_job(bench, f"\n{load}\nrocm.load_kernels()\n{textwrap.dedent(source)}")


def traced_hip_calls(bench):
    return bench.query("SELECT name, result FROM gpu_calls ORDER BY begin_ns")
