"""The C++ table behind a `HashTable`, and its contents as tensors and as files."""

import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from . import _native
from .options import TableOptions

Path = str | os.PathLike[str]
Shard = tuple[int, int]
WHOLE: Shard = (0, 1)

_RULE_NOTE = "mshadow_kv.optimizer"
_LISTS = {
    "keys": torch.int64,
    "scores": torch.int64,
    "last_steps": torch.int64,
    "waiting_keys": torch.int64,
    "waiting_counts": torch.int32,
    "waiting_steps": torch.int32,
}
NAMES = (*_LISTS, "values", "step", "eviction")
"""The items of a snapshot, beside "state" or "state.<rule>"."""


class State(NamedTuple):
    """Whose state lies beside the rows, where that is known, and how wide it is."""

    rule: str = ""
    width: int = 0


def is_state(name: str) -> bool:
    return name.partition(".")[0] == "state"


class Watcher(Protocol):
    def notice(self, replaced: bool) -> None:
        """A storage's C++ table has been `replaced`, or its state has gone to another rule."""


class Storage:
    """A C++ table is made for one device, type and width of state, so changing those means another.
    Whatever fails leaves the old one in place."""

    def __init__(self, like: Tensor, dim: int, options: TableOptions) -> None:
        if not isinstance(dim, int):
            raise TypeError(f"dim must be an int, not {dim!r}")
        if not (like.is_cpu or like.is_cuda):
            raise ValueError(f"device must be the CPU or a CUDA device, not {like.device}")
        self.like, self.dim, self.options = like, dim, options
        self.watchers: weakref.WeakSet[Watcher] = weakref.WeakSet()
        self.state = State()
        self.native: Any = _native.Table(like, dim, 0, options)

    def __setattr__(self, name: str, value: object) -> None:
        """Watchers are told, as asking hundreds of tables would slow every step."""
        super().__setattr__(name, value)
        if name in ("native", "state"):
            for watcher in self.watchers:
                watcher.notice(replaced=name == "native")

    def snapshot(self) -> dict[str, Tensor]:
        tensors: dict[str, Tensor] = {}

        def room(entries: int, waiting: int) -> dict[str, Tensor]:
            for name, dtype in _LISTS.items():
                length = waiting if name.startswith("waiting") else entries
                tensors[name] = torch.empty(length, dtype=dtype)
            tensors["values"] = torch.empty(entries, self.dim, dtype=self.like.dtype)
            tensors["state"] = torch.empty(entries, self.state.width, dtype=torch.float32)
            return tensors

        with torch.device("cpu"):
            step = self.native.take_snapshot(room)
            tensors.update(step=torch.tensor(step), eviction=torch.tensor(self.options._policy))
        if self.state.rule:
            tensors[f"state.{self.state.rule}"] = tensors.pop("state")
        return tensors

    def restore(self, snapshot: Mapping[str, Tensor], shard: Shard = WHOLE) -> None:
        state_name = next(filter(is_state, snapshot), "state")
        if missing := [name for name in (*NAMES, state_name) if name not in snapshot]:
            raise ValueError(f"state_dict lacks {', '.join(missing)}")
        types = {**_LISTS, "values": self.like.dtype, state_name: torch.float32}
        tensors = {name: snapshot[name].to("cpu", types[name]).contiguous() for name in types}
        tensors["state"] = tensors.pop(state_name)
        step, policy = int(snapshot["step"]), int(snapshot["eviction"])
        with self._changing(State(state_name.partition(".")[2], tensors["state"].shape[-1])):
            self.native.restore(tensors, step, policy, _native.LoadOptions(shard, False, False))

    def move(self, like: Tensor) -> None:
        if (like.device, like.dtype) == (self.like.device, self.like.dtype):
            return
        moved = Storage(like, self.dim, self.options)
        moved.restore(self.snapshot())
        self.like, self.native = like, moved.native

    def provide(self, state: State) -> None:
        """Gives each row this state. It starts as zeros unless the rows have it already."""
        if state.width == 0 or self.state == state:
            return
        if self.state == State("", state.width):
            self.state = state
            return
        size, capacity, *_ = self.native.stats()
        snapshot = {name: tensor for name, tensor in self.snapshot().items() if not is_state(name)}
        keys = snapshot["keys"]
        snapshot[f"state.{state.rule}"] = keys.new_zeros(len(keys), state.width, dtype=torch.float)
        self.restore(snapshot)
        if capacity > size:
            self.native.reserve(capacity)

    def save(self, path: Path, notes: Mapping[str, str], increment: bool) -> None:
        if not all(isinstance(text, str) for note in notes.items() for text in note):
            raise TypeError(f"notes must map texts to texts, not {notes!r}")
        self.native.save(os.fsencode(path), {**notes, _RULE_NOTE: self.state.rule}, increment)

    def load(
        self, paths: Sequence[Path], shard: Shard, merge: bool, rows_only: bool
    ) -> dict[str, str]:
        """Merges the files into one table, and returns the notes of the first."""
        width, notes = _native.inspect(os.fsencode(paths[0]))
        saved = State(notes.pop(_RULE_NOTE, ""), width)
        if merge and not rows_only and len(paths) == 1:
            self.provide(saved)
        with self._changing(self.state if merge or rows_only else saved, afresh=len(paths) > 1):
            for i, path in enumerate(paths):
                options = _native.LoadOptions(shard, merge or i > 0, rows_only)
                self.native.load(os.fsencode(path), options)
        return dict(notes)

    def loaded_copy(
        self, paths: Sequence[Path], shard: Shard, rows_only: bool
    ) -> tuple["Storage", dict[str, str]]:
        """What `load` would leave, and its notes. This one is unchanged."""
        copy = Storage(self.like, self.dim, self.options)
        copy.provide(self.state)
        notes = copy.load(paths, shard, False, rows_only)
        _size, capacity, *_ = self.native.stats()
        copy.native.reserve(capacity)
        return copy, notes

    def adopt(self, other: "Storage") -> None:
        self.native, self.state = other.native, other.state

    @contextmanager
    def _changing(self, state: State, afresh: bool = False) -> Iterator[None]:
        old = self.native
        if afresh or state.width != self.state.width:
            self.native = _native.Table(self.like, self.dim, state.width, self.options)
        try:
            yield
        except BaseException:
            self.native = old
            raise
        self.state = state
