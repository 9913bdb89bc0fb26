"""torch.distributed on real PyTorch: what is recorded, and that the job is left as it is."""

import re
import sys

from harness import BUILD, ROOT, execute, first_finding, succeed
from torch_jobs import KILL, LOOPBACK, on_each_release, on_newest, run_ranks, script


@on_each_release
def test_every_kind_of_call_is_recorded_with_its_arguments(bench, python):
    source = """
        ones = torch.ones
        dist.all_reduce(ones(5, dtype=torch.bfloat16), dist.ReduceOp.MAX)
        dist.broadcast(ones(6, dtype=torch.float64), 1)
        dist.reduce(ones(7), 1, dist.ReduceOp.PRODUCT)
        dist.all_gather([ones(8), ones(8)], ones(8))
        dist.all_gather_into_tensor(ones(18), ones(9))
        dist.gather(ones(3), [ones(3), ones(3)] if rank == 1 else None, 1)
        dist.scatter(ones(4), [ones(4), ones(4)] if rank == 0 else None, 0)
        dist.reduce_scatter_tensor(ones(2), ones(4))
        dist.all_to_all_single(ones(3 + rank, 2), ones(3 + rank, 2), [1, 2 + rank] if rank == 0 else [2, 2], [1, 2] if rank == 0 else [2, 2])
        dist.barrier()
        dist.monitored_barrier()
        dist.send(ones(10), 1, tag=7) if rank == 0 else dist.recv(ones(10), tag=7)
        dist.broadcast_object_list([None], 0)
        destroy()
    """
    result = run_ranks(bench, python, source, ranks=2)
    assert result.returncode == 0, result.stderr
    assert "ringside" not in result.stderr
    assert first_finding(bench.why()) is None
    calls = bench.query(
        "SELECT function, count, type, peer, reduction, tag, site FROM calls"
        " WHERE rank = 1 AND state = 'ended' AND communicator_name = 'default_pg' ORDER BY issued_ns"
    )
    assert [call[:6] for call in calls[:-1]] == [
        ("AllReduce", 5, "bfloat16", None, "max", None),
        ("Broadcast", 6, "float64", 1, None, None),
        ("Reduce", 7, "float32", 1, "product", None),
        ("AllGather", 8, "float32", None, None, None),
        ("AllGather", 9, "float32", None, None, None),
        ("Gather", 3, "float32", 1, None, None),
        ("Scatter", 4, "float32", 0, None, None),
        ("ReduceScatter", 2, "float32", None, "sum", None),
        ("AllToAll", 16, "bytes", None, None, None),
        ("Barrier", 0, "bytes", None, None, None),
        ("MonitoredBarrier", 0, "bytes", None, None, None),
        ("Recv", 10, "float32", 0, None, 7),
        ("Broadcast", 1, "int64", 0, None, None),
    ]
    assert [call[6] for call in calls] == [f"<module> (job.py:{n})" for n in (*range(4, 17), 16)]


@on_each_release
def test_errors_reach_the_program_as_they_are_and_it_may_go_on(bench, python):
    source = """
        store = dist.distributed_c10d._get_default_store()
        for attempt in (
            lambda: store.wait(["never"], timedelta(seconds=0.05)),
            lambda: dist.group.WORLD.allreduce([]),
            lambda: dist.TCPStore("127.0.0.1", free_port(), 2, True, timedelta(seconds=0.05)),
        ):
            try:
                attempt()
            except Exception as error:
                say(type(error).__name__)
        all_reduce()
        destroy()
    """
    result = run_ranks(bench, python, source, ranks=2)
    bare = execute(python, bench.directory / "job.py", env=LOOPBACK)
    assert (result.returncode, bare.returncode) == (0, 0), result.stderr
    assert sorted(result.stdout.split()) == sorted(bare.stdout.split())
    assert len(result.stdout.split()) == 6
    assert first_finding(bench.why()) is None


@on_each_release
def test_the_decorators_for_tracing_break_no_graph(bench, python, prefix):
    source = """
        import ringside
        double = ringside.trace(lambda x: 2 * x)
        negate = ringside.untraced(lambda x: -x)
        step = torch.compile(lambda x: negate(double(x)), backend="eager", fullgraph=True)
        print(step(torch.ones(1)).item())
    """
    env = {"PYTHONPATH": f"{prefix}/lib/python3/dist-packages:{ROOT}/tools:{ROOT}/tests/system"}
    assert bench.record(script(bench, python, source), env=env) == "-2.0\n"


@on_each_release
def test_torch_compile_sees_no_graph_break_and_compiles_once(bench, python):
    source = """
        graphs = []
        def backend(graph, inputs):
            graphs.append(graph)
            return graph
        @torch.compile(backend=backend, fullgraph=True)
        def step(batch):
            dist.all_reduce(batch)
            return batch.sum()
        for batch in torch.utils.data.DataLoader([torch.ones(4)] * 5):
            assert step(batch) == 8
        say(len(graphs))
        destroy()
    """
    job = script(bench, python, source, "import torch._dynamo; rank = start_ranks(2)")
    result = bench.run(job, env=LOOPBACK)
    assert (result.returncode, result.stdout) == (0, "1\n1\n"), result.stderr
    assert bench.query("SELECT count(*) FROM calls WHERE function = 'AllReduce'") == [(10,)]


@on_newest
def test_torchrun_itself_and_threads_that_wait_on_the_store_are_no_hang(bench, python):
    source = """
        import threading
        dist.init_process_group("gloo")
        store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
        threading.Thread(target=store.wait, args=(["abort"],)).start()
        all_reduce()
        time.sleep(3.5)
        dist.distributed_c10d._get_default_store().set("unused", "")
        dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])).set("abort", "")
        destroy()
    """
    _, job = script(bench, python, source)
    launcher = [python, "-m", "torch.distributed.run", "--nnodes=1", "--nproc-per-node=2"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    result = bench.run([*launcher, *rendezvous, job], *KILL, env=LOOPBACK)
    assert result.returncode == 0, result.stderr
    assert bench.why_text().stdout.startswith("No hang or mismatch: 2 ranks made 2 calls on 1 comm")


@on_newest
def test_groups_of_the_same_name_on_two_stores_are_kept_apart(bench, python):
    source = """
        ports = [free_port(), free_port()]
        rank = fork_ranks(4)
        address = f"tcp://127.0.0.1:{ports[rank // 2]}"
        dist.init_process_group("gloo", init_method=address, rank=rank % 2, world_size=2)
        all_reduce(1 + rank // 2)
    """
    assert bench.run(script(bench, python, source), env=LOOPBACK).returncode == 0
    assert first_finding(bench.why()) is None
    groups = bench.query("SELECT count, count(DISTINCT communicator) FROM calls GROUP BY count")
    assert groups == [(1, 1), (2, 1)]


@on_each_release
def test_a_profiler_may_replace_and_restore_a_loaders_method(bench, python):
    source = """
        kind = torch.utils.data.dataloader._BaseDataLoaderIter
        original = kind.__next__
        kind.__next__ = lambda self: original(self) + 1
        assert [int(each) for each in torch.utils.data.DataLoader([1, 2])] == [2, 3]
        kind.__next__ = original
        assert [int(each) for each in torch.utils.data.DataLoader([1, 2])] == [1, 2]
    """
    result = run_ranks(bench, python, source, ranks=2)
    assert result.returncode == 0, result.stderr


@on_newest
def test_an_exception_passes_a_deep_stack_and_is_counted_once(bench, python):
    source = """
        sys.setrecursionlimit(200_000)
        def descend(depth):
            return descend(depth - 1) if depth else {}["label"]
        all_reduce()
        try:
            descend(100_000 * rank) if rank else None
        except KeyError:
            dist.monitored_barrier()
        dist.barrier()
    """
    run_ranks(bench, python, source, *KILL, ranks=2)
    exception = bench.why()["findings"][0]["evidence"]["ranks"][1]["exception"]
    assert (exception["message"], exception["count"], exception["line"]) == ("label", 1, 5)


def test_catching_the_jobs_exceptions_needs_only_an_old_cxx_runtime():
    needs = succeed("readelf", "--version-info", BUILD / "lib/libringside-catch.so")
    versions = set(re.findall(r"Name: ((?:CXXABI|GLIBCXX)_\S+)", needs))
    assert versions == {"CXXABI_1.3", "CXXABI_1.3.3", "GLIBCXX_3.4"}


def test_a_release_that_is_not_known_is_left_alone_and_that_is_said(bench):
    library = BUILD / "lib/libstandin-future-torch.so"
    result = bench.run([sys.executable, "-c", f"import ctypes; ctypes.CDLL('{library}'); print(1)"])
    assert (result.returncode, result.stdout) == (0, "1\n")
    [line] = result.stderr.splitlines()
    assert line.startswith(
        f"ringside: torch.distributed is not recorded: {library} is of a release"
    )
