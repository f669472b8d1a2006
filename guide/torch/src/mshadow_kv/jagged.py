"""The inputs and outputs of the collections. They have the methods of TorchRec's types."""

from collections.abc import Sequence
from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor


class JaggedBatch:
    """A bag of ids for each feature of each sample, laid out as TorchRec's `KeyedJaggedTensor`.

    `values` has all ids, feature by feature in the order of `keys`, and within a feature bag by
    bag. Give either `lengths`, with an item for each bag, or `offsets`, which has one more and
    starts at 0; both are int32 or int64. `weights` has a factor for each id. `length_per_key`,
    each feature's number of ids, spares the host from waiting for the GPU to learn them.
    """

    def __init__(
        self,
        keys: Sequence[str],
        values: Tensor,
        *,
        lengths: Tensor | None = None,
        offsets: Tensor | None = None,
        weights: Tensor | None = None,
        length_per_key: Sequence[int] | None = None,
    ) -> None:
        if isinstance(keys, str):
            raise TypeError(f"keys must be a list of names, not {keys!r}")
        if (lengths is None) == (offsets is None):
            raise ValueError("give either lengths or offsets")
        self._keys, self._values, self._weights = list(keys), values, weights
        self._lengths, self._offsets = lengths, offsets
        self._length_per_key = None if length_per_key is None else list(length_per_key)

    def keys(self) -> list[str]:
        """The features' names, in the batch's order."""
        return self._keys

    def values(self) -> Tensor:
        """All ids, as one 1-D tensor."""
        return self._values

    def lengths(self) -> Tensor:
        """Each bag's number of ids, worked out from the offsets if need be."""
        return self.offsets().diff() if self._lengths is None else self._lengths

    def offsets(self) -> Tensor:
        """Where each bag starts in `values()`, and then where the last one ends."""
        return _offsets_of(self.lengths()) if self._offsets is None else self._offsets

    def lengths_or_none(self) -> Tensor | None:
        """The lengths, if they were given."""
        return self._lengths

    def offsets_or_none(self) -> Tensor | None:
        """The offsets, if they were given."""
        return self._offsets

    def weights_or_none(self) -> Tensor | None:
        """The weights, if they were given."""
        return self._weights

    def length_per_key_or_none(self) -> list[int] | None:
        """Each feature's number of ids, if the host knows it."""
        return self._length_per_key

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "JaggedBatch":
        """A copy on `device`. One that leaves the CPU takes its `length_per_key` along."""

        def moved(tensor: Tensor | None) -> Tensor | None:
            return None if tensor is None else tensor.to(device, non_blocking=non_blocking)

        sizes = self._length_per_key
        if sizes is None and self._values.is_cpu and self._keys:
            lengths = self.lengths()
            if lengths.numel() % len(self._keys) == 0:  # If not, the collection says so.
                by_feature = lengths.reshape(len(self._keys), lengths.numel() // len(self._keys))
                sizes = by_feature.sum(1).tolist()
        return JaggedBatch(
            self._keys,
            self._values.to(device, non_blocking=non_blocking),
            lengths=moved(self._lengths),
            offsets=moved(self._offsets),
            weights=moved(self._weights),
            length_per_key=sizes,
        )


class PooledRows:
    """A row for each sample, with its features side by side, as TorchRec's `KeyedTensor`."""

    def __init__(self, keys: list[str], length_per_key: list[int], values: Tensor) -> None:
        self._keys, self._length_per_key, self._values = keys, length_per_key, values
        self._by_key: dict[str, Tensor] | None = None

    def keys(self) -> list[str]:
        """The features, in the order of their tables."""
        return list(self._keys)

    def values(self) -> Tensor:
        """The whole output, of shape `[samples, sum(length_per_key())]`."""
        return self._values

    def length_per_key(self) -> list[int]:
        """Each feature's number of columns."""
        return list(self._length_per_key)

    def offset_per_key(self) -> list[int]:
        """Each feature's first column, and then the number of columns."""
        return [0, *accumulate(self._length_per_key)]

    def to_dict(self) -> dict[str, Tensor]:
        """A view of each feature's columns."""
        return dict(self._split())

    def __getitem__(self, key: str) -> Tensor:
        return self._split()[key]

    def _split(self) -> dict[str, Tensor]:
        """One split for all features: a slice for each would have a whole gradient of its own."""
        if self._by_key is None:
            parts = self._values.split(self._length_per_key, 1)
            self._by_key = dict(zip(self._keys, parts, strict=True))
        return self._by_key


class JaggedRows:
    """One feature's rows, one for each of its ids, as TorchRec's `JaggedTensor`."""

    def __init__(self, values: Tensor, lengths: Tensor, weights: Tensor | None = None) -> None:
        self._values, self._lengths, self._weights = values, lengths, weights

    def values(self) -> Tensor:
        """The rows of all samples, of shape `[ids, dim]`."""
        return self._values

    def lengths(self) -> Tensor:
        """Each sample's number of rows."""
        return self._lengths

    def offsets(self) -> Tensor:
        """Each sample's first row, and then the number of rows."""
        return _offsets_of(self._lengths)

    def weights_or_none(self) -> Tensor | None:
        """Those of the batch. They have not been applied to the rows."""
        return self._weights


def _offsets_of(lengths: Tensor) -> Tensor:
    return F.pad(lengths.cumsum(0), (1, 0))
