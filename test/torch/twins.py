"""Our modules beside PyTorch's, with the same rows."""

import torch
from torch import nn

import mshadow_kv

ROWS, DIM = 40, 6


def raw(rows):
    """The 64-bit id that stands for each row: half are negative, and row 1 has -1."""
    return (rows - 1) * 0x61C8864680B583EB - 1


def all_ids(device):
    return raw(torch.arange(ROWS, device=device))


def skewed(device, *shape):
    return (torch.rand(shape, device=device) ** 3 * ROWS).long()


def twins(device, sparse=False, padding=None, in_table=None, **bag):
    """A bag module if there is a `mode`."""
    padding_id = None if padding is None else int(raw(torch.tensor(padding)))
    ours, theirs = (
        (mshadow_kv.DynamicEmbeddingBag, nn.EmbeddingBag)
        if bag
        else (mshadow_kv.DynamicEmbedding, nn.Embedding)
    )
    ours = ours(DIM, device=device, padding_idx=padding_id, **bag, **(in_table or {}))
    theirs = theirs(ROWS, DIM, device=device, sparse=sparse, padding_idx=padding, **bag)
    ours.table.insert(all_ids(device), theirs.weight.detach())
    return ours, theirs


def assert_same_rows(ours, theirs):
    rows = ours.table.find(all_ids(theirs.weight.device))
    torch.testing.assert_close(rows, theirs.weight.detach(), rtol=1e-4, atol=1e-4)


def contents(table):
    """Each key's row, state and score."""
    saved = table.state_dict()
    state = next(tensor for name, tensor in saved.items() if name.startswith("state"))
    columns = (saved["values"], state, saved["scores"])
    entries = zip(*(column.tolist() for column in columns), strict=True)
    return dict(zip(saved["keys"].tolist(), entries, strict=True))


def assert_same_table(a, b, tolerance):
    """Scores aside, as each shard counts its own steps."""
    sides = [{key: entry[:2] for key, entry in contents(table).items()} for table in (a, b)]
    torch.testing.assert_close(*sides, rtol=tolerance, atol=tolerance)


def ones(device, kind=mshadow_kv.DynamicEmbedding, **options):
    """A module whose new rows are two ones."""
    return kind(2, device=device, initializer=mshadow_kv.Initializer.constant(1), **options)


def with_head(embedding):
    """The head sums a row, so that each of the row's elements has a gradient of 1."""
    head = nn.Linear(2, 1, bias=False, device=embedding.table.device)
    nn.init.ones_(head.weight)
    return nn.Sequential(embedding, head)


def first_column(module):
    """By ascending key."""
    return module.table.items()[1][:, 0].tolist()


def step_on(module, optimizer, ids, times=1):
    for _ in range(times):
        optimizer.zero_grad()
        module(ids).sum().backward()
        optimizer.step()
