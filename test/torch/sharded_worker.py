"""One of the workers of sharded_test.py: `torchrun sharded_worker.py DEVICE FOLDER FIRST_STEP`."""

import contextlib
import copy
import pickle
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch import nn
from twins import DIM, contents, raw, skewed

import mshadow_kv as kv

STEPS, BATCH = 10, 12


class Model(nn.Module):
    def __init__(self, sharded):
        super().__init__()
        torch.manual_seed(3)
        one = kv.ShardedDynamicEmbedding if sharded else kv.DynamicEmbedding
        many = kv.ShardedDynamicEmbeddingBag if sharded else kv.DynamicEmbeddingBag
        self.one, self.many = one(DIM, admit_after=3), many(DIM)
        self.dense = nn.Linear(DIM, 1)

    def forward(self, ids):
        return (self.dense(self.one(ids[:, 0]) + self.many(ids)) - 1).square().sum() / BATCH


def train(model, first, rank=0, workers=1):
    """The workers share each batch, and in every third step the last has none of it."""
    optimizers = kv.optim.Adagrad(model, 0.1), torch.optim.SGD(model.parameters(), 0.05)
    for step in range(first, first + STEPS):
        torch.manual_seed(step)
        ids = raw(skewed("cpu", BATCH, 3)).to(next(model.parameters()).device)
        busy = max(workers - (step % 3 == 0), 1)
        model.zero_grad()
        (model(ids[rank::busy] if rank < busy else ids[:0]) * workers).backward()
        for optimizer in optimizers:
            optimizer.step()


def main(device, folder, first):
    dist.init_process_group("nccl" if device == "cuda" else "gloo")
    model = Model(sharded=True).to(device)
    tables = {"one": model.one, "many": model.many}
    if first > 0:
        model.dense.load_state_dict(torch.load(folder / "dense.pt"))
        for name, module in tables.items():
            assert module.load(folder / name) == {"steps": str(first)}
    parallel = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=first > 0)
    train(parallel, first, dist.get_rank(), dist.get_world_size())
    for name, module in tables.items():
        module.save(folder / name, {"steps": str(first + STEPS)})
    if dist.get_rank() == 0:
        torch.save(model.dense.state_dict(), folder / "dense.pt")

    with pytest.raises(kv.Error, match="missing"):
        model.one.load(folder / ("missing" if dist.get_rank() == 0 else "one"))
    states = [None] * dist.get_world_size()
    dist.all_gather_object(states, model.one.state_dict())
    refused = pytest.raises(RuntimeError, match="change the number of workers")
    with refused if dist.get_rank() > 0 else contextlib.nullcontext():
        model.one.load_state_dict(states[0])
    pickles = [None] * dist.get_world_size()
    dist.all_gather_object(pickles, pickle.dumps(model.one))
    cause = "only the shard of worker 0" if dist.get_rank() > 0 else "failed, and say why"
    refused = pytest.raises(kv.Error, match=cause)
    with refused if dist.get_world_size() > 1 else contextlib.nullcontext():
        pickle.loads(pickles[0]).eval()(torch.tensor([1], device=device))
    model.one.group = dist.new_group()
    twin = copy.deepcopy(model.one)
    assert twin.group is model.one.group and contents(twin.table) == contents(model.one.table)
    dist.barrier()  # Gloo's threads must have let go of every tensor when Python exits.
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
