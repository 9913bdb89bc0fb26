"""Who is named when ranks wait in the creation of communicators whose members are not known."""

import pytest

from api_jobs import launch
from harness import first_finding

KILL = ("--stall-after", "2", "--on-stall", "kill")
BEFORE = {
    "nothing": "pass",
    "the world": "api.all_reduce(api.join(rank))",
    "other pairs": "api.join(rank); api.all_reduce(api.join(rank % 2, 2, 50 + rank // 2))",
}


@pytest.mark.parametrize("before", BEFORE)
def test_pairs_that_are_created_in_a_cycle_are_a_deadlock(bench, before):
    source = f"""
        {BEFORE[before]}
        api.hang_in("ncclCommInitRank")
        api.join(int(rank == 3), size=2, identifier=10 + rank)
    """
    result = bench.run(launch(bench, source), *KILL)
    [finding] = bench.why()["findings"]
    assert (finding["kind"], finding["culprits"]) == ("deadlock", [0, 1, 2, 3])
    assert "create its communicators in the same order" in result.stderr


def test_a_rank_that_waits_for_such_a_cycle_is_no_culprit(bench):
    source = """
        world = api.join(rank)
        api.all_reduce(world)
        if rank == 3:
            api.hang_in("ncclAllReduce")
            api.all_reduce(world)
        api.hang_in("ncclCommInitRank")
        api.join(int(rank == 2), size=2, identifier=10 + rank)
    """
    bench.run(launch(bench, source), *KILL)
    [finding] = bench.why()["findings"]
    assert (finding["kind"], finding["culprits"]) == ("deadlock", [0, 1, 2])
    assert finding["waiting"] == [0, 1, 2, 3]


def test_a_rank_in_no_call_is_not_taken_for_the_partner_of_every_pair(bench):
    source = """
        api.join(rank)
        if rank < 3:
            api.hang_in("ncclCommInitRank")
            api.join(int(rank == 2), size=2, identifier=10 + rank)
        hang()
    """
    bench.run(launch(bench, source), *KILL)
    [finding] = bench.why()["findings"]
    assert (finding["kind"], finding["culprits"], finding["waiting"]) == ("init", [], [0, 1, 2])
    assert "in a cycle" in finding["next"]


def test_an_earlier_partner_is_not_taken_for_the_next(bench):
    source = f"""
        {BEFORE["other pairs"]}
        if rank == 0:
            api.hang_in("ncclCommInitRank")
            api.join(0, size=2, identifier=10)
        hang()
    """
    bench.run(launch(bench, source), *KILL)
    assert first_finding(bench.why()) == ("init", [])
