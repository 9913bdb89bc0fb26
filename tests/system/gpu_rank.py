"""One rank of a job on a GPU, through ctypes as in vLLM. It runs on the real driver and NCCL, or on
their stand-ins where LD_LIBRARY_PATH has those. GPU_VENDOR=amd takes HIP and RCCL instead."""

import contextlib
import ctypes
import os
import signal
import sys
import time
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path

FLOAT32, SUM, IN_PROGRESS, UNDEFINED = 7, 0, 7, -(2**31)
GLOBAL, THREAD_LOCAL, RELAXED = range(3)
FOR_EVER = 600
HIP_NAMES = {
    "MemAlloc_v2": "Malloc",
    "MemFree_v2": "Free",
    "DevicePrimaryCtxReset_v2": "DeviceReset",
    "StreamCreate": "StreamCreateWithFlags",
    "EventCreate": "EventCreateWithFlags",
    "StreamBeginCapture_v2": "StreamBeginCapture",
}
SPIN_KERNEL = b"""
.version 7.0
.target sm_70
.address_size 64
.visible .entry spin(.param .u64 duration) {
  .reg .u64 end, now;
  .reg .pred early;
  ld.param.u64 end, [duration];
  mov.u64 now, %globaltimer;
  add.u64 end, end, now;
again:
  mov.u64 now, %globaltimer;
  setp.lt.u64 early, now, end;
  @early bra again;
  ret;
}
"""


class UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 128),)


class Versioned(ctypes.Structure):
    """ncclConfig_t as of NCCL 2.18, which later releases still take, or ncclSimInfo_t."""

    _fields_ = (
        ("size", c_size_t),
        ("magic", ctypes.c_uint),
        ("version", ctypes.c_uint),
        ("numbers", ctypes.c_int * 4),
        ("net", c_void_p),
        ("split_share", ctypes.c_int),
    )


def start_ranks(size):
    """Returns in a process for each rank. The parent leaves the survivors of a failed one alone."""
    for number in range(size):
        if os.fork() == 0:
            os.environ |= {"RANK": str(number), "WORLD_SIZE": str(size)}
            if "NCCL_MULTI_RANK_GPU_ENABLE" not in os.environ:
                os.environ["NCCL_HOSTID"] = f"host{number}"
            return Rank(number, size)
    sys.exit(any([os.wait()[1] for _ in range(size)]))


def stay_away():
    time.sleep(FOR_EVER)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


class Rank:
    def __init__(self, number, size):
        self.number, self.size, self.worlds = number, size, 0
        self.is_amd = os.environ.get("GPU_VENDOR") == "amd"
        # HIP's name changes with each release, so it is reached through RCCL.
        self.runtime = ctypes.CDLL("librccl.so.1" if self.is_amd else "libcuda.so.1")
        self.library = self.runtime if self.is_amd else ctypes.CDLL("libnccl.so.2")
        self.gpu("Init", 0)
        self.open_device()

    def open_device(self):
        if self.is_amd:
            self.gpu("SetDevice", 0 if "NCCL_HOSTID" in os.environ else self.number)
        else:
            self.gpu("CtxSetCurrent", self.make("DevicePrimaryCtxRetain", 0))
        self.streams = [self.make("StreamCreate", 1) for _ in range(2)]
        self.source, self.target = (self.make("MemAlloc_v2", c_size_t(16 << 20)) for _ in range(2))
        self.spin = None if self.is_amd else self.load_kernel("spin")
        self.compute(0)

    def load_kernel(self, name):
        module = self.make("ModuleLoadData", SPIN_KERNEL.replace(b"spin", name.encode()))
        return self.make("ModuleGetFunction", module, name.encode())

    def gpu(self, name, *arguments):
        name = f"hip{HIP_NAMES.get(name, name)}" if self.is_amd else f"cu{name}"
        result = getattr(self.runtime, name)(*arguments)
        assert result == 0, f"{name} gave {result}"

    def make(self, name, *arguments):
        made = c_void_p()
        self.gpu(name, byref(made), *arguments)
        return made

    def nccl(self, name, *arguments, among=()):
        """Waits for the communicators `among`, if they are nonblocking."""
        result = getattr(self.library, f"nccl{name}")(*arguments)
        assert result in (0, IN_PROGRESS), f"nccl{name} gave {result}"
        for each in among if result == IN_PROGRESS else ():
            self.wait_for(each)

    def wait_for(self, communicator):
        state = ctypes.c_int(IN_PROGRESS)
        while state.value == IN_PROGRESS:
            self.nccl("CommGetAsyncError", communicator, byref(state))
            os.sched_yield()
        assert state.value == 0, f"the communicator has the error {state.value}"

    def ask(self, name, *arguments):
        answer = ctypes.c_int()
        self.nccl(name, *arguments, byref(answer))
        return answer.value

    def join(self, blocks=True, before_waiting=lambda world: None):
        self.worlds += 1
        file, unique_id = Path(f"id-{os.getppid()}-{self.worlds}"), UniqueId()
        if self.number == 0:
            self.nccl("GetUniqueId", byref(unique_id))
            file.with_suffix(".new").write_bytes(unique_id)
            file.with_suffix(".new").rename(file)
        while not file.exists():
            time.sleep(0.005)
        unique_id, world = UniqueId.from_buffer_copy(file.read_bytes()), c_void_p()
        config = Versioned(48, 0xCAFEBEEF, 21800, (blocks, *[UNDEFINED] * 3), None, UNDEFINED)
        arguments = (byref(world), self.size, unique_id, self.number, byref(config))
        self.nccl("CommInitRankConfig", *arguments)
        before_waiting(world)
        self.wait_for(world)
        return world

    def split(self, parent, color):
        child = c_void_p()
        self.nccl("CommSplit", parent, color, self.number, byref(child), None)
        self.wait_for(parent)
        while not child:
            os.sched_yield()
        self.wait_for(child)
        return child

    def compute(self, seconds, stream=0, kernel=None):
        if self.is_amd:
            # A kernel would need a compiler, and an emulated GPU's clock is not the host's.
            sleep, microseconds = ctypes.CDLL(None).usleep, c_size_t(int(seconds * 1e6))
            return self.gpu("LaunchHostFunc", self.streams[stream], sleep, microseconds)
        duration = ctypes.c_int64(int(seconds * 1e9))
        arguments = (c_void_p * 1)(ctypes.addressof(duration))
        return self.gpu(
            "LaunchKernel", kernel or self.spin, *[1] * 6, 0, self.streams[stream], arguments, None
        )

    def call(self, among, function="AllReduce", count=256, peer=0, stream=0):
        """`peer` is the root of a collective."""
        buffers = {"Send": [self.source], "Recv": [self.target]}
        more = {"AllReduce": [SUM], "ReduceScatter": [SUM], "Reduce": [SUM, peer], "AllGather": []}
        self.nccl(
            function,
            *buffers.get(function, [self.source, self.target]),
            c_size_t(count),
            FLOAT32,
            *more.get(function, [peer]),
            among,
            self.streams[stream],
            among=[among],
        )

    @contextlib.contextmanager
    def group(self, *among, is_simulated=False):
        self.nccl("GroupStart")
        yield
        if is_simulated:
            self.nccl("GroupSimulateEnd", byref(Versioned(24, 0x74685283, 22200)), among=among)
        else:
            self.nccl("GroupEnd", among=among)

    def synchronize(self):
        for stream in self.streams:
            self.gpu("StreamSynchronize", stream)

    def order(self, first, then):
        event = self.make("EventCreate", 2)
        self.gpu("EventRecord", event, self.streams[first])
        self.gpu("StreamWaitEvent", self.streams[then], event, 0)

    def capture(self, body, mode=GLOBAL, stream=0, forks=False):
        self.gpu("StreamBeginCapture_v2", self.streams[stream], mode)
        if forks:
            self.order(stream, 1 - stream)
        body()
        if forks:
            self.order(1 - stream, stream)
        graph = c_void_p()
        self.gpu("StreamEndCapture", self.streams[stream], byref(graph))
        return graph

    def instantiate(self, graph):
        """Destroys the graph, as PyTorch does."""
        executable = self.make("GraphInstantiateWithFlags", graph, c_size_t(0))
        self.gpu("GraphDestroy", graph)
        return executable

    def replay(self, executable, stream=0):
        self.gpu("GraphLaunch", executable, self.streams[stream])
