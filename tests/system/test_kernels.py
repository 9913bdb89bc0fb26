"""Which kernel a GPU is held up in, on the stand-in of CUDA and on a real GPU."""

import re

import pytest

from gpu_jobs import on_cuda, on_ranks, run_on_gpu
from harness import first_finding

COMMON = "_ZN2at6native4fillIfEEvT_"


def blocked_job(bench, name, before="pass", then="rank.call(world)"):
    """Rank 1's kernel of that name does not end, and has others on both sides."""
    return on_ranks(
        bench,
        2,
        f"""
        def launch(seconds):
            rank.compute(seconds, kernel=suspect)
        suspect, other = rank.load_kernel("{name}"), rank.load_kernel("other")
        common = rank.load_kernel("{COMMON}")
        {before}
        rank.compute(0, kernel=other)
        launch(FOR_EVER * rank.number)
        for kernel in (common, other, common):
            rank.compute(0, kernel=kernel)
        {then}
        rank.synchronize()
        """,
    )


def kernel_of(verdict):
    return verdict["findings"][0]["evidence"]["ranks"][0]["kernel"]


@on_cuda
@pytest.mark.parametrize(
    ("then", "kind"),
    [("rank.call(world)", "gpu-blocked"), ("rank.synchronize(); rank.call(world)", "absent")],
)
def test_the_running_kernel_is_named_with_its_line(bench, library, then, kind):
    run_on_gpu(bench, library, blocked_job(bench, "_Z6attendILi64EEvPf", then=then))
    assert first_finding(bench.why()) == (kind, [1])
    text = bench.why_text().stdout
    assert re.search(r"kernel +attend<64>, launched at \S+ \(\w+\.py:\d+\), is running", text), text


@on_cuda
def test_among_too_many_launches_to_mark_none_is_said_to_run(bench, library):
    before = "for _ in range(900): rank.compute(0, kernel=other)"
    run_on_gpu(bench, library, blocked_job(bench, "attend", before))
    verdict = bench.why()
    assert first_finding(verdict) == ("gpu-blocked", [1])
    # The budget may have had room for just this launch.
    assert kernel_of(verdict)["state"] != "running" or kernel_of(verdict)["name"] == "attend"


@on_cuda
def test_a_trace_names_even_a_common_kernel(bench, library):
    run_on_gpu(bench, library, blocked_job(bench, "nvjet_tst_128x64"), "--trace")
    kernel = kernel_of(bench.why())
    assert (kernel["name"], kernel["neighbours"]) == ("nvjet_tst_128x64", 0)
    assert "is the first that has not ended" in bench.why_text().stdout


@on_cuda
def test_a_kernel_behind_a_call_that_hangs_is_not_named(bench, library):
    source = """
        rank.call(world, "Recv", peer=1 - rank.number)
        rank.compute(0)
        rank.synchronize()
    """
    run_on_gpu(bench, library, on_ranks(bench, 2, source))
    assert first_finding(bench.why())[0] in ("deadlock", "unmatched-p2p")
    assert "\n  kernel " not in bench.why_text().stdout
