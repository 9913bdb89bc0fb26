"""`report` and `export`: several nodes on one timeline, and a choice of its parts."""

import collections
import random
import re
import sqlite3

import pytest

from harness import RINGSIDE, ROOT, execute, in_namespaces
from profiles import Trace, ask_trace_processor, by_name, counts, folded, marking_job

RING_JOB = """
    import sys
    from marking import *
    rank = int(sys.argv[1]) if sys.argv[1:] else fork_ranks(2)
    world = Communicator(load(), rank, 2)
    for step in range(3):
        with region("step"):
            burn(0.03)
            call = world.enqueue()
            world.transfer(call, 1 - rank, True, [4, 4], steps=2)
            world.run_kernel(call)
    world.complete(func="Recv" if rank else "Send", root=1 - rank)
    if os.fork() == 0:
        blip("worker")
        os._exit(0)
    os.wait()
    world.close()
    """


def test_collectives_lie_among_the_regions_and_flow_between_ranks(bench):
    bench.record(bench.script(RING_JOB), "--trace", "--sample")
    trace = Trace(bench.export("perfetto"))
    ranks_by_flow = collections.defaultdict(list)
    for call in (piece for piece in trace.slices if piece.flows):
        ranks_by_flow[call.flows[0]].append((call.arguments["rank"], call.name))
    assert sorted(map(sorted, ranks_by_flow.values())) == [
        [(0, "AllReduce"), (1, "AllReduce")]
    ] * 3 + [[(0, "Send"), (1, "Recv")]]
    for call in trace.named("AllReduce"):
        process = trace.tracks[trace.tracks[call.track].parent_uuid].process
        steps = [
            step
            for step in trace.named("step")
            if trace.tracks[step.track].thread.pid == process.pid
        ]
        step = steps[call.arguments["position"] - 1]
        assert step.begin + 30e6 < call.begin < call.end < step.end
        assert f"rank {call.arguments['rank']}," in process.process_name
    assert len(trace.named("send to 1, channel 0")) == 3
    for stage in ("waiting for the GPU", "waiting for the receiver", "on the network"):
        assert len(trace.named(f"step to 0, channel 0: {stage}")) == 6
    assert any("burn (marking.py)" in stack for stack in trace.samples)
    assert max(value for _, value in trace.counters["resident memory"]) > 1e6
    calls = {
        entry["function"]: (entry["ranks"], entry["calls"], entry["bytes"])
        for entry in bench.report()["calls"]
    }
    assert calls == {"AllReduce": (2, 6, 6144), "Send": (1, 1, 1024), "Recv": (1, 1, 1024)}


def test_a_rank_is_chosen_with_its_children(bench):
    bench.record(bench.script(RING_JOB))
    assert counts(bench.report()["regions"]) == {"step": 6, "worker": 2}
    assert counts(bench.report("--ranks", "1,5-7")["regions"]) == {"step": 3, "worker": 1}
    assert bench.query(
        "SELECT DISTINCT rank FROM calls UNION SELECT rank FROM processes", "--ranks", "1"
    ) == [(1,)]
    assert "no process has one of the chosen ranks" in bench.output("report", "--ranks", "9")


def test_nodes_with_equal_pids_and_unequal_clocks_are_one_trace(bench):
    job = bench.script(RING_JOB)
    for rank in range(2):
        node = in_namespaces(
            "--uts", "--pid", "--fork", "--mount-proc", "--time", f"--monotonic={rank * 5000}"
        )
        bench.spawn(
            [*node, "sh", "-c", f'hostname node{rank}; exec "$@"', "-", *bench.wrap([*job, rank])]
        )
    assert [run.wait() for run in bench.started] == [0, 0]
    trace = Trace(bench.export("perfetto"))
    assert {name.partition("(")[2] for name in trace.process_names()} == {
        "rank 0, node0)",
        "rank 1, node1)",
    }
    assert len({piece.track for piece in trace.named("step")}) == 2
    assert max(piece.end for piece in trace.slices) < 60e9


def test_a_history_is_exported_once_and_a_hang_as_still_open(bench):
    job = bench.script("""
        rank = fork_ranks(2)
        world = Communicator(load(), rank, 2)
        world.complete(3000)
        if rank == 0:
            world.get_stuck()
            world.enqueue()
        hang()
        """)
    bench.run(job, "--trace", "--stall-after", "1", "--on-stall", "kill")
    assert bench.query(
        "SELECT rank, COUNT(*), COUNT(DISTINCT position) FROM calls GROUP BY rank"
    ) == [(0, 3002, 3002), (1, 3000, 3000)]
    assert bench.query(
        "SELECT position, end_ns - begin_ns > 1e9 FROM calls WHERE state = 'still open'"
    ) == [(3001, 1), (3002, 0)]


def test_a_time_range_cuts_regions_and_samples(bench):
    bench.record(
        marking_job(
            bench,
            """
        with region("whole"):
            for name in "abc":
                with region(name):
                    time.sleep(0.3)
        """,
        ),
        "--sample",
    )
    [(begin, end)] = bench.query("SELECT begin_ns, end_ns FROM regions WHERE name = 'b'")
    chosen = ("--from", str(begin / 1e9 + 0.1), "--to", str(end / 1e9 + 0.1))
    report = bench.report(*chosen)
    totals = {name: entry["total"] for name, entry in by_name(report["regions"]["flat"]).items()}
    length = (end - begin) / 1e9
    assert totals == pytest.approx({"whole": length, "b": length - 0.1, "c": 0.1}, abs=0.02)
    assert sum(folded(bench, *chosen).values()) == pytest.approx(length, abs=0.03)
    trace = Trace(bench.export("perfetto", *chosen))
    assert trace.named("c")[0].arguments == {"state": "cut off"}
    assert all(begin + 0.099e9 < piece.begin <= piece.end < end + 0.101e9 for piece in trace.slices)


def test_names_stay_text(bench):
    names = [b"a;b 12\nc", b"\x1b[2J", b"'); DROP TABLE regions; --", b"\xff\xfe{}%s"]
    bench.record(
        marking_job(
            bench, f"\nfor name in {names}:\n    with region(name):\n        time.sleep(0.01)"
        )
    )
    texts = {name.decode(errors="replace") for name in names}
    assert set(counts(bench.report()["regions"])) == texts
    assert {name for (name,) in bench.query("SELECT name FROM regions")} == texts
    assert {piece.name for piece in Trace(bench.export("perfetto")).slices} == texts
    assert [len(stack) for stack in folded(bench)] == [1] * 4
    assert "\x1b" not in bench.output("report")


def test_a_trace_with_very_many_names_forgets_and_redefines_them(bench):
    bench.record(
        marking_job(bench, "\nfor number in range(70_000):\n    blip(str(number))\nblip('0')")
    )
    assert [piece.name for piece in Trace(bench.export("perfetto")).slices] == [
        *map(str, range(70_000)),
        "0",
    ]


def test_a_damaged_profile_is_read_as_far_as_it_goes(bench):
    bench.record(
        marking_job(
            bench,
            "\nbegin('outer')\nfor _ in range(8):\n    blip('inner', 50)\n    time.sleep(0.2)",
        ),
        "--sample",
    )
    path = bench.folders()[0] / "profile-1"
    whole = path.read_bytes()
    chance = random.Random(4)
    for _ in range(10):
        at = chance.randrange(len(whole))
        path.write_bytes(
            whole[:at] + chance.choice([b"", bytes([whole[at] ^ 0x55]) + whole[at + 1 :]])
        )
        assert "profile-1" in bench.report()["notes"][0]
        Trace(bench.export("perfetto"))
    path.write_bytes(whole[:-1])
    assert 0 < counts(bench.report()["regions"])["inner"] <= 400


def test_the_latest_run_into_a_directory_is_the_one_shown(bench):
    for name in ("first", "second"):
        bench.record(marking_job(bench, f"\nblip('{name}')"))
    assert list(counts(bench.report()["regions"])) == ["second"]
    assert list(counts(bench.report("--attempt", "1")["regions"])) == ["first"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["report", "--attempt", "2"], "there is no attempt 2"),
        (["report", "--ranks", "3-1"], "3-1 is not a rank"),
        (["report", "--from", "2", "--to", "1"], "--to must be later"),
        (["export", "--format", "perfeto"], "did you mean perfetto?"),
        (["export", "--format", "sqlite"], "name it with -o"),
        (["export", "--format", "sqlite", "-o", "/nowhere/x.db"], "cannot write /nowhere/x.db"),
        (["export", "--format", "perfetto", "-o", "/dev/full"], "No space left"),
    ],
)
def test_what_cannot_be_done_is_refused(bench, words, message):
    bench.record(["sleep", "0.3"])
    result = execute(RINGSIDE, words[0], bench.recording, *words[1:])
    assert result.returncode == 2 and message in result.stderr


def test_the_manual_has_every_column_of_the_database(bench):
    bench.record(["true"])
    manual = (ROOT / "docs/output.md").read_text()
    database = sqlite3.connect(bench.export("sqlite"))
    for (table,) in database.execute("SELECT name FROM sqlite_master"):
        row = re.search(
            rf"^\| `{table}` \|(.*?)\|", manual[manual.index("## SQLite") :], re.MULTILINE
        ).group(1)
        assert re.findall(r"`(\w+)`", row) == [
            column[1] for column in database.execute(f"PRAGMA table_info({table})")
        ]


def test_perfettos_trace_processor_reads_all_of_it(bench):
    bench.record(bench.script(RING_JOB), "--trace", "--sample")
    path = bench.export("perfetto")
    assert (
        ask_trace_processor(path, "SELECT name FROM stats WHERE value > 0 AND severity != 'info'")
        == []
    )
    [row] = ask_trace_processor(
        path,
        """
        SELECT (SELECT COUNT(*) FROM slice), (SELECT COUNT(*) FROM slice WHERE dur < 0), (SELECT COUNT(*) FROM flow),
          (SELECT COUNT(*) FROM perf_sample WHERE callsite_id IS NOT NULL), (SELECT COUNT(*) FROM counter WHERE track_id IN
            (SELECT id FROM process_counter_track WHERE name = 'resident memory')),
          (SELECT COUNT(DISTINCT process.name) FROM slice JOIN thread_track ON track_id = thread_track.id
            JOIN thread USING (utid) JOIN process USING (upid) WHERE slice.name = 'step')""",
    )
    trace = Trace(path)
    assert list(map(int, row)) == [
        len(trace.slices) + len(trace.instants),
        0,
        4,
        len(trace.samples),
        len(trace.counters["resident memory"]),
        2,
    ]
