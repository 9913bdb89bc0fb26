"""Ranks that yield their core between their tests of a request. Only their CPU time tells them from
ranks at work, and other jobs on the cores add to it."""

from harness import first_finding
from mpi_jobs import KILL, objects_standin


def test_a_rank_that_yields_between_its_tests_waits(bench):
    bench.run(objects_standin("open_mpi", "yielding", "send"), *KILL)
    [found] = bench.why()["findings"]
    assert (found["kind"], found["culprits"]) == ("unmatched-p2p", [2])
    assert "Send to rank 1" in found["summary"]


def test_workers_that_wait_in_a_cycle_beside_such_a_thread_are_no_listeners(bench):
    bench.run(objects_standin("open_mpi", "workers", "yielding"), *KILL)
    assert first_finding(bench.why()) == ("deadlock", [0, 1, 2, 3])
