"""What only the API of NCCL and RCCL shows, and libraries that have no plugin."""

import pytest

from api_jobs import NO_PLUGIN, launch
from harness import BUILD, KILL_AT_STALL, execute, first_finding

LIBRARIES = pytest.mark.parametrize("version", [NO_PLUGIN, 3, 4, 5])


def lines_of(call):
    return [frame["line"] for frame in call["site"] if "/job" in frame["file"]]


@LIBRARIES
def test_a_call_that_both_sources_see_is_one_call(bench, version):
    source = """
        world = api.join(rank)
        for _ in range(5):
            api.all_reduce(world)
        api.ncclCommDestroy(world)
    """
    bench.record(launch(bench, source, version))
    assert bench.why_text().stdout.startswith(
        "No hang or mismatch: 4 ranks made 20 calls on 1 comm"
    )


def test_arguments_and_results_pass_through_a_library_that_is_loaded_locally(bench):
    source = """
        world = api.join(0, 2, identifier=77)
        assert api.seen == [("ncclCommInitRank", [world.value, 2, 77, 0, 0, 0, 0, 0, 0])]
        api.fail_in("ncclReduce", IN_PROGRESS)
        assert api.ncclReduce(11, 12, 2**40, 7, 3, 0, world, 18) == IN_PROGRESS
        assert api.seen[-1][1] == [11, 12, 2**40, 7, 3, 0, world.value, 18, 0]
        assert api.client.sum_gradients(world) == 100
        print("done")
    """
    assert bench.record(launch(bench, source, NO_PLUGIN, ranks=1)) == "done\n"
    assert bench.why("--all")["ranks"][0]["last_call"]["number"] == 2


def test_a_program_sees_the_same_names_as_without_ringside(bench):
    job = bench.script("""
        names = ["ncclAllReduce", "ncclAlltoAll", "ncclCommGrow", "MPI_Init", "PMPI_Init", "MPI_Send_c"]
        for library in (None, os.environ["BUILD_DIRECTORY"] + "/lib/libstandin-api.so", None):
            loaded = ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
            print([name for name in names if hasattr(loaded, name)])
    """)
    assert bench.record(job) == execute(*job).stdout == "[]\n" + "['ncclAllReduce']\n" * 2


def test_a_hook_reads_no_more_of_the_stack_than_its_function(bench):
    assert (
        bench.record([BUILD / "bin/standin-coroutine"]) == "ncclGroupStart is hooked, and gave 0\n"
    )


def test_a_library_is_hooked_again_when_it_is_loaded_again(bench):
    job = bench.script("""
        import _ctypes
        for _ in range(6):
            library = ctypes.CDLL(os.environ["BUILD_DIRECTORY"] + "/lib/libstandin-api.so")
            found = (ctypes.c_char_p * 4)()
            ctypes.CDLL(None).dladdr(library.ncclAllReduce, found)
            print(os.path.basename(found[0]).decode(), end=" ")
            _ctypes.dlclose(library._handle)
    """)
    assert bench.record(job) == "libringside-nccl.so " * 6


def test_the_preloaded_library_can_be_loaded_by_any_c_library():
    described = execute(
        "readelf", "--version-info", "--dynamic", BUILD / "lib/libringside-hooks.so"
    )
    assert "libdl.so.2" in described.stdout
    assert "GLIBC" not in described.stdout


def test_nothing_is_preloaded_without_the_categories(bench):
    assert bench.record(["sh", "-c", "echo $LD_PRELOAD"], "--without", "api,mpi") == "\n"


@LIBRARIES
def test_a_mismatched_reduction_has_the_site_of_each_side(bench, version):
    source = """
        world = api.join(rank)
        api.all_reduce(world)
        if rank == 1:
            api.all_reduce(world, MAX)
        else:
            api.all_reduce(world)
        api.ncclCommDestroy(world)
    """
    bench.run(launch(bench, source, version))
    verdict = bench.why()
    assert first_finding(verdict) == ("mismatch", [1])
    calls = [side["call"] for side in verdict["findings"][0]["evidence"]["sides"]]
    assert [(call["reduction"], lines_of(call)) for call in calls] == [("sum", [9]), ("max", [7])]
    assert "on the reduction of AllReduce #2" in bench.why_text().stdout


def test_a_mismatched_reduction_is_found_long_after(bench):
    source = """
        world = api.join(rank)
        for step in range(1, 1500):
            api.all_reduce(world, MAX if (rank, step) == (3, 9) else SUM)
        api.ncclCommDestroy(world)
    """
    bench.run(launch(bench, source, NO_PLUGIN))
    verdict = bench.why()
    assert first_finding(verdict) == ("mismatch", [3])
    assert "on the reduction of AllReduce #9" in verdict["findings"][0]["summary"]


@pytest.mark.parametrize("count", [256, 512])
def test_a_rank_without_hooks_disagrees_only_if_it_does(bench, count):
    source = f"""
        world = Communicator(api.plugin, rank, 4, identifier=1) if rank == 2 else api.join(rank)
        for step in range(1500):
            if rank == 2:
                world.complete(count={count} if step == 5 else 256)
            else:
                api.all_reduce(world, MAX)
        world.close() if rank == 2 else api.ncclCommDestroy(world)
    """
    bench.run(launch(bench, source))
    assert first_finding(bench.why()) == (None if count == 256 else ("mismatch", [2]))


@LIBRARIES
def test_a_call_that_the_plugin_never_reports_counts_like_any_other(bench, version):
    source = """
        world = api.join(rank)
        api.all_reduce(world)
        if rank != 2:
            api.ncclAllGather(0, 0, 256, FLOAT32, world, 0)
        hang()
    """
    bench.run(launch(bench, source, version), "--stall-after", "2", "--on-stall", "kill")
    verdict = bench.why()
    assert first_finding(verdict) == ("absent", [2])
    assert "never called AllGather #2" in verdict["findings"][0]["summary"]


def test_a_library_without_a_plugin_has_its_hangs_explained(bench):
    source = """
        world = api.join(rank)
        half = api.split(world, rank)
        api.all_reduce(world)
        if rank != 3:
            api.all_reduce(half)
        hang()
    """
    bench.run(launch(bench, source, NO_PLUGIN), *KILL_AT_STALL)
    verdict = bench.why()
    assert (first_finding(verdict), verdict["findings"][0]["waiting"]) == (("absent", [3]), [1])


@pytest.mark.parametrize("grouped", [False, True])
def test_a_rank_that_never_joins_is_named_with_its_stack(bench, grouped):
    source = f"""
        def load_dataset():
            hang()
        if rank == 2:
            load_dataset()
        api.hang_in("ncclGroupEnd" if {grouped} else "ncclCommInitRank")
        if {grouped}:
            api.ncclGroupStart()
        world = api.join(rank)
        api.ncclGroupEnd()
    """
    result = bench.run(launch(bench, source, NO_PLUGIN), "--stall-after", "2", "--on-stall", "kill")
    assert "never joined ncclCommInitRank of 4 ranks" in result.stderr
    verdict = bench.why()
    [finding] = verdict["findings"]
    assert (first_finding(verdict), finding["waiting"]) == (("init", [2]), [0, 1, 3])
    assert "load_dataset" in [
        frame["function"] for frame in finding["evidence"]["ranks"][0]["stack"]
    ]
    assert lines_of(finding["evidence"]["call"]) == [11]


def test_a_grouped_creation_keeps_no_pointer_to_the_programs_variable(bench):
    source = """
        api.ncclGroupStart()
        created = api.join(rank)
        world, created.value = created.value, 8
        api.ncclGroupEnd()
        api.all_reduce(world)
        api.ncclCommDestroy(world)
    """
    bench.record(launch(bench, source, NO_PLUGIN))
    assert "4 ranks made 4 calls" in bench.why_text().stdout


def test_a_nonblocking_split_lasts_although_it_reports_success(bench):
    source = """
        world, child = api.join(rank), ctypes.c_void_p()
        if rank != 1:
            api.instead["ncclCommSplit"] = lambda: setattr(child, "value", None) or 0
            api.ncclCommSplit(world, 0, 0, ctypes.byref(child), 0)
        hang()
    """
    bench.run(launch(bench, source), "--stall-after", "2", "--on-stall", "kill")
    assert first_finding(bench.why()) == ("init", [1])


def test_a_rank_that_was_never_started_is_named(bench):
    source = """
        os.environ["WORLD_SIZE"] = "4"
        api.hang_in("ncclCommInitRank")
        api.join(rank)
    """
    bench.run(launch(bench, source, ranks=3), *KILL_AT_STALL)
    assert first_finding(bench.why()) == ("init", [3])


def test_a_rank_that_ends_before_it_joins_is_named(bench):
    source = """
        if rank == 1:
            time.sleep(1)
            sys.exit(3)
        api.hang_in("ncclCommInitRank")
        api.join(rank)
    """
    bench.run(launch(bench, source), "--stall-after", "3", "--on-stall", "kill")
    assert first_finding(bench.why()) == ("init", [1])


def test_a_group_of_a_few_ranks_does_not_take_its_numbers_for_world_ranks(bench):
    source = """
        if rank == 0:
            api.hang_in("ncclCommInitRank")
            api.join(0, size=2)
        hang()
    """
    bench.run(launch(bench, source), *KILL_AT_STALL)
    assert first_finding(bench.why()) == ("init", [])


def test_a_split_that_one_rank_skips(bench):
    source = """
        world = api.join(rank)
        if rank != 1:
            api.hang_in("ncclCommSplit")
            api.split(world, rank)
        hang()
    """
    bench.run(launch(bench, source), "--stall-after", "2", "--on-stall", "kill")
    verdict = bench.why()
    assert first_finding(verdict) == ("init", [1])
    assert "ncclCommSplit" in verdict["findings"][0]["summary"]


def test_a_slow_creation_that_all_have_joined_is_left_alone(bench):
    source = """
        api.instead["ncclCommInitRank"] = lambda: time.sleep(7) or 0
        api.ncclCommDestroy(api.join(rank))
    """
    bench.record(launch(bench, source, NO_PLUGIN), "--stall-after", "3", "--on-stall", "kill")
    assert first_finding(bench.why()) is None


def test_a_rank_whose_creation_fails_is_named_while_the_others_wait(bench):
    source = """
        api.instead["ncclCommInitRank"] = (lambda: INVALID_USAGE) if rank == 1 else hang
        api.join(rank)
        hang()
    """
    bench.run(launch(bench, source), "--stall-after", "3", "--on-stall", "kill")
    assert first_finding(bench.why()) == ("init", [1])


@pytest.mark.parametrize("absent", [None, 3])
def test_a_nonblocking_creation_lasts_until_it_is_polled_to_its_end(bench, absent):
    source = f"""
        if rank == {absent}:
            hang()
        api.fail_in("ncclCommInitRank", IN_PROGRESS)
        world = api.join(rank)
        while {absent}:
            api.fail_in("ncclCommGetAsyncError", IN_PROGRESS)
            api.poll(world)
            time.sleep(0.05)
        api.poll(world)
        api.all_reduce(world)
        api.ncclCommDestroy(world)
    """
    bench.run(launch(bench, source, NO_PLUGIN), "--stall-after", "3", "--on-stall", "kill")
    assert first_finding(bench.why()) == (absent and ("init", [absent]))
    assert absent or "made 4 calls" in bench.why_text().stdout


def test_an_error_that_ends_the_job_is_its_verdict(bench):
    source = """
        api.fail_in("ncclCommInitRank", INVALID_USAGE)
        api.join(rank)
        time.sleep(2)
        sys.exit(api.result)
    """
    bench.run(launch(bench, source))
    verdict = bench.why()
    assert first_finding(verdict) == ("error", [0, 1, 2, 3])
    assert "gave ncclInvalidUsage: the last warning" in verdict["findings"][0]["summary"]


def test_an_error_that_was_ignored_is_shown_with_the_hang_that_it_causes(bench):
    source = """
        world = api.join(rank)
        if rank == 2:
            api.fail_in("ncclAllReduce", INVALID_ARGUMENT)
        api.all_reduce(world)
        hang()
    """
    bench.run(launch(bench, source), "--stall-after", "2", "--on-stall", "kill")
    verdict = bench.why()
    assert first_finding(verdict) == ("absent", [2])
    error = verdict["findings"][0]["evidence"]["ranks"][0]["error"]
    assert (error["function"], error["result"], lines_of(error)) == ("ncclAllReduce", 4, [7])


def test_an_error_that_the_job_gets_over_is_only_noted(bench):
    source = """
        world = api.join(rank)
        for _ in range(300):
            api.fail_in("ncclCommGetAsyncError", REMOTE_ERROR if rank == 1 else 0)
            api.poll(world)
        api.all_reduce(world)
        api.ncclCommDestroy(world)
    """
    bench.record(launch(bench, source))
    verdict = bench.why()
    assert verdict["findings"] == []
    assert verdict["notes"][0].startswith("rank 1 had an error: ncclCommGetAsyncError at ")


@pytest.mark.parametrize("version", [3, 4, 5])
def test_network_traffic_belongs_to_the_hooked_call(bench, version):
    source = """
        world = api.join(rank, 2)
        communicator = api.communicators[world.value]
        def exchange():
            communicator.transfer(communicator.enqueue(), 1 - rank, True, stages=[4], steps=1)
            return 0
        for _ in range(2):
            api.instead["ncclAllReduce"] = exchange
            api.all_reduce(world)
        api.ncclCommDestroy(world)
    """
    bench.record(launch(bench, source, version, ranks=2), "--trace")
    assert bench.query("SELECT position FROM proxy_operations WHERE rank = 0") == [(1,), (2,)]
