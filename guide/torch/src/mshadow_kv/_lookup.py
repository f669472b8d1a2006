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
from ._reader import Reader


def look_up(reader: Reader, anchor: Tensor, batch: Batch, training: bool) -> Tensor:
    # Operators cost several times as much Python, so only those who trace get them.
    if not torch.compiler.is_compiling() and not _is_traced(anchor, batch):
        if not torch.is_grad_enabled():
            return reader.read(batch, training)[0]
        out: Tensor = _apply_eagerly(anchor, batch.weights, reader, batch, training)
        return out
    fixed = batch._replace(weights=None if batch.weights is None else batch.weights.detach())
    group, keys, handle = reader.group, batch.keys.shape[0], reader.handle
    # The results' shapes are arguments, as the compiler's cache on disk knows nothing else.
    words = _read(*fixed, handle, training, group.words_for(batch))
    shape = group.output_shape(keys, batch.bags, batch.pooled)
    out = _output(anchor, batch.weights, words, handle, keys, batch.bags, batch.pooled, shape)
    return out


def _is_traced(anchor: Tensor, batch: Batch) -> bool:
    """Whether something must see the lookup as operators. It refuses what would misread them."""
    if torch._C._is_tracing():
        raise RuntimeError("torch.jit.trace cannot hold a dynamic embedding: use torch.compile")
    if not torch._C._are_functorch_transforms_active():
        return torch._C._len_torch_dispatch_stack() > 0
    tensors = [item for item in (anchor, *batch) if isinstance(item, Tensor)]
    if any(item.requires_grad or torch._C._functorch.is_batchedtensor(item) for item in tensors):
        raise RuntimeError(
            "torch.func can neither differentiate a dynamic embedding nor map it: freeze it with "
            "requires_grad_(False), or look the rows up outside"
        )
    return True


class _EagerLookup(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        anchor: Tensor,
        weights: Tensor | None,
        reader: Reader,
        batch: Batch,
        training: bool,
    ) -> Tensor:
        out, (words, *ctx.shape) = reader.read(batch, training)
        ctx.save_for_backward(words)
        ctx.reader = reader
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        of_rows, of_weights, *_ = ctx.needs_input_grad
        if grad.requires_grad:
            grad = grad.detach()
        gradient = Gradient(Lookup(*ctx.saved_tensors, *ctx.shape), grad, ctx.reader.group)
        return *ctx.reader.backward(gradient, of_rows, of_weights, borrow=True), None, None, None


# It skips the Python with which `apply` serves torch.func, which never gets this far.
_apply_eagerly = super(torch.autograd.Function, _EagerLookup).apply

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
    handle: Tensor,
    training: bool,
    words: int,
) -> Tensor:
    batch = Batch(keys, bags, offsets, lengths, weights, sizes, order, pooled, has_spare_keys)
    _last.out, lookup = Reader.by_handle(handle).read(batch, training)
    return lookup.words


@custom_op("mshadow_kv::_output", mutates_args=())
def _output(
    anchor: Tensor,
    weights: Tensor | None,
    words: Tensor,
    handle: Tensor,
    keys: int,
    bags: int,
    pooled: bool,
    shape: Sequence[int],
) -> Tensor:
    out: Tensor = vars(_last).pop("out")
    return out


@custom_op("mshadow_kv::_receive", mutates_args=())
def _receive(
    grad: Tensor,
    words: Tensor,
    handle: Tensor,
    keys: int,
    bags: int,
    pooled: bool,
    weighted: bool,
    of_rows: bool,
    of_weights: bool,
) -> Tensor:
    """Gives the gradient of the weights if that is wanted, and else that of the anchor."""
    reader = Reader.by_handle(handle)
    gradient = Gradient(Lookup(words, keys, bags, pooled, weighted), grad, reader.group)
    # A compiled graph reuses its buffers, so nothing can be borrowed.
    _, weight_grad = reader.backward(gradient, of_rows, of_weights, borrow=False)
    return grad.new_empty(0) if weight_grad is None else weight_grad


def _fake_read(keys: Tensor, *rest: Any) -> Tensor:
    if torch.compiler.is_exporting():  # Asked here, as to Dynamo it is always true.
        raise RuntimeError(
            "torch.export cannot hold a dynamic embedding's rows: export the copy that "
            "kv.for_serving() gives"
        )
    return keys.new_empty(rest[-1], dtype=torch.int32)


def _fake_output(anchor: Tensor, *rest: Any) -> Tensor:
    return anchor.new_empty(rest[-1])


def _fake_receive(grad: Tensor, words: Tensor, handle: Tensor, keys: int, *rest: Any) -> Tensor:
    return grad.new_empty(keys, dtype=torch.float32) if rest[-1] else grad.new_empty(0)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _anchor, weights, words, handle, *sizes, _shape = inputs
    ctx.save_for_backward(words, handle)
    ctx.rest = *sizes, weights is not None


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    of_rows, of_weights, *others = ctx.needs_input_grad
    result = _receive(grad, *ctx.saved_tensors, *ctx.rest, of_rows, of_weights)
    wanted = (grad.new_empty(0), result) if of_weights else (result, None)
    return *wanted, *[None] * len(others)


_output.register_autograd(_backward, setup_context=_remember)
_inductor.register_effectful("_read", _read, _fake_read)
_inductor.register_effectful("_output", _output, _fake_output)
_inductor.register_effectful("_receive", _receive, _fake_receive)
