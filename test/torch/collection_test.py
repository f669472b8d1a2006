"""The collections, beside PyTorch's own modules and beside a module for each table."""

import copy
import io
import json

import pytest
import torch
from features import NAMES, TABLES, Plain, configs, draw, jagged
from torch import nn
from torch.testing import assert_close
from twins import all_ids, contents, raw, skewed

import mshadow_kv as kv

Bags, Sequences = kv.DynamicEmbeddingBagCollection, kv.DynamicEmbeddingCollection
BUSY = {"max_size": 25, "eviction": "lfu", "admit_after": 2}


def in_form(form, drawn):
    batch = jagged(drawn)
    if form == "offsets":
        sizes = [len(rows) for rows, _ in drawn.values()]
        offsets = batch.offsets().int()
        return kv.JaggedBatch(batch.keys(), batch.values(), offsets=offsets, length_per_key=sizes)
    if form == "dict":
        nested = torch.nested.nested_tensor_from_jagged
        return {
            name: nested(raw(rows), nn.functional.pad(lengths.cumsum(0), (1, 0)))
            for name, (rows, lengths) in drawn.items()
        }
    return batch


def all_contents(collection):
    return {name: contents(table) for name, table in collection.tables.items()}


def loss_of(out):
    if isinstance(out, dict):
        return sum((rows.values().float() - 1).square().sum() for rows in out.values())
    return (out.values().float() - 1).square().sum()


def train(collection, optimizer, steps, run=None):
    for step in steps:
        torch.manual_seed(step)
        optimizer.zero_grad()
        loss_of((run or collection)(jagged(draw(collection.anchor.device, 5, 3)))).backward()
        optimizer.step()


@pytest.mark.parametrize("form", ["lengths", "offsets", "dict"])
@pytest.mark.parametrize("habit", ["plain", "in_backward", "accumulated"])
def test_bags_train_as_pytorch_does(device, form, habit):
    ours = Bags(configs(), device=device)
    theirs = Plain(ours)
    optimizers = (
        kv.optim.Adagrad(ours, 0.1, in_backward=habit == "in_backward"),
        torch.optim.Adagrad(theirs.parameters(), 0.1),
    )
    for step in range(20):
        for _ in range(3 if habit == "accumulated" else 1):
            drawn = draw(device, step % 7, 50 if step == 5 else 4)
            out, (expected, _) = ours(in_form(form, drawn)), theirs(drawn)
            assert (out.keys(), out.length_per_key()) == (NAMES, [4, 6, 6, 1])
            assert_close(out.to_dict(), expected, rtol=1e-4, atol=1e-4)
            assert_close(out["history"], out.values()[:, 10:16])
            grad = torch.randn_like(out.values())
            torch.autograd.backward([out.values(), torch.cat([*expected.values()], 1)], [grad] * 2)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    theirs.assert_rows_of(ours)


@pytest.mark.parametrize("form", ["lengths", "offsets", "dict"])
def test_sequences_train_as_pytorch_does(device, form):
    ours = Sequences(configs(), device=device)
    theirs = Plain(ours)
    optimizers = kv.optim.SGD(ours, 0.01), torch.optim.SGD(theirs.parameters(), 0.01)
    for step in range(10):
        drawn = draw(device, step)
        out, (_, expected) = ours(in_form(form, drawn)), theirs(drawn)
        assert list(out) == NAMES
        for name, rows in out.items():
            assert_close(rows.values(), expected[name])
            assert rows.lengths().tolist() == drawn[name][1].tolist()
        (loss_of(out) + sum((rows - 1).square().sum() for rows in expected.values())).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    theirs.assert_rows_of(ours)


def test_a_dict_of_dense_tensors(device):
    ours = Bags(configs(), device=device)
    shapes = {"tags": (9, 0), "history": (9, 40), "user": (9,), "item": (9, 1)}
    given = {name: skewed(device, *shape) for name, shape in shapes.items()}
    drawn = {
        name: (rows.flatten(), rows.new_full((9,), rows.numel() // 9))
        for name, rows in given.items()
    }
    expected, _ = Plain(ours)(drawn)
    assert_close(ours({name: raw(rows) for name, rows in given.items()}).to_dict(), expected)


@pytest.mark.parametrize("frozen", [False, True])
def test_weights_get_their_gradient(device, frozen):
    ours, drawn = Bags(configs(), device=device).requires_grad_(not frozen), draw(device, 8)
    theirs = Plain(ours)
    kv.optim.SGD(ours, 1, in_backward=True)
    weights = {
        name: torch.rand(len(rows), device=device, requires_grad=True)
        for name, (rows, _) in drawn.items()
    }
    joined = torch.cat([*weights.values()]).detach().requires_grad_()
    out = ours(jagged(drawn, weights=joined)).values()
    expected = torch.cat([*theirs(drawn, weights)[0].values()], 1)
    assert_close(out, expected)
    torch.autograd.backward([out, expected], [torch.randn_like(out)] * 2)
    assert_close(joined.grad, torch.cat([each.grad for each in weights.values()]))
    torch.optim.SGD(theirs.parameters(), 0 if frozen else 1).step()
    theirs.assert_rows_of(ours)


def test_the_gradient_by_key(device):
    ours = Bags(configs(), device=device)
    theirs = Plain(ours)
    assert ours.gradient() is None
    for drawn in (draw(device, 6), draw(device, 3)):
        ours(jagged(drawn)).values().sum().backward()
        sum(rows.sum() for rows in theirs(drawn)[0].values()).backward()
    for name, (keys, sums) in ours.gradient().items():
        rows = (keys[:, None] == all_ids(device)).int().argmax(1)
        expected = theirs.rows[name].grad
        assert_close(torch.zeros_like(expected).index_add(0, rows, sums), expected)


@pytest.mark.parametrize("rule", ["SGD", "Adagrad", "RowWiseAdagrad", "Adam", "Ftrl"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_the_bits_are_those_of_a_module_for_each_table(device, rule, dtype):
    widths, options = {"a": 16, "b": 3, "c": 12}, {"max_size": 25, "eviction": "lru"}
    tables = [kv.TableConfig(n, w, seed=w, lr_scale=w / 8, **options) for n, w in widths.items()]
    together = Bags(tables, device=device, dtype=dtype)
    alone = {
        name: kv.DynamicEmbeddingBag(w, mode="sum", seed=w, device=device, dtype=dtype, **options)
        for name, w in widths.items()
    }
    make = getattr(kv.optim, rule)
    groups = [{"params": alone[n].parameters(), "lr": w / 8 / 16} for n, w in widths.items()]
    optimizers = make(together, 1 / 16), make(groups)
    for _ in range(15):
        ids = {name: raw(skewed(device, 6, 3)) for name in widths}
        outs = together(ids).values(), torch.cat([alone[n](ids[n]) for n in widths], 1)
        assert torch.equal(*outs)
        torch.autograd.backward(outs, [torch.randn_like(outs[0])] * 2)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert all_contents(together) == {name: contents(m.table) for name, m in alone.items()}
    assert together.tables["a"].stats().evicted > 0


@pytest.mark.parametrize("way", ["state_dict", "folder", "deepcopy", "pickle", "moved"])
def test_resumed_training_has_the_same_bits(device, way, tmp_path):
    whole, resumed = (Bags(configs(**BUSY), device=device) for _ in range(2))
    first = kv.optim.Adam(whole, 0.1)
    train(whole, first, range(5))
    resumed(jagged(draw(device, 3)))
    if way == "folder":
        for notes in ({}, {"epoch": "1"}):
            whole.save(tmp_path, notes)
        assert len(list(tmp_path.iterdir())) == len(TABLES) + 1
        assert resumed.load(tmp_path) == {"epoch": "1"}
    elif way == "state_dict":
        resumed.load_state_dict(whole.state_dict())
    elif way == "pickle":
        torch.save(whole, file := io.BytesIO())
        resumed = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    else:
        resumed = copy.deepcopy(whole)
        resumed = resumed.cpu().to(device) if way == "moved" else resumed
    second = kv.optim.Adam(resumed)
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    train(whole, first, range(5, 30))
    train(resumed, second, range(5, 30))
    assert all_contents(resumed) == all_contents(whole)
    assert whole.tables["item"].stats().evicted > 0


def test_a_table_saves_increments_of_its_own(device, tmp_path):
    bags, copied = Bags(configs(incremental=True), device=device), kv.HashTable(6)
    optimizer = kv.optim.SGD(bags, 0.1)
    for stage in range(3):
        torch.manual_seed(stage)
        loss = loss_of(bags(jagged(draw(device, 4))))
        bags.tables["item"].save(tmp_path / f"{stage}a", increment=stage > 0)
        loss.backward()
        optimizer.step()
        bags.tables["item"].save(tmp_path / f"{stage}b", increment=True)
        for half in "ab":
            copied.load(tmp_path / f"{stage}{half}")
    assert contents(copied) == contents(bags.tables["item"])


def test_a_load_that_fails_changes_no_table(device, tmp_path):
    saved, bags = Bags(configs(), device=device), Bags(configs(seed=1), device=device)
    for module in (saved, bags):
        module(jagged(draw(device, 5)))
    saved.save(tmp_path)
    before = all_contents(bags)
    with pytest.raises(kv.Error, match=r"has the tables \['tag'\]"):
        Bags(configs()[:2]).load(tmp_path)
    with pytest.raises(kv.Error, match=r"lacks the tables \['more'\]"):
        Bags([*configs(), kv.TableConfig("more", 1)]).load(tmp_path)
    with pytest.raises(kv.Error, match="holds a collection"):
        kv.DynamicEmbedding(4).load(tmp_path)
    last = tmp_path / json.loads((tmp_path / "index.json").read_text())["tables"]["tag"][0]
    last.write_bytes(last.read_bytes()[:-1])
    with pytest.raises(kv.Error, match=last.name):
        bags.load(tmp_path)
    assert all_contents(bags) == before


def test_a_name_stays_text(tmp_path):
    bags = Bags([kv.TableConfig('/a "b"\n', 2)])
    bags({'/a "b"\n': torch.tensor([5])})
    bags.save(tmp_path)
    (loaded := Bags(bags.embedding_bag_configs())).load(tmp_path)
    assert all_contents(loaded) == all_contents(bags)


def test_eval_changes_nothing(device):
    bags = Bags(configs(), device=device).eval()
    assert not bags(jagged(draw(device, 5))).values().any()
    assert not any(map(len, bags.tables.values()))


def test_bad_batches_name_their_features(device):
    bags, ids = Bags(configs(), device=device), torch.arange(4, device=device)
    whole = dict.fromkeys(NAMES, ids)
    cases = [
        ({**whole, "colour": ids}, r"\['colour'\], which no table has"),
        ({name: ids for name in NAMES[1:]}, r"lacks the features \['user'\]"),
        (kv.JaggedBatch([*NAMES, "item"], ids, lengths=ids), r"repeats the features \['item'\]"),
        (kv.JaggedBatch(NAMES, ids, lengths=ids[:3]), "3 bags are not as many for each"),
        ({**whole, "tags": ids[:3]}, "'tags' has 3 samples"),
        ({**whole, "item": ids.float()}, "'item' must be torch.int64"),
        ({**whole, "item": ids.view(1, 2, 2)}, "'item' must be 1-D, 2-D or jagged"),
        (kv.JaggedBatch(NAMES, ids, lengths=ids * 0 + 1, weights=ids[:0]), "weights must have 4"),
        (ids, "must be a JaggedBatch"),
    ]
    for batch, cause in cases:
        with pytest.raises((TypeError, ValueError), match=cause):
            bags(batch)
    for given, cause in (
        ({"offsets": [0, 3, 2, 4, 4]}, '"item": its bag 0 has offsets that fall'),
        ({"lengths": [1, 1, 1, 0]}, '"tags": the lengths do not add up'),
    ):
        tensors = {name: torch.tensor(items, device=device) for name, items in given.items()}
        with pytest.raises(kv.Error, match=cause):
            bags(kv.JaggedBatch(NAMES, ids, **tensors))
            kv.synchronize()
    assert not any(map(len, bags.tables.values()))


def test_bad_tables_are_refused():
    one = kv.TableConfig("a", 2)
    cases = [
        (lambda: Bags([]), "one TableConfig or more"),
        (lambda: Bags([one, one]), r"tables \['a'\] are named more than once"),
        (lambda: Bags([one, kv.TableConfig("b", 2, ["a"])]), r"features \['a'\] are named"),
        (lambda: Bags([kv.TableConfig("b", 2, dtype=torch.half)], dtype=torch.float), "one dtype"),
        (lambda: kv.TableConfig("a", 2, features="ab"), "list of names"),
        (lambda: kv.TableConfig("a", 2, mode="max"), "mode must be"),
        (lambda: kv.TableConfig("a", 2, max_rows=1), "max_rows"),
    ]
    for make, cause in cases:
        with pytest.raises((TypeError, ValueError), match=cause):
            make()
    bags = Bags([one, kv.TableConfig("b", 2)])
    bags.tables["b"].to(dtype=torch.half)
    with pytest.raises(ValueError, match="'b' has another device or dtype"):
        bags(dict.fromkeys("ab", torch.tensor([1])))


class Scorer(nn.Module):
    def __init__(self, device):
        super().__init__()
        torch.manual_seed(3)
        self.bags, self.sequences = Bags(configs(**BUSY)), Sequences(configs())
        self.gain = nn.Parameter(torch.ones(()))
        self.to(device)

    def forward(self, batch, dense):
        weights = self.gain.expand_as(batch.values())
        weighted = kv.JaggedBatch(
            batch.keys(), batch.values(), lengths=batch.lengths(), weights=weights
        )
        pooled = self.bags(weighted)["history"].square().sum() + loss_of(self.bags(dense))
        return pooled + loss_of(self.sequences(batch))


def scorer_inputs(device, step, samples):
    torch.manual_seed(step)
    drawn = {name: (skewed("cpu", 2 * samples), torch.full((samples,), 2)) for name in NAMES[::-1]}
    drawn["item"][1][:2] += torch.tensor([1, -1]) * (step % 3)
    dense = {name: raw(skewed("cpu", samples)).to(device) for name in NAMES}
    return jagged(drawn).to(device), dense


def test_inside_a_compiled_model(device):
    eager, compiled = Scorer(device), Scorer(device)
    for model, run in ((eager, eager), (compiled, torch.compile(compiled, fullgraph=True))):
        optimizer = kv.optim.SGD(model, 0.01)
        for step in range(6):
            optimizer.zero_grad()
            run(*scorer_inputs(device, step, 2 + step // 2)).backward()
            optimizer.step()
    assert_close(compiled.gain.grad, eager.gain.grad)
    for name in ("bags", "sequences"):
        assert_close(*(all_contents(model.get_submodule(name)) for model in (compiled, eager)))


@pytest.mark.parametrize("in_backward", [False, True])
def test_a_whole_step_in_a_cuda_graph(gpu, in_backward, tmp_path):
    plain, captured = models = Scorer(gpu), Scorer(gpu)
    rate = torch.tensor(0.1, device=gpu)
    optimizers = [kv.optim.Adam(model, rate, in_backward=in_backward) for model in models]
    for table in (*captured.bags.tables.values(), *captured.sequences.tables.values()):
        table.reserve(table.options.max_size or 100)
    (batch, dense), graph = scorer_inputs(gpu, 0, 3), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured(batch, dense).backward()
        optimizers[1].step()
    for step in range(10):
        now = scorer_inputs(gpu, step, 3)
        optimizers[0].zero_grad()
        plain(*now).backward()
        optimizers[0].step()
        batch.values().copy_(now[0].values())
        batch.lengths().copy_(now[0].lengths())
        for name, ids in dense.items():
            ids.copy_(now[1][name])
        graph.replay()
        rate.mul_(0.9)
    for name in ("bags", "sequences"):
        assert all_contents(captured.get_submodule(name)) == all_contents(plain.get_submodule(name))
    plain.bags.save(tmp_path)
    with pytest.warns(UserWarning, match="capture it again"):
        captured.bags.load(tmp_path)


def test_a_step_is_one_native_call_each_way(device):
    bags = Bags([kv.TableConfig(f"t{t}", 4) for t in range(30)], device=device)
    kv.optim.Adam(bags, in_backward=True)
    native, calls = bags._front.native, []

    class Counting:
        def __getattr__(self, name):
            calls.append(name)
            return getattr(native, name)

    bags._front._native = Counting()
    bags(dict.fromkeys(bags.tables, all_ids(device))).values().sum().backward()
    assert calls == ["find_or_insert", "adam"]
