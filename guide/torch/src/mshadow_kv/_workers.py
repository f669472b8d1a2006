"""What the workers of a sharded module do together, outside its steps."""

import itertools
import time
from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from ._native import Error
from ._snapshots import WHOLE, Shard

Result = TypeVar("Result")
_Outcome = tuple[Any, str | None]

# Short beside the writing of a checkpoint, and no load on the store.
_POLL_SECONDS = 0.05


class Workers:
    """One process by itself."""

    shard: Shard = WHOLE

    def together(self, action: Callable[[], Result]) -> list[Result]:
        """Each worker's result. If one fails all do, so that none is left waiting."""
        try:
            result = action()
        except Exception as error:
            self._exchange((None, str(error)))
            raise
        outcomes = self._exchange((result, None))
        for rank, (_, failure) in enumerate(outcomes):
            if failure is not None:
                raise Error(f"worker {rank}: {failure}")
        return [result for result, _ in outcomes]

    def norm(self, own: Tensor, order: float) -> Tensor:
        """That of all the workers' norms, with the same bits on each. It does not wait."""
        return own

    def gather(self, item: Result) -> list[Result] | None:
        """Each worker's item on the first, and None on the others."""
        return [item]

    def for_thread(self, name: str) -> "Workers":
        """The same workers for another thread, whose `together` has no results. All give a `name`
        that is new."""
        return self

    def _exchange(self, outcome: _Outcome) -> list[_Outcome]:
        return [outcome]


class InGroup(Workers):
    def __init__(self, group: dist.ProcessGroup | None, shard: Shard) -> None:
        self.group, self.shard = group, shard

    def norm(self, own: Tensor, order: float) -> Tensor:
        norms = own.new_empty(self.shard[1], 1)
        dist.all_gather(list(norms), own.view(1), group=self.group)
        total: Tensor = torch.linalg.vector_norm(norms, order)
        return total

    def gather(self, item: Result) -> list[Result] | None:
        items: list[Any] | None = [None] * self.shard[1] if self.shard[0] == 0 else None
        dist.gather_object(item, items, group=self.group, group_dst=0)
        return items

    def for_thread(self, name: str) -> Workers:
        group = self.group or dist.group.WORLD
        assert group is not None
        return _ByStore(group.get_group_store(), name, self.shard)

    def _exchange(self, outcome: _Outcome) -> list[_Outcome]:
        outcomes: list[Any] = [None] * self.shard[1]
        dist.all_gather_object(outcomes, outcome, group=self.group)
        return outcomes


class _ByStore(Workers):
    """The group's collectives belong to the training thread, so these meet in its store."""

    def __init__(self, store: Any, name: str, shard: Shard) -> None:
        self._store, self._name, self.shard, self._rounds = store, name, shard, itertools.count()

    def _exchange(self, outcome: _Outcome) -> list[_Outcome]:
        turn, (rank, count) = next(self._rounds), self.shard
        names = [f"mshadow_kv/{self._name}/{turn}/{worker}" for worker in range(count)]
        self._store.set(names[rank], "" if outcome[1] is None else outcome[1] or "it failed")
        deadline = time.monotonic() + dist.default_pg_timeout.total_seconds()
        while not self._store.check(names):  # Its wait() would hold up the store's other users.
            if time.monotonic() > deadline:
                raise Error(f"another worker has not answered in {dist.default_pg_timeout}")
            time.sleep(_POLL_SECONDS)
        return [(None, self._store.get(name).decode() or None) for name in names]
