"""Traces this interpreter's calls, with the callbacks of libringside-python.so.

It is apart from the `ringside` package, so that a program's start imports little.
"""

from __future__ import annotations

import atexit
import ctypes
import os
import re
import sys
import threading
from types import CodeType, FrameType, SimpleNamespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Literal

    Choose = Callable[[CodeType], str | Callable[[FrameType], str] | Literal[False] | None]

# As in callbacks.cc.
_SKIP, _SKIP_WITH_CALLEES, _NAME_EACH_CALL = 0, -1, -2
# cProfile takes 2, and Ringside's watch for exceptions 4.
_TOOL = 3
_CALLBACKS = {
    "PY_START": "on_start",
    "PY_RESUME": "on_start",
    "PY_THROW": "on_throw",
    "PY_RETURN": "on_return",
    "PY_YIELD": "on_return",
    "PY_UNWIND": "on_unwind",
}

_monitoring: Any = getattr(sys, "monitoring", None)
_native = SimpleNamespace()
# The files and folders whose functions are never traced.
own_paths = (__file__,)


def _is_own(path: str) -> bool:
    # Dataclasses and named tuples give the code that they generate the same name as `python -c` does.
    if path == "<string>":
        return getattr(sys, "argv", [])[:1] == ["-c"]
    return not _native.is_installed(path)


class Filter:
    """Chooses functions by regular expressions, of which an empty one is not applied."""

    def __init__(
        self, functions: str, modules: str, skip_functions: str, skip_modules: str
    ) -> None:
        self._patterns = (functions, modules, skip_functions, skip_modules)
        for pattern in self._patterns:
            re.compile(pattern)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Filter) and self._patterns == other._patterns

    def __hash__(self) -> int:
        return hash(self._patterns)

    def __call__(self, code: CodeType) -> str | None:
        functions, modules, skip_functions, skip_modules = self._patterns
        name, path = getattr(code, "co_qualname", code.co_name), code.co_filename
        if (
            not re.search(functions, name)
            or (not re.search(modules, path) if modules else not _is_own(path))
            or (skip_functions and re.search(skip_functions, name))
            or (skip_modules and re.search(skip_modules, path))
        ):
            return None
        return f"{name} ({os.path.basename(path)})"


class _Tracer:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._scopes = 0
        self._choose: Choose = lambda _: None
        self._generation = 0
        self._uses_monitoring = False
        self._names: dict[str, int] = {}
        self._namers: dict[tuple[str, CodeType], Callable[[FrameType], str]] = {}

    def follow_process(self) -> None:
        os.register_at_fork(after_in_child=self._renew_lock)
        # Modules are being torn down after this.
        atexit.register(self._switch_off)

    def _renew_lock(self) -> None:
        self._lock = threading.RLock()

    def _number(self, name: str) -> int:
        number = self._names.get(name)
        if number is None:
            number = _native.define(name.encode(errors="backslashreplace").decode())
            # Once there is no room for names, none is kept.
            if number:
                self._names[name] = number
        return number

    def decide(self, code: CodeType) -> int:
        choice = None if code.co_filename.startswith(own_paths) else self._choose(code)
        if isinstance(choice, str):
            return self._number(choice)
        if callable(choice):
            self._namers[code.co_filename, code] = choice
            return _NAME_EACH_CALL
        return _SKIP_WITH_CALLEES if choice is False else _SKIP

    def name_call(self, code: CodeType) -> int:
        frame = sys._getframe(1)
        while frame.f_code is not code and frame.f_back is not None:
            frame = frame.f_back
        return self._number(self._namers[code.co_filename, code](frame))

    def name_builtin(self, function: Callable[..., object]) -> int:
        return self._number(function.__qualname__)

    def start(self, choose: Choose, builtins: bool) -> None:
        """Within another scope, that one's choice holds."""
        with self._lock:
            self._scopes += 1
            if self._scopes == 1:
                self._switch_on(choose, builtins)
            if not self._uses_monitoring:
                _native.profile_thread()

    def stop(self) -> None:
        with self._lock:
            self._scopes -= 1
            if self._scopes == 0:
                self._switch_off()

    def _switch_on(self, choose: Choose, builtins: bool) -> None:
        is_new = choose != self._choose
        if is_new:
            self._choose, self._namers = choose, {}
            self._generation += 1
        _native.start(self._generation, builtins)
        self._uses_monitoring = (
            _monitoring is not None
            and not builtins
            and _monitoring.get_tool(_TOOL) in {None, "ringside"}
        )
        if not self._uses_monitoring:
            threading.setprofile(_profile_new_thread)
            return
        if _monitoring.get_tool(_TOOL) is None:
            _monitoring.use_tool_id(_TOOL, "ringside")
        events = {getattr(_monitoring.events, name): call for name, call in _CALLBACKS.items()}
        for event, callback in events.items():
            _monitoring.register_callback(_TOOL, event, getattr(_native, callback))
        if is_new and self._generation > 1:
            _monitoring.restart_events()
        _monitoring.set_events(_TOOL, sum(events))

    def _switch_off(self) -> None:
        _native.stop()
        if self._uses_monitoring:
            _monitoring.set_events(_TOOL, 0)
        elif getattr(threading, "_profile_hook", None) is _profile_new_thread:
            threading.setprofile(None)

    @staticmethod
    def add_untraced(scopes: int) -> None:
        _native.add_untraced(scopes)


def _profile_new_thread(frame: FrameType, _event: str, _argument: object) -> None:
    """The thread's first event is the call of its `run`, which the callback must be given too."""
    _native.profile_thread(frame)


def _load() -> _Tracer | None:
    if "RINGSIDE_HOST_PROBE" not in os.environ:
        return None
    folder = os.path.dirname(os.path.realpath(__file__))
    bind = ctypes.PyDLL(f"{folder}/../../libringside-python.so").ringside_internal_python_tracer
    bind.argtypes = [ctypes.py_object] * 3
    loaded = _Tracer()
    if not bind(loaded, _native, getattr(_monitoring, "DISABLE", None)):
        return None
    loaded.follow_process()
    return loaded


# None outside `ringside run`.
tracer = _load()


def start_from_environment() -> None:
    names = ("PYTHON_FUNCTIONS", "MODULES", "SKIP_FUNCTIONS", "SKIP_MODULES")
    patterns = [os.environ.get(f"RINGSIDE_{name}", "") for name in names]
    if tracer is None or not patterns[0]:
        return
    try:
        tracer.start(Filter(*patterns), builtins=False)
    except re.error as error:
        print(f"ringside: Python is not traced: {error.pattern!r}: {error}", file=sys.stderr)
