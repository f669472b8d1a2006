"""A table's lookups as autograd and `torch.compile` see them."""

import itertools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._inductor import config as inductor_config
from torch.library import EffectType, custom_op  # type: ignore[attr-defined]

from ._bags import Bags
from ._gradients import Gradient, Pending
from ._storage import Storage


class TrainableTable:
    """A module's table and gradients. Operators take only tensors and numbers, so it has a handle.

    The anchor is an empty parameter that stands for the rows in `parameters()` and in the graph.
    """

    _all: "weakref.WeakValueDictionary[int, TrainableTable]" = weakref.WeakValueDictionary()
    _handles = itertools.count()

    def __init__(self, storage: Storage, anchor: Tensor) -> None:
        self.storage, self.pending = storage, Pending()
        self.update_now: Callable[[TrainableTable, Gradient], None] | None = None
        self.handle = next(self._handles)
        self._all[self.handle] = self
        self._pooled_steps = 0
        self.attach(anchor)

    def attach(self, anchor: Tensor) -> None:
        self.anchor = anchor
        vars(anchor)["mshadow_kv_handle"] = self.handle

    @classmethod
    def of(cls, anchor: Tensor) -> "TrainableTable | None":
        trainable = cls._all.get(getattr(anchor, "mshadow_kv_handle", -1))
        return trainable if trainable is not None and trainable.anchor is anchor else None

    def read(self, keys: Tensor, bags: Bags, inserts: bool) -> Tensor:
        storage = self.storage
        out = storage.like.new_empty((bags.outputs(keys), storage.dim))
        if self.anchor.grad is not None:
            self.pending.secure()
        if bags.pooled:
            storage.native.pool(self.rows(keys, inserts), out, bags)
        elif inserts:
            storage.native.find_or_insert(keys, out, None)
        else:
            storage.native.find(keys, out, None)
        return out

    def rows(self, keys: Tensor, inserts: bool) -> Tensor:
        """Each key's row number, which holds until the table's next write."""
        if inserts and self.storage.options.gpu_bytes > 0 and keys.is_cuda:
            self._rebalance_if_due()
        rows = row_numbers(keys)
        self.storage.native.find_rows(keys, rows, inserts)
        return rows

    def receive(self, gradient: Gradient, borrow: bool) -> None:
        if self.update_now is not None:
            self.update_now(self, gradient)
        else:
            self.pending.add(self.anchor, gradient, borrow)

    def _rebalance_if_due(self) -> None:
        """The table does not, for a call that gives row numbers."""
        every = self.storage.options.rebalance_every
        if every > 0 and not torch.cuda.is_current_stream_capturing():
            self._pooled_steps += 1
            if self._pooled_steps % every == 0:
                self.storage.native.rebalance()


def row_numbers(keys: Tensor) -> Tensor:
    return keys.new_empty(keys.shape, dtype=torch.int32)


def look_up(
    trainable: TrainableTable, anchor: Tensor, keys: Tensor, bags: Bags, inserts: bool
) -> Tensor:
    # An operator costs several times as much Python, so only the compiler gets one.
    if torch.compiler.is_compiling():
        out: Tensor = _read(anchor, keys, *bags, trainable.handle, trainable.storage.dim, inserts)
    else:
        out = _EagerLookup.apply(anchor, trainable, keys, bags, inserts)
    return out


class _EagerLookup(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, anchor: Tensor, trainable: TrainableTable, keys: Tensor, bags: Bags, inserts: bool
    ) -> Tensor:
        ctx.save_for_backward(keys, bags.offsets, bags.weights)
        ctx.rest = trainable, bags.length, bags.mean
        return trainable.read(keys, bags, inserts)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (keys, offsets, weights), (trainable, length, mean) = ctx.saved_tensors, ctx.rest
        if grad.requires_grad:
            grad = grad.detach()
        gradient = Gradient(keys, grad, Bags(offsets, weights, length, mean))
        trainable.receive(gradient, borrow=True)
        # Only a replay needs the anchor to get a gradient: by it the optimizer notices one.
        captured = grad.is_cuda and torch.cuda.is_current_stream_capturing()
        return grad.new_empty(0) if captured else None, None, None, None, None


@custom_op("mshadow_kv::_read", mutates_args=())
def _read(
    anchor: Tensor,
    keys: Tensor,
    offsets: Tensor | None,
    weights: Tensor | None,
    length: int,
    mean: bool,
    handle: int,
    dim: int,
    inserts: bool,
) -> Tensor:
    return TrainableTable._all[handle].read(keys, Bags(offsets, weights, length, mean), inserts)


@custom_op("mshadow_kv::_receive", mutates_args=())
def _receive(
    grad: Tensor,
    keys: Tensor,
    offsets: Tensor | None,
    weights: Tensor | None,
    length: int,
    mean: bool,
    handle: int,
) -> Tensor:
    # A compiled graph reuses its buffers, so nothing can be borrowed.
    gradient = Gradient(keys, grad, Bags(offsets, weights, length, mean))
    TrainableTable._all[handle].receive(gradient, borrow=False)
    return grad.new_empty(0)


@_read.register_fake
def _(anchor: Tensor, keys: Tensor, *rest: Any) -> Tensor:
    *bags, _handle, dim, _inserts = rest
    return anchor.new_empty((Bags(*bags).outputs(keys), dim))


@_receive.register_fake
def _(grad: Tensor, *rest: Any) -> Tensor:
    return grad.new_empty(0)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[1:4])
    ctx.rest = inputs[4:7]


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return _receive(grad, *ctx.saved_tensors, *ctx.rest), *[None] * 8


_read.register_autograd(_backward, setup_context=_remember)
# So that the compiler neither merges, drops nor reorders them.
_read.register_effect(EffectType.ORDERED)
_receive.register_effect(EffectType.ORDERED)
# A replay would skip their Python. Inductor misses the tag `cudagraph_unsafe` behind an effect.
inductor_config.custom_should_partition_ops += ["mshadow_kv::_read", "mshadow_kv::_receive"]
