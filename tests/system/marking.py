"""The region API, for jobs written in Python."""

import contextlib
import ctypes
import os
import time

api = ctypes.CDLL(os.environ["BUILD_DIRECTORY"] + "/lib/libringside.so")
api.ringside_annotate_int.argtypes = [ctypes.c_char_p, ctypes.c_int64]
api.ringside_annotate_double.argtypes = [ctypes.c_char_p, ctypes.c_double]
api.ringside_counter.argtypes = [ctypes.c_char_p, ctypes.c_double]
end = api.ringside_region_end


def begin(name):
    api.ringside_region_begin(name if isinstance(name, bytes) else name.encode())


@contextlib.contextmanager
def region(name):
    begin(name)
    yield
    end()


def blip(name, count=1):
    for _ in range(count):
        begin(name)
        end()


def burn(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        sum(range(20000))
