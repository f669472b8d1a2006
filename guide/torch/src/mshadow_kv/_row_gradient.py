"""The anchor's `grad`: an empty tensor that stands for the gradient of the rows.

PyTorch, trainers and users reach a gradient through `parameter.grad`, and do few things to it. They
zero it, take its norm, scale it, clamp it and check that it is finite. This tensor passes those on
to the rows. In all else it is as empty as the anchor, so dense optimizers pass over it.
"""

import functools
import math
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils import _foreach_utils
from torch.utils._pytree import tree_map_only

if TYPE_CHECKING:
    from ._trainable import Trainable

_Func = Callable[..., Any]
_Arguments = Sequence[Any]
_Options = dict[str, Any]
_Handler = Callable[[_Func, _Arguments, _Options], Any]
_unhandled = torch._C.DisableTorchFunctionSubclass


class RowGradient(Tensor):
    """It outlives its module as a plain empty tensor would."""

    owner: "weakref.ref[Trainable]"
    is_sparse = False  # Every optimizer asks, and need not wait for `__torch_function__`.
    meets_dtensors: ClassVar[bool] = False  # Whether any has, in this process.

    @classmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __torch_function__(
        cls, func: _Func, types: Any, args: _Arguments = (), kwargs: _Options | None = None
    ) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        with _unhandled():
            return func(*args) if name == "__get__" else _handler_of(name)(func, args, kwargs)

    @property
    def data(self) -> "RowGradient":
        return self

    @data.setter
    def data(self, value: Tensor) -> None:
        if value is not self and (trainable := self.owner()):
            trainable.replace_gradient()

    @property
    def dtype(self) -> torch.dtype:  # type: ignore[override]
        """`GradScaler` refuses to unscale float16, but a factor is applied to sums in float32."""
        with _unhandled():
            dtype = super().dtype
        return torch.float32 if dtype == torch.float16 else dtype

    def detach(self) -> "RowGradient":
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        with _unhandled():
            return self.as_subclass(Tensor).__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Tensor:
        with _unhandled():
            return self.clone()


# Or clipping would take a launch for each dense parameter.
_foreach_utils._foreach_supported_types.append(RowGradient)
# Or a compiled step would do to the empty tensor what is meant for the rows.
torch._dynamo.config.nontraceable_tensor_subclasses.add(RowGradient)


def _owner(item: object) -> "Trainable | None":
    return item.owner() if isinstance(item, RowGradient) else None


def _is_number(item: object) -> bool:
    return isinstance(item, int | float) or (isinstance(item, Tensor) and item.numel() == 1)


def _is_zero(item: object) -> bool:
    return isinstance(item, int | float) and item == 0


def _change(rows: "Trainable", name: str, args: _Arguments, kwargs: _Options) -> None:
    """Passes on the method in place that has this name, and these further arguments."""
    operands = [item for item in (*args, *kwargs.values()) if item is not None]
    if name == "copy_":
        rows.replace_gradient()
    elif name == "zero_" or (name in ("fill_", "__setitem__", "mul_") and _is_zero(operands[-1])):
        rows.clear_gradient()
    elif any(isinstance(item, Tensor) and not _is_number(item) for item in operands):
        return  # A dense optimizer's own arithmetic, on empty tensors.
    elif name in ("mul_", "multiply_"):
        rows.scale_gradient(operands[0])
    elif name in ("div_", "divide_", "true_divide_", "__idiv__") and len(operands) == 1:
        rows.scale_gradient(1 / operands[0])
    elif name in ("clamp_", "clip_", "clamp_min_", "clamp_max_"):
        bounds = {**dict(zip(["min", "max"][name == "clamp_max_" :], args, strict=False)), **kwargs}
        rows.clamp_gradient(bounds.get("min"), bounds.get("max"))
    elif name not in ("detach_", "requires_grad_", "share_memory_"):
        warnings.warn(
            f"{name}() does not reach the gradient of a dynamic embedding's rows, which can only "
            "be zeroed, scaled and clamped",
            stacklevel=4,
        )


def _call(func: _Func, args: _Arguments, kwargs: _Options) -> Any:
    """Under `fully_shard` the anchor is a DTensor, and those mix with no other tensor."""
    if RowGradient.meets_dtensors and any(map(_is_beside_dtensor, args)):
        args = tree_map_only(RowGradient, _like_anchor, args)
    return func(*args, **kwargs)


def _is_beside_dtensor(item: object) -> bool:
    if type(item) is list:
        return RowGradient in map(type, item) and any(map(_is_beside_dtensor, item))
    return (rows := _owner(item)) is not None and rows.leaf is not None


def _like_anchor(grad: RowGradient) -> Tensor:
    rows = grad.owner()
    return grad if rows is None else torch.zeros_like(rows.anchor)


def _in_place(func: _Func, args: _Arguments, kwargs: _Options) -> Any:
    if not args or (rows := _owner(args[0])) is None:
        return _call(func, args, kwargs)
    _change(rows, func.__name__, args[1:], kwargs)
    return args[0]


def _foreach_in_place(func: _Func, args: _Arguments, kwargs: _Options) -> Any:
    for i, tensor in enumerate(args[0] if RowGradient in map(type, args[0]) else ()):
        if (rows := _owner(tensor)) is not None:
            own = [each[i] if isinstance(each, list | tuple) else each for each in args[1:]]
            _change(rows, func.__name__.removeprefix("_foreach_"), own, kwargs)
    return _call(func, args, kwargs)


def _computed(func: _Func, args: _Arguments, kwargs: _Options) -> Any:
    """Its result may be assigned to `grad`, and must not then pass for zeros."""
    if args and args[0] is kwargs.get("out"):
        others = {name: item for name, item in kwargs.items() if name != "out"}
        if (rows := _owner(args[0])) is not None:
            _change(rows, func.__name__ + "_", args[1:], others)
            return args[0]
    result = _call(func, args, kwargs)
    if isinstance(result, Tensor) and args:
        for rows in filter(None, map(_owner, args[0] if type(args[0]) in (list, tuple) else args)):
            rows.was_read = True
    return result


def _order(args: _Arguments, kwargs: _Options) -> float:
    order = args[1] if len(args) > 1 else kwargs.get("ord", kwargs.get("p"))
    return 2 if order in (None, "fro") else float(order)


def _total_norm(func: _Func, args: _Arguments, kwargs: _Options) -> Any:
    rows = _owner(args[0])
    if rows is None:
        return func(*args, **kwargs)
    norm = rows.gradient_norm(_order(args, kwargs))
    return norm.view(1) if kwargs.get("keepdim") else norm


def _own_norm(func: _Func, args: _Arguments, kwargs: _Options) -> Any:
    """Loggers call this one, often on the first worker alone, so it cannot wait for others."""
    if (rows := _owner(args[0])) is not None and rows.workers.shard[1] > 1:
        warnings.warn(
            "grad.norm() leaves out a sharded dynamic embedding's rows: on every worker, call "
            "kv.clip_grad_norm_ or torch.nn.utils.get_total_norm",
            stacklevel=4,
        )
        return rows.as_norm(rows.group.like.new_zeros(()))
    return _total_norm(func, args, kwargs)


def _foreach_norm(func: _Func, args: _Arguments, kwargs: _Options) -> Any:
    tensors, order = args[0], _order(args, kwargs)
    dense = [tensor for tensor in tensors if _owner(tensor) is None]
    norms = iter(func(dense, *args[1:], **kwargs) if dense else ())
    owners = map(_owner, tensors)
    return tuple(next(norms) if rows is None else rows.gradient_norm(order) for rows in owners)


def _unscale(func: _Func, args: _Arguments, kwargs: _Options) -> None:
    tensors, found_inf, inv_scale = args
    for rows in filter(None, map(_owner, tensors)):
        largest = rows.unscale_gradient(inv_scale)
        found_inf.masked_fill_(~(rows.workers.norm(largest, math.inf) < math.inf), 1)
    if dense := [tensor for tensor in tensors if _owner(tensor) is None]:
        func(dense, found_inf, inv_scale)


def _all_reduce(func: _Func, args: _Arguments, kwargs: _Options) -> Any:
    """A loop that averages each gradient by hand divides it next, but rows need neither."""
    if (rows := _owner(args[0])) is not None and kwargs.get("op") == dist.ReduceOp.SUM:
        rows.spared_factor = 1 / dist.get_world_size(kwargs.get("group"))
    return func(args[0].as_subclass(Tensor), *args[1:], **kwargs)


_HANDLERS: dict[str, _Handler] = {
    "linalg_vector_norm": _total_norm,
    "linalg_norm": _own_norm,
    "norm": _own_norm,
    "_foreach_norm": _foreach_norm,
    "_amp_foreach_non_finite_check_and_unscale_": _unscale,
    "all_reduce": _all_reduce,
    "__idiv__": _in_place,
    "__setitem__": _in_place,
}


@functools.cache
def _handler_of(name: str) -> _Handler:
    if name in _HANDLERS:
        return _HANDLERS[name]
    if name.endswith("_") and not name.endswith("__"):
        return _foreach_in_place if name.startswith("_foreach_") else _in_place
    return _call if name.endswith("_like") or name.startswith("new_") else _computed
