"""`ringside run --selected-regions`, and how pauses combine with it."""

import pytest

from mpi_jobs import mpirun
from profiles import folded, marking_job, time_under

ROCTX = """
    roctx = ctypes.CDLL(None)
    roctx.roctxRangeStartA.restype = ctypes.c_uint64
    start = lambda name: ctypes.c_uint64(roctx.roctxRangeStartA(name.encode()))
    push = lambda name: roctx.roctxRangePushA(name.encode())
    pause, resume = (lambda: roctx.roctxProfilerPause(0)), (lambda: roctx.roctxProfilerResume(0))
"""
WAYS = {
    "regions": "enter, leave = begin, lambda _: end()",
    "push": "enter, leave = push, lambda _: roctx.roctxRangePop()",
    "ranges": "enter, leave = start, roctx.roctxRangeStop",
}


def names(bench, table="regions", column="name"):
    return [name for (name,) in bench.query(f"SELECT {column} FROM {table} ORDER BY begin_ns")]


@pytest.mark.parametrize("way", WAYS)
def test_only_what_is_inside_is_recorded_and_pauses_end_with_the_region(bench, way):
    source = f"""{ROCTX}
    {WAYS[way]}
    pause()
    blip("before")
    one = enter("step 1")
    blip("a")
    inner = enter("step 2")
    leave(inner)
    worker = threading.Thread(target=blip, args=["b"])
    worker.start(), worker.join()
    pause(), blip("paused"), resume(), blip("c"), pause()
    leave(one)
    resume()
    other = enter("step")
    blip("between")
    leave(other)
    two = enter("step 2")
    blip("d")
    leave(two)
    blip("after")
    """
    bench.record(marking_job(bench, source), "--selected-regions", "step 1, step 2")
    assert names(bench) == ["step 1", "a", "step 2", "b", "c", "step 2", "d"]
    assert set(names(bench, column="state")) == {"ended"}


def test_recording_goes_on_until_the_last_thread_has_left(bench):
    source = """
    inside, done = threading.Event(), threading.Event()
    def work():
        with region("chosen"):
            inside.set(), done.wait(), blip("still")
    worker = threading.Thread(target=work)
    with region("chosen"):
        worker.start(), inside.wait()
    done.set(), worker.join()
    blip("after")
    """
    bench.record(marking_job(bench, source), "--selected-regions", "chosen")
    assert names(bench) == ["chosen", "chosen", "still"]


def test_samples_follow_the_selection(bench):
    source = """
    def outside(): burn(0.1), time.sleep(0.1)
    def inside(): burn(0.2), time.sleep(0.1)
    outside()
    with region("chosen"):
        inside()
    """
    bench.record(marking_job(bench, source), "--sample", "--selected-regions", "chosen")
    stacks = folded(bench)
    assert time_under(stacks, "inside (marking0.py)") > 0.1
    assert time_under(stacks, "outside (marking0.py)") == 0


def test_calls_outside_leave_the_timeline_but_still_count_for_the_verdict(bench):
    source = """
    from mpi4py import MPI
    world = MPI.COMM_WORLD
    for _ in range(20):
        world.Bcast(bytearray(8))
        with region("chosen"):
            world.Barrier()
    """
    job = [*mpirun("open_mpi", 2), *marking_job(bench, source)]
    bench.record(job, "--trace", "--selected-regions", "chosen")
    assert names(bench, "calls", "function") == ["Barrier"] * 40
    assert {"Broadcast", "Barrier"} <= {call["function"] for call in bench.report()["calls"]}


def test_a_selection_that_is_too_long_is_refused(bench):
    result = bench.run(["true"], "--selected-regions", "x" * 5000)
    assert result.returncode == 2 and "at most 4096 bytes" in result.stderr
