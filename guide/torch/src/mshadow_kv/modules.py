"""`nn.Embedding` and `nn.EmbeddingBag` for raw ids."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import _folders, _storage
from ._bags import NO_BAGS, Bags
from ._gradients import Gradient
from ._lookup import TrainableTable, look_up
from ._storage import WHOLE, Path, Shard
from .ops import add_take_grad, unique
from .table import HashTable


class _DynamicModule(nn.Module):
    """The rows are in `table`. The one parameter, `anchor`, is empty, and stands for them."""

    _shard: Shard = WHOLE

    def __init__(
        self, embedding_dim: int, *, padding_idx: int | None = None, **options: Any
    ) -> None:
        super().__init__()
        self.embedding_dim, self.padding_idx = embedding_dim, padding_idx
        self.table = HashTable(embedding_dim, **options)
        self.anchor = nn.Parameter(torch.empty_like(self.table._storage.like))
        self._trainable = TrainableTable(self.table._storage, self.anchor)

    def gradient(self) -> tuple[Tensor, Tensor] | None:
        """The distinct keys since `zero_grad()`, ascending, and the gradient of each. It waits."""
        gradient = self._trainable.pending.use(self.anchor)
        if gradient is None:
            return None
        keys, places, _ = unique(gradient.keys)
        sums = gradient.grad.new_zeros(len(keys), self.embedding_dim)
        add_take_grad(sums, places, gradient.by_key())
        return keys, sums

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

    def _keys(self, input: Tensor) -> Tensor:
        if input.dtype != torch.int64:
            if input.dtype != torch.int32:
                raise TypeError(f"input must be torch.int64 or torch.int32, not {input.dtype}")
            input = input.long()
        if input.device != self.anchor.device:
            raise ValueError(f"input must be on {self.anchor.device}, not {input.device}")
        return input if input.dim() == 1 else input.reshape(-1)

    def _fetch(self, keys: Tensor, bags: Bags) -> Tensor:
        return look_up(self._trainable, self.anchor, keys, bags, self.training)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "_DynamicModule":
        storage, pending = self.table._storage, self._trainable.pending
        before, gradient = storage.like, pending.use(self.anchor)
        storage.move(fn(before))
        super()._apply(fn, recurse)
        self._trainable.attach(self.anchor)
        if gradient is not None and storage.like is not before:
            moved = Gradient(gradient.keys.to(self.anchor.device), fn(gradient.by_key()))
            pending.clear()
            pending.add(self.anchor, moved, borrow=False)
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        items = {**self.table.state_dict(), "shard": torch.tensor(self._shard, device="cpu")}
        destination.update({prefix + name: tensor for name, tensor in items.items()})

    def _load_from_state_dict(
        self,
        state_dict: Mapping[str, Tensor],
        prefix: str,
        local_metadata: object,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        own = {k.removeprefix(prefix): v for k, v in state_dict.items() if k.startswith(prefix)}
        names = (*_storage.NAMES, "shard", next(filter(_storage.is_state, own), "state"))
        unexpected_keys += [prefix + name for name in own if name not in names]
        if missing := [prefix + name for name in names if name not in own]:
            missing_keys += missing
        elif (shard := tuple(own["shard"].tolist())) not in (WHOLE, self._shard):
            error_msgs.append(
                f"{prefix}shard is {shard}, and this module's {self._shard}: "
                "save() and load() change the number of workers"
            )
        else:
            self.table._storage.restore(own, self._shard)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k != "_trainable"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._trainable = TrainableTable(self.table._storage, self.anchor)


class DynamicEmbedding(_DynamicModule):
    """`nn.Embedding` for any int64 ids, trained by an optimizer of `mshadow_kv.optim`.

    In training a new id gets a row; in `eval()` it reads as zeros and nothing changes. So does
    `padding_idx`, always. `device`, `dtype` and the other `options` are those of `HashTable`.
    """

    def forward(self, input: Tensor) -> Tensor:
        keys = self._keys(input)
        rows = self._fetch(keys, NO_BAGS)
        if self.padding_idx is not None:
            rows = rows.masked_fill((keys == self.padding_idx)[:, None], 0)
        return rows if input.dim() == 1 else rows.view(*input.shape, self.embedding_dim)


class DynamicEmbeddingBag(_DynamicModule):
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
        keys = self._keys(input)
        bags = self._bags(input, offsets, per_sample_weights)
        learns_weights = bags.weights is not None and bags.weights.requires_grad
        if self.mode == "max" or self.padding_idx is not None or learns_weights:
            return self._pool_rows(keys, self._fetch(keys, NO_BAGS), bags)
        return self._fetch(keys, bags)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"

    def _bags(self, input: Tensor, offsets: Tensor | None, weights: Tensor | None) -> Bags:
        if weights is not None:
            if self.mode != "sum":
                raise ValueError('per_sample_weights need mode="sum"')
            if weights.shape != input.shape or weights.device != input.device:
                raise ValueError("per_sample_weights must have the shape and device of input")
            weights = weights.reshape(-1).float()
        mean = self.mode == "mean"
        if input.dim() == 2 and offsets is None:
            count, length = input.shape
            empty = None if length > 0 else input.new_zeros(count + 1, dtype=torch.int64)
            return Bags(empty, weights, length, mean)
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
        return Bags(offsets.long(), weights, 0, mean)

    def _pool_rows(self, keys: Tensor, rows: Tensor, bags: Bags) -> Tensor:
        """PyTorch pools a row for each id, where the fused kernels do not serve."""
        count, offsets = keys.shape[0], bags.offsets
        if offsets is None:
            offsets = torch.arange(0, count + 1, bags.length, device=keys.device)
        places = torch.arange(count, device=keys.device)
        if self.padding_idx is not None:
            places = places.masked_fill(keys == self.padding_idx, count)
        return F.embedding_bag(
            places,
            F.pad(rows, (0, 0, 0, 1)),
            offsets,
            mode=self.mode,
            per_sample_weights=None if bags.weights is None else bags.weights.to(rows.dtype),
            include_last_offset=True,
            padding_idx=None if self.padding_idx is None else count,
        )
