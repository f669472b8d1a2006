"""What all the dynamic embeddings share, whether they have one table or many."""

import copy
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import Proxy

from . import _snapshots, _state_dict
from ._group import Batch, Feature, Group
from ._inputs import as_int64
from ._lookup import look_up
from ._pieces import is_called_from
from ._reader import Reader
from ._snapshots import WHOLE
from ._trainable import Trainable
from ._workers import Workers
from .table import HashTable


class DynamicModule(nn.Module):
    """The one parameter, `anchor`, is empty, and stands for the rows of all its tables."""

    _saving: Future[None] | None = None
    _gathers = False
    _UNPICKLED: tuple[str, ...] = ("_front", "_trainable", "_reader", "_saving")
    _any_item = _state_dict.AnyItem()

    def _tables(self) -> dict[str, HashTable]:
        """By the prefixes of their items in a state dict."""
        raise NotImplementedError

    def _features(self) -> list[Feature]:
        raise NotImplementedError

    def _lr_scales(self) -> list[float]:
        return []

    def _workers(self) -> Workers:
        return Workers()

    def _add_anchor(self) -> None:
        """Ends the constructor, once the tables are there."""
        table = next(iter(self._tables().values()))
        self.anchor = nn.Parameter(torch.empty_like(table._storage.like))
        self._connect()

    def _connect(self) -> None:
        """To its tables, and to the anchor of any other module that has them."""
        self._front = Group([table._storage for table in self._tables().values()], self._features())
        own: Trainable | None = vars(self).get("_trainable")
        if own is not None:
            own.modules.discard(self)
        self._trainable = Trainable.of_storage(self._front.storages[0]) or self._untied(own)
        self._trainable.modules.add(self)
        self._trainable.workers = self._workers()
        self._parameters["anchor"] = self._trainable.anchor
        self._reader = Reader(self._trainable, self._read_group())

    def _untied(self, own: Trainable | None) -> Trainable:
        names = {feature.table: feature.name for feature in reversed(self._front.features)}
        group = Group(self._front.storages, [Feature(names[t], t) for t in sorted(names)])
        if own is None:
            return Trainable(group, self.anchor, self._lr_scales())
        if not own.modules:
            own.bind(group)
            return own
        anchor = nn.Parameter(torch.empty_like(group.like), self.anchor.requires_grad)
        return Trainable(group, anchor, self._lr_scales())

    def _read_group(self) -> Group:
        """The one that reads the tables. `_front` takes the module's batches."""
        return self._front

    def _keys(self, ids: Tensor, name: str) -> Tensor:
        if ids.dtype != torch.int64:
            ids = as_int64(ids, name)
        if ids.device != self._front.like.device:
            raise ValueError(f"{name} must be on {self._front.like.device}, not {ids.device}")
        return ids

    def _fetch(self, batch: Batch, source: object = None) -> Tensor:
        """`source` is the caller's own object for the batch."""
        anchor, leaf = self.anchor, self._trainable.leaf
        if anchor.is_meta and batch.keys.is_meta:
            shape = self._front.output_shape(batch.keys.shape[0], batch.bags, batch.pooled)
            return anchor.sum().expand(shape).contiguous()
        if leaf is None:
            return self._look_up(anchor, batch, source)
        # fully_shard gives its anchor the type in which the model computes.
        out = self._look_up(leaf if anchor.requires_grad else leaf.detach(), batch, source)
        return out.to(anchor.dtype)

    def _look_up(self, anchor: Tensor, batch: Batch, source: object) -> Tensor:
        return look_up(self._reader, anchor, batch, self.training)

    def _as_leaf(self, given: Proxy, *more: object) -> Any:
        """For `torch.fx.symbolic_trace`, which keeps `nn.Embedding` whole too."""
        tracer: Any = given.tracer
        if tracer.root is self:
            raise RuntimeError("torch.fx traces a dynamic embedding only inside another module")
        return tracer.create_proxy("call_module", tracer.path_of_module(self), (given, *more), {})

    def _gradient_by_key(self) -> list[tuple[Tensor, Tensor]]:
        dtype = self._front.like.dtype
        return [(keys, sums.to(dtype)) for keys, sums in self._trainable.gradient_by_key()]

    def _fill(self, table: HashTable, keys: Tensor, rows: Tensor) -> None:
        """Gives one of its tables those of the rows that are this worker's."""
        keys = as_int64(keys, "keys")
        if keys.dim() != 1 or rows.shape != (len(keys), table.dim):
            shapes = f"{list(keys.shape)} and {list(rows.shape)}"
            raise ValueError(f"keys and rows must be [n] and [n, {table.dim}], not {shapes}")
        if (shard := self._workers().shard) != WHOLE:
            own = _snapshots.shards_of(keys, shard[1]) == shard[0]
            keys, rows = keys[own], rows[own]
        if 0 < (most := table.options.max_size) < len(keys) and len(keys.unique()) > most:
            raise ValueError(f"{len(keys.unique())} keys are more than the max_size of {most}")
        keys, rows = keys.to(table.device), rows.detach().to(table.device, table.dtype)
        scores = torch.zeros_like(keys) if table.options.eviction == "custom" else None
        table.insert(keys, rows, scores, admit=True)

    def _save(self, save: Callable[[], Future[None] | None]) -> Future[None] | None:
        self._await_save()
        self._saving = save()
        return self._saving

    def _await_save(self) -> None:
        if self._saving is not None:
            wait([self._saving])

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "DynamicModule":
        like = fn(self._front.like.new_empty(1))
        if like.is_cpu and like.is_shared():
            warnings.warn(
                "share_memory() leaves out a dynamic embedding's rows, so each process trains its "
                "own: use threads, or a Sharded module",
                stacklevel=2,
            )
        try:
            self._trainable.move(like.new_empty(0))
            super()._apply(fn, recurse)
        finally:
            self._trainable.attach(self.anchor)
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        trainable = vars(self).get("_trainable")
        if name != "anchor" or trainable is None or not isinstance(value, nn.Parameter):
            return
        # For each pass, fully_shard puts a plain parameter in the place of its own.
        if value is not trainable.anchor and (
            trainable.leaf is None or hasattr(value, "placements")
        ):
            trainable.move(torch.empty(0, dtype=value.dtype, device=value.device))
            trainable.attach(value)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        self._reader.check_copy()
        items = _state_dict.items_of(self._tables(), self._workers(), self._gathers)
        destination.update({prefix + name: item for name, item in items.items()})
        super()._save_to_state_dict(destination, prefix, keep_vars)  # What a subclass has added.
        if not keep_vars:
            destination[prefix + "anchor"] = _state_dict.anchor_item(self.anchor)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Tensor],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        # PyTorch runs the hooks and loads what a subclass has added. It knows none of our items.
        missing: list[str] = []
        unknown: list[str] = []
        state_dict.pop(prefix + "anchor", None)
        super()._load_from_state_dict(
            state_dict, prefix, local_metadata, True, missing, unknown, error_msgs
        )
        loader = _state_dict.Loader(state_dict, prefix, self._tables(), self._workers())
        missing_keys += [name for name in missing if name != prefix + "anchor"] + loader.missing
        unexpected_keys += [name for name in unknown if not loader.knows(name)]
        if refusal := loader.refusal():
            error_msgs.append(refusal)
        elif not loader.missing:
            like = self._front.like
            if local_metadata.get("assign_to_params_buffers"):
                like = loader.like(like)
            loader.load(like)
            if (like.device, like.dtype) != (self.anchor.device, self.anchor.dtype):
                self._follow(like)

    def _follow(self, like: Tensor) -> None:
        """Brings the anchor to where a load has put the tables."""
        if self._trainable.leaf is None:
            self.anchor = nn.Parameter(torch.empty_like(like), self.anchor.requires_grad)

    def _fqn_modifiers(self) -> dict[str, str]:
        """`get_state_dict` looks each item's name up as an attribute, which it finds by this."""
        return _state_dict.MODIFIERS

    def named_buffers(self, *arguments: Any, **options: Any) -> Iterator[tuple[str, Tensor]]:
        """`set_state_dict` restores a wrapper's prefix to the names of buffers alone. So for it,
        and for nobody else, the items of the state dict are buffers."""
        buffers = super().named_buffers(*arguments, **options)
        if not is_called_from("torch.distributed.checkpoint.state_dict"):
            return buffers
        unset = torch.zeros((), device="cpu")
        names = _state_dict.names_of(self._tables(), self._workers().shard)
        return iter([*buffers, *((name, unset) for name in names)])

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k not in self._UNPICKLED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._connect()

    def __deepcopy__(self, memo: dict[int, Any]) -> "DynamicModule":
        memo[id(self)] = twin = type(self).__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        twin._reader.mark_as_copy_of(self._trainable)
        return twin
