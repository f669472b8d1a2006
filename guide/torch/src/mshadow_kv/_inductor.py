"""What Inductor must be told about operators that change tables."""

import functools
from typing import Any

from torch._inductor import config
from torch.library import EffectType  # type: ignore[attr-defined]


def keep_out_of_cuda_graphs(*names: str) -> None:
    """A replay would skip their Python. Inductor misses the tag `cudagraph_unsafe` behind an
    effect."""
    config.custom_should_partition_ops += names


@functools.cache
def keep_in_order(op: Any) -> None:
    """PyTorch 2.11 files an effect's predecessor under its buffer's name and looks for it under its
    operation's, so it swaps two lookups where that saves memory. This files it under the latter.
    It is called once an operator is traced, as the imports take seconds."""
    from torch._inductor.lowering import fallback_handler, register_lowering
    from torch._inductor.virtualized import V

    call = fallback_handler(op, add_to_fallback_set=False)

    def lower(*arguments: Any) -> Any:
        first, before = len(V.graph.operations), V.graph.effectful_ops.get(EffectType.ORDERED)
        results = call(*arguments)
        for operation in V.graph.operations[first:] if before is not None else ():
            V.graph.additional_star_deps[operation.get_operation_name()].add(before.get_name())
        return results

    register_lowering(op, type_promotion_kind=None)(lower)
