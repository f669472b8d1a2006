import weakref

import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from twins import DIM, ROWS, all_ids, assert_same_rows, contents, raw, skewed, twins

import mshadow_kv as kv

RULES = {
    "SGD": (kv.optim.SGD, torch.optim.SGD),
    "Adagrad": (kv.optim.Adagrad, torch.optim.Adagrad),
    "Adam": (kv.optim.Adam, torch.optim.SparseAdam),
}
MODULES = [{}, {"mode": "sum"}, {"mode": "mean"}]


def assert_same_gradient(ours, theirs):
    keys, sums = ours.gradient()
    rows = (keys[:, None] == all_ids(keys.device)).int().argmax(1)
    torch.testing.assert_close(
        sums.new_zeros(ROWS, DIM).index_add(0, rows, sums), theirs.weight.grad
    )


@pytest.mark.parametrize("shape", [(), (0,), (50,), (7, 3, 2)])
@pytest.mark.parametrize("padding", [None, 0])
def test_embedding_outputs_and_gradients(device, shape, padding):
    ours, theirs = twins(device, padding=padding)
    rows = skewed(device, *shape)
    outputs = ours(raw(rows)), theirs(rows)
    torch.testing.assert_close(*outputs)
    torch.autograd.backward(outputs, [torch.randn_like(outputs[0])] * 2)
    assert_same_gradient(ours, theirs)


@pytest.mark.parametrize("mode", ["sum", "mean", "max", "weighted", "learned"])
@pytest.mark.parametrize("layout", ["rows", "offsets", "last_offset"])
@pytest.mark.parametrize("padding", [None, 0])
def test_bag_outputs_and_gradients(device, mode, layout, padding):
    weighted, last = mode in ("weighted", "learned"), layout == "last_offset"
    pooling = {"mode": "sum" if weighted else mode, "include_last_offset": last}
    ours, theirs = twins(device, padding=padding, **pooling)
    rows, offsets = skewed(device, 10, 5), None
    if layout != "rows":
        rows, offsets = rows.flatten(), torch.tensor([0, 0, 2, 2, 45, 50], device=device)
    weights = [None, None]
    if weighted:
        given = torch.rand(rows.shape, device=device)
        weights = [given.clone().requires_grad_(mode == "learned") for _ in range(2)]
    outputs = ours(raw(rows), offsets, weights[0]), theirs(rows, offsets, weights[1])
    torch.testing.assert_close(*outputs)
    torch.autograd.backward(outputs, [torch.randn_like(outputs[0])] * 2)
    assert_same_gradient(ours, theirs)
    if mode == "learned":
        torch.testing.assert_close(weights[0].grad, weights[1].grad)


def loss_of(module, ids, target):
    out = module(ids)
    return (out.reshape(len(ids), -1, DIM) - target).square().mean()


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("kind", MODULES, ids=str)
@pytest.mark.parametrize("habit", ["plain", "in_backward", "accumulated", "twice"])
def test_a_hundred_steps_agree(device, rule, kind, habit):
    ours, theirs = twins(device, sparse=True, **kind)
    optimizers = [
        RULES[rule][0](ours.parameters(), lr=0.1, in_backward=habit == "in_backward"),
        RULES[rule][1](theirs.parameters(), lr=0.1),
    ]
    schedulers = [torch.optim.lr_scheduler.StepLR(each, 30, 0.5) for each in optimizers]
    buffer = torch.empty(8, 3, dtype=torch.int64, device=device)
    for _ in range(100):
        batches, target = skewed(device, 3, 8, 3), torch.randn(8, 1, DIM, device=device)
        sides = zip((ours, theirs), optimizers, schedulers, (raw(batches), batches), strict=True)
        for module, optimizer, scheduler, ids in sides:
            optimizer.zero_grad()
            if habit == "twice":
                (loss_of(module, ids[0], target) * loss_of(module, ids[1], target)).backward()
            for batch in {"twice": [], "accumulated": ids}.get(habit, ids[:1]):
                given = buffer.copy_(batch) if module is ours else batch
                loss_of(module, given, target).backward()
            optimizer.step()
            scheduler.step()
    assert_same_rows(ours, theirs)


def test_the_other_rules(device):
    ids, grad = torch.tensor([5], device=device), torch.tensor([[3.0, -4.0]], device=device)
    cases = [
        (lambda m: kv.optim.RowWiseAdagrad(m, 1), [1 - 3 / 12.5**0.5, 1 + 4 / 12.5**0.5]),
        (lambda m: kv.optim.Ftrl(m, 1, l1=1), [0, 7 / 5]),
        (lambda m: kv.optim.SGD(m, 1, weight_decay=0.5), [-2.5, 4.5]),
    ]
    for make, expected in cases:
        module = kv.DynamicEmbedding(2, device=device, initializer=kv.Initializer.constant(1))
        make(module).step(lambda module=module: module(ids).backward(grad))
        assert module.table.find(ids)[0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("by_model", [False, True])
@pytest.mark.parametrize("set_to_none", [False, True])
def test_zero_grad_discards(device, by_model, set_to_none):
    ours, theirs = twins(device)
    rows = skewed(device, 9)
    for module, rule, ids in ((ours, kv.optim.SGD, raw(rows)), (theirs, torch.optim.SGD, rows)):
        optimizer = rule(module.parameters(), lr=1)
        for steps in (0, 1, 2):
            out = module(ids)
            (module if by_model else optimizer).zero_grad(set_to_none)
            out.sum().backward()
            for _ in range(steps):
                optimizer.step()
        (module if by_model else optimizer).zero_grad(set_to_none)
        optimizer.step()
    assert_same_rows(ours, theirs)


@pytest.mark.parametrize("in_backward", [False, True])
@pytest.mark.parametrize("kind", [kv.DynamicEmbedding, kv.DynamicEmbeddingBag])
def test_an_evicted_keys_gradient_goes_nowhere(device, kind, in_backward):
    zeros = kv.Initializer.constant(0)
    module = kind(1, device=device, max_size=2, eviction="lru", initializer=zeros)
    optimizer = kv.optim.SGD(module, lr=1, in_backward=in_backward)
    out = module(torch.tensor([[1], [2]], device=device))
    module(torch.tensor([[3]], device=device))
    out.sum().backward()
    optimizer.step()
    assert {key: entry[0] for key, entry in contents(module.table).items()} == {2: [-1], 3: [0]}


@pytest.mark.parametrize("kind", MODULES[:2], ids=str)
def test_eval_changes_nothing(device, kind):
    ours, _ = twins(device, **kind)
    before = contents(ours.table)
    assert not ours.eval()(torch.tensor([[123, 456]], device=device)).any()
    ours(all_ids(device)[None])
    assert contents(ours.table) == before


def test_a_frozen_module_gets_no_gradient(device):
    ours, _ = twins(device)
    assert not ours.requires_grad_(False)(all_ids(device)).requires_grad


def test_a_table_goes_with_its_module(device):
    ours, _ = twins(device)
    optimizer, storage = kv.optim.SGD(ours, in_backward=True), weakref.ref(ours.table._storage)
    ours(all_ids(device)).sum().backward()
    del ours
    assert storage() is None
    optimizer.step()


def test_misuse_is_refused(device):
    ours, theirs = twins(device)
    with pytest.raises(TypeError, match="input must be torch.int64"):
        ours(torch.zeros(2, device=device))
    with pytest.raises(TypeError, match="params must all be of dynamic embeddings"):
        kv.optim.SGD(theirs.parameters())
    with pytest.raises(ValueError, match="lr must be at least 0"):
        kv.optim.Adam(ours, lr=-1)
    grad = torch.ones(ROWS, DIM, device=device)
    ours(all_ids(device)).backward(grad)
    grad.zero_()
    with pytest.raises(RuntimeError, match="changed in place"):
        kv.optim.SGD(ours).step()
    with pytest.raises(ValueError, match="1-D with 1-D offsets"):
        kv.DynamicEmbeddingBag(2, device=device)(all_ids(device))


@pytest.mark.parametrize("kind", MODULES[:2], ids=str)
def test_rows_in_host_memory_train_alike(gpu, kind):
    tier = {"gpu_bytes": 10 * 2 * DIM * 4, "rebalance_every": 3, "eviction": "lfu"}
    ours, theirs = twins(gpu, in_table=tier, **kind)
    optimizers = kv.optim.Adagrad(ours, 0.1), torch.optim.Adagrad(theirs.parameters(), 0.1)
    aside = torch.cuda.Stream()
    for _ in range(20):
        rows = ROWS - 1 - skewed(gpu, 8, 3)
        loss = loss_of(ours, raw(rows), 1) + loss_of(theirs, rows, 1)
        with torch.cuda.stream(aside):  # It renumbers rows whose gradient is yet to come.
            ours.table.prefetch(raw(torch.randint(ROWS, (6,), device=gpu)))
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert_same_rows(ours, theirs)
    assert ours.table.stats().host_bytes > 0


@pytest.mark.parametrize("way", ["own", "global", "profiler"])
def test_a_step_is_seen_by_hooks_and_the_profiler(device, way):
    optimizer, seen = kv.optim.SGD(twins(device)[0]), []
    if way == "profiler":
        with torch.autograd.profiler.profile() as profile:
            optimizer.step()
        seen = [
            event for event in profile.function_events if event.name == "Optimizer.step#SGD.step"
        ]
    else:
        register = (
            optimizer.register_step_pre_hook if way == "own" else register_optimizer_step_post_hook
        )
        with register(lambda *arguments: seen.append(arguments)):
            optimizer.step()
    assert len(seen) == 1
