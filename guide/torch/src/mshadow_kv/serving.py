"""From a model that is being trained to one that serves its rows, in this process or another."""

import copy
import os
import threading
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import torch
from torch import nn

from . import _native, _snapshots
from ._arguments import checked_notes
from ._module import DynamicModule
from ._named_tables import NamedTable, named_tables, unwrapped
from ._served import Served, new_twin, state_for_twin
from ._serving_lookup import ServingGroup
from ._serving_storage import Contents, ServingStorage, is_image, row_type_of
from ._storage import Path
from ._workers import InGroup, Workers
from .serving_table import ServingTable

_Model = TypeVar("_Model", bound=nn.Module)


class Publication(NamedTuple):
    """What one call of `Publisher.publish` wrote."""

    number: int
    """It counts a folder's publications from 1, and is 0 while the folder has none."""
    notes: dict[str, str]
    """Those that `publish` was given."""


class Publisher:
    """It writes the rows of a model's tables to `folder`, for `refresh`: all of them at first, and
    then those that have changed and the keys that have gone. `rows` is as for a `ServingTable`.
    Dense parameters are not published.

    The model's own checkpoints and increments are not disturbed. A table with `incremental=True`
    knows which rows it has changed; in any other, the publisher reads all rows to find them. With
    sharded modules every worker makes a publisher, and all call `publish` together.
    """

    def __init__(self, model: nn.Module, folder: Path, rows: str = "int8") -> None:
        self._model, self._folder, self._row_type = model, folder, row_type_of(rows)
        self._turn, self._current = threading.Lock(), _Current()
        self._native()

    def publish(self, notes: Mapping[str, str] | None = None) -> int:
        """Returns the publication's number once it is on the disk. Call it between steps. `notes`
        are texts for `refresh` to return.

        Raises `Error` if the disk fails, or a row cannot be stored as `rows`, whose key it names.
        The folder then offers the publication before, and the next one is whole.
        """
        notes = checked_notes(notes or {})
        with self._turn:
            number: int = self._native().publish(notes)
        return number

    def _native(self) -> Any:
        """Once the model has other tables or workers, all rows are new."""
        tables, current = named_tables(self._model), self._current
        workers = _workers_of(tables)
        natives = {name: table._storage.native for name, table, _ in tables}
        if (natives, workers.shard) != current.made_for:
            folder, gather = os.fsencode(self._folder), lambda own: workers.together(lambda: own)
            current.native = _native.Publisher(
                folder, self._row_type, workers.shard, gather, natives
            )
            current.made_for = natives, workers.shard
            for named in tables:
                named.table._storage.watchers.add(current)
        return current.native


class _Current:
    """A publisher's C++ half, which lets go of a table that a load or a move has replaced."""

    native: Any = None
    made_for: object = None

    def notice(self, replaced: bool) -> None:
        if replaced:
            self.native = self.made_for = None


def for_serving(model: _Model, rows: str = "int8") -> _Model:
    """A copy of `model` for inference, with the same `forward`, in which each table is a
    `ServingTable` of these `rows`. It is frozen and in `eval()`, and goes through `torch.compile`
    and `torch.export`. With sharded modules every worker calls it, and gets all the workers' rows.

    Raises `Error`, naming the key, if a row cannot be stored as `rows`.
    """
    row_type_of(rows)
    memo: dict[int, Any] = {id(each.table): _serving(each, rows) for each in named_tables(model)}
    trained = [
        module
        for module in model.modules()
        if isinstance(module, DynamicModule) and not isinstance(module, Served)
    ]
    memo |= {id(module): new_twin(type(module)) for module in trained}
    states = [state_for_twin(module) for module in trained]
    for module, state in zip(trained, states, strict=True):
        memo[id(module)].__setstate__(copy.deepcopy(state, memo))
    served: Any = copy.deepcopy(unwrapped(model), memo).eval().requires_grad_(False)
    return served  # type: ignore[no-any-return]


def refresh(served: nn.Module | torch.export.ExportedProgram, folder: Path) -> Publication:
    """Makes the tables of `served` hold just what the newest publication in `folder` does, and
    returns that. `served` is from `for_serving`, or a part of such a model, or an export of one.
    Other threads may use it meanwhile: they never wait for a file, and see each row old or new.

    Raises `Error` if the folder is not there, or a publication is damaged, half written, out of
    order or of other `rows`. The last sound one then goes on serving.
    """
    storages = {id(storage): storage for storage in _storages_of(served)}.values()
    if not storages:
        raise ValueError("the model has no serving table: refresh the copy that for_serving gives")
    tables = [(storage.name, storage.native) for storage in storages]
    return Publication(*_native.refresh(tables, os.fsencode(folder)))


def _workers_of(tables: list[NamedTable]) -> Workers:
    sharded = [each.workers for each in tables if isinstance(each.workers, InGroup)]
    groups = {id(workers.group or torch.distributed.group.WORLD) for workers in sharded}
    if len(groups) > 1:
        raise ValueError("the modules have different process groups: publish each by itself")
    return sharded[0] if sharded else Workers()


def _serving(named: NamedTable, rows: str) -> ServingTable:
    name, source, workers = named

    def empty() -> ServingTable:
        table = ServingTable(source.dim, rows, device=source.device, dtype=source.dtype)
        table._storage.name = name
        return table

    def own_rows() -> ServingTable:
        try:
            (table := empty())._storage.native.insert_all(source._storage.native)
        except _native.Error as error:
            raise _native.Error(f'{error}; that is in the table "{name}"') from None
        return table

    def owned() -> Contents:
        contents = own_rows()._storage.contents()
        own = _snapshots.shards_of(contents.keys, count) == rank
        return contents._replace(keys=contents.keys[own], stored=contents.stored[own])

    rank, count = workers.shard
    if count == 1:
        return own_rows()
    whole = empty()
    for contents in workers.together(owned):
        whole._storage.add(contents)
    return whole


def _storages_of(served: nn.Module | torch.export.ExportedProgram) -> Iterator[ServingStorage]:
    if isinstance(served, torch.export.ExportedProgram):
        items = list(served.constants.values())
    elif isinstance(served, nn.Module):
        items = [item for module in served.modules() for item in vars(module).values()]
    else:
        raise TypeError(f"served must be a torch.nn.Module, not {type(served).__name__}")
    for item in items:
        if isinstance(item, ServingGroup):
            yield from item.storages
        elif isinstance(item, torch.Tensor) and is_image(item):
            yield ServingStorage.of(item)
