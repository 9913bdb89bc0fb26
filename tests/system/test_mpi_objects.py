"""Live MPI jobs on intercommunicators, windows, files, topologies and sessions; polling; counts and
types; and MPI 5's standard ABI."""

import pytest

from harness import BUILD, ROOT, execute, first_finding, succeed
from mpi_jobs import FAMILIES, KILL, LAUNCHERS, mpirun, traffic_of
from mpi_jobs import objects_standin as job

MPI_ERR_TRUNCATE = 15


def build_on(tmp_path_factory, library, compiler):
    """The library's launcher, and the program."""
    prefix = ROOT / "build/mpi" / library
    if not (prefix / "installed").exists():
        pytest.skip("needs tools/install-mpi build/mpi")
    program = tmp_path_factory.mktemp(library) / "job"
    sources = [
        ROOT / "tests/standins" / name for name in ("mpi_objects_job.cc", "mpi_waiting_jobs.cc")
    ]
    succeed(prefix / "bin" / compiler, "-std=c++20", *sources, "-o", program)
    return prefix / "bin/mpiexec", program


@pytest.fixture(scope="session")
def on_standard_abi(tmp_path_factory):
    """The command up to the job's name."""
    launcher, program = build_on(tmp_path_factory, "mpich", "mpicxx_abi")
    loopback = ("-genv", "FI_PROVIDER", "tcp", "-genv", "FI_TCP_IFACE", "lo")
    return [launcher, *LAUNCHERS["mpich"][1:], *loopback, "-n", 4, program]


@pytest.fixture(scope="session")
def on_open_mpi_5(tmp_path_factory):
    # Its own launcher cannot be kept to loopback.
    _, program = build_on(tmp_path_factory, "openmpi", "mpicxx")
    return [*mpirun("open_mpi"), program]


def record_healthy(bench, command, *options):
    bench.record(command, *options)
    verdict = bench.why()
    assert (verdict["findings"], verdict["notes"]) == ([], [])


def functions_of(bench, rank):
    rows = bench.query(f"SELECT function, COUNT(*) FROM calls WHERE rank = {rank} GROUP BY 1")
    return dict(rows)


@FAMILIES
def test_an_intercommunicator_has_the_world_ranks_of_both_groups(bench, family):
    record_healthy(bench, job(family, "intercommunicators"))
    # From rank 2's broadcast and to its gather; in the all-gather; and from rank 1, the last member.
    assert traffic_of(bench, 0)["between", None] == (80 + 3 * 12, 40 + 3 * 4)
    assert traffic_of(bench, 0)["between", 3] == (0, 100)
    assert traffic_of(bench, 3)["between", None] == (4, 12)


@FAMILIES
def test_every_kind_of_epoch_is_recorded(bench, family):
    record_healthy(bench, job(family, "windows"))
    assert functions_of(bench, 0) == {
        **dict.fromkeys(("WinCreate", "Barrier", "WinFree"), 1),
        **dict.fromkeys(("WinFence", "WinLock", "WinFlush", "WinUnlock"), 2),
        **dict.fromkeys(("WinPost", "WinStart", "WinComplete", "WinWait"), 3),
    }


@FAMILIES
def test_collective_calls_on_a_file_are_recorded(bench, family):
    record_healthy(bench, job(family, "files"))
    names = ("Open", "SetView", "Write", "Sync", "Read", "Close")
    assert functions_of(bench, 0) == {"Barrier": 1} | {f"File{name}": 1 for name in names}


@FAMILIES
def test_a_neighbourhood_collective_counts_only_its_neighbours(bench, family):
    record_healthy(bench, job(family, "neighbours"))
    assert traffic_of(bench, 0) == {("line", None): (40, 40), ("ring", None): (4, 16)}
    assert traffic_of(bench, 2) == {("line", None): (80, 80), ("ring", None): (12, 8)}


@FAMILIES
def test_types_that_fit_are_no_mismatch(bench, family):
    record_healthy(bench, job(family, "types"))
    assert functions_of(bench, 1)["Recv"] == functions_of(bench, 0)["Send"] > 1


def test_fortrans_types_fit_those_of_c(bench):
    record_healthy(bench, job("open_mpi", "fortran-types"))
    assert bench.query("SELECT DISTINCT bytes FROM calls") == [(16,)]


@FAMILIES
def test_a_disconnection_is_a_collective(bench, family):
    record_healthy(bench, job(family, "disconnecting"))
    assert functions_of(bench, 3) == {"Creation": 1, "Disconnect": 1, "Barrier": 1}


def test_large_groups_that_differ_in_one_member_are_told_apart(bench):
    ranks = 20
    program = BUILD / "bin/standin-open_mpi-objects"
    record_healthy(bench, [*mpirun("open_mpi", ranks), program, "all-but-one"])
    assert bench.query("SELECT COUNT(*) FROM calls GROUP BY communicator") == [(ranks - 1,)] * ranks


@FAMILIES
def test_a_buffered_send_counts_once(bench, family):
    record_healthy(bench, job(family, "buffered"))
    assert traffic_of(bench, 1)["MPI_COMM_WORLD", 2] == (4 << 20, 0)


def test_persistent_collectives_may_start_in_any_order(bench):
    record_healthy(bench, job("mpich", "persistent"))
    assert functions_of(bench, 1) == {"Creation": 2, "AllReduce": 3, "Broadcast": 3}


def test_partitioned_and_combined_messages_count(bench):
    record_healthy(bench, job("mpich", "newer-messages"))
    assert traffic_of(bench, 1) == {
        ("MPI_COMM_WORLD", 2): (120, 0),
        ("MPI_COMM_WORLD", 0): (0, 120),
    }


def test_sessions_need_no_world(bench):
    record_healthy(bench, job("mpich", "sessions"))
    statement = "SELECT COUNT(*) FROM calls GROUP BY communicator ORDER BY 1"
    assert bench.query(statement) == [(2,), (2,), (4,)]


@pytest.mark.parametrize("name", ["searching", "listening", "funneled"])
def test_ranks_that_work_beside_a_receive_are_left_alone(bench, name):
    bench.record(job("open_mpi", name), *KILL)
    assert bench.why()["findings"] == []


@pytest.mark.parametrize(
    ("family", "arguments", "culprits", "words"),
    [
        ("open_mpi", "counts gather", [0, 2], "sends 12 B less than rank 0"),
        ("open_mpi", "fortran-types reduction", [3], "on the data type of AllReduce #1"),
        ("open_mpi", "counts two", [], "several pairs of ranks disagree"),
        ("mpich", "counts root", [3], "on the splits of Gatherv #2"),
        ("open_mpi", "neighbours count", [2, 3], 'NeighborAllToAll #1 on communicator "ring"'),
        ("open_mpi", "intercommunicators merged", [1], "on the reduction of AllReduce #1"),
        ("open_mpi", "types swapped", [0, 1], "received it as float32"),
        ("mpich", "types derived", [0, 1], "sent int32"),
    ],
)
def test_mismatch(bench, family, arguments, culprits, words):
    assert bench.run(job(family, *arguments.split())).returncode == 0
    [found] = bench.why()["findings"]
    assert (found["kind"], found["culprits"]) == ("mismatch", culprits)
    assert words in found["summary"]


@pytest.mark.parametrize(
    ("family", "arguments", "kind", "culprit", "words"),
    [
        ("open_mpi", "intercommunicators bridge", "unmatched-p2p", 0, "to rank 3 with tag 5"),
        ("mpich", "intercommunicators reduction", "absent", 1, 'intercommunicator "between"'),
        ("open_mpi", "duplicates barrier", "absent", 2, '"MPI_Comm_idup #3"'),
        ("open_mpi", "windows fence", "absent", 2, 'WinFence #2 on window "halo"'),
        ("open_mpi", "windows complete", "unmatched-p2p", 1, "WinComplete #3 to rank 2"),
        ("open_mpi", "windows unlock", "absent", 3, "holds the lock"),
        (
            "open_mpi",
            "windows free",
            "left",
            2,
            'left window "halo" while others went on to WinFree',
        ),
        ("open_mpi", "files write", "absent", 1, 'FileWrite #2 on file "checkpoint"'),
        ("open_mpi", "neighbours exchange", "absent", 1, "NeighborAllToAll #1"),
        ("mpich", "persistent start", "absent", 3, '#3 on request "MPI_'),
        ("open_mpi", "two-tags 5", "unmatched-p2p", 2, "Send to rank 0 with tag 5"),
        ("mpich", "two-tags 6", "unmatched-p2p", 2, "Send to rank 0 with tag 6"),
        ("open_mpi", "overlapping wait", "absent", 2, "started AllReduce #1"),
        ("open_mpi", "overlapping start", "absent", 1, "never called AllReduce #1"),
        ("open_mpi", "shared-request", "stuck", 0, "MPI_Wait of two threads"),
        ("open_mpi", "testing send", "unmatched-p2p", 2, "Send to rank 1"),
        ("open_mpi", "listening barrier", "absent", 2, "Barrier #2"),
        ("open_mpi", "listening stop", "unmatched-p2p", 2, "Send to rank 3"),
        ("open_mpi", "collecting barrier", "unmatched-p2p", 2, "Send to rank 0"),
        ("open_mpi", "collecting finalize", "unmatched-p2p", 2, "Send to rank 0"),
        ("open_mpi", "collecting in-turn", "absent", 2, "Barrier #1"),
        ("open_mpi", "self", "unmatched-p2p", 2, "Recv from rank 2"),
        ("open_mpi", "disconnecting disconnect", "absent", 2, "never"),
        ("mpich", "probing send", "unmatched-p2p", 2, "Send to rank 1"),
    ],
)
def test_hang(bench, family, arguments, kind, culprit, words):
    bench.run(job(family, *arguments.split()), *KILL)
    [found] = bench.why()["findings"]
    assert (found["kind"], found["culprits"]) == (kind, [culprit])
    assert words in found["summary"]


def test_a_hang_in_the_first_use_of_a_persistent_collective_is_not_in_its_creation(bench):
    bench.run(job("mpich", "reducing", "operator"), *KILL)
    [found] = bench.why()["findings"]
    assert found["kind"] == "unexplained"
    assert 'AllReduce #1 on request "MPI_Allreduce_init #1"' in found["summary"]


def test_workers_that_wait_in_a_cycle_are_no_listeners(bench):
    bench.run(job("open_mpi", "workers", "polling"), *KILL)
    assert first_finding(bench.why()) == ("deadlock", [0, 1, 2, 3])


def test_the_standard_abi_is_recorded(bench, on_standard_abi):
    names = ("intercommunicators", "windows", "neighbours", "types derived")
    script = " && ".join(f'"$@" {name}' for name in names)
    bench.run(["sh", "-c", script, "sh", *on_standard_abi])
    findings = [first_finding(bench.why("--attempt", str(each + 1))) for each in range(4)]
    assert findings == [None, None, None, ("mismatch", [0, 1])]


def test_a_rank_that_stays_out_of_a_session_is_named(bench, on_standard_abi):
    bench.run([*on_standard_abi, "sessions", "creation"], *KILL)
    assert first_finding(bench.why()) == ("init", [1])


def test_open_mpi_5_tells_what_arrived_in_a_wait_that_ignores_statuses(bench, on_open_mpi_5):
    record_healthy(bench, [*on_open_mpi_5, "ignoring"])
    assert traffic_of(bench, 0)["MPI_COMM_WORLD", 3] == (0, 40)


@pytest.mark.parametrize(("fault", "status"), [("truncated", 0), ("pending", MPI_ERR_TRUNCATE)])
def test_open_mpi_5_treats_errors_as_without_ringside(bench, on_open_mpi_5, fault, status):
    command = [*on_open_mpi_5, "ignoring", fault]
    assert execute(*command, cwd=bench.directory).returncode == status
    assert bench.run(command).returncode == status


def test_a_detachment_waits_for_buffered_sends_alone(bench):
    bench.run(job("open_mpi", "buffered", "detach"), *KILL)
    [found] = bench.why()["findings"]
    assert (found["kind"], found["culprits"]) == ("unmatched-p2p", [2])
    assert "Recv from rank 1 with tag 0" in found["summary"]
    assert traffic_of(bench, 1)["MPI_COMM_WORLD", 0] == (4 * 1100, 0)


def test_a_flush_of_buffered_sends_waits_for_their_receiver(bench, on_standard_abi):
    bench.run([*on_standard_abi, "buffered", "flush"], *KILL)
    assert first_finding(bench.why()) == ("unmatched-p2p", [2])
