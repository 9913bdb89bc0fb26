"""Traces the calls of Python's functions. Outside `ringside run` it does nothing."""

from __future__ import annotations

import contextlib
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import CodeType
from typing import TYPE_CHECKING, Any, overload

from ._installation import prefix
from ._regions import Function, decorate

if TYPE_CHECKING:
    # A function that chooses, or the four regular expressions.
    _Choice = Callable[[CodeType], Any] | tuple[str, str, str, str]

_TRACER = "_ringside_tracer"


def _tracer_module() -> Any:
    """`--python-functions` may have loaded it already."""
    if _TRACER not in sys.modules:
        path = prefix() / f"lib/ringside/python/{_TRACER}.py"
        specification = importlib.util.spec_from_file_location(_TRACER, path)
        assert specification is not None and specification.loader is not None
        sys.modules[_TRACER] = importlib.util.module_from_spec(specification)
        specification.loader.exec_module(sys.modules[_TRACER])
    module: Any = sys.modules[_TRACER]
    if (folder := f"{Path(__file__).parent}/") not in module.own_paths:
        module.own_paths += (folder,)
    return module


def _is_being_compiled() -> bool:
    """torch.compile runs no Python call that it puts in a graph, and cannot follow the tracer."""
    compiler = sys.modules.get("torch.compiler")
    return hasattr(compiler, "is_dynamo_compiling") and compiler.is_dynamo_compiling()  # type: ignore[union-attr]


class Tracing:
    """What trace() and untraced() return. It can be used many times, and by several threads."""

    def __init__(self, choice: _Choice | None, builtins: bool = False) -> None:
        self._choice = choice
        self._builtins = builtins
        self._tracer = None
        if not _is_being_compiled():
            module = _tracer_module()
            self._tracer = module.tracer
            self._choose = module.Filter(*choice) if isinstance(choice, tuple) else choice

    def __reduce__(self) -> tuple[type[Tracing], tuple[_Choice | None, bool]]:
        """Ray, Dask and joblib pickle a decorated function with its scope."""
        return Tracing, (self._choice, self._builtins)

    def __enter__(self) -> None:
        if self._tracer is not None and self._choice is not None:
            self._tracer.start(self._choose, self._builtins)
        elif self._tracer is not None:
            self._tracer.add_untraced(1)

    def __exit__(self, *exception: object) -> None:
        if self._tracer is not None and self._choice is not None:
            self._tracer.stop()
        elif self._tracer is not None:
            self._tracer.add_untraced(-1)

    def __call__(self, function: Function) -> Function:
        return decorate(
            lambda: contextlib.nullcontext() if _is_being_compiled() else self, function
        )


@overload
def trace(function: Function, /) -> Function: ...
@overload
def trace(
    *,
    functions: str = "",
    modules: str = "",
    skip_functions: str = "",
    skip_modules: str = "",
    choose: Callable[[CodeType], Any] | None = None,
    builtins: bool = False,
) -> Tracing: ...
def trace(
    function: Function | None = None,
    /,
    *,
    functions: str = "",
    modules: str = "",
    skip_functions: str = "",
    skip_modules: str = "",
    choose: Callable[[CodeType], Any] | None = None,
    builtins: bool = False,
) -> Tracing | Function:
    """Traces the process's calls while it is open, as a context manager or a decorator.

    The first four are regular expressions, as the flags of `ringside run` with those names are.
    In their place, `choose` may be asked once about each code object. It returns the name of its
    calls, or a function that names each from its frame; None to skip them; or False to skip their
    callees too. `builtins` adds the calls that traced functions make of functions written in C.
    """
    patterns = (functions, modules, skip_functions, skip_modules)
    if choose is not None and any(patterns):
        raise TypeError("choose takes the place of the regular expressions")
    scope = Tracing(choose or patterns, builtins)
    return scope if function is None else scope(function)


@overload
def untraced() -> Tracing: ...
@overload
def untraced(function: Function, /) -> Function: ...
def untraced(function: Function | None = None, /) -> Tracing | Function:
    """Leaves this thread's Python calls out of the trace, as a context manager or a decorator."""
    scope = Tracing(None)
    return scope if function is None else scope(function)
