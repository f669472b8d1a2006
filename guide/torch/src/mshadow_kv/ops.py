"""The operators, which are also `torch.ops.mshadow_kv.*`.

They run on the current stream of their tensors' device. Those that return None work in place.
Sorts take every dtype that `torch.sort` takes, and are stable in both directions; NaN is greatest,
and -0 equals +0. A wrong dtype is a TypeError, and a wrong device or shape a ValueError. What only
the GPU can find is an `Error` that a later call raises.
"""

import inspect
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch._library.custom_ops import CustomOpDef

from . import _native
from ._dtypes import (
    as_keys,
    as_keys_in_place,
    as_segments,
    as_segments_in_place,
    as_values_in_place,
)


def _operator(name: str, mutates_args: Iterable[str]) -> Callable[..., CustomOpDef]:
    def define(body: Callable[..., object]) -> CustomOpDef:
        # Their scratch outlives a call, which Inductor's CUDA graphs forbid.
        tags = [torch.Tag.cudagraph_unsafe]
        op = torch.library.custom_op(name, body, mutates_args=mutates_args, tags=tags)
        vars(op).update(__doc__=body.__doc__, __signature__=inspect.signature(body))  # For help().
        return op

    return define


def synchronize(device: torch.device | str | int | None = None) -> None:
    """Waits for a GPU, and raises the first error that its kernels have found. Calls on the
    CPU leave nothing to wait for."""
    if isinstance(device, str):
        device = torch.device(device)
    if torch.cuda.is_initialized() and getattr(device, "type", "cuda") == "cuda":
        with torch.cuda.device(device):
            torch.cuda.synchronize()
            _native.check(torch.cuda.current_device())


def _like(tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return tensor.new_empty(tensor.shape, dtype=dtype)


@_operator("mshadow_kv::sort_by_key", mutates_args=("keys", "values"))
def sort_by_key(keys: Tensor, values: Tensor, descending: bool = False) -> None:
    """Sorts 1-D `keys`, and moves `values` with them."""
    with as_keys_in_place(keys) as own, as_values_in_place(values) as moved:
        _native.sort_by_key(own, moved, descending)


@_operator("mshadow_kv::segmented_sort", mutates_args=("keys", "values"))
def segmented_sort(
    keys: Tensor, values: Tensor | None, offsets: Tensor | None = None, descending: bool = False
) -> None:
    """Sorts each row of 2-D `keys` or, given int64 `offsets`, each `keys[offsets[s]:offsets[s+1]]`.
    `values`, if not None, move as in `sort_by_key`."""
    with as_keys_in_place(keys) as own, as_values_in_place(values) as moved:
        _native.segmented_sort(own, moved, offsets, descending)


@_operator("mshadow_kv::vectorized_sort", mutates_args=("values", "segments"))
def vectorized_sort(values: Tensor, segments: Tensor) -> None:
    """Sorts both 1-D tensors, ascending by the integer segment id and then by value."""
    with as_keys_in_place(values) as own, as_segments_in_place(segments) as ids:
        _native.vectorized_sort(own, ids)


@_operator("mshadow_kv::argsort", mutates_args=())
def argsort(keys: Tensor, descending: bool = False) -> Tensor:
    """The int64 positions that sort the last axis of `keys`."""
    rows = keys.flatten(0, -2) if keys.dim() > 1 else keys.flatten()
    positions = _like(keys, torch.int64)
    _native.argsort(as_keys(rows), positions.view(rows.shape), descending)
    return positions


@argsort.register_fake
def _(keys: Tensor, descending: bool = False) -> Tensor:
    return _like(keys, torch.int64)


@_operator("mshadow_kv::topk", mutates_args=())
def topk(keys: Tensor, k: int, largest: bool = True) -> tuple[Tensor, Tensor]:
    """The `k` largest, or smallest, along the last axis of `keys`, best first, and their int64
    positions. Ties go to the lower position. Gradients flow back to the keys that were chosen."""
    values, positions = _empty_topk(keys, k)
    if values.numel() > 0:
        rows = as_keys(keys.reshape(-1, keys.size(-1)))
        with as_keys_in_place(values.view(-1, k)) as best:
            _native.topk(rows, best, positions.view(-1, k), largest)
    return values, positions


@topk.register_fake
def _empty_topk(keys: Tensor, k: int, largest: bool = True) -> tuple[Tensor, Tensor]:
    if keys.dim() == 0 or not 0 <= k <= keys.size(-1):
        raise ValueError(f"topk cannot take {k} along the last axis of shape {tuple(keys.shape)}")
    shape = (*keys.shape[:-1], k)
    return keys.new_empty(shape), keys.new_empty(shape, dtype=torch.int64)


def _keep_positions(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.shape = inputs[0].shape
    ctx.save_for_backward(output[1])


def _topk_backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor, None, None]:
    return grad.new_zeros(ctx.shape).scatter(-1, ctx.saved_tensors[0], grad), None, None


topk.register_autograd(_topk_backward, setup_context=_keep_positions)


@_operator("mshadow_kv::add_take_grad", mutates_args=("dst",))
def _add_take_grad(dst: Tensor, index: Tensor, src: Tensor) -> None:
    _native.add_take_grad(dst, index, src)


def add_take_grad(dst: Tensor, index: Tensor, src: Tensor) -> None:
    """`dst[index[i]] += src[i]` for 2-D `dst` and `src`, with the same bits on every run and on
    both devices. An index of -1 is skipped; any other out of range is skipped and is an error."""
    if not torch.compiler.is_compiling() and torch.is_grad_enabled() and src.requires_grad:
        warnings.warn(
            "autograd cannot follow add_take_grad, so src gets no gradient through dst: detach it, "
            "or use index_add_()",
            stacklevel=2,
        )
    _add_take_grad(dst, index, src)


@_operator("mshadow_kv::unique", mutates_args=())
def unique(keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct keys in ascending order, each key's place among them, and how often each
    occurs. It waits."""
    flat = keys.reshape(-1)
    distinct, inverse, counts = _like(flat), _like(keys, torch.int64), _like(flat, torch.int64)
    with as_keys_in_place(distinct) as own:
        count = _native.unique(as_keys(flat), own, inverse.view(-1), counts)
    return distinct.resize_(count), inverse, counts.resize_(count)


@unique.register_fake
def _(keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    count = torch.library.get_ctx().new_dynamic_size()
    return keys.new_empty(count), _like(keys, torch.int64), keys.new_empty(count, dtype=torch.int64)


@_operator("mshadow_kv::reduce_by_key", mutates_args=())
def reduce_by_key(keys: Tensor, values: Tensor, reduce: str = "sum") -> tuple[Tensor, Tensor]:
    """The distinct integer keys in ascending order, and the "sum", "min" or "max" of each one's
    values. Both are 1-D. The last bits of a floating-point sum vary between runs. It waits."""
    if reduce not in ("sum", "min", "max"):
        raise ValueError(f'reduce must be "sum", "min" or "max", not {reduce!r}')
    distinct, totals = _like(keys), _like(values)
    with as_segments_in_place(distinct) as own:
        count = getattr(_native, f"{reduce}_by_key")(as_segments(keys), values, own, totals)
        _native.sort_by_key(own[:count], totals[:count], False)
    return distinct.resize_(count), totals.resize_(count)


@reduce_by_key.register_fake
def _(keys: Tensor, values: Tensor, reduce: str = "sum") -> tuple[Tensor, Tensor]:
    count = torch.library.get_ctx().new_dynamic_size()
    return keys.new_empty(count), values.new_empty(count)
