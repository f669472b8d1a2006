"""A hash table from int64 keys to rows."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._arguments import flat_ids, flat_rows
from ._nearest import Excluded, nearest
from ._snapshots import WHOLE, Shard
from ._storage import Path, Storage
from .ops import argsort
from .options import TableOptions

Device = torch.device | str | int | None


class TableStats(NamedTuple):
    """A table's memory, and its counts since it was made."""

    size: int
    """The number of keys."""
    capacity: int
    """The number that fit without growth."""
    step: int
    """The number of writes, and of lookups that insert."""
    lookups: int
    """The keys that were looked up."""
    hits: int
    """Those of them that were present."""
    evicted: int
    """The keys that were evicted."""
    refused: int
    """The new keys for which there was no room."""
    device_bytes: int
    """The table's memory on its device, without scratch."""
    host_bytes: int
    """A GPU table's rows and state in host memory."""


class HashTable:
    """Rows of `dim` float32, float16 or bfloat16 elements; `options` are those of `TableOptions`.

    Every int64 is a key, and a uint64 is the key that has its bits. Keys may have any shape and may
    repeat, and rows have that shape and one more axis. `scores` are an int64 for each key, for
    `eviction="custom"`. Calls that take keys run on the current stream and wait only to grow the
    table; the others wait. None records gradients.
    """

    def __init__(
        self,
        dim: int,
        *,
        device: Device = None,
        dtype: torch.dtype | None = None,
        **options: Any,
    ) -> None:
        like = torch.empty(0, device=device, dtype=dtype)
        self._storage = Storage(like, dim, TableOptions(**options))

    @property
    def dim(self) -> int:
        """The number of elements in a row."""
        return self._storage.dim

    @property
    def device(self) -> torch.device:
        """Where keys must be, and where results are."""
        return self._storage.like.device

    @property
    def dtype(self) -> torch.dtype:
        """The type of the rows' elements."""
        return self._storage.like.dtype

    @property
    def options(self) -> TableOptions:
        """The settings that the table was made with."""
        return self._storage.options

    def insert(
        self,
        keys: Tensor,
        values: Tensor,
        scores: Tensor | None = None,
        *,
        admit: bool | None = None,
    ) -> None:
        """Sets each key's row, adding the keys that are absent. The last duplicate wins. Under
        `admit_after`, say whether to `admit` the keys at once, or to count one occurrence each."""
        if admit is None and self.options.admit_after > 1:
            warnings.warn(
                "under admit_after, insert() drops the rows of keys that still wait for admission: "
                "pass admit=True to keep them, or admit=False",
                stacklevel=2,
            )
        admits = admit and self.options.admit_after > 1
        self._step("admit" if admits else "insert", keys, "values", values, scores)

    def assign(self, keys: Tensor, values: Tensor, scores: Tensor | None = None) -> None:
        """`insert` for just the keys that are present."""
        self._step("assign", keys, "values", values, scores)

    def accumulate(self, keys: Tensor, deltas: Tensor, scores: Tensor | None = None) -> None:
        """Adds to each key's row; an absent key starts from zeros. Duplicates all count."""
        self._step("accumulate", keys, "deltas", deltas, scores)

    def find(self, keys: Tensor, default: Tensor | None = None) -> Tensor:
        """Each key's row. An absent key reads as the one row `default`, or as zeros."""
        flat = flat_ids(keys)
        out = self._storage.like.new_empty(len(flat), self.dim)
        self._storage.native.find(flat, out, None if default is None else default.reshape(1, -1))
        return out.view(*keys.shape, self.dim)

    def find_or_insert(self, keys: Tensor, scores: Tensor | None = None) -> Tensor:
        """Each key's row, after adding the absent keys with rows from the initializer."""
        out = self._storage.like.new_empty(len(flat_ids(keys)), self.dim).view(
            *keys.shape, self.dim
        )
        self._step("find_or_insert", keys, "out", out, scores)
        return out

    def contains(self, keys: Tensor) -> Tensor:
        """Whether each key is present."""
        flat = flat_ids(keys)
        found = flat.new_empty(len(flat), dtype=torch.bool)
        self._storage.native.contains(flat, found)
        return found.view(keys.shape)

    def nearest(
        self, queries: Tensor, k: int, *, metric: str = "inner_product", exclude: Excluded = None
    ) -> tuple[Tensor, Tensor]:
        """The `k` keys, up to 1,024, whose rows are nearest to each query, from the nearest on, and
        their float32 scores. It is exact, and ties go to the lower key. Where there are fewer, the
        rest have the key -1 and an infinite score.

        `metric` is "inner_product", "cosine" or "distance", which is Euclidean. `exclude` has keys
        to leave out: a list for each query, as a 2-D or jagged tensor or a list of tensors, or one
        1-D tensor for all.
        """
        native = self._storage.native
        return nearest(lambda search: search.run(native), self.dim, queries, k, metric, exclude)

    def keys(self) -> Tensor:
        """All keys as int64, ascending, on the table's device."""
        keys = self._storage.like.new_empty(len(self), dtype=torch.int64)
        count = keys.new_zeros(1)
        if len(keys) > 0:
            self._storage.native.export_keys(keys, count)
        keys = keys[: int(count)]
        ascending: Tensor = keys[argsort(keys)]
        return ascending

    def items(self) -> tuple[Tensor, Tensor]:
        """`keys()`, and a copy of their rows."""
        keys = self.keys()
        return keys, self.find(keys)

    def erase(self, keys: Tensor) -> None:
        """Removes those of `keys` that are present."""
        self._storage.native.erase(flat_ids(keys))

    def expire(self, steps: int) -> None:
        """Removes the keys that none of the last `steps` writes and inserting lookups had."""
        self._storage.native.expire(steps)

    def clear(self) -> None:
        """Removes every key, and keeps the memory."""
        self._storage.native.clear()

    def reserve(self, keys: int) -> None:
        """Makes room for this many keys in all."""
        self._storage.native.reserve(keys)

    def rebalance(self) -> None:
        """Moves the rows with the highest scores from host memory to the GPU."""
        self._storage.native.rebalance()

    def prefetch(self, keys: Tensor) -> None:
        """Brings the rows of `keys` from host memory to the GPU, as many as fit there together. On
        a stream of its own, it fetches the next batch's rows while this batch trains."""
        self._storage.native.prefetch(flat_ids(keys))

    def stats(self) -> TableStats:
        """The table's counts and memory. It waits."""
        return TableStats(*self._storage.native.stats())

    def __len__(self) -> int:
        return self.stats().size

    def to(self, device: Device = None, dtype: torch.dtype | None = None) -> "HashTable":
        """Moves or converts this table, through host memory, and returns it."""
        like = self._storage.like.to(device=device, dtype=dtype)
        if like.is_meta and not self._storage.like.is_meta:
            raise ValueError("device must be the CPU or a CUDA device, as meta keeps no rows")
        self._storage.move(like)
        return self

    def state_dict(self) -> dict[str, Tensor]:
        """A copy on the CPU of all that a checkpoint holds: "keys" and "values", in no particular
        order, with the optimizer's state, the scores and the counts for admission."""
        return self._storage.snapshot()

    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Replaces the contents. The table keeps its options, and is unchanged by a failure."""
        self._storage.restore(state_dict)

    def save(
        self, path: Path, notes: Mapping[str, str] | None = None, *, increment: bool = False
    ) -> None:
        """Writes a checkpoint, whole or not at all; an `increment` holds only what has changed
        since the last one."""
        self._storage.save(path, notes or {}, increment)

    def load(
        self, path: Path, *, shard: Shard = WHOLE, merge: bool = False, rows_only: bool = False
    ) -> dict[str, str]:
        """Reads a checkpoint or an increment, and returns its notes. It takes the keys of shard
        `(index, count)`, in place of the table's unless `merge`. `rows_only` passes over the
        optimizer's state and the scores. A failure leaves the keys and rows as they were."""
        return self._storage.load(path, shard, merge, rows_only)

    def __getstate__(self) -> dict[str, Any]:
        return {"like": self._storage.like, "options": self.options, "rows": self.state_dict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._storage = Storage(state["like"], state["rows"]["values"].shape[1], state["options"])
        self.load_state_dict(state["rows"])

    def __repr__(self) -> str:
        return f"HashTable({self._describe()})"

    def _describe(self) -> str:
        usual = asdict(TableOptions(seed=self.options.seed))
        chosen = (f"{k}={v!r}" for k, v in asdict(self.options).items() if v != usual[k])
        return ", ".join((str(self.dim), *(c for c in chosen if not c.startswith("initializer"))))

    def _step(
        self, call: str, keys: Tensor, name: str, rows: Tensor, scores: Tensor | None
    ) -> None:
        flat = flat_ids(keys)
        rows = flat_rows(rows, name, keys, self.dim)
        scores = None if scores is None else flat_ids(scores, "scores")
        getattr(self._storage.native, call)(flat, rows, scores)
        if name != "out" and not self._storage.has_given_rows:
            self._storage.has_given_rows = True
