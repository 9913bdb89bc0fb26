"""Starts the tracer in each Python of `ringside run --python-functions`, which puts this folder first
on the path. Then it gives way to the module of this name that it has hidden, if there is one."""

import os
import sys


# It has no annotations, since the job may also run Python 2.
def _start():  # type: ignore[no-untyped-def]  # noqa: ANN202
    folder = os.path.dirname(os.path.abspath(__file__))
    is_supported = sys.hexversion >= 0x03080000
    try:
        tracer = __import__("_ringside_tracer") if is_supported else None
    finally:
        sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    own = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", own)
        if tracer:
            tracer.start_from_environment()


_start()  # type: ignore[no-untyped-call]
