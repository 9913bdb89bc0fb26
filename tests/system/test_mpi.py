"""Live jobs on Open MPI and MPICH."""

import re
import shutil
import time
from pathlib import Path

import pytest

from harness import BUILD, ROOT, eventually, execute, first_finding
from mpi_jobs import FAMILIES, KILL, example, mpirun, standin


def line_with(text):
    lines = (ROOT / "examples/mpi_faults.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


@FAMILIES
@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        ("none", None),
        ("absent", ("absent", [2])),
        ("dead", ("dead", [2])),
        ("abort", ("dead", [2])),
        ("left", ("left", [2])),
        ("init", ("init", [2])),
        ("mismatch", ("mismatch", [2])),
        ("reduction", ("mismatch", [2])),
        ("deadlock", ("deadlock", [0, 1, 2, 3])),
        ("wrong-tag", ("unmatched-p2p", [2])),
    ],
)
def test_example(bench, family, fault, finding):
    result = bench.run([*mpirun(family), example(family), fault], *KILL)
    verdict = bench.why()
    assert first_finding(verdict) == finding
    if not finding:
        assert (result.returncode, result.stderr, verdict["notes"]) == (0, "", [])
        return
    [found] = verdict["findings"]
    assert found["summary"] in result.stderr
    if fault in ("absent", "init"):
        assert "save_checkpoint" in [
            frame["function"] for frame in found["evidence"]["ranks"][0]["stack"]
        ]
    if fault == "mismatch":
        sites = [side["call"]["site"][0] for side in found["evidence"]["sides"]]
        assert [(site["function"], site["line"]) for site in sites] == [
            ("sum_residuals", line_with("MPI_Allreduce")),
            ("sum_residuals", line_with("MPI_Bcast")),
        ]
    if fault == "wrong-tag":
        assert "the last was Send #12 to rank 3 with tag 0" in found["next"]


@FAMILIES
@pytest.mark.parametrize("fault", ["absent", "init"])
def test_one_agent_per_rank_gives_one_verdict(bench, family, fault):
    command = [*mpirun(family), *bench.wrap([example(family), fault], *KILL)]
    result = execute(*command, cwd=bench.directory)
    assert result.stderr.count("HANG  rank 2 ") == 1
    assert "save_checkpoint" in bench.why_text().stdout
    assert (first_finding(bench.why()), len(bench.folders())) == ((fault, [2]), 4)


@FAMILIES
@pytest.mark.parametrize(
    ("name", "finding", "waiting"),
    [
        ("absent-in-half", ("absent", [3]), [0, 1, 2]),
        ("skipped-split", ("init", [1]), [0, 2, 3]),
        ("wait-all", ("unmatched-p2p", [2]), [0]),
        ("cancelled", ("unmatched-p2p", [2]), [0]),
        ("wildcard", ("unmatched-p2p", [2]), [0]),
        ("listeners", ("absent", [1]), [0, 2, 3]),
        ("no-master", ("unmatched-p2p", [0]), [1, 2, 3]),
        ("shifted-names", ("absent", [3]), [0, 1, 2]),
        ("finalized", ("unmatched-p2p", [3]), [0]),
        ("lost-signal", ("absent", [0]), [1, 2, 3]),
        ("send-cycle", ("deadlock", [0, 1, 2, 3]), [0, 1, 2, 3]),
    ],
)
def test_hang(bench, family, name, finding, waiting):
    bench.run(standin(family, name), *KILL)
    verdict = bench.why()
    assert first_finding(verdict) == finding
    assert [found["waiting"] for found in verdict["findings"]] == [waiting]


@pytest.mark.parametrize(
    ("family", "name"),
    [("open_mpi", "socket-server"), ("mpich", "queue-server"), ("open_mpi", "rank-server")],
)
def test_an_idle_server_is_left_alone(bench, family, name):
    bench.record(standin(family, name), *KILL)
    assert bench.why()["findings"] == []


def test_a_masters_only_worker_is_not_late(bench):
    bench.record([*mpirun("open_mpi", 2), BUILD / "bin/standin-open_mpi-job", "only-worker"])
    assert bench.why()["findings"] == []


def test_a_wait_for_requests_gets_early_stacks_after_a_slow_first_step(bench):
    # As a watchdog would, long before --stall-after. Open MPI's launcher may deadlock as it ends.
    bench.run(["timeout", "--kill-after", 3, 10, *standin("open_mpi", "slow-start")])
    # The ranks outlive their launcher. The agent gives its verdict once it has saved how they ended.
    eventually(lambda: any(bench.recording.glob("verdicts/*")))
    verdict = bench.why()
    assert first_finding(verdict) == ("unmatched-p2p", [1])
    stack = verdict["findings"][0]["evidence"]["ranks"][0]["stack"]
    assert "main" in [frame["function"] for frame in stack]


@FAMILIES
def test_an_error_that_is_returned_is_noted(bench, family):
    bench.record(standin(family, "ignored-error"))
    verdict = bench.why()
    [note] = verdict["notes"]
    assert not verdict["findings"]
    assert note.startswith("rank 1 had an error: MPI_Bcast at ")
    assert "invalid root" in note.lower()
    # What was refused has taken no place among the messages.
    statement = "SELECT position FROM calls WHERE rank = 1 AND peer = 0 AND bytes = 4"
    assert bench.query(statement) == [(1,), (1,)]


@pytest.mark.parametrize("library", ["libmpi_abi-standin.so", "libstandin-mpi-trampoline.so"])
def test_a_library_with_another_interface_runs_unrecorded(bench, library):
    job = bench.script(f"""
        ctypes.CDLL("{BUILD}/lib/{library}", ctypes.RTLD_GLOBAL)
        print(ctypes.CDLL(None).MPI_Init(None, None))
    """)
    result = bench.run(job)
    assert (result.returncode, result.stdout) == (0, "0\n")
    assert "binary interface is not Open MPI's, MPICH's or MPI 5's" in result.stderr


@FAMILIES
def test_collectives_in_the_callbacks_of_finalize_count(bench, family):
    bench.record(standin(family, "close-at-finalize"))
    assert bench.why()["findings"] == []
    assert bench.query("SELECT COUNT(*) FROM calls WHERE function = 'Barrier'") == [(4,)]


@FAMILIES
def test_groups_that_share_their_first_member_are_told_apart(bench, family):
    bench.record(standin(family, "pairs"))
    assert bench.why()["findings"] == []
    statement = "SELECT COUNT(*), COUNT(DISTINCT bytes) FROM calls GROUP BY communicator"
    assert bench.query(statement) == [(2, 1)] * 6


@FAMILIES
def test_a_process_is_recorded_however_many_communicators_it_has_closed(bench, family):
    bench.run(standin(family, "many-communicators"))
    verdict = bench.why()
    assert [(each["kind"], each["culprits"]) for each in verdict["findings"]] == [("mismatch", [2])]
    assert verdict["cannot_tell"] is None
    assert any("are not checked for mismatches" in note for note in verdict["notes"])
    report = bench.report()
    assert any("closed first are not listed" in note for note in report["notes"])
    assert report["cost"]["lost"]["communicators"] > 0


def test_why_cannot_tell_if_a_job_is_long_silent_outside_the_recorded_calls(bench):
    job = bench.script("""
        ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL).MPI_Init(None, None)
        time.sleep(2.5)
        os._exit(0)
    """)
    bench.run([*mpirun("open_mpi", 2), *job], "--stall-after", "1")
    result = bench.why_text()
    assert result.returncode == 2
    assert result.stdout.startswith("Cannot tell whether the job hung: no rank made a recorded MPI")


def test_a_crash_under_mpichs_launcher_keeps_its_status_and_its_culprit(bench):
    job = [example("mpich"), "dead"]
    alone = execute(*mpirun("mpich"), *job, cwd=bench.directory)
    recorded = execute(*mpirun("mpich"), *bench.wrap(job), cwd=bench.directory)
    assert "Segmentation fault" in alone.stdout and "Segmentation fault" in recorded.stdout
    assert "was killed by SIGSEGV before the rest of the job" in recorded.stderr
    assert first_finding(bench.why()) == ("dead", [2])


@FAMILIES
def test_mpi4py_finds_the_large_count_functions_only_where_the_library_has_them(bench, family):
    job = bench.script("""
        from mpi4py import MPI
        world = MPI.COMM_WORLD
        library = ctypes.CDLL(os.environ["MPI4PY_LIBMPI"])
        assert hasattr(library, "MPI_Allreduce_c") == (MPI.VERSION >= 4)
        assert not hasattr(ctypes.CDLL(None), "MPI_Allreduce_c") or MPI.VERSION >= 4
        assert world.bcast("text" if world.rank == 0 else None) == "text"
        total = (ctypes.c_int * 1)(1)
        world.Allreduce(MPI.IN_PLACE, [total, MPI.INT])
        assert total[0] == 4 and world.allgather(world.rank) == [0, 1, 2, 3]
        world.Allreduce(MPI.IN_PLACE, [total, MPI.INT], MPI.MAX if world.rank == 3 else MPI.SUM)
    """)
    library = {"open_mpi": "libmpi.so.40", "mpich": "libmpich.so.12"}[family]
    env = {"MPI4PY_LIBMPI": library, "LD_LIBRARY_PATH": bench.directory}
    # The name that its build for MPICH asks for.
    (bench.directory / "libmpi.so.12").symlink_to(
        next(Path("/usr/lib").glob("*/libmpich.so.12"), library)
    )
    assert bench.run([*mpirun(family), *job], env=env).returncode == 0
    assert first_finding(bench.why()) == ("mismatch", [3])
    assert "max, at <module> (job0.py:12)" in bench.why_text().stdout


@pytest.mark.parametrize("call", ["world.Barrier()", "world.recv(source=2)"])
def test_an_exception_comes_before_the_end_of_mpi_that_it_leads_to(bench, call):
    job = bench.script(f"""
        from mpi4py import MPI
        world = MPI.COMM_WORLD
        world.Barrier()
        if world.rank == 2:
            raise ValueError("no label")
        {call}
    """)
    bench.run([*mpirun("open_mpi"), *job], *KILL, env={"MPI4PY_LIBMPI": "libmpi.so.40"})
    [found] = bench.why()["findings"]
    assert (found["kind"], found["culprits"], found["waiting"]) == ("error", [2], [0, 1, 3])
    assert "raised ValueError: no label, at <module> (job0.py:7)" in found["summary"]


def test_different_exceptions_are_not_taken_for_one(bench):
    job = bench.script("""
        from mpi4py import MPI
        world = MPI.COMM_WORLD
        world.Barrier()
        if world.rank == 3:
            raise KeyError("label")
        if world.rank == 1:
            raise ValueError("no label")
        world.Barrier()
    """)
    bench.run([*mpirun("open_mpi"), *job], *KILL, env={"MPI4PY_LIBMPI": "libmpi.so.40"})
    [found] = bench.why()["findings"]
    assert (found["kind"], found["culprits"]) == ("error", [1, 3])
    assert re.search("different exceptions, first rank (3 with Key|1 with Value)", found["summary"])


@FAMILIES
def test_two_jobs_in_a_row_are_two_attempts(bench, family):
    job = [*mpirun(family), example(family), "none"]
    bench.record(["sh", "-c", '"$@" && "$@"', "sh", *job])
    verdict = bench.why()
    assert (verdict["attempts"], verdict["world_size"], verdict["findings"]) == (2, 4, [])


def test_of_two_mpich_jobs_in_one_directory_only_the_hung_one_is_killed(bench):
    jobs = [standin("mpich", name) for name in ("steps", "shifted-names")]
    healthy, hung = [bench.start(job, *KILL) for job in jobs]
    assert hung.wait(60) != 0
    assert hung.errors().count("HANG  rank 3") == 1
    # Time for the other agent to read the request to kill.
    time.sleep(2)
    verdict = bench.why()
    assert (verdict["attempts"], first_finding(verdict)) == (2, ("absent", [3]))
    assert (healthy.poll(), healthy.errors()) == (None, "")


@FAMILIES
def test_calls_are_left_out_on_request(bench, family):
    bench.record([*mpirun(family), example(family), "none"], "--without", "mpi")
    assert bench.why()["attempts"] == 0


def test_the_hpc_challenge_benchmark_runs_unchanged(bench):
    settings = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")
    if not shutil.which("hpcc") or not settings.exists():
        pytest.skip("needs Debian's hpcc")
    shutil.copy(settings, bench.directory / "hpccinf.txt")
    bench.record([*mpirun("open_mpi"), "hpcc"])
    assert "Success=1" in (bench.directory / "hpccoutf.txt").read_text()
    verdict = bench.why()
    assert (verdict["world_size"], verdict["findings"]) == (4, [])


@FAMILIES
def test_a_late_rank_is_named_and_not_the_neighbour_that_it_delays(bench, family):
    bench.run([*mpirun(family), BUILD / f"bin/ringside-example-late-{family}", 60], "--sample")
    [finding] = bench.why()["findings"]
    assert (finding["kind"], finding["culprits"]) == ("late-host", [2])
    [stack] = [each for each in finding["evidence"]["slowness"]["differences"] if each["frames"]]
    assert any(frame.startswith("write_log (mpi_late.c:") for frame in stack["frames"])
