"""The checks of arguments that training's tables and serving's have in common."""

from collections.abc import Mapping

import torch
from torch import Tensor


def flat_ids(ids: Tensor, name: str = "keys") -> Tensor:
    """`ids` in one dimension, with uint64 seen as int64."""
    _require_tensor(ids, name)
    return (ids.view(torch.int64) if ids.dtype == torch.uint64 else ids).reshape(-1)


def flat_rows(rows: Tensor, name: str, keys: Tensor, dim: int) -> Tensor:
    """`rows`, which must have one of `dim` for each key, as a matrix."""
    _require_tensor(rows, name)
    if rows.shape != (*keys.shape, dim):
        raise ValueError(f"{name} must have shape {[*keys.shape, dim]}, not {list(rows.shape)}")
    return rows.reshape(-1, dim)


def checked_notes(notes: Mapping[str, str]) -> dict[str, str]:
    if not all(isinstance(text, str) for note in notes.items() for text in note):
        raise TypeError(f"notes must map texts to texts, not {notes!r}")
    return dict(notes)


def _require_tensor(value: object, name: str) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a tensor")
