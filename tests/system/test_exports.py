"""The exports for AMD's tools and for Hatchet."""

import contextlib
import json
import sqlite3

import pytest

from harness import RINGSIDE, execute
from mpi_jobs import mpirun
from other_readers import ask_hatchet, ask_rocpd, rocpd_script
from profiles import marking_job
from test_activity import EVERY_KIND, trace

MARKED = """
    with region("it's outer"):
        api.ringside_annotate_int(b"size", 7)
        blip("inner", 3)
        burn(0.1)
    api.ringside_mark(b"halfway")
    api.ringside_counter(b"loss", 0.5)
    begin("left open")
"""
ON_A_THREAD = """
    worker = threading.Thread(target=kernel, args=("on a thread",))
    worker.start()
    worker.join()
    print(worker.native_id)
"""


def test_rocpd_has_regions_marks_counters_and_samples(bench):
    bench.record(marking_job(bench, MARKED), "--sample")
    path = bench.export("rocpd")
    assert ask_rocpd(path, "PRAGMA foreign_key_check") == []
    nested = """SELECT r.name, p.name FROM regions r
        LEFT JOIN regions p ON p.stack_id = r.parent_stack_id AND p.category = 'user'
        WHERE r.category = 'user' ORDER BY r.start"""
    assert ask_rocpd(path, nested) == [
        ("it's outer", None),
        *[("inner", "it's outer")] * 3,
        ("left open", None),
    ]
    arguments = "SELECT name, value FROM region_args ORDER BY id"
    assert ask_rocpd(path, arguments) == [("size", "7"), ("state", "still open")]
    assert ask_rocpd(path, "SELECT name FROM samples") == [("halfway",)]
    loss = """SELECT value FROM rocpd_pmc_event e JOIN pmc_info i ON i.id = e.pmc_id
        WHERE name = 'loss'"""
    assert ask_rocpd(path, loss) == [(0.5,)]
    [(microseconds,)] = ask_rocpd(path, "SELECT total_duration FROM top WHERE name LIKE 'burn %'")
    assert microseconds > 50_000
    [(began,)] = bench.query("SELECT start_ns + begin_ns FROM recording, regions WHERE id = 1")
    assert ask_rocpd(path, "SELECT MIN(start) FROM regions WHERE category = 'user'") == [(began,)]


GPU_WORK = {
    "SELECT name, total_calls FROM top_kernels WHERE name LIKE '%scale%'": [("scale<float>", 3)],
    "SELECT COUNT(DISTINCT agent_abs_index), COUNT(*) FROM kernels": [(2, 7)],
    "SELECT COUNT(*) FROM kernels WHERE stream LIKE 'Stream %' AND queue = stream": [(7,)],
    "SELECT size FROM memory_copies ORDER BY size": [(64,), (128,), (5 << 30,)],
    "SELECT COUNT(*) FROM kernels k JOIN regions r USING (stack_id, tid)": [(7,)],
}


def test_rocpd_has_gpu_work_with_the_thread_that_launched_it(bench):
    worker = int(trace(bench, EVERY_KIND + "    import threading" + ON_A_THREAD))
    path = bench.export("rocpd")
    assert ask_rocpd(path, "PRAGMA foreign_key_check") == []
    assert {query: ask_rocpd(path, query) for query in GPU_WORK} == GPU_WORK
    assert ask_rocpd(path, "SELECT tid FROM kernels WHERE name = 'on a thread'") == [(worker,)]


def test_amds_schema_takes_every_row_and_its_views_find_them(bench):
    scripts = [rocpd_script(name) for name in ("rocpd_tables", "data_views", "summary_views")]
    trace(bench, EVERY_KIND + "    import threading" + ON_A_THREAD)
    with contextlib.closing(sqlite3.connect(":memory:")) as theirs:
        theirs.executescript("".join(scripts))
        tables = theirs.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        theirs.execute("ATTACH ? AS ours", [str(bench.export("rocpd"))])
        for (name,) in set(tables) - {("sqlite_sequence",)}:
            columns = [
                [row[1] for row in theirs.execute(f"PRAGMA {side}.table_info({name})")]
                for side in ("main", "ours")
            ]
            assert columns[0] == columns[1]
            theirs.execute(f"INSERT INTO main.{name} SELECT * FROM ours.{name}")
        assert {query: theirs.execute(query).fetchall() for query in GPU_WORK} == GPU_WORK


def test_calls_have_mpis_names_in_both(bench):
    source = """
        from mpi4py import MPI
        world, data = MPI.COMM_WORLD, bytearray(8)
        world.Bcast(data)
        world.Iallreduce(MPI.IN_PLACE, [data, MPI.DOUBLE]).Wait()
        world.Allgatherv(data, [bytearray(16), [8, 8]])
    """
    bench.record([*mpirun("open_mpi", 2), *marking_job(bench, source)], "--trace")
    expected = {("MPI_Finalize", 2), ("MPI_Bcast", 2), ("MPI_Iallreduce", 2), ("MPI_Allgatherv", 2)}
    by_name = "SELECT name, COUNT(DISTINCT pid) FROM regions WHERE category = 'mpi' GROUP BY 1"
    assert expected <= set(ask_rocpd(bench.export("rocpd"), by_name))
    (root,) = json.loads(bench.export("hatchet").read_text())
    assert expected <= {(n["frame"]["name"], n["metrics"]["count"]) for n in root["children"]}


def test_hatchets_trees_have_the_reports_times(bench):
    bench.record(marking_job(bench, MARKED), "--sample")
    roots = {
        root["frame"]["name"]: root
        for root in json.loads(bench.output("export", "--format=hatchet"))
    }
    assert {"regions", "running"} <= set(roots)
    outer, inner = bench.report()["regions"]["tree"][:2]
    node = next(n for n in roots["regions"]["children"] if n["frame"]["name"] == outer["name"])
    assert (node["metrics"]["time (inc)"], node["metrics"]["time"]) == (
        outer["total"],
        outer["self"],
    )
    assert [child["metrics"]["count"] for child in node["children"]] == [inner["count"]] == [3]


@pytest.mark.parametrize("by", [[], ["--by", "thread"]])
def test_hatchet_reads_them(bench, by):
    bench.record(marking_job(bench, MARKED), "--sample")
    expression = "[int(rows[rows.name == 'inner']['count'].sum()), rows['time'].sum()]"
    path = bench.export("hatchet", *by)
    total = sum(root["metrics"]["time (inc)"] for root in json.loads(path.read_text()))
    assert ask_hatchet("from_literal", path, expression) == [3, pytest.approx(total)]


def test_an_empty_recording_gives_valid_files_and_a_database_needs_a_name(bench):
    bench.record(["true"], "--without", "processes")
    assert ask_rocpd(bench.export("rocpd"), "SELECT COUNT(*) FROM top") == [(0,)]
    result = execute(RINGSIDE, "export", bench.recording, "--format", "hatchet")
    assert len(json.loads(result.stdout)) == 1 and "no regions" in result.stderr
    result = execute(RINGSIDE, "export", bench.recording, "--format", "rocpd")
    assert result.returncode == 2 and "name it with -o" in result.stderr
