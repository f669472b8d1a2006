"""A table's contents as tensors on the CPU: their names, and how they are split and joined."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from . import _native

Snapshot = dict[str, Tensor]
Shard = tuple[int, int]
WHOLE: Shard = (0, 1)

LISTS = {
    "keys": torch.int64,
    "scores": torch.int64,
    "last_steps": torch.int64,
    "waiting_keys": torch.int64,
    "waiting_counts": torch.int32,
    "waiting_steps": torch.int32,
}
REQUIRED = (*LISTS, "values", "step", "eviction")
"""Beside these a snapshot has "state" or "state.<rule>", and may have "updates"."""


def is_state(name: str) -> bool:
    return name.partition(".")[0] == "state"


def keys_for(name: str) -> str | None:
    """The list of keys that has as many items as this one, unless it is a single number."""
    if name in ("step", "eviction", "updates"):
        return None
    return "waiting_keys" if name.startswith("waiting") else "keys"


def completed(given: Mapping[str, Tensor], dim: int) -> Snapshot:
    """The snapshot among these items. Trainers take empty tensors for copies of one another, and
    save only the first; where that has happened, the others are put back."""
    snapshot = {name: given[name] for name in (*REQUIRED, "updates") if name in given}
    count = len(snapshot.get("keys", ()))
    states = {name: item for name, item in given.items() if is_state(name) and item.dim() == 2}
    if sum(item.numel() == 0 for item in (snapshot | states).values()) <= 1:
        states = states or {"state": torch.empty(count, 0, device="cpu")}
        for keys in ("keys", "waiting_keys"):
            lists = [name for name in REQUIRED if keys_for(name) == keys]
            if not any(len(snapshot[name]) for name in lists if name in snapshot):
                for name in lists:
                    shape = (0, dim) if name == "values" else (0,)
                    snapshot.setdefault(name, torch.empty(shape, device="cpu"))
    if states:  # There are several if one state dict was updated with another.
        name = max(states, key=lambda each: (len(states[each]) == count, states[each].shape[1]))
        snapshot[name] = states[name]
    return snapshot


def lacking(snapshot: Mapping[str, Tensor]) -> list[str]:
    state = next(filter(is_state, snapshot), "state")
    return [name for name in (*REQUIRED, state) if name not in snapshot]


def shards_of(keys: Tensor, count: int) -> Tensor:
    """`kv::ShardOf` each of 1-D int64 keys, on the CPU."""
    shards = torch.empty(len(keys), dtype=torch.int32, device="cpu")
    _native.shards_of(keys.cpu(), count, shards)
    return shards


def selected(snapshot: Mapping[str, Tensor], places: Mapping[str, Tensor]) -> Snapshot:
    """`places` has those to take among "keys", and among "waiting_keys"."""
    return {
        name: item if (keys := keys_for(name)) is None else item.index_select(0, places[keys])
        for name, item in snapshot.items()
    }


def joined(parts: Sequence[Snapshot]) -> Snapshot:
    """The parts have no key in common. Each counted its own steps, and the most stand for all."""
    parts = sorted(parts, key=lambda part: -len(part["keys"]))
    whole = {}
    for name, first in parts[0].items():
        items = [part[name] for part in parts if name in part]
        if keys_for(name) is None:
            whole[name] = torch.stack(items).max()
        else:
            whole[name] = torch.cat([item for item in items if len(item)] or [first])
    return whole
