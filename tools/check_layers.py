#!/usr/bin/env python3
"""Holds the includes under src/ to the "May use" column of docs/architecture.md."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def read_table(page: Path) -> dict[str, set[str]]:
    """The folders that each may include, itself among them."""
    rows = re.findall(r"^\| `(\w+)` \|.*\|([\w, ]*)\|$", page.read_text(), re.MULTILINE)
    return {folder: {folder, *re.findall(r"\w+", uses)} for folder, uses in rows}


def find_faults(sources: Path, allowed: dict[str, set[str]]) -> list[str]:
    folders = {path.name for path in sources.iterdir() if path.is_dir()}
    faults = [f"{name} is not in the table" for name in sorted(folders - set(allowed))]
    for path in sorted([*sources.rglob("*.cc"), *sources.rglob("*.h")]):
        name = path.relative_to(sources)
        own = name.parts[0]
        for included in re.findall(r'^\s*#\s*include ["<]([^">]+)', path.read_text(), re.MULTILINE):
            used = included.split("/")[0]
            if used == ".." or (used in folders and used not in allowed.get(own, folders)):
                faults.append(f"{name} includes {included}, but {own} may not use {used}")
    return faults


def main() -> None:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT
    if faults := find_faults(root / "src", read_table(root / "docs/architecture.md")):
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
