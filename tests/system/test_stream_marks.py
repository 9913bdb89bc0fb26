"""How calls are seen to start and end on their streams, on real NCCL and on stand-ins."""

import pytest

from gpu_jobs import STANDIN, is_amd, is_real, on_each_library, on_ranks, run_on_gpu, skip_without
from harness import first_finding

STATES = "SELECT state, COUNT(*) FROM calls WHERE rank = 0 GROUP BY 1"


def blocked_inside_a_graph(library):
    """HIP's graphs are tracked as a whole."""
    return ("unexplained", []) if is_amd(library) else ("gpu-blocked", [1])


@on_each_library
def test_the_host_never_waits_for_the_gpu(bench, library):
    source = """
        graph = rank.instantiate(rank.capture(lambda: rank.call(world)))
        rank.replay(graph)
        rank.synchronize()
        rank.compute(FOR_EVER)
        for _ in range(10):
            rank.call(world)
            rank.replay(graph)
        print("enqueued")
        rank.synchronize()
    """
    result = run_on_gpu(bench, library, on_ranks(bench, 2, source))
    assert result.stdout.count("enqueued") == 2, result.stderr
    assert first_finding(bench.why()) == ("gpu-blocked", [0, 1])


@on_each_library
@pytest.mark.parametrize("mode", ["GLOBAL", "THREAD_LOCAL", "RELAXED"])
def test_calls_in_flight_break_no_capture(bench, library, mode):
    source = f"""
        rank.compute(0.3)
        rank.call(world)
        graph = rank.capture(lambda: (time.sleep(0.1), rank.call(world), time.sleep(0.1)), {mode})
        graph = rank.instantiate(graph)
        rank.replay(graph)
        rank.synchronize()
        rank.gpu("GraphExecDestroy", graph)
        rank.nccl("CommDestroy", world)
    """
    result = bench.run(on_ranks(bench, 2, source), env=library)
    assert (result.returncode, first_finding(bench.why())) == (0, None), result.stderr
    assert bench.query(STATES) == [("ended", 3)]


@on_each_library
@pytest.mark.parametrize("mixes", ["0", "1"])
def test_a_replay_that_hangs_names_the_rank_whose_gpu_has_not_begun_it(bench, library, mixes):
    if "ROCJITSU_RUNTIME_DIR" in library:
        pytest.skip("the emulator stops short of the blocked replay, also without Ringside")
    source = """
        graph = rank.instantiate(rank.capture(lambda: [rank.call(world) for _ in range(4)]))
        for replay in range(6):
            if (replay, rank.number) == (3, 1):
                rank.compute(FOR_EVER)
            rank.replay(graph)
        rank.synchronize()
    """
    run_on_gpu(bench, library | {"NCCL_GRAPH_MIXING_SUPPORT": mixes}, on_ranks(bench, 2, source))
    assert first_finding(bench.why()) == ("gpu-blocked", [1])
    assert "enqueued AllReduce #14 " in bench.why_text().stdout


@on_each_library
def test_a_gpu_that_is_blocked_while_the_library_connects_is_named(bench, library):
    source = """
        if rank.number == 1:
            rank.compute(FOR_EVER)
        rank.call(world, ("Recv", "Send")[rank.number], 1, 1 - rank.number)
        rank.synchronize()
    """
    run_on_gpu(bench, library | {"WAITS_TO_CONNECT": 1}, on_ranks(bench, 2, source))
    assert first_finding(bench.why()) == ("gpu-blocked", [1])


@on_each_library
@pytest.mark.parametrize("blocks", [True, False])
def test_a_gpu_that_is_blocked_inside_a_replay_is_named(bench, library, blocks):
    source = f"""
        other = rank.join(blocks={blocks})
        rank.call(other)
        def body():
            rank.call(other)
            rank.compute(FOR_EVER if rank.number == 1 else 0)
            rank.call(other)
        rank.replay(rank.instantiate(rank.capture(body)))
        rank.synchronize()
    """
    run_on_gpu(bench, library, on_ranks(bench, 2, source))
    assert first_finding(bench.why()) == blocked_inside_a_graph(library)
    assert is_amd(library) or "enqueued AllReduce #3 " in bench.why_text().stdout


COPIES = {
    "clone": 'graph = rank.instantiate(rank.make("GraphClone", captured))',
    "child": 'parent = rank.make("GraphCreate", 0);'
    'rank.make("GraphAddChildGraphNode", parent, None, c_size_t(0), captured);'
    "graph = rank.instantiate(parent)",
    "update": "graph = rank.instantiate(rank.capture(lambda: body(0)));"
    'rank.gpu("GraphExecUpdate", graph, captured, byref(c_void_p()), byref(c_int()))',
}


@on_each_library
@pytest.mark.parametrize("how", COPIES)
def test_queued_replays_of_a_copied_graph_are_told_apart(bench, library, how):
    source = f"""
        def body(seconds):
            rank.compute(seconds)
            rank.call(world)
        captured = rank.capture(lambda: body(FOR_EVER * rank.number))
        {COPIES[how]}
        for _ in range(3):
            rank.replay(graph)
        rank.synchronize()
    """
    run_on_gpu(bench, library, on_ranks(bench, 2, source))
    assert first_finding(bench.why()) == blocked_inside_a_graph(library)


@on_each_library
def test_a_simulated_or_refused_call_does_not_count(bench, library):
    skip_without(library, "ncclGroupSimulateEnd")
    source = """
        if rank.number == 0:
            with rank.group(world, is_simulated=True):
                rank.call(world, count=5)
        rank.call(world)
        rank.synchronize()
        if rank.number == 1:
            arguments = (rank.source, rank.target, c_size_t(1), FLOAT32, 99, world, rank.streams[0])
            assert rank.library.ncclBroadcast(*arguments) == 4
        rank.nccl("CommDestroy", world)
    """
    result = bench.run(on_ranks(bench, 2, source), env=library)
    assert (result.returncode, first_finding(bench.why())) == (0, None), result.stderr
    assert bench.query("SELECT DISTINCT position, count FROM calls") == [(1, 256), (2, 256)]


@on_each_library
def test_a_call_with_a_configuration_matches_one_without(bench, library):
    skip_without(library, "ncclAllReduceConfig")
    source = """
        arguments = (rank.source, rank.target, c_size_t(7), FLOAT32, SUM, world, rank.streams[0])
        if rank.number == 0:
            rank.nccl("AllReduceConfig", *arguments, None)
        else:
            rank.nccl("AllReduce", *arguments)
        rank.synchronize()
        rank.nccl("CommDestroy", world)
    """
    result = bench.run(on_ranks(bench, 2, source), env=library)
    assert (result.returncode, first_finding(bench.why())) == (0, None), result.stderr
    assert bench.query("SELECT COUNT(*) FROM calls WHERE count = 7 AND state = 'ended'") == [(2,)]


@on_each_library
@pytest.mark.parametrize(("awaited", "finding"), [(2, None), (4, ("unmatched-p2p", [1]))])
def test_signals_are_counted_against_those_that_are_awaited(bench, library, awaited, finding):
    skip_without(library, "ncclWaitSignal")
    if is_real(library) and "NCCL_MULTI_RANK_GPU_ENABLE" not in library:
        pytest.skip("signals between nodes need RDMA")
    source = f"""
        memory = c_void_p()
        rank.nccl("MemAlloc", byref(memory), c_size_t(2 << 20))
        rank.nccl("CommWindowRegister", world, memory, c_size_t(2 << 20), byref(c_void_p()), 1)
        if rank.number == 1:
            for _ in range(3):
                rank.nccl("Signal", 0, 0, 0, 0, world, rank.streams[0])
        else:
            rank.nccl("WaitSignal", 1, (c_int * 4)({awaited}, 1, 0, 0), world, rank.streams[0])
        rank.synchronize()
        rank.nccl("CommDestroy", world)
    """
    result = run_on_gpu(bench, library, on_ranks(bench, 2, source))
    assert first_finding(bench.why()) == finding, result.stdout + result.stderr
    assert bench.query(
        "SELECT function, COUNT(*) FROM calls WHERE peer IS NOT NULL GROUP BY 1"
    ) == [
        ("Signal", 3),
        ("WaitSignal", 1),
    ]


def test_without_marks_the_verdict_says_what_it_cannot_see(bench):
    job = on_ranks(bench, 2, 'rank.nccl("CommDestroy", world)')
    bench.record(job, "--kernel-events", "off", env=STANDIN)
    assert "are not seen to start and end on the GPU" in bench.why_text().stdout
