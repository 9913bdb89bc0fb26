"""What the ranks of the tests' PyTorch jobs share."""

import atexit
import os
import socket
import sys
import time
from datetime import timedelta  # noqa: F401
from pathlib import Path

import torch
import torch.distributed as dist


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def fork_ranks(size):
    """Returns in a process for each rank, so that PyTorch is imported only once."""
    shared = {"WORLD_SIZE": str(size), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    for rank in range(size):
        if os.fork() == 0:
            os.environ.update(shared, RANK=str(rank))
            return rank
    os._exit(any([os.wait()[1] for _ in range(size)]))


def start_ranks(size):
    rank = fork_ranks(size)
    dist.init_process_group("gloo")
    return rank


@atexit.register
def let_threads_finish():
    """A thread of Gloo's that frees a tensor needs the GIL. PyTorch can deadlock or abort if the
    group is destroyed meanwhile."""
    quiet = 0
    while quiet < 3:
        time.sleep(0.01)
        states = [task.read_text() for task in Path("/proc/self/task").glob("*/stat")]
        quiet = quiet + 1 if sum(") R " in state for state in states) == 1 else 0


def destroy():
    let_threads_finish()
    dist.destroy_process_group()


def all_reduce(count=1, **options):
    dist.all_reduce(torch.ones(count), **options)


def dead_file():
    """A path whose opening blocks for ever, as on a file server that is gone."""
    path = f"shard-{os.getpid()}"
    os.mkfifo(path)
    return path


def stay_away():
    time.sleep(600)


def say(text):
    os.write(sys.stdout.fileno(), f"{text}\n".encode())
