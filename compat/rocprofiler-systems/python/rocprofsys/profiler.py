"""The decorators and their configuration, on `ringside.trace`."""

from __future__ import annotations

import copy
import functools
import inspect
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, Literal, TypeVar

import ringside

from . import user

Result = TypeVar("Result")

# Such as <module> and <listcomp>.
_UNNAMED = "^<.*>$"
_OWN_FOLDER = os.path.dirname(__file__) + "/"


def _matches(patterns: list[str], text: str) -> bool:
    return any(re.search(pattern, text) for pattern in patterns)


@dataclass
class _Configuration:
    trace_c: bool = False
    include_args: bool = False
    include_line: bool = False
    include_filename: bool = False
    full_filepath: bool = False
    include_functions: list[str] = field(default_factory=list)
    exclude_functions: list[str] = field(default_factory=list)
    restrict_functions: list[str] = field(default_factory=list)
    include_modules: list[str] = field(default_factory=list)
    exclude_modules: list[str] = field(default_factory=list)
    restrict_modules: list[str] = field(default_factory=list)


config = Config = _Configuration()


def _label(code: CodeType, arguments: str = "") -> str:
    name = code.co_name + arguments
    line = f":{code.co_firstlineno}" if config.include_line else ""
    if not config.include_filename and not config.full_filepath:
        return name + line
    file = code.co_filename if config.full_filepath else os.path.basename(code.co_filename)
    return f"[{name}][{file}{line}]"


def _label_with_arguments(frame: FrameType) -> str:
    try:
        arguments = inspect.formatargvalues(*inspect.getargvalues(frame))
    except Exception:
        # An object that is still being made may have no repr.
        arguments = ""
    return _label(frame.f_code, arguments)


def _is_in_wanted_file(path: str) -> bool:
    if config.restrict_modules:
        return _matches(config.restrict_modules, path)
    unwanted = [_UNNAMED, r"(encoder|decoder|threading)\.py$", *config.exclude_modules]
    return _matches(config.include_modules, path) or not _matches(unwanted, path)


@dataclass
class _Chooser:
    """Code is chosen anew once the configuration differs from this copy."""

    copy: _Configuration

    def __call__(self, code: CodeType) -> str | Callable[[FrameType], str] | Literal[False] | None:
        name = code.co_name
        if code.co_filename.startswith(_OWN_FOLDER):
            return None
        if config.restrict_functions:
            if not _matches(config.restrict_functions, name):
                return None
        elif not _matches(config.include_functions, name):
            if re.search(_UNNAMED, name):
                return None
            if _matches(config.exclude_functions, name):
                return False
            if not _is_in_wanted_file(code.co_filename):
                return None
        return _label_with_arguments if config.include_args else _label(code)


@functools.lru_cache(maxsize=1)
def _warn_unless_recording() -> None:
    if not user.is_recording():
        print("ringside: nothing is recorded, except under rocprof-sys-python", file=sys.stderr)


class _Scope:
    def start(self) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> None:
        self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def runcall(self, function: Callable[..., Result], /, *values: Any, **named: Any) -> Result:
        with self:
            return function(*values, **named)

    def __call__(self, function: Callable[..., Result]) -> Callable[..., Result]:
        @functools.wraps(function)
        def call(*values: Any, **named: Any) -> Result:
            return self.runcall(function, *values, **named)

        return call


class Profiler(_Scope):
    _conditions: list[Callable[[], bool]] = []  # noqa: RUF012  # It is shared on purpose.
    _tracing: tuple[_Configuration, ringside.Tracing] | None = None

    def __init__(self, **_options: object) -> None:
        self._open: list[ringside.Tracing | None] = []

    @staticmethod
    def condition(is_wanted: Callable[[], bool]) -> None:
        Profiler._conditions[:] = [is_wanted]

    @staticmethod
    def is_enabled() -> bool:
        return all(is_wanted() for is_wanted in Profiler._conditions)

    def start(self) -> None:
        # Within another scope, what is called here would be traced.
        with _untraced:
            _warn_unless_recording()
            if Profiler._tracing is None or Profiler._tracing[0] != config:
                now = copy.deepcopy(config)
                Profiler._tracing = now, ringside.trace(choose=_Chooser(now), builtins=now.trace_c)
            tracing = Profiler._tracing[1] if self.is_enabled() else None
        self._open.append(tracing)
        if tracing is not None:
            tracing.__enter__()

    def stop(self) -> None:
        if self._open and (tracing := self._open.pop()) is not None:
            tracing.__exit__()

    def runctx(self, code: str | CodeType, *namespaces: dict[str, Any]) -> Profiler:
        self.runcall(exec, code, *namespaces)
        return self

    def run(self, code: str | CodeType) -> Profiler:
        return self.runctx(code, vars(sys.modules["__main__"]))


class FakeProfiler(_Scope):
    def start(self) -> None:
        _untraced.__enter__()

    def stop(self) -> None:
        _untraced.__exit__()


_untraced = ringside.untraced()
profile = Profiler
noprofile = FakeProfiler
