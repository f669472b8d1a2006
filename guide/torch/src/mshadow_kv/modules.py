"""`nn.Embedding` and `nn.EmbeddingBag` for raw ids."""

from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import Proxy

from . import _background, _folders
from ._group import Batch, Feature
from ._inputs import jagged, with_values
from ._module import DynamicModule
from ._storage import Header, Path
from ._trainable import Trainable
from .table import HashTable

_Module = TypeVar("_Module", bound="_OneTable")
_MAX_MODE = 2  # As ATen numbers it.


class _OneTable(DynamicModule):
    """A module whose rows are in `table`, and whose input is its one feature."""

    def __init__(
        self, embedding_dim: int, *, padding_idx: int | None = None, **options: Any
    ) -> None:
        super().__init__()
        self.embedding_dim, self.padding_idx = embedding_dim, padding_idx
        self.table = HashTable(embedding_dim, **options)
        self._add_anchor()

    @classmethod
    def from_pretrained(
        cls: type[_Module], keys: Tensor, rows: Tensor, freeze: bool = True, **options: Any
    ) -> _Module:
        """A module with a copy of these rows, one for each of the 1-D `keys`; the last duplicate
        wins. It has their device and dtype unless `options` say otherwise. A sharded module is
        given all the rows on every worker, and keeps its own.

        Raises `ValueError` if there are more keys than `max_size`.
        """
        if rows.dim() != 2:
            raise ValueError(f"rows must be 2-D, not of shape {list(rows.shape)}")
        module = cls(rows.shape[1], **{"device": rows.device, "dtype": rows.dtype, **options})
        module._fill(module.table, keys, rows)
        return module.requires_grad_(not freeze)

    def gradient(self) -> tuple[Tensor, Tensor] | None:
        """The distinct keys since `zero_grad()`, ascending, and the gradient of each. It waits."""
        sums = self._gradient_by_key()
        return sums[0] if sums else None

    def save(
        self, path: Path, notes: Mapping[str, str] | None = None, *, background: bool = False
    ) -> Future[None] | None:
        """Writes a checkpoint file, with the rows' optimizer state. In the `background`, it returns
        once the table has been copied to host memory, with a future that is done when the file is.
        The module's next `save` or `load` waits for that, and so does Python before it exits."""
        if not background:
            return self._save(partial(self.table.save, path, notes))
        storage = self.table._storage
        return self._save(
            lambda: _background.start([storage.prepare_save(path, notes or {})], lambda w: w())
        )

    def load(self, path: Path, *, rows_only: bool = False) -> dict[str, str]:
        """Reads a checkpoint file, or the folder of any number of workers, and returns its notes.
        `rows_only` passes over the optimizer's state and the scores. A failure changes nothing."""
        self._await_save()
        storage, workers = self.table._storage, self._workers()

        def is_in_place() -> bool:
            first, *others = _folders.files_of(path)
            return not others and (workers.shard[1] == 1 or Header.of(first).is_increment)

        def load_in_place() -> dict[str, str]:
            return storage.load(_folders.files_of(path)[0], workers.shard, False, rows_only)

        if all(workers.together(is_in_place)):
            return workers.together(load_in_place)[0]
        return _folders.load([storage], lambda: [_folders.files_of(path)], workers, rows_only)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return self.table._describe() + padding

    def __setattr__(self, name: str, value: Any) -> None:
        is_connected = "_front" in vars(self)
        if name == "table" and is_connected:
            self._require_fit(value)
        super().__setattr__(name, value)
        if name == "table" and is_connected:
            self._connect()
        elif name in ("padding_idx", "mode") and is_connected:
            self._front.describe(self._features())

    def _require_fit(self, table: object) -> None:
        if not isinstance(table, HashTable):
            raise TypeError(f"table must be a HashTable, not {type(table).__name__}")
        if table.dim != self.embedding_dim:
            raise ValueError(f"the table's dim is {table.dim}, not {self.embedding_dim}")
        if (other := Trainable.of_storage(table._storage)) is None:
            return
        if other.workers.shard != self._workers().shard:
            raise ValueError("the table is another module's shard, and this one's is not the same")
        if len(other.group.storages) > 1 or other.lr_scales:
            raise ValueError("the table is a collection's: give that another feature instead")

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

    In training a new id gets a row; in `eval()`, or frozen by `requires_grad_(False)`, it reads as
    zeros and nothing changes. So does `padding_idx`, always. `device`, `dtype` and the other
    `options` are those of `HashTable`. `a.table = b.table` ties two modules, as a shared weight.
    """

    def forward(self, input: Tensor) -> Tensor:
        """A row for each id. `input` may have any shape, or be a jagged nested tensor."""
        if isinstance(input, Proxy):
            return self._as_leaf(input)  # type: ignore[no-any-return]
        if input.is_nested:
            ids = jagged(input)
            return with_values(ids, DynamicEmbedding.forward(self, ids.values()))
        rows = self._rows(self._flat(input))
        return rows if input.dim() == 1 else rows.view(*input.shape, self.embedding_dim)


class DynamicEmbeddingBag(_OneTable):
    """`nn.EmbeddingBag` for any int64 ids, with the options and methods of `DynamicEmbedding`. An
    id without a row counts as zeros, and `padding_idx` does not count. `mode` is "sum", "mean" or
    "max"."""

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
        """A row for each bag: a row of a 2-D or jagged `input`, or a span of a 1-D one."""
        if isinstance(input, Proxy):
            return self._as_leaf(input, offsets, per_sample_weights)  # type: ignore[no-any-return]
        if input.is_nested:
            batch = self._jagged_batch(input, offsets, per_sample_weights)
        else:
            batch = self._batch(input, offsets, per_sample_weights, self.include_last_offset)
        return self._maxima(batch) if self.mode == "max" else self._fetch(batch)

    def extra_repr(self) -> str:  # noqa: D102
        return f"{super().extra_repr()}, mode={self.mode!r}"

    def _jagged_batch(self, input: Tensor, offsets: Tensor | None, weights: Tensor | None) -> Batch:
        if input.dim() != 2 or offsets is not None:
            raise ValueError("a jagged input must be 2-D, with no offsets")
        if weights is not None:
            if not weights.is_nested:
                raise ValueError("per_sample_weights must be jagged, as input is")
            weights = jagged(weights).values()
        ids = jagged(input)
        return self._batch(ids.values(), ids.offsets(), weights, has_end=True)

    def _batch(
        self, input: Tensor, offsets: Tensor | None, weights: Tensor | None, has_end: bool
    ) -> Batch:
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
        if not has_end:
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
        # F.embedding_bag would fix the number of ids in an exported program.
        maxima: Tensor = torch.ops.aten._embedding_bag(
            F.pad(self._rows(keys), (0, 0, 1, 0)),
            (places + 1).masked_fill(left_out, 0),
            offsets.long().contiguous(),
            mode=_MAX_MODE,
            include_last_offset=True,
            padding_idx=0,
        )[0]
        return maxima
