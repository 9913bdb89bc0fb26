"""Runs jobs of gpu_rank on each library that can be had: on the stand-ins always, and where there is a
GPU on each folder with a libnccl.so.2 that NCCL_LIBRARIES names, or else on the system's.
RCCL_LIBRARIES names folders with a librccl.so.1, for AMD's GPUs or its emulator of them."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from harness import BUILD, execute

HAS_GPU = bool(
    shutil.which("nvidia-smi")
    and subprocess.run(["nvidia-smi", "-L"], capture_output=True, check=False).returncode == 0
)
ONE_NODE = {"NCCL_MULTI_RANK_GPU_ENABLE": "1"}
STANDIN = {"LD_LIBRARY_PATH": BUILD / "lib/standin-gpu", "RINGSIDE_KERNEL_EVENTS": "auto"}
STANDINS = {
    "cuda": STANDIN,
    "cuda-one-node": STANDIN | ONE_NODE,
    "hip": STANDIN | {"GPU_VENDOR": "amd"},
}


def real_nccls():
    """Before NCCL 2.30, ranks that share a GPU cannot be one node. A folder's name asks for that by
    ending in a plus sign."""
    for folder in os.environ.get("NCCL_LIBRARIES", "").split(":"):
        path = f"{folder.removesuffix('+')}:{os.environ.get('LD_LIBRARY_PATH', '')}".strip(":")
        variables = {"LD_LIBRARY_PATH": path, "RINGSIDE_KERNEL_EVENTS": "auto"}
        variables |= {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_DEBUG": "WARN"}
        # Ranks that share a GPU take seconds to connect many channels.
        variables |= {"NCCL_MAX_NCHANNELS": "2"}
        yield pytest.param(
            variables | (ONE_NODE if folder.endswith("+") else {}),
            id=f"real-{Path(folder).parent.name}{'+' * folder.endswith('+')}",
            marks=pytest.mark.skipif(not HAS_GPU, reason="needs an NVIDIA GPU"),
        )


def real_rccls():
    """An emulator is preloaded, and has settings of its own. A plus sign asks for one node."""
    prefixes = ("LD_PRELOAD", "ROCJITSU_", "HSA_", "NCCL_", "RCCL_")
    kept = {name: value for name, value in os.environ.items() if name.startswith(prefixes)}
    kept |= {"GPU_VENDOR": "amd", "NCCL_SOCKET_IFNAME": "lo", "RINGSIDE_KERNEL_EVENTS": "auto"}
    reason = "needs AMD's GPUs or their emulator, and RCCL_LIBRARIES"
    for folder in os.environ.get("RCCL_LIBRARIES", "").split(":"):
        is_one_node = folder.endswith("+")
        yield pytest.param(
            kept
            | {"LD_LIBRARY_PATH": folder.removesuffix("+")}
            | (ONE_NODE if is_one_node else {}),
            id=f"rccl{'+' * is_one_node}",
            marks=pytest.mark.skipif(not folder, reason=reason),
        )


REAL_NCCL, REAL_RCCL = list(real_nccls()), list(real_rccls())
REAL = REAL_NCCL + REAL_RCCL
on_each_library = pytest.mark.parametrize(
    "library", [*(pytest.param(value, id=name) for name, value in STANDINS.items()), *REAL]
)
on_cuda = pytest.mark.parametrize(
    "library", [pytest.param(STANDINS["cuda"], id="cuda"), *REAL_NCCL]
)


def is_amd(library):
    return library.get("GPU_VENDOR") == "amd"


def is_real(library):
    return "NCCL_SOCKET_IFNAME" in library


def run_on_gpu(bench, library, command, *options):
    """Ends the job at a stall. Ranks that take turns on a real GPU need more patience."""
    stall = ("--stall-after", os.environ.get("STALL_AFTER", 6) if is_real(library) else 1.5)
    return bench.run(command, *stall, "--on-stall", "kill", *options, env=library)


def on_ranks(bench, size, source):
    """A job in which each `rank` has joined `world`, and has made one call that has ended."""
    start = f"""
        from ctypes import byref, c_int, c_size_t, c_void_p
        from gpu_rank import *
        rank = start_ranks({size})
        world = rank.join()
        rank.call(world)
        rank.synchronize()
    """
    return bench.script(textwrap.dedent(start) + textwrap.dedent(source))


def file_of(library):
    return "librccl.so.1" if is_amd(library) else "libnccl.so.2"


def skip_without(library, function):
    """Real releases differ in their functions."""
    probe = f"import ctypes; ctypes.CDLL('{file_of(library)}').{function}"
    if is_real(library) and execute(sys.executable, "-c", probe, env=library).returncode != 0:
        pytest.skip(f"this release has no {function}")


def version_of(library):
    probe = (
        "from ctypes import *; version = c_int();"
        f"CDLL('{file_of(library)}').ncclGetVersion(byref(version)); print(version.value)"
    )
    return int(execute(sys.executable, "-c", probe, env=library).stdout)


def sequences(*arguments):
    return [sys.executable, Path(__file__).with_name("sequences.py"), *arguments]
