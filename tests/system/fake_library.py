"""What the tests' jobs call in place of NCCL: it tells the real plugin what NCCL would."""

import collections
import ctypes
import os
import signal
import sys
import time

from nccl_abi import Plugin

__all__ = [
    "Communicator",
    "Plugin",
    "ctypes",
    "fork_ranks",
    "hang",
    "load",
    "os",
    "signal",
    "sys",
    "time",
    "train",
]

SEND_GPU_WAIT, SEND_WAIT, RECV_WAIT, RECV_FLUSH_WAIT, RECV_GPU_WAIT = 8, 9, 10, 11, 12
SEND_REM_FIFO_WAIT, IN_PROGRESS, SEND_PEER_WAIT, KERNEL_STOP, GROUP_END = 1, 19, 20, 22, 24
NUMBERS_IN_V1 = {"Broadcast": 0, "AllGather": 2, "AllReduce": 4, "Send": 6, "Recv": 7}
NUMBERS_IN_V1.update(ncclInt32=2, ncclFloat32=7, RING=1, SIMPLE=2)


def load(version=5, vendor="nccl"):
    library = ctypes.CDLL(f"{os.environ['BUILD_DIRECTORY']}/lib/libstandin-{vendor}.so")
    return Plugin(version, logger=ctypes.cast(library.ncclDebugLog, ctypes.c_void_p).value)


def hang():
    while True:
        time.sleep(60)


def fork_ranks(count):
    """Returns each rank's number in a process of its own. The parent waits for them and exits."""
    for rank in range(count):
        if os.fork() == 0:
            return rank
    for _ in range(count):
        os.wait()
    sys.exit(0)


class Communicator:
    mislabels_p2p = False

    def __init__(self, plugin, rank, size, identifier=0xABC, name=b"dp", nodes=1):
        self.plugin, self.rank, self.identifier, self.name = plugin, rank, identifier, name
        self.context = plugin.init(identifier, rank, size, nodes, name=name)
        self.sequence = collections.Counter()

    def issue(
        self,
        func="AllReduce",
        count=256,
        datatype="ncclFloat32",
        root=0,
        captured=False,
        ends_group=True,
    ):
        """The program's call. Returns its handle, and that of its group."""
        if self.plugin.version < 5:
            return None, None
        group = self.plugin.start(self.context, "GroupApi", None)
        kind = "P2pApi" if func in ("Send", "Recv") else "CollApi"
        fields = {
            "func": func,
            "count": count,
            "datatype": datatype,
            "root": root,
            "graphCaptured": captured,
        }
        call = self.plugin.start(self.context, kind, group, **fields)
        self.plugin.stop(call)
        if ends_group:
            self.plugin.state(group, GROUP_END)
        return call, group

    def launch(
        self, issued, func="AllReduce", count=256, datatype="ncclFloat32", root=0, op=0, channels=1
    ):
        plugin = self.plugin
        kind = "P2p" if func in ("Send", "Recv") else "Coll"
        label = "Broadcast" if kind == "P2p" and self.mislabels_p2p else func
        fields = {"func": label, "datatype": datatype, "algo": "RING", "proto": "SIMPLE"}
        if plugin.version == 1:
            fields = {key: NUMBERS_IN_V1[name] for key, name in fields.items()}
        group = plugin.start(self.context, "Group", None)
        fields.update(count=count, root=root, peer=root, op=op, nChannels=channels)
        fields.update(commHash=self.identifier, name=self.name, seqNumber=self.sequence[func])
        fields.update(parentGroup=group)
        self.sequence[func] += 1
        if plugin.version < 5 and group is None:
            return None
        call = plugin.start(
            self.context, kind, issued if plugin.version >= 5 else group, self.rank, **fields
        )
        plugin.stop(call)
        plugin.stop(group)
        return call

    def enqueue(self, op=0, channels=1, **arguments):
        issued, group = self.issue(**arguments)
        call = self.launch(issued, op=op, channels=channels, **arguments)
        self.plugin.stop(group)
        return call

    def start_kernel(self, call, channel=0):
        return self.plugin.start(
            self.context, "KernelCh", call, channelId=channel, pTimer=time.time_ns()
        )

    def run_kernel(self, call, channel=0):
        kernel = self.start_kernel(call, channel)
        self.plugin.state(kernel, KERNEL_STOP, time.time_ns())
        self.plugin.stop(kernel)

    def complete(self, times=1, **arguments):
        for _ in range(times):
            self.run_kernel(self.enqueue(**arguments))

    def get_stuck(self, **arguments):
        call = self.enqueue(**arguments)
        self.start_kernel(call)
        return call

    def transfer(self, call, peer, is_send, stages, steps=4, context=None, **fields):
        """A proxy operation whose steps have passed so many stages each: from 1, posted, to 4, done."""
        plugin = self.plugin
        context = context or self.context
        fields = {"pid": os.getpid(), "rank": self.rank, "chunkSize": 512, **fields}
        operation = plugin.start(
            context, "ProxyOp", call, peer=peer, isSend=is_send, nSteps=steps, **fields
        )
        if plugin.version >= 4:
            plugin.state(operation, IN_PROGRESS, 0)
        states = (
            [SEND_GPU_WAIT, SEND_PEER_WAIT, SEND_WAIT]
            if is_send
            else [RECV_WAIT, RECV_FLUSH_WAIT, RECV_GPU_WAIT]
        )
        for number, passed in enumerate(stages):
            # Both are repeated when the network makes the proxy try again.
            for _ in range(2):
                step = plugin.start(context, "ProxyStep", operation, step=number)
            for state in states[:passed]:
                if state == SEND_PEER_WAIT and plugin.version <= 3:
                    plugin.state(operation, SEND_REM_FIFO_WAIT, 0, number + 1)
                    continue
                for _ in range(3 if state == SEND_PEER_WAIT else 1):
                    plugin.state(step, state, 1024)
            if passed == 4:
                plugin.stop(step)
        if list(stages) == [4] * steps:
            plugin.stop(operation)
        return operation

    def dump(self):
        self.plugin.library.ncclProfilerProxyTraceDump(
            ctypes.c_void_p(self.context), self.plugin.logger
        )

    def close(self):
        self.plugin.finalize(self.context)


def train(rank, size=4, absent=None, instead=hang, **options):
    """Four steps. The absent rank does something else before the last, and the others wait in it."""
    world = Communicator(load(), rank, size, **options)
    world.complete(3)
    if rank == absent:
        instead()
    if absent is not None:
        world.get_stuck()
        hang()
    world.complete()
    world.close()
