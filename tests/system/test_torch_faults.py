"""The verdicts on PyTorch jobs with a planted fault."""

import re

import pytest

from harness import first_finding
from torch_jobs import KILL, LOOPBACK, on_each_release, on_newest, run_ranks, script


def verdict_of(bench):
    return first_finding(bench.why()), bench.why_text().stdout


@on_newest
def test_a_verdict_has_the_users_names_for_the_group_the_step_and_the_line(bench, python):
    source = """
        from torch.distributed.device_mesh import init_device_mesh
        mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
        for step in range(5):
            if (rank, step) == (3, 2):
                open(dead_file())
            all_reduce(group=mesh.get_group("tp"))
            dist.barrier(mesh.get_group("dp"))
    """
    run_ranks(bench, python, source, *KILL, ranks=4)
    finding, text = verdict_of(bench)
    assert finding == ("absent", [3])
    assert 'never called AllReduce #3 on communicator "mesh_tp"' in text
    assert "it had reached step 2" in text
    assert re.search(rf"blocked +opening {bench.directory}/shard-\d+ \(\S+ \S+ at /", text)


MISMATCHES = {
    "function": ("dist.barrier()", "dist.monitored_barrier()", "the function of Barrier #2"),
    "count": ("all_reduce(4)", "all_reduce(5)", "the count of AllReduce #2"),
    "reduction": ("all_reduce()", "all_reduce(op=dist.ReduceOp.MIN)", "the reduction"),
    "root": ("dist.broadcast(torch.ones(1), 0)", "dist.broadcast(torch.ones(1), 2)", "the root"),
    "splits": (
        "dist.all_to_all_single(torch.ones(6), torch.ones(6))",
        "dist.all_to_all_single(torch.ones(3), torch.ones(3))",
        "on the splits of AllToAll #2",
    ),
}


@on_newest
@pytest.mark.parametrize("difference", MISMATCHES)
def test_a_rank_that_makes_another_call_is_named(bench, python, difference):
    usual, odd, words = MISMATCHES[difference]
    run_ranks(bench, python, f"all_reduce()\n{odd} if rank == 1 else {usual}", *KILL)
    finding, text = verdict_of(bench)
    assert finding == ("mismatch", [1]) and words in text, text


@on_each_release
def test_a_pair_that_disagrees_on_a_split_is_named_although_the_job_ends_well(bench, python):
    source = """
        sent = [2, 2, 1] if rank == 1 else [2, 2, 2]
        dist.all_to_all_single(torch.ones(6), torch.ones(sum(sent)), [2, 2, 2], sent)
        dist.barrier()
    """
    assert run_ranks(bench, python, source).returncode == 0
    finding, text = verdict_of(bench)
    assert finding == ("mismatch", [1, 2])
    assert re.search(r"rank 1 \(.*\) sends 4 B less than rank 2 ", text)


@on_newest
def test_a_mismatch_shows_the_users_line_however_deep_the_framework_calls(bench, python):
    source = """
        from torch.distributed.fsdp import fully_shard
        def nest(depth):
            return torch.nn.Sequential(nest(depth - 1)) if depth else torch.nn.Linear(4, 4)
        model = nest(4)
        fully_shard(model[0][0][0][0], mesh=dist.init_device_mesh("cpu", (3,)))
        if rank == 1:
            dist.barrier()
        model(torch.ones(4))
    """
    run_ranks(bench, python, source, *KILL)
    finding, text = verdict_of(bench)
    assert finding == ("mismatch", [1])
    assert re.search(
        r"ranks 0, 2: AllGather .*\(job.py:10\)\n.*rank 1: Barrier.*\(job.py:9\)", text
    )


@on_newest
def test_a_cycle_through_gloo_and_nccl_is_one_deadlock(bench, python):
    source = """
        from fake_api import Api
        api = Api(5)
        world = api.join(rank)
        api.all_reduce(world)
        if rank != 2:
            dist.barrier()
        api.hang_in("ncclAllReduce")
        api.all_reduce(world)
    """
    run_ranks(bench, python, source, *KILL, ranks=4)
    [finding] = bench.why()["findings"]
    assert (finding["kind"], finding["culprits"]) == ("deadlock", [2])


@on_each_release
def test_ranks_that_both_receive_first_are_a_deadlock(bench, python):
    run_ranks(bench, python, "dist.recv(torch.ones(1), 1 - rank)", *KILL, ranks=2)
    assert first_finding(bench.why()) == ("deadlock", [0, 1])


@on_each_release
@pytest.mark.parametrize("store", ["tcp", "file"])
def test_a_wait_on_the_store_leads_to_the_rank_that_is_in_no_call(bench, python, store):
    source = f"""
        rank = fork_ranks(3)
        address = "env://" if "{store}" == "tcp" else f"file://{{os.getcwd()}}/store"
        dist.init_process_group("gloo", address, rank=rank, world_size=3)
        if rank == 1:
            stay_away()
        dist.distributed_c10d._get_default_store().wait(["saved", "listed"])
    """
    bench.run(script(bench, python, source), *KILL, env=LOOPBACK)
    finding, text = verdict_of(bench)
    assert finding == ("absent", [1]) and "in Store.wait for saved, listed\n" in text, text


@on_each_release
@pytest.mark.parametrize("has_joined", [True, False])
def test_the_store_is_watched_on_a_back_end_that_connects_late(bench, python, has_joined):
    source = f"""
        from torch.testing._internal.distributed import fake_pg
        rank = fork_ranks(3)
        if rank == 1:
            server = dist.TCPStore("127.0.0.1", int(os.environ["MASTER_PORT"]), is_master=True)
        # As under torchrun, the store is there already, and does not wait for all ranks.
        os.environ.update(TORCHELASTIC_USE_AGENT_STORE="True", TORCHELASTIC_RESTART_COUNT="0")
        if rank == 0 and not {has_joined}:
            os.execvp("sleep", ["sleep", "600"])
        is_extended = fake_pg._create_fake_pg.__code__.co_argcount == 2
        dist.Backend.register_backend("lazy", fake_pg._create_fake_pg, is_extended, ["cpu"])
        dist.init_process_group("lazy")
        if rank == 0:
            stay_away()
        dist.distributed_c10d._get_default_store().get("id")
    """
    bench.run(script(bench, python, source), *KILL, env=LOOPBACK)
    assert first_finding(bench.why()) == ("absent", [0])


@on_newest
def test_ranks_that_all_wait_on_the_store_are_stuck(bench, python):
    source = "dist.distributed_c10d._get_default_store().get(f'from-{1 - rank}')"
    run_ranks(bench, python, source, *KILL, ranks=2)
    assert first_finding(bench.why()) == ("stuck", [0, 1])


@on_each_release
def test_a_rank_that_does_not_come_to_the_rendezvous_is_named(bench, python):
    source = """
        rank = fork_ranks(3)
        if rank == 2:
            os.execvp("sleep", ["sleep", "600"])
        dist.init_process_group("gloo")
    """
    bench.run(script(bench, python, source), *KILL, env=LOOPBACK)
    finding, text = verdict_of(bench)
    assert finding == ("init", [2]) and "never joined init_process_group of 3 ranks" in text


@on_newest
def test_a_process_that_gets_its_rank_by_an_exec_of_the_same_program_is_named(bench, python):
    source = """
        import sys
        rank = fork_ranks(3)
        if rank == 2:
            # Meanwhile the agent sees this process with the variables of its parent.
            time.sleep(1.2)
            os.execv(sys.executable, [sys.executable, "-c", "import time; time.sleep(600)"])
        dist.init_process_group("gloo")
    """
    bench.run(script(bench, python, source), *KILL, env=LOOPBACK)
    finding, text = verdict_of(bench)
    assert finding == ("init", [2]) and re.search(r"rank 2 \(\S+, pid \d+\) never joined", text), (
        text
    )


@on_each_release
@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        ("os.kill(os.getpid(), 9)", "dead", "while others needed it for AllReduce #2"),
        ("{}['label']", "dead", "raised    KeyError: 'label', at <module> (job.py:5)"),
        ("destroy(); time.sleep(2)", "left", 'closed communicator "default_pg"'),
    ],
)
def test_a_rank_that_goes_comes_before_the_errors_that_it_causes(bench, python, fault, kind, words):
    source = f"""
        all_reduce()
        if rank == 1:
            {fault}
        else:
            all_reduce()
    """
    run_ranks(bench, python, source)
    finding, text = verdict_of(bench)
    assert finding == (kind, [1]) and words in text.split("\n\n")[0], text


@on_newest
def test_a_call_that_fails_alike_on_all_ranks_is_an_error(bench, python):
    run_ranks(bench, python, "dist.broadcast(torch.ones(1, dtype=torch.int16), 0)")
    finding, text = verdict_of(bench)
    assert finding == ("error", [0, 1, 2]) and "gave Invalid scalar type" in text, text


@on_each_release
def test_an_error_that_was_swallowed_is_shown_with_the_mismatch_that_it_caused(bench, python):
    source = """
        for step in range(4):
            try:
                torch.empty(1 << 60 if (rank, step) == (1, 2) else 1, dtype=torch.uint8)
            except RuntimeError:
                continue
            all_reduce()
        dist.barrier()
    """
    run_ranks(bench, python, source, *KILL)
    finding, text = verdict_of(bench)
    assert finding == ("mismatch", [1])
    assert re.search(r"caught +RuntimeError: .*can't allocate memory.*\(job.py:5\)", text), text


@on_each_release
@pytest.mark.parametrize(("stuck", "finding"), [((1,), "absent"), ((0, 1), "stuck")])
def test_a_wait_for_data_is_followed_into_the_worker(bench, python, stuck, finding):
    source = f"""
        class Shards:
            def __len__(self):
                return 100
            def __getitem__(self, index):
                return open(dead_file()) if index == 3 and rank in {stuck} else index
        for batch in torch.utils.data.DataLoader(Shards(), num_workers=2):
            all_reduce()
    """
    run_ranks(bench, python, source, *KILL, ranks=2)
    verdict = bench.why()
    assert first_finding(verdict) == (finding, list(stuck))
    [worker] = verdict["findings"][0]["evidence"]["ranks"][0]["waits_for"]
    assert worker["role"] == "its DataLoader worker"
    assert (worker["stack"][1]["file"], worker["stack"][1]["line"]) == (
        f"{bench.directory}/job.py",
        7,
    )
    assert worker["blocked"].startswith(f"opening {bench.directory}/shard-{worker['pid']} (")


@on_newest
@pytest.mark.parametrize(
    "work", ["torch.ones(300, 300) @ torch.ones(300, 300)", "save()", "save_beside()"]
)
def test_a_rank_that_evaluates_or_saves_while_the_others_wait_is_not_killed(bench, python, work):
    source = f"""
        from concurrent.futures import ThreadPoolExecutor
        def save_beside(pool=ThreadPoolExecutor(1), weights=torch.ones(1 << 18)):
            [pool.submit(torch.save, weights, "checkpoint") for _ in range(100)][-1].result()
        def save():
            torch.save(torch.ones(1 << 18), "checkpoint")
            time.sleep(0.02)
        all_reduce()
        began = time.monotonic()
        while rank == 0 and time.monotonic() < began + 6:
            {work}
        dist.barrier()
    """
    result = run_ranks(bench, python, source, *KILL, ranks=2)
    assert result.returncode == 0 and "ringside" not in result.stderr, result.stderr


OTHERS_TIME_OUT = """
    all_reduce()
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=1))
    if rank != 1:
        try:
            all_reduce()
        finally:
            os._exit(1)
"""
KILL_LATER = ("--stall-after", "4", "--on-stall", "kill")


@on_newest
def test_a_culprit_that_outlives_the_others_timeout_is_reported_and_killed(bench, python):
    result = run_ranks(bench, python, OTHERS_TIME_OUT + "    open(dead_file())", *KILL_LATER)
    assert re.search(r"HANG +rank 1 .* never called AllReduce #2", result.stderr), result.stderr
    assert "ending the job" in result.stderr
    assert first_finding(bench.why()) == ("absent", [1])


@on_newest
def test_a_rank_that_works_on_after_the_others_timeout_is_not_killed(bench, python):
    source = """
    until = time.monotonic() + 11
    while time.monotonic() < until:
        sum(range(100_000))
        time.sleep(0.005)
    say("saved")
    """
    result = run_ranks(bench, python, OTHERS_TIME_OUT + source, *KILL_LATER)
    assert "saved" in result.stdout and "ending the job" not in result.stderr, result.stderr
