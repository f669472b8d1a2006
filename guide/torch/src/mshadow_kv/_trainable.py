"""Tables that are trained as one parameter, and the gradient that their anchor stands for."""

import itertools
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from ._gradients import Gradient, Pending, Sums, is_capturing
from ._group import Group
from ._row_gradient import RowGradient
from ._storage import Storage
from ._workers import Workers

# A program that reads `gradient()` itself does so sooner, even if it accumulates.
_PASSES_BEFORE_WARNING = 8


class Optimizer(Protocol):
    def _connect(self, renamed: tuple[Tensor, Tensor] | None = None) -> None:
        """Finds its anchors' tables, after it has put the second anchor in place of the first."""


class Trainable:
    """The anchor is an empty parameter that stands for the rows in `parameters()` and in the graph.
    Tied modules share it, and this. `group` has a feature for each table."""

    _all: "weakref.WeakValueDictionary[int, Trainable]" = weakref.WeakValueDictionary()
    _numbers = itertools.count()
    # Unpickled optimizers, whose modules may come after them.
    waiting: "weakref.WeakSet[Optimizer]" = weakref.WeakSet()

    def __init__(self, group: Group, anchor: nn.Parameter, lr_scales: Sequence[float]) -> None:
        self.lr_scales = lr_scales if any(scale != 1 for scale in lr_scales) else ()
        self.modules: weakref.WeakSet[nn.Module] = weakref.WeakSet()
        self.optimizers: weakref.WeakSet[Optimizer] = weakref.WeakSet()
        self.update_now: Callable[[Trainable, list[Gradient]], None] | None = None
        self.workers = Workers()
        self.passes, self.has_consumer = 0, False
        self.was_read, self.spared_factor = False, 1.0
        self._was_used = self._was_asked = self._is_replayed = False
        self._unscaled_by: Tensor | None = None
        self._task = -1
        self._number = next(self._numbers)
        self._all[self._number] = self
        self.updates, self.anchor = group.storages[0].updates, anchor
        self.bind(group)
        for optimizer in list(self.waiting):
            optimizer._connect()

    @classmethod
    def of(cls, anchor: Tensor) -> "Trainable | None":
        trainable = cls._all.get(getattr(anchor, "mshadow_kv_handle", -1))
        return trainable if trainable is not None and trainable.anchor is anchor else None

    @classmethod
    def of_storage(cls, storage: Storage) -> "Trainable | None":
        trainable = cls._all.get(storage.trained_by)
        return trainable if trainable is not None and storage in trainable.group.storages else None

    def bind(self, group: Group) -> None:
        """Takes other tables. The anchor and the count stay those that an optimizer holds."""
        if (old := vars(self).get("group")) is not None:
            for storage in old.storages:
                storage.updates = self.updates.clone()
            self.anchor.grad, self.anchor.data = None, torch.empty_like(group.like)
            self.updates.data = group.storages[0].updates.clone()
        self.group, self.pending = group, Pending(group)
        for storage in group.storages:
            storage.updates, storage.trained_by = self.updates, self._number
        self.attach(self.anchor)

    def attach(self, anchor: nn.Parameter) -> None:
        """Follows a change of the anchor, or of its device or type."""
        old, self.anchor, like = self.anchor, anchor, self.group.like
        vars(anchor)["mshadow_kv_handle"] = self._number
        # fully_shard would reduce its anchor's gradient, so the graph gets this one instead.
        self.leaf = None if type(anchor) is nn.Parameter else like.clone().requires_grad_()
        RowGradient.meets_dtensors |= self.leaf is not None
        # Made now, as a capture cannot copy them to the GPU.
        self._scales = torch.tensor(self.lr_scales, dtype=torch.float32, device=like.device)
        self._mark(torch.empty(anchor.shape, dtype=anchor.dtype, device=anchor.device))
        if self.pending:
            anchor.grad = self._grad
        for module in self.modules:
            module._parameters["anchor"] = anchor
        for optimizer in list(self.optimizers):
            optimizer._connect((old, anchor))

    def move(self, like: Tensor) -> None:
        """The anchor is left with no `grad`, until it is attached again."""
        self._sync()
        before = self.group.like
        for storage in self.group.storages:
            storage.move(like)
        if like.is_meta:
            self.pending.clear()
        elif self.group.like is not before:
            self.pending.move(like)
        self.anchor.grad = self._unscaled_by = None

    def rates(self, rate: Tensor) -> Tensor:
        """One for all tables or, if they have scales, one for each."""
        return self._scales * rate if self.lr_scales else rate.view(1)

    def begin_forward(self) -> None:
        if self.pending:
            self._sync()
            if not self._was_used:
                self.pending.secure()

    def receive(self, gradient: Gradient, borrow: bool) -> bool:
        """Says whether the backward pass is one that gives the anchor a `grad`."""
        if not torch.autograd._is_checkpoint_valid() and not self._accumulates():
            self._was_asked = True
            if is_capturing(self.group.like):  # By make_graphed_callables.
                self._is_replayed = self.update_now is None
                if self.update_now is not None:
                    self.update_now(self, [gradient])
            return False
        if self.anchor.grad is not self._grad:
            self._sync()
            self.anchor.grad = self._grad
        self._was_used = self._was_asked = self.was_read = False
        self._unscaled_by, self.spared_factor = None, 1.0
        if self.update_now is not None:
            self.update_now(self, [gradient])
        else:
            self.pending.add(gradient, borrow)
        if (task := torch._C._current_graph_task_id()) not in (self._task, -1):
            self._task = task
            torch.autograd.Variable._execution_engine.queue_callback(self._end_pass)
        return True

    def gradient_for_step(self) -> list[Gradient]:
        """All since `zero_grad()`, which stays until the next."""
        self._sync()
        self._was_used = True
        return self.pending.for_one_launch() if self.pending else []

    def gradient_by_key(self) -> Sums:
        self._sync()
        self._was_used = self.has_consumer = True
        return self.pending.by_key()

    def gradient_norm(self, order: float) -> Tensor:
        """Of all the workers' rows."""
        if not order > 0:
            raise ValueError(f"a norm of dynamic embeddings needs a positive order, not {order}")
        self._warn_if_applied("has no norm")
        return self.as_norm(self.workers.norm(self.pending.norm(order), order))

    def as_norm(self, norm: Tensor) -> Tensor:
        """One that joins those of the other parameters."""
        anchor: Any = self.anchor
        if not hasattr(anchor, "device_mesh"):
            return norm
        replicated: Tensor = type(anchor).from_local(norm, anchor.device_mesh)
        return replicated

    def clear_gradient(self) -> None:
        if self.pending and not self.has_consumer:
            self._warn_of_no_optimizer()
        self.pending.clear()

    def scale_gradient(self, factor: float | Tensor) -> None:
        spared, self.spared_factor = self.spared_factor, 1.0
        if isinstance(factor, Tensor) or abs(factor - spared) > 1e-12 * spared:
            self._warn_if_applied("cannot be scaled")
            self.pending.scale(self._number_for(factor))

    def clamp_gradient(self, low: float | Tensor | None, high: float | Tensor | None) -> None:
        self._warn_if_applied("cannot be clamped")
        if is_capturing(self.group.like):
            warnings.warn(
                "a CUDA graph cannot clip a dynamic embedding's gradient by value: clip it by norm",
                stacklevel=5,
            )
            return
        self.pending.clamp(*(None if b is None else self._number_for(b) for b in (low, high)))

    def unscale_gradient(self, factor: Tensor) -> Tensor:
        """Returns what is not finite if any term is not. Each optimizer that has the anchor asks,
        one that unscales by itself with a factor of 1, and only one other factor may count."""
        self._warn_if_applied("cannot be unscaled")
        factor = self._number_for(factor)
        if (earlier := self._unscaled_by) is not None:
            factor = torch.where(earlier == 1, factor, 1)
        self._unscaled_by = factor.clone() if earlier is None else earlier * factor
        largest = self.pending.largest_term()
        self.pending.scale(factor)
        return largest

    def replace_gradient(self) -> None:
        """The anchor's `grad` was given another value. That means zeros unless it was computed."""
        if self._is_replayed:
            raise RuntimeError(
                "a dynamic embedding's backward pass was replayed without its optimizer: keep the "
                "module out of make_graphed_callables, or capture the whole step"
            )
        if self._was_asked:
            warnings.warn(
                "autograd.grad() gives no gradient for a dynamic embedding's rows, so they are not "
                "trained: call backward()",
                stacklevel=2,
            )
        if self.pending and self.was_read and not self._was_used:
            warnings.warn(
                "a new value of a dynamic embedding's grad does not reach its rows, whose gradient "
                "stays as it was: scale or clamp it in place, as with grad.mul_()",
                stacklevel=2,
            )
        else:
            self.clear_gradient()

    def _sync(self) -> None:
        """Nothing tells of an assignment to `anchor.grad`, so it is found out here."""
        if (grad := self.anchor.grad) is None:
            self.clear_gradient()
        elif grad is self._grad:
            return
        elif type(grad) is Tensor and grad._is_view() and not self._is_replayed:
            self._mark(grad)  # DistributedDataParallel's, which must stay a view of its bucket.
        else:
            self.replace_gradient()
            self.anchor.grad = self._grad

    def _mark(self, grad: Any) -> None:
        grad.__class__ = RowGradient
        grad.owner = weakref.ref(self)
        self._grad: RowGradient = grad

    def _end_pass(self) -> None:
        if (grad := self.anchor.grad) is not self._grad and grad is not None:
            # It is the same gradient, in DistributedDataParallel's or autograd's tensor.
            self._mark(grad)
        self.pending.end_pass()
        self.passes += 1
        if self.passes == _PASSES_BEFORE_WARNING and not self.has_consumer:
            self._warn_of_no_optimizer()

    def _accumulates(self) -> bool:
        """Whether this is `backward(inputs=...)` of the anchor, and so not `autograd.grad()`."""
        edges = torch._C._current_autograd_node().next_functions
        nodes: list[Any] = [
            node for node, _ in edges if getattr(node, "variable", None) is self.anchor
        ]
        try:
            return any(map(torch._C._will_engine_execute_node, nodes))
        except RuntimeError:  # It is one of the inputs of autograd.grad().
            return False

    def _number_for(self, number: float | Tensor) -> Tensor:
        """A float32 on the tables' device."""
        like = self.group.like
        if not isinstance(number, Tensor):
            return like.new_full((), number, dtype=torch.float32)
        whole: Tensor = number.full_tensor() if hasattr(number, "full_tensor") else number
        return whole.detach().reshape(()).to(like.device, torch.float32)

    def _warn_if_applied(self, so: str) -> None:
        if self.update_now is not None:
            warnings.warn(
                f"in_backward has already applied a dynamic embedding's gradient, so it {so}: "
                "leave in_backward out, to clip it or to scale the loss",
                stacklevel=2,
            )

    def _warn_of_no_optimizer(self) -> None:
        self.has_consumer = True
        warnings.warn(
            "a dynamic embedding's rows get gradients, but torch.optim cannot train them: add an "
            "optimizer of kv.optim, or freeze the module with requires_grad_(False)",
            stacklevel=2,
        )
