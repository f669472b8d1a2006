"""A whole state dict, for trainers that save from the first worker alone."""

from typing import Any

from torch import nn

from ._module import DynamicModule


def gather_state_dict(model: nn.Module) -> dict[str, Any]:
    """`model.state_dict()`, in which the first worker has all the keys of each sharded module.

    All workers call it, and the others get their own shards. The result loads on any number of
    workers, and into plain modules. It must fit the first worker's host memory three times over.
    """
    modules = [module for module in model.modules() if isinstance(module, DynamicModule)]
    try:
        for module in modules:
            module._gathers = True
        return model.state_dict()
    finally:
        for module in modules:
            del module._gathers
