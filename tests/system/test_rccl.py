"""The ways in which RCCL's releases differ from NCCL, and from each other."""

import re

import pytest

from api_jobs import launch
from fake_rccl import RELEASES
from gpu_jobs import REAL_RCCL, on_ranks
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


@pytest.mark.parametrize("library", REAL_RCCL)
def test_the_proxy_trace_agrees_with_rccls_own_dump(bench, library):
    if "NCCL_MULTI_RANK_GPU_ENABLE" in library:
        pytest.skip("one node has no proxy operations")
    source = """
        if rank.number == 0:
            rank.call(world, count=1 << 16)
        time.sleep(2)
        rank.nccl("CommAbort", world)
    """
    variables = library | {"RCCL_ENABLE_PROXY_TRACE": 1, "NCCL_DEBUG": "WARN"}
    result = bench.run(on_ranks(bench, 2, source), env=variables)
    fields = r"<(\d+):(\d+):\d+>, \S+:(\d+,\d+,\d+),\S+ (0->1\(.\)), chan:0, status:(\w+)"

    def last_call(text):
        """RCCL numbers its calls from 0, and counts steps in another unit."""
        found = re.findall(fields, text)
        last = max(each[1] for each in found)
        return {(each[0], *each[2:]) for each in found if each[1] == last}

    ours = last_call("\n".join(bench.proxy_lines()))
    assert {each[-1] for each in ours} == {"RECEIVING", "WAITING_GPU"}
    assert ours == last_call(result.stdout)


@pytest.mark.parametrize("library", REAL_RCCL)
def test_a_fork_with_the_gpu_open_harms_nobody(bench, library):
    source = """
        for _ in range(2):
            rank.call(world)
            # On the emulator, a child that runs the exit handlers hangs, also without Ringside.
            if (child := os.fork()) == 0:
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        rank.call(world)
        rank.synchronize()
        rank.nccl("CommDestroy", world)
    """
    result = bench.run(on_ranks(bench, 2, source), env=library)
    assert result.returncode == 0, result.stderr
    assert bench.why_text().stdout.startswith("No hang or mismatch: 2 ranks made 8 calls")
