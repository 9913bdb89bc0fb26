"""Trains a small model on two ranks that share a GPU: frameworks.py NAME [FAULT]"""

import os
import sys
import time

from torch_rank import fork_ranks

NAME, FAULT = (*sys.argv[1:], "none")[:2]
STEPS, FAULT_STEP = 12, 5
RANK = fork_ranks(2)
os.environ.update(LOCAL_RANK="0", NODE_RANK=str(RANK), NCCL_HOSTID=f"host{RANK}")


def is_faulty(step):
    return FAULT != "none" and (RANK, step) == (1, FAULT_STEP)


def upload_checkpoint():
    time.sleep(600)


def trainer():
    import torch
    import transformers

    class Uploader(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            if is_faulty(state.global_step):
                upload_checkpoint()

    config = transformers.GPT2Config(vocab_size=128, n_embd=64, n_layer=2, n_head=2)
    samples = [
        dict.fromkeys(("input_ids", "labels"), torch.randint(128, (32,))) for _ in range(256)
    ]
    arguments = transformers.TrainingArguments(
        "output",
        max_steps=STEPS,
        logging_steps=1,
        eval_strategy="steps",
        eval_steps=4,
        save_steps=4,
        report_to="none",
        use_cpu=not torch.cuda.is_available(),
    )
    transformers.Trainer(
        transformers.GPT2LMHeadModel(config),
        arguments,
        train_dataset=samples,
        eval_dataset=samples[:32],
        callbacks=[Uploader()],
    ).train()


def lightning():
    import lightning
    import torch
    from lightning.fabric.plugins.environments import LightningEnvironment

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(64, 1)

        def training_step(self, batch, index):
            loss = self.layer(batch).square().mean()
            if is_faulty(index):
                self.log("spike", loss, sync_dist=True)
            loss.item()
            return loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)

    samples = torch.utils.data.DataLoader(torch.randn(16 * STEPS, 64), 8)
    # Otherwise it starts MPI, where that is installed, to look for a launcher.
    launcher = LightningEnvironment()
    lightning.Trainer(devices=1, num_nodes=2, strategy="ddp", max_epochs=2, plugins=launcher).fit(
        Model(), samples
    )


def flax():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import flax.linen
    import jax
    import numpy
    import optax
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    address = f"127.0.0.1:{os.environ['MASTER_PORT']}"
    jax.distributed.initialize(
        address, 2, RANK, [0], "deactivate", coordinator_bind_address=address
    )
    by_rank = NamedSharding(Mesh(numpy.array(jax.devices()), ("data",)), PartitionSpec("data"))
    model, optimizer = flax.linen.Dense(64), optax.adam(0.01)
    local = numpy.ones((8, 64), "float32")
    weights = jax.device_get(model.init(jax.random.key(0), local))
    state = jax.device_get(optimizer.init(weights))

    @jax.jit
    def train(weights, state, batch):
        gradients = jax.grad(lambda own: (model.apply(own, batch) ** 2).mean())(weights)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(weights, updates), state

    for step in range(STEPS):
        if is_faulty(step):
            upload_checkpoint()
        batch = jax.make_array_from_process_local_data(by_rank, local)
        weights, state = jax.block_until_ready(train(weights, state, batch))
    jax.distributed.shutdown()


globals()[NAME]()
