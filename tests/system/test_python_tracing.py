"""Tracing of Python functions."""

import textwrap

import pytest

from harness import PYTHONS
from profiles import call_paths, counts
from torch_jobs import NEWEST

# The newest PyTorch brings a Python that has sys.monitoring.
pytestmark = pytest.mark.parametrize("python", [*PYTHONS, *[str(NEWEST)] * NEWEST.exists()])

FUNCTIONS = """
def leaf(): pass
def twice(): leaf(); leaf()
def fails(): leaf(); raise ValueError
def catches():
    try: fails()
    except ValueError: leaf()
def yields():
    yield leaf()
    yield
"""


def script(bench, python, source):
    path = bench.directory / "job.py"
    path.write_text(FUNCTIONS + textwrap.dedent(source))
    return [python, path]


def paths(bench):
    found = call_paths(bench.report()["regions"])
    return {path.replace(" (job.py)", ""): count for path, count in found.items()}


def test_an_unchanged_script_is_traced_through_exceptions_generators_threads_and_fork(
    bench, python
):
    job = script(
        bench,
        python,
        """
        import collections, json, os, sys, threading
        collections.namedtuple("Generated", "field")(1)
        def skipped(): twice()
        def forks():
            if os.fork() == 0: leaf(); os._exit(0)
            os.wait()
        catches(); skipped(); forks(); list(yields()); json.dumps({})
        closed = yields(); next(closed)
        try: closed.throw(KeyError)
        except KeyError: pass
        thread = threading.Thread(target=twice); thread.start(); thread.join()
        print(sys.modules["sitecustomize"].OWN, "ringside/python" in str(sys.path))
    """,
    )
    (bench.directory / "sitecustomize.py").write_text("OWN = 1")
    options = ["--python-functions", ".", "--skip-functions", "^(skipped|<module>)$"]
    assert bench.record(job, *options, env={"PYTHONPATH": bench.directory}) == "1 False\n"
    assert paths(bench) == {
        "catches": 1,
        "catches fails": 1,
        "catches fails leaf": 1,
        "catches leaf": 1,
        "twice": 2,
        "twice leaf": 4,
        "forks": 1,
        "leaf": 1,
        "yields": 5,
        "yields leaf": 2,
    }
    calls = bench.report()["regions"]["flat"]
    assert {(call["category"], call["unfinished"]) for call in calls} == {("python", 0)}


def test_counts_stay_exact_and_modules_reach_installed_code(bench, python):
    job = script(
        bench,
        python,
        """
        import json, os, signal, sys
        # Or else it may empty the buffer in time.
        agent = int(os.readlink(os.environ["RINGSIDE_RING_DIRECTORY"] + "/agent").split()[0])
        twice()
        os.kill(agent, signal.SIGSTOP)
        for _ in range(299_999): twice()
        os.kill(agent, signal.SIGCONT)
        json.dumps({})
        assert sys.version_info < (3, 12) or sys.monitoring.get_tool(3) == "ringside"
    """,
    )
    options = [
        "--python-functions",
        "^(leaf|dumps)$",
        "--modules",
        "job|json",
        "--buffer-size",
        "1",
    ]
    bench.record(job, *options)
    regions = bench.report()["regions"]
    assert counts(regions) == {"leaf (job.py)": 600_000, "dumps (__init__.py)": 1}
    assert any(call["untimed"] for call in regions["flat"])


def test_decorators_switch_tracing_on_and_off(bench, python, prefix):
    job = script(
        bench,
        python,
        """
        import ringside

        @ringside.untraced
        def hidden(): twice()

        @ringside.trace
        def step(): twice(); hidden()

        def sized(items): return len(items)

        def choose(code):
            if code.co_name == "sized": return lambda frame: f"sized {frame.f_locals['items']}"
            return False if code.co_name == "catches" else code.co_name

        twice(); step(); twice(); step()
        try:
            with ringside.trace(skip_functions="leaf"): fails()
        except ValueError: twice()
        with ringside.trace(choose=choose, builtins=True): catches(); sized("ab"); leaf()
    """,
    )
    bench.record(job, env={"PYTHONPATH": prefix / "lib/python3/dist-packages"})
    assert paths(bench) == {
        "step": 2,
        "step twice": 2,
        "step twice leaf": 4,
        "fails": 1,
        "sized ab": 1,
        "sized ab len": 1,
        "leaf": 1,
    }


def test_a_scope_can_be_pickled_for_another_process(bench, python, prefix):
    source = """
        import pickle, ringside, subprocess, sys
        if sys.argv[1:]:
            with pickle.load(sys.stdin.buffer): twice()
        else:
            scope = pickle.dumps(ringside.trace(functions="leaf"))
            subprocess.run([sys.executable, __file__, "worker"], input=scope, check=True)
    """
    job = script(bench, python, source)
    bench.record(job, env={"PYTHONPATH": prefix / "lib/python3/dist-packages"})
    assert paths(bench) == {"leaf": 2}
