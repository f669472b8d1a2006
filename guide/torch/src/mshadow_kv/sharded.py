"""The dynamic embeddings with their keys split among the workers of a process group.

Every worker calls `forward`, `backward`, `save` and `load`, in the same order, even with an empty
batch. Options such as `max_size` hold for each worker, and `table`, `gradient()` and `state_dict()`
are its own shard. With `average` a row's gradient is the mean over the workers, as
`DistributedDataParallel` has it, and otherwise the sum.
"""

import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from . import _folders, _native, _storage
from ._bags import NO_BAGS, Bags
from ._lookup import look_up, row_numbers
from .modules import DynamicEmbedding, DynamicEmbeddingBag, _DynamicModule

_Result = TypeVar("_Result")


class _Route(NamedTuple):
    """How many keys a worker sends to each owner, and how many it gets from each worker."""

    sent: list[int]
    received: list[int]
    group: dist.ProcessGroup | None

    def forth(self, items: Tensor) -> Tensor:
        return self._exchange(items, self.sent, self.received)

    def back(self, items: Tensor) -> Tensor:
        return self._exchange(items, self.received, self.sent)

    def _exchange(self, items: Tensor, outgoing: list[int], incoming: list[int]) -> Tensor:
        out = items.new_empty((sum(incoming), *items.shape[1:]))
        dist.all_to_all_single(out, items[: sum(outgoing)], incoming, outgoing, group=self.group)
        return out


class _Deliver(torch.autograd.Function):
    """From the rows that an owner looked up to each worker's output."""

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, places: Tensor, bags: Bags, route: _Route, scale: float
    ) -> Tensor:
        ctx.save_for_backward(places, bags.offsets, bags.weights)
        ctx.rest = bags.length, bags.mean, route, scale
        out = rows.new_empty((bags.outputs(places), rows.shape[1]))
        _native.take(out, route.back(rows), places, bags)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (places, offsets, weights), (length, mean, route, scale) = ctx.saved_tensors, ctx.rest
        sums = grad.new_zeros((sum(route.sent), grad.shape[1]))
        _native.add_take_grad(sums, places, grad, Bags(offsets, weights, length, mean))
        return route.forth(sums if scale == 1 else sums.mul_(scale)), None, None, None, None


class _Sharded(_DynamicModule):
    def __init__(
        self,
        embedding_dim: int,
        *,
        group: dist.ProcessGroup | None = None,
        average: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(embedding_dim, **options)
        self.group, self.average = group, average
        self._shard = dist.get_rank(group), dist.get_world_size(group)

    def save(self, path: _storage.Path, notes: Mapping[str, str] | None = None) -> None:
        """Writes a folder that all workers share, and that `load` reads on any number of them."""
        folder, (rank, workers) = Path(path), self._shard
        names = _folders.file_names(self._together(lambda: secrets.randbits(64))[0], workers)
        self._together(lambda: folder.mkdir(parents=True, exist_ok=True))
        self._together(lambda: self.table.save(folder / names[rank], notes))
        self._together(lambda: _folders.commit(folder, names) if rank == 0 else None)

    def load(self, path: _storage.Path, *, rows_only: bool = False) -> dict[str, str]:
        """Takes this worker's keys from a folder or a single file, and returns its notes."""
        load = super().load
        return self._together(lambda: load(path, rows_only=rows_only))[0]

    def _together(self, action: Callable[[], _Result]) -> list[_Result]:
        """Each worker's result. If one fails all do, so that none is left waiting."""
        outcomes: list[Any] = [None] * self._shard[1]
        try:
            outcome = action(), None
        except Exception as error:
            dist.all_gather_object(outcomes, (None, str(error)), group=self.group)
            raise
        dist.all_gather_object(outcomes, outcome, group=self.group)
        for rank, (_, failure) in enumerate(outcomes):
            if failure is not None:
                raise _native.Error(f"worker {rank}: {failure}")
        return [result for result, _ in outcomes]

    # The sizes of the messages depend on the keys.
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _fetch(self, keys: Tensor, bags: Bags) -> Tensor:
        options, workers = self.table.options, self._shard[1]
        counted = self.training and (options.admit_after > 1 or options.eviction == "lfu")
        distinct, places = keys.new_empty(keys.shape), row_numbers(keys)
        occurrences = row_numbers(keys) if counted else None
        sizes = keys.new_empty((2, workers))
        _native.partition(keys, distinct, places, sizes[0], occurrences)
        dist.all_to_all_single(sizes[1], sizes[0], group=self.group)
        sent, received = sizes.tolist()
        route = _Route(sent, received, self.group)

        owned = route.forth(distinct)
        if occurrences is not None:
            self._trainable.rows(owned.repeat_interleave(route.forth(occurrences)), inserts=True)
        rows = look_up(self._trainable, self.anchor, owned, NO_BAGS, self.training and not counted)
        out: Tensor = _Deliver.apply(rows, places, bags, route, 1 / workers if self.average else 1)
        return out


class ShardedDynamicEmbedding(_Sharded, DynamicEmbedding):
    """`DynamicEmbedding` over the workers of `group`, by default all."""


class ShardedDynamicEmbeddingBag(_Sharded, DynamicEmbeddingBag):
    """`DynamicEmbeddingBag` over the workers of `group`, by default all."""
