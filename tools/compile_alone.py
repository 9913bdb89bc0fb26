#!/usr/bin/env python3
"""Compiles by itself each file that a build compiles along with others, and each header under src/,
so that none depends on what another happens to include."""

import argparse
import json
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "src"


def list_commands(build: Path) -> dict[Path, list[str]]:
    """The compiler and its flags, for each file."""
    commands: dict[Path, list[str]] = {}
    by_folder: dict[Path, list[str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words, unit = shlex.split(entry["command"]), Path(entry["file"])
        command = words[: words.index("-o")]
        files = [unit]
        if unit.parent.name == "Unity":
            names = re.findall(r'^#include "(.*)"', unit.read_text(), re.MULTILINE)
            files = [Path(name) for name in names]
            commands |= dict.fromkeys(files, command)
        for file in files:
            # A header may need the include paths of any source in its folder.
            known = by_folder.get(file.parent, [])
            by_folder[file.parent] = max(known, command, key=lambda each: "".join(each).count("/"))
    for header in SOURCES.rglob("*.h"):
        # A source file begins with its own header.
        if not header.with_suffix(".cc").exists():
            folders = [*header.parents, SOURCES / "base"]
            commands[header] = next(by_folder[each] for each in folders if each in by_folder)
    return commands


def compile_alone(path: Path, command: list[str]) -> str:
    """What the compiler has against it."""
    arguments = [*command, "-fsyntax-only", "-x", "c++", "-"]
    text = f'#include "{path}"\n'
    result = subprocess.run(arguments, input=text, capture_output=True, text=True, check=False)
    return result.stderr if result.returncode != 0 else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("-j", "--jobs", type=int, default=1)
    options = parser.parse_args()
    commands = list_commands(options.build)
    with ThreadPoolExecutor(options.jobs) as pool:
        errors = "".join(pool.map(compile_alone, commands, commands.values()))
    if errors:
        sys.exit(errors)


if __name__ == "__main__":
    main()
