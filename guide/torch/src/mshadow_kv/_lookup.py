"""A module's lookups as autograd and `torch.compile` see them."""

import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

from . import _inductor
from ._gradients import Gradient
from ._group import Batch, Lookup
from ._trainable import Trainable


def look_up(trainable: Trainable, anchor: Tensor, batch: Batch, inserts: bool) -> Tensor:
    # Operators cost several times as much Python, so only the compiler gets them.
    if not torch.compiler.is_compiling():
        out: Tensor = _EagerLookup.apply(anchor, batch.weights, trainable, batch, inserts)
        return out
    fixed = batch._replace(weights=None if batch.weights is None else batch.weights.detach())
    group, keys, handle = trainable.group, batch.keys.shape[0], trainable.handle
    # The results' shapes are arguments, as the compiler's cache on disk knows nothing else.
    words = _read(*fixed, handle, inserts, group.words_for(batch))
    shape = group.output_shape(keys, batch.bags, batch.pooled)
    out = _output(anchor, batch.weights, words, keys, batch.bags, batch.pooled, handle, shape)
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


# Inductor cannot keep an operator of two results out of a CUDA graph. So `_read` gives the lookup,
# and leaves the output here for `_output`, which always comes next.
_last = threading.local()


@custom_op("mshadow_kv::_read", mutates_args=())
def _read(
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
    words: int,
) -> Tensor:
    batch = Batch(keys, bags, offsets, lengths, weights, sizes, order, pooled, has_spare_keys)
    _last.out, lookup = Trainable.by_handle(handle).read(batch, inserts)
    return lookup.words


@custom_op("mshadow_kv::_output", mutates_args=())
def _output(
    anchor: Tensor,
    weights: Tensor | None,
    words: Tensor,
    keys: int,
    bags: int,
    pooled: bool,
    handle: int,
    shape: Sequence[int],
) -> Tensor:
    out: Tensor = vars(_last).pop("out")
    return out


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
) -> Tensor:
    """Gives the gradient of the weights if that is wanted, and else that of the anchor."""
    gradient = Gradient(Lookup(words, keys, bags, pooled, weighted), grad)
    # A compiled graph reuses its buffers, so nothing can be borrowed.
    weight_grad = Trainable.by_handle(handle).receive(gradient, of_rows, of_weights, borrow=False)
    return grad.new_empty(0) if weight_grad is None else weight_grad


def _fake_read(keys: Tensor, *rest: Any) -> Tensor:
    return keys.new_empty(rest[-1], dtype=torch.int32)


def _fake_output(anchor: Tensor, *rest: Any) -> Tensor:
    return anchor.new_empty(rest[-1])


def _fake_receive(grad: Tensor, words: Tensor, keys: int, *rest: Any) -> Tensor:
    return grad.new_empty(keys, dtype=torch.float32) if rest[-1] else grad.new_empty(0)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _anchor, weights, words, *sizes, handle, _shape = inputs
    ctx.save_for_backward(words)
    ctx.rest = *sizes, weights is not None, handle


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    of_rows, of_weights, *others = ctx.needs_input_grad
    result = _receive(grad, *ctx.saved_tensors, *ctx.rest, of_rows, of_weights)
    wanted = (grad.new_empty(0), result) if of_weights else (result, None)
    return *wanted, *[None] * len(others)


_output.register_autograd(_backward, setup_context=_remember)
_inductor.register_effectful("_read", _read, _fake_read)
_inductor.register_effectful("_output", _output, _fake_output)
_inductor.register_effectful("_receive", _receive, _fake_receive)
