"""The library's side of the NCCL profiler plugin interface, versions 1 to 8, through ctypes.

Field names are those of NCCL's src/include/plugin/profiler/profiler_v*.h.
"""

# The tests load this into every Python that Ringside supports, from 3.8 on.
from __future__ import annotations

import ctypes
import os
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    Fields = list[tuple[str, Any]]

EVENT_BITS = {
    name: 1 << bit
    for bit, name in enumerate(
        [
            *("Group", "Coll", "P2p", "ProxyOp", "ProxyStep", "ProxyCtrl", "KernelCh", "NetPlugin"),
            *("GroupApi", "CollApi", "P2pApi", "KernelLaunch"),
        ]
    )
}
_TRANSFERS = ["ProxyOp", "ProxyStep", "KernelCh", "NetPlugin"]
# Asking for an event brings its ancestors.
_DESCENDANTS = {
    "GroupApi": [name for name in EVENT_BITS if name != "ProxyCtrl"],
    "CollApi": ["Coll", *_TRANSFERS],
    "P2pApi": ["P2p", *_TRANSFERS],
    "Group": ["Coll", "P2p", *_TRANSFERS],
    "Coll": _TRANSFERS,
    "P2p": _TRANSFERS,
    "ProxyOp": ["ProxyStep", "NetPlugin"],
    "ProxyStep": ["NetPlugin"],
}


def _only(condition: bool, *fields: tuple[str, Any]) -> Fields:
    return list(fields) if condition else []


def _layouts(version: int) -> dict[str, Fields]:
    name = c_uint8 if version == 1 else c_char_p
    identity = _only(version <= 3, ("name", c_char_p), ("commHash", c_uint64))
    group = _only(version >= 5, ("parentGroup", c_void_p))
    api: Fields = [("func", c_char_p), ("count", c_size_t), ("datatype", c_char_p)]
    stream: Fields = [("stream", c_void_p), ("graphCaptured", c_bool)]
    return {
        "Coll": [
            *identity,
            *[
                ("seqNumber", c_uint64),
                ("func", name),
                ("sendBuff", c_void_p),
                ("recvBuff", c_void_p),
            ],
            *[("count", c_size_t), ("root", c_int), ("datatype", name)],
            *_only(version == 1, ("op", c_uint32)),
            *_only(version <= 2, ("trafficBytes", c_size_t)),
            *[("nChannels", c_uint8), ("nWarps", c_uint8), ("algo", name), ("proto", name)],
            *_only(version == 1, ("isCollnet", c_int), ("isNvls", c_int)),
            *group,
            *_only(
                version >= 7,
                ("kernelVariant", c_char_p),
                ("isSymColl", c_bool),
                ("userTag", c_uint64),
            ),
        ],
        "P2p": [
            *identity,
            *[
                ("func", name),
                ("buff", c_void_p),
                ("datatype", name),
                ("count", c_size_t),
                ("peer", c_int),
            ],
            *_only(version >= 4, ("nChannels", c_uint8)),
            *group,
        ],
        "ProxyOp": [
            *[("pid", c_int), ("channelId", c_uint8), ("peer", c_int), ("nSteps", c_int)],
            *[("chunkSize", c_int), ("isSend", c_int)],
            # RCCL's additions. Under NCCL these bytes belong to no field.
            *[
                ("commHash", c_uint64),
                ("opCount", c_int64),
                ("traceFuncIdx", c_int),
                ("traceProtocol", c_int),
            ],
            *[("tracePattern", c_int), ("traceTotalBytes", c_uint32), ("proxyNbytes", c_uint32)],
            ("rawProxyNsteps", c_int),
        ],
        "ProxyStep": [("step", c_int)],
        "KernelCh": [("channelId", c_uint8), *_only(version >= 4, ("pTimer", c_uint64))],
        "GroupApi": [("graphCaptured", c_bool), ("groupDepth", c_int)],
        "CollApi": [*api, ("root", c_int), *stream],
        "P2pApi": [*api, *stream],
    }


def _aggregate(base: Any, fields: Fields) -> Any:
    return type("Aggregate", (base,), {"_fields_": fields})


class Plugin:
    """A profiler plugin, loaded as the library loads it. Handles and contexts are numbers or None."""

    def __init__(
        self, version: int = 5, path: str | None = None, logger: int | None = None
    ) -> None:
        self.version = version
        self.library = ctypes.CDLL(
            path or os.environ["NCCL_PROFILER_PLUGIN"], os.RTLD_NOW | os.RTLD_LOCAL
        )
        self.mask = c_int(0)
        self.logger = c_void_p(logger)
        table: Any = (c_void_p * 6).in_dll(self.library, f"ncclProfiler_v{version}")
        self.name = ctypes.string_at(table[0]).decode()
        functions: list[Any] = [ctypes.CFUNCTYPE(c_int)(address) for address in table[1:]]
        self._init, self._start, self._stop, self._state, self._finalize = functions
        self._layouts = _layouts(version)
        members = [
            (kind, _aggregate(ctypes.Structure, fields)) for kind, fields in self._layouts.items()
        ]
        header: Fields = [
            ("type", c_uint64 if version >= 5 else c_uint8),
            ("parent", c_void_p),
            ("rank", c_int),
        ]
        stamp = _only(version >= 8, ("tsCpu", c_uint64), ("tsCpuUncertainty", c_uint64))
        self._event = _aggregate(
            ctypes.Structure, [*header, *stamp, ("payload", _aggregate(ctypes.Union, members))]
        )

    def wants(self, kind: str) -> bool:
        return any(
            self.mask.value & EVENT_BITS[name] for name in [kind, *_DESCENDANTS.get(kind, [])]
        )

    def init(
        self, identifier: int, rank: int, size: int, nodes: int = 1, name: bytes | None = None
    ) -> int | None:
        context = c_void_p()
        mask = ctypes.byref(self.mask)
        if self.version <= 3:
            arguments: list[Any] = [mask]
        elif self.version == 4:
            arguments = [mask, name, c_uint64(identifier), nodes, size, rank, self.logger]
        else:
            arguments = [c_uint64(identifier), mask, name, nodes, size, rank, self.logger]
        if self.version >= 8:
            arguments.append((c_uint32 * 2)())
        if self._init(ctypes.byref(context), *arguments) != 0:
            raise RuntimeError("the plugin's init failed")
        return context.value

    def start(
        self, context: int | None, kind: str, parent: int | None, rank: int = 0, **fields: Any
    ) -> int | None:
        """Starts an event if the plugin wants it. Fields that this version lacks are left out."""
        if not self.wants(kind):
            return None
        event = self._event(EVENT_BITS[kind], parent, rank)
        for name, _ in self._layouts.get(kind, []):
            if name in fields:
                value = fields[name]
                setattr(
                    getattr(event.payload, kind),
                    name,
                    value.encode() if isinstance(value, str) else value,
                )
        handle = c_void_p()
        self._start(c_void_p(context), ctypes.byref(handle), ctypes.byref(event))
        return handle.value

    def state(self, handle: int | None, state: int, *words: int) -> None:
        if handle:
            words = (0, 0, *words) if self.version >= 8 else words
            self._state(c_void_p(handle), state, (c_uint64 * 5)(*words) if words else None)

    def stop(self, handle: int | None) -> None:
        if handle:
            self._stop(c_void_p(handle), *[ctypes.byref(self._event())] * (self.version >= 8))

    def finalize(self, context: int | None) -> None:
        if context:
            self._finalize(c_void_p(context))
