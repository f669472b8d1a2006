"""A module's tables with their gradients: the one forward pass, and the one backward pass."""

import itertools
import weakref
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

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

    @classmethod
    def by_handle(cls, handle: int) -> "Trainable":
        return cls._all[handle]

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
