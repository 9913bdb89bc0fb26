"""Hangs in the calls that the host waits in, on real NCCL and on stand-ins."""

import pytest

from gpu_jobs import (
    STANDIN,
    is_amd,
    is_real,
    on_each_library,
    on_ranks,
    run_on_gpu,
    skip_without,
    version_of,
)
from harness import first_finding

WITH_GRAPH = """
    graph = rank.instantiate(rank.capture(lambda: rank.call(world)))
    rank.replay(graph)
    rank.synchronize()
    if rank.number != 1:
        rank.gpu("GraphExecDestroy", graph)
"""


def is_one_node(library):
    return "NCCL_MULTI_RANK_GPU_ENABLE" in library


@on_each_library
@pytest.mark.parametrize("function", ["CommDestroy", "CommAbort"])
def test_closing_under_a_graph_is_stuck_and_the_job_is_ended(bench, library, function):
    source = f"{WITH_GRAPH}\n    rank.nccl('{function}', world)"
    result = run_on_gpu(bench, library, on_ranks(bench, 3, source))
    assert first_finding(bench.why()) == ("stuck", [1]), result.stderr
    assert f"is stuck in nccl{function} on communicator" in result.stderr
    assert "destroy every graph" in bench.why_text().stdout


def test_ranks_that_abort_a_call_together_and_exit_are_not_blamed(bench):
    source = f"""{WITH_GRAPH}
    rank.compute(0.3)
    rank.call(world)
    rank.nccl("CommAbort", world)
    """
    run_on_gpu(bench, STANDIN, on_ranks(bench, 3, source))
    assert first_finding(bench.why()) == ("stuck", [1])


@on_each_library
def test_destroying_waits_only_for_the_ranks_of_the_node(bench, library):
    if is_one_node(library) and is_amd(library):
        pytest.skip("RCCL's ncclCommDestroy waits for no other rank")
    source = """
        if rank.number == 1:
            time.sleep(FOR_EVER if "NCCL_MULTI_RANK_GPU_ENABLE" in os.environ else 3)
        rank.nccl("CommDestroy", world)
    """
    result = run_on_gpu(bench, library, on_ranks(bench, 3, source))
    if is_one_node(library):
        assert first_finding(bench.why()) == ("absent", [1]), result.stderr
        assert "never called ncclCommDestroy on communicator" in result.stderr
    else:
        assert (result.returncode, first_finding(bench.why())) == (0, None)


@on_each_library
def test_a_rank_that_exits_without_destroying_is_named_only_if_others_hang(bench, library):
    source = """
        if rank.number != 1:
            rank.nccl("CommDestroy", world)
    """
    result = run_on_gpu(bench, library, on_ranks(bench, 3, source))
    if is_one_node(library) and version_of(library) >= 23100:
        assert first_finding(bench.why()) == ("dead", [1]), result.stderr
        assert "while others needed it for ncclCommDestroy" in result.stderr
    else:
        assert (result.returncode, first_finding(bench.why())) == (0, None), result.stderr


@on_each_library
@pytest.mark.parametrize(
    ("end", "kind"), [("rank.nccl('CommDestroy', world)", "left"), ("die()", "dead")]
)
def test_a_rank_that_ends_before_a_split(bench, library, end, kind):
    if kind == "dead" and is_real(library):
        pytest.skip("the real library may give the others an error instead")
    source = f"""
        if rank.number == 1:
            {end}
        else:
            rank.split(world, 0)
    """
    result = run_on_gpu(bench, library, on_ranks(bench, 3, source))
    assert first_finding(bench.why()) == (kind, [1]), result.stderr


@pytest.mark.parametrize(("end", "kind"), [("die()", "dead"), ("stay_away()", "absent")])
def test_a_hang_is_ended_although_a_later_call_of_another_communicator_has(bench, end, kind):
    source = f"""
        pair = rank.split(world, int(rank.number == 1))
        if rank.number == 1:
            {end}
        rank.call(world)
        rank.call(pair, stream=1)
        if "{kind}" == "absent":
            rank.call(world)
        rank.synchronize()
    """
    run_on_gpu(bench, STANDIN, on_ranks(bench, 3, source))
    assert first_finding(bench.why()) == (kind, [1])


@on_each_library
def test_a_rank_that_begins_to_close_its_communicators_early_has_left(bench, library):
    source = """
        other = rank.split(world, 0)
        if rank.number != 1:
            rank.call(world)
            rank.synchronize()
        rank.nccl("CommDestroy", other)
        rank.nccl("CommDestroy", world)
    """
    result = run_on_gpu(bench, library, on_ranks(bench, 2, source))
    assert first_finding(bench.why()) == ("left", [1]), result.stderr


@on_each_library
def test_a_blocked_gpu_is_the_cause_when_all_wait_to_destroy(bench, library):
    source = """
        if rank.number == 1:
            rank.compute(FOR_EVER)
        rank.call(world)
        rank.nccl("CommDestroy", world)
    """
    run_on_gpu(bench, library, on_ranks(bench, 3, source))
    assert [(each["kind"], each["culprits"]) for each in bench.why()["findings"]] == [
        ("gpu-blocked", [1])
    ]


@on_each_library
def test_a_watchdogs_abort_leaves_the_verdict_on_the_hang_before_it(bench, library):
    source = """
        signal.alarm(5)
        if rank.number == 1:
            stay_away()
        graph = rank.instantiate(rank.capture(lambda: rank.call(world)))
        rank.replay(graph)
        time.sleep(4)
        rank.nccl("CommAbort", world)
    """
    bench.run(on_ranks(bench, 3, source), env=library)
    assert first_finding(bench.why()) == ("absent", [1]), bench.why_text("--all").stdout


@on_each_library
@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        ("CommSuspend", "1"),
        ("CommWindowRegister", "memory, c_size_t(2 << 20), byref(c_void_p()), 1"),
    ],
)
def test_a_rank_that_skips_a_collective_blocking_call_is_absent(
    bench, library, function, arguments
):
    skip_without(library, f"nccl{function}")
    if is_real(library) and function == "CommWindowRegister" and not is_one_node(library):
        pytest.skip("windows need ranks that reach each other's memory")
    if "ROCJITSU_RUNTIME_DIR" in library and function == "CommWindowRegister":
        pytest.skip("emulated GPUs do not reach each other's memory")
    source = f"""
        memory = c_void_p()
        rank.nccl("MemAlloc", byref(memory), c_size_t(2 << 20))
        if rank.number == 1:
            stay_away()
        rank.nccl("{function}", world, {arguments})
    """
    result = run_on_gpu(bench, library, on_ranks(bench, 3, source))
    assert first_finding(bench.why()) == ("absent", [1]), result.stderr
    assert f"never called nccl{function} on communicator" in result.stderr


@on_each_library
def test_a_rank_that_skips_a_shrink_is_named_by_its_old_number(bench, library):
    skip_without(library, "ncclCommShrink")
    source = """
        if rank.number in (0, 2):
            stay_away()
        rank.nccl("CommShrink", world, byref(c_int(0)), 1, byref(c_void_p()), None, 0)
    """
    result = run_on_gpu(bench, library, on_ranks(bench, 4, source))
    assert first_finding(bench.why()) == ("init", [2]), result.stderr


@pytest.mark.parametrize("others", ["rank.call(world); rank.synchronize()", "pass"])
def test_a_registration_that_does_not_return_is_stuck(bench, others):
    source = f"""
        if rank.number == 1:
            rank.nccl("CommRegister", world, None, c_size_t(FOR_EVER), None)
        {others}
    """
    run_on_gpu(bench, STANDIN, on_ranks(bench, 3, source))
    verdict = bench.why()
    assert first_finding(verdict) == ("stuck", [1])
    assert verdict["findings"][0]["waiting"] == ([] if others == "pass" else [0, 2])


def test_a_job_that_is_ended_in_a_slow_call_has_no_finding(bench):
    job = on_ranks(bench, 2, 'rank.nccl("CommRegister", world, None, c_size_t(FOR_EVER), None)')
    bench.run(["timeout", "4", *job], env=STANDIN)
    assert bench.query("SELECT COUNT(*) FROM api_calls WHERE name = 'ncclCommRegister'") == [(2,)]
    assert first_finding(bench.why()) is None
