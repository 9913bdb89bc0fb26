"""The region API of <ringside/ringside.h>. Outside `ringside run` it does nothing."""

from __future__ import annotations

import ctypes
import functools
import inspect
import numbers
import threading
import types
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast, overload

from ._installation import prefix

Function = TypeVar("Function", bound=Callable[..., Any])

# PyDLL keeps the GIL, so that marking a region hands no other thread a turn.
_library = ctypes.PyDLL(str(prefix() / "lib/libringside.so.1"))


def _bind(name: str, *parameters: Any) -> Callable[..., None]:
    function = _library[f"ringside_{name}"]
    function.argtypes = parameters
    function.restype = None
    return function


_begin = _bind("region_begin", ctypes.c_char_p)
_end = _bind("region_end")
_annotate_text = _bind("annotate_text", ctypes.c_char_p, ctypes.c_char_p)
_annotate_int = _bind("annotate_int", ctypes.c_char_p, ctypes.c_int64)
_annotate_double = _bind("annotate_double", ctypes.c_char_p, ctypes.c_double)
_mark = _bind("mark", ctypes.c_char_p)
_counter = _bind("counter", ctypes.c_char_p, ctypes.c_double)
_pause = _bind("pause")
_resume = _bind("resume")


def _encode(text: object) -> bytes:
    return str(text).replace("\0", "\\0").encode(errors="backslashreplace")


def annotate(**values: object) -> None:
    """Adds values to this thread's innermost region. What is no number becomes text."""
    for key, value in values.items():
        if isinstance(value, numbers.Integral):
            if -(2**63) <= int(value) < 2**63:
                _annotate_int(_encode(key), int(value))
                continue
        elif isinstance(value, numbers.Real):
            _annotate_double(_encode(key), float(value))
            continue
        _annotate_text(_encode(key), _encode(value))


def mark(name: str) -> None:
    """An instant on this thread's track."""
    _mark(_encode(name))


def counter(name: str, value: float) -> None:
    """The value, from now on, of one of this process's counters."""
    _counter(_encode(name), float(value))


def pause() -> None:
    """Stops recording this process's regions, marks, counters and samples."""
    _pause()


def resume() -> None:
    """Undoes pause()."""
    _resume()


class _Thread(threading.local):
    def __init__(self) -> None:
        self.open_regions: list[Region] = []


_thread = _Thread()


class Region:
    """What region() returns. It can be used many times, and by several threads at once."""

    __slots__ = ("_name", "_values")

    def __init__(self, name: str | None, values: dict[str, object]) -> None:
        self._name = None if name is None else _encode(name)
        self._values = values

    def __enter__(self) -> None:
        if self._name is None:
            raise TypeError("a region that decorates no function needs a name")
        _begin(self._name)
        if self._values:
            try:
                annotate(**self._values)
            except BaseException:
                _end()
                raise
        _thread.open_regions.append(self)

    def __exit__(self, *exception: object) -> None:
        regions = _thread.open_regions
        place = len(regions) - 1
        while place >= 0 and regions[place]._name != self._name:
            place -= 1
        if place < 0:
            # It began on another thread.
            return
        # Those of suspended tasks or generators may lie above it. They end, and begin again.
        ended = regions[place:]
        del regions[place:]
        for _ in ended:
            _end()
        for other in ended[1:]:
            other.__enter__()

    def __call__(self, function: Function) -> Function:
        if self._name is None:
            name = getattr(function, "__qualname__", type(function).__qualname__)
            return Region(name, self._values)(function)
        return decorate(lambda: self, function)


def decorate(scope: Callable[[], AbstractContextManager[None]], function: Function) -> Function:
    """The function, run within what `scope` returns for each call."""
    if inspect.isasyncgenfunction(function):
        raise TypeError("an asynchronous generator cannot be decorated")

    def call(*arguments: Any, **keywords: Any) -> Any:
        with scope():
            return function(*arguments, **keywords)

    def generate(*arguments: Any, **keywords: Any) -> Any:
        return (yield from _in_turns(scope(), function(*arguments, **keywords)))

    async def wait(*arguments: Any, **keywords: Any) -> Any:
        return await _in_turns(scope(), function(*arguments, **keywords))

    wrapper: Callable[..., Any] = call
    if inspect.isgeneratorfunction(function):
        wrapper = generate
    elif inspect.iscoroutinefunction(function):
        wrapper = wait
    return cast("Function", functools.wraps(function)(wrapper))


@types.coroutine
def _in_turns(
    scope: AbstractContextManager[None], body: Generator[Any, Any, Any]
) -> Generator[Any, Any, Any]:
    """Runs a generator or a coroutine. Regions must nest, so none is open while it is suspended."""
    go_on: Callable[[Any], Any] = body.send
    value = None
    while True:
        try:
            with scope:
                result = go_on(value)
        except StopIteration as end:
            return end.value
        try:
            go_on, value = body.send, (yield result)
        except BaseException as error:
            go_on, value = body.throw, error


@overload
def region(name: str | None = None, /, **values: object) -> Region: ...
@overload
def region(function: Function, /) -> Function: ...
def region(name: str | Function | None = None, /, **values: object) -> Region | Function:
    """A region of this thread, as a context manager or a decorator, with annotations.

    As a decorator it may go without a name, and then has the function's. A generator or a
    coroutine gets a region for each stretch in which it runs.
    """
    if callable(name):
        return Region(None, values)(name)
    return Region(name, values)
