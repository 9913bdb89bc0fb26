"""Seeded sequences of calls, on real NCCL and on stand-ins. SEQUENCES=N sets how many healthy ones
run, FAULTY_SEQUENCES=N how many with a fault, and FIRST_SEED where both begin."""

import os

import pytest

from gpu_jobs import is_amd, on_each_library, run_on_gpu, sequences
from harness import first_finding
from sequences import make_plan

FIRST = int(os.environ.get("FIRST_SEED", "0"))
PER_JOB = 10


@on_each_library
@pytest.mark.parametrize(
    "seed", range(FIRST, FIRST + int(os.environ.get("SEQUENCES", "20")), PER_JOB)
)
def test_healthy_sequences_end_without_a_finding(bench, library, seed):
    result = bench.run(sequences("healthy", seed, PER_JOB), env=library)
    assert result.returncode == 0, result.stdout + result.stderr
    assert first_finding(bench.why()) is None, bench.why_text().stdout


@on_each_library
@pytest.mark.parametrize("seed", range(FIRST, FIRST + int(os.environ.get("FAULTY_SEQUENCES", "6"))))
def test_a_fault_at_a_random_place_is_found(bench, library, seed):
    plan = make_plan(seed, is_faulty=True)
    result = run_on_gpu(bench, library, sequences("faulty", seed))
    kind, culprits = first_finding(bench.why()) or ("none", [])
    right_kinds, right_culprits = plan.findings()
    if plan.fault == "blocked-in-graph" and is_amd(library) and kind == "unexplained":
        right_kinds, right_culprits = {kind}, []
    assert kind in right_kinds and culprits == right_culprits, (
        f"{plan.fault} of rank {plan.culprit} at {plan.place}\n{bench.why_text('--all').stdout}"
        f"{result.stdout[-1000:]}"
    )
