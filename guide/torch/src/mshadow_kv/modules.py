"""`nn.Embedding` and `nn.EmbeddingBag` for raw ids."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from . import _folders
from ._group import Batch, Feature
from ._module import DynamicModule
from ._storage import Path
from .table import HashTable


class _OneTable(DynamicModule):
    """A module whose rows are in `table`, and whose input is its one feature."""

    def __init__(
        self, embedding_dim: int, *, padding_idx: int | None = None, **options: Any
    ) -> None:
        super().__init__()
        self.embedding_dim, self.padding_idx = embedding_dim, padding_idx
        self.table = HashTable(embedding_dim, **options)
        self._add_anchor()

    def gradient(self) -> tuple[Tensor, Tensor] | None:
        """The distinct keys since `zero_grad()`, ascending, and the gradient of each. It waits."""
        sums = self._gradient_by_key()
        return sums[0] if sums else None

    def save(self, path: Path, notes: Mapping[str, str] | None = None) -> None:
        """Writes a checkpoint file, with the rows' optimizer state."""
        self.table.save(path, notes)

    def load(self, path: Path, *, rows_only: bool = False) -> dict[str, str]:
        """Reads a checkpoint file, or the folder of any number of workers, and returns its notes.
        `rows_only` passes over the optimizer's state and the scores."""
        return self.table._storage.load(_folders.files_of(path), self._shard, False, rows_only)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return self.table._describe() + padding

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in ("padding_idx", "mode") and "_front" in vars(self):
            self._front.describe(self._features())

    def _tables(self) -> dict[str, HashTable]:
        return {"": self.table}

    def _features(self) -> list[Feature]:
        return [Feature("input", 0, vars(self).get("mode") == "mean", self.padding_idx)]

    def _flat(self, input: Tensor) -> Tensor:
        keys = self._keys(input, "input")
        return keys if keys.dim() == 1 else keys.reshape(-1)

    def _rows(self, keys: Tensor) -> Tensor:
        return self._fetch(Batch(keys, 1, sizes=[keys.shape[0]], pooled=False))


class DynamicEmbedding(_OneTable):
    """`nn.Embedding` for any int64 ids, trained by an optimizer of `mshadow_kv.optim`.

    In training a new id gets a row; in `eval()` it reads as zeros and nothing changes. So does
    `padding_idx`, always. `device`, `dtype` and the other `options` are those of `HashTable`.
    """

    def forward(self, input: Tensor) -> Tensor:
        rows = self._rows(self._flat(input))
        return rows if input.dim() == 1 else rows.view(*input.shape, self.embedding_dim)


class DynamicEmbeddingBag(_OneTable):
    """`nn.EmbeddingBag` for any int64 ids; see `DynamicEmbedding`. An id without a row counts as
    zeros, and `padding_idx` does not count. `mode` is "sum", "mean" or "max"."""

    def __init__(
        self,
        embedding_dim: int,
        *,
        mode: str = "mean",
        include_last_offset: bool = False,
        **options: Any,
    ) -> None:
        if mode not in ("sum", "mean", "max"):
            raise ValueError(f'mode must be "sum", "mean" or "max", not {mode!r}')
        super().__init__(embedding_dim, **options)
        self.mode, self.include_last_offset = mode, include_last_offset

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        batch = self._batch(input, offsets, per_sample_weights)
        return self._maxima(batch) if self.mode == "max" else self._fetch(batch)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"

    def _batch(self, input: Tensor, offsets: Tensor | None, weights: Tensor | None) -> Batch:
        keys = self._flat(input)
        if weights is not None:
            if self.mode != "sum":
                raise ValueError('per_sample_weights need mode="sum"')
            if weights.shape != input.shape or weights.device != input.device:
                raise ValueError("per_sample_weights must have the shape and device of input")
            weights = weights.reshape(-1).float()
        if input.dim() == 2 and offsets is None:
            return Batch(keys, input.shape[0], weights=weights, sizes=[keys.shape[0]])
        if input.dim() != 1 or offsets is None or offsets.dim() != 1:
            raise ValueError("input must be 2-D with no offsets, or 1-D with 1-D offsets")
        if offsets.dtype not in (torch.int64, torch.int32):
            raise TypeError(f"offsets must be torch.int64 or torch.int32, not {offsets.dtype}")
        if offsets.device != input.device:
            raise ValueError(f"offsets must be on {input.device}, not {offsets.device}")
        if not self.include_last_offset:
            offsets = torch.cat([offsets, offsets.new_full((1,), input.shape[0])])
        elif offsets.shape[0] == 0:
            raise ValueError("offsets cannot be empty with include_last_offset")
        return Batch(keys, offsets.shape[0] - 1, offsets, weights=weights, has_spare_keys=True)

    def _maxima(self, batch: Batch) -> Tensor:
        """PyTorch pools a row for each id, as the fused kernels only sum."""
        keys, offsets, count = batch.keys, batch.offsets, batch.keys.shape[0]
        if offsets is None:
            offsets = torch.arange(batch.bags + 1, device=keys.device) * (
                count // max(batch.bags, 1)
            )
        places = torch.arange(count, device=keys.device)
        left_out = places >= offsets[-1]
        if self.padding_idx is not None:
            left_out |= keys == self.padding_idx
        return F.embedding_bag(
            places.masked_fill(left_out, count),
            F.pad(self._rows(keys), (0, 0, 0, 1)),
            offsets.long(),
            mode="max",
            include_last_offset=True,
            padding_idx=count,
        )
