"""One verdict from several hosts whose clocks disagree. SLURM=1 also runs them under Slurm."""

import os
import re
import time

import pytest

from harness import BUILD, RINGSIDE, eventually, execute, first_finding, succeed
from hosts import NODES, Cluster
from mpi_jobs import mpirun

LAUNCHERS = pytest.mark.parametrize("launcher", ["mpirun", *["srun"] * ("SLURM" in os.environ)])
KILL = ("--stall-after", "3", "--on-stall", "kill")


@pytest.fixture
def cluster(bench):
    return Cluster(bench)


def recorded(cluster, job, *options):
    return [RINGSIDE, "run", "-o", cluster.recording, *options, "--", *job]


def calls_so_far(bench):
    made = re.search(r"4 ranks made (\d+) calls", bench.why_text().stdout)
    return int(made[1]) if made else 0


def start_steps(cluster, launcher, *options):
    mpirun("open_mpi")
    job = recorded(cluster, [BUILD / "bin/standin-open_mpi-job", "steps"], *options)
    run = cluster.bench.spawn([*getattr(cluster, launcher)(), *job])
    eventually(lambda: run.poll() is not None or calls_so_far(cluster.bench) >= 40, 60)
    assert run.poll() is None, run.errors()
    return run


def verdicts_in(text):
    return re.findall(r"^[A-Z]{4,}  .*", text, re.MULTILINE)


@LAUNCHERS
def test_a_frozen_directory_neither_fakes_a_hang_nor_hides_one(bench, cluster, launcher):
    run = start_steps(cluster, launcher, *KILL)
    with cluster.frozen():
        before = calls_so_far(bench)
        time.sleep(5)
    eventually(lambda: calls_so_far(bench) > before + 40)
    table = cluster.do("node1", f"{RINGSIDE} top {cluster.recording}")
    assert "4 ranks on 3 hosts" in table and "no data" not in table
    # mpirun has warnings of its own.
    assert run.poll() is None and "ringside" not in run.errors()

    with cluster.frozen():
        time.sleep(1)
        (bench.directory / "hang").touch()
        time.sleep(4)
    assert run.wait(60) != 0
    [verdict] = verdicts_in(run.errors())
    assert verdict.startswith("HANG  rank 3 (node3, ")
    assert first_finding(bench.why()) == ("absent", [3])
    assert "steps" in bench.why_text().stdout
    for name in NODES:
        execute(*cluster.on(name), RINGSIDE, "run", "-o", f"next-{name}", "true")
        assert "ringside" not in cluster.do(name, "ls /dev/shm")


@LAUNCHERS
def test_a_node_that_vanishes_is_named_once(bench, cluster, launcher):
    run = start_steps(cluster, launcher, "--stall-after", "3")
    cluster.lose("node3")
    eventually(lambda: "the recording is in" in run.errors())
    time.sleep(4)
    [verdict] = verdicts_in(run.errors())
    assert "the data of ranks 2, 3 is missing or ends before the stall" in verdict
    assert "the data of ranks 2, 3 (node3) is cut short" in run.errors()
    assert first_finding(bench.why()) == ("unexplained", [])


def test_a_job_that_is_ended_as_its_node_vanishes_still_gets_a_verdict(bench, cluster):
    job = """
        world = Communicator(load(), int(os.environ["RANK"]), 4)
        for step in range(3):
            open(f"step{step}-{world.rank}", "w").close()
            while not all(os.path.exists(f"step{step}-{rank}") for rank in range(4)):
                time.sleep(0.01)
            world.complete(4)
        while not os.path.exists("lost"):
            time.sleep(0.01)
        world.get_stuck()
        time.sleep(2.5)
        sys.exit(1)
    """
    command = recorded(cluster, bench.script(job))
    runs = [
        bench.spawn([*cluster.on(name), *command], env={"RANK": rank})
        for rank, name in enumerate(["node1", "node3", "node2", "node2"])
    ]
    eventually(lambda: calls_so_far(bench) == 48)
    eventually(lambda: len(list(bench.recording.glob("board/running-*/*"))) == 4)
    cluster.lose("node2")
    (bench.directory / "lost").touch()
    assert [run.wait(60) for run in runs[:2]] == [1, 1]
    errors = runs[0].errors() + runs[1].errors()
    assert len(verdicts_in(errors)) == 1, errors
    assert "the data of ranks 2, 3 (node2) is cut short" in errors


@pytest.mark.skipif("SLURM" not in os.environ, reason="set SLURM=1 where Slurm is installed")
@pytest.mark.parametrize("launcher", ["srun", "sbatch"])
@pytest.mark.parametrize("absent", [0, 2, None])
def test_slurms_task_prolog_records_every_job(bench, cluster, launcher, absent):
    prefix = bench.directory / "prefix"
    succeed("cmake", "--install", BUILD, "--prefix", prefix)
    head = cluster.start_slurm(f"TaskProlog={prefix}/share/ringside/slurm-task-prolog")
    job = bench.script(f"""
        world = Communicator(load(), int(os.environ["SLURM_PROCID"]), 3)
        world.complete(3)
        if {absent} is not None:
            world.rank == {absent} or world.get_stuck()
            hang()
        world.close()
    """)
    step = ["srun", "-N", "3", *map(str, job)]
    batch = ["sbatch", "--wait", "-N", 3, "-o", "log", "--wrap", " ".join(step)]
    settings = {"HOME": bench.directory / "shared", "RINGSIDE_STALL_AFTER": 2}
    settings["RINGSIDE_ON_STALL"] = "kill"
    result = execute(*head, *(step if launcher == "srun" else batch), env=settings)
    log = result.stderr if launcher == "srun" else (bench.directory / "log").read_text()
    bench.recording = bench.directory / "server/ringside/1"
    if absent is None:
        assert (result.returncode, log) == (0, "")
        assert "3 ranks made 9 calls" in bench.why_text().stdout
    else:
        assert result.returncode != 0 and len(verdicts_in(log)) == 1, log
        assert f"HANG  rank {absent} (node{absent + 1}, " in log
        assert first_finding(bench.why()) == ("absent", [absent])


def test_the_ranks_of_mpichs_launcher_agree_on_a_recording(bench):
    result = execute(*mpirun("mpich"), RINGSIDE, "run", "--", "true", cwd=bench.directory)
    assert (result.returncode, result.stderr) == (0, "")
    [bench.recording] = bench.directory.glob("ringside-*")
    assert len(bench.folders()) == 4
