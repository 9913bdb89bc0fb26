"""Runs jobs on a stand-in of HIP, under a stand-in rocprofiler-sdk or a real one."""

import shutil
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
GPU = "0000:c3:00.0"
SAXPY = "saxpy"
# The call, the name, the device, the queue, the graph, the bytes and the nanoseconds.
GPU_WORK = [
    ("hipMemcpy", "copy host to device", GPU, 0, None, 4096, 1000),
    ("hipGraphLaunch", "graph_node", GPU, 2, 0x6000, None, 1000),
    ("hipGraphLaunch", "graph_node", GPU, 2, 0x6000, None, 1000),
    ("hipLaunchKernel", SAXPY, GPU, 1, None, None, 1000),
    ("hipMemcpy", "copy device to host", GPU, 0, None, 512, 1000),
]


def using_rocm(prefix):
    return {"ROCM_PATH": prefix, "LD_LIBRARY_PATH": prefix / "lib"}


def rocm_job(bench, source, before="", before_first_call=""):
    """Python loads the runtimes as `rocm`, out of the global scope, as it does a module's."""
    load = f"rocm = ctypes.CDLL('{STANDINS}/runtimes/libruntimes.so')"
    parts = ["", "import ctypes", before, load, before_first_call, "rocm.load_kernels()", source]
    return marking_job(bench, "\n".join(map(textwrap.dedent, parts)))


def traced_hip_calls(bench):
    return bench.query("SELECT name, result FROM gpu_calls ORDER BY begin_ns")


def traced_gpu_work(bench):
    return bench.query("""SELECT call.name, work.name, device, stream, graph, bytes, work.end_ns - work.begin_ns
        FROM gpu_work work JOIN gpu_calls call USING (correlation) ORDER BY work.begin_ns""")


def install_rocm(bench, family, name="rocm", with_link=False):
    """Its environment. Without a family it has no SDK."""
    folder = bench.directory / name / "lib"
    shutil.copytree(STANDINS / "register", folder)
    if family is not None:
        shutil.copytree(STANDINS / f"sdk-{family}", folder, dirs_exist_ok=True)
    if with_link:
        (folder / "librocprofiler-sdk.so").symlink_to(f"librocprofiler-sdk.so.{family}")
    return using_rocm(folder.parent)


def assert_only_told(bench, result, words):
    assert result.returncode == 0 and words in result.stderr
    assert any(words in note for note in bench.report()["notes"])
    assert traced_hip_calls(bench) == []
