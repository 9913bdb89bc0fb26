"""The tracers of functions and locks, inside the real CUDA, NCCL and PyTorch."""

import pytest

from test_activity_gpu import HAS_GPU, needs, python
from torch_jobs import free_port

pytestmark = [pytest.mark.skipif(not HAS_GPU, reason="needs an NVIDIA GPU"), needs("torch")]
STEPS = 20
# Each step adds up the two ranks' values, and halves that.
RESULT = "1.5\n"


def two_ranks():
    return python(f"""
        import os, torch, torch.distributed as dist
        rank = int(os.fork() == 0)
        os.environ.update(NCCL_HOSTID=str(rank), NCCL_SOCKET_IFNAME="lo")
        dist.init_process_group("nccl", "tcp://127.0.0.1:{free_port()}", rank=rank, world_size=2)
        x = torch.full((256, 256), rank + 1.0, device="cuda")
        for _ in range({STEPS}):
            dist.all_reduce(x)
            x = x @ torch.eye(256, device="cuda") / 2
            try:
                x @ x[1:]
            except RuntimeError:
                pass
        value = x.mean().item()
        dist.destroy_process_group()
        if rank == 0:
            assert os.wait()[1] == 0
            print(value)
    """)


@pytest.mark.parametrize(
    ("options", "function"),
    [
        (["--functions-in", "libnccl|libc10|libcudart|libcuda[.]so"], "ncclAllReduce"),
        (["--python-functions", ".", "--modules", "distributed_c10d"], "all_reduce"),
    ],
    ids=["native", "python"],
)
def test_each_all_reduce_is_a_traced_call(bench, options, function):
    # NCCL has an NVTX range of the same name.
    result = bench.run(two_ranks(), "--trace", "--without", "nvtx", *options)
    assert (result.returncode, result.stdout) == (0, RESULT), result.stderr
    calls = {
        each["name"].partition(" (")[0]: each["count"] for each in bench.report()["regions"]["flat"]
    }
    assert calls[function] == 2 * STEPS
    assert bench.why()["findings"] == []


def test_the_waits_of_the_libraries_threads_are_recorded(bench):
    assert bench.record(two_ranks(), "--trace", "--sample", "--locks") == RESULT
    waits = bench.report()["runtimes"]["lock_waits"]
    assert len({wait["pid"] for wait in waits if wait["name"].startswith("pthread_join")}) == 2
    assert bench.why()["findings"] == []
