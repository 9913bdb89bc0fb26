"""rocprof-sys-python. It starts itself again under rocprof-sys-run, and there runs the script."""

from __future__ import annotations

import argparse
import builtins
import os
import re
import sys
import types
from pathlib import Path
from typing import NoReturn

from . import user
from ._installation import COMPAT
from .profiler import FakeProfiler, Profiler, config


def _switch(text: str) -> bool:
    if text.lower() not in {
        "1",
        "y",
        "yes",
        "t",
        "true",
        "on",
        "0",
        "n",
        "no",
        "f",
        "false",
        "off",
    }:
        raise argparse.ArgumentTypeError(f"{text} is neither true nor false")
    return text.lower() in {"1", "y", "yes", "t", "true", "on"}


def _pattern(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text} is not a regular expression") from error


def _parse(words: list[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        "rocprof-sys-python",
        usage="%(prog)s [FLAGS] -- SCRIPT [ARGUMENTS...]",
        description="Ringside's stand-in. It traces a script's functions.",
    )
    add = parser.add_argument
    add("-b", "--builtin", action="store_true", help="trace only within @profile or with profile")
    add("-c", "--config", metavar="FILE", help="a file of settings")
    add("-s", "--setup", metavar="FILE", help="a script to run first, untraced")
    add("--label", nargs="*", choices=("args", "file", "line"), default=[], help="add to names")
    add("-v", "--verbosity", type=int, help="has no effect")
    for short, name, meaning in (
        (["-F"], "--full-filepath", "name files by their whole paths"),
        ([], "--trace-c", "trace calls of built-in functions too"),
        (["-a"], "--annotate-trace", "has no effect"),
    ):
        add(*short, name, nargs="?", type=_switch, const=True, metavar="BOOL", help=meaning)
    for letter, kind in (("", "function"), ("M", "module")):
        for verb, meaning in (("include", "always"), ("exclude", "never"), ("restrict", "only")):
            add(
                f"-{letter}{verb[0].upper()}",
                f"--{kind}-{verb}",
                dest=f"{verb}_{kind}s",
                nargs="+",
                type=_pattern,
                default=[],
                metavar="REGEX",
                help=f"{meaning} trace these {kind}s",
            )
    if "--" in words:
        own, command = words[: words.index("--")], words[words.index("--") + 1 :]
    else:
        own, command = (words, []) if words and words[0].startswith("-") else ([], words)
    options = parser.parse_args(own)
    if not command:
        parser.error("a script is needed, with -- between it and the flags")
    for file in filter(None, (command[0], options.setup)):
        if not os.path.isfile(file):
            parser.error(f"there is no file {file}")
    return options, command


def _start_recording(options: argparse.Namespace, script: str) -> NoReturn:
    variables = dict(os.environ)

    def extend(name: str, separator: str, value: str) -> None:
        variables[name] = separator.join(filter(None, (variables.get(name), value)))

    if options.config:
        extend("ROCPROFSYS_CONFIG_FILE", ":", options.config)
    # These defaults would win over a file's settings.
    if "ROCPROFSYS_CONFIG_FILE" not in variables and not list(Path.home().glob(".rocprof-sys.*")):
        variables.setdefault("ROCPROFSYS_OUTPUT_PATH", f"rocprofsys-{Path(script).stem}-output")
        if "ROCPROFSYS_ENABLE_CATEGORIES" not in variables:
            # That has a region for the interpreter as a whole.
            extend("ROCPROFSYS_DISABLE_CATEGORIES", ",", "host")
    variables["RINGSIDE_COMPAT_PYTHON"] = "started"
    run = str(COMPAT / "bin/rocprof-sys-run")
    os.execve(run, [run, "--", sys.executable, "-m", "rocprofsys", *sys.argv[1:]], variables)


def _run_as_main(path: str, is_traced: bool) -> None:
    module = types.ModuleType("__main__")
    module.__file__ = os.path.abspath(path)
    code = compile(Path(path).read_bytes(), module.__file__, "exec", dont_inherit=True)
    sys.modules["__main__"] = module
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    if is_traced:
        Profiler().start()
    try:
        exec(code, vars(module))
    finally:
        # The script's threads may work on, but this one only shuts the interpreter down.
        if is_traced:
            FakeProfiler().start()


def main() -> None:
    options, command = _parse(sys.argv[1:])
    # With ROCPROFSYS_ENABLED off, the second start is not recorded either.
    if not os.environ.pop("RINGSIDE_COMPAT_PYTHON", "") and not user.is_recording():
        _start_recording(options, command[0])
    for name, value in vars(options).items():
        if value and hasattr(config, name):
            setattr(config, name, value)
    config.include_args = "args" in options.label
    config.include_filename = "file" in options.label
    config.include_line = "line" in options.label
    on, off = Profiler(), FakeProfiler()
    vars(builtins).update(profile=on, trace=on, noprofile=off, notrace=off)
    sys.argv = command
    # `python -m` has put it there, and `python SCRIPT` does not.
    if sys.path[0] == os.getcwd():
        del sys.path[0]
    if options.setup:
        _run_as_main(options.setup, is_traced=False)
    _run_as_main(command[0], is_traced=not options.builtin)


if __name__ == "__main__":
    main()
