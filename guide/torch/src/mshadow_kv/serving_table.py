"""A table of small rows, for inference."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ._arguments import flat_ids, flat_rows
from ._group import Batch, Feature
from ._inputs import as_int64
from ._nearest import Excluded, nearest
from ._serving_lookup import ServingGroup, search
from ._serving_storage import Contents, ServingStorage
from .ops import argsort
from .table import Device, TableStats


class ServingTable:
    """Rows of `dim` elements that are stored as `rows` says, and read as `dtype`. `for_serving`
    makes one for each table of a model.

    `rows` is "int8" or "int4", with a scale and a bias for each row, or "float16", "bfloat16" or
    "float32". Keys are as for a `HashTable`. Any number of threads may read while one refreshes.
    `find` and `nearest` go through `torch.compile` and `torch.export`.
    """

    def __init__(
        self,
        dim: int,
        rows: str = "int8",
        *,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        self._connect(ServingStorage(torch.empty(0, device=device, dtype=dtype), dim, rows))

    @property
    def dim(self) -> int:
        """The number of elements in a row."""
        return self._storage.dim

    @property
    def rows(self) -> str:
        """How the rows are stored, such as "int8"."""
        return self._storage.rows

    @property
    def device(self) -> torch.device:
        """Where keys must be, and where results are."""
        return self._storage.device

    @property
    def dtype(self) -> torch.dtype:
        """The type that the rows are read as."""
        return self._storage.dtype

    def find(self, keys: Tensor) -> Tensor:
        """Each key's row. An absent key reads as zeros."""
        flat = _flat(keys)
        rows = self._alone.read(Batch(flat, 1, sizes=[flat.shape[0]], pooled=False))
        return rows.view(*keys.shape, self.dim)

    def nearest(
        self, queries: Tensor, k: int, *, metric: str = "inner_product", exclude: Excluded = None
    ) -> tuple[Tensor, Tensor]:
        """As `HashTable.nearest`."""
        return nearest(partial(search, self._storage), self.dim, queries, k, metric, exclude)

    def contains(self, keys: Tensor) -> Tensor:
        """Whether each key is present."""
        flat = _flat(keys)
        found = torch.empty(keys.shape, dtype=torch.bool, device=self.device)
        self._storage.native.contains(flat, found.view(-1))
        return found

    def keys(self) -> Tensor:
        """All keys as int64, ascending, on the table's device."""
        keys, _ = self._storage.export()
        ascending: Tensor = keys[argsort(keys)]
        return ascending

    def items(self) -> tuple[Tensor, Tensor]:
        """`keys()`, and their rows."""
        return (keys := self.keys()), self.find(keys)

    def insert(self, keys: Tensor, values: Tensor) -> None:
        """Sets each key's row, and waits. The last duplicate wins. A row that is not finite, or is
        beyond the range of `rows`, raises an `Error` that names its key, and nothing changes."""
        flat = _flat(keys)
        self._storage.native.insert(
            flat, flat_rows(values, "values", keys, self.dim).float(), False
        )

    def erase(self, keys: Tensor) -> None:
        """Removes those of `keys` that are present."""
        self._storage.native.erase(_flat(keys))

    def reserve(self, keys: int) -> None:
        """Makes room for this many keys in all, so that readers need never wait for growth."""
        self._storage.native.reserve(keys)

    def stats(self) -> TableStats:
        """The table's counts and memory. It waits."""
        return TableStats(*self._storage.native.stats())

    def __len__(self) -> int:
        return self.stats().size

    def to(self, device: Device = None, dtype: torch.dtype | None = None) -> "ServingTable":
        """Moves this table, through host memory, or changes what its rows read as. Returns it."""
        self._storage.move(self._storage.like.to(device=device, dtype=dtype))
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {"like": self._storage.like, "image": self._storage.contents().image()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._connect(ServingStorage.holding(Contents.of(state["image"]), state["like"]))

    def __repr__(self) -> str:
        return f"ServingTable({self._describe()})"

    def _describe(self) -> str:
        return f"{self.dim}, rows={self.rows!r}"

    def _connect(self, storage: ServingStorage) -> None:
        self._storage, self._alone = storage, ServingGroup([storage], [Feature("keys", 0)])


def _flat(keys: Tensor) -> Tensor:
    return as_int64(flat_ids(keys), "keys")
