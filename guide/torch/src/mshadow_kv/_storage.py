"""The C++ table behind a `HashTable`, and its contents as tensors and as files."""

import os
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from . import _native, _snapshots
from ._arguments import checked_notes
from ._snapshots import WHOLE, Shard, Snapshot
from .options import TableOptions

Path = str | os.PathLike[str]

_RULE_NOTE, _UPDATES_NOTE = "mshadow_kv.optimizer", "mshadow_kv.updates"


class State(NamedTuple):
    """Whose state lies beside the rows, where that is known, and how wide it is."""

    rule: str = ""
    width: int = 0


class Header(NamedTuple):
    """That of a checkpoint file. Files of release 0.1.0 have no count of `updates`."""

    state: State
    updates: int | None
    entries: int
    is_increment: bool
    notes: dict[str, str]

    @classmethod
    def of(cls, path: Path) -> "Header":
        width, entries, is_increment, notes = _native.inspect(os.fsencode(path))
        state, updates = State(notes.pop(_RULE_NOTE, ""), width), notes.pop(_UPDATES_NOTE, None)
        return cls(state, None if updates is None else int(updates), entries, is_increment, notes)


class Watcher(Protocol):
    def notice(self, replaced: bool) -> None:
        """A storage's C++ table has been `replaced`, or what an optimizer relies on has changed."""


class Storage:
    """A C++ table is made for one device, type and width of state, so changing those means another.
    That is filled beside the old one, which a failure leaves in place."""

    def __init__(self, like: Tensor, dim: int, options: TableOptions) -> None:
        if not isinstance(dim, int):
            raise TypeError(f"dim must be an int, not {dim!r}")
        if not (like.is_cpu or like.is_cuda or like.is_meta):
            raise ValueError(f"device must be the CPU, a CUDA device or meta, not {like.device}")
        self.like, self.dim, self.options = like, dim, options
        self.watchers: weakref.WeakSet[Watcher] = weakref.WeakSet()
        self.state = State()
        self.native: Any = self._new_native(0)
        # The optimizer's count of steps, which a module's tables share. It is on the device, and
        # changes in place, so that a graph's replays advance it.
        self.updates = self._home().new_zeros((), dtype=torch.int64)
        self.lacks_updates = False
        self.has_given_rows = False
        self.trained_by = -1  # The number of a Trainable.
        self._rebuilt_by = ""

    def __setattr__(self, name: str, value: object) -> None:
        """Watchers are told, as asking hundreds of tables would slow every step."""
        changed = vars(self).get(name) is not value
        super().__setattr__(name, value)
        if changed and name in ("native", "state", "lacks_updates", "has_given_rows"):
            for watcher in list(self.watchers):
                watcher.notice(replaced=name == "native")

    def snapshot(self) -> Snapshot:
        tensors: Snapshot = {}

        def room(entries: int, waiting: int) -> Snapshot:
            for name, dtype in _snapshots.LISTS.items():
                length = entries if _snapshots.keys_for(name) == "keys" else waiting
                tensors[name] = torch.empty(length, dtype=dtype)
            tensors["values"] = torch.empty(entries, self.dim, dtype=self.like.dtype)
            tensors["state"] = torch.empty(entries, self.state.width, dtype=torch.float32)
            return tensors

        with torch.device("cpu"):
            step = self.native.take_snapshot(room)
            tensors.update(step=torch.tensor(step), eviction=torch.tensor(self.options._policy))
        if self.state.rule:
            tensors[f"state.{self.state.rule}"] = tensors.pop("state")
        return {**tensors, "updates": self.updates.to("cpu", copy=True)}

    def restore(self, given: Mapping[str, Tensor], shard: Shard = WHOLE) -> None:
        snapshot = _snapshots.completed(given, self.dim)
        if missing := _snapshots.lacking(snapshot):
            raise ValueError(f"state_dict lacks {', '.join(missing)}")
        state_name = next(filter(_snapshots.is_state, snapshot))
        types = {**_snapshots.LISTS, "values": self.like.dtype, state_name: torch.float32}
        tensors = {name: snapshot[name].to("cpu", types[name]).contiguous() for name in types}
        tensors["state"] = tensors.pop(state_name)
        state = State(state_name.partition(".")[2], tensors["state"].shape[-1])
        step, policy = int(snapshot["step"]), int(snapshot["eviction"])
        native = self._native_for(state)
        native.restore(tensors, step, policy, _native.LoadOptions(shard, False, False, WHOLE))
        self._take(native, state, int(snapshot["updates"]) if "updates" in snapshot else None)

    def move(self, like: Tensor) -> None:
        """The meta device keeps no rows."""
        if (like.device, like.dtype) == (self.like.device, self.like.dtype):
            return
        moved = self.empty_copy(like)
        if not like.is_meta:
            moved.restore(self.snapshot())
        self.like, self.native = like, moved.native
        self.updates.data = self.updates.to(moved.updates.device)
        self._rebuilt_by = "a move to another device or dtype"

    def provide(self, state: State) -> bool:
        """Gives each row this state, and says whether that starts afresh, as zeros."""
        if state.width == 0 or self.state == state:
            return False
        if self.state == State("", state.width):
            self.state = state
            return False
        size, capacity, *_ = self.native.stats()
        self.restore(self._snapshot_with(state))
        if capacity > size:
            self.native.reserve(capacity)
        self.has_given_rows, self._rebuilt_by = size > 0, "an optimizer that gave it new state"
        return True

    def save(self, path: Path, notes: Mapping[str, str], increment: bool) -> None:
        if increment and self._rebuilt_by and self.options.incremental:
            raise _native.Error(
                f"{os.fspath(path)}: there is no parent, as the table was rebuilt by "
                f"{self._rebuilt_by}: save it whole first"
            )
        self.native.save(os.fsencode(path), self._with_own(notes), increment)
        self._rebuilt_by = ""

    def prepare_save(self, path: Path, notes: Mapping[str, str]) -> Callable[[Any], None]:
        """A save for another thread, which takes what to call once the table may change again."""
        native, all_notes = self.native, self._with_own(notes)
        self._rebuilt_by = ""
        return lambda copied: native.save_aside(os.fsencode(path), all_notes, copied)

    def load(self, path: Path, shard: Shard, merge: bool, rows_only: bool) -> dict[str, str]:
        header = Header.of(path)
        if merge and not rows_only and self.state.width > 0 and not self._suits(header.state):
            rows_only = True
            warnings.warn(
                f"{os.fspath(path)} lacks the state of this table's optimizer, so only its rows "
                "are merged: pass rows_only=True to say so",
                stacklevel=3,
            )
        state = self.state if rows_only or (merge and self.state.rule) else header.state
        native = self._native_for(state)
        if merge and native is not self.native:
            widened = self.empty_copy(self.like)
            widened.restore(self._snapshot_with(state))
            native = widened.native
        native.load(os.fsencode(path), _native.LoadOptions(shard, merge, rows_only, WHOLE))
        keeps_count = rows_only or (merge and native is self.native)
        self._take(native, state, int(self.updates) if keeps_count else header.updates)
        self.has_given_rows |= rows_only
        return header.notes

    def loaded_copy(
        self, paths: Sequence[Path], shard: Shard, rows_only: bool
    ) -> tuple["Storage", dict[str, str]]:
        """A table like this one that has a file of each worker, and the notes of the first.

        A worker may have saved keys that are another's, as after a warm start on all of them. The
        owner's entry wins, so the files that may own keys of `shard` come last.
        """
        headers, count = [Header.of(path) for path in paths], len(paths)
        owners = [w for w in range(count) if _overlap((w, count), shard)]
        first, *rest = [w for w in range(count) if w not in owners] + owners
        copy = self.empty_copy(self.like)
        copy.load(paths[first], shard, False, rows_only)

        def merge(w: int, within: Shard) -> None:
            options = _native.LoadOptions(shard, True, rows_only, within)
            copy.native.load(os.fsencode(paths[w]), options)

        for w in rest:
            merge(w, WHOLE)
        if copy.native.stats()[0] < sum(header.entries for header in headers):
            for w in owners[:-1]:
                merge(w, (w, count))
        return copy, headers[0].notes

    def empty_copy(self, like: Tensor) -> "Storage":
        copy = Storage(like, self.dim, self.options)
        copy.provide(self.state)
        copy.updates.copy_(self.updates)
        return copy

    def reserve_as(self, other: "Storage") -> None:
        self.native.reserve(other.native.stats()[1])

    def adopt(self, other: "Storage") -> None:
        """Takes the place of a copy. It takes no memory."""
        self.like = other.like
        self.updates.data = self.updates.to(other.updates.device)
        self._take(other.native, other.state, None if other.lacks_updates else int(other.updates))
        self.has_given_rows = other.has_given_rows

    def _home(self) -> Tensor:
        """On the meta device an empty table on the CPU checks the options, and keeps the state."""
        return self.like.new_empty(0, device="cpu") if self.like.is_meta else self.like

    def _new_native(self, state_width: int) -> Any:
        return _native.Table(self._home(), self.dim, state_width, self.options)

    def _native_for(self, state: State) -> Any:
        return self.native if state.width == self.state.width else self._new_native(state.width)

    def _suits(self, state: State) -> bool:
        rules = {state.rule, self.state.rule}
        return state.width == self.state.width and len(rules - {""}) <= 1

    def _snapshot_with(self, state: State) -> Snapshot:
        snapshot = {k: v for k, v in self.snapshot().items() if not _snapshots.is_state(k)}
        keys = snapshot["keys"]
        zeros = keys.new_zeros(len(keys), state.width, dtype=torch.float32)
        return {**snapshot, f"state.{state.rule}": zeros}

    def _take(self, native: Any, state: State, updates: int | None) -> None:
        """Ends a load. Rows with no history leave alone the count that other tables share."""
        self.native, self.state, self._rebuilt_by = native, state, ""
        self.lacks_updates, self.has_given_rows = updates is None and state.width > 0, False
        if updates is not None and (updates > 0 or state.width > 0):
            self.updates.fill_(updates)

    def _with_own(self, notes: Mapping[str, str]) -> dict[str, str]:
        notes = checked_notes(notes)
        return {**notes, _RULE_NOTE: self.state.rule, _UPDATES_NOTE: str(int(self.updates))}


def _overlap(a: Shard, b: Shard) -> bool:
    """A shard is a range of hashes, from `index / count` to `(index + 1) / count` of them."""
    return a[0] * b[1] < (b[0] + 1) * a[1] and b[0] * a[1] < (a[0] + 1) * b[1]
