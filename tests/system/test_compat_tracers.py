"""rocprof-sys-instrument and rocprof-sys-python, from a prefix that was installed and moved."""

import platform
import re
import sys

import pytest

from harness import BUILD, execute

JOB = BUILD / "bin/standin-traced-job"
LIBRARY = BUILD / "lib/libstandin-traced.so"
SETTINGS = {"ROCPROFSYS_TIME_OUTPUT": "OFF", "ROCPROFSYS_USE_PID": "OFF", "ROCPROFSYS_TRACE": "OFF"}
PROFILE = {"ROCPROFSYS_PROFILE": "ON"}
SCRIPT = """
import sys, rocprofsys
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
def excluded(): fib(1)
@noprofile
def hidden(): fib(1)
@profile
def run(): fib(2); excluded(); hidden()
fib(0)
with rocprofsys.user.region("loop"): run()
sys.exit(int(sys.argv[1]))
"""

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")


@pytest.fixture
def tool(bench, prefix):
    def run(name, *words, status=0, **env):
        program = prefix / f"lib/ringside/compat/bin/rocprof-sys-{name}"
        env |= SETTINGS | {"HOME": bench.directory, "PYTHON_EXECUTABLE": sys.executable}
        result = execute(program, *words, cwd=bench.directory, env=env)
        assert result.returncode == status, result.stderr
        return result

    return run


def rows(bench, name):
    """The label, count and depth of each row of the profile."""
    text = (bench.directory / f"rocprofsys-{name}-output/wall_clock.txt").read_text()
    found = re.findall(r">>> +(?:\|_)?(.*?) +\| +(\d+) \| +(\d+) \|", text)
    return sorted((label, int(count), int(depth)) for label, count, depth in found)


@on_x86
def test_a_program_is_instrumented_as_it_runs(bench, tool):
    flags = ["--caller-include", "^leaf$", "-I", "^spins$", "-E", "tail", "-v", "2"]
    result = tool("instrument", *flags, "--", JOB, "spin", "17", **PROFILE)
    assert "[function][Forcing] caller-include-regex :: 'calls_twice'" in result.stdout
    assert rows(bench, JOB.name) == [("calls_twice", 17, 2), ("spins", 1, 1), (JOB.name, 1, 0)]


@on_x86
def test_rewritten_files_keep_their_own_choices_and_settings(bench, tool):
    defaults = ["--env", "ROCPROFSYS_PROFILE=ON"]
    tool("instrument", "-o", "job.inst", "-R", "^use_library$|^leaf$", *defaults, "--", JOB)
    tool("instrument", "-o", "new/lib.so", "-MR", "traced_library", "-E", "start", "--", LIBRARY)
    tool("run", "--", "./job.inst", "library", "new/lib.so")
    found = {(label, count) for label, count, _ in rows(bench, "job.inst")}
    assert found >= {("library_entry", 2), ("library_work", 6), ("library_work", 2)}
    assert "library_start" not in dict(found)
    tool("run", "--", "./job.inst", "spin", "5")
    assert rows(bench, "job.inst") == [("job.inst", 1, 0), ("leaf", 10, 1)]


@on_x86
def test_a_simulation_only_lists_and_mistakes_are_named(bench, tool):
    flags = ["--simulate", "-R", "^(leaf|is_short)$", "--print-instrumented", "functions"]
    listed = tool("instrument", *flags, "-o", "copy", "--", JOB).stdout
    assert "[leaf][" in listed and "is_short" not in listed
    assert not (bench.directory / "copy").exists()
    excluded = (bench.directory / "rocprofsys-copy-output/instrumentation/excluded.txt").read_text()
    assert " is_short\n" in excluded and " leaf\n" not in excluded
    for words, error in (
        (["--functon-include", "x"], "did you mean --function-include"),
        (["-I", "("], "( is not a regular expression"),
        (["-i", "many"], "many is no size"),
        (["-o", JOB], "is the original"),
    ):
        assert error in tool("instrument", *words, "--", JOB, status=1).stderr


def test_a_script_is_traced_whole_or_within_its_decorators(bench, tool):
    (bench.directory / "job.py").write_text(SCRIPT)
    tool("python", "-E", "^excluded$", "-MR", "job.py", "--", "job.py", "3", status=3, **PROFILE)
    inside = [("fib", 1, 2), ("fib", 2, 3), ("loop", 1, 0), ("run", 1, 1)]
    assert rows(bench, "job") == [("fib", 1, 0), *inside]
    flags = ["-b", "--label", "args", "file", "line", "-R", "fib"]
    tool("python", *flags, "--", "job.py", "0", **PROFILE)
    assert rows(bench, "job") == [
        ("[fib(n=0)][job.py:3]", 1, 2),
        ("[fib(n=1)][job.py:3]", 1, 1),
        ("[fib(n=1)][job.py:3]", 1, 2),
        ("[fib(n=2)][job.py:3]", 1, 1),
        ("loop", 1, 0),
    ]


def test_the_threads_of_a_script_are_traced_after_its_last_line(bench, tool):
    (bench.directory / "job.py").write_text(
        "import threading\n"
        "def late(): pass\n"
        "def work(): threading.main_thread().join(); late()\n"
        "threading.Thread(target=work).start()\n"
    )
    tool("python", "-MR", "job.py", "--", "job.py", **PROFILE)
    assert rows(bench, "job") == [("late", 1, 1), ("work", 1, 0)]
