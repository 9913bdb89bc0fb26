#!/usr/bin/env python3
"""What reading counters costs a launch, beside Nsight Compute. It needs an NVIDIA GPU and PyTorch."""

import argparse
import importlib.util
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from figures import has_nvidia_gpu

COUNTERS = "dram__bytes_read.sum,sm__inst_executed.sum"
JOB = """
import time, torch
x = torch.ones(1 << 20, device="cuda").sin_()
began = time.perf_counter()
for _ in range(100):
    x.sin_()
torch.cuda.synchronize()
print("launch", (time.perf_counter() - began) * 1e4, "us")
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, nargs="?", default=Path("build/test"))
    ringside = str(parser.parse_args().build / "bin/ringside")
    if not (has_nvidia_gpu() and importlib.util.find_spec("torch")):
        print("GPU counters: skipped, since they need an NVIDIA GPU and PyTorch")
        return
    with tempfile.TemporaryDirectory() as recording:
        tools = {
            "nothing": [],
            "Ringside": [ringside, "run", "-o", recording, "--gpu-counters", COUNTERS, "--"],
        }
        # By default it would fix the GPU's clocks, and empty its caches before each kernel.
        if shutil.which("ncu"):
            plainly = ["--clock-control", "none", "--cache-control", "none"]
            tools["Nsight Compute"] = ["ncu", *plainly, "--metrics", COUNTERS]
        for name, prefix in tools.items():
            output = subprocess.check_output(
                [*prefix, sys.executable, "-c", JOB], text=True, stderr=subprocess.STDOUT
            )
            assert "ringside: python" not in output, output
            [time] = re.findall(r"^launch (\S+) us", output, re.MULTILINE)
            print(f"A launch under {name}: {float(time):.0f} µs")


if __name__ == "__main__":
    main()
