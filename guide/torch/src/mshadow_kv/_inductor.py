"""What Inductor must be told about operators that change tables."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._inductor import config
from torch.library import EffectType  # type: ignore[attr-defined]
from torch.utils.checkpoint import CheckpointPolicy


def register_effectful(name: str, op: Any, fake: Callable[..., Tensor]) -> None:
    """So that the compiler neither merges, drops, reorders, repeats nor replays its calls."""

    def trace(*arguments: Any) -> Tensor:
        _keep_in_order(getattr(torch.ops.mshadow_kv, name).default)
        # Within a checkpoint, PyTorch 2.11 would run it again, and fails at that.
        if "recompute" in (meta := torch.fx.traceback.get_current_meta()):
            meta["recompute"] = CheckpointPolicy.MUST_SAVE
        return fake(*arguments)

    op.register_fake(trace)
    op.register_effect(EffectType.ORDERED)
    # A replay would skip its Python. Inductor misses the tag `cudagraph_unsafe` behind an effect.
    config.custom_should_partition_ops += [f"mshadow_kv::{name}"]


@functools.cache
def _keep_in_order(op: Any) -> None:
    """Before 2.15, PyTorch files an effect's predecessor under its buffer's name and looks for it
    under its operation's, so it swaps two lookups where that saves memory. This files it under the
    latter. It is called once an operator is traced, as the imports take seconds."""
    from torch._inductor.lowering import fallback_handler, register_lowering
    from torch._inductor.virtualized import V

    call = fallback_handler(op, add_to_fallback_set=False)

    def lower(*arguments: Any) -> Any:
        first, before = len(V.graph.operations), V.graph.effectful_ops.get(EffectType.ORDERED)
        results = call(*arguments)
        # The attribute went with the fault.
        if before is not None and hasattr(V.graph, "additional_star_deps"):
            for operation in V.graph.operations[first:]:
                V.graph.additional_star_deps[operation.get_operation_name()].add(before.get_name())
        return results

    register_lowering(op, type_promotion_kind=None)(lower)
