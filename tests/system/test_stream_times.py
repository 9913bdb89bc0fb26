"""The times that marks on the streams give, on real NCCL and on stand-ins."""

import pytest

from gpu_jobs import is_amd, on_each_library, on_ranks
from harness import first_finding

STEPS = """
    def step():
        rank.compute({computing})
        for _ in range({calls}):
            rank.call(world, count={count})

    step()
    graph = rank.instantiate(rank.capture(step))
    for _ in range({steps}):
        {before}
        rank.replay(graph) if {as_graph} else step()
        rank.synchronize()
    rank.gpu("GraphExecDestroy", graph)
    rank.nccl("CommDestroy", world)
"""
each_form = pytest.mark.parametrize("as_graph", [False, True], ids=["eager", "graph"])
each_size = pytest.mark.parametrize(
    ("calls", "count"), [(2, 1 << 18), (12, 256)], ids=["few-large", "many-small"]
)


def run_steps(bench, library, computing="0.005", before="pass", steps=30, **shape):
    source = STEPS.format(computing=computing, before=before, steps=steps, **shape)
    result = bench.run(on_ranks(bench, 2, source), env=library)
    assert result.returncode == 0, result.stderr
    return first_finding(bench.why())


@on_each_library
@each_form
@each_size
def test_a_late_gpu_is_named(bench, library, as_graph, calls, count):
    if as_graph and is_amd(library):
        pytest.skip("HIP's graphs are tracked as a whole")
    computing = "0.08 if rank.number == 1 else 0.005"
    finding = run_steps(bench, library, computing, as_graph=as_graph, calls=calls, count=count)
    assert finding == ("late-gpu", [1]), bench.why_text("--all").stdout


@on_each_library
@each_form
def test_a_late_host_is_told_from_a_late_gpu(bench, library, as_graph):
    before = "time.sleep(0.08 * rank.number)"
    finding = run_steps(bench, library, before=before, as_graph=as_graph, calls=2, count=256)
    assert finding == ("late-host", [1]), bench.why_text("--all").stdout


@on_each_library
@each_form
@each_size
def test_even_ranks_have_no_finding_and_their_calls_have_times(
    bench, library, as_graph, calls, count
):
    finding = run_steps(bench, library, "0.03", as_graph=as_graph, calls=calls, count=count)
    assert finding is None, bench.why_text("--all").stdout
    assert any(row["bytes"] == 4 * count and row["mean"] > 0 for row in bench.report()["bandwidth"])
    if as_graph and is_amd(library):
        return
    # The computing ahead of a call is no part of it. Ranks that take turns on one GPU may need as
    # long for a large call, so there the time between the steps shows that.
    if count > 256:
        gap = "begin_ns - lag(end_ns) OVER (PARTITION BY rank ORDER BY begin_ns)"
        gaps = bench.query(f"SELECT {gap} FROM calls")
        assert sum((each or 0) > 0.025e9 for (each,) in gaps) >= len(gaps) // (2 * calls)
    else:
        lengths = bench.query("SELECT end_ns - begin_ns FROM calls ORDER BY 1")
        assert 0 < lengths[len(lengths) // 4][0] < 0.03e9
