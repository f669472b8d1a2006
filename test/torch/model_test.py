"""The modules inside a model: saved, moved, compiled and captured."""

import copy
import io

import pytest
import torch
from torch import nn
from twins import DIM, assert_same_table, contents, raw, skewed

import mshadow_kv as kv


class Model(nn.Module):
    def __init__(self, device, **options):
        super().__init__()
        torch.manual_seed(3)
        self.one = kv.DynamicEmbedding(DIM, **options)
        self.many = kv.DynamicEmbeddingBag(DIM, **options)
        self.dense = nn.Linear(DIM, 1)
        self.to(device)

    def forward(self, ids):
        twice = self.one(ids[:, 0]) + self.one(ids[:, 0])
        return (self.dense(twice * self.many(ids)).float() - 1).square().mean()

    def rows(self):
        return contents(self.one.table), contents(self.many.table)


def batch(device, step):
    torch.manual_seed(step)
    return raw(skewed("cpu", 16, 3)).to(device)


def train(model, optimizer, steps, run=None):
    for step in steps:
        optimizer.zero_grad()
        (model if run is None else run)(batch(model.dense.weight.device, step)).backward()
        optimizer.step()


def assert_close(a, b, tolerance=1e-5):
    for name in ("one", "many"):
        assert_same_table(a.get_submodule(name).table, b.get_submodule(name).table, tolerance)


def through_a_file(thing, **how):
    file = io.BytesIO()
    torch.save(thing, file)
    return torch.load(io.BytesIO(file.getvalue()), **how)


@pytest.mark.parametrize("way", ["state_dict", "optimizer_first", "files", "deepcopy", "pickle"])
def test_resumed_training_has_the_same_bits(device, way, tmp_path):
    busy = {"max_size": 30, "eviction": "lfu", "admit_after": 2}
    whole, resumed = Model(device, **busy), Model(device, **busy)
    first = kv.optim.Adam(whole, 0.1)
    train(whole, first, range(5))
    second = kv.optim.Adam(resumed) if way == "optimizer_first" else None
    if way == "files":
        for name in ("one", "many"):
            whole.get_submodule(name).save(tmp_path / name)
            resumed.get_submodule(name).load(tmp_path / name)
    elif way == "deepcopy":
        resumed = copy.deepcopy(whole)
    elif way == "pickle":
        resumed = through_a_file(whole, weights_only=False)
    else:
        resumed.load_state_dict(through_a_file(whole.state_dict()))
    second = second or kv.optim.Adam(resumed)
    second.load_state_dict(through_a_file(first.state_dict()))
    train(whole, first, range(5, 30))
    train(resumed, second, range(5, 30))
    assert resumed.rows() == whole.rows()
    assert whole.many.table.stats().evicted > 0


def test_load_state_dict_is_strict(device):
    model = Model(device)
    saved = model.state_dict()
    told = pytest.warns(UserWarning, match="was not loaded")
    with told, pytest.raises(RuntimeError, match='Missing key.*"one.scores"'):
        model.load_state_dict({k: v for k, v in saved.items() if k != "one.scores"})
    with pytest.raises(RuntimeError, match='Unexpected key.*"one.weight"'):
        model.load_state_dict({**saved, "one.weight": torch.zeros(1)})
    with pytest.raises(ValueError, match="values must have 6 along axis 1"):
        model.load_state_dict({**saved, "one.values": torch.zeros(0, 5)})


def test_a_subclass_keeps_what_it_adds(device):
    class Scaled(kv.DynamicEmbedding):
        def __init__(self, scale):
            super().__init__(DIM)
            self.scale, self.norm = nn.Parameter(torch.tensor(scale)), nn.LayerNorm(DIM)
            nn.init.constant_(self.norm.bias, scale)

    saved, restored = Scaled(5.0).to(device), Scaled(1.0).to(device)
    saved(batch(device, 0))
    restored.load_state_dict(saved.state_dict())
    assert (restored.scale.item(), restored.norm.bias.tolist()) == (5, [5] * DIM)
    assert contents(restored.table) == contents(saved.table)
    with pytest.raises(RuntimeError, match='Missing key.*"scale"'):
        restored.load_state_dict({k: v for k, v in saved.state_dict().items() if k != "scale"})


def test_a_hook_runs_before_a_state_dict_is_loaded(device):
    def double(module, state, prefix, *rest):
        state[prefix + "values"] = state[prefix + "values"] * 2

    saved, restored, ids = Model(device), Model(device), batch(device, 0)
    rows = saved.one(ids)
    restored.one.register_load_state_dict_pre_hook(double)
    restored.load_state_dict(saved.state_dict())
    assert torch.equal(restored.one.table.find(ids), 2 * rows)


def test_another_rule_starts_afresh(device):
    model = Model(device)
    train(model, kv.optim.Adam(model), range(2))
    before = contents(model.one.table)
    kv.optim.Ftrl(model)
    zeroed = {key: (row, [0] * 2 * DIM, score) for key, (row, _, score) in before.items()}
    assert contents(model.one.table) == zeroed


def test_training_goes_on_after_a_move(device):
    still, moved = Model("cpu"), Model("cpu")
    optimizers = [kv.optim.Adam(model, 0.1) for model in (still, moved)]
    train(still, optimizers[0], range(6))
    train(moved, optimizers[1], range(3))
    optimizers[1].zero_grad()
    moved(batch("cpu", 3)).backward()
    assert moved.to(device).one.table.device == device
    optimizers[1].step()
    train(moved, optimizers[1], range(4, 6))
    assert_close(moved, still, 1e-4)
    assert moved.bfloat16().many(batch(device, 0)).dtype == torch.bfloat16
    assert_close(moved, still, 1e-2)
    before = moved.rows()
    train(moved, optimizers[1], range(1))
    assert moved.rows() != before


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_with_a_scaler(device, dtype):
    plain, mixed = Model(device), Model(device)
    train(plain, kv.optim.SGD(plain, 0.1), [0] * 4)
    optimizer, scaler = kv.optim.SGD(mixed, 0.1), torch.GradScaler(device.type, 256)
    for factor in (1, 1, torch.inf, 1, 1):
        optimizer.zero_grad()
        with torch.autocast(device.type, dtype):
            loss = mixed(batch(device, 0)) * factor
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    assert_close(mixed, plain, 0.02)


@pytest.mark.parametrize("in_backward", [False, True])
@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_inside_a_compiled_model(device, in_backward, mode):
    eager, compiled = Model(device), Model(device)
    run = torch.compile(compiled, fullgraph=True, mode=mode)
    train(eager, kv.optim.SGD(eager, 0.1, in_backward=in_backward), range(6))
    optimizer = kv.optim.SGD(compiled, 0.1, in_backward=in_backward)
    for step in range(6):
        compiled.zero_grad()
        train(compiled, optimizer, [step], run)
    assert_close(compiled, eager)


@pytest.mark.parametrize("in_backward", [False, True])
def test_a_whole_step_in_a_cuda_graph(gpu, in_backward):
    models = Model(gpu), Model(gpu)
    rates = [torch.tensor(0.1, device=gpu) for _ in models]
    plain, captured = (
        kv.optim.Adam(model, rate, in_backward=in_backward)
        for model, rate in zip(models, rates, strict=True)
    )
    for module in (models[1].one, models[1].many):
        module.table.reserve(1000)
    ids, graph = batch(gpu, 0), torch.cuda.CUDAGraph()
    Model(gpu)(ids).backward()  # cuBLAS cannot start within a capture.
    with torch.cuda.graph(graph):
        models[1](ids).backward()
        captured.step()
    for step in range(10):
        train(models[0], plain, [step])
        ids.copy_(batch(gpu, step))
        graph.replay()
        for rate in rates:
            rate.mul_(0.9)
    assert models[1].rows() == models[0].rows()


def test_a_graph_of_the_module_alone_is_refused(gpu):
    model = Model(gpu, max_size=100)
    optimizer = kv.optim.SGD(model)
    graphed = torch.cuda.make_graphed_callables(model, (batch(gpu, 0),), allow_unused_input=True)
    with pytest.raises(RuntimeError, match="make_graphed_callables"):
        train(graphed, optimizer, range(1))
