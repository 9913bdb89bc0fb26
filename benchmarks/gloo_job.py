"""Two ranks on Gloo, or with the argument `nccl` on one GPU. For each line of input, `step` or `all-reduce`, it prints the median of a few."""

import os
import socket
import statistics
import sys
import time
from collections.abc import Callable

import torch
import torch.distributed as dist


def median_time(work: Callable[[], object], count: int) -> float:
    times = []
    for _ in range(count):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    rank = int(os.fork() == 0)
    torch.set_num_threads(1)
    back_end, device, depth = ("nccl", "cuda", 40) if "nccl" in sys.argv else ("gloo", "cpu", 6)
    os.environ["NCCL_HOSTID"] = f"host{rank}"
    dist.init_process_group(back_end, address, rank=rank, world_size=2)
    # A rank that waits for its turn must leave the GPU to the other job.
    requests = dist.new_group(backend="gloo")
    torch.set_default_device(device)
    layers = [layer for _ in range(depth) for layer in (torch.nn.Linear(256, 256), torch.nn.ReLU())]
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
    samples = torch.utils.data.DataLoader([torch.randn(128, 256)] * 100_000, batch_size=None)
    torch.set_default_device(None)
    batches, number = iter(samples), torch.zeros(1)

    def step() -> None:
        optimizer.zero_grad()
        loss = model(next(batches)).square().mean()
        loss.backward()
        optimizer.step()
        loss.item()

    def all_reduce() -> None:
        dist.all_reduce(number, group=requests)

    while True:
        request = [sys.stdin.readline().strip() if rank == 0 else None]
        dist.broadcast_object_list(request, group=requests)
        if not request[0]:
            os._exit(0)
        is_step = request[0] == "step"
        seconds = median_time(step, 5) if is_step else median_time(all_reduce, 100)
        if rank == 0:
            print(seconds, flush=True)


if __name__ == "__main__":
    main()
