"""Sharded modules inside PyTorch's wrappers, clipped and scaled as one process would."""

import math
import pickle

import pytest
import torch
import torch.distributed as dist
from launch import on_workers
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.utils.checkpoint import checkpoint
from twins import DIM, all_ids, first_column, ones, raw, skewed, step_on, with_head

import mshadow_kv as kv


def mesh(device="cpu"):
    return init_device_mesh(device, (dist.get_world_size(),))


def train(way, device="cpu"):
    """All rows, each step's norm, and the last scale. The workers share each batch."""
    rank, count = (dist.get_rank(), dist.get_world_size()) if way else (0, 1)
    torch.manual_seed(3)
    kind = kv.ShardedDynamicEmbeddingBag if way else kv.DynamicEmbeddingBag
    run = model = nn.Sequential(kind(DIM, admit_after=2), nn.Linear(DIM, 2)).to(device)
    rows = kv.optim.Adagrad(model, 0.1) if way == "fsdp_after_optimizer" else None
    if way.startswith("ddp"):
        run = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=way == "ddp_views")
    if way == "fsdp_by_layer":
        for layer in model:
            fully_shard(layer, mesh=mesh(device))
    if way.startswith("fsdp"):
        fully_shard(model, mesh=mesh(device))
    dense = torch.optim.SGD(model.parameters(), 0.05, momentum=0.5, foreach=way != "fsdp_by_layer")
    optimizers = [rows or kv.optim.Adagrad(model, 0.1), dense]
    optimizers = optimizers if way.startswith("fsdp_") else [kv.optim.Combined(*optimizers)]
    scaler, norms = torch.GradScaler(device, 64), []
    for step in range(8):
        model.zero_grad(set_to_none=step % 3 == 2)
        for ids in raw(skewed("cpu", 2, 6, 3)).to(device):
            own = ids[rank::count]
            out = checkpoint(run, own, use_reentrant=False) if way == "by_hand" else run(own)
            scaler.scale((out - 1).square().mean()).backward()
        for parameter in model.parameters() if way == "by_hand" else ():
            dist.all_reduce(parameter.grad)
            parameter.grad /= count
        for optimizer in optimizers:
            scaler.unscale_(optimizer)
        norm = kv.clip_grad_norm_(model, 0.5, [2, math.inf][step % 2], foreach=step < 6)
        norms.append(norm.full_tensor() if way.startswith("fsdp") else norm)
        if step == 4:
            kv.clip_grad_value_(model, 0.1)
        for optimizer in optimizers:
            scaler.step(optimizer)
        scaler.update()
    return model.eval()[0](all_ids(device)[:, None]).detach().cpu(), torch.stack(norms).cpu()


@pytest.mark.parametrize(
    "way", ["ddp", "ddp_views", "by_hand", "fsdp", "fsdp_after_optimizer", "fsdp_by_layer"]
)
def test_two_workers_train_as_one_process(way):
    first, second = on_workers(2, train, way)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first, train(""), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("way", "count"), [("ddp_views", 2), ("fsdp", 1)])
def test_workers_on_one_gpu_train_as_one_process(gpu, way, count):
    for result in on_workers(count, train, way, "cuda"):
        torch.testing.assert_close(result, train(""), rtol=1e-4, atol=1e-4)


def overflow_on_one_worker():
    module = ones("cpu", kv.ShardedDynamicEmbedding, dtype=torch.float16, average=False)
    optimizer, ids = kv.optim.SGD(module, 2**-18), torch.tensor([7] * 4)
    module(ids).backward(torch.full((4, 2), 2.0**15, dtype=torch.float16))
    with pytest.warns(UserWarning, match="on every worker"):
        module.anchor.grad.norm()
    optimizer.step()  # The terms are finite, and their sum is too large for float16.
    scaler = torch.GradScaler("cpu", 4)
    optimizer.zero_grad()
    scaler.scale(module(ids).float().sum() * (1e5 if dist.get_rank() else 1)).backward()
    scaler.step(optimizer), scaler.update()
    return module(ids)[0].tolist(), scaler.get_scale()


def test_float16_sums_stay_finite_and_an_overflow_is_everyones():
    assert on_workers(2, overflow_on_one_worker) == [([0, 0], 2)] * 2


def in_mixed_precision():
    model = with_head(ones("cpu", kv.ShardedDynamicEmbedding))
    fully_shard(model, mesh=mesh(), mp_policy=MixedPrecisionPolicy(torch.bfloat16))
    step_on(model, kv.optim.SGD(model, 2**-12), torch.tensor([7]))
    return model(torch.tensor([7])).dtype, first_column(model[0])


def test_fully_shard_computes_in_its_type_over_float32_rows():
    assert on_workers(1, in_mixed_precision) == [(torch.bfloat16, [1 - 2**-12])]


def wrap_a_plain_module():
    for wrap in (nn.parallel.DistributedDataParallel, lambda it: fully_shard(it, mesh=mesh())):
        with pytest.warns(UserWarning, match="use its Sharded twin"):
            wrap(with_head(ones("cpu")))(torch.tensor([7]))
    pretrained = kv.DynamicEmbedding.from_pretrained(torch.tensor([7]), torch.ones(1, 2))
    return nn.parallel.DistributedDataParallel(with_head(pretrained))(torch.tensor([7])).item()


def test_plain_modules_on_several_workers_are_told_of_unless_frozen():
    assert on_workers(2, wrap_a_plain_module) == [2, 2]


def join_a_group(pickled):
    module = pickle.loads(pickled)
    step_on(module, kv.optim.SGD(module, 1), torch.arange(20))
    return first_column(module)


def test_a_module_may_be_made_before_its_process_group():
    module = kv.ShardedDynamicEmbedding.from_pretrained(torch.arange(20), torch.ones(20, 2), False)
    step_on(module, kv.optim.SGD(module, 1), torch.arange(20))
    assert sum(on_workers(2, join_a_group, pickle.dumps(module)), []) == [-1] * 20


def shard_on_the_meta_device():
    with torch.device("meta"):
        model = with_head(ones(None, kv.ShardedDynamicEmbedding))
    fully_shard(model, mesh=mesh()).to_empty(device="cpu")
    nn.init.ones_(model[1].weight)
    step_on(torch.compile(model, backend="aot_eager"), kv.optim.SGD(model, 1), torch.arange(9), 2)
    return first_column(model[0])


def test_fully_shard_takes_a_model_on_the_meta_device():
    assert sum(on_workers(2, shard_on_the_meta_device), []) == [-1] * 9
