"""A module's items in a state dict.

They are each table's snapshot, the `shard` that they are of, the anchor, and the items that
`torch.distributed.checkpoint` needs. Their names depend on the module and its shard alone.
"""

import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from . import _pieces, _snapshots
from ._snapshots import WHOLE, Shard, Snapshot
from ._storage import Storage
from ._workers import Workers
from .table import HashTable

# Those of other optimizers than the table's hold one zero.
_STATES = ("state", "state.adagrad", "state.row_wise_adagrad", "state.adam", "state.ftrl")
_COLUMNS = (*_snapshots.REQUIRED, "updates", *_STATES)
_PIECES = frozenset(map(_pieces.name_of, range(_pieces.COUNT)))

MODIFIERS = dict.fromkeys([*_COLUMNS, *_PIECES, "shard", "tables"], "_any_item")


class AnyItem:
    """It has every attribute, and so has each of those."""

    def __getattr__(self, name: str) -> "AnyItem":
        if name == "_fqn_modifiers":
            raise AttributeError(name)
        return self


def names_of(tables: Mapping[str, HashTable], shard: Shard) -> list[str]:
    columns = [own + name for own in tables for name in _COLUMNS]
    return [*columns, "shard", *map(_pieces.name_of, _pieces.numbers_for(shard))]


def items_of(tables: Mapping[str, HashTable], workers: Workers, gathers: bool) -> dict[str, Tensor]:
    """If it `gathers`, all workers call it, and the first gets all their keys."""
    snapshots, shard = {own: table.state_dict() for own, table in tables.items()}, workers.shard
    if gathers and shard != WHOLE:
        for own, snapshot in snapshots.items():
            places = {k: _pieces.own_places(snapshot[k], shard) for k in ("keys", "waiting_keys")}
            if parts := workers.gather(_snapshots.selected(snapshot, places)):
                snapshots[own] = _snapshots.joined(parts)
        shard = WHOLE if shard[0] == 0 else shard
    others = {
        own + name: torch.zeros((), device="cpu")
        for own, snapshot in snapshots.items()
        for name in _STATES
        if name not in snapshot
    }
    return _pieces.as_items(
        snapshots, {**others, "shard": torch.tensor(shard, device="cpu")}, shard
    )


def anchor_item(anchor: Tensor) -> Tensor:
    """On the CPU, as the others are. A write to it counts as one to the anchor."""
    empty = torch.empty(0, dtype=anchor.dtype, device="cpu")
    if type(anchor) is not nn.Parameter or anchor.is_meta:
        return empty
    item = anchor.detach()
    item.data = empty
    return item


class Loader:
    """What a state dict has for one module: columns, or the pieces of a distributed checkpoint."""

    def __init__(
        self,
        state_dict: Mapping[str, Any],
        prefix: str,
        tables: Mapping[str, HashTable],
        workers: Workers,
    ) -> None:
        self._prefix, self._tables, self._workers = prefix, tables, workers
        self._given = given = _below(prefix, state_dict)
        self._snapshots: dict[str, Snapshot] = {}
        self._pieces: list[Any] = []
        if isinstance(given.get("shard"), str):
            names = list(map(_pieces.name_of, _pieces.numbers_for(workers.shard)))
            lacking = [name for name in names if not isinstance(given.get(name), tuple)]
            self._pieces = [given.get(name) for name in names]
        else:
            lacking = [] if "shard" in given else ["shard"]
            for own, table in tables.items():
                self._snapshots[own] = _snapshots.completed(_below(own, given), table.dim)
                lacking += [own + name for name in _snapshots.lacking(self._snapshots[own])]
        self.missing = [prefix + name for name in lacking]
        if lacking and any(own + "keys" in given for own in tables):
            warnings.warn(
                f"a dynamic embedding was not loaded, as the state dict lacks {self.missing}: to "
                "give it rows alone, use insert() of its table",
                stacklevel=2,
            )

    def knows(self, full_name: str) -> bool:
        name = full_name.removeprefix(self._prefix)
        columns = (name.removeprefix(own) for own in self._tables if name.startswith(own))
        is_column = any(each in _COLUMNS or _snapshots.is_state(each) for each in columns)
        return is_column or name == "shard" or name in _PIECES

    def refusal(self) -> str:
        if self._pieces or self.missing:
            return ""
        saved, own = tuple(self._given["shard"].tolist()), self._workers.shard
        if saved in (WHOLE, own):
            return ""
        return (
            f"{self._prefix}shard is {saved}, and this module's {own}: the state dict lacks the "
            "other workers' shards. kv.gather_state_dict(), torch.distributed.checkpoint, and "
            "save() and load() keep them all, and can change the number of workers"
        )

    def like(self, own: Tensor) -> Tensor:
        """For `assign=True`: the saved type, and on the meta device the saved device too."""
        parts = [part for _, tables in self._pieces for part in tables.values()]
        for part in parts or self._snapshots.values():
            if "values" in part:
                return part["values"].new_empty(0, device=None if own.is_meta else own.device)
        return own.new_empty(0, device="cpu") if own.is_meta else own

    def load(self, like: Tensor) -> None:
        """A failure changes no table. All workers load pieces together, and so it changes none of
        theirs. One table alone is loaded in place, which takes less memory and keeps its graphs."""
        storages = [table._storage for table in self._tables.values()]
        workers, shard = self._workers if self._pieces else Workers(), self._workers.shard
        if len(storages) == 1 and workers.shard == WHOLE and like is storages[0].like:
            return storages[0].restore(self._snapshot(next(iter(self._tables))), shard)
        copies: list[Storage] = []

        def read() -> None:
            for own, storage in zip(self._tables, storages, strict=True):
                copies.append(storage.empty_copy(like))
                copies[-1].restore(self._snapshot(own), shard)
                copies[-1].reserve_as(storage)

        workers.together(read)
        for storage, copy in zip(storages, copies, strict=True):
            storage.adopt(copy)

    def _snapshot(self, own: str) -> Snapshot:
        if not self._pieces:
            return self._snapshots[own]
        return _pieces.snapshot_from(self._pieces, own, self._tables[own].dim)


def _below(prefix: str, items: Mapping[str, Any]) -> dict[str, Any]:
    return {k.removeprefix(prefix): v for k, v in items.items() if k.startswith(prefix)}
