"""The dynamic embeddings with their keys split among the workers of a process group.

Every worker calls `forward`, `backward`, `prefetch`, `save` and `load`, in the same order, even
with an empty batch. Options such as `max_size` hold for each worker, and the tables, `gradient()`
and `state_dict()` are its own shard.

Each class takes the arguments of its plain twin, and three more. `group` has the workers, by
default all. With `average` a row's gradient is the mean over the workers, as
`DistributedDataParallel` has it, and otherwise the sum. `wire_dtype`, such as `torch.bfloat16`, is
the type in which rows and gradients travel; by default it is that of the tables.
"""

import copy
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from . import _folders, _native, _storage
from ._exchange import Deliver, Exchange
from ._group import Batch, Feature, Group
from ._lookup import look_up
from ._module import DynamicModule, Result
from .collection import DynamicEmbeddingBagCollection, DynamicEmbeddingCollection, _Collection
from .modules import DynamicEmbedding, DynamicEmbeddingBag, _OneTable

# Deeper than any pipeline needs. It bounds the memory of batches that are never used.
_MOST_PREFETCHED = 8


class _Sharded(DynamicModule):
    _UNPICKLED = (*DynamicModule._UNPICKLED, "_prefetched")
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
        self._shard = dist.get_rank(group), dist.get_world_size(group)

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Sharded":
        """A copy shares its process group, which cannot be copied."""
        memo[id(self.group)] = self.group
        memo[id(self)] = twin = type(self).__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin

    def _connect(self) -> None:
        super()._connect()
        self._prefetched: deque[tuple[object, Exchange]] = deque(maxlen=_MOST_PREFETCHED)
        self._counts = any(
            storage.options.admit_after > 1 or storage.options.eviction == "lfu"
            for storage in self._front.storages
        )

    def _trained_group(self) -> Group:
        """An owner gets each table's keys as one feature."""
        names = {feature.table: feature.name for feature in reversed(self._front.features)}
        return Group(self._front.storages, [Feature(names[t], t) for t in sorted(names)])

    def _together(self, action: Callable[[], Result]) -> list[Result]:
        """If one worker fails all do, so that none is left waiting."""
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

    def _start(self, batch: Batch) -> Exchange:
        return Exchange(self._front, batch, self.group, self._shard, self.training and self._counts)

    def _exchange_for(self, batch: Batch, source: object) -> Exchange:
        for i, (prefetched, exchange) in enumerate(self._prefetched):
            if prefetched is source and exchange.counted == (self.training and self._counts):
                del self._prefetched[i]
                return exchange
        return self._start(batch)

    # The sizes of the messages depend on the keys.
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _fetch(self, batch: Batch, source: object = None) -> Tensor:
        exchange = self._exchange_for(batch, source)
        owned, repeated = exchange.owned_keys()
        if repeated is not None:
            self._trainable.group.insert(repeated)
        rows = look_up(self._trainable, self.anchor, owned, self.training and repeated is None)
        out: Tensor = Deliver.apply(
            rows,
            batch.weights,
            exchange,
            1 / self._shard[1] if self.average else 1,
            self.wire_dtype or rows.dtype,
            partial(_send_keys, self._prefetched),
        )
        return out


def _send_keys(prefetched: Iterable[tuple[object, Exchange]]) -> None:
    for _, exchange in prefetched:
        exchange.send_keys()


class _ShardedTable(_Sharded, _OneTable):
    def save(self, path: _storage.Path, notes: Mapping[str, str] | None = None) -> None:
        """Writes a folder that all workers share, and that `load` reads on any number of them."""
        _folders.save(path, self.table, notes, self._shard, self._together)

    def load(self, path: _storage.Path, *, rows_only: bool = False) -> dict[str, str]:
        """Takes this worker's keys from a folder or a single file, and returns its notes."""
        load = super().load
        return self._together(lambda: load(path, rows_only=rows_only))[0]


class _ShardedCollection(_Sharded, _Collection):
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def prefetch(self, batch: Any) -> None:
        """Starts to exchange a later batch's sizes and keys, and does not wait. Call it before the
        present batch's forward pass: the keys then leave during the backward pass, and `forward`
        of the same, unchanged object finds them there. No table changes until then."""
        self._prefetched.append((batch, self._start(self._parse(batch)[0])))


class ShardedDynamicEmbedding(_ShardedTable, DynamicEmbedding):
    """`DynamicEmbedding` over the workers of `group`, by default all."""


class ShardedDynamicEmbeddingBag(_ShardedTable, DynamicEmbeddingBag):
    """`DynamicEmbeddingBag` over the workers of `group`, by default all."""


class ShardedDynamicEmbeddingBagCollection(_ShardedCollection, DynamicEmbeddingBagCollection):
    """`DynamicEmbeddingBagCollection` over the workers of `group`, by default all."""


class ShardedDynamicEmbeddingCollection(_ShardedCollection, DynamicEmbeddingCollection):
    """`DynamicEmbeddingCollection` over the workers of `group`, by default all."""
