"""A module's gradients, from the backward pass until `zero_grad()`."""

from typing import NamedTuple

import torch
from torch import Tensor

from ._group import Group, Lookup
from .ops import add_take_grad, unique


class Gradient(NamedTuple):
    """That of one lookup's output."""

    lookup: Lookup
    grad: Tensor


def by_key(group: Group, gradients: list[Gradient]) -> list[tuple[Tensor, Tensor]]:
    """For each table, the distinct keys in ascending order and the gradient of each. It waits."""
    keys_of, sums_of = [], []
    for lookup, grad in gradients:
        split = group.partition(lookup.copy(), shards=1, counts=False)
        sizes = split.sizes.flatten().clamp(min=0).tolist()
        keys_of.append(split.keys[: sum(sizes)].split(sizes))
        sums_of.append(group.sum_by_key(split.lookup, grad, sum(sizes)).split(sizes))
    results = []
    for t, storage in enumerate(group.storages):
        keys, places, _ = unique(torch.cat([part[t] for part in keys_of]))
        terms = torch.cat([part[t][:, : storage.dim] for part in sums_of])
        sums = terms.new_zeros(len(keys), storage.dim)
        add_take_grad(sums, places, terms)
        results.append((keys, sums.to(group.like.dtype)))
    return results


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
        if borrow:
            self._borrowed.append((gradient, gradient.grad._version))
        else:
            self._owned.append(Gradient(gradient.lookup.copy(), gradient.grad.clone()))
        self._used = False

    def secure(self) -> None:
        """Before another forward pass, whose replayed graphs may overwrite what is borrowed."""
        if self._borrowed and not self._used:
            self._owned += [part._replace(grad=part.grad.clone()) for part in self._checked()]
            self._borrowed = []

    def use(self, anchor: Tensor) -> list[Gradient]:
        """All gradients since `zero_grad()`, which stay until the next."""
        if (marker := anchor.grad) is None:
            self.clear()
            return []
        parts = self._owned + self._checked()
        if not parts and "zero_" not in vars(marker):
            raise RuntimeError(
                "a dynamic embedding's backward pass was replayed without its optimizer: keep the "
                "module out of make_graphed_callables, or capture the whole step"
            )
        self._watch(marker)  # DistributedDataParallel may have replaced it.
        self._used = True
        return parts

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
