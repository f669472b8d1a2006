import pytest
import torch
import torch.nn.functional as F
from twins import raw

import mshadow_kv as kv

SCORES = {
    "inner_product": lambda queries, rows: queries @ rows.T,
    "cosine": lambda queries, rows: F.normalize(queries) @ F.normalize(rows).T,
    "distance": torch.cdist,
}


def filled(device, kind, count=3000, dim=12):
    if kind in ("int8", "int4"):
        table = kv.ServingTable(dim, kind, device=device)
    else:
        table = kv.HashTable(dim, device=device, dtype=getattr(torch, kind))
    keys = raw(torch.arange(count)).to(device)
    table.insert(keys, torch.randn(count, dim, device=device, dtype=table.dtype))
    table.erase(keys[::7])
    return table


@pytest.mark.parametrize("kind", ["float32", "float16", "bfloat16", "int8", "int4"])
@pytest.mark.parametrize("metric", SCORES)
def test_nearest_is_topk_of_all_scores(device, kind, metric):
    table, queries = filled(device, kind), torch.randn(2, 3, 12, device=device)
    keys, rows = table.items()
    scores = SCORES[metric](queries.view(6, 12).double(), rows.double()).view(2, 3, -1)
    best, places = scores.topk(10, largest=metric != "distance")
    found, ours = table.nearest(queries, k=10, metric=metric)
    assert torch.equal(found, keys[places])
    torch.testing.assert_close(ours, best.float())
    assert torch.equal(table.nearest(queries[1, 2], 10, metric=metric)[0], found[1, 2])
    rest, _ = table.nearest(queries, 6, metric=metric, exclude=found[..., :4])
    assert torch.equal(rest, found[..., 4:])


def test_each_form_of_keys_to_leave_out(device):
    table = kv.HashTable(1, device=device)
    keys, queries = torch.tensor([3, -1, 2], device=device), torch.ones(2, 1, device=device)
    table.insert(keys, torch.ones(3, 1, device=device))
    lists = [keys[:0], keys[1:]]
    for exclude in (lists, torch.nested.as_nested_tensor(lists, layout=torch.jagged)):
        found, scores = table.nearest(queries, 3, exclude=exclude)
        assert found.tolist() == [[-1, 2, 3], [3, -1, -1]]
        assert scores[1].tolist() == [1, -torch.inf, -torch.inf]
    assert table.nearest(queries, 1, exclude=keys[1:2].int())[0].tolist() == [[2], [2]]
    assert table.nearest(queries[:0], 2, exclude=[])[0].shape == (0, 2)
    for arguments, options, message in [
        ((queries, 1025), {}, "k must be within 0 to 1024"),
        ((queries.T, 1), {}, r"must have shape \[..., 1\]"),
        ((queries, 1), {"metric": "l1"}, "metric must be one of"),
        ((queries, 1), {"exclude": [keys]}, "exclude has 1 lists, for 2 queries"),
    ]:
        with pytest.raises(ValueError, match=message):
            table.nearest(*arguments, **options)
