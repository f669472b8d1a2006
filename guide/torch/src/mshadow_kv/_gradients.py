"""The gradient of a module's rows, from the backward pass until `zero_grad()`.

It is kept as it arrives, a lookup with the gradient of its output, since one launch can then sum it
and take the step. Only what needs each key's own sum, such as a clamp, has it summed beforehand.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ._group import Batch, Group, Lookup, norm_of
from .ops import add_take_grad, unique

Sums = list[tuple[Tensor, Tensor]]
"""For each table, its distinct keys in ascending order, and their gradients in float32."""

# Accumulation over fewer passes than this never waits for sums, and takes bounded memory anyway.
_PASSES_BEFORE_SUMMING = 8


class Gradient(NamedTuple):
    """That of one lookup's output. It is to be multiplied by `factor`, a float32 on the device."""

    lookup: Lookup
    grad: Tensor
    group: Group
    factor: Tensor | None = None


def narrowed(sums: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor | None]:
    """Gradients in the rows' type, and the power of two by which float16 keeps them in range."""
    if dtype != torch.float16 or sums.dtype == dtype:
        return sums.to(dtype), None
    exponent = (norm_of(sums, math.inf).log2().ceil() - 15).nan_to_num(0, 0, 0).clamp(min=-100)
    factor = exponent.exp2()
    return (sums / factor).to(dtype), factor


def is_capturing(like: Tensor) -> bool:
    return like.is_cuda and torch.cuda.is_current_stream_capturing()


class Pending:
    """A copy of a gradient would cost half of a whole step, so it is borrowed from autograd for as
    long as that is safe. `group` has a feature for each table."""

    def __init__(self, group: Group) -> None:
        self._group = group
        self.clear()

    def __bool__(self) -> bool:
        return bool(self._parts or self._sums)

    def clear(self) -> None:
        self._parts: list[Gradient] = []
        self._borrowed: dict[int, int] = {}  # The version of each part's `grad`, by its place.
        self._sums: Sums = []
        self._passes = 0

    def add(self, gradient: Gradient, borrow: bool) -> None:
        if borrow:
            self._borrowed[len(self._parts)] = gradient.grad._version
        else:
            gradient = gradient._replace(lookup=gradient.lookup.copy(), grad=gradient.grad.clone())
        self._parts.append(gradient)

    def end_pass(self) -> None:
        """Autograd may have made a dense parameter's gradient of the same memory, which anyone may
        change. And many passes must take memory by their distinct keys."""
        for place in [place for place in self._borrowed if _is_shared(self._parts[place].grad)]:
            self._own(place)
        self._passes += 1
        if self._passes >= _PASSES_BEFORE_SUMMING and not is_capturing(self._group.like):
            unsummed = sum(part.grad.nbytes + part.lookup.words.nbytes for part in self._parts)
            if unsummed > sum(sums.nbytes for _, sums in self._sums):
                self._sum_up()

    def secure(self) -> None:
        """Before another forward pass, whose replayed graphs may overwrite what is borrowed."""
        for place in list(self._borrowed):
            self._own(place)

    def scale(self, factor: Tensor) -> None:
        olds = {id(part.factor): part.factor for part in self._parts}
        news = {i: factor.clone() if old is None else old * factor for i, old in olds.items()}
        self._parts = [part._replace(factor=news[id(part.factor)]) for part in self._parts]
        for _, sums in self._sums:
            sums.mul_(factor)

    def clamp(self, low: Tensor | None, high: Tensor | None) -> None:
        self._sum_up()
        for _, sums in self._sums:
            sums.clamp_(low, high)

    def norm(self, order: float) -> Tensor:
        if not self:
            return self._group.like.new_zeros((), dtype=torch.float32)
        parts = self.for_one_launch()
        norm = parts[0].group.norm(parts, order)
        return norm if parts[0].factor is None else norm * parts[0].factor.abs()

    def largest_term(self) -> Tensor:
        """The greatest magnitude, factors aside. It is far cheaper than the sums."""
        terms = [part.grad for part in self._parts] + [sums for _, sums in self._sums]
        zero = self._group.like.new_zeros((), dtype=torch.float32)
        return torch.stack([zero, *(norm_of(each, math.inf) for each in terms)]).max()

    def for_one_launch(self) -> list[Gradient]:
        """It all, in parts that have one group, one factor and one layout. There must be some."""
        self._check()
        parts = self._parts
        if not self._sums and (len(parts) == 1 or len(set(map(_kind, parts))) == 1):
            return parts
        self._sum_up()
        group = self._group
        keys, sums = zip(*self._sums, strict=True)
        batch = Batch(torch.cat(keys), 1, sizes=list(map(len, keys)), pooled=False)
        rows = torch.cat([F.pad(each, (0, group.widest - each.shape[1])) for each in sums])
        grad, factor = narrowed(rows, group.like.dtype)
        return [Gradient(group.arrange(batch), grad, group, factor)]

    def by_key(self) -> Sums:
        """It waits."""
        self._check()
        terms = [self._sums] if self._sums else []
        terms += [_distinct(part) for part in self._parts]
        return [_summed(each) for each in zip(*terms, strict=True)]

    def move(self, like: Tensor) -> None:
        self.secure()
        self._sums = [(keys.to(like.device), sums.to(like.device)) for keys, sums in self._sums]
        self._parts = [
            Gradient(
                lookup._replace(words=lookup.words.to(like.device)),
                grad.to(like),
                group,
                None if factor is None else factor.to(like.device),
            )
            for lookup, grad, group, factor in self._parts
        ]

    def _sum_up(self) -> None:
        if not self._parts:
            return
        if is_capturing(self._group.like):
            raise RuntimeError(
                "a CUDA graph cannot sum a dynamic embedding's gradients that come from tied "
                "modules, or that were clipped between two backward passes"
            )
        sums = self.by_key()
        self.clear()
        self._sums = sums

    def _own(self, place: int) -> None:
        part = self._parts[place]
        if part.grad._version == self._borrowed[place]:  # If not, its user hears of it.
            self._parts[place] = part._replace(grad=part.grad.clone())
            del self._borrowed[place]

    def _check(self) -> None:
        for place, version in self._borrowed.items():
            if self._parts[place].grad._version != version:
                raise RuntimeError(
                    "a dynamic embedding's gradient was changed in place before step()"
                )


def _kind(part: Gradient) -> tuple[int, int, bool]:
    return id(part.group), id(part.factor), part.lookup.pooled


def _is_shared(grad: Tensor) -> bool:
    """Whether its memory has more users than itself, its base, and the storage made here."""
    storage = grad.untyped_storage()
    return torch._C._storage_Use_Count(storage._cdata) > 2 + grad._is_view()


def _distinct(part: Gradient) -> Sums:
    """In no particular order."""
    lookup, grad, group, factor = part
    split = group.partition(lookup.copy(), shards=1, counts=False)
    sizes = split.sizes.flatten().clamp(min=0).tolist()
    keys, sums = split.keys[: sum(sizes)], group.sum_by_key(split.lookup, grad, sum(sizes))
    sums = sums if factor is None else sums.mul_(factor)
    each = zip(keys.split(sizes), sums.split(sizes), group.storages, strict=True)
    return [(own, rows[:, : storage.dim]) for own, rows, storage in each]


def _summed(terms: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    keys, places, _ = unique(torch.cat([keys for keys, _ in terms]))
    rows = torch.cat([rows for _, rows in terms])
    sums = rows.new_zeros(len(keys), rows.shape[1])
    add_take_grad(sums, places, rows)
    return keys, sums
