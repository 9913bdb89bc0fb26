"""The profiler interface, and its traps."""

import re

import pytest

from harness import (
    KILL_AT_STALL,
    PLUGIN,
    PROXY_TRACE,
    RINGSIDE,
    execute,
    first_finding,
    in_namespaces,
)

VERSIONS = range(1, 9)
KERNEL_EVENTS = 1 << 6


@pytest.mark.parametrize("version", VERSIONS)
def test_every_version_gives_calls_and_their_arguments(bench, version):
    job = f"""
        rank = fork_ranks(3)
        world = Communicator(load({version}), rank, 3)
        world.complete(2)
        world.complete(func="Send", root=(rank + 1) % 3)
        world.complete(func="Recv", root=(rank - 1) % 3)
        world.complete(func="Broadcast", count=9, datatype="ncclInt32", root=2 if rank == 1 else 0)
        world.close()
    """
    bench.run(bench.script(job))
    verdict = bench.why("--all")
    assert first_finding(verdict) == ("mismatch", [1])
    odd = verdict["findings"][0]["evidence"]["sides"][1]["call"]
    assert odd == {
        "communicator": {"id": "0xabc", "name": "dp", "size": 3},
        "number": 3,
        "function": "Broadcast",
        "count": 9,
        "datatype": "int32",
        "bytes": 36,
        "root": 2,
    }
    assert verdict["ranks"][0]["library"]["profiler_abi"] == version


@pytest.mark.parametrize("version", VERSIONS)
def test_every_version_gives_proxy_progress(bench, version):
    job = f"""
        rank = fork_ranks(2)
        world = Communicator(load({version}), rank, 2)
        call = world.get_stuck()
        world.transfer(call, 1 - rank, is_send=rank, stages=[4, 2, 1, 1] if rank else [4, 1, 1, 1])
        hang()
    """
    bench.run(bench.script(job), *KILL_AT_STALL)
    verdict = bench.why()
    assert first_finding(verdict) == ("link-stalled", [1])
    link = {
        "sender": 1,
        "receiver": 0,
        "channel": 0,
        "steps": 4,
        "ready": 2,
        "transmitted": 1,
        "received": 1,
    }
    assert verdict["findings"][0]["evidence"]["links"] == [link]


def test_the_first_version_shows_a_wrong_reduction(bench):
    bench.run(
        bench.script(
            "rank = fork_ranks(3); Communicator(load(1), rank, 3).complete(op=2 if rank == 2 else 0)"
        )
    )
    verdict = bench.why()
    assert first_finding(verdict) == ("mismatch", [2])
    assert [side["call"]["reduction"] for side in verdict["findings"][0]["evidence"]["sides"]] == [
        "sum",
        "max",
    ]


@pytest.mark.parametrize("library", [PLUGIN, PROXY_TRACE])
def test_it_needs_only_the_c_runtime_and_exports_only_its_interface(library):
    needed = re.findall(r"NEEDED.*\[(.*)\]", execute("readelf", "-d", library).stdout)
    assert needed
    assert all(re.match(r"(libc|libdl|libpthread|ld-linux.*)\.so", name) for name in needed), needed
    exported = {
        line.split()[-1]
        for line in execute("nm", "-D", "--defined-only", library).stdout.splitlines()
    }
    expected = {f"ncclProfiler_v{version}" for version in VERSIONS}
    expected |= {"ringside_internal_install_hooks"} if library == PLUGIN else set()
    assert exported == expected | {"ncclProfilerProxyTraceDump", "ringside_plugin_is_proxy_trace"}


def test_children_that_come_after_their_parents_slot_was_reused_change_nothing(bench):
    job = """
        rank = fork_ranks(2)
        world = Communicator(load(), rank, 2)
        first = world.enqueue()
        late_kernel = world.start_kernel(first)
        for _ in range(32767):
            world.run_kernel(world.launch(None))
        if rank == 0:
            world.get_stuck()
        else:
            world.enqueue()
            world.plugin.stop(late_kernel)
            world.run_kernel(first)
            world.transfer(first, 0, is_send=True, stages=[4] * 4)
        hang()
    """
    bench.run(bench.script(job), *KILL_AT_STALL)
    assert first_finding(bench.why()) == ("gpu-blocked", [1])


@pytest.mark.parametrize("pids_differ", [True, False])
def test_a_send_that_another_process_proxies_counts_for_its_own_rank(bench, pids_differ):
    job = f"""
        reader, writer = os.pipe()
        rank = fork_ranks(3)
        world = Communicator(load(), rank, 3)
        call = world.get_stuck()
        if rank == 0:
            os.write(writer, f"{{os.getpid()}} {{world.context}} {{call}}".encode())
        if rank == 1:
            pid, context, parent = map(int, os.read(reader, 100).split())
            pid = pid if {pids_differ} else os.getpid()
            world.transfer(parent, 2, is_send=True, stages=[3, 3, 1, 1], context=context, pid=pid, rank=0)
            # Pointers, as a process with another plugin would send.
            world.transfer(0x7F0012345678, 2, True, [1], context=0x7F0087654321, pid=pid + 1, rank=9)
        if rank == 2:
            world.transfer(call, 0, is_send=False, stages=[1] * 4)
        hang()
    """
    bench.run(bench.script(job), *KILL_AT_STALL)
    assert first_finding(bench.why()) == ("link-stalled", [0])


def test_replays_and_other_calls_are_matched_in_the_order_of_their_launch(bench):
    job = """
        rank = fork_ranks(2)
        world = Communicator(load(), rank, 2)
        captured, group = world.issue("AllGather", 64, captured=True)
        world.plugin.stop(group)
        def replay():
            world.run_kernel(world.launch(captured, "AllGather", 256, "ncclInt8"))
        for _ in range(3):
            # One host makes its next call before the GPU has reached the replay, the other after.
            if rank == 0:
                replay()
            issued, group = world.issue()
            world.plugin.stop(group)
            if rank == 1:
                replay()
            world.run_kernel(world.launch(issued))
        replay()
        world.close()
    """
    bench.run(bench.script(job))
    verdict = bench.why("--all")
    assert verdict["findings"] == []
    last = verdict["ranks"][0]["last_call"]
    assert (last["number"], last["count"], last["datatype"]) == (7, 64, "float32")


def test_replays_that_only_some_ranks_hear_of_accuse_nobody(bench):
    job = """
        rank = fork_ranks(3)
        world = Communicator(load(), rank, 3)
        captured, group = world.issue("AllGather", captured=True)
        world.plugin.stop(group)
        if rank == 0:
            world.launch(captured, "AllGather")
        world.complete()
        world.close()
    """
    bench.run(bench.script(job), "--kernel-events", "off")
    verdict = bench.why()
    assert verdict["findings"] == []
    assert any("not checked for mismatches" in note for note in verdict["notes"])


@pytest.mark.parametrize(("last_calls", "expected"), [(1, None), (0, ("absent", [1]))])
def test_calls_that_are_never_reported_as_launched_count_but_do_not_hang(
    bench, last_calls, expected
):
    job = f"""
        rank = fork_ranks(2)
        world = Communicator(load(6), rank, 2)
        for count in (1, {last_calls} if rank else 1):
            world.complete()
            for _ in range(count):
                world.plugin.stop(world.issue("Broadcast")[1])
        time.sleep(5)
        os._exit(0)
    """
    run = bench.start(bench.script(job), "--stall-after", "1")
    run.wait()
    assert ("no progress" in run.errors()) == (expected is not None)
    assert first_finding(bench.why()) == expected


def test_a_proxy_operation_that_never_begins_is_no_hang(bench):
    job = """
        world = Communicator(load(), fork_ranks(2), 2)
        call = world.enqueue()
        world.plugin.start(world.context, "ProxyOp", call, pid=os.getpid(), nSteps=4)
        world.run_kernel(call)
        time.sleep(2)
    """
    assert bench.run(bench.script(job), *KILL_AT_STALL).stderr == ""
    assert bench.why()["findings"] == []


@pytest.mark.parametrize(
    ("size", "call", "expected", "words"),
    [
        (2, "issue('Recv')", ("unmatched-p2p", [1]), "never posted Send #1 to rank 0"),
        (4, "issue('Recv')", ("unexplained", []), "where the library connects"),
        (4, "issue()", ("absent", [1, 2, 3]), "never called AllReduce #2"),
    ],
)
def test_a_call_that_is_stuck_connecting(bench, size, call, expected, words):
    job = f"""
        rank = fork_ranks({size})
        world = Communicator(load(), rank, {size})
        world.complete()
        if rank == 0:
            world.{call}
        hang()
    """
    assert words in bench.run(bench.script(job), *KILL_AT_STALL).stderr
    assert first_finding(bench.why()) == expected


@pytest.mark.parametrize("with_launched_sibling", [True, False])
def test_a_send_to_oneself_that_the_library_drops_is_no_hang(bench, with_launched_sibling):
    job = f"""
        rank = fork_ranks(2)
        world = Communicator(load(), rank, 2)
        world.complete()
        plugin = world.plugin
        if rank == 0:
            group = plugin.start(world.context, "GroupApi", None)
            functions = ["Send"] * (2 if {with_launched_sibling} else 1) + ["Recv"]
            arguments = dict(count=256, datatype="ncclFloat32")
            calls = [plugin.start(world.context, "P2pApi", group, func=func, **arguments) for func in functions]
            if {with_launched_sibling}:
                world.run_kernel(world.launch(calls[0], "Send", root=1))
            plugin.stop(group)
        elif {with_launched_sibling}:
            world.complete(func="Recv", root=0)
        time.sleep(2)
        world.close()
    """
    result = bench.run(bench.script(job), *KILL_AT_STALL)
    assert (result.returncode, result.stderr) == (0, "")


def test_an_old_library_that_tells_only_network_ranks_of_replays_accuses_nobody(bench):
    job = """
        rank = fork_ranks(4)
        world = Communicator(load(2), rank, 4)
        for _ in range(9 if rank < 2 else 2):
            call = world.enqueue()
            if rank < 2:
                world.transfer(call, 1 - rank, True, [4], steps=1)
        world.close()
    """
    bench.run(bench.script(job))
    assert bench.why()["findings"] == []


def test_a_group_that_is_never_ended(bench):
    job = """
        rank = fork_ranks(3)
        world = Communicator(load(), rank, 3)
        world.issue(ends_group=False) if rank == 2 else world.get_stuck()
        hang()
    """
    assert "never ended the group" in bench.run(bench.script(job), *KILL_AT_STALL).stderr
    assert first_finding(bench.why()) == ("absent", [2])


def test_it_survives_being_unloaded_between_communicators(bench):
    job = """
        import _ctypes
        rank = fork_ranks(2)
        for identifier in (1, 2):
            world = Communicator(load(), rank, 2, identifier)
            world.complete(2)
            world.close()
            _ctypes.dlclose(world.plugin.library._handle)
            assert len(os.listdir("/proc/self/task")) == 1
    """
    assert bench.run(bench.script(job)).stderr == ""
    assert "2 ranks made 8 calls on 2 communicators" in bench.why_text().stdout


def test_a_communicator_without_calls_is_not_counted(bench):
    job = """
        rank, plugin = fork_ranks(2), load()
        used, unused = (Communicator(plugin, rank, 2, identifier) for identifier in (1, 2))
        used.complete(4)
        used.close()
        unused.close()
    """
    bench.record(bench.script(job))
    assert "2 ranks made 8 calls on 1 communicator." in bench.why_text().stdout


def test_several_ranks_in_one_process_are_told_apart_across_communicators(bench):
    job = """
        import threading
        plugin = load()
        def drive(rank):
            world = Communicator(plugin, rank, 4, 1)
            pair = Communicator(plugin, rank % 2, 2, 2 + rank // 2)
            world.complete()
            if rank != 3:
                pair.get_stuck() if rank == 2 else pair.complete()
                world.enqueue() if rank == 2 else world.get_stuck()
            hang()
        for rank in (2, 0, 3, 1):
            threading.Thread(target=drive, args=(rank,)).start()
    """
    bench.run(bench.script(job), *KILL_AT_STALL, env={"RANK": 0})
    verdict = bench.why()
    assert first_finding(verdict) == ("absent", [3])
    assert verdict["findings"][0]["waiting"] == [0, 1, 2]


def test_a_forked_child_neither_ends_nor_writes_for_its_parent(bench):
    job = """
        rank = fork_ranks(2)
        world = Communicator(load(), rank, 2)
        world.complete(3)
        if os.fork() == 0:
            world.complete(5)
            world.close()
            sys.exit(7)
        assert os.wait()[1] == 7 << 8
        os.closerange(3, 1024)
        if rank == 0:
            world.get_stuck()
        hang()
    """
    result = bench.run(bench.script(job), *KILL_AT_STALL)
    assert "is alive; its last call was AllReduce #3" in result.stderr
    assert first_finding(bench.why()) == ("absent", [1])


MASK_JOB = "world = Communicator(load(), 0, 2); world.complete(); print(world.plugin.mask.value)"


@pytest.mark.parametrize(("setting", "wanted"), [("on", True), ("OFF", False)])
def test_kernel_events_can_be_switched(bench, setting, wanted):
    mask = int(bench.run(bench.script(MASK_JOB), "--kernel-events", setting).stdout)
    assert bool(mask & KERNEL_EVENTS) == wanted


@pytest.mark.parametrize("options", [[], ["--trace"]])
@pytest.mark.parametrize("version", [3, 5, 8])
def test_kernel_events_are_never_asked_for_by_default(bench, version, options):
    job = bench.script(MASK_JOB.replace("load()", f"load({version})"))
    mask = int(bench.run(job, "--kernel-events", "auto", *options).stdout)
    assert mask != 0
    assert mask & KERNEL_EVENTS == 0


def test_it_works_alone_live_and_after_sigkill(bench):
    alone = {"NCCL_PROFILER_PLUGIN": PLUGIN, "RINGSIDE_OUTPUT": bench.recording}
    job = bench.spawn(bench.script("train(fork_ranks(4), absent=2)"), env=alone)
    verdict = bench.wait_for_finding()
    assert first_finding(verdict) == ("absent", [2])
    assert verdict["running"]
    bench.kill(job)
    assert first_finding(bench.wait_for_finding()) == ("absent", [2])


def test_alone_it_maps_no_file_on_a_file_system_that_could_fail(bench):
    job = bench.script("""
        train(fork_ranks(2), 2)
        assert "/far/" not in open("/proc/self/maps").read()
    """)
    (bench.directory / "far").mkdir()
    steps = f"mount -t ramfs none far && {job[0]} {job[1]} && {RINGSIDE} why far/here && find far -type l"
    alone = {"NCCL_PROFILER_PLUGIN": PLUGIN, "RINGSIDE_OUTPUT": "far/here"}
    result = execute(*in_namespaces("--mount"), "sh", "-c", steps, env=alone, cwd=bench.directory)
    assert (result.stdout, result.stderr) == (
        "No hang or mismatch: 2 ranks made 8 calls on 1 communicator.\n",
        "",
    )


@pytest.mark.parametrize("limit", ["ulimit -f 100", "export RINGSIDE_OUTPUT=/proc/nowhere"])
def test_without_a_ring_the_job_goes_on(bench, limit):
    job = bench.script("train(0, 1); print('done')")
    result = execute(
        "sh",
        "-c",
        f'{limit}; exec "$@"',
        "-",
        *job,
        env={"NCCL_PROFILER_PLUGIN": PLUGIN},
        cwd=bench.directory,
    )
    assert (result.returncode, result.stdout) == (0, "done\n")
    assert "is not recorded" in result.stderr
