"""A PyTorch DDP job in which one rank goes wrong.

    ringside run --stall-after 10 -- torchrun --nproc-per-node 4 examples/ddp.py --fault skip

With fewer GPUs than ranks, the ranks share them and talk over loopback sockets.
"""

import argparse
import datetime
import os
import signal
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, TensorDataset

CULPRIT = 1
STEPS = 10
FAULTY_STEP = 5
BATCH = 32
WIDTH = 512
FAULTS = {
    "none": "nothing",
    "skip": "skips a step's backward pass, and so reaches its checkpoint a step early",
    "hang": "skips a step and waits for data that never comes",
    "killed": "is killed",
    "crash": "raises an exception",
    "short-data": "runs out of data early",
    "no-start": "waits for data before it has joined the others",
    "wrong-metric": "takes the largest loss where the others add theirs up",
}


def start(timeout_seconds: float) -> torch.device:
    rank = int(os.environ["LOCAL_RANK"])
    if torch.cuda.device_count() < int(os.environ["LOCAL_WORLD_SIZE"]):
        # NCCL lets ranks share a GPU if it takes them to be on different hosts.
        os.environ.update(NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    device = torch.device("cuda", rank % torch.cuda.device_count())
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", timeout=datetime.timedelta(seconds=timeout_seconds))
    return device


def wait_for_data() -> None:
    time.sleep(3600)


def save_checkpoint() -> None:
    """Waits, outside NCCL, until every rank has finished."""
    store = dist.distributed_c10d._get_default_store()
    store.add("finished", 1)
    while store.add("finished", 0) < dist.get_world_size():
        time.sleep(0.1)


def train(fault: str, device: torch.device) -> None:
    steps = FAULTY_STEP if fault == "short-data" else STEPS
    data = TensorDataset(torch.randn(steps * BATCH, WIDTH))
    if fault == "no-start":
        wait_for_data()
    model = DistributedDataParallel(torch.nn.Linear(WIDTH, WIDTH).to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step, (batch,) in enumerate(DataLoader(data, batch_size=BATCH, num_workers=1)):
        if step == FAULTY_STEP:
            if fault == "skip":
                continue
            if fault == "hang":
                wait_for_data()
            if fault == "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            if fault == "crash":
                raise RuntimeError("a corrupt sample")
        optimizer.zero_grad()
        loss = model(batch.to(device)).square().mean()
        loss.backward()
        optimizer.step()
        loss.item()
    if fault == "wrong-metric":
        dist.all_reduce(loss.detach(), dist.ReduceOp.MAX)
    elif fault not in ("short-data", "skip"):
        dist.all_reduce(loss.detach())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    what = "\n".join(
        f"{name}: rank {CULPRIT} {does}" for name, does in FAULTS.items() if name != "none"
    )
    parser.add_argument("--fault", choices=FAULTS, default="none", help=what)
    parser.add_argument(
        "--timeout", type=float, default=600, help="of PyTorch's watchdog, in seconds"
    )
    arguments = parser.parse_args()
    device = start(arguments.timeout)
    fault = arguments.fault if dist.get_rank() == CULPRIT else "none"
    train(fault, device)
    if arguments.fault in ("none", "skip", "wrong-metric"):
        save_checkpoint()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
