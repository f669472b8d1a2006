"""What all the dynamic embeddings share, whether they have one table or many."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from . import _storage
from ._gradients import Gradient, by_key
from ._group import Batch, Feature, Group
from ._lookup import look_up
from ._storage import WHOLE, Shard
from ._trainable import Trainable
from .table import HashTable

Result = TypeVar("Result")


class DynamicModule(nn.Module):
    """The one parameter, `anchor`, is empty, and stands for the rows of all its tables."""

    _shard: Shard = WHOLE
    _UNPICKLED: tuple[str, ...] = ("_front", "_trainable")

    def _tables(self) -> dict[str, HashTable]:
        """By the prefixes of their items in a state dict."""
        raise NotImplementedError

    def _features(self) -> list[Feature]:
        raise NotImplementedError

    def _lr_scales(self) -> list[float]:
        return []

    def _add_anchor(self) -> None:
        """Ends the constructor, once the tables are there."""
        table = next(iter(self._tables().values()))
        self.anchor = nn.Parameter(torch.empty_like(table._storage.like))
        self._connect()

    def _connect(self) -> None:
        self._front = Group([table._storage for table in self._tables().values()], self._features())
        self._trainable = Trainable(self._trained_group(), self.anchor, self._lr_scales())

    def _trained_group(self) -> Group:
        """The one that reads the tables. `_front` takes the module's batches."""
        return self._front

    def _keys(self, ids: Tensor, name: str) -> Tensor:
        if ids.dtype != torch.int64:
            if ids.dtype != torch.int32:
                raise TypeError(f"{name} must be torch.int64 or torch.int32, not {ids.dtype}")
            ids = ids.long()
        if ids.device != self.anchor.device:
            raise ValueError(f"{name} must be on {self.anchor.device}, not {ids.device}")
        return ids

    def _fetch(self, batch: Batch, source: object = None) -> Tensor:
        """`source` is the caller's own object for the batch."""
        return look_up(self._trainable, self.anchor, batch, self.training)

    def _gradient_by_key(self) -> list[tuple[Tensor, Tensor]]:
        gradients = self._trainable.pending.use(self.anchor)
        return by_key(self._trainable.group, gradients) if gradients else []

    def _together(self, action: Callable[[], Result]) -> list[Result]:
        """Each worker's result."""
        return [action()]

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "DynamicModule":
        group, pending = self._trainable.group, self._trainable.pending
        before, gradients = group.like, pending.use(self.anchor)
        for storage in group.storages:
            storage.move(fn(storage.like))
        super()._apply(fn, recurse)
        self._trainable.attach(self.anchor)
        if gradients and group.like is not before:
            pending.clear()
            for lookup, grad in gradients:
                moved = lookup._replace(words=lookup.words.to(self.anchor.device))
                pending.add(self.anchor, Gradient(moved, fn(grad)), borrow=False)
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for own, table in self._tables().items():
            destination.update({prefix + own + k: v for k, v in table.state_dict().items()})
        destination[prefix + "shard"] = torch.tensor(self._shard, device="cpu")
        super()._save_to_state_dict(destination, prefix, keep_vars)  # What a subclass has added.
        del destination[prefix + "anchor"]

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Tensor],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        # PyTorch runs the hooks and loads what a subclass has added. It knows none of our items.
        missing: list[str] = []
        unknown: list[str] = []
        super()._load_from_state_dict(
            state_dict, prefix, local_metadata, True, missing, unknown, error_msgs
        )
        given, tables = _below(prefix, state_dict), self._tables()
        snapshots = {own: _below(own, given) for own in tables}
        names = [prefix + "shard"] + [
            prefix + own + name
            for own, snapshot in snapshots.items()
            for name in (*_storage.NAMES, next(filter(_storage.is_state, snapshot), "state"))
        ]
        lacking = [name for name in names if name not in state_dict]
        unexpected_keys += sorted(set(unknown).difference(names))
        missing_keys += [name for name in missing if name != prefix + "anchor"] + lacking
        if lacking:
            return
        if (shard := tuple(given["shard"].tolist())) not in (WHOLE, self._shard):
            error_msgs.append(
                f"{prefix}shard is {shard}, and this module's {self._shard}: "
                "save() and load() change the number of workers"
            )
            return
        for own, table in tables.items():
            table._storage.restore(snapshots[own], self._shard)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k not in self._UNPICKLED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._connect()


def _below(prefix: str, items: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in items.items() if k.startswith(prefix)}
