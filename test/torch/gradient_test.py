"""What PyTorch does to a parameter's gradient reaches the rows, or says why not."""

import copy
import math
import random

import pytest
import torch
from features import Plain, configs, draw, jagged
from torch import nn
from torch.utils.checkpoint import checkpoint
from twins import (
    DIM,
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

ZEROINGS = {
    "none": lambda p: setattr(p, "grad", None),
    "zero_": lambda p: p.grad.zero_(),
    "data": lambda p: p.grad.data.zero_(),
    "detach": lambda p: p.grad.detach().zero_(),
    "foreach": lambda p: torch._foreach_zero_([p.grad]),
    "fill": lambda p: p.grad.fill_(0),
    "index": lambda p: p.grad.__setitem__(..., 0),
    "times": lambda p: p.grad.mul_(0),
    "new": lambda p: setattr(p, "grad", torch.zeros_like(p)),
    "new_like_grad": lambda p: setattr(p, "grad", torch.zeros_like(p.grad)),
    "new_data": lambda p: setattr(p.grad, "data", torch.zeros_like(p)),
    "copy": lambda p: p.grad.copy_(torch.zeros_like(p)),
}


def each_grad(change):
    return lambda model: [change(p) for p in model.parameters() if p.grad is not None]


def divide(p):
    p.grad /= 3
    p.grad.data /= 2


CHANGES = {
    "norm": lambda model: nn.utils.clip_grad_norm_(model.parameters(), 0.5),
    "norm_1": lambda model: nn.utils.clip_grad_norm_(model.parameters(), 2, 1, foreach=False),
    "norm_3": lambda model: kv.clip_grad_norm_(model, 0.5, 3, foreach=True),
    "norm_inf": lambda model: kv.clip_grad_norm_(model.parameters(), 0.1, math.inf),
    "loose_norm": lambda model: kv.clip_grad_norm_(model, 1e6),
    "value": lambda model: kv.clip_grad_value_(model, 0.05),
    "value_singly": lambda model: nn.utils.clip_grad_value_(model.parameters(), 0.1, foreach=False),
    "at_most": each_grad(lambda p: p.grad.data.clamp_(max=0.02)),
    "divide": each_grad(divide),
    "negate": each_grad(lambda p: torch.mul(p.grad, -0.5, out=p.grad)),
    "log": each_grad(lambda p: p.grad.data.norm(2)),
}


def models(device, **kind):
    ours, theirs = twins(device, **kind)
    head = nn.Linear(DIM, 1, device=device)
    return nn.Sequential(ours, head), nn.Sequential(theirs, copy.deepcopy(head))


def optimizers_of(ours, theirs):
    both = kv.optim.Combined(kv.optim.SGD(ours, 0.05), torch.optim.SGD(ours.parameters(), 0.05))
    return both, torch.optim.SGD(theirs.parameters(), 0.05)


def backward(ours, theirs, device):
    rows = skewed(device, 8, 3)
    for model, ids in ((ours, raw(rows)), (theirs, rows)):
        (model(ids) - 1).square().mean().backward()


@pytest.mark.parametrize("kind", [{}, {"mode": "mean", "padding": 0}, {"mode": "max"}], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_passes_changes_and_steps_agrees(device, kind, seed):
    ours, theirs = models(device, **kind)
    optimizers, choices = optimizers_of(ours, theirs), random.Random(seed)
    for _ in range(150):
        action = choices.choices(["backward", "change", "step", "zero"], [6, 4, 2, 1])[0]
        if action == "backward":
            backward(ours, theirs, device)
        elif action == "change" and theirs[1].weight.grad is not None:
            change = choices.choice(list(CHANGES.values()))
            torch.testing.assert_close(change(ours) is None, change(theirs) is None)
        elif action == "step":
            for model, optimizer in zip((ours, theirs), optimizers, strict=True):
                kv.clip_grad_norm_(model, 1) if theirs[1].weight.grad is not None else None
                optimizer.step()
        elif action == "zero":
            zero = each_grad(choices.choice(list(ZEROINGS.values())))
            zero(ours), zero(theirs)
    assert_same_rows(ours[0], theirs[0])
    torch.testing.assert_close(ours[1].weight, theirs[1].weight)


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_gives_what_it_does_for_a_parameter(device, change):
    ours, theirs = models(device)
    optimizers = optimizers_of(ours, theirs)
    backward(ours, theirs, device)
    results = CHANGES[change](ours), CHANGES[change](theirs)
    if "norm" in change or change == "log":
        torch.testing.assert_close(*results)
    for optimizer in optimizers:
        optimizer.step()
    assert_same_rows(ours[0], theirs[0])


@pytest.mark.parametrize("change", ["norm", "norm_inf", "value"])
def test_a_collection_is_clipped_with_all_its_tables(device, change):
    bags = kv.DynamicEmbeddingBagCollection(configs(), device=device)
    plain = Plain(bags)
    optimizers = kv.optim.Adagrad(bags, 0.1), torch.optim.Adagrad(plain.parameters(), 0.1)
    for _ in range(3):
        drawn = draw(device, 9)
        bags(jagged(drawn)).values().square().sum().backward()
        sum(each.square().sum() for each in plain(drawn)[0].values()).backward()
        torch.testing.assert_close(CHANGES[change](bags), CHANGES[change](plain))
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    plain.assert_rows_of(bags)


@pytest.mark.parametrize("way", [*ZEROINGS, "foreach_optimizer"])
def test_every_way_of_zeroing_clears_the_rows(device, way):
    model = with_head(ones(device))
    rows, dense = kv.optim.SGD(model, 1), torch.optim.Adam(model.parameters(), 0, foreach=True)
    for steps in (True, False, True):
        model(torch.tensor([7], device=device)).sum().backward()
        if steps:
            dense.step(), rows.step()
        each_grad(ZEROINGS[way])(model) if way in ZEROINGS else dense.zero_grad(set_to_none=False)
    assert first_column(model[0]) == [-1]


def test_what_cannot_reach_the_rows_is_told(device):
    module, ids = ones(device), torch.tensor([7], device=device)
    optimizer = kv.optim.SGD(module, 1)
    module(ids).sum().backward()
    with pytest.warns(UserWarning, match=r"nan_to_num_\(\) does not reach"):
        module.anchor.grad.nan_to_num_()
    with pytest.raises(ValueError, match="positive order"):
        kv.clip_grad_norm_(module, 1, 0)
    module.anchor.grad = module.anchor.grad.clone() / 2
    with pytest.warns(UserWarning, match="scale or clamp it in place"):
        optimizer.step()
    assert first_column(module) == [0]
    kv.optim.SGD(module, 1, in_backward=True)
    module(ids).sum().backward()
    with pytest.warns(UserWarning, match="in_backward has already applied"):
        kv.clip_grad_norm_(module, 1)


@pytest.mark.parametrize("change", ["unscale", "clip", "nesterov", "second_loss"])
def test_a_dense_gradient_of_the_same_memory_may_change(device, change):
    module, position = ones(device), nn.Parameter(torch.zeros(2, 2, device=device))
    rows, ids = kv.optim.SGD(module, 0.5), torch.tensor([1, 2], device=device)
    dense = torch.optim.SGD([position], momentum=0.9, nesterov=True, foreach=True)
    scaler = torch.GradScaler(device.type, enabled=change == "unscale")
    if change == "second_loss":
        out = torch.cat([position, module(ids)])
        (0.25 * out).sum().backward(retain_graph=True)
        (0.75 * out).sum().backward()
    else:
        out = module(ids[None]) + position[None]
        scaler.scale((out * torch.ones_like(out)).sum()).backward()
    if change == "clip":
        nn.utils.clip_grad_norm_([position], 0.1)
    scaler.step(dense), scaler.step(rows)
    assert first_column(module) == [0.5, 0.5]


@pytest.mark.parametrize("way", ["combined", "apart", "fused_first"])
@pytest.mark.parametrize("clips", [False, True])
def test_a_scaler_unscales_the_rows_once_and_skips_an_overflow(device, way, clips):
    ours, theirs = models(device)
    dense = torch.optim.SGD(ours.parameters(), 0.05, fused=way == "fused_first" or None)
    own = [dense, kv.optim.SGD(ours, 0.05)]
    own = [kv.optim.Combined(*own)] if way == "combined" else own
    sides = (ours, own, raw), (theirs, [torch.optim.SGD(theirs.parameters(), 0.05)], torch.clone)
    scalers = [torch.GradScaler(device.type, 1024) for _ in sides]
    for factor in (1, math.inf, 1, 1):
        rows = skewed(device, 8)
        for (model, optimizers, as_ids), scaler in zip(sides, scalers, strict=True):
            model.zero_grad()
            out = model[0](as_ids(rows))
            out.register_hook(lambda grad, factor=factor: grad * factor)  # Only the rows overflow.
            scaler.scale(model[1](out).square().mean()).backward()
            if clips:
                for optimizer in optimizers:
                    scaler.unscale_(optimizer)
                kv.clip_grad_norm_(model, 0.5)
            for optimizer in optimizers:
                scaler.step(optimizer)
            scaler.update()
    assert [scaler.get_scale() for scaler in scalers] == [512, 512]
    assert_same_rows(ours[0], theirs[0])


def test_a_scaler_finds_the_scale_of_float16_rows(device):
    module, unused = ones(device, dtype=torch.float16), ones(device)
    optimizers = kv.optim.SGD(module, 2.0**20), kv.optim.SGD(unused)
    scaler, ids = torch.GradScaler(device.type, 2.0**43), torch.tensor([1], device=device)
    for _ in range(4):
        module.zero_grad()
        scaler.scale(module(ids).float().sum() * 2**-26).backward()  # Unscaled, it would be 0.
        for optimizer in optimizers:
            scaler.step(optimizer)
        scaler.update()
    assert (scaler.get_scale(), first_column(module)) == (2.0**41, [1 - 2 / 64])
    with pytest.raises(RuntimeError, match="in_backward"):
        scaler.scale(ids), scaler.step(kv.optim.SGD(unused, in_backward=True))


@pytest.mark.parametrize("rule", ["Adafactor", "AdamW", "Adagrad", "RMSprop", "NAdam", "Rprop"])
@pytest.mark.parametrize("foreach", [False, True])
def test_dense_optimizers_pass_over_the_anchor(device, rule, foreach):
    model = with_head(ones(device))
    dense = getattr(torch.optim, rule)(model.parameters(), foreach=foreach)
    rows = kv.optim.SGD(model, 0.5)
    model(torch.tensor([1], device=device)).sum().backward()
    dense.step(), rows.step()
    assert model[1].weight.max() < 1 and first_column(model[0]) == [0.5]


@pytest.mark.parametrize("zeroes", [False, True])
def test_rows_that_no_optimizer_trains_are_told_of_and_take_bounded_memory(device, zeroes):
    model, ids = with_head(ones(device)), torch.arange(4096, device=device) % 3
    dense = torch.optim.SGD(model[not zeroes :].parameters(), 0)
    with pytest.warns(UserWarning, match="add an optimizer of kv.optim"):
        step_on(model, dense, ids, times=50)
    assert len(model[0]._trainable.pending._parts) < 8
    sums = [count * (1 if zeroes else 50) for count in (1366, 1365, 1365)]
    assert model[0].gradient()[1][:, 0].tolist() == sums


@pytest.mark.parametrize("in_backward", [False, True])
@pytest.mark.parametrize("compiled", [False, True])
def test_only_a_pass_that_reaches_the_anchor_trains(device, in_backward, compiled):
    model, ids = with_head(ones(device)), torch.tensor([1], device=device)
    optimizer, parameters = kv.optim.SGD(model, 0.5, in_backward=in_backward), [*model.parameters()]
    run = torch.compile(model, backend="aot_eager") if compiled else model
    torch.autograd.grad(run(ids).sum(), parameters)
    run(ids).sum().backward(inputs=parameters[1:])
    optimizer.step()
    assert first_column(model[0]) == [1]
    run(ids).sum().backward(inputs=parameters)
    optimizer.step()
    assert first_column(model[0]) == [0.5]


def test_assigning_what_autograd_grad_gave_is_told(device):
    module = ones(device)
    optimizer, loss = kv.optim.SGD(module), module(torch.tensor([1], device=device)).sum()
    (module.anchor.grad,) = torch.autograd.grad(loss, module.anchor)
    with pytest.warns(UserWarning, match="call backward"):
        optimizer.step()


def test_a_hook_on_every_parameter_gets_a_tensor(device):
    model, seen = with_head(ones(device)), []
    for parameter in model.parameters():
        parameter.register_hook(lambda gradient: seen.append(gradient.numel()))
    step_on(model, kv.optim.SGD(model, 1), torch.tensor([1], device=device), times=2)
    assert seen == [2, 0, 2, 0] and first_column(model[0]) == [-1]


@pytest.mark.parametrize("way", ["reentrant", "plain", "compiled"])
def test_activation_checkpointing_changes_nothing(device, way):
    busy = {"max_size": 30, "eviction": "lfu", "admit_after": 2, "seed": 1, "device": device}
    modules = [kv.DynamicEmbeddingBag(DIM, **busy) for _ in range(2)]
    optimizers = [kv.optim.Adagrad(module, 0.1) for module in modules]
    gain = torch.ones((), device=device, requires_grad=True)

    def loss(module, ids, gain):
        return (module(ids) * gain).square().sum()

    def recomputed(*arguments):
        return checkpoint(loss, *arguments, use_reentrant=way == "reentrant")

    run = torch.compile(recomputed, fullgraph=True) if way == "compiled" else recomputed
    for _ in range(20):
        ids = raw(skewed(device, 4, 3))
        for module, optimizer, each in zip(modules, optimizers, (loss, run), strict=True):
            optimizer.zero_grad()
            each(module, ids, gain).backward()
            optimizer.step()
    assert contents(modules[1].table) == contents(modules[0].table)


def test_a_clipped_and_scaled_step_in_a_cuda_graph(gpu):
    ours, theirs = models(gpu)
    ours[0].table.reserve(1000)
    optimizers, rows = optimizers_of(ours, theirs), skewed(gpu, 8, 3)
    ids, graph = raw(rows), torch.cuda.CUDAGraph()

    def step(model, optimizer, given):
        optimizer.zero_grad()
        (model(given) - 1).square().mean().backward()
        kv.clip_grad_norm_(model, 0.5)
        optimizer.step()

    step(theirs, torch.optim.SGD(theirs.parameters(), 0), rows)  # cuBLAS cannot start in a capture.
    with torch.cuda.graph(graph):
        step(ours, optimizers[0], ids)
    for _ in range(5):
        ids.copy_(raw(rows := skewed(gpu, 8, 3)))
        graph.replay()
        step(theirs, optimizers[1], rows)
    assert_same_rows(ours[0], theirs[0])
