"""Served copies of models, and the publications that keep them up to date."""

import copy
import io
import threading

import features
import pytest
import torch
import torch.distributed as dist
from launch import on_workers, run
from safetensors import safe_open
from torch import nn
from twins import ROWS, all_ids, raw

import mshadow_kv as kv

ROW_TYPES = ["int8", "int4", "float16", "bfloat16", "float32"]


class Model(nn.Module):
    """Every kind of module, two of them tied."""

    def __init__(self, device, **options):
        super().__init__()
        self.bags = kv.DynamicEmbeddingBagCollection(features.configs(**options))
        self.each = kv.DynamicEmbeddingCollection(features.configs(**options))
        self.items = kv.DynamicEmbedding(8, padding_idx=0, **options)
        self.history = kv.DynamicEmbeddingBag(8, mode="max")
        self.history.table = self.items.table
        self.head = nn.Linear(17 + 6 + 8 + 8, 1)
        self.to(device)

    def forward(self, ids):
        batch = {"user": ids[:, 0], "item": ids[:, 1], "history": ids, "tags": ids[:, 1:]}
        parts = self.bags(batch).values(), self.each(batch)["item"].values()
        return self.head(torch.cat([*parts, self.items(ids[:, 2]), self.history(ids)], 1))


def draw(device, samples=16):
    return raw(torch.randint(ROWS, (samples, 3))).to(device)


def train(model, optimizer, device, steps=2):
    for _ in range(steps):
        optimizer.zero_grad()
        model(draw(device)).square().mean().backward()
        optimizer.step()


def trained(device, **options):
    model = Model(device, **options)
    optimizer = kv.optim.Adagrad(model, 0.1)
    train(model, optimizer, device)
    return model, optimizer


def tables_of(model):
    return [model.items.table, *model.bags.tables.values(), *model.each.tables.values()]


def assert_same_rows(served, other):
    for ours, theirs in zip(tables_of(served), tables_of(other), strict=True):
        torch.testing.assert_close(ours.items(), theirs.items(), rtol=0, atol=0)


@pytest.mark.parametrize("rows", ROW_TYPES)
def test_a_served_model_is_its_model_with_rounded_rows(device, rows):
    model, _ = trained(device)
    served, ids = kv.for_serving(model, rows), draw(device, 40)
    assert served.history.table is served.items.table and isinstance(served, Model)
    assert model.training and not served.training
    for table, small in zip(tables_of(model), tables_of(served), strict=True):
        (keys, values), (same, rounded) = table.items(), small.items()
        step = (values.amax(1) - values.amin(1))[:, None] / {"int8": 255, "int4": 15}.get(rows, 1e9)
        assert torch.equal(keys, same)
        assert ((rounded - values).abs() <= step / 2 + values.abs().max() / 256).all()
        table.insert(keys, rounded)
    assert torch.equal(served(ids), model.eval()(ids))
    assert not served(ids).requires_grad
    with pytest.raises(TypeError, match="a served module has no checkpoints"):
        served.items.save("unused")


@pytest.mark.parametrize("rows", ["int8", "int4"])
def test_the_codes_are_those_of_pytorch(device, rows, tmp_path):
    values = torch.randn(500, 64) * torch.logspace(-3, 3, 500)[:, None]
    values[0], values[1] = 0.3, torch.arange(64) / 2
    module = kv.DynamicEmbedding.from_pretrained(torch.arange(500), values, device=device)
    kv.Publisher(module, tmp_path, rows).publish()
    with safe_open(next(tmp_path.glob("*whole*")), "pt") as file:
        ours = file.get_tensor("values")[file.get_tensor("keys").argsort()]
    if rows == "int4":
        assert torch.equal(ours, torch.ops.quantized.embedding_bag_4bit_prepack(values))
        return
    # Its scale and bias are floats, so they agree to half precision, and the codes but for ties.
    theirs = torch.ops.quantized.embedding_bag_byte_prepack(values)[1:]
    ours, floats = ours[1:], theirs[:, 64:].contiguous().view(torch.float32)
    halves = ours[:, 64:].contiguous().view(torch.float16).float()
    torch.testing.assert_close(halves, floats, rtol=1e-3, atol=2**-24)
    apart = (ours[:, :64].int() - theirs[:, :64]).abs()
    assert apart.max() <= 1 and apart.float().mean() < 0.06


def test_a_serving_table_takes_keys_of_any_shape_and_refuses_mistakes(device):
    table = kv.ServingTable(2, "float16", device=device)
    keys = torch.tensor([[7, -1], [7, 3]], dtype=torch.int32, device=device)
    table.insert(keys, torch.arange(8.0, device=device).view(2, 2, 2))
    table.erase(keys[1, 1:])
    for call in (table.find, table.contains, table.erase, lambda ids: table.insert(ids, keys)):
        with pytest.raises(TypeError, match="keys must be a tensor"):
            call([7])
    with pytest.raises(ValueError, match=r"values must have shape \[2, 2, 2\]"):
        table.insert(keys, torch.ones(4, 2, device=device))
    assert table.contains(keys).tolist() == [[True, True], [True, False]]
    assert table.find(keys).tolist() == [[[4, 5], [2, 3]], [[4, 5], [0, 0]]]


def test_a_row_that_cannot_be_stored_names_its_key_and_table(device, tmp_path):
    model, _ = trained(device)
    model.bags.tables["tag"].insert(
        torch.tensor([-77]).to(device), torch.tensor([[7e4]]).to(device)
    )
    for action in (lambda: kv.for_serving(model), kv.Publisher(model, tmp_path).publish):
        with pytest.raises(kv.Error, match=r'key -77 .* "bags.tables.tag"'):
            action()
    assert -77 in kv.for_serving(model, "bfloat16").bags.tables["tag"].keys().tolist()
    with pytest.raises(ValueError, match="rows must be one of"):
        kv.for_serving(model, "int2")
    with pytest.raises(ValueError, match="no serving table"):
        kv.refresh(model, tmp_path)


@pytest.mark.parametrize("incremental", [False, True])
def test_a_server_follows_training_and_checkpoints_go_on(device, incremental, tmp_path):
    model = Model(device, incremental=incremental, max_size=ROWS // 2 + 48, eviction="lru")
    publisher = kv.Publisher(torch.compile(model), tmp_path / "rows", "int4")
    served, optimizer = kv.for_serving(model, "int4"), kv.optim.Adagrad(model, 0.1)
    assert kv.refresh(served, tmp_path / "rows") == (0, {})
    restored = kv.HashTable(8, device=device, eviction="lru")
    for step in range(1, 9):
        train(model, optimizer, device)
        model.items.table.erase(draw(device, 2))
        if step == 5:
            model.load_state_dict(copy.deepcopy(model.state_dict()))
        assert publisher.publish({"step": str(step)}) == step
        model.items.table.save(tmp_path / f"{step}", increment=incremental and step not in (1, 5))
        restored.load(tmp_path / f"{step}")
        torch.testing.assert_close(restored.items(), model.items.table.items(), rtol=0, atol=0)
        if step != 3:
            assert kv.refresh(served, tmp_path / "rows") == (step, {"step": str(step)})
            assert_same_rows(served, kv.for_serving(model, "int4"))
    with pytest.raises(kv.Error, match="int4 elements, and the table's . int8"):
        kv.refresh(kv.for_serving(model), tmp_path / "rows")


def test_threads_query_while_a_model_is_refreshed(device, tmp_path):
    keys = torch.arange(9000, device=device)
    module = kv.DynamicEmbedding.from_pretrained(keys, torch.zeros(9000, 16, device=device))
    publisher, served = kv.Publisher(module, tmp_path), kv.for_serving(module)
    done, torn = threading.Event(), []

    def query():
        while not done.is_set():
            rows = served(keys)
            torn.append(not torch.equal(rows, rows[:, :1].expand_as(rows)))

    reader = threading.Thread(target=query)
    reader.start()
    for version in range(1, 12):
        module.table.insert(keys, torch.full((9000, 16), float(version), device=device))
        publisher.publish()
        kv.refresh(served, tmp_path)
    done.set()
    reader.join()
    assert torn and not any(torn) and (served(keys) == 11).all()


def test_a_served_model_is_copied_stored_and_converted(device):
    model, _ = trained(device)
    served, ids, stored = kv.for_serving(model), draw(device), io.BytesIO()
    expected = served(ids)
    torch.save(served, stored)
    unpickled = torch.load(io.BytesIO(stored.getvalue()), weights_only=False)
    loaded = kv.for_serving(Model(device))
    loaded.load_state_dict(served.state_dict())
    twins = [copy.deepcopy(served), unpickled, loaded, copy.deepcopy(served).cpu().to(device)]
    served.items.table.erase(ids)
    for twin in twins:
        assert torch.equal(twin(ids), expected) and twin.history.table is twin.items.table
    torch.testing.assert_close(loaded.half()(ids), expected.half(), rtol=0.02, atol=0.02)
    with pytest.raises(RuntimeError, match="items.image: its rows are 8 int8 elements"):
        kv.for_serving(model, "int4").load_state_dict(served.state_dict())


class Retrieval(nn.Module):
    def __init__(self, device):
        super().__init__()
        self.ranking = trained(device)[0]

    def forward(self, ids):
        query = self.ranking.history(ids)
        return self.ranking(ids), *self.ranking.items.table.nearest(query, 3, exclude=ids)


IN_ANOTHER_PROCESS = """
import sys, torch, mshadow_kv as kv
folder = sys.argv[1]
decoy = kv.for_serving(kv.DynamicEmbedding(8))
program, ids = torch.export.load(f"{folder}/model.pt2").module(), torch.load(f"{folder}/ids.pt")
before = program(ids)
kv.refresh(program, f"{folder}/rows")
torch.save([before, program(ids)], f"{folder}/results.pt")
"""


def test_an_export_runs_in_another_process_with_its_own_rows(device, tmp_path):
    model = Retrieval(device)
    served, ids = kv.for_serving(model), draw(device, 7)
    expected, shapes = [served(ids)], [{0: torch.export.Dim.DYNAMIC}]
    program = torch.export.export(served, (draw(device),), dynamic_shapes=shapes)
    assert len(program.constants) == len(tables_of(served.ranking))
    torch.export.save(program, tmp_path / "model.pt2")
    strict = torch.export.export(served, (ids,), strict=True)

    model.ranking.items.table.insert(all_ids(device), torch.randn(ROWS, 8, device=device))
    kv.Publisher(model, tmp_path / "rows").publish()
    kv.refresh(served, tmp_path / "rows")
    expected.append(served(ids))
    torch.testing.assert_close(strict.module()(ids), expected[0])
    torch.save(ids, tmp_path / "ids.pt")
    run(0, "-c", IN_ANOTHER_PROCESS, tmp_path)
    torch.testing.assert_close(torch.load(tmp_path / "results.pt"), expected)
    assert not torch.equal(expected[0][1], expected[1][1])


def test_compiled_copies_read_their_own_live_rows(device):
    first, second = (kv.for_serving(Retrieval(device)) for _ in range(2))
    ids = draw(device)
    for served in (first, second, first):
        compiled = torch.compile(served, fullgraph=True, backend="aot_eager")
        torch.testing.assert_close(compiled(ids), served(ids))
        served.ranking.items.table.erase(ids[0])


def sharded(folder):
    torch.manual_seed(dist.get_rank())
    bags = kv.ShardedDynamicEmbeddingBagCollection(features.configs())
    model = nn.ModuleDict({"bags": bags, "head": nn.Linear(1, 1)})
    publisher = kv.Publisher(nn.parallel.DistributedDataParallel(model), folder, "float32")
    optimizer = kv.optim.SGD(model, 0.1)
    for _ in range(3):
        bags(features.jagged(features.draw("cpu", 4))).values().sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        bags.tables["user"].erase(all_ids("cpu")[:2])
        publisher.publish()
    own = {name: table.items() for name, table in bags.tables.items()}
    served = kv.for_serving(model, "float32")
    bags.tables["tag"].insert(all_ids("cpu"), torch.ones(ROWS, 1) / dist.get_rank())
    with pytest.raises(kv.Error, match="not finite"):
        publisher.publish()
    return own, served


def test_sharded_workers_publish_to_one_server(tmp_path):
    owns, copies = zip(*on_workers(2, sharded, tmp_path), strict=True)
    plain = kv.DynamicEmbeddingBagCollection(features.configs())
    served = kv.for_serving(nn.ModuleDict({"bags": plain}), "float32")
    assert kv.refresh(served, tmp_path).number == 3
    for name in features.TABLES:
        keys, rows = (torch.cat(parts) for parts in zip(*(own[name] for own in owns), strict=True))
        for model in (served, *copies):
            expected = keys.sort().values, rows[keys.argsort()]
            torch.testing.assert_close(model["bags"].tables[name].items(), expected, rtol=0, atol=0)
    batch = features.jagged(features.draw("cpu", 4))
    assert torch.equal(copies[1]["bags"](batch).values(), served["bags"](batch).values())
