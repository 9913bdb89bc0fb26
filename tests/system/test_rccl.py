"""The ways in which RCCL's releases differ from NCCL, and from each other."""

import pytest

from api_jobs import launch
from fake_rccl import RELEASES
from harness import KILL_AT_STALL, first_finding

WITH_PLUGIN = [rocm for rocm, (_, interface) in RELEASES.items() if interface]
KERNEL_EVENTS = 1 << 6
PIPELINE = """
    world = api.join(rank, 2)
    api.all_reduce(world)
    for _ in range(3):
        (api.ncclRecv if rank else api.ncclSend)(0, 100, FLOAT32, 1 - rank, world, 0)
    api.ncclAllGather(0, 0, 8, FLOAT32, world, 0)
    api.ncclAllToAll(0, 0, 8, FLOAT32, world, 0)
    api.all_reduce(world)
    api.ncclCommDestroy(world)
"""


@pytest.mark.parametrize("rocm", RELEASES)
def test_every_call_counts_once(bench, rocm):
    bench.record(launch(bench, PIPELINE, ranks=2, rocm=rocm))
    assert bench.why_text().stdout.startswith("No hang or mismatch: 2 ranks made 14 calls")


@pytest.mark.parametrize("rocm", WITH_PLUGIN)
def test_the_plugin_alone_does_not_take_sends_for_broadcasts(bench, rocm):
    bench.record(launch(bench, PIPELINE, ranks=2, rocm=rocm), "--without", "api")
    assert first_finding(bench.why()) is None


@pytest.mark.parametrize("rocm", ["7.2", "7.14"])
def test_the_sends_of_a_collective_belong_to_it(bench, rocm):
    bench.record(launch(bench, PIPELINE, ranks=2, rocm=rocm), "--trace")
    positions = "SELECT position FROM proxy_operations WHERE rank = 1 AND is_send ORDER BY position"
    assert bench.query(positions) == [(2,), (3,)]


def test_a_send_without_a_partner_is_found_although_it_is_mislabelled(bench):
    source = """
        world = api.join(rank, 2)
        api.all_reduce(world)
        if rank == 0:
            api.instead["ncclSend"] = lambda: (
                api.communicators[world.value].enqueue(func="Send", root=1),
                hang(),
            )
            api.ncclSend(0, 100, FLOAT32, 1, world, 0)
        hang()
    """
    bench.run(launch(bench, source, ranks=2, rocm="7.1.0"), *KILL_AT_STALL)
    assert first_finding(bench.why()) == ("unmatched-p2p", [1])


@pytest.mark.parametrize(("vendor", "is_asked"), [("nccl", True), ("rccl", False)])
def test_it_is_never_asked_for_kernel_events(bench, vendor, is_asked):
    job = bench.script(f"print(Communicator(load(6, {vendor!r}), 0, 1).plugin.mask.value)")
    assert bool(int(bench.record(job, "--kernel-events", "on")) & KERNEL_EVENTS) == is_asked


def test_the_split_that_it_makes_for_itself_is_not_the_programs(bench):
    source = """
        import threading
        def create():
            words = api.seen[-1][1]
            api.tell_plugin("ncclCommInitRank", words)
            own = threading.Thread(target=api.split_inside, args=[words[0]])
            own.start()
            own.join()
            return 0
        api.instead["ncclCommInitRank"] = create
        world = api.join(rank)
        api.all_reduce(world)
        api.ncclCommDestroy(world)
    """
    bench.record(launch(bench, source, rocm="7.14"))
    assert bench.query("SELECT DISTINCT name FROM api_calls ORDER BY name") == [
        ("ncclCommDestroy",),
        ("ncclCommInitRank",),
    ]
    assert "4 ranks made 4 calls on 1 communicator" in bench.why_text().stdout
