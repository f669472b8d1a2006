"""The C++ group over a module's tables, and the calls of it that allocate their own outputs."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import _native
from ._storage import State, Storage


class Feature(NamedTuple):
    name: str
    table: int
    mean: bool = False
    padding: int | None = None


class Batch(NamedTuple):
    """A `kv::JaggedBatch`."""

    keys: Tensor
    bags: int
    offsets: Tensor | None = None
    lengths: Tensor | None = None
    weights: Tensor | None = None
    sizes: Sequence[int] = ()
    order: Sequence[int] = ()
    pooled: bool = True
    has_spare_keys: bool = False


class Lookup(NamedTuple):
    """A `kv::GroupLookup`: a copy of a batch, which stays right if rows change hands."""

    words: Tensor
    keys: int
    bags: int
    pooled: bool
    weighted: bool
    partitioned: bool = False

    def copy(self) -> "Lookup":
        return self._replace(words=self.words.clone())


class Partition(NamedTuple):
    """A lookup's distinct keys, table by table and then shard by shard."""

    lookup: Lookup
    keys: Tensor
    sizes: Tensor
    occurrences: Tensor | None


def norm_of(items: Tensor, order: float) -> Tensor:
    """In float32. PyTorch has no greatest magnitude of nothing."""
    if items.numel() == 0:
        return items.new_zeros((), dtype=torch.float32)
    norm: Tensor = torch.linalg.vector_norm(items, order, dtype=torch.float32)
    return norm


class Group:
    """The C++ group is made when it is first needed, and again after a table has been replaced."""

    def __init__(self, storages: Sequence[Storage], features: Sequence[Feature]) -> None:
        self.storages = storages
        self.widest = max(storage.dim for storage in storages)
        self.provided = ""
        self._captured = False
        self._in_graphs: list[object] = []
        self._native: Any = None
        self.describe(features)
        for storage in storages:
            storage.watchers.add(self)

    def describe(self, features: Sequence[Feature]) -> None:
        self.features = features
        self.width = sum(self.storages[feature.table].dim for feature in features)
        words = partial(_native.lookup_words, len(features), len(self.storages))
        self._words = words(0, 0), words(1, 0) - words(0, 0), words(0, 1) - words(0, 0)
        self._discard_native()

    def notice(self, replaced: bool) -> None:
        self.provided = ""
        if replaced:
            self._discard_native()

    @property
    def like(self) -> Tensor:
        return self.storages[0].like

    @property
    def native(self) -> Any:
        while (native := self._native) is None:
            tables = [storage.native for storage in self.storages]
            self._native = _native.Group(
                [(f.name, tables[f.table], f.mean, signed(f.padding)) for f in self.features]
            )
            if tables != [storage.native for storage in self.storages]:  # By another thread.
                self._native = None
        return native

    def provide(self, rule: str, states: int, row_wise: bool) -> None:
        """Gives every row the state of a rule. If all of it is new, so is the count of updates."""
        afresh = [
            storage.provide(State(rule, states * (1 if row_wise else storage.dim)))
            for storage in self.storages
        ]
        if all(afresh):
            self.storages[0].updates.zero_()
        self.provided = rule

    def output_shape(self, keys: int, bags: int, pooled: bool) -> tuple[int, int]:
        return (bags, self.width) if pooled else (keys, self.widest)

    def words_for(self, batch: Batch) -> int:
        """A lookup's size. It is linear, so the compiler's symbolic sizes need no C++."""
        fixed, per_key, per_bag = self._words
        count: int = fixed + per_key * batch.keys.shape[0] + per_bag * batch.bags
        return count

    def read(self, batch: Batch, inserts: bool) -> tuple[Tensor, Lookup]:
        native, lookup = self.native, self._room_for(batch)
        out = self._output_for(lookup)
        (native.find_or_insert if inserts else native.find)(batch, lookup.words, out)
        if out.is_cuda and torch.cuda.is_current_stream_capturing():
            self._captured = True
        return out, lookup

    def insert(self, batch: Batch) -> None:
        self.native.find_or_insert(batch, self._room_for(batch).words, None)

    def weight_grad(self, lookup: Lookup, grad: Tensor, rows: Tensor | None = None) -> Tensor:
        out = grad.new_empty(lookup.keys, dtype=torch.float32)
        self.native.weight_grad(out, lookup, grad, rows)
        return out

    def norm(self, gradients: Sequence[Any], order: float) -> Tensor:
        """That of the rows' summed gradients, in float32."""
        count = sum(gradient.lookup.keys for gradient in gradients)
        norms = self.like.new_empty(count, dtype=torch.float32)
        self.native.grad_norms(norms, gradients, order)
        return norm_of(norms, order)

    def arrange(self, batch: Batch) -> Lookup:
        lookup = self._room_for(batch)
        self.native.arrange(batch, lookup.words, None)
        return lookup

    def partition(self, lookup: Lookup, shards: int, counts: bool) -> Partition:
        """It changes the lookup's words."""
        keys = lookup.words.new_empty(lookup.keys, dtype=torch.int64)
        sizes = keys.new_empty((len(self.storages), shards))
        occurrences = lookup.words.new_empty(lookup.keys) if counts else None
        self.native.partition(lookup, keys, sizes, occurrences)
        return Partition(lookup._replace(partitioned=True), keys, sizes, occurrences)

    def deliver(self, lookup: Lookup, rows: Tensor) -> Tensor:
        out = self._output_for(lookup)
        self.native.deliver(out, lookup, rows)
        return out

    def sum_by_key(self, lookup: Lookup, grad: Tensor, distinct: int) -> Tensor:
        sums = grad.new_empty((distinct, self.widest), dtype=torch.float32)
        self.native.sum_by_key(sums, lookup, grad)
        return sums

    def _room_for(self, batch: Batch) -> Lookup:
        words = self.like.new_empty(self.words_for(batch), dtype=torch.int32)
        return Lookup(
            words, batch.keys.shape[0], batch.bags, batch.pooled, batch.weights is not None
        )

    def _output_for(self, lookup: Lookup) -> Tensor:
        return self.like.new_empty(self.output_shape(lookup.keys, lookup.bags, lookup.pooled))

    def _discard_native(self) -> None:
        if self._captured:
            self._in_graphs.append(self._native)  # So that a replay reads no freed memory.
            warnings.warn(
                "a dynamic embedding was loaded, moved or changed after its capture in a CUDA "
                "graph, whose replays will not see that: capture it again",
                stacklevel=2,
            )
        self._native, self._captured = None, False


def signed(key: int | None) -> int | None:
    """The int64 that has the bits of a uint64."""
    return key - (1 << 64) if key is not None and 1 << 63 <= key < 1 << 64 else key
