"""The tables of a model, by the names under which their rows are published."""

from collections.abc import Iterator
from typing import NamedTuple

from torch import nn
from torch._dynamo.eval_frame import OptimizedModule
from torch.nn.parallel import DistributedDataParallel

from ._module import DynamicModule
from ._served import Served
from ._workers import Workers
from .table import HashTable


class NamedTable(NamedTuple):
    name: str
    table: HashTable
    workers: Workers


def unwrapped(model: nn.Module) -> nn.Module:
    """A server's model has none of the wrappers of training, so they are in no name."""
    while True:
        if isinstance(model, DistributedDataParallel):
            model = model.module
        elif isinstance(model, OptimizedModule):
            model = model._orig_mod
        elif "_checkpoint_wrapped_module" in model._modules:
            model = model.get_submodule("_checkpoint_wrapped_module")
        else:
            return model


def named_tables(model: nn.Module) -> list[NamedTable]:
    """Each once, by its first name."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    tables: dict[int, NamedTable] = {}
    for named in _tables_of(model, ""):
        tables.setdefault(id(named.table), named)
    if not tables:
        raise ValueError("the model has no dynamic embedding that can be trained")
    return list(tables.values())


def _tables_of(module: nn.Module, prefix: str) -> Iterator[NamedTable]:
    module = unwrapped(module)
    if isinstance(module, DynamicModule) and not isinstance(module, Served):
        for name, table in module._tables().items():
            yield NamedTable((prefix + name).removesuffix("."), table, module._workers())
    for name, child in module.named_children():
        yield from _tables_of(child, f"{prefix}{name}.")
