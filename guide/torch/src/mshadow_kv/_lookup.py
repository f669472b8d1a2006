"""A module's lookups as autograd and `torch.compile` see them."""

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.library import EffectType, custom_op  # type: ignore[attr-defined]

from . import _inductor
from ._gradients import Gradient, Pending
from ._group import Batch, Group, Lookup


class Trainable:
    """A module's tables and gradients. Operators take only tensors and numbers, so it has a handle.

    The anchor is an empty parameter that stands for the rows in `parameters()` and in the graph.
    """

    _all: "weakref.WeakValueDictionary[int, Trainable]" = weakref.WeakValueDictionary()
    _handles = itertools.count()

    def __init__(self, group: Group, anchor: Tensor, lr_scales: Sequence[float]) -> None:
        self.group, self.pending = group, Pending()
        self.lr_scales = lr_scales if any(scale != 1 for scale in lr_scales) else ()
        self.update_now: Callable[[Trainable, list[Gradient]], None] | None = None
        self.handle = next(self._handles)
        self._all[self.handle] = self
        self.attach(anchor)

    def attach(self, anchor: Tensor) -> None:
        self.anchor = anchor
        vars(anchor)["mshadow_kv_handle"] = self.handle
        # Made now, as a capture cannot copy them to the GPU.
        self._scales = torch.tensor(self.lr_scales, dtype=torch.float32, device=anchor.device)

    @classmethod
    def of(cls, anchor: Tensor) -> "Trainable | None":
        trainable = cls._all.get(getattr(anchor, "mshadow_kv_handle", -1))
        return trainable if trainable is not None and trainable.anchor is anchor else None

    def rates(self, rate: Tensor) -> Tensor:
        """One for all tables or, if they have scales, one for each."""
        return self._scales * rate if self.lr_scales else rate.view(1)

    def read(self, batch: Batch, inserts: bool) -> tuple[Tensor, Lookup]:
        if self.anchor.grad is not None:
            self.pending.secure()
        return self.group.read(batch, inserts)

    def receive(
        self, gradient: Gradient, of_rows: bool, of_weights: bool, borrow: bool
    ) -> Tensor | None:
        """Takes the gradient `of_rows`, and returns that `of_weights`."""
        weight_grad = self.group.weight_grad(*gradient) if of_weights else None
        if of_rows and self.update_now is not None:
            self.update_now(self, [gradient])
        elif of_rows:
            self.pending.add(self.anchor, gradient, borrow)
        return weight_grad


def look_up(trainable: Trainable, anchor: Tensor, batch: Batch, inserts: bool) -> Tensor:
    # An operator costs several times as much Python, so only the compiler gets one.
    if torch.compiler.is_compiling():
        out: Tensor = _read(anchor, *batch, trainable.handle, inserts)[0]
    else:
        out = _EagerLookup.apply(anchor, batch.weights, trainable, batch, inserts)
    return out


class _EagerLookup(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        anchor: Tensor,
        weights: Tensor | None,
        trainable: Trainable,
        batch: Batch,
        inserts: bool,
    ) -> Tensor:
        out, (words, *ctx.shape) = trainable.read(batch, inserts)
        ctx.save_for_backward(words)
        ctx.trainable = trainable
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        of_rows, of_weights, *_ = ctx.needs_input_grad
        if grad.requires_grad:
            grad = grad.detach()
        gradient = Gradient(Lookup(*ctx.saved_tensors, *ctx.shape), grad)
        weight_grad = ctx.trainable.receive(gradient, of_rows, of_weights, borrow=True)
        # Only a replay needs the anchor to get a gradient: by it the optimizer notices one.
        captured = grad.is_cuda and torch.cuda.is_current_stream_capturing()
        return grad.new_empty(0) if captured else None, weight_grad, None, None, None


@custom_op("mshadow_kv::_read", mutates_args=())
def _read(
    anchor: Tensor,
    keys: Tensor,
    bags: int,
    offsets: Tensor | None,
    lengths: Tensor | None,
    weights: Tensor | None,
    sizes: Sequence[int],
    order: Sequence[int],
    pooled: bool,
    has_spare_keys: bool,
    handle: int,
    inserts: bool,
) -> tuple[Tensor, Tensor]:
    batch = Batch(keys, bags, offsets, lengths, weights, sizes, order, pooled, has_spare_keys)
    out, lookup = Trainable._all[handle].read(batch, inserts)
    return out, lookup.words


@custom_op("mshadow_kv::_receive", mutates_args=())
def _receive(
    grad: Tensor,
    words: Tensor,
    keys: int,
    bags: int,
    pooled: bool,
    weighted: bool,
    handle: int,
    of_rows: bool,
    of_weights: bool,
) -> tuple[Tensor, Tensor]:
    gradient = Gradient(Lookup(words, keys, bags, pooled, weighted), grad)
    # A compiled graph reuses its buffers, so nothing can be borrowed.
    weight_grad = Trainable._all[handle].receive(gradient, of_rows, of_weights, borrow=False)
    return grad.new_empty(0), grad.new_empty(0) if weight_grad is None else weight_grad


@_read.register_fake
def _(anchor: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    _inductor.keep_in_order(torch.ops.mshadow_kv._read.default)
    *fields, handle, _inserts = rest
    batch, group = Batch(*fields), Trainable._all[handle].group
    keys, words = batch.keys.shape[0], group.native.words
    # The sizes may be symbols, which C++ cannot take. Its count is linear in them.
    fixed = words(0, 0)
    count = fixed + keys * (words(1, 0) - fixed) + batch.bags * (words(0, 1) - fixed)
    out = anchor.new_empty(group.output_shape(keys, batch.bags, batch.pooled))
    return out, anchor.new_empty(count, dtype=torch.int32)


@_receive.register_fake
def _(grad: Tensor, words: Tensor, keys: int, *rest: Any) -> tuple[Tensor, Tensor]:
    _inductor.keep_in_order(torch.ops.mshadow_kv._receive.default)
    weight_grad = grad.new_empty(keys, dtype=torch.float32) if rest[-1] else grad.new_empty(0)
    return grad.new_empty(0), weight_grad


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    _anchor, *fields, ctx.handle, _inserts = inputs
    ctx.save_for_backward(output[1])
    ctx.shape = Lookup.of(output[1], Batch(*fields))[1:5]


def _backward(ctx: Any, grad: Tensor, _of_words: Tensor | None) -> tuple[Any, ...]:
    of_rows, of_weights = ctx.needs_input_grad[0], ctx.needs_input_grad[5]
    of_anchor, weight_grad = _receive(
        grad, *ctx.saved_tensors, *ctx.shape, ctx.handle, of_rows, of_weights
    )
    return of_anchor, *[None] * 4, weight_grad if of_weights else None, *[None] * 6


_read.register_autograd(_backward, setup_context=_remember)
# So that the compiler neither merges, drops nor reorders them.
_read.register_effect(EffectType.ORDERED)
_receive.register_effect(EffectType.ORDERED)
_inductor.keep_out_of_cuda_graphs("mshadow_kv::_read", "mshadow_kv::_receive")
