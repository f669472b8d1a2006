"""The twin of a dynamic embedding that only serves."""

import copy
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from ._group import Batch
from ._module import DynamicModule
from ._serving_lookup import ServingGroup
from ._workers import Workers
from .serving_table import ServingTable


class Served(DynamicModule):
    """It comes before a module's own class, whose `forward` thus stays, and takes the place of all
    that trains. The tables are `ServingTable`s. There is no anchor."""

    _trained_class: type[DynamicModule]
    _front: Any

    named_buffers = nn.Module.named_buffers

    def _connect(self) -> None:
        storages: list[Any] = [table._storage for table in self._tables().values()]
        self._front = ServingGroup(storages, self._features())

    def _workers(self) -> Workers:
        return Workers()

    def _fetch(self, batch: Batch, source: object = None) -> Tensor:
        out: Tensor = self._front.read(batch)
        return out

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError(
            "a served module has no checkpoints and no gradient: refresh() it, or keep its "
            "state_dict()"
        )

    save = load = gradient = _refuse

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> DynamicModule:
        like = fn(self._front.like.new_empty(1)).new_empty(0)
        for storage in self._front.storages:
            storage.move(like)
        nn.Module._apply(self, fn, recurse)
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "table" and not (
            isinstance(value, ServingTable) and value.dim == self.embedding_dim
        ):
            raise TypeError(f"table must be a ServingTable of dim {self.embedding_dim}")
        nn.Module.__setattr__(self, name, value)
        if name in ("table", "padding_idx", "mode"):
            self._connect()

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        nn.Module._save_to_state_dict(self, destination, prefix, keep_vars)
        if not torch.compiler.is_exporting():  # Its graph has the rows.
            for name, storage in self._items(prefix).items():
                destination[name] = storage.contents().image()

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
        for name, storage in self._items(prefix).items():
            try:
                storage.load(state_dict.pop(name))
            except KeyError:
                missing_keys.append(name)
            except ValueError as error:
                error_msgs.append(f"{name}: {error}")
        lists = missing_keys, unexpected_keys, error_msgs
        nn.Module._load_from_state_dict(self, state_dict, prefix, local_metadata, strict, *lists)

    def _items(self, prefix: str) -> dict[str, Any]:
        return {f"{prefix}{own}image": table._storage for own, table in self._tables().items()}

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return new_twin, (self._trained_class,), self.__getstate__()

    def __deepcopy__(self, memo: dict[int, Any]) -> DynamicModule:
        memo[id(self)] = twin = new_twin(self._trained_class)
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin


_twin_classes: dict[type[DynamicModule], type[Served]] = {}


def new_twin(trained: type[DynamicModule]) -> Served:
    """One that has no state yet. Pickles name this function."""
    if trained not in _twin_classes:
        name, members = f"Served{trained.__name__}", {"_trained_class": trained}
        _twin_classes[trained] = type(name, (Served, trained), members)
    return object.__new__(_twin_classes[trained])


def state_for_twin(module: DynamicModule) -> dict[str, Any]:
    """Without the anchor, or a process group."""
    state = module.__getstate__()
    state["_parameters"] = {k: v for k, v in state["_parameters"].items() if k != "anchor"}
    if "_is_alone" in state:
        state |= {"_is_alone": True, "group": None}
    return state
