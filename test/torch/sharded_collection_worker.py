"""A worker of sharded_test.py. Its arguments are the device, backend, folder and first step."""

import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from features import NAMES, configs, draw, jagged
from torch import nn

import mshadow_kv as kv

STEPS, SAMPLES = 8, 6
MODULES = ("bags", "sequences")


class Model(nn.Module):
    def __init__(self, sharded):
        super().__init__()
        bags = (
            kv.ShardedDynamicEmbeddingBagCollection if sharded else kv.DynamicEmbeddingBagCollection
        )
        rows = kv.ShardedDynamicEmbeddingCollection if sharded else kv.DynamicEmbeddingCollection
        self.bags, self.sequences = bags(configs(admit_after=3)), rows(configs())
        self.gain = nn.Parameter(torch.ones(()))

    def forward(self, batch, weighted):
        each = sum((rows.values() - 1).square().sum() for rows in self.sequences(batch).values())
        return ((self.bags(weighted).values() - 1).square().sum() + each) / SAMPLES

    def weighted(self, batch):
        weights = (batch.values() % 5 / 4) * self.gain
        return kv.JaggedBatch(NAMES, batch.values(), lengths=batch.lengths(), weights=weights)


def share_of(step, rank, workers, device):
    """The workers share each batch, and in every third step the last has none of it."""
    torch.manual_seed(step)
    drawn, busy, share = draw("cpu", SAMPLES), max(workers - (step % 3 == 0), 1), {}
    own = torch.arange(SAMPLES) % busy == rank
    for name in NAMES:
        rows, lengths = drawn[name]
        share[name] = rows[own.repeat_interleave(lengths)], lengths[own]
    return jagged(share).to(device)


def train(model, first, rank=0, workers=1, prefetches=False):
    optimizer, device = kv.optim.Adagrad(model, 0.1), model.gain.device
    batches = [share_of(first + step, rank, workers, device) for step in range(STEPS + 1)]
    weighted = [model.weighted(batch) for batch in batches]
    for step in range(STEPS):
        if prefetches:
            model.sequences.prefetch(batches[step + 1])
            model.bags.prefetch(weighted[step + 1])
        optimizer.zero_grad()
        (model(batches[step], weighted[step]) * workers).backward()
        optimizer.step()


def check_messages(device):
    """Four all-to-alls for 26 tables, with rows of half the bytes if asked."""
    tables = [
        kv.TableConfig(f"t{t}", 4 << t % 2, seed=t, admit_after=1 + t // 25) for t in range(26)
    ]
    ids = {table.name: torch.arange(40, device=device) // 2 for table in tables}
    results = []
    for wire in (None, torch.bfloat16):
        bags = kv.ShardedDynamicEmbeddingBagCollection(tables, device=device, wire_dtype=wire)
        kv.optim.SGD(bags, 0.1, in_backward=True)
        with mock.patch.object(dist, "all_to_all_single", wraps=dist.all_to_all_single) as spy:
            bags(ids).values().sum().backward()
        assert spy.call_count == 4
        moved = [spy.call_args_list[2].args[0].nbytes, spy.call_args_list[3].args[1].nbytes]
        assert moved == [20 * 13 * 12 * (wire or torch.float32).itemsize] * 2
        results.append(bags(ids).values())
    torch.testing.assert_close(*results, rtol=0.01, atol=0.01)


def check_a_bad_batch(model, rank):
    """All workers hear of it."""
    ids = torch.arange(4, device=model.gain.device)
    lengths = torch.ones_like(ids) + (ids == 3) * (rank == 0)
    with pytest.raises(kv.Error, match='"tags": the lengths' if rank == 0 else r"workers \[0\]"):
        model.bags(kv.JaggedBatch(NAMES, ids, lengths=lengths))


def check_that_a_prefetched_step_does_not_wait(device):
    bags = kv.ShardedDynamicEmbeddingBagCollection(configs(), device=device)
    kv.optim.SGD(bags, 0.1, in_backward=True)
    for table in bags.tables.values():
        table.reserve(1000)
    batches = [share_of(step, 0, 1, device) for step in range(4)]
    bags.prefetch(batches[0])
    for step in range(3):
        bags.prefetch(batches[step + 1])
        if step == 2:  # By now every kernel has been loaded.
            torch.cuda._sleep(4_000_000_000)
            (slept := torch.cuda.Event()).record()
        bags(batches[step]).values().sum().backward()
    assert not slept.query()


def main(device, backend, folder, first):
    dist.init_process_group(backend)
    rank, workers = dist.get_rank(), dist.get_world_size()
    model = Model(sharded=True).to(device)
    for name in MODULES if first > 0 else ():
        assert model.get_submodule(name).load(folder / name) == {"steps": str(first)}
    train(model, first, rank, workers, prefetches=first > 0)
    check_a_bad_batch(model, rank)
    for name in MODULES:
        model.get_submodule(name).save(folder / name, {"steps": str(first + STEPS)})
    dist.all_reduce(model.gain.grad)
    if rank == 0:
        torch.save(model.gain.grad.cpu() / workers, folder / "gain.pt")
    check_messages(device)
    if backend == "nccl":
        check_that_a_prefetched_step_does_not_wait(device)
    dist.barrier()  # Gloo's threads must have let go of every tensor when Python exits.
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]), int(sys.argv[4]))
