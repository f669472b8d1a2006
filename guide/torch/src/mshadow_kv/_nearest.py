"""The arguments and results of a search for nearest neighbours, for either kind of table."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ._inputs import as_int64, jagged

Excluded = Tensor | Sequence[Tensor] | None
_METRICS = ("inner_product", "cosine", "distance")
_MOST = 1024


class Search(NamedTuple):
    """As the extension takes it."""

    queries: Tensor
    k: int
    metric: int
    excluded: Tensor | None
    offsets: Tensor | None

    def results(self) -> tuple[Tensor, Tensor]:
        scores = self.queries.new_empty(self.queries.shape[0], self.k)
        return torch.empty_like(scores, dtype=torch.int64), scores

    def run(self, native: Any) -> tuple[Tensor, Tensor]:
        keys, scores = self.results()
        native.nearest(keys, scores, self.queries, self.metric, self.excluded, self.offsets)
        return keys, scores


def nearest(
    run: Callable[[Search], tuple[Tensor, Tensor]],
    dim: int,
    queries: Tensor,
    k: int,
    metric: str,
    exclude: Excluded,
) -> tuple[Tensor, Tensor]:
    if not isinstance(queries, Tensor) or not queries.is_floating_point():
        raise TypeError("queries must be a tensor of real numbers")
    if queries.dim() == 0 or queries.shape[-1] != dim:
        raise ValueError(f"queries must have shape [..., {dim}], not {list(queries.shape)}")
    if not 0 <= k <= _MOST:
        raise ValueError(f"k must be within 0 to {_MOST}, not {k}")
    if metric not in _METRICS:
        raise ValueError(f"metric must be one of {_METRICS}, not {metric!r}")
    flat = queries.detach().reshape(-1, dim).float()
    keys, scores = run(Search(flat, k, _METRICS.index(metric), *_lists(exclude, flat)))
    return keys.view(*queries.shape[:-1], k), scores.view(*queries.shape[:-1], k)


def _lists(exclude: Excluded, queries: Tensor) -> tuple[Tensor | None, Tensor | None]:
    """All the keys to leave out, and where those of each query start."""
    count = queries.shape[0]
    if exclude is None:
        return None, None
    if not isinstance(exclude, Tensor):
        if not all(isinstance(own, Tensor) for own in exclude):
            raise TypeError("exclude must be a tensor, or a list of tensors")
        lengths = torch.tensor([own.numel() for own in exclude], dtype=torch.int64)
        offsets = F.pad(lengths.cumsum(0), (1, 0)).to(queries.device)
        parts = [as_int64(own, "exclude").reshape(-1) for own in exclude if own.numel() > 0]
        keys = torch.cat(parts) if parts else offsets[:0]
    elif exclude.is_nested:
        lists = jagged(exclude)
        keys, offsets = lists.values(), lists.offsets().long()
    else:
        rows = exclude.reshape(1, -1).expand(count, -1) if exclude.dim() <= 1 else exclude
        rows = rows.flatten(0, -2)
        keys = rows.flatten()
        offsets = torch.arange(rows.shape[0] + 1, device=queries.device) * rows.shape[1]
    if offsets.shape[0] != count + 1:
        raise ValueError(f"exclude has {offsets.shape[0] - 1} lists, for {count} queries")
    return as_int64(keys, "exclude"), offsets
