"""A verdict's Python stacks, against what the interpreter itself says of its threads."""

import json
import sys
import textwrap

import pytest

from harness import PYTHONS, eventually, in_namespaces
from test_stalls import culprit_of

# It prints its threads' stacks once they stand still, from a thread that then ends.
THREADS = """
    import json, queue, sys, threading, time, traceback
    class Loader:
        def __init__(self, then):
            then()
    def décode():
        time.sleep(
            600
        )
    def load(then):
        Loader(then)
    def batches():
        yield load(décode)
    def lock_twice():
        lock = threading.Lock()
        lock.acquire()
        lock.acquire()
    def spin():
        while True: pass
    def describe(frame):
        return [
            (getattr(each.f_code, "co_qualname", each.f_code.co_name), each.f_code.co_filename, line)
            for each, line in traceback.walk_stack(frame)
        ]
    def tell():
        stacks, before = [], None
        while stacks != before:
            time.sleep(0.5)
            frames = sys._current_frames()
            del frames[threading.get_ident()]
            before, stacks = stacks, sorted(map(describe, frames.values()))
        print(json.dumps(stacks), flush=True)
    # From 3.13 on, a hot call of a constructor goes through a frame that has no source.
    for _ in range(3000):
        load(int)
    for work in (lock_twice, queue.Queue().get, spin, lambda: load(décode), tell):
        threading.Thread(target=work).start()
    list(batches())
"""

# A generator that yields forgets its caller, and these do so faster than they can be read.
CALLS = """
    def descend(depth):
        yield from descend(depth - 1) if depth else [sum(range(20))]
    def step():
        while True:
            list(descend(100))
    print(flush=True)
    step()
"""

POSES_AS_3_99 = """
    import ctypes, struct, time
    head = struct.pack("8sQQ", b"xdebugpy", 0x036300F0, 0)
    ctypes.memmove(ctypes.pythonapi._PyRuntime, head, len(head))
    print(flush=True)
    time.sleep(600)
"""


def start_absent(bench, python, source, prefix=()):
    """The absent rank of a job goes on to run this program."""
    path = bench.directory / "program.py"
    path.write_text(textwrap.dedent(source))
    run_it = f"lambda: exec(compile(open({str(path)!r}, 'rb').read(), {str(path)!r}, 'exec'), {{}})"
    _, job = bench.script(f"train(fork_ranks(2), 2, absent=1, instead={run_it})")
    return bench.start([*prefix, python, job])


def stacks_of(culprit, language):
    return {
        thread["tid"]: [
            [frame["function"], frame.get("file"), frame.get("line")] for frame in thread["frames"]
        ]
        for thread in culprit["threads"]
        if thread["frames"][0]["language"] == language
    }


def assert_stacks_are_as_told(bench, run):
    told = json.loads(run.stdout.readline())
    bench.wait_for_finding()
    eventually(lambda: len(stacks_of(culprit_of(bench.why()), "python")) == len(told))
    culprit = culprit_of(bench.why())
    stacks = stacks_of(culprit, "python")
    assert sorted(stacks.values()) == told
    assert stacks.keys() <= stacks_of(culprit, "native").keys()
    assert stacks[culprit["pid"]][-1][0] == "<module>"
    assert "stack_problem" not in culprit


@pytest.mark.parametrize("python", PYTHONS)
def test_every_thread_has_its_functions_files_and_lines(bench, python):
    assert_stacks_are_as_told(bench, start_absent(bench, python, THREADS))


@pytest.mark.parametrize("python", PYTHONS)
def test_threads_are_found_in_another_pid_namespace(bench, python):
    prefix = in_namespaces("--pid", "--fork", "--mount-proc")
    run = start_absent(bench, python, THREADS, prefix=prefix)
    assert_stacks_are_as_told(bench, run)


@pytest.mark.parametrize("python", PYTHONS)
def test_a_stack_that_keeps_changing_is_never_torn(bench, python):
    start_absent(bench, python, CALLS).stdout.readline()
    bench.wait_for_finding()
    for _ in range(10):
        [stack] = stacks_of(culprit_of(bench.why()), "python").values()
        functions = [function for function, _, _ in stack]
        assert functions[-5:] == ["step", "<module>", "<lambda>", "train", "<module>"]
        assert set(functions[:-5]) <= {"descend"}


def test_an_unknown_python_loses_only_its_python_frames(bench):
    start_absent(bench, sys.executable, POSES_AS_3_99).stdout.readline()
    culprit = culprit_of(bench.wait_for_finding())
    assert culprit["stack_problem"] == "no Python stack: Python 3.99 is not supported"
    assert {frame["language"] for frame in culprit["stack"]} == {"native"}
    assert culprit["stack_problem"] in bench.why_text().stdout
