"""From what a module is given to a batch. TorchRec's types are known by their methods."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._group import Batch

AsKeys = Callable[[Tensor, str], Tensor]


class Bags(NamedTuple):
    """One feature of a dict. Without `lengths`, its bags have one length."""

    ids: Tensor
    samples: int
    lengths: Tensor | None = None
    weights: Tensor | None = None

    def all_lengths(self) -> Tensor:
        if self.lengths is not None:
            return self.lengths
        length = self.ids.shape[0] // max(self.samples, 1)
        return self.ids.new_full((self.samples,), length, dtype=torch.int64)


def as_int64(ids: Tensor, name: str) -> Tensor:
    if ids.dtype in (torch.int64, torch.uint64):
        return ids if ids.dtype == torch.int64 else ids.view(torch.int64)
    if ids.dtype in (torch.int32, torch.uint32):
        return ids.long()
    raise TypeError(f"{name} must be torch.int64, uint64, int32 or uint32, not {ids.dtype}")


def jagged(nested: Tensor) -> Any:
    """A nested tensor whose `values()` have no gaps."""
    if nested.layout != torch.jagged:
        raise TypeError("a nested tensor must have layout=torch.jagged")
    whole: Any = nested
    if whole.lengths() is None:
        return whole.contiguous()
    return torch.nested.as_nested_tensor(list(whole.unbind()), layout=torch.jagged)


def with_values(like: Any, values: Tensor) -> Tensor:
    """A jagged tensor whose lengths PyTorch knows to be those of `like`."""
    return torch.nested.nested_tensor_from_jagged(
        values, like.offsets(), min_seqlen=like._maybe_min_seqlen, max_seqlen=like._maybe_max_seqlen
    )


def order_of(names: Sequence[str], numbers: Mapping[str, int]) -> list[int]:
    """The collection's number for each of a batch's features."""
    order = [numbers.get(name, -1) for name in names]
    if len(order) == len(set(order)) == len(numbers) and -1 not in order:
        return order
    if unknown := [name for name in names if name not in numbers]:
        raise ValueError(f"the batch has the features {unknown}, which no table has")
    if missing := [name for name in numbers if name not in names]:
        raise ValueError(f"the batch lacks the features {missing}")
    raise ValueError(f"the batch repeats the features {[n for n in numbers if names.count(n) > 1]}")


def from_jagged(given: Any, numbers: Mapping[str, int], as_keys: AsKeys, pooled: bool) -> Batch:
    if not hasattr(given, "offsets_or_none") or not hasattr(given, "keys"):
        kinds = "a JaggedBatch, a KeyedJaggedTensor or a dict"
        raise TypeError(f"the batch must be {kinds}, not {type(given).__name__}")
    if hasattr(given, "variable_stride_per_key") and given.variable_stride_per_key():
        raise ValueError("every feature must have the same number of samples")
    order, offsets = order_of(given.keys(), numbers), given.offsets_or_none()
    lengths = given.lengths_or_none() if offsets is None else None
    bags = given.lengths().numel() if offsets is None else offsets.numel() - 1
    if bags < 0 or bags % len(order) != 0:
        raise ValueError(f"the batch's {bags} bags are not as many for each of {given.keys()}")
    weights = given.weights_or_none() if pooled else None
    return Batch(
        as_keys(given.values(), "values"),
        bags // len(order),
        offsets,
        lengths,
        None if weights is None else weights.float(),
        given.length_per_key_or_none() or (),
        order,
        pooled,
    )


def bags_of(name: str, given: Any, as_keys: AsKeys) -> Bags:
    label = f"feature '{name}'"
    if isinstance(given, Tensor) and not given.is_nested:
        if given.dim() not in (1, 2):
            raise ValueError(f"{label} must be 1-D, 2-D or jagged, not {given.dim()}-D")
        ids = as_keys(given, label)
        return Bags(ids if ids.dim() == 1 else ids.reshape(-1), given.shape[0])
    if isinstance(given, Tensor):
        whole = jagged(given)
        ids, lengths, weights = whole.values(), whole.offsets().diff(), None
    elif hasattr(given, "weights_or_none"):
        ids, lengths, weights = given.values(), given.lengths(), given.weights_or_none()
    else:
        raise TypeError(f"{label} must be a dense or jagged tensor, not {type(given).__name__}")
    if ids.dim() != 1:
        raise ValueError(f"{label} must have one jagged axis of ids")
    return Bags(as_keys(ids, label), lengths.shape[0], lengths, weights)


def joined(features: Mapping[str, Bags], order: Sequence[int], pooled: bool) -> Batch:
    parts = list(features.values())
    keys, sizes = torch.cat([part.ids for part in parts]), [part.ids.shape[0] for part in parts]
    count = parts[0].samples
    for name, part in features.items():
        if part.samples != count:
            first = next(iter(features))
            raise ValueError(f"feature '{name}' has {part.samples} samples, and '{first}' {count}")
    lengths = weights = None
    if any(part.lengths is not None for part in parts):
        lengths = torch.cat([part.all_lengths() for part in parts])
    if pooled and any(part.weights is not None for part in parts):
        weights = torch.cat([_weights_of(part) for part in parts])
    return Batch(keys, count, None, lengths, weights, sizes, order, pooled)


def _weights_of(bags: Bags) -> Tensor:
    if bags.weights is None:
        return torch.ones_like(bags.ids, dtype=torch.float32)
    return bags.weights.float()
