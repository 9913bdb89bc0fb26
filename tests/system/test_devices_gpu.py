"""Device metrics of a real NVIDIA GPU, against nvidia-smi."""

import json
import shutil
import subprocess
import sys

import pytest

from harness import RINGSIDE, eventually, execute

pytestmark = pytest.mark.skipif(
    not shutil.which("nvidia-smi") or "GPU 0" not in execute("nvidia-smi", "-L").stdout,
    reason="needs an NVIDIA GPU and nvidia-smi",
)
MEBIBYTE = 1 << 20
# Our measure, nvidia-smi's field, its unit, and how far they may differ in that unit under a steady load.
MEASURES = [
    ("busy", "utilization.gpu", 1, 10),
    ("memory busy", "utilization.memory", 1, 15),
    ("memory used", "memory.used", MEBIBYTE, 2),
    ("memory size", "memory.total", MEBIBYTE, 1),
    ("power", "power.draw", 1, 25),
    ("power limit", "enforced.power.limit", 1, 0.01),
    ("temperature", "temperature.gpu", 1, 3),
    ("memory temperature", "temperature.memory", 1, 3),
    ("clock", "clocks.sm", 1e6, 100),
    ("memory clock", "clocks.mem", 1e6, 1),
]
# It holds 2 GiB and keeps filling it, through the driver alone, until its input ends.
LOAD = """
import ctypes, select, sys
cuda = ctypes.CDLL("libcuda.so.1")
context, memory, bus_id = ctypes.c_void_p(), ctypes.c_uint64(), ctypes.create_string_buffer(32)
size = ctypes.c_size_t(2 << 30)
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == cuda.cuMemAlloc_v2(ctypes.byref(memory), size) == 0
cuda.cuDeviceGetPCIBusId(bus_id, 32, 0)
print(bus_id.value.decode().lower(), flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    for _ in range(50):
        cuda.cuMemsetD8_v2(memory, 1, size)
    cuda.cuCtxSynchronize()
"""


def ask_nvidia_smi(bus_id):
    fields = ",".join(field for _, field, _, _ in MEASURES)
    options = [f"--id={bus_id}", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    values = execute("nvidia-smi", *options).stdout.strip().split(", ")
    return {
        name: pytest.approx(float(value) * unit, abs=tolerance * unit)
        for (name, _, unit, tolerance), value in zip(MEASURES, values, strict=True)
        if value[0].isdigit()
    }


def recorded(bench, bus_id):
    result = execute(RINGSIDE, "report", bench.recording, "--json")
    return {
        entry["name"].removeprefix(f"GPU {bus_id} "): entry.get("last")
        for entry in (json.loads(result.stdout)["metrics"] if result.returncode == 0 else [])
        if entry.get("device") == bus_id
    }


def test_figures_agree_with_nvidia_smi(bench):
    job = [sys.executable, "-c", LOAD]
    run = bench.start(job, "--metrics-period", "0.1", stdin=subprocess.PIPE)
    bus_id = run.stdout.readline().strip()
    assert bus_id, run.errors()
    eventually(lambda: recorded(bench, bus_id).get("memory used", 0) >= 2048 * MEBIBYTE)
    # Power and temperature take a while to settle.
    for _ in range(100):
        theirs, ours = ask_nvidia_smi(bus_id), recorded(bench, bus_id)
        shared = {name: ours.get(name) for name in theirs}
        if shared == theirs and ours.get("busy", 100) > 50:
            break
    print(f"Ringside: {ours}\nnvidia-smi: {theirs}")
    assert shared == theirs and {"memory used", "power", "clock"} <= theirs.keys()
    assert ours.get("busy", 100) > 50 and "throttled by power" in ours
    run.communicate(timeout=30)
    assert (run.returncode, run.errors()) == (0, "")
    assert f"GPU {bus_id} (" in bench.output("report")


def test_doctor_finds_the_gpus():
    assert " through NVML" in execute(RINGSIDE, "doctor").stdout
