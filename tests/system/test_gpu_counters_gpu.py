"""Hardware counters for each kernel, on real CUPTI. Only one process at a time can read them."""

from pathlib import Path

import pytest

from test_activity_gpu import HAS_GPU, needs, python
from torch_jobs import free_port

DRIVER = Path("/proc/driver/nvidia/params")
IS_PERMITTED = DRIVER.exists() and "RmProfilingAdminOnly: 0" in DRIVER.read_text()
pytestmark = [
    pytest.mark.skipif(
        not (HAS_GPU and IS_PERMITTED), reason="needs an NVIDIA GPU whose counters anyone may read"
    ),
    needs("torch"),
]
LOADED = "l1tex__t_bytes_pipe_lsu_mem_global_op_ld.sum"
SINES = """SELECT value, end_ns > begin_ns FROM gpu_counters c
    JOIN gpu_work w USING (process_id, correlation) WHERE kernel = w.name AND kernel LIKE '%sin_kernel%'
    ORDER BY time_ns"""


def test_a_kernel_loads_the_bytes_of_its_tensor(bench):
    source = """
        import torch
        for power in (20, 22, 24):
            torch.ones(1 << power, device="cuda").sin_()
        torch.cuda.synchronize()
    """
    result = bench.run(python(source), "--gpu-counters", f"no_such.sum,{LOADED}")
    assert result.returncode == 0 and "has no counter no_such.sum" in result.stderr, result.stderr
    assert bench.query(SINES) == [(4 << 20, 1), (4 << 22, 1), (4 << 24, 1)], result.stderr


def test_graphs_and_the_jobs_own_profiler_work_as_without_counters(bench):
    source = """
        import torch
        x = torch.zeros(256, device="cuda").sin_()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            x.add_(1)
        for _ in range(5):
            graph.replay()
        assert x[0].item() == 5
        x.sin_()
        with torch.profiler.profile() as profile:
            x.sin_()
            torch.cuda.synchronize()
        assert any("sin_kernel" in event.name for event in profile.events())
    """
    result = bench.run(python(source), "--gpu-counters", LOADED)
    assert result.returncode == 0, result.stderr
    assert bench.query(SINES) == [(1024, 1)] * 2, result.stderr


def test_each_counter_is_counted_or_named_as_not_fitting(bench):
    source = "import torch; torch.ones(1 << 20, device='cuda').sin_()"
    pipes = ("adu", "alu", "cbu", "fma", "fp64", "lsu", "tex", "uniform", "xu")
    too_large = "sm__throughput.avg.pct_of_peak_sustained_elapsed"
    names = [LOADED, too_large, *(f"smsp__inst_executed_pipe_{pipe}.sum" for pipe in pipes)]
    result = bench.run(python(source), "--gpu-counters", ",".join(names))
    assert result.returncode == 0, result.stderr
    fitting = {name for name in names if f"{name} is not counted" not in result.stderr}
    assert LOADED in fitting and too_large not in fitting and len(fitting) > 1
    assert {each["name"] for each in bench.report()["gpu"]["counters"]} == fitting, result.stderr


def test_a_kernel_beside_a_receive_does_not_wait_for_it(bench):
    source = f"""
        import os, torch, torch.distributed as dist
        rank = int(os.fork() == 0)
        os.environ.update(NCCL_HOSTID=str(rank), NCCL_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo")
        dist.init_process_group("nccl", "tcp://127.0.0.1:{free_port()}", rank=rank, world_size=2)
        on_cpu = dist.new_group(backend="gloo")
        x, y = torch.ones(256, device="cuda"), torch.ones(256, device="cuda")
        for step in range(3):
            # The first use of a kernel waits for the GPU by itself.
            if rank == 0:
                y.sin_()
                receive = dist.irecv(x, 1) if step else None
                y.sin_()
            dist.barrier(on_cpu)
            if not step:
                dist.send(x, 0) if rank else dist.recv(x, 1)
            else:
                dist.send(x, 0) if rank else receive.wait()
            torch.cuda.synchronize()
        dist.destroy_process_group()
        assert rank == 1 or os.wait()[1] == 0
    """
    result = bench.run(python(source), "--gpu-counters", LOADED, "--counted-kernels", "sin_kernel")
    assert result.returncode == 0, result.stderr
    assert bench.query(SINES) == [(1024, 1)] * 4, result.stderr


def test_of_two_processes_on_a_gpu_the_first_is_counted_and_the_second_goes_on(bench):
    source = """
        import os, torch
        wait, wake = os.pipe()
        is_first = os.fork() != 0
        if not is_first:
            os.read(wait, 1)
        x = torch.zeros(256 if is_first else 512, device="cuda")
        assert x.sin_().sum().item() == 0
        if is_first:
            os.write(wake, b".")
            assert os.wait()[1] == 0
            x.sin_()
    """
    result = bench.run(python(source), "--gpu-counters", LOADED, "--counted-kernels", "sin_kernel")
    assert result.returncode == 0 and "Only one process at a time" in result.stderr, result.stderr
    assert bench.query(SINES) == [(1024, 1)] * 2, result.stderr
