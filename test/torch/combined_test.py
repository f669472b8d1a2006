"""One optimizer over rows and dense parameters."""

import copy

import pytest
import torch
from torch import nn
from torch.optim import lr_scheduler
from twins import DIM, assert_same_rows, contents, raw, skewed, twins

import mshadow_kv as kv

SCHEDULERS = {
    "step": lambda each: lr_scheduler.StepLR(each, 3, 0.5),
    "one_cycle": lambda each: lr_scheduler.OneCycleLR(each, 0.2, total_steps=12),
    "warm_up": lambda each: lr_scheduler.SequentialLR(
        each, [lr_scheduler.LinearLR(each), lr_scheduler.CosineAnnealingLR(each, 7)], [3]
    ),
}


def build(device):
    model = nn.Sequential(twins(device)[0], nn.Linear(DIM, 1, device=device))
    dense = torch.optim.AdamW(model.named_parameters(), 0.05)
    return model, kv.optim.Combined(kv.optim.Adam(model, 0.1), dense)


def train(model, optimizer, ids):
    def closure():
        optimizer.zero_grad()
        (loss := (model(ids) - 1).square().mean()).backward()
        return loss

    return optimizer.step(closure)


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_a_scheduler_sets_both_rates(device, scheduler):
    (rows, weight), head = twins(device), nn.Linear(DIM, 1, device=device)
    ours, theirs = nn.Sequential(rows, head), nn.Sequential(weight, copy.deepcopy(head))
    pairs = [
        (kv.optim.Adagrad(ours, 0.1), torch.optim.AdamW(ours.parameters(), 0.05)),
        (
            torch.optim.Adagrad(weight.parameters(), 0.1),
            torch.optim.AdamW(theirs[1].parameters(), 0.05),
        ),
    ]
    both = kv.optim.Combined(*pairs[0])
    pairs[1][0].defaults["momentum"] = 0  # For OneCycleLR, which asks for one.
    schedulers = [SCHEDULERS[scheduler](each) for each in (both, *pairs[1])]
    for _ in range(10):
        ids = skewed(device, 9)
        loss = train(ours, both, raw(ids))
        theirs[1].zero_grad()
        torch.testing.assert_close(loss, train(theirs, pairs[1][0], ids))
        pairs[1][1].step()
        for each in schedulers:
            each.step()
    assert_same_rows(rows, weight)


@pytest.mark.parametrize("way", ["state_dict", "deepcopy"])
def test_it_resumes_with_the_same_bits(device, way):
    (model, optimizer), batches = build(device), raw(skewed(device, 6, 9))
    for ids in batches[:3]:
        train(model, optimizer, ids)
    if way == "deepcopy":
        resumed, twin = copy.deepcopy((optimizer, model))
    else:
        twin, resumed = build(device)
        twin.load_state_dict(model.state_dict())
        resumed.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    for ids in batches[3:]:
        assert train(twin, resumed, ids) == train(model, optimizer, ids)
    assert contents(twin[0].table) == contents(model[0].table)
    assert [int(resumed.state[each]["step"]) for each in twin.parameters()] == [6, 6, 6]


def test_each_parameter_is_in_one_group(device):
    model, optimizer = build(device)
    more, extra = kv.DynamicEmbedding(2, device=device), nn.Parameter(torch.ones(1))
    optimizer.add_param_group({"params": more.parameters(), "lr": 3})
    optimizer.add_param_group({"params": [("extra", extra)]})
    groups = [(len(group["params"]), group["lr"]) for group in optimizer.param_groups]
    assert groups == [(1, 0.1), (1, 3), (2, 0.05), (1, 0.05)]
    assert optimizer.param_groups[2]["param_names"] == ["1.weight", "1.bias"]
    with pytest.raises(ValueError, match="more than one parameter group"):
        optimizer.add_param_group({"params": model[1].weight})
    with pytest.raises(ValueError, match="more than one of the optimizers"):
        kv.optim.Combined(optimizer, torch.optim.SGD(model.parameters()))
    with pytest.raises(ValueError, match=r"groups of \[1, 2\] parameters"):
        optimizer.load_state_dict(build(device)[1].state_dict())
    with pytest.raises(TypeError, match="each as an argument"):
        kv.optim.Combined([optimizer])
