"""The Python module, from an installed tree."""

import json
import signal
import sys
import textwrap

import pytest

from harness import KILL_AT_STALL, execute, succeed

REGIONS = "SELECT name, depth, state FROM regions ORDER BY begin_ns, depth"


@pytest.fixture
def python(bench, prefix):
    """A command that runs the source, with `ringside` imported."""

    def command(source):
        path = bench.directory / "program.py"
        site = str(prefix / "lib/python3/dist-packages")
        start = f"import json, sys; sys.path.insert(0, {site!r}); import ringside\n"
        path.write_text(start + textwrap.dedent(source))
        return [sys.executable, path, bench.recording]

    return command


def test_regions_of_tasks_that_take_turns_end_when_they_are_left(bench, python):
    job = python("""
        def task(name):
            with ringside.region(name):
                yield
            ringside.mark(name)

        first, second = task("first"), task("second")
        for each in (first, second, first, second):
            next(each, None)
    """)
    bench.record(job)
    ends = dict(bench.query("SELECT name, max(end_ns) FROM regions GROUP BY name"))
    marks = dict(bench.query("SELECT name, time_ns FROM marks"))
    assert ends["first"] <= marks["first"] <= ends["second"] <= marks["second"]


def test_regions_are_recorded_and_do_nothing_otherwise(bench, python):
    job = python("""
        @ringside.region
        def load(size):
            "Loads."
            return size + 1

        @ringside.region("fails")
        def fail():
            raise KeyError

        with ringside.region("step", number=3, name="a\\0b\\udcff", rate=0.5, huge=2**70):
            print(load(1), load.__name__, load.__doc__)
            try:
                fail()
            except KeyError:
                ringside.mark("caught")
            ringside.counter("loss", 2)
        ringside.pause()
        load(2)
        ringside.resume()
    """)
    assert succeed(*job) == bench.record(job) == "2 load Loads.\n"
    assert bench.query(REGIONS) == [
        ("step", 0, "ended"),
        ("load", 1, "ended"),
        ("fails", 1, "ended"),
    ]
    assert dict(bench.query("SELECT key, value FROM annotations")) == {
        "number": 3,
        "name": "a\\0b\\udcff",
        "rate": 0.5,
        "huge": str(2**70),
    }
    assert bench.query("SELECT name FROM marks") == [("caught",)]
    loss = "SELECT DISTINCT value FROM points JOIN series ON id = series_id WHERE name = 'loss'"
    assert bench.query(loss) == [(2,)]


def test_no_region_is_open_while_its_generator_or_coroutine_is_suspended(bench, python):
    job = python("""
        import asyncio

        @ringside.region
        def batches():
            try:
                yield (yield 1)
            except KeyError:
                yield "caught"

        @ringside.region
        async def serve(answer):
            await asyncio.sleep(0)
            return answer

        async def both():
            return await asyncio.gather(serve(1), serve(2))

        source = batches()
        print(next(source), source.send(7), source.throw(KeyError()), list(source))
        print(asyncio.run(both()))
    """)
    assert bench.record(job) == "1 7 caught []\n[1, 2]\n"
    assert bench.query(REGIONS) == [("batches", 0, "ended")] * 4 + [("serve", 0, "ended")] * 4


def test_it_reads_findings_and_tables(bench, python):
    hung = bench.run(bench.script("train(fork_ranks(4), absent=2)"), *KILL_AT_STALL)
    assert hung.returncode == -signal.SIGTERM
    reader = python("""
        recording = ringside.Recording(sys.argv[1])
        [finding] = recording.findings()
        ended = "SELECT COUNT(*) AS n FROM calls WHERE state = ?"
        print(json.dumps([
            [finding.kind, finding.culprits, finding.waiting, recording.verdict().running],
            sorted(row["rank"] for row in recording.table("calls") if row["state"] != "ended"),
            recording.query(ended, ["ended"]),
            "regions" in recording.tables(),
            recording.report(),
        ]))
    """)
    finding, waiting, ended, has_regions, report = json.loads(succeed(*reader))
    assert finding == ["absent", [2], [0, 1, 3], False]
    assert (waiting, ended, has_regions) == ([0, 1, 3], [{"n": 12}], True)
    assert report == bench.report()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("Recording('-missing').findings()", "-missing"),
        ("Recording(sys.argv[1], attempt=7).report()", "attempt"),
        ("Recording(sys.argv[1]).table('x\"; DROP TABLE calls')", "there is no table"),
    ],
)
def test_errors_name_their_cause(bench, python, call, cause):
    bench.record(["true"])
    last_line = execute(*python(f"ringside.{call}")).stderr.splitlines()[-1]
    assert last_line.startswith("ringside.Error: ")
    assert cause in last_line
