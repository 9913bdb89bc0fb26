"""GPU activity, on real CUPTI."""

import importlib.util
import json
import re
import shutil
import socket
import sys
import textwrap

import pytest

from harness import BUILD, ROOT, execute

FORK_EXAMPLE = BUILD / "bin/ringside-example-gpu-fork"
HAS_GPU = bool(shutil.which("nvidia-smi") and execute("nvidia-smi", "-L").returncode == 0)
pytestmark = pytest.mark.skipif(not HAS_GPU, reason="needs an NVIDIA GPU")


def needs(module):
    return pytest.mark.skipif(not importlib.util.find_spec(module), reason=f"needs {module}")


def python(source):
    return [sys.executable, "-c", textwrap.dedent(source)]


@pytest.mark.skipif(not FORK_EXAMPLE.exists(), reason="the example needs CUDA or HIP to build")
def test_the_fork_example_runs_as_it_does_alone_and_has_each_record_once(bench):
    alone = execute(FORK_EXAMPLE)
    assert alone.returncode == 0, alone.stderr
    lines = bench.record([FORK_EXAMPLE], "--trace").splitlines()
    assert len(lines) == len(alone.stdout.splitlines())
    made = {}
    for line in lines:
        pid, count, size = map(int, re.findall(r"\d+", line))
        made[pid] = made.get(pid, 0) + count
    for table, condition in (
        ("gpu_allocations", f"kind = 'allocation' AND bytes = {size}"),
        ("gpu_allocations", f"kind = 'release' AND bytes = {size}"),
        ("gpu_work", f"kind = 'fill' AND bytes = {size}"),
        ("gpu_work", "kind = 'copy' AND bytes = 1"),
        ("gpu_calls", "t.name = 'cudaMalloc'"),
    ):
        counts = f"""SELECT pid, COUNT(*) FROM {table} t JOIN processes ON id = process_id
            WHERE {condition} GROUP BY pid"""
        assert dict(bench.query(counts)) == made, condition
    assert bench.report()["notes"] == []


@needs("torch")
def test_kernels_and_graph_launches_are_linked_to_their_calls(bench):
    source = """
        import torch
        x = torch.ones(1 << 20, device="cuda")
        x.sin_()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            x.sin_().sin_().sin_()
        torch.cuda.synchronize()
        with torch.cuda.nvtx.range("work"):
            for _ in range(10):
                graph.replay()
                x.sin_()
            x.cpu()
        """
    bench.record(python(source), "--trace")
    devices = execute("nvidia-smi", "--query-gpu=pci.bus_id", "--format=csv,noheader").stdout
    rows = bench.query(
        """SELECT c.name, graph IS NOT NULL, w.name LIKE 'at::native::%sin_kernel%', COUNT(*), device
        FROM gpu_work w JOIN gpu_calls c USING (process_id, correlation)
        JOIN regions r ON r.name = 'work' AND r.thread_id = c.thread_id
        WHERE r.begin_ns < c.begin_ns AND c.begin_ns < w.begin_ns AND w.end_ns < r.end_ns
        GROUP BY 1, 2, 3"""
    )
    assert [row[:4] for row in rows] == [
        ("cudaGraphLaunch", 1, 1, 30),
        ("cudaLaunchKernel", 0, 1, 10),
        ("cudaMemcpyAsync", 0, 0, 1),
    ]
    assert rows[0][4] in devices.lower()


@needs("torch")
def test_a_job_that_uses_torch_profiler_gets_the_profile_that_it_gets_alone(bench):
    def profile(prefix, folder):
        folder.mkdir()
        job = [sys.executable, ROOT / "benchmarks/gpu_job.py", folder, "--steps", "5"]
        result = execute(*prefix, *job, "--profiler", "default")
        assert result.returncode == 0, result.stderr
        events = json.loads((folder / "trace0").read_text())["traceEvents"]
        launches = {
            each["args"]["correlation"]: each
            for each in events
            if each.get("cat") in ("cuda_runtime", "cuda_driver")
        }
        kernels = [each for each in events if each.get("cat") == "kernel"]
        operator_threads = {each["tid"] for each in events if each.get("cat") == "cpu_op"}
        for kernel in kernels:
            launch = launches[kernel["args"]["correlation"]]
            assert -1e3 < kernel["ts"] - launch["ts"] < 1e6 and launch["tid"] in operator_threads
        return (
            sorted(each["name"] for each in kernels),
            sum(each["dur"] for each in kernels),
            result,
        )

    names, time, _ = profile([], bench.directory / "alone")
    our_names, our_time, result = profile(bench.wrap([], "--trace"), bench.directory / "under")
    assert names and our_names == names
    # Far enough only to show that its clock is the same.
    assert our_time == pytest.approx(time, rel=0.25)
    assert "it began to use CUPTI itself" in result.stderr
    assert bench.report()["gpu"]["kernels"]


@needs("jax")
def test_a_job_that_loads_cupti_by_hand_gets_its_profile(bench):
    source = """
        import glob, gzip, jax
        double = jax.jit(lambda x: jax.numpy.sin(x) * 2)
        x = double(jax.numpy.ones(1 << 20)).block_until_ready()
        with jax.profiler.trace("profile", create_perfetto_trace=True):
            for _ in range(7):
                double(x).block_until_ready()
        (path,) = glob.glob("profile/**/perfetto_trace.json.gz", recursive=True)
        print(gzip.open(path, "rt").read().count('"kernel_details"'))
        """
    result = bench.run(python(source), "--trace", env={"XLA_PYTHON_CLIENT_PREALLOCATE": "false"})
    assert (result.returncode, result.stdout) == (0, "7\n"), result.stderr
    assert "CUPTI itself" in result.stderr


@needs("torch")
@pytest.mark.parametrize("is_busy", [False, True], ids=["before CUDA starts", "amid other work"])
def test_torch_profiler_can_start_at_any_time(bench, is_busy):
    source = f"""
        import threading, time, torch
        def keep_busy():
            with torch.cuda.stream(torch.cuda.Stream()):
                while not done.is_set():
                    torch.cuda._sleep(10**6)
        done, other = threading.Event(), threading.Thread(target=keep_busy)
        if {is_busy}:
            torch.ones(8, device="cuda").sin_()
            other.start()
            time.sleep(0.5)
        for _ in range(2):
            with torch.profiler.profile() as profiler:
                x = torch.ones(8, device="cuda")
                for _ in range(25):
                    x.sin_()
                time.sleep(0.2)
                done.set()
                torch.cuda.synchronize()
            print(sum("sin_kernel" in event.name for event in profiler.events()))
        """
    result = bench.run(python(source), "--trace")
    assert (result.returncode, result.stdout) == (0, "25\n25\n"), result.stderr
    assert "CUPTI itself" in result.stderr and "unknown buffer" not in result.stderr


@needs("cupy")
def test_kernels_of_a_module_that_is_unloaded_at_once_are_recorded(bench):
    source = """
        import cupy
        from cupy_backends.cuda.api import driver
        cupy.zeros(1)
        for index in range(5):
            code = f'extern "C" __global__ void brief{index}() {{}}'
            binary, _ = cupy.cuda.compiler.compile_using_nvrtc(code)
            module = driver.moduleLoadData(binary)
            function = driver.moduleGetFunction(module, f"brief{index}")
            driver.launchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0)
            cupy.cuda.runtime.deviceSynchronize()
            driver.moduleUnload(module)
        """
    result = bench.run(python(source), "--trace")
    assert result.returncode == 0, result.stderr
    # CUPTI can give one the name of a kernel that was unloaded before, also under torch.profiler.
    assert (
        bench.query(
            """SELECT w.name GLOB 'brief[0-4]', c.name
        FROM gpu_work w JOIN gpu_calls c USING (process_id, correlation) WHERE kind = 'kernel'"""
        )
        == [(1, "cuLaunchKernel")] * 5
    )


@needs("torch")
def test_ddp_with_data_loader_workers_is_traced_and_sampled_at_once(bench):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2]
    address = ["--master-addr", "127.0.0.1", "--master-port", port]
    job = [*torchrun, *address, ROOT / "examples/ddp.py"]
    result = bench.run(job, "--trace", "--sample", env={"NCCL_SOCKET_IFNAME": "lo"})
    assert result.returncode == 0, result.stderr
    assert (
        bench.query(
            """SELECT rank, COUNT(*) FROM gpu_work w JOIN processes ON id = process_id
        WHERE w.name LIKE 'ncclDevKernel_AllReduce%' GROUP BY process_id ORDER BY rank"""
        )
        == bench.query(
            "SELECT rank, COUNT(*) FROM calls WHERE function = 'AllReduce' GROUP BY rank"
        )
        == [(0, 11), (1, 11)]
    )
