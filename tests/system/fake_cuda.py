"""Plays a CUDA job on the stand-ins for the driver and CUPTI. Offsets are cupti_activity.h's."""

import ctypes
import itertools
import os
import struct
import threading
import time

FOLDER = os.environ["BUILD_DIRECTORY"] + "/lib/standin-cuda"
PINNED, DEVICE, MANAGED = 2, 3, 5
RUNTIME_KIND, KERNEL_KIND = 5, 10
CALLS = {"launch": (5, 1), "copy": (5, 2), "graph": (5, 3), "get": (5, 4), "allocate": (4, 1)}

correlations = itertools.count(1)
# Names are read at exit, when Python has freed its own memory.
lasting_copy = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(("strdup", ctypes.CDLL(None)))
cupti = None
now = time.time_ns


def load_cupti():
    global cupti
    cupti = ctypes.CDLL(os.environ.get("CUPTI_COPY", f"{FOLDER}/libcupti.so.13"))
    return cupti


def start_cuda():
    ctypes.CDLL("libcuda.so.1").cuInit(0)
    return load_cupti()


def add(kind, *fields, is_unfinished=False):
    record = ctypes.create_string_buffer(256)
    for offset, layout, *values in ((0, "I", kind), *fields):
        struct.pack_into("=" + layout, record, offset, *values)
    cupti.standin_add_record(record, is_unfinished)


def call(name, length=1000, result=0):
    """Returns its correlation id."""
    kind, function = CALLS[name]
    begin, correlation = now(), next(correlations)
    thread = threading.get_native_id()
    add(kind, (4, "IQQ", function, begin, begin + length), (28, "III", thread, correlation, result))
    return correlation


def kernel(name, length=5000, stream=7, device=0, cause=None, graph=0, begin=None):
    """A length of None is one that never ends."""
    cause = cause or call("launch")
    begin = begin or now()
    add(
        KERNEL_KIND,
        (16, "QQ", *((begin, begin + length) if length else (0, 0))),
        (40, "III", device, 1, stream),
        (92, "I", cause),
        (104, "Q", lasting_copy(os.fsencode(name))),
        (156, "I", graph),
        is_unfinished=not length,
    )


def transfer(kind, size, device, *fields):
    begin = now()
    add(kind, (8, "QQQIII", size, begin, begin + 2000, device, 1, 9), *fields)


def copy(size, source, target):
    transfer(1, size, 0, (5, "BB", source, target), (44, "I", call("copy")))


def peer_copy(size):
    transfer(22, size, 1, (5, "BB", DEVICE, DEVICE), (60, "I", call("copy")))


def fill(size):
    transfer(2, size, 0, (44, "IHH", call("copy"), 0, DEVICE))


def allocate(address, size, memory=DEVICE, device=0, at=None):
    add(
        49,
        (4, "IIIQQQ", 1, memory, call("allocate"), address, size, at or now()),
        (52, "I", device),
    )


def release(address):
    add(49, (4, "IIIQQQ", 2, 0, 0, address, 0, now()))


class OwnProfiler:
    """The job's own client of CUPTI. It fails if it is handed a buffer that it did not lend."""

    def __init__(self, register):
        pointer, size = ctypes.c_void_p, ctypes.c_size_t
        self.memory = ctypes.create_string_buffer(1 << 20)
        self.kinds = []
        self.callbacks = (
            ctypes.CFUNCTYPE(None, ctypes.POINTER(pointer), ctypes.POINTER(size))(self.lend),
            ctypes.CFUNCTYPE(None, pointer, ctypes.c_uint32, pointer, size, size)(self.take_back),
        )
        assert register(*self.callbacks) == 0
        assert cupti.cuptiSubscribe(ctypes.byref(pointer()), None, None) == 0
        for kind in (KERNEL_KIND, RUNTIME_KIND):
            assert cupti.cuptiActivityEnable(kind) == 0

    def lend(self, buffer, size):
        buffer[0], size[0] = ctypes.addressof(self.memory), len(self.memory)

    def take_back(self, context, stream, buffer, size, used):
        if buffer != ctypes.addressof(self.memory):
            os.abort()
        self.kinds += self.memory.raw[:used:256]

    def finish(self):
        """The kinds of its records, and CUPTI's type of thread ids."""
        cupti.cuptiActivityFlushAll(1)
        thread_ids = ctypes.c_uint32()
        cupti.cuptiGetThreadIdType(ctypes.byref(thread_ids))
        return self.kinds, thread_ids.value
