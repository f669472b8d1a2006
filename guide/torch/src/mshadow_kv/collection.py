"""All the tables of a model in one module, as TorchRec's collections have them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from types import MappingProxyType
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.fx import Proxy

from . import _folders, _inputs
from ._group import Batch, Feature
from ._module import DynamicModule
from ._storage import Path
from .jagged import JaggedRows, PooledRows
from .options import TableOptions
from .table import Device, HashTable

_Module = TypeVar("_Module", bound="_Collection")


class TableConfig:
    """One table of a collection, with rows of `dim` elements.

    `features` are the inputs that read it, by default just one with the table's `name`. `mode` is
    how a bag's rows are pooled: "sum" or "mean". `padding_idx` is an id that gets no row and does
    not count in a mean. `lr_scale` multiplies the optimizer's rate for this table. The other
    `options` are those of `HashTable`; all tables of a collection have one device and dtype.
    """

    def __init__(
        self,
        name: str,
        dim: int,
        features: Sequence[str] | None = None,
        *,
        mode: str = "sum",
        padding_idx: int | None = None,
        lr_scale: float = 1,
        device: Device = None,
        dtype: torch.dtype | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(name, str) or not name or "." in name:
            raise ValueError(f"a table's name must be text with no dot, not {name!r}")
        given = [name] if features is None else list(features)
        if isinstance(features, str) or not given or not all(isinstance(f, str) for f in given):
            raise ValueError(f"table '{name}': features must be a list of names, not {features!r}")
        if mode not in ("sum", "mean"):
            raise ValueError(f'table \'{name}\': mode must be "sum" or "mean", not {mode!r}')
        if not lr_scale >= 0:
            raise ValueError(f"table '{name}': lr_scale must be at least 0, not {lr_scale}")
        TableOptions(**{"seed": 0, **options})
        self.name, self.dim, self.features, self.mode = name, dim, given, mode
        self.padding_idx, self.lr_scale = padding_idx, lr_scale
        self.device, self.dtype, self.options = device, dtype, options

    @property
    def embedding_dim(self) -> int:
        """TorchRec's name for `dim`."""
        return self.dim

    @property
    def feature_names(self) -> list[str]:
        """TorchRec's name for `features`."""
        return self.features

    def __repr__(self) -> str:
        return f"TableConfig({self.name!r}, {self.dim}, {self.features}, mode={self.mode!r})"


class _Collection(DynamicModule):
    _pooled: bool

    def __init__(
        self,
        tables: Iterable[TableConfig],
        *,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self._configs = configs = list(tables)
        if not configs or not all(isinstance(config, TableConfig) for config in configs):
            raise ValueError("tables must be a list of one TableConfig or more")
        self._names = [feature for config in configs for feature in config.features]
        self._widths = [config.dim for config in configs for _ in config.features]
        self._numbers = {name: number for number, name in enumerate(self._names)}
        _require_distinct("tables", [config.name for config in configs])
        _require_distinct("features", self._names)
        device = _agreed("device", [device, *(config.device for config in configs)])
        dtype = _agreed("dtype", [dtype, *(config.dtype for config in configs)])
        self._by_name = {
            config.name: HashTable(config.dim, device=device, dtype=dtype, **config.options)
            for config in configs
        }
        self._add_anchor()

    @classmethod
    def from_pretrained(
        cls: type[_Module],
        tables: Iterable[TableConfig],
        rows: Mapping[str, tuple[Tensor, Tensor]],
        freeze: bool = True,
        **options: Any,
    ) -> _Module:
        """A collection with a copy of some tables' keys and rows, by the tables' names. It is as
        `DynamicEmbedding.from_pretrained`, but has the `device` and `dtype` of a new collection."""
        module = cls(tables, **options)
        if unknown := [name for name in rows if name not in module.tables]:
            raise ValueError(f"there are rows for {unknown}, which are no tables")
        for name, (keys, values) in rows.items():
            module._fill(module.tables[name], keys, values)
        return module.requires_grad_(not freeze)

    @property
    def tables(self) -> Mapping[str, HashTable]:
        """Each table, by its name."""
        return MappingProxyType(self._by_name)

    def gradient(self) -> dict[str, tuple[Tensor, Tensor]] | None:
        """For each table, the distinct keys since `zero_grad()`, ascending, and the gradient of
        each. It waits."""
        sums = self._gradient_by_key()
        return dict(zip(self._by_name, sums, strict=True)) if sums else None

    def save(
        self, path: Path, notes: Mapping[str, str] | None = None, *, background: bool = False
    ) -> Future[None] | None:
        """Writes all tables, with their optimizer state, to a folder. It then holds this checkpoint
        or, after a failure, the one that it had. In the `background`, it returns once the tables
        have been copied to host memory, with a future that is done when the folder is."""
        return self._save(
            lambda: _folders.save(path, self._by_name, notes, self._workers(), background)
        )

    def load(self, path: Path, *, rows_only: bool = False) -> dict[str, str]:
        """Reads the folder of any number of workers, which must have just these tables, and returns
        its notes. `rows_only` passes over the optimizer's state and the scores. The tables are read
        beside the present ones, so a failure changes none."""
        self._await_save()
        files = partial(_folders.files_by_table, path, list(self._by_name))
        return _folders.load(self._front.storages, files, self._workers(), rows_only)

    def extra_repr(self) -> str:
        return "\n".join(
            f"{config.name}: {self._by_name[config.name]._describe()}, features={config.features}"
            + (f", mode={config.mode!r}" if self._pooled else "")
            for config in self._configs
        )

    def _tables(self) -> dict[str, HashTable]:
        return {f"tables.{name}.": table for name, table in self._by_name.items()}

    def _features(self) -> list[Feature]:
        return [
            Feature(name, table, config.mode == "mean", config.padding_idx)
            for table, config in enumerate(self._configs)
            for name in config.features
        ]

    def _lr_scales(self) -> list[float]:
        return [config.lr_scale for config in self._configs]

    def _parse(self, given: Any) -> tuple[Batch, dict[str, _inputs.Bags] | None]:
        """Also each feature's own bags, if they came in a dict."""
        if not isinstance(given, Mapping):
            return _inputs.from_jagged(given, self._numbers, self._keys, self._pooled), None
        order = _inputs.order_of(list(given), self._numbers)
        features = {name: _inputs.bags_of(name, ids, self._keys) for name, ids in given.items()}
        return _inputs.joined(features, order, self._pooled), features


class DynamicEmbeddingBagCollection(_Collection):
    """TorchRec's `EmbeddingBagCollection` for any int64 ids, trained by `mshadow_kv.optim`.

    In training a new id gets a row; in `eval()`, or frozen, it counts as zeros and nothing changes.
    """

    _pooled = True

    def forward(self, batch: Any) -> PooledRows:
        """Pools each feature's bags. `batch` is a `JaggedBatch`, a `KeyedJaggedTensor`, or a dict
        of tensors that are 1-D (an id a sample), 2-D or jagged. It has every feature once, in any
        order. Weights multiply the rows, and get a gradient if they need one."""
        if isinstance(batch, Proxy):
            return self._as_leaf(batch)  # type: ignore[no-any-return]
        return PooledRows(self._names, self._widths, self._fetch(self._parse(batch)[0], batch))

    def embedding_bag_configs(self) -> list[TableConfig]:
        """The tables, as TorchRec's models ask for them."""
        return list(self._configs)


class DynamicEmbeddingCollection(_Collection):
    """TorchRec's `EmbeddingCollection`: `DynamicEmbeddingBagCollection` without pooling, and
    with the same methods."""

    _pooled = False

    def forward(self, batch: Any) -> dict[str, JaggedRows]:
        """A row for each id of each feature, in the order of the tables. A `JaggedBatch` or
        `KeyedJaggedTensor` that does not know its `length_per_key` makes it wait."""
        if isinstance(batch, Proxy):
            return self._as_leaf(batch)  # type: ignore[no-any-return]
        parsed, features = self._parse(batch)
        if features is not None:
            lengths = [bags.all_lengths() for bags in features.values()]
            weights = [bags.weights for bags in features.values()]
            rows = self._fetch(parsed, batch).split(list(parsed.sizes))
        else:
            by_feature = batch.lengths().reshape(len(self._names), parsed.bags)
            sizes, given = list(parsed.sizes or by_feature.sum(1).tolist()), batch.weights_or_none()
            rows = self._fetch(parsed._replace(sizes=sizes), batch).split(sizes)
            lengths = list(by_feature)
            weights = [None] * len(sizes) if given is None else given.split(sizes)
        places = {number: place for place, number in enumerate(parsed.order)}
        return {
            name: JaggedRows(_first_columns(rows[at], width), lengths[at], weights[at])
            for number, (name, width) in enumerate(zip(self._names, self._widths, strict=True))
            for at in [places[number]]
        }

    def embedding_configs(self) -> list[TableConfig]:
        """The tables, as TorchRec's models ask for them."""
        return list(self._configs)


def _first_columns(rows: Tensor, width: int) -> Tensor:
    return rows if rows.shape[1] == width else rows[:, :width].contiguous()


def _require_distinct(kind: str, names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"the {kind} {repeated} are named more than once")


def _agreed(option: str, choices: Sequence[Any]) -> Any:
    given = [choice for choice in choices if choice is not None]
    if len(set(map(str, given))) > 1:
        raise ValueError(f"all tables must have one {option}, not {sorted(set(map(str, given)))}")
    return given[0] if given else None
