"""What the RCCL of each ROCm release tells a plugin, from its src/collectives.cc, src/enqueue.cc and
src/plugin/profiler.cc."""

import os

from fake_api import Api

# RCCL's version, and the newest plugin interface that it knows.
RELEASES = {
    "6.2": (22005, 0),
    "6.4": (22203, 0),
    "7.0": (22606, 3),
    "7.1.0": (22707, 4),
    "7.2": (22707, 4),
    "7.11": (22803, 5),
    "7.14": (23004, 6),
}
MISLABEL_P2P = ("7.0", "7.1.0")


class Rccl(Api):
    def __init__(self, rocm):
        version, interface = RELEASES[rocm]
        os.environ["STANDIN_VERSION"] = str(version)
        super().__init__(interface, "rccl")
        self.rocm, self.sizes = rocm, {}

    def tell_plugin(self, name, words):
        super().tell_plugin(name, words)
        if name == "ncclCommInitRank":
            self.communicators[words[0]].mislabels_p2p = self.rocm in MISLABEL_P2P
            self.sizes[words[0]] = words[1]
        if name in ("ncclSend", "ncclRecv"):
            self.send_or_receive(words[4], name[4:], words[1], words[3])
        # An AllGather of up to 4 MiB is "direct", and so sends and receives too.
        if name in ("ncclAllToAll", "ncclAllGather"):
            for peer in range(self.sizes[words[4]]):
                for function in ("Send", "Recv"):
                    self.send_or_receive(words[4], function, words[2], peer)

    def send_or_receive(self, handle, function, count, peer):
        communicator = self.communicators[handle]
        call = communicator.enqueue(func=function, count=count, root=peer)
        if peer != communicator.rank:
            communicator.transfer(call, peer, function == "Send", stages=[4], steps=1)
