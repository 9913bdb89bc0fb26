"""Ranks that yield their core between their tests of a request, or lose it. Only their CPU time
tells them from ranks at work, and other jobs on the cores add to it."""

import os
import sys

import pytest

from harness import first_finding
from mpi_jobs import FAMILIES, KILL, objects_standin

ON_TWO_CORES = ("taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2])))


def crowd(bench):
    # The scheduler may group processes by session, so these stay in the job's.
    for _ in range(6):
        command = [*ON_TWO_CORES, sys.executable, "-c", "while True: pass"]
        bench.spawn(command, start_new_session=False, preexec_fn=os.setpgrp)


@pytest.mark.parametrize(
    ("name", "is_crowded"),
    [("yielding", False), ("yielding-slowly", True), ("testing-slowly", True)],
)
def test_a_rank_that_yields_in_or_between_its_tests_waits(bench, name, is_crowded):
    if is_crowded:
        crowd(bench)
    bench.run([*ON_TWO_CORES, *objects_standin("open_mpi", name, "send")], *KILL)
    [found] = bench.why()["findings"]
    assert (found["kind"], found["culprits"]) == ("unmatched-p2p", [2])
    assert "Send to rank 1" in found["summary"]


@FAMILIES
def test_ranks_that_work_between_their_tests_on_crowded_cores_are_left_alone(bench, family):
    crowd(bench)
    bench.record([*ON_TWO_CORES, *objects_standin(family, "small-steps")], *KILL)
    assert bench.why()["findings"] == []


def test_workers_that_wait_in_a_cycle_beside_such_a_thread_are_no_listeners(bench):
    bench.run(objects_standin("open_mpi", "workers", "yielding"), *KILL)
    assert first_finding(bench.why()) == ("deadlock", [0, 1, 2, 3])
