import inspect
import math
import pydoc

import pytest
import torch

import mshadow_kv as kv

KEY_TYPES = [torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.int32, torch.int64]
KEY_TYPES += [torch.bool, torch.int8, torch.int16]
KEY_TYPES += [torch.uint8, torch.uint16, torch.uint32, torch.uint64]


def some(device, *shape, dtype=torch.float32, high=50):
    return torch.randint(-high, high, shape).to(device, dtype)


def any_keys(*shape, dtype):
    """On the CPU, where PyTorch sorts every type. Unsigned ones have their top bit set by half."""
    keys = torch.randint(-50, 50, shape)
    return keys > 0 if dtype == torch.bool else keys.to(dtype)


def assert_equal(got, expected):
    assert (got.dtype, got.tolist()) == (expected.dtype, expected.tolist())


@pytest.mark.parametrize("dtype", KEY_TYPES)
@pytest.mark.parametrize("descending", [False, True])
def test_sorts_agree_with_a_stable_sort(device, dtype, descending):
    for n in (0, 1, 5000):
        keys = any_keys(3, n, dtype=dtype)
        expected, order = keys.sort(stable=True, descending=descending)
        keys = keys.to(device)
        assert_equal(kv.argsort(keys[None], descending)[0], order)
        assert_equal(kv.argsort(keys[1], descending), order[1])

        flat, values = keys[0].clone(), torch.arange(n, device=device, dtype=torch.float32)
        kv.sort_by_key(flat, values, descending)
        assert_equal(flat, expected[0])
        assert_equal(values.long(), order[0])

        flat = keys.flatten().clone()
        kv.segmented_sort(flat, None, torch.arange(4, device=device) * n, descending)
        assert_equal(flat, expected.flatten())

        values = torch.arange(n, device=device).repeat(3, 1)
        kv.segmented_sort(keys, values, descending=descending)
        assert_equal(keys, expected)
        assert_equal(values, order)


@pytest.mark.parametrize("dtype", KEY_TYPES)
def test_values_of_any_type_move_with_their_keys(device, dtype):
    keys, values = torch.randperm(300), any_keys(300, dtype=dtype)
    moved = values.to(device, copy=True)
    kv.sort_by_key(keys.to(device, copy=True), moved)
    assert moved.tolist() == [values.tolist()[i] for i in keys.argsort()]


@pytest.mark.parametrize("dtype", KEY_TYPES[4:])
def test_ids_of_any_integer_type(device, dtype):
    ids, values = any_keys(300, dtype=dtype).to(device), some(device, 300)
    pairs = sorted(zip(ids.tolist(), values.tolist(), strict=True))
    distinct = sorted(set(ids.tolist()))
    keys, places, _ = kv.unique(ids)
    assert keys.tolist() == distinct and [distinct[at] for at in places] == ids.tolist()
    keys, totals = kv.reduce_by_key(ids, values, "max")
    assert list(zip(keys.tolist(), totals.tolist(), strict=True)) == list(dict(pairs).items())
    kv.vectorized_sort(values, ids)
    assert list(zip(ids.tolist(), values.tolist(), strict=True)) == pairs


def test_a_refused_sort_leaves_unsigned_keys_alone(device):
    keys = torch.tensor([200, 1], dtype=torch.uint8, device=device)
    with pytest.raises(ValueError, match="values must have 2"):
        kv.sort_by_key(keys, some(device, 3))
    assert keys.tolist() == [200, 1]


def test_add_take_grad_says_that_it_cuts_the_graph(device):
    dst, src = torch.zeros(1, 2, device=device), some(device, 1, 2).requires_grad_()
    with pytest.warns(UserWarning, match="autograd cannot follow"):
        kv.add_take_grad(dst, torch.tensor([0], device=device), src)
    assert torch.equal(dst, src)


@pytest.mark.parametrize("dtype", KEY_TYPES)
@pytest.mark.parametrize("largest", [False, True])
def test_topk_is_the_start_of_a_stable_sort(device, dtype, largest):
    for n, k in ((0, 0), (7, 7), (500, 3), (5000, 0), (5000, 100), (5000, 2000)):
        keys = any_keys(2, n, 3, dtype=dtype).transpose(1, 2)
        expected, order = keys.sort(stable=True, descending=largest)
        values, positions = kv.topk(keys.to(device), k, largest)
        assert_equal(values, expected[..., :k])
        assert_equal(positions, order[..., :k])


def test_topk_has_a_gradient_and_refuses_a_bad_k(device):
    keys = torch.tensor([1.0, 5, 3, 5], device=device, requires_grad=True)
    (kv.topk(keys, 3)[0] * torch.tensor([1, 2, 3], device=device)).sum().backward()
    assert keys.grad.tolist() == [0, 1, 3, 2]
    for k in (-1, 5):
        with pytest.raises(ValueError, match=rf"cannot take {k} .* shape \(4,\)"):
            kv.topk(keys, k)


def test_nan_is_greatest(device):
    keys = torch.tensor([1, -math.nan, -math.inf, math.nan, 0], device=device)
    assert kv.argsort(keys).tolist() == [2, 4, 0, 1, 3]


def test_vectorized_sort(device):
    values, segments = some(device, 3000), some(device, 3000, dtype=torch.int32, high=5)
    expected = sorted(zip(segments.tolist(), values.tolist(), strict=True))
    kv.vectorized_sort(values, segments)
    assert list(zip(segments.tolist(), values.tolist(), strict=True)) == expected


@pytest.mark.parametrize("dtype", KEY_TYPES[:4])
def test_add_take_grad_works_on_a_view(device, dtype):
    whole, src = some(device, 9, 8, dtype=dtype, high=3), some(device, 5, 60, dtype=dtype, high=3).T
    index = torch.randint(9, (60,), device=device)
    expected = whole.clone()
    expected[:, 1:6].index_add_(0, index, src)
    kv.add_take_grad(whole[:, 1:6], index, src)
    assert torch.equal(whole, expected)


@pytest.mark.parametrize("n", [0, 3000])
def test_unique_and_reduce_by_key(device, n):
    keys, values = some(device, n, dtype=torch.int64), some(device, n)
    expected = keys.unique(return_inverse=True, return_counts=True)
    assert all(map(torch.equal, kv.unique(keys), expected))
    for ours, theirs in (("sum", "sum"), ("min", "amin"), ("max", "amax")):
        totals = values.new_zeros(len(expected[0]))
        totals.scatter_reduce_(0, expected[1], values, theirs, include_self=False)
        assert all(map(torch.equal, kv.reduce_by_key(keys, values, ours), (expected[0], totals)))


def test_opcheck(device):
    keys, ids = some(device, 12), torch.randint(4, (12,), device=device)
    calls = [
        ("sort_by_key", keys, ids),
        ("segmented_sort", keys.view(3, 4), ids.view(3, 4)),
        ("segmented_sort", keys, None, torch.tensor([0, 5, 12], device=device), True),
        ("vectorized_sort", keys, ids),
        ("argsort", keys.view(3, 4).T),
        ("topk", keys.view(3, 4).T.clone().requires_grad_(), 2),
        ("add_take_grad", some(device, 4, 3), ids, some(device, 12, 3)),
        ("unique", ids.view(3, 4)),
        ("reduce_by_key", ids, keys, "max"),
    ]
    for name, *arguments in calls:
        results = torch.library.opcheck(getattr(torch.ops.mshadow_kv, name), tuple(arguments))
        assert set(results.values()) == {"SUCCESS"}


def test_a_mistake_names_its_argument(device):
    dst, index, src = some(device, 4, 3), torch.arange(2, device=device), some(device, 2, 3)
    with pytest.raises(TypeError, match="index must be torch.int32 or torch.int64, not torch.bool"):
        kv.add_take_grad(dst, index.bool(), src)
    with pytest.raises(TypeError, match="src must be torch.float32, not torch.float16"):
        kv.add_take_grad(dst, index, src.half())
    with pytest.raises(ValueError, match=r"src must have 3 along axis 1, and has shape \[2, 2\]"):
        kv.add_take_grad(dst, index, src[:, :2])
    with pytest.raises(ValueError, match="keys must be 1-D"):
        kv.sort_by_key(dst, index)
    with pytest.raises(ValueError, match="dst is written in place"):
        kv.add_take_grad(dst.T, index, src)
    with pytest.raises(ValueError, match="keys is written in place, which autograd"):
        kv.sort_by_key(src[0].clone().requires_grad_() * 2, torch.arange(3, device=device))
    with pytest.raises(TypeError, match="values must be real numbers"):
        kv.sort_by_key(index, index.cfloat())
    with pytest.raises(ValueError, match="reduce must be"):
        kv.reduce_by_key(index, index, "mean")


def test_a_wrong_device_is_named(gpu):
    with pytest.raises(ValueError, match="index must be on cuda:0, not cpu"):
        kv.add_take_grad(some(gpu, 4, 3), torch.arange(2), some(gpu, 2, 3))


def test_an_id_out_of_range_is_raised_by_then(device):
    dst = torch.zeros(4, 1, device=device)
    with pytest.raises(kv.Error, match="id 9 is out of range for 4 rows"):
        kv.add_take_grad(dst, torch.tensor([9, -1, 2], device=device), dst.new_ones(3, 1))
        dst.tolist()
        kv.argsort(dst)
    kv.synchronize(device)
    assert dst.flatten().tolist() == [0, 0, 1, 0]


def test_calls_use_the_current_stream_and_its_allocator(gpu):
    with torch.cuda.stream(torch.cuda.Stream(priority=-1)):
        keys = torch.zeros(1 << 22, device=gpu)
        before = torch.cuda.memory_allocated()
        kv.argsort(keys)
        assert torch.cuda.memory_allocated() - before >= keys.nbytes
        torch.cuda._sleep(100_000_000)
        keys.copy_(torch.arange(len(keys), 0, -1, device=gpu))
        assert kv.argsort(keys)[0] == len(keys) - 1


def test_help_has_an_operators_own_contract():
    assert "best first" in pydoc.render_doc(kv.topk)
    assert list(inspect.signature(kv.topk).parameters) == ["keys", "k", "largest"]
