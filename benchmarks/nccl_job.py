"""The jobs that nccl_cost.py measures under `ringside run`. They take turns with each set of tools, in
random order, and write the times of each round as JSON."""

import argparse
import ctypes
import json
import os
import random
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

# NCCL's bits for the events of calls, of kernels, and of proxy operations and their steps.
CALLS, KERNELS, PROXIES = 0x706, 0x40, 0x18
SIZES = (8, 128 << 10)
BURST = 100
STEPS_IN_TURN = 2


@dataclass
class Tools:
    plugin: int = 0
    # None for those that the plugin asks for.
    events: int | None = None
    # The hooks, and the NVTX tool.
    rest_of_ringside: bool = False
    from_python: bool = False


class Switch:
    """See switch.cc."""

    def __init__(self, build: Path) -> None:
        self.path = str(build / "lib/libringside-benchmark-switch.so")
        self.library = ctypes.CDLL(self.path)
        plugin = self.add(os.environ["NCCL_PROFILER_PLUGIN"])
        self.ringside = Tools(plugin, rest_of_ringside=True)
        self.library.add_nvtx_tool(os.environ["NVTX_INJECTION64_PATH"].encode())
        os.environ.update(NCCL_PROFILER_PLUGIN=self.path, NVTX_INJECTION64_PATH=self.path)

    def add(self, path: str | Path) -> int:
        plugin: int = self.library.add_plugin(str(path).encode())
        if not plugin:
            raise SystemExit(f"{path} is no profiler plugin of version 5")
        return plugin

    def choose(self, tools: Tools, communicate: Callable[[], object]) -> None:
        # Once later calls have passed the proxy, it has reported all on the earlier ones.
        self.library.choose_events(0)
        communicate()
        self.library.choose_tools(tools.plugin, tools.rest_of_ringside)
        wanted = self.library.wanted_mask(tools.plugin)
        self.library.choose_events(wanted if tools.events is None else tools.events)


def real_functions(path: str | Path) -> dict[str, ctypes.c_void_p]:
    """Ringside changes the loaded library's symbols to lead to its hooks, but not the file's."""
    lines = subprocess.check_output(["nm", "--dynamic", "--defined-only", path], text=True)
    offsets = {line.split()[-1]: int(line.split()[0], 16) for line in lines.splitlines()}
    unhooked = ctypes.cast(ctypes.CDLL(str(path)).ncclGetVersion, ctypes.c_void_p).value or 0
    base = unhooked - offsets["ncclGetVersion"]
    return {name: ctypes.c_void_p(base + offset) for name, offset in offsets.items()}


def check(succeeded: int) -> None:
    # Only the low byte of a bool is defined.
    if not succeeded & 0xFF:
        raise SystemExit("NCCL or CUDA has failed; NCCL_DEBUG=WARN shows why")


class Rank:
    """NCCL lets two ranks share a GPU and a process if each has its own copy, and host id."""

    def __init__(self, number: int, options: argparse.Namespace) -> None:
        self.number = number
        nccl = options.folder / f"libnccl{number}.so."
        if not nccl.exists():
            shutil.copy(options.nccl, nccl)
        own = options.folder / f"rank{number}.so"
        original = (options.build / "lib/libringside-benchmark-rank.so").read_bytes()
        own.write_bytes(original.replace(b"libnccl.so.2\0", nccl.name.encode() + b"\0"))
        self.library = ctypes.CDLL(str(own))
        self.direct = real_functions(nccl)["ncclAllReduce"]
        os.environ["NCCL_HOSTID"] = f"host{number}"
        check(self.library.join(self.make_id(), 1, 0))

    def make_id(self) -> Any:
        unique_id = ctypes.create_string_buffer(128)
        check(self.library.make_id(unique_id))
        return unique_id

    def all_reduce(self, size: int, calls: int, tools: Tools) -> list[int]:
        times = (ctypes.c_int64 * (calls + 1))()
        direct = None if tools.rest_of_ringside else self.direct
        check(
            self.library.all_reduce(
                direct, not tools.from_python, ctypes.c_size_t(size), calls, times
            )
        )
        return list(times)


def all_reduces(options: argparse.Namespace) -> list[dict[str, float]]:
    switch = Switch(options.build)
    floor = switch.add(options.build / "lib/libringside-benchmark-floor.so")
    sets = {
        "none": Tools(),
        "floor, calls": Tools(floor, CALLS),
        "floor, calls and kernels": Tools(floor, CALLS | KERNELS),
        "floor": Tools(floor, CALLS | PROXIES),
        "Ringside": switch.ringside,
        "floor, from Python": Tools(floor, CALLS | PROXIES, from_python=True),
        "Ringside, from Python": replace(switch.ringside, from_python=True),
    }
    if options.inspector:
        sets["Inspector"] = Tools(switch.add(options.inspector))
    ranks = [Rank(number, options) for number in range(2)]
    threads = [ThreadPoolExecutor(1) for _ in ranks]

    def on_both(work: Callable[[Rank], Any]) -> list[Any]:
        begun = [thread.submit(work, rank) for thread, rank in zip(threads, ranks, strict=True)]
        return [each.result() for each in begun]

    def burst(size: int, calls: int, tools: Tools) -> list[list[int]]:
        return on_both(lambda rank: rank.all_reduce(size, calls, tools))

    unique_id = ranks[0].make_id()
    on_both(lambda rank: check(rank.library.join(unique_id, 2, rank.number)))
    turns = [(name, size) for name in sets for size in SIZES]
    rounds: list[dict[str, float]] = []
    deadline = time.monotonic() + options.seconds
    while time.monotonic() < deadline:
        rounds.append({})
        for name, size in random.sample(turns, len(turns)):
            switch.choose(sets[name], lambda: burst(SIZES[0], 10, sets["none"]))
            times = burst(size, BURST, sets[name])
            enqueues = [statistics.median(each[:BURST]) for each in times]
            rounds[-1][f"enqueue {size} {name}"] = statistics.mean(enqueues)
            # The rank that began later has not waited for the other.
            rounds[-1][f"whole {size} {name}"] = min(each[BURST] for each in times) / BURST
    return rounds


def training(options: argparse.Namespace) -> list[dict[str, float]]:
    switch = Switch(options.build)
    # NVTX looks for its tool as PyTorch is loaded.
    import torch
    import torch.distributed as dist

    from gpu_job import make_step

    maps = Path("/proc/self/maps").read_text().split()
    for name, address in real_functions(
        next(word for word in maps if "/libnccl.so" in word)
    ).items():
        switch.library.add_real_function(name.encode(), address)
    rank = int(os.environ["RANK"])
    os.environ["NCCL_HOSTID"] = f"host{rank}"
    store = dist.FileStore(str(options.folder / "store"), 2)
    dist.init_process_group("nccl", store=store, rank=rank, world_size=2)
    step = make_step(as_graph=False)
    deadline = float("inf")

    def is_over() -> bool:
        votes = torch.tensor([float(time.monotonic() > deadline)], device="cuda")
        dist.all_reduce(votes)
        return bool(votes.item())

    def time_steps(tools: Tools) -> float:
        switch.choose(tools, lambda: (is_over(), is_over()))
        began = time.perf_counter_ns()
        for _ in range(STEPS_IN_TURN):
            step()
        torch.cuda.synchronize()
        return (time.perf_counter_ns() - began) / STEPS_IN_TURN

    sets = [("none", Tools()), ("Ringside", switch.ringside)]
    time_steps(switch.ringside)
    deadline = time.monotonic() + options.seconds
    same_on_both = random.Random(0)
    rounds = []
    while not is_over():
        rounds.append({name: time_steps(tools) for name, tools in same_on_both.sample(sets, 2)})
    return rounds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["all-reduces", "training"])
    parser.add_argument("build", type=Path)
    parser.add_argument("folder", type=Path, help="for its files; in LD_LIBRARY_PATH")
    parser.add_argument("seconds", type=float)
    parser.add_argument("--nccl", type=Path)
    parser.add_argument("--inspector", type=Path)
    options = parser.parse_args()
    rounds = (training if options.job == "training" else all_reduces)(options)
    # The first round warms up.
    (options.folder / f"rounds{os.environ.get('RANK', 0)}").write_text(json.dumps(rounds[1:]))
    # The plugins' threads are still at work, and must not meet destructors.
    os._exit(0)


if __name__ == "__main__":
    main()
