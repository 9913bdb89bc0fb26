"""What the kernel permits here. A test that asked Ringside instead would skip when Ringside broke."""

import ctypes
import os
import platform
import struct
import subprocess
import sys

LIBC = ctypes.CDLL(None)
# As a perf event's type and config.
TASK_CLOCK = (1, 1)
INSTRUCTIONS = (0, 1)

# As the probe does, it gives Yama's leave to trace it.
TRACEE = """
import ctypes, sys
PR_SET_PTRACER, ANY = 0x59616D61, ctypes.c_long(-1)
ctypes.CDLL(None).prctl(PR_SET_PTRACER, ANY, 0, 0, 0)
print(flush=True)
sys.stdin.read()
"""


def permits_ptrace():
    ptrace_seize = 0x4206
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", TRACEE], **pipes) as tracee:
        assert tracee.stdout.readline()
        return LIBC.ptrace(ptrace_seize, tracee.pid, None, None) == 0


def permits_perf_event(event):
    perf_event_open = {"x86_64": 298, "aarch64": 241}[platform.machine()]
    kind, config = event
    only_user_code = 0b110_0000
    attributes = struct.pack("IIQ24xQ16x", kind, 64, config, only_user_code)
    descriptor = LIBC.syscall(perf_event_open, attributes, 0, -1, -1, ctypes.c_ulong(0))
    if descriptor >= 0:
        os.close(descriptor)
    return descriptor >= 0
