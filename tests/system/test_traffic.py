"""Bytes moved, and bandwidth."""

import pytest

from api_jobs import NO_PLUGIN, launch
from mpi_jobs import FAMILIES, example, mpirun, standin, traffic_of
from profiles import Trace


@FAMILIES
def test_every_mpi_collective_counts_by_its_root_and_counts(bench, family):
    bench.record(standin(family, "collectives"))
    assert bench.why()["findings"] == []
    # A rank's part is 400 bytes, or where they are uneven 400, 800, 1200 and 1600. The root is 1.
    alike = dict.fromkeys(("allgather", "alltoall", "reduce_scatter_block"), (1200, 1200))
    alike |= {"allreduce": (600, 600), "iallreduce": (600, 600)}
    assert traffic_of(bench, 1) == {
        (name, None): moved
        for name, moved in {
            **alike,
            **dict.fromkeys(("bcast", "derived", "scatter"), (1200, 0)),
            **dict.fromkeys(("reduce", "gather"), (0, 1200)),
            **dict.fromkeys(("alltoallv", "reduce_scatter"), (3200, 2400)),
            "gatherv": (0, 3200),
            "scatterv": (3200, 0),
            "allgatherv": (2400, 3200),
            "scan": (400, 400),
        }.items()
    }
    last = traffic_of(bench, 3)
    assert [last[name, 1] for name in ("bcast", "reduce", "gatherv", "scatterv")] == [
        (0, 400),
        (400, 0),
        (1600, 0),
        (0, 1600),
    ]
    assert (
        bench.query("SELECT 1 FROM traffic GROUP BY communicator HAVING SUM(sent) != SUM(received)")
        == []
    )


@FAMILIES
def test_a_receive_counts_what_arrived_and_from_whom(bench, family):
    bench.record(standin(family, "messages"))
    verdict = bench.why()
    assert (verdict["findings"], verdict["notes"]) == ([], [])
    assert traffic_of(bench, 0) == {
        ("MPI_COMM_WORLD", peer): (0, 1800 * 4 * peer) for peer in (1, 2, 3)
    }
    assert traffic_of(bench, 2) == {("MPI_COMM_WORLD", 0): (1800 * 4 * 2, 0)}


@FAMILIES
def test_a_wait_for_any_of_many_requests_loses_none(bench, family):
    bench.record(standin(family, "many-requests"))
    assert traffic_of(bench, 0) == {("MPI_COMM_WORLD", 1): (0, 800)}


@FAMILIES
def test_threads_that_call_mpi_at_once_lose_nothing(bench, family):
    bench.record(standin(family, "threads"))
    assert traffic_of(bench, 1) == {
        ("MPI_COMM_WORLD", 2): (1200, 0),
        ("MPI_COMM_WORLD", 0): (0, 1200),
    }
    assert bench.query(
        "SELECT COUNT(DISTINCT position) FROM calls WHERE rank = 1 AND peer = 2"
    ) == [(300,)]


@FAMILIES
def test_a_message_beyond_two_gibibytes(bench, family):
    bench.record(standin(family, "huge"))
    assert list(traffic_of(bench, 1).values()) == [(0, 3 << 30)]


@pytest.mark.parametrize(
    ("call", "root", "other"),
    [
        (
            "ncclAllReduce(0, 0, 2**33, BFLOAT16, SUM, world, 0)",
            (3 << 33, 3 << 33),
            (3 << 33, 3 << 33),
        ),
        ("ncclAllGather(0, 0, 10, FLOAT8, world, 0)", (30, 30), (30, 30)),
        ("ncclReduceScatter(0, 0, 10, FLOAT32, SUM, world, 0)", (120, 120), (120, 120)),
        ("ncclAllToAll(0, 0, 10, BFLOAT16, world, 0)", (60, 60), (60, 60)),
        ("ncclBroadcast(0, 0, 10, INT8, 2, world, 0)", (30, 0), (0, 10)),
        ("ncclScatter(0, 0, 10, INT8, 2, world, 0)", (30, 0), (0, 10)),
        ("ncclGather(0, 0, 10, INT8, 2, world, 0)", (0, 30), (10, 0)),
        ("ncclReduce(0, 0, 10, INT8, SUM, 2, world, 0)", (0, 30), (10, 0)),
        (
            "ncclAllToAllv(0, counts(1, 2, 3, 4), 0, 0, counts(*[rank + 1] * 4), 0, FLOAT32, world, 0)",
            (28, 36),
            (36, 12),
        ),
        (
            "ncclAlltoAllv(0, counts(1, 2, 3, 4), 0, 0, counts(*[rank + 1] * 4), 0, INT8, world, 0)",
            (7, 9),
            (9, 3),
        ),
        (
            "ncclAllReduceWithBias(0, 0, 10, INT8, SUM, world, 0, 77); assert api.seen[-1][1][7] == 77",
            (15, 15),
            (15, 15),
        ),
    ],
)
def test_every_collective_of_nccl_and_rccl(bench, call, root, other):
    source = f"""
        world, counts = api.join(rank), ctypes.c_size_t * 4
        api.{call}
        api.ncclCommDestroy(world)
    """
    bench.record(launch(bench, source, NO_PLUGIN))
    rows = bench.query("SELECT sent, received FROM traffic WHERE rank IN (0, 2) ORDER BY rank DESC")
    assert rows == [root, other]


def test_a_collective_that_rccl_turns_into_sends_counts_once(bench):
    job = bench.script("""
        rank = fork_ranks(2)
        world = Communicator(load(7, "rccl"), rank, 2)
        # RCCL's rule, from ncclProfilerStartP2pCollApiEvent in its src/plugin/profiler.cc.
        if world.plugin.mask.value & 0x600 == 0x600:
            world.issue("AlltoAll", 100, "ncclInt8")
        for func in ("Send", "Recv"):
            world.complete(func=func, count=100, datatype="ncclInt8", root=1 - rank)
        world.complete(count=1)
        world.close()
    """)
    bench.record(job)
    assert traffic_of(bench, 0) == {("dp", 1): (100, 100), ("dp", None): (4, 4)}


def test_bandwidth_is_as_nccl_tests_defines_it(bench):
    job = bench.script("""
        world = Communicator(load(), fork_ranks(4), 4)
        for func in ("AllReduce", "AllGather", "Broadcast"):
            # The first is slow, as with start-up.
            for pause in (0.5, 0.01, 0.01, 0.01):
                kernel = world.start_kernel(world.enqueue(func=func, count=1000))
                time.sleep(pause)
                world.plugin.stop(kernel)
        world.close()
    """)
    bench.record(job)
    rows = {row["function"]: row for row in bench.report()["bandwidth"]}
    for function, size, factor in (
        ("AllReduce", 4000, 1.5),
        ("AllGather", 16000, 0.75),
        ("Broadcast", 4000, 1),
    ):
        row = rows[function]
        [(mean,)] = bench.query(
            f"SELECT AVG(end_ns - begin_ns) / 1e9 FROM calls WHERE function = '{function}' AND position % 4 != 1"
        )
        assert (row["calls"], row["bytes"], row["mean"]) == (12, size, pytest.approx(mean, rel=0.3))
        assert row["algorithm_bandwidth"] == pytest.approx(size / row["mean"])
        assert row["bus_bandwidth"] == pytest.approx(factor * size / row["mean"])


@FAMILIES
def test_the_trace_has_counters_of_bytes_and_each_calls_site(bench, family):
    bench.record([*mpirun(family), example(family), "none"], "--trace")
    trace = Trace(bench.export("perfetto"))
    for name, total in (("sent to rank 2", 20 * 8), ("received from all others", 20 * 8192 * 1.5)):
        points = trace.counters[f'rank 1 {name} on communicator "MPI_COMM_WORLD"']
        assert (points == sorted(points), points[0][1], points[-1][1]) == (True, 0, total)
    assert {piece.arguments["site"].split()[0] for piece in trace.named("AllReduce")} == {
        "sum_residuals"
    }
    assert {piece.flows[0] for piece in trace.named("Send")} == {
        piece.flows[0] for piece in trace.named("Recv")
    }
    assert len(trace.named("MPI_Init")) == 4
    assert "Bytes moved" in bench.output("report")
