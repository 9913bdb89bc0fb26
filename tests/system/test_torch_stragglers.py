"""The causes of a PyTorch job's late ranks, where a different rank is late each time."""

import pytest

from harness import first_finding
from torch_jobs import LOOPBACK, on_newest, script

CAUSES = {
    "garbage-collection": """
        import gc
        heap = [[] for _ in range(500_000)]
        gc.disable()
        rank = start_ranks(3)
        for step in range(24):
            if step % 3 == rank:
                gc.collect()
            all_reduce()
    """,
    "data-loader": """
        class Samples:
            def __len__(self):
                return 24
            def __getitem__(self, step):
                time.sleep(0.08 * (step % 3 == rank))
                return step
        rank = start_ranks(3)
        for batch in torch.utils.data.DataLoader(Samples()):
            all_reduce()
    """,
    "compilation": """
        def slow_backend(graph, inputs):
            time.sleep(0.15)
            return graph
        double = torch.compile(lambda batch: batch * 2, backend=slow_backend, dynamic=False)
        double(torch.ones(1))
        rank = start_ranks(3)
        for step in range(12):
            double(torch.ones(2 + step if step % 3 == rank else 1))
            all_reduce()
    """,
}


@on_newest
@pytest.mark.parametrize("cause", CAUSES)
def test_the_cause_is_named_when_the_ranks_take_turns_at_being_late(bench, python, cause):
    assert bench.run(script(bench, python, CAUSES[cause]), env=LOOPBACK).returncode == 0
    verdict = bench.why()
    assert first_finding(verdict) == ("late-host", [0, 1, 2]), bench.why_text().stdout
    [pauses] = verdict["findings"][0]["evidence"]["slowness"]["pauses"]
    assert pauses["cause"] == cause


@on_newest
def test_pauses_that_all_ranks_make_together_make_nobody_late(bench, python):
    source = CAUSES["data-loader"].replace("(step % 3 == rank)", "(step % 2)")
    assert bench.run(script(bench, python, source), env=LOOPBACK).returncode == 0
    assert first_finding(bench.why()) is None
