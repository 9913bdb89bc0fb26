"""Ringside's stand-in for the Python module of rocprofiler-systems."""

from . import _installation, profiler, user  # noqa: F401  # The first makes `ringside` importable.
from .profiler import Config, FakeProfiler, Profiler, config, noprofile, profile

__all__ = [
    "Config",
    "FakeProfiler",
    "Profiler",
    "config",
    "finalize",
    "initialize",
    "is_finalized",
    "is_initialized",
    "noprofile",
    "profile",
    "profiler",
    "user",
]


def initialize(*_command: object) -> None:
    """Does nothing: recording begins with the process."""


def finalize() -> None:
    """Does nothing: the files are written when the process has ended."""


def is_initialized() -> bool:
    return user.is_recording()


def is_finalized() -> bool:
    return False
