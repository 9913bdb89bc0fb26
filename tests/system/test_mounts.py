"""Recordings and output files on object stores, and where a write fails only at the close."""

import json
import os
import re
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from harness import PLUGIN, RINGSIDE, agent_of, eventually, execute, first_finding, is_running
from mounts import DeletingObjectStore, ObjectStore, WriteBack, start_node

IN_BATCHES = """
    world = Communicator(load(), 0, 1)
    for line in sys.stdin:
        world.complete(1500)
        print()
    world.close()
"""


def recorded(bench, node, job, *options):
    return [*node, RINGSIDE, "run", "-o", bench.mounted, *options, "--", *bench.script(job)]


def why_on(bench, node, *options):
    return execute(*node, RINGSIDE, "why", bench.mounted, *options)


def start_batches(bench, node):
    command = recorded(bench, node, IN_BATCHES, "--trace", "--stall-after", "7")
    return bench.spawn(command, stdin=subprocess.PIPE)


def make_batch(run):
    run.stdin.write("\n")
    run.stdin.flush()
    run.stdout.readline()


def wait_until_saved(bench, calls):
    """As seen from a node that does not have the rings."""
    eventually(lambda: f"made {calls} calls" in bench.why_text().stdout)


def exported_calls(bench):
    return bench.query("SELECT count(*), count(DISTINCT position) FROM calls")[0]


@pytest.mark.parametrize("kind", [ObjectStore, DeletingObjectStore])
def test_a_trace_on_an_object_store_is_whole(bench, kind):
    node = start_node(bench, kind)
    run = start_batches(bench, node)
    for batch in (1, 2, 3):
        make_batch(run)
        wait_until_saved(bench, 1500 * batch)
        assert why_on(bench, node).stdout.startswith("No hang or mismatch so far")
    run.stdin.close()
    assert (run.wait(60), run.errors()) == (0, "")
    assert exported_calls(bench) == (4500, 4500)
    report = bench.report()
    assert report["notes"] == [] and not any(report["cost"]["lost"].values())
    assert report["processes"][0]["name"].startswith("python")
    states = list(bench.recording.glob("*/state-*/*"))
    assert len(states) == 2 if kind is DeletingObjectStore else len(states) > 3

    min(bench.recording.glob("*/history/*")).unlink()
    assert bench.report()["cost"]["lost"]["files"] == 1


def test_agents_on_an_object_store_give_one_verdict_and_end_the_job(bench):
    nodes = [start_node(bench, ObjectStore) for _ in range(3)]
    job = """
        rank = int(os.environ["RANK"])
        open(f"ready{rank}", "w").close()
        while not all(os.path.exists(f"ready{other}") for other in range(3)):
            time.sleep(0.01)
        train(rank, 3, absent=2)
    """
    options = ("--stall-after", "2", "--on-stall", "kill", "--on-verdict", "echo paged")
    commands = [recorded(bench, node, job, *options) for node in nodes]
    runs = [bench.spawn(command, env={"RANK": rank}) for rank, command in enumerate(commands)]
    assert [run.wait(60) for run in runs] == [-signal.SIGTERM] * 3
    errors = "".join(run.errors() for run in runs)
    assert (errors.count("HANG  rank 2 "), errors.count("paged")) == (1, 1), errors
    assert "cannot" not in errors
    [kept] = bench.recording.glob("verdicts/*")
    assert "HANG  rank 2 " in kept.read_text()
    verdict = json.loads(why_on(bench, nodes[0], "--json").stdout)
    assert (first_finding(verdict), verdict["notes"]) == (("absent", [2]), [])
    assert verdict["findings"][0]["evidence"]["ranks"][0]["stack"]


def test_the_last_agent_on_an_object_store_gives_the_verdict(bench):
    job = """
        rank = int(os.environ["RANK"])
        world = Communicator(load(), rank, 3)
        world.complete(count=9 if rank == 1 else 8)
        world.close()
        input()
    """
    commands = [recorded(bench, start_node(bench, ObjectStore), job) for _ in range(3)]
    runs = [bench.spawn(each, env={"RANK": rank}, stdin=-1) for rank, each in enumerate(commands)]
    eventually(lambda: len(list(bench.recording.glob("board/running-*/*"))) == 3)
    for run in runs:
        run.communicate("\n", timeout=60)
    assert [run.errors().count("MISMATCH  rank 1 ") for run in runs] == [0, 0, 1]


def test_the_rings_of_a_killed_job_reach_an_object_store(bench):
    node = start_node(bench, ObjectStore)
    run = start_batches(bench, node)
    make_batch(run)
    wait_until_saved(bench, 1500)
    agent = agent_of(run)
    os.kill(agent, signal.SIGSTOP)
    make_batch(run)
    # As if the kill had come while the history was being written.
    [history] = bench.recording.glob("*/history")
    size = sum(part.stat().st_size for part in history.iterdir())
    (history / f"99-{size}").write_bytes(b"RSEG")
    bench.kill(run)
    eventually(lambda: not is_running(agent))
    eventually(lambda: why_on(bench, node) and "made 3000 calls" in bench.why_text().stdout)
    assert exported_calls(bench) == (3000, 3000)


@pytest.mark.parametrize("end", ["sys.exit(0)", "os.kill(os.getpid(), signal.SIGKILL)"])
def test_the_plugin_alone_on_an_object_store(bench, end):
    node = start_node(bench, ObjectStore)
    job = bench.script(f"world = Communicator(load(), 0, 1); world.complete(3); input(); {end}")
    env = {"NCCL_PROFILER_PLUGIN": PLUGIN, "RINGSIDE_OUTPUT": bench.mounted}
    process = bench.spawn([*node, *job], env=env, stdin=subprocess.PIPE)
    eventually(lambda: "so far: 1 rank made 3 calls" in why_on(bench, node).stdout)
    process.communicate("\n", timeout=60)
    execute(*node, RINGSIDE, "run", "-o", "next", "true")
    assert "made 3 calls" in bench.why_text().stdout
    assert execute(*node, "ls", "/dev/shm").stdout == ""


def test_output_files_on_an_object_store(bench):
    bench.record(bench.script("train(0, 1)"))
    recording = bench.recording
    node = start_node(bench, ObjectStore)
    export = [*node, RINGSIDE, "export", recording, "--format", "sqlite", "-o", "mount/db"]
    assert execute(*export).returncode == 0
    again = execute(*export)
    assert (again.returncode, "Operation not permitted" in again.stderr) == (2, True)
    [path] = (bench.directory / "storage").iterdir()
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT count(*) FROM calls").fetchall() == [(4,)]


@pytest.mark.parametrize("kind", [WriteBack, ObjectStore])
def test_a_write_that_fails_at_the_close_is_counted_and_made_up_for(bench, kind):
    run = start_batches(bench, start_node(bench, kind))
    make_batch(run)
    wait_until_saved(bench, 1500)
    (bench.directory / "outage").touch()
    eventually(lambda: "Input/output error" in run.errors())
    # These push calls out of the window while no write succeeds.
    make_batch(run)
    time.sleep(1.2)
    (bench.directory / "outage").unlink()
    eventually(lambda: re.search(r"\d+ writes to the recording failed", bench.why_text().stdout))
    wait_until_saved(bench, 3000)
    run.stdin.close()
    assert run.wait(60) == 0
    assert exported_calls(bench) == (3000, 3000)


def test_a_page_that_fails_at_the_close_leaves_the_earlier_one(bench):
    bench.record(["true"])
    report = [RINGSIDE, "report", bench.recording, "--html", "mount/page.html"]
    node = start_node(bench, WriteBack)
    page = bench.directory / "storage/page.html"
    page.write_text("earlier")
    (bench.directory / "outage").touch()
    result = execute(*node, *report)
    assert (result.returncode, "Input/output error" in result.stderr) == (2, True)
    assert (list(page.parent.iterdir()), page.read_text()) == ([page], "earlier")
