"""A state dict's items, as `torch.distributed.checkpoint` sees them.

It loads in place and by name, and keeps one worker's copy of a name that several have. So to it a
table's *columns*, such as "keys" and "values", hold nothing. All hashes are cut into `COUNT` equal
ranges, and for each there is a *piece*: an item that it stores as bytes, and replaces on loading.
A piece is written by the worker that owns the start of its range. It has that worker's keys of the
range and, if it is the worker's first, those before the range.
"""

import secrets
import sys
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from . import _snapshots
from ._snapshots import WHOLE, Shard, Snapshot

# The most workers that can save. Each piece is one more item in a plain module's state dict.
COUNT = 256
VERSION = 1
IN_THE_PIECES = "mshadow_kv: this is in the items piece_0 to piece_255"

_unhandled = torch._C.DisableTorchFunctionSubclass


def is_called_from(module: str) -> bool:
    """Whether the caller's caller is in that module."""
    return bool(sys._getframe(2).f_globals.get("__name__") == module)


def numbers_for(shard: Shard) -> range:
    """The pieces that may have keys of `shard`, whoever wrote them."""
    rank, count = shard
    return range(rank * COUNT // count, min(((rank + 1) * COUNT - 1) // count + 2, COUNT))


def name_of(number: int) -> str:
    return f"piece_{number}"


class _Source(NamedTuple):
    """What the items of one module's state dict share. `tables` has each one's columns."""

    token: str
    shard: Shard
    tables: dict[str, list[str]]

    def writes(self, number: int) -> bool:
        return number * self.shard[1] // COUNT == self.shard[0]


# The items of the saves that are being planned or written, by token and full name.
_planned: "weakref.WeakValueDictionary[tuple[str, str], Item]" = weakref.WeakValueDictionary()


class Item(Tensor):
    """A column or a piece. It pickles as a plain tensor, and all but its copies are plain."""

    source: _Source | None = None
    label = ""
    number: int | None = None
    places: list[Tensor] | None = None

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        with _unhandled():
            result = func(*args, **(kwargs or {}))
        name = func.__name__
        if name in ("clone", "detach", "to", "cpu", "contiguous") and isinstance(args[0], Item):
            return args[0]._lend(result)
        # The two ways in which async_save stages a state dict.
        if name == "new_empty" and is_called_from(
            "torch.distributed.checkpoint._state_dict_stager"
        ):
            return args[0]._lend(result)
        if name == "copy_" and is_called_from("torch.distributed._state_dict_utils"):
            return args[1]._lend(result) if isinstance(args[1], Item) else result
        return result

    def __create_write_items__(self, fqn: str, item: object) -> list[Any]:
        from torch.distributed.checkpoint.metadata import MetadataIndex  # It takes a second.
        from torch.distributed.checkpoint.planner import WriteItem, WriteItemType

        source = self._source()
        if source.shard[1] > COUNT:
            raise ValueError(f"at most {COUNT} workers can save so: use the module's own save()")
        _planned[source.token, fqn], self.places = self, None
        if self.number is not None and not source.writes(self.number):
            return []
        return [WriteItem(MetadataIndex(fqn), WriteItemType.BYTE_IO)]

    def __get_tensor_shard__(self, index: Any) -> object:
        """What is pickled for this item, once all have been planned."""
        source, prefix = self._source(), index.fqn.removesuffix(self.label)
        if self.number is not None:
            tables = {own: self._part(prefix, own, self.number) for own in source.tables}
            return VERSION, tables
        if (source.token, prefix + name_of(numbers_for(source.shard)[0])) in _planned:
            return IN_THE_PIECES
        if source.shard != WHOLE:
            raise ValueError(f"{index.fqn} is one worker's shard: save all its module's items")
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._plain().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return self.clone()

    def __repr__(self) -> str:  # type: ignore[override]
        return repr(self._plain())

    def __setattr__(self, name: str, value: object) -> None:
        if name != "_is_param":
            return super().__setattr__(name, value)
        vars(self).clear()  # `nn.Parameter(item)` is no part of a table.
        self.__class__ = nn.Parameter  # type: ignore[assignment]

    def _source(self) -> _Source:
        assert self.source is not None
        return self.source

    def _plain(self) -> Tensor:
        with _unhandled():
            return self.as_subclass(Tensor)

    def _lend(self, copy: Tensor) -> Tensor:
        return copy if copy is self else _as_item(copy, self._source(), self.label, self.number)

    def _part(self, prefix: str, own: str, number: int) -> Snapshot:
        """It reads the columns that are being saved, which a program may have changed."""
        source, columns = self._source(), {}
        for name in source.tables[own]:
            if (column := _planned.get((source.token, prefix + own + name))) is None:
                raise ValueError(f"{prefix}{own}{name} was left out, or is another tensor")
            columns[name] = column
        places = {keys: columns[keys]._places()[number] for keys in ("keys", "waiting_keys")}
        part = _snapshots.selected({k: v._plain() for k, v in columns.items()}, places)
        # Empty lists cost as much to write as any, but the name of the state says whose it is.
        return {k: v for k, v in part.items() if v.numel() > 0 or _snapshots.is_state(k)}

    def _places(self) -> list[Tensor]:
        """For a column of keys, where those of each piece are."""
        if self.places is None:
            source = self._source()
            own = own_places(self._plain(), source.shard)
            first = next(filter(source.writes, range(COUNT)))
            numbers = _snapshots.shards_of(self._plain()[own], COUNT).clamp(min=first)
            sizes = numbers.bincount(minlength=COUNT).tolist()
            self.places = list(own[numbers.argsort(stable=True)].split(sizes))
        return self.places


def _as_item(tensor: Any, source: _Source, label: str, number: int | None) -> Tensor:
    tensor.__class__ = Item
    vars(tensor).update(source=source, label=label, number=number)
    item: Tensor = tensor
    return item


# For an async_save that hands the state dict to another process.
ForkingPickler.register(Item, lambda it: (_as_item, (it._plain(), it.source, it.label, it.number)))


def own_places(keys: Tensor, shard: Shard) -> Tensor:
    """Where the keys of `shard` are. Any others were inserted by hand, and are never read."""
    own = (_snapshots.shards_of(keys, shard[1]) == shard[0]).nonzero().flatten()
    if len(own) < len(keys):
        warnings.warn(
            "a sharded table holds keys of other workers, which are left out of this checkpoint: "
            "from_pretrained() gives each worker just its own",
            stacklevel=1,
        )
    return own


def as_items(
    snapshots: Mapping[str, Snapshot], others: Mapping[str, Tensor], shard: Shard
) -> dict[str, Tensor]:
    """The columns of each table under its prefix, `others`, and the pieces."""
    source = _Source(secrets.token_hex(8), shard, {k: list(v) for k, v in snapshots.items()})
    columns = {own + name: item for own, each in snapshots.items() for name, item in each.items()}
    items = {
        name: _as_item(item, source, name, None) for name, item in {**columns, **others}.items()
    }
    for number in numbers_for(shard):
        piece = torch.zeros((), dtype=torch.uint8, device="cpu")
        items[name_of(number)] = _as_item(piece, source, name_of(number), number)
    return items


def snapshot_from(pieces: Sequence[Any], own: str, dim: int) -> Snapshot:
    """One table's contents, from pieces that have been loaded."""
    if (newest := max(version for version, _ in pieces)) > VERSION:
        raise ValueError(f"the checkpoint's format version {newest} is newer than this package's")
    return _snapshots.joined([_snapshots.completed(tables[own], dim) for _, tables in pieces])
