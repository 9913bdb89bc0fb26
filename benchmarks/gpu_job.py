"""The PyTorch DDP job that gpu_activity.py measures. Each rank writes what it saw as JSON."""

import argparse
import contextlib
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.profiler import ProfilerActivity, profile

WARM_UP_STEPS = 10
# So small that the GPU waits for its launches, which is where tracing costs most.
WIDTH, TOKENS = 256, 512
KINDS = {"kernel": "kernel", "gpu_memcpy": "copy", "gpu_memset": "fill"}
PROFILERS = {
    "cuda": [ProfilerActivity.CUDA],
    "default": [ProfilerActivity.CPU, ProfilerActivity.CUDA],
}


def make_step(as_graph: bool) -> Callable[[], None]:
    torch.manual_seed(0)
    layers = [
        torch.nn.TransformerEncoderLayer(WIDTH, 8, 4 * WIDTH, dropout=0, batch_first=True)
        for _ in range(6)
    ]
    model = torch.nn.Sequential(*layers).to("cuda", torch.bfloat16)
    if not as_graph:
        model = DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    batch = torch.randn(TOKENS // 128, 128, WIDTH, device="cuda", dtype=torch.bfloat16)

    def step() -> None:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    if not as_graph:
        return step
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Callable[[], None] = graph.replay
    return replay


def work_in(profiler: Any, scratch: Path) -> list[tuple[str, str, float]]:
    """Kinds, names and seconds."""
    profiler.export_chrome_trace(str(scratch))
    events = json.loads(scratch.read_text())["traceEvents"]
    return [
        (KINDS[each["cat"]], each["name"], each["dur"] / 1e6)
        for each in events
        if each.get("cat") in KINDS
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for its results")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--graph", action="store_true", help="replay a CUDA graph, without DDP")
    parser.add_argument("--profiler", choices=PROFILERS, help="what torch.profiler records")
    arguments = parser.parse_args()
    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    # NCCL lets ranks share a GPU if it takes them to be on different hosts.
    os.environ.update(NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    torch.cuda.set_device(rank % torch.cuda.device_count())
    store = dist.FileStore(str(arguments.folder / "store"), ranks)
    dist.init_process_group("nccl", store=store, rank=rank, world_size=ranks)
    step = make_step(arguments.graph)
    for _ in range(WARM_UP_STEPS):
        step()
    torch.cuda.synchronize()

    profiler = arguments.profiler and profile(activities=PROFILERS[arguments.profiler])
    with profiler or contextlib.nullcontext():
        torch.cuda.nvtx.range_push("measured")
        began = time.perf_counter()
        for _ in range(arguments.steps):
            step()
        torch.cuda.synchronize()
        ended = time.perf_counter()
        torch.cuda.nvtx.range_pop()
    result = {
        "step": (ended - began) / arguments.steps,
        "stop": time.perf_counter() - ended,
        "work": work_in(profiler, arguments.folder / f"trace{rank}") if profiler else [],
    }
    (arguments.folder / f"rank{rank}.json").write_text(json.dumps(result))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
