#!/usr/bin/env python3
"""A PyTorch job that its DataLoader holds up. Its workers are forked processes.

ringside run --sample -o loaded -- python examples/data_loader.py
ringside report loaded
ringside export loaded --format perfetto -o loaded.pftrace
"""

import time

import torch
from torch.utils.data import DataLoader

STEPS = 60
BATCH = 32
WIDTH = 1024


def read_record() -> None:
    time.sleep(0.001)


def decode(index: int) -> list[float]:
    return [(index * column % 255) / 255 for column in range(8 * WIDTH)][::8]


class Records:
    def __len__(self) -> int:
        return STEPS * BATCH

    def __getitem__(self, index: int) -> torch.Tensor:
        read_record()
        return torch.tensor(decode(index))


def train() -> None:
    model = torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH) for _ in range(8))).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    # This gives every operator a range, inside ours.
    with torch.autograd.profiler.emit_nvtx():
        for batch in DataLoader(Records(), batch_size=BATCH, num_workers=2):
            with torch.cuda.nvtx.range("forward"):
                loss = model(batch.cuda()).square().mean()
            with torch.cuda.nvtx.range("backward"):
                loss.backward()
            with torch.cuda.nvtx.range("update"):
                optimizer.step()
                optimizer.zero_grad()
    print(f"loss {loss.item():.6f}")


if __name__ == "__main__":
    train()
