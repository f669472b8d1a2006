"""The reads of serving tables, as `torch.compile` and `torch.export` see them too."""

import json
import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from . import _native
from ._group import Batch, Feature, signed
from ._nearest import Search
from ._serving_storage import ServingStorage

# Their scratch outlives a call, and a replay would not be ordered against a refresh.
_operator = partial(torch.library.custom_op, mutates_args=(), tags=[torch.Tag.cudagraph_unsafe])


class ServingGroup:
    """The C++ group is made when it is first needed, and again after a table has been replaced."""

    def __init__(
        self,
        storages: Sequence[ServingStorage],
        features: Sequence[Feature],
        dtype: torch.dtype | None = None,
    ) -> None:
        self.storages, self.features, self._dtype = storages, features, dtype
        self._description = json.dumps(features)
        self._width = sum(storages[feature.table].dim for feature in features)
        self._widest = max(storage.dim for storage in storages)
        self._made: tuple[int, list[Any], Tensor, Any] | None = None

    @property
    def like(self) -> Tensor:
        return self.storages[0].like

    def read(self, batch: Batch) -> Tensor:
        if batch.weights is not None:
            batch = batch._replace(weights=batch.weights.detach())
        if not _is_traced():
            return self.find(batch)
        tables = [_reference(storage) for storage in self.storages]
        columns = self._width if batch.pooled else self._widest
        out: Tensor = _serve(tables, self._description, self.storages[0].dtype, columns, *batch)
        return out

    def find(self, batch: Batch) -> Tensor:
        if self._made is None or self._made[0] != ServingStorage.replacements:
            self._made = self._renewed()
        _, _, like, native = self._made
        shape = (batch.bags, self._width) if batch.pooled else (batch.keys.shape[0], self._widest)
        out = like.new_empty(shape)
        native.find(batch, out)
        return out

    def _renewed(self) -> tuple[int, list[Any], Tensor, Any]:
        """A group that is still right stays, since a CUDA graph may be using it."""
        count, tables = ServingStorage.replacements, [storage.native for storage in self.storages]
        like = self.like.to(self._dtype)
        if self._made is not None and (self._made[1], self._made[2].dtype) == (tables, like.dtype):
            return count, *self._made[1:]
        features = [(f.name, tables[f.table], f.mean, signed(f.padding)) for f in self.features]
        return count, tables, like, _native.ServingGroup(like, features)


def search(storage: ServingStorage, arguments: Search) -> tuple[Tensor, Tensor]:
    if not _is_traced():
        return arguments.run(storage.native)
    results: tuple[Tensor, Tensor] = _nearest(_reference(storage), *arguments)
    return results


def _is_traced() -> bool:
    """Operators cost several times as much Python, so only those who trace get them."""
    if torch.compiler.is_compiling():
        return True
    if torch._C._is_tracing():
        raise RuntimeError("torch.jit.trace cannot hold a serving table: use torch.export")
    return torch._C._len_torch_dispatch_stack() > 0 or torch._C._are_functorch_transforms_active()


def _reference(storage: ServingStorage) -> Tensor:
    return _image(storage.number) if _is_exporting() else storage.handle


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _is_exporting() -> bool:
    """Dynamo would take the call itself to be always true."""
    return torch.compiler.is_exporting()


# By the trace that they were made for, so that a table which is read twice is stored once.
_images: "weakref.WeakKeyDictionary[object, dict[int, weakref.ref[Tensor]]]" = (
    weakref.WeakKeyDictionary()
)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _image(number: int) -> Tensor:
    made = _images.setdefault(torch._guards.detect_fake_mode(), {})
    if number not in made or (image := made[number]()) is None:
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            image = ServingStorage.by_number[number].contents().image()
        made[number] = weakref.ref(image)
    return image


@_operator("mshadow_kv::serve")
def _serve(
    tables: Sequence[Tensor],
    features: str,
    dtype: torch.dtype,
    columns: int,
    keys: Tensor,
    bags: int,
    offsets: Tensor | None,
    lengths: Tensor | None,
    weights: Tensor | None,
    sizes: Sequence[int],
    order: Sequence[int],
    pooled: bool,
    has_spare_keys: bool,
) -> Tensor:
    """Exported programs store this call, so its arguments must never change."""
    storages = [ServingStorage.of(table, keys.device) for table in tables]
    groups, name = storages[0].groups, (features, dtype, *map(id, storages))
    if name not in groups:
        # The first table must not keep itself alive.
        members: list[Any] = [weakref.proxy(storages[0]), *storages[1:]]
        groups[name] = ServingGroup(members, [Feature(*f) for f in json.loads(features)], dtype)
    batch = Batch(keys, bags, offsets, lengths, weights, sizes, order, pooled, has_spare_keys)
    out: Tensor = groups[name].find(batch)
    return out


@_serve.register_fake
def _(
    tables: Sequence[Tensor], features: str, dtype: torch.dtype, columns: int, *rest: Any
) -> Tensor:
    batch = Batch(*rest)
    rows = batch.bags if batch.pooled else batch.keys.shape[0]
    return batch.keys.new_empty((rows, columns), dtype=dtype)


@_operator("mshadow_kv::nearest")
def _nearest(
    table: Tensor,
    queries: Tensor,
    k: int,
    metric: int,
    excluded: Tensor | None,
    offsets: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """Likewise."""
    storage = ServingStorage.of(table, queries.device)
    return Search(queries, k, metric, excluded, offsets).run(storage.native)


@_nearest.register_fake
def _(table: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    return Search(*rest).results()
