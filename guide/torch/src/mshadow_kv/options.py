"""The settings of a table."""

from dataclasses import dataclass, field

import torch

from . import _native

_POLICIES = (None, "lru", "lfu", "custom")


@dataclass(frozen=True)
class Initializer:
    """What a new row holds: a function of the table's seed, the key and the column alone."""

    _kind: str
    _arguments: tuple[float, ...]

    @classmethod
    def constant(cls, value: float) -> "Initializer":
        """Every element is `value`."""
        return cls("constant", (value,))

    @classmethod
    def uniform(cls, low: float, high: float) -> "Initializer":
        """Elements are drawn evenly from between `low` and `high`."""
        return cls("uniform", (low, high))

    @classmethod
    def normal(cls, mean: float, std: float) -> "Initializer":
        """Elements are drawn from the normal distribution of this mean and deviation."""
        return cls("normal", (mean, std))

    def _as_native(self) -> object:
        return getattr(_native.Initializer, self._kind)(*self._arguments)


@dataclass(frozen=True)
class TableOptions:
    """The keyword arguments of `HashTable` and of the modules."""

    max_size: int = 0
    """The most keys to hold; 0 to grow while memory lasts."""
    eviction: str | None = None
    """Which keys a full table gives up: "lru", "lfu" or "custom". With None it is an error."""
    admit_after: int = 1
    """A key gets a row once it has occurred this often, and reads as zeros until then."""
    waiting_keys: int = 1 << 20
    """How many of the keys that wait for admission are sure to be remembered."""
    gpu_bytes: int = 0
    """The most GPU memory for rows and their state; the rest go to the host. 0 for no limit."""
    rebalance_every: int = 32
    """How many lookups that insert pass between moves of hot rows to the GPU; 0 for never."""
    initializer: Initializer = Initializer.normal(0, 1)
    """That of `nn.Embedding`, by default."""
    seed: int = field(default_factory=lambda: int(torch.randint(1 << 62, (), device="cpu")))
    """For the initializer and for rounding. By default it is drawn from PyTorch's generator."""
    incremental: bool = False
    """Whether increments can be saved, which takes 24 bytes for each key of capacity."""

    def __post_init__(self) -> None:
        if self.eviction not in _POLICIES:
            raise ValueError(f"eviction must be one of {_POLICIES}, not {self.eviction!r}")
        if not isinstance(self.initializer, Initializer):
            raise TypeError(f"initializer must be an Initializer, not {self.initializer!r}")

    @property
    def _policy(self) -> int:
        return _POLICIES.index(self.eviction)
