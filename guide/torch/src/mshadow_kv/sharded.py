"""The dynamic embeddings with their keys split among the workers of a process group.

Every worker calls `forward`, `backward`, `prefetch`, `save` and `load`, in the same order, even
with an empty batch. So does each clip gradients by their norm, and unscale them. Options such as
`max_size` hold for each worker, and the tables, `gradient()` and `state_dict()` are its own shard.

A module may be made before the process group is, as trainers have it. Until then it is its plain
twin, and at its first use afterwards it keeps just this worker's keys.

Each class takes the arguments of its plain twin, and three more. `group` has the workers, by
default all. With `average` a row's gradient is the mean over the workers, as
`DistributedDataParallel` has it, and otherwise the sum. `wire_dtype`, such as `torch.bfloat16`, is
the type in which rows and gradients travel; by default it is that of the tables, but the gradients
of float16 rows travel as float32.
"""

from collections import deque
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from . import _folders, _storage
from ._exchange import Exchange, Route, ShardedLookup
from ._group import Batch, Group
from ._module import DynamicModule
from ._snapshots import WHOLE, Shard
from ._workers import InGroup, Workers
from .collection import DynamicEmbeddingBagCollection, DynamicEmbeddingCollection, _Collection
from .modules import DynamicEmbedding, DynamicEmbeddingBag, _OneTable

# Deeper than any pipeline needs. It bounds the memory of batches that are never used.
_MOST_PREFETCHED = 8


class _Sharded(DynamicModule):
    _UNPICKLED = (*DynamicModule._UNPICKLED, "_prefetched")
    _shard: Shard = WHOLE
    _is_alone = False  # Until there is a process group.
    group: dist.ProcessGroup | None = None
    wire_dtype: torch.dtype | None = None

    def __init__(
        self,
        *arguments: Any,
        group: dist.ProcessGroup | None = None,
        average: bool = True,
        wire_dtype: torch.dtype | None = None,
        **options: Any,
    ) -> None:
        if wire_dtype not in (None, torch.float32, torch.float16, torch.bfloat16):
            raise TypeError(f"wire_dtype must be float32, float16 or bfloat16, not {wire_dtype}")
        super().__init__(*arguments, **options)
        self.group, self.average, self.wire_dtype = group, average, wire_dtype
        self._is_alone = True
        self._connect()

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "group":
            self._trainable.workers = self._workers()

    def __deepcopy__(self, memo: dict[int, Any]) -> DynamicModule:
        """A copy shares its process group, which cannot be copied."""
        memo[id(self.group)] = self.group
        return super().__deepcopy__(memo)

    def _workers(self) -> Workers:
        if self._is_alone and dist.is_initialized():
            self._join()
        return Workers() if self._is_alone else InGroup(self.group, self._shard)

    def _join(self) -> None:
        """Each worker has made or loaded the same rows so far, and now keeps its own."""
        shard = dist.get_rank(self.group), dist.get_world_size(self.group)
        for storage in self._front.storages:
            if shard != WHOLE and storage.native.stats()[0] > 0:
                were_given = storage.has_given_rows
                storage.restore(storage.snapshot(), shard)
                storage.has_given_rows = were_given
        self._shard, self._is_alone = shard, False
        self._connect()

    def _connect(self) -> None:
        super()._connect()
        self._prefetched: deque[tuple[object, Exchange]] = deque(maxlen=_MOST_PREFETCHED)
        self._counts = any(
            storage.options.admit_after > 1 or storage.options.eviction == "lfu"
            for storage in self._front.storages
        )

    def _read_group(self) -> Group:
        """An owner gets each table's keys as one feature."""
        return self._front if self._is_alone else self._trainable.group

    def _stays_alone(self) -> bool:
        return self._is_alone and not isinstance(self._workers(), InGroup)

    def _start(self, batch: Batch, inserts: bool) -> Exchange:
        return Exchange(self._front, batch, self.group, self._shard, inserts and self._counts)

    def _exchange_for(self, batch: Batch, source: object, inserts: bool) -> Exchange:
        for i, (prefetched, exchange) in enumerate(self._prefetched):
            if prefetched is source and exchange.counted == (inserts and self._counts):
                del self._prefetched[i]
                return exchange
        return self._start(batch, inserts)

    # The sizes of the messages depend on the keys.
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _look_up(self, anchor: Tensor, batch: Batch, source: object) -> Tensor:
        if self._stays_alone():
            return super()._look_up(anchor, batch, source)
        inserts = self._reader.begin(self.training)
        scale = 1 / self._shard[1] if self.average else 1
        route = Route(self._reader, scale, self.wire_dtype, partial(_send_keys, self._prefetched))
        exchange = self._exchange_for(batch, source, inserts)
        out: Tensor = ShardedLookup.apply(anchor, batch.weights, exchange, route, inserts)
        return out


def _send_keys(prefetched: Iterable[tuple[object, Exchange]]) -> None:
    for _, exchange in prefetched:
        exchange.send_keys()


class _ShardedTable(_Sharded, _OneTable):
    def save(
        self,
        path: _storage.Path,
        notes: Mapping[str, str] | None = None,
        *,
        background: bool = False,
    ) -> Future[None] | None:
        """Writes a folder that all workers share, and that `load` reads on any number of them.
        `background` is as for the plain module; its result is that of all the workers."""
        return self._save(
            lambda: _folders.save(path, self.table, notes, self._workers(), background)
        )


class _ShardedCollection(_Sharded, _Collection):
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def prefetch(self, batch: Any) -> None:
        """Starts to exchange a later batch's sizes and keys, and does not wait. Call it before the
        present batch's forward pass: the keys then leave during the backward pass, and `forward`
        of the same, unchanged object finds them there. No table changes until then."""
        if self._stays_alone():
            return
        inserts = self.training and self.anchor.requires_grad
        self._prefetched.append((batch, self._start(self._parse(batch)[0], inserts)))


class ShardedDynamicEmbedding(_ShardedTable, DynamicEmbedding):
    """`DynamicEmbedding` over the workers of `group`, by default all."""


class ShardedDynamicEmbeddingBag(_ShardedTable, DynamicEmbeddingBag):
    """`DynamicEmbeddingBag` over the workers of `group`, by default all."""


class ShardedDynamicEmbeddingBagCollection(_ShardedCollection, DynamicEmbeddingBagCollection):
    """`DynamicEmbeddingBagCollection` over the workers of `group`, by default all."""


class ShardedDynamicEmbeddingCollection(_ShardedCollection, DynamicEmbeddingCollection):
    """`DynamicEmbeddingCollection` over the workers of `group`, by default all."""
