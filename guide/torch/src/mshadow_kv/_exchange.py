"""The four all-to-alls of a sharded step, whatever its number of tables: the sizes, the distinct
keys, their rows and their gradients."""

import functools
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor

from . import _native
from ._gradients import Gradient, narrowed
from ._group import Batch, Group, Lookup, Partition
from ._reader import Reader
from ._snapshots import Shard


class _Messages:
    """One side's share of an exchange. It keeps its items table by table, in rows as wide as the
    widest; on the wire they go worker by worker, each with its own width."""

    def __init__(self, sizes: Tensor, host_sizes: list[list[int]], widths: list[int]) -> None:
        """The sizes have a row for each worker, and a column for each table."""
        self.keys = [sum(row) for row in host_sizes]
        self.elements = [sum(map(int.__mul__, row, widths)) for row in host_sizes]
        self.count, self._widest, self._chunk = sum(self.keys), max(widths), math.gcd(*widths)
        self._order = self._chunks = None
        if len(widths) == 1:
            return
        by_table = sizes.t().flatten()
        starts = (by_table.cumsum(0) - by_table).view(len(widths), -1).t().flatten()
        self._order = self._chunks = _spans(starts, sizes.flatten(), self.count)
        if self._chunk < self._widest:
            chunks = _on_device(tuple(w // self._chunk for w in widths) * len(sizes), sizes.device)
            each = chunks.repeat_interleave(sizes.flatten(), output_size=self.count)
            firsts = self._order * (self._widest // self._chunk)
            self._chunks = _spans(firsts, each, sum(self.elements) // self._chunk)

    def pack_keys(self, keys: Tensor) -> Tensor:
        return keys[: self.count] if self._order is None else keys.index_select(0, self._order)

    def unpack_keys(self, wire: Tensor) -> Tensor:
        if self._order is None:
            return wire
        return torch.empty_like(wire).index_copy_(0, self._order, wire)

    def pack_rows(self, rows: Tensor) -> Tensor:
        if self._chunks is not None:
            rows = rows.reshape(-1, self._chunk).index_select(0, self._chunks)
        return rows.reshape(-1)

    def unpack_rows(self, wire: Tensor) -> Tensor:
        if self._chunks is None:
            return wire.view(self.count, self._widest)
        room = wire.new_zeros if self._chunk < self._widest else wire.new_empty
        rows = room((self.count, self._widest))
        rows.view(-1, self._chunk).index_copy_(0, self._chunks, wire.view(-1, self._chunk))
        return rows


class Exchange:
    """One batch on its way. Making it starts the sizes off, and does not wait.

    If it is `counted`, each key travels with its number of occurrences, for admission and LFU.
    """

    def __init__(
        self,
        front: Group,
        batch: Batch,
        workers: dist.ProcessGroup | None,
        shard: Shard,
        counted: bool,
    ) -> None:
        self.front, self.counted, self._workers = front, counted, workers
        self._error: Exception | None = None
        self._keys_work: Any = None
        shape = (dist.get_world_size(workers), len(front.storages), 1 + counted)
        self._sizes = batch.keys.new_empty((2, *shape))
        try:
            _require_place(shard, (dist.get_rank(workers), shape[0]))
            self._split = front.partition(front.arrange(batch), shape[0], counted)
        except _native.Error as error:  # The others must hear of it, or they would wait for ever.
            self._error = error
            self._sizes[0] = -1
        else:
            self._sizes[0, :, :, 0] = self._split.sizes.t()
            if counted:
                self._sizes[0, :, :, 1] = _totals(self._split).t()
        self._sizes_work = self._all_to_all(self._sizes[1], self._sizes[0], None, None)

    @property
    def lookup(self) -> Any:
        return self._split.lookup

    def send_keys(self) -> None:
        """Waits for the sizes alone, and starts the keys off. Further calls do nothing."""
        if self._sizes_work is None:
            return
        with _aside(self._sizes):
            self._sizes_work.wait()
            sent, received = self._sizes.permute(0, 3, 1, 2).tolist()
        self._sizes_work.wait()
        self._sizes_work = None
        if bad := [worker for worker, sizes in enumerate(received[0]) if sizes[0] < 0]:
            self._error = self._error or _native.Error(f"the workers {bad} failed, and say why")
            return
        widths = [storage.dim for storage in self.front.storages]
        self._own = _Messages(self._sizes[0, :, :, 0], sent[0], widths)
        self._owned = _Messages(self._sizes[1, :, :, 0], received[0], widths)
        self._table_sizes = [[sum(each) for each in zip(*kind, strict=True)] for kind in received]
        keys, occurrences = self._split.keys, self._split.occurrences
        keys = self._own.pack_keys(
            keys if occurrences is None else torch.stack([keys, occurrences], 1)
        )
        self._keys = keys.new_empty((self._owned.count, *keys.shape[1:]))
        self._keys_work = self._all_to_all(self._keys, keys, self._owned.keys, self._own.keys)

    def owned_keys(self) -> tuple[Batch, Batch | None]:
        """Those that this worker must look up, with a feature for each table; and if they are
        counted, the same with each as often as it occurred."""
        self.send_keys()
        if self._error is not None:
            if self._sizes.is_cuda:
                _native.check(self._sizes.get_device())  # The cause, if it lies here.
            raise self._error
        self._keys_work.wait()
        keys, repeated = self._owned.unpack_keys(self._keys), None
        if self.counted:
            keys, counts, sizes = keys[:, 0].contiguous(), keys[:, 1], self._table_sizes[1]
            every = keys.repeat_interleave(counts, output_size=sum(sizes))
            repeated = Batch(every, 1, sizes=sizes, pooled=False)
        return Batch(keys, 1, sizes=self._table_sizes[0], pooled=False), repeated

    def fetch_rows(self, owned: Tensor, wire: torch.dtype | None) -> Tensor:
        """From the rows of `owned_keys()` to those of this worker's distinct keys."""
        return self._move(owned, self._owned, self._own, wire or owned.dtype, owned.dtype)

    def send_gradients(
        self, grad: Tensor, scale: float, wire: torch.dtype | None
    ) -> tuple[Tensor, Tensor | None]:
        """From the gradient of the output to that of the rows of `owned_keys()`, and its factor."""
        sums = self.front.sum_by_key(self.lookup, grad, self._own.count)
        sums = sums if scale == 1 else sums.mul_(scale)
        # A sum of finite terms may be too large for float16.
        dtype = torch.float32 if grad.dtype == torch.float16 else grad.dtype
        return narrowed(self._move(sums, self._own, self._owned, wire or dtype, dtype), grad.dtype)

    def _move(
        self,
        rows: Tensor,
        source: _Messages,
        target: _Messages,
        wire: torch.dtype,
        dtype: torch.dtype,
    ) -> Tensor:
        sent = source.pack_rows(rows).to(wire)
        received = sent.new_empty(sum(target.elements))
        self._all_to_all(received, sent, target.elements, source.elements).wait()
        return target.unpack_rows(received.to(dtype))

    def _all_to_all(
        self, received: Tensor, sent: Tensor, incoming: list[int] | None, outgoing: list[int] | None
    ) -> Any:
        return dist.all_to_all_single(
            received, sent, incoming, outgoing, group=self._workers, async_op=True
        )


class Route(NamedTuple):
    """How a module's rows and gradients travel."""

    reader: Reader
    scale: float
    wire: torch.dtype | None
    after_backward: Callable[[], None]


class ShardedLookup(torch.autograd.Function):
    """From a batch that is on its way to this worker's output."""

    @staticmethod
    def forward(
        ctx: Any,
        anchor: Tensor,
        weights: Tensor | None,
        exchange: Exchange,
        route: Route,
        inserts: bool,
    ) -> Tensor:
        group, (batch, repeated) = route.reader.group, exchange.owned_keys()
        if repeated is not None:
            group.insert(repeated)
        owned, (words, *ctx.shape) = group.read(batch, inserts and repeated is None)
        rows = exchange.fetch_rows(owned, route.wire)
        ctx.save_for_backward(words, rows if ctx.needs_input_grad[1] else None)
        ctx.exchange, ctx.route = exchange, route
        return exchange.front.deliver(exchange.lookup, rows)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (words, rows), exchange, route = ctx.saved_tensors, ctx.exchange, ctx.route
        of_anchor = of_weights = None
        if ctx.needs_input_grad[0]:
            owned, factor = exchange.send_gradients(grad.detach(), route.scale, route.wire)
            gradient = Gradient(Lookup(words, *ctx.shape), owned, route.reader.group, factor)
            of_anchor, _ = route.reader.backward(gradient, True, False, borrow=True)
        if rows is not None:
            of_weights = exchange.front.weight_grad(exchange.lookup, grad, rows)
        route.after_backward()
        return of_anchor, of_weights, None, None, None


def _require_place(shard: Shard, here: Shard) -> None:
    """A module may have been pickled on one worker and opened on another."""
    if shard != here:
        raise _native.Error(
            f"this module holds only the shard of worker {shard[0]} of {shard[1]}, and runs on "
            f"worker {here[0]} of {here[1]}: use save() and load()"
        )


def _spans(starts: Tensor, lengths: Tensor, total: int) -> Tensor:
    """The numbers of each span, one span after another."""
    shifts = (starts - lengths.cumsum(0) + lengths).repeat_interleave(lengths, output_size=total)
    return shifts + torch.arange(total, device=starts.device)


def _totals(split: Partition) -> Tensor:
    """The sum of the occurrences of each table and shard."""
    assert split.occurrences is not None
    ends = F.pad(split.sizes.flatten().clamp(min=0).cumsum(0), (1, 0))
    return F.pad(split.occurrences.cumsum(0), (1, 0))[ends].diff().view_as(split.sizes)


@functools.cache
def _on_device(items: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.tensor(items, device=device)


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def _aside(tensor: Tensor) -> AbstractContextManager[object]:
    """A stream on which reading `tensor` waits for none of the training that is queued."""
    return torch.cuda.stream(_side_stream(tensor.device)) if tensor.is_cuda else nullcontext()
