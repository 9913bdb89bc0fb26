"""Regions, and the switches of tracing, by way of the user library."""

from __future__ import annotations

import contextlib
import ctypes
import os

from ._installation import COMPAT

_library = ctypes.PyDLL(str(COMPAT / "lib/librocprof-sys-user.so.1"))


def is_recording() -> bool:
    return "RINGSIDE_HOST_PROBE" in os.environ


def start_trace() -> int:
    return int(_library.rocprofsys_user_start_trace())


def stop_trace() -> int:
    return int(_library.rocprofsys_user_stop_trace())


def start_thread_trace() -> int:
    return int(_library.rocprofsys_user_start_thread_trace())


def stop_thread_trace() -> int:
    return int(_library.rocprofsys_user_stop_thread_trace())


def push_region(name: str) -> int:
    return int(_library.rocprofsys_user_push_region(name.encode(errors="backslashreplace")))


def pop_region(name: str) -> int:
    return int(_library.rocprofsys_user_pop_region(name.encode(errors="backslashreplace")))


class Region(contextlib.ContextDecorator):
    def __init__(self, name: str) -> None:
        self._name = name

    def start(self) -> None:
        push_region(self._name)

    def stop(self) -> None:
        pop_region(self._name)

    def __enter__(self) -> None:
        self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()


region = Region
