"""Runs jobs on stand-ins of HIP and RCCL, under a stand-in rocprofiler-sdk or a real one."""

import json
import textwrap

from harness import BUILD
from profiles import marking_job

STANDINS = BUILD / "lib/standin-rocm"
NATIVE_ROCM_JOB = BUILD / "bin/standin-rocm-job"
TRACER = {"LD_PRELOAD": BUILD / "lib/libstandin-tracer.so"}
BUFFERS = {"on": 0xC1, "type": 9, "send": 0xA0, "receive": 0xB0}
# What `call_all_of_rccl` does, as the tracer is told when each call returns.
RCCL_CALLS = [
    {"call": "InitRank", "created": 0xC1, "size": 8, "rank": 5, "id": "first"},
    {"call": "InitRank", "created": 0xC2, "size": 4, "rank": 3, "id": "second"},
    {"call": "InitAll", "created": 0xC3, "size": 1},
    {"call": "Split", "on": 0xC1, "created": 0xC4, "color": 7},
    {"call": "AllGather", **BUFFERS, "count": 10},
    {"call": "AllReduce", **BUFFERS, "count": 5 << 30, "reduction": 2},
    {"call": "AllToAll", **BUFFERS, "count": 12},
    {"call": "AllToAll", **BUFFERS, "send_counts": 21, "receive_counts": 23},
    {"call": "Broadcast", **BUFFERS, "count": 14, "peer": 3},
    {"call": "Gather", **BUFFERS, "count": 15, "peer": 4},
    {"call": "Reduce", **BUFFERS, "count": 16, "reduction": 2, "peer": 6},
    {"call": "ReduceScatter", **BUFFERS, "count": 17, "reduction": 2},
    {"call": "Scatter", **BUFFERS, "count": 18, "peer": 7},
    {"call": "GroupStart"},
    {"call": "Send", "on": 0xC1, "type": 9, "send": 0xA0, "count": 19, "peer": 6},
    {"call": "Recv", "on": 0xC1, "type": 9, "receive": 0xB0, "count": 20, "peer": 4},
    {"call": "GroupEnd", "result": 5},
    {"call": "GetAsyncError", "on": 0xC1, "error": 6},
    {"call": "Abort", "on": 0xC4},
    {"call": "Finalize", "on": 0xC1},
    {"call": "Destroy", "on": 0xC1},
]
# Only later SDKs know these.
LATER_RCCL_CALLS = [
    {"call": "Shrink", "on": 0xC1, "created": 0xC5},
    {"call": "AllToAll", **BUFFERS, "count": 25},
]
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


def traced_rccl_calls(output):
    """Each must have been entered, and then left. A result of 0 is left out."""
    assert "the program got 5\n" in output
    lines = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    for entered, left in zip(lines[::2], lines[1::2], strict=True):
        assert "result" in left and "result" not in entered
        for key in left.keys() - {"created", "error", "result"}:
            assert entered[key] == left[key]
    return [{key: value for key, value in left.items() if value != 0} for left in lines[1::2]]


def traced_hip_calls(bench):
    return bench.query("SELECT name, result FROM gpu_calls ORDER BY begin_ns")
