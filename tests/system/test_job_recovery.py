"""Jobs that abort, reset their GPU, rebuild graphs or poll from a watchdog go on as they would
without Ringside, on real NCCL and on stand-ins."""

import pytest

from gpu_jobs import STANDIN, is_real, on_each_library, on_ranks, run_on_gpu
from harness import first_finding


def assert_healthy(bench, library, source):
    result = run_on_gpu(bench, library, on_ranks(bench, 2, source))
    assert (result.returncode, first_finding(bench.why())) == (0, None), result.stderr


def counts_of_rank_0(bench):
    rows = bench.query("SELECT count FROM calls WHERE rank = 0 ORDER BY position")
    return [count for (count,) in rows]


@on_each_library
def test_an_abort_frees_a_thread_that_holds_the_runtime(bench, library):
    source = """
        import threading
        signal.alarm(20)
        if rank.number == 1:
            while not Path("freed").exists():
                time.sleep(0.01)
            os._exit(0)
        rank.call(world)
        watchdog = threading.Timer(0.5, rank.nccl, ["CommAbort", world])
        watchdog.start()
        rank.gpu("MemFree_v2", rank.source)
        watchdog.join()
        Path("freed").touch()
    """
    assert bench.run(on_ranks(bench, 2, source), env=library).returncode == 0


@on_each_library
@pytest.mark.parametrize("function", ["CommDestroy", "CommAbort", None])
def test_calls_are_followed_after_a_reset_of_the_gpu(bench, library, function):
    if function is None and is_real(library):
        pytest.skip("the real library's own threads do not survive that")
    source = f"""
        if {function!r}:
            rank.nccl({function!r}, world)
        rank.gpu("DevicePrimaryCtxReset_v2", 0)
        rank.open_device()
        world = rank.join()
        rank.call(world)
        rank.compute(FOR_EVER * rank.number)
        rank.call(world)
        rank.synchronize()
    """
    result = run_on_gpu(bench, library, on_ranks(bench, 2, source))
    assert first_finding(bench.why()) == ("gpu-blocked", [1]), result.stderr


@on_each_library
def test_a_child_graph_can_be_replaced_by_one_that_is_then_destroyed(bench, library):
    source = """
        def capture(count):
            return rank.capture(lambda: (rank.compute(0), rank.call(world, count=count)))
        child, parent = capture(1), rank.make("GraphCreate", 0)
        node = rank.make("GraphAddChildGraphNode", parent, None, c_size_t(0), child)
        rank.gpu("GraphDestroy", child)
        graph = rank.make("GraphInstantiateWithFlags", parent, c_size_t(0))
        for count in (2, 3):
            child = capture(count)
            rank.gpu("GraphExecChildGraphNodeSetParams", graph, node, child)
            rank.gpu("GraphDestroy", child)
            rank.replay(graph)
            rank.synchronize()
    """
    assert_healthy(bench, library, source)
    assert counts_of_rank_0(bench) == [256, 2, 3]


def test_a_new_graph_at_the_address_of_a_moved_child_holds_no_calls(bench):
    source = """
        child, parent = rank.capture(lambda: rank.call(world)), rank.make("GraphCreate", 0)
        moves_child = (c_size_t * 32)(4, 0, child.value, 1)
        rank.make("GraphAddNode_v2", parent, None, None, c_size_t(0), moves_child)
        rank.gpu("GraphDestroy", parent)
        graphs = (rank.capture(lambda: rank.compute(0)) for _ in range(1000))
        rank.replay(rank.instantiate(next(each for each in graphs if each.value == child.value)))
        rank.synchronize()
    """
    assert_healthy(bench, STANDIN, source)
    assert counts_of_rank_0(bench) == [256]


def test_a_watchdog_that_polls_a_creation_costs_no_call(bench):
    # Real NCCL can hang by itself when two threads poll at once.
    source = """
        import threading
        for _ in range(40):
            watchdogs = []
            def watch(world):
                watchdogs.append(threading.Thread(target=rank.wait_for, args=[world]))
                watchdogs[0].start()
            other = rank.join(False, watch)
            rank.call(other, count=1)
            rank.call(other, count=2)
            watchdogs[0].join()
            rank.synchronize()
    """
    assert_healthy(bench, STANDIN, source)


@on_each_library
def test_a_launch_that_is_first_polled_in_a_capture_does_not_break_it(bench, library):
    source = """
        import threading
        other = rank.join(blocks=False)
        rank.nccl("AllReduce", rank.source, rank.target, c_size_t(1), FLOAT32, SUM, other, rank.streams[0])
        watchdog = threading.Thread(target=rank.wait_for, args=[other])
        watchdog.start()
        watchdog.join()
        rank.synchronize()
        rank.capture(lambda: (rank.compute(0), rank.wait_for(other), time.sleep(0.05)))
    """
    assert_healthy(bench, library, source)
