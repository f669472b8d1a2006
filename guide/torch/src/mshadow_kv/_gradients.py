"""A module's gradients, from the backward pass until `zero_grad()`."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from . import _native
from ._bags import NO_BAGS, Bags


class Gradient(NamedTuple):
    """That of one lookup's output. It goes by key, as rows may change hands before the step."""

    keys: Tensor
    grad: Tensor
    bags: Bags = NO_BAGS

    def by_key(self) -> Tensor:
        """A row for each key."""
        if not self.bags.pooled:
            return self.grad
        rows = self.grad.new_zeros(len(self.keys), self.grad.shape[1])
        places = torch.arange(len(self.keys), dtype=torch.int32, device=rows.device)
        _native.add_take_grad(rows, places, self.grad, self.bags)
        return rows


def joined(parts: Sequence[Gradient]) -> Gradient:
    if len(parts) == 1:
        return parts[0]
    return Gradient(torch.cat([p.keys for p in parts]), torch.cat([p.by_key() for p in parts]))


class Pending:
    """A copy of a gradient would cost half of a whole step, so it is borrowed from autograd for as
    long as that is safe. The anchor's empty `grad` says whether `zero_grad()` has been called."""

    def __init__(self) -> None:
        self._owned: list[Gradient] = []
        self._borrowed: list[tuple[Gradient, int]] = []
        self._used = False

    def add(self, anchor: Tensor, gradient: Gradient, borrow: bool) -> None:
        if anchor.grad is None:
            self.clear()
            anchor.grad = self._watch(anchor.data)
        # Callers refill their buffers of ids between the batches of one step.
        keys, grad, (offsets, weights, length, mean) = gradient
        bags = Bags(_copy(offsets), _copy(weights), length, mean)
        if borrow:
            self._borrowed.append((Gradient(keys.clone(), grad, bags), grad._version))
        else:
            self._owned.append(Gradient(keys.clone(), grad.clone(), bags))
        self._used = False

    def secure(self) -> None:
        """Before another forward pass, whose replayed graphs may overwrite what is borrowed."""
        if self._borrowed and not self._used:
            self._owned += [part._replace(grad=part.grad.clone()) for part in self._checked()]
            self._borrowed = []

    def use(self, anchor: Tensor) -> Gradient | None:
        """All gradients since `zero_grad()` as one, which stay until the next."""
        if (marker := anchor.grad) is None:
            self.clear()
            return None
        parts = self._owned + self._checked()
        if not parts and "zero_" not in vars(marker):
            raise RuntimeError(
                "a dynamic embedding's backward pass was replayed without its optimizer: keep the "
                "module out of make_graphed_callables, or capture the whole step"
            )
        self._watch(marker)  # DistributedDataParallel may have replaced it.
        self._used = True
        return joined(parts) if parts else None

    def clear(self) -> None:
        self._owned, self._borrowed = [], []

    def _checked(self) -> list[Gradient]:
        parts = [part for part, version in self._borrowed if part.grad._version == version]
        if len(parts) < len(self._borrowed):
            raise RuntimeError("a dynamic embedding's gradient was changed in place before step()")
        return parts

    def _watch(self, marker: Tensor) -> Tensor:
        vars(marker)["zero_"] = self.clear  # What `zero_grad(set_to_none=False)` calls.
        return marker


def _copy(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.clone()
