"""NCCL's API for the tests' jobs. Calls go through the hooks to a stand-in library, which
tells the plugin what NCCL would, if it is new enough to have one."""

import ctypes
import os

from fake_library import Communicator, hang, load

SUM, MAX = 0, 2
INT8, FLOAT32, BFLOAT16, FLOAT8 = 0, 7, 9, 10
INVALID_ARGUMENT, INVALID_USAGE, REMOTE_ERROR, IN_PROGRESS = 4, 5, 6, 7


class UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 128),)


class Api:
    """`version` is the plugin interface's, or 0 for a library that has none."""

    def __init__(self, version, vendor="nccl"):
        directory = f"{os.environ['BUILD_DIRECTORY']}/lib"
        self.client = ctypes.CDLL(f"{directory}/libstandin-api-client.so", ctypes.RTLD_LOCAL)
        kind = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_ssize_t))
        self.body = kind(lambda name, words: self.run(name.decode(), words[:9]))
        self.client.set_body(self.body)
        self.plugin = load(version, vendor) if version else None
        self.communicators, self.seen = {}, []
        # What the next call of a function does instead.
        self.instead = {}

    def __getattr__(self, name):
        function = getattr(self.client, name)
        return lambda *arguments: function(
            *(ctypes.c_ssize_t(each) if isinstance(each, int) else each for each in arguments)
        )

    def run(self, name, words):
        self.seen.append((name, words))
        if name in self.instead:
            return self.instead.pop(name)()
        if self.plugin:
            self.tell_plugin(name, words)
        return 0

    def tell_plugin(self, name, words):
        if name == "ncclCommInitRank":
            self.communicators[words[0]] = Communicator(self.plugin, words[3], words[1], words[2])
        if name == "ncclAllReduce":
            self.communicators[words[5]].complete(count=words[2])
        if name in ("ncclCommDestroy", "ncclCommAbort"):
            self.communicators[words[0]].close()

    def hang_in(self, name):
        self.instead[name] = hang

    def fail_in(self, name, result):
        self.instead[name] = lambda: result

    def join(self, rank, size=4, identifier=1):
        unique_id, created = UniqueId(), ctypes.c_void_p()
        unique_id.bytes[127] = identifier
        self.result = self.ncclCommInitRank(ctypes.byref(created), size, unique_id, rank)
        return created

    def split(self, parent, rank):
        created = ctypes.c_void_p()
        self.ncclCommSplit(parent, rank % 2, 0, ctypes.byref(created), 0)
        return created

    def poll(self, communicator):
        self.ncclCommGetAsyncError(communicator, ctypes.byref(ctypes.c_int()))

    def all_reduce(self, communicator, reduction=SUM):
        return self.ncclAllReduce(0, 0, 256, FLOAT32, reduction, communicator, 0)
