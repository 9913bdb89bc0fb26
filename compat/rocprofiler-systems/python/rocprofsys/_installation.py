"""The Ringside that this package came with."""

import importlib.util
import sys
from pathlib import Path

COMPAT = Path(__file__).resolve().parents[3]


def import_ringside() -> None:
    """A wheel has the prefix inside the module. Elsewhere the module is inside the prefix."""
    prefix = COMPAT.parents[2]
    for folder in (prefix, prefix / "lib/python3/dist-packages/ringside"):
        if "ringside" not in sys.modules and (folder / "__init__.py").exists():
            found = importlib.util.spec_from_file_location("ringside", folder / "__init__.py")
            assert found is not None and found.loader is not None
            sys.modules["ringside"] = importlib.util.module_from_spec(found)
            found.loader.exec_module(sys.modules["ringside"])


import_ringside()
