"""The check of the layers, and the docs' list of rules."""

import re
import shutil
import sys

from harness import ROOT, execute


def test_an_include_against_the_table_is_refused(tmp_path):
    (tmp_path / "docs").mkdir()
    shutil.copy(ROOT / "docs/architecture.md", tmp_path / "docs")
    shutil.copytree(ROOT / "src", tmp_path / "src")
    check = (sys.executable, ROOT / "tools/check_layers.py", tmp_path)
    assert execute(*check).returncode == 0
    (tmp_path / "src/analysis/new.cc").write_text('#include "abi/ring.h"\n')
    result = execute(*check)
    assert result.returncode == 1
    assert result.stderr == "analysis/new.cc includes abi/ring.h, but analysis may not use abi\n"


def test_the_docs_list_every_rule():
    table = (ROOT / "src/analysis/kinds.h").read_text()
    page = (ROOT / "docs/diagnosis.md").read_text().partition("## Rules")[2]
    rules = re.findall(r'\{FindingKind::\w+,\s+"([\w-]+)"', table)
    assert len(rules) > 30
    assert re.findall(r"^\| `[\w-]+` \| `([\w-]+)`", page, re.MULTILINE) == rules
