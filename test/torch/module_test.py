"""The modules where a program treats them as it would `nn.Embedding`."""

import copy
import pickle

import pytest
import torch
from features import configs
from torch import nn
from torch.optim.swa_utils import AveragedModel
from twins import (
    DIM,
    ROWS,
    all_ids,
    assert_same_rows,
    contents,
    first_column,
    ones,
    raw,
    skewed,
    step_on,
    twins,
    with_head,
)

import mshadow_kv as kv


@pytest.mark.parametrize("clips", [False, True])
@pytest.mark.parametrize("copied", [None, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_tied_modules_train_as_a_shared_weight(device, clips, copied):
    (item, weight), (history, pooled) = twins(device), twins(device, mode="mean")
    history.table, pooled.weight = item.table, weight.weight
    ours, theirs = nn.ModuleList([item, history]), nn.ModuleList([weight, pooled])
    ours = copied(ours) if copied else ours
    assert len(list(ours.parameters())) == 1 and ours[0].table is ours[1].table
    optimizers = kv.optim.Adagrad(ours, 0.1), torch.optim.Adagrad(theirs.parameters(), 0.1)
    for _ in range(5):
        rows = skewed(device, 8, 3)
        for model, optimizer, ids in zip(
            (ours, theirs), optimizers, (raw(rows), rows), strict=True
        ):
            optimizer.zero_grad()
            (model[0](ids[:, 0]) * model[1](ids)).sum().backward()
            kv.clip_grad_norm_(model, 1 if clips else 1e9)
            optimizer.step()
    assert_same_rows(ours[1], weight)


def test_a_module_takes_the_table_that_it_is_given(device):
    module, other, ids = ones(device), ones(device), torch.tensor([7], device=device)
    optimizer, table = kv.optim.SGD(module, 1), kv.HashTable(2, device=device, dtype=torch.bfloat16)
    table.insert(ids, torch.full((1, 2), 5, device=device, dtype=table.dtype))
    module.table = table
    step_on(module, optimizer, ids)
    assert (module.anchor.dtype, first_column(module)) == (table.dtype, [4])
    other.table = table
    other.table = kv.HashTable(2, device=device)
    assert other.anchor is not module.anchor and not other.eval()(ids).any()
    with pytest.raises(ValueError, match="dim is 3"):
        module.table = kv.HashTable(3, device=device)
    bags = kv.DynamicEmbeddingBagCollection([kv.TableConfig(name, 2) for name in "ab"])
    with pytest.raises(ValueError, match="another feature"):
        module.table = bags.tables["a"]


def test_a_shallow_copy_is_tied_to_its_original(device):
    module, ids = ones(device), torch.tensor([7], device=device)
    optimizer, twin = kv.optim.SGD(module, 1), copy.copy(module)
    step_on(module, optimizer, ids), step_on(twin, optimizer, ids)
    assert first_column(module) == [-1]


@pytest.mark.parametrize("order", [1, -1])
def test_a_copy_of_an_in_backward_optimizer_trains_the_copy(device, order):
    module = ones(device)
    twin, _ = copy.deepcopy((module, kv.optim.SGD(module, 0.5, in_backward=True))[::order])[::order]
    twin(torch.tensor([7], device=device)).sum().backward()
    assert (first_column(twin), first_column(module)) == ([0.5], [])


def test_an_average_of_parameters_says_that_it_lacks_the_rows(device):
    model, ids = with_head(ones(device)), torch.tensor([7], device=device)
    optimizer, average, target = (
        kv.optim.SGD(model, 0.5),
        AveragedModel(model),
        copy.deepcopy(model),
    )
    step_on(model, optimizer, ids)
    target.load_state_dict(model.state_dict())
    assert target.eval()(ids).item() == 1
    average.update_parameters(model)
    with pytest.warns(UserWarning, match="averaging"):
        average.eval()(ids)
    average.module[0].table = model[0].table
    assert average(ids).item() == 1


def test_share_memory_says_that_it_leaves_the_rows_out():
    with pytest.warns(UserWarning, match="share_memory"):
        ones("cpu").share_memory()


@pytest.mark.parametrize("kind", [kv.DynamicEmbedding, kv.DynamicEmbeddingBag])
@pytest.mark.parametrize("freeze", [False, True])
def test_from_pretrained(device, kind, freeze):
    keys, rows = all_ids(device), torch.randn(ROWS, DIM, device=device).bfloat16()
    busy = {"max_size": ROWS, "eviction": "lru", "admit_after": 2}
    module = kind.from_pretrained(keys, rows, freeze, **busy)
    assert torch.equal(module(keys[:, None]).view_as(rows), rows)
    torch.testing.assert_close(module.table.items(), (keys.sort().values, rows[keys.argsort()]))
    before = contents(module.table)
    assert module(torch.tensor([[123, 123]], device=device)).requires_grad != freeze
    assert (contents(module.table) == before) == freeze
    with pytest.raises(ValueError, match="40 keys are more than the max_size of 9"):
        kind.from_pretrained(keys, rows, max_size=9, eviction="lru")
    with pytest.raises(ValueError, match=r"must be \[n\] and \[n, 6\]"):
        kind.from_pretrained(keys[1:], rows)


def test_a_collection_from_pretrained(device):
    keys, rows = all_ids("cpu"), torch.randn(ROWS, 4)
    make = kv.DynamicEmbeddingCollection.from_pretrained
    sequences = make(configs(admit_after=3), {"user": (keys, rows)}, device=device)
    assert torch.equal(sequences.tables["user"].find(keys.to(device)).cpu(), rows)
    assert sequences.tables["item"].keys().tolist() == [] and not sequences.anchor.requires_grad
    with pytest.raises(ValueError, match="'users'"):
        make(configs(), {"users": (keys, rows)})


def test_a_frozen_module_with_no_rows_says_so(device):
    with pytest.warns(UserWarning, match="reads zeros"):
        assert not ones(device).requires_grad_(False)(all_ids(device)).any()


def test_insert_is_told_whether_to_admit(device):
    table, rows = kv.HashTable(2, device=device, admit_after=3), torch.ones(1, 2, device=device)
    with pytest.warns(UserWarning, match="admit=True"):
        table.insert(torch.tensor([1], device=device), rows)
    table.insert(torch.tensor([2], device=device), rows, admit=False)
    table.insert(torch.tensor([3], device=device), rows, admit=True)
    assert table.keys().tolist() == [3]


def test_ftrl_is_told_whether_to_start_from_pretrained_rows(device):
    def trained(**options):
        ids, rows = torch.tensor([7], device=device), torch.ones(1, 2, device=device)
        module = kv.DynamicEmbedding.from_pretrained(ids, rows, freeze=False)
        optimizer = kv.optim.Ftrl(module, 0.5, **options)
        step_on(module, optimizer, ids)
        optimizer.param_groups[0]["lr"] = 0.05
        step_on(module, optimizer, ids)
        return first_column(module)[0] + 0.05 / (1 + 2**0.5)

    assert trained(warm_start=True) == pytest.approx(1 - 0.5 / 2)
    with pytest.warns(UserWarning, match="warm_start=True"):
        assert trained() == pytest.approx(0.5 / 2)


def test_uint64_ids_are_the_int64_ids_with_their_bits(device):
    ids = torch.tensor([2**64 - 1, 2**63, 5], dtype=torch.uint64).to(device)
    module = ones(device, padding_idx=2**64 - 1)
    assert module(ids)[:, 0].tolist() == [0, 1, 1]
    assert module.table.keys().tolist() == [-(2**63), 5]
    assert module.table.contains(ids).tolist() == [False, True, True]
    bags = kv.DynamicEmbeddingBagCollection([kv.TableConfig(n, 2) for n in "ab"], device=device)
    bags({"a": ids, "b": torch.tensor([2**32 - 1] * 3, dtype=torch.uint32).to(device)})
    assert [table.keys().tolist() for table in bags.tables.values()] == [
        [-(2**63), -1, 5],
        [2**32 - 1],
    ]


@pytest.mark.parametrize("kind", [{}, {"mode": "sum"}, {"mode": "max"}], ids=str)
@pytest.mark.parametrize("has_gaps", [False, True])
def test_jagged_ids(device, kind, has_gaps):
    (ours, theirs), rows = twins(device, **kind), skewed(device, 3, 4)
    lengths = torch.tensor([4, 1, 2], device=device)
    parts = [row[:length] for row, length in zip(rows, lengths, strict=True)]
    ids = torch.nested.as_nested_tensor([raw(part) for part in parts], layout=torch.jagged)
    if has_gaps:
        ids = torch.nested.narrow(raw(rows), 1, 0 * lengths, lengths, layout=torch.jagged)
    optimizers = kv.optim.SGD(ours, 1), torch.optim.SGD(theirs.parameters(), 1)
    out, expected = ours(ids), torch.cat([theirs(part[None]).view(-1, DIM) for part in parts])
    if not kind:
        out = (out if has_gaps else out + 0 * ids.unsqueeze(-1)).values()
    torch.testing.assert_close(out, expected)
    (out.square().sum() + expected.square().sum()).backward()
    for optimizer in optimizers:
        optimizer.step()
    assert_same_rows(ours, theirs)


@pytest.mark.parametrize("way", ["to_empty", "assign"])
def test_a_model_is_made_on_the_meta_device(device, way):
    tables = configs()

    def build():
        bags = kv.DynamicEmbeddingBagCollection(tables)
        return nn.ModuleList([with_head(ones(None)), ones(None), bags])

    with torch.device("meta"):
        model = build()
        model[1].table = model[0][0].table
        assert model[0](torch.zeros(5, 3, dtype=torch.int64)).shape == (5, 3, 1)
    optimizer, ids = kv.optim.Adagrad(model, 0.5), torch.tensor([7], device=device)
    if way == "to_empty":
        model.to_empty(device=device)
    else:
        model.load_state_dict(build().state_dict(), assign=True)
        model.to(device)
    assert {each.device for each in model.parameters()} == {model[2].tables["tag"].device, device}
    step_on(model[1], optimizer, ids)
    assert first_column(model[0][0]) == [0.5] and model[1].anchor is model[0][0].anchor
    assert len(model.to("meta")[1].table) == 0
