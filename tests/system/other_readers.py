"""Other projects' readers of what Ringside exports."""

import contextlib
import json
import os
import sqlite3
import sys
from pathlib import Path

import pytest

from harness import succeed


def ask_rocpd(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return database.execute(statement).fetchall()


def rocpd_script(name):
    """One of AMD's SQL files, for tables without a suffix."""
    if "ROCPD_SCHEMA" not in os.environ:
        pytest.skip("ROCPD_SCHEMA does not name share/rocprofiler-sdk-rocpd")
    text = (Path(os.environ["ROCPD_SCHEMA"]) / f"{name}.sql").read_text()
    return text.replace("{{uuid}}", "").replace("{{guid}}", "")


def ask_hatchet(reader, path, expression):
    """The value of an expression in `rows`, the data frame that Hatchet's `reader` makes."""
    source = f"""if True:
        import hatchet, json, sys
        frame = hatchet.GraphFrame.{reader}(json.load(open(sys.argv[1])))
        rows = frame.dataframe
        assert frame.tree()
        print(json.dumps({expression}))
    """
    return json.loads(succeed(sys.executable, "-c", source, path))
