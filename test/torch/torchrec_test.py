"""TorchRec's own model and types, with our collections in place of its own."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from twins import ROWS, all_ids, raw, skewed

import mshadow_kv as kv

torchrec = pytest.importorskip("torchrec")
dlrm = pytest.importorskip("torchrec.models.dlrm")

DIM, SAMPLES = 8, 32
TABLES = {"user": (["user"], "sum"), "item": (["item", "history"], "mean")}
ORDER = ["history", "user", "item"]


def our_tables():
    return [kv.TableConfig(name, DIM, names, mode=mode) for name, (names, mode) in TABLES.items()]


def batches(device):
    """The same batch with row numbers, and with raw ids on `device`."""
    lengths = torch.randint(4, (len(ORDER) * SAMPLES,), dtype=torch.int32)
    rows = skewed("cpu", int(lengths.sum()))
    return (
        torchrec.KeyedJaggedTensor(ORDER, rows, lengths=lengths),
        torchrec.KeyedJaggedTensor(ORDER, raw(rows).to(device), lengths=lengths.to(device)),
    )


def test_dlrm_trains_to_the_same_losses(device):
    their_bags = torchrec.EmbeddingBagCollection(
        [
            torchrec.EmbeddingBagConfig(
                ROWS, DIM, name, feature_names=names, pooling=torchrec.PoolingType[mode.upper()]
            )
            for name, (names, mode) in TABLES.items()
        ]
    )
    our_bags = kv.DynamicEmbeddingBagCollection(our_tables())
    for name, bag in their_bags.embedding_bags.items():
        our_bags.tables[name].insert(all_ids("cpu"), bag.weight.detach())
    theirs, ours = (dlrm.DLRM(bags, 3, [16, DIM], [16, 1]) for bags in (their_bags, our_bags))
    ours.dense_arch, ours.over_arch = copy.deepcopy((theirs.dense_arch, theirs.over_arch))
    ours.to(device)
    optimizers = (
        torch.optim.SGD(theirs.parameters(), 0.3),
        torch.optim.SGD(ours.parameters(), 0.3),
        kv.optim.SGD(ours, 0.3),
    )
    losses = []
    for _ in range(60):
        dense, sparse = torch.randn(SAMPLES, 3), batches(device)
        logits = theirs(dense, sparse[0]), ours(dense.to(device), sparse[1]).cpu()
        clicks = (dense[:, :1] + sparse[0].lengths()[:SAMPLES, None] > 1).float()
        losses.append([F.binary_cross_entropy_with_logits(each, clicks) for each in logits])
        sum(losses[-1]).backward()
        for optimizer in optimizers:
            optimizer.step()
        theirs.zero_grad()
        ours.zero_grad()
    their_losses, our_losses = torch.tensor([[loss.item() for loss in pair] for pair in losses]).t()
    assert_close(our_losses, their_losses, rtol=1e-4, atol=1e-5)
    assert our_losses[-10:].mean() < 0.85 * our_losses[0]


def test_sequences_are_those_of_an_embedding_collection(device):
    theirs = torchrec.EmbeddingCollection(
        [torchrec.EmbeddingConfig(ROWS, DIM, n, feature_names=f) for n, (f, _) in TABLES.items()]
    )
    ours = kv.DynamicEmbeddingCollection(our_tables(), device=device)
    for name, embedding in theirs.embeddings.items():
        ours.tables[name].insert(all_ids(device), embedding.weight.detach().to(device))
    numbers, ids = batches(device)
    expected = theirs(numbers)
    for name, rows in ours(ids).items():
        assert_close(rows.values().cpu(), expected[name].values())
        assert_close(rows.lengths().cpu(), expected[name].lengths())


def test_its_batches_compile_and_come_in_dicts():
    bags, (_, batch) = kv.DynamicEmbeddingBagCollection(our_tables()), batches("cpu")
    compiled = torch.compile(
        lambda given: bags(given).values(), fullgraph=True, backend="aot_eager"
    )
    assert torch.equal(compiled(batch), bags(batch.to_dict()).values())
