"""How a flat list of ids is pooled."""

from typing import NamedTuple

from torch import Tensor


class Bags(NamedTuple):
    """With neither `offsets`, which has one item more than there are bags, nor a `length`, each id
    has a row of its own."""

    offsets: Tensor | None = None
    weights: Tensor | None = None
    length: int = 0
    mean: bool = False

    def outputs(self, ids: Tensor) -> int:
        """The number of rows that `ids` give."""
        if self.offsets is not None:
            return self.offsets.shape[0] - 1
        return ids.shape[0] // max(self.length, 1)

    @property
    def pooled(self) -> bool:
        return self.offsets is not None or self.length > 0


NO_BAGS = Bags()
