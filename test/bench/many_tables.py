"""A training step of many tables from Python, beside FBGEMM where `fbgemm-gpu` is installed.

group_bench.cu has the same workloads, and doc/benchmarks.md the method.
"""

import argparse
import importlib.metadata
import itertools
import json
import logging
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

BATCHES, RATE, EPSILON = 8, 0.01, 1e-8
ODD = 0x61C8864680B583EB
# The sizes of the Criteo 1 TB logs' features, cut to two million, and MLPerf's lengths of bags.
CRITEO = (
    *(2_000_000, 39_060, 17_295, 7_424, 20_265, 3, 7_122, 1_543, 63, 2_000_000, 2_000_000),
    *(405_282, 10, 2_209, 11_938, 155, 4, 976, 14, 2_000_000, 2_000_000, 2_000_000, 590_152),
    *(12_973, 108, 36),
)
HOT = (3, 2, 1, 2, 6, 1, 1, 1, 1, 7, 3, 8, 1, 6, 9, 5, 1, 1, 1, 12, 100, 27, 10, 3, 1, 1)

Forward = Callable[[int], Tensor]
Work = Callable[[], object]
"""It goes through all the batches once."""


class Spec(NamedTuple):
    """A table and its one feature, whose bags have from `fewest` to `most` ids."""

    rows: int
    dim: int
    fewest: int = 1
    most: int = 1


class Workload(NamedTuple):
    """`must` is the share of FBGEMM's time in a graph that we may take."""

    tables: list[Spec]
    bags: int
    must: float


WORKLOADS = {
    **{
        f"criteo/d{dim}/b{bags}": Workload([Spec(rows, dim) for rows in CRITEO], bags, must)
        for dim, musts in ((128, (0.8, 0.9, 0.9)), (16, (0.7, 0.75, 0.75)))
        for bags, must in zip((2048, 8192, 65536), musts, strict=True)
    },
    "multihot/d128/b8192": Workload(
        [Spec(rows, 128, n, n) for rows, n in zip(CRITEO, HOT, strict=True)], 8192, 0.95
    ),
    "wide/d8-64/b4096": Workload([Spec(100_000, 8 << t % 4, 1, 5) for t in range(200)], 4096, 1),
}


def raw_ids(count: int, first_row: int = 0) -> Tensor:
    return torch.arange(first_row, first_row + count, device="cuda") * ODD


class Data:
    """Batches of row numbers, as FBGEMM takes them."""

    def __init__(self, workload: Workload) -> None:
        torch.manual_seed(1)
        self.tables, self.bags = workload.tables, workload.bags
        shape = (BATCHES, self.bags)
        lengths = torch.stack([torch.randint(t.fewest, t.most + 1, shape) for t in self.tables], 1)
        lengths = lengths.cuda()
        self.sizes: list[list[int]] = lengths.sum(2).tolist()
        self.offsets = [F.pad(each.flatten().cumsum(0), (1, 0)) for each in lengths]
        drawn = [
            self._draw(spec.rows, sizes)
            for spec, sizes in zip(self.tables, zip(*self.sizes, strict=True), strict=True)
        ]
        self.rows = [torch.cat(parts) for parts in zip(*drawn, strict=True)]
        self.grad = torch.randn(self.bags, sum(spec.dim for spec in self.tables), device="cuda")

    def start(self, table: int, rows: int = 0) -> Tensor:
        """A table's rows before training, and perhaps more."""
        spec = self.tables[table]
        count = max(rows, spec.rows) * spec.dim
        return (raw_ids(count) >> 40).add_(table).view(-1, spec.dim) * 2.0**-23

    @staticmethod
    def _draw(rows: int, sizes: tuple[int, ...]) -> tuple[Tensor, ...]:
        law = torch.arange(1, rows + 1, dtype=torch.float64, device="cuda").pow_(-1.05).cumsum_(0)
        ranks = torch.bucketize(law.new_empty(sum(sizes)).uniform_() * law[-1], law[:-1])
        return tuple(torch.randperm(rows, device="cuda")[ranks].split(sizes))


class Ours:
    """Tables that are `full` have room for a few batches at least, and other rows to fill it."""

    def __init__(self, data: Data, full: bool = False, knows_sizes: bool = False) -> None:
        import mshadow_kv as kv

        rooms = [4 * max(sizes) for sizes in zip(*data.sizes, strict=True)]
        limits = [max(s.rows, room) * full for s, room in zip(data.tables, rooms, strict=True)]
        self._module = kv.DynamicEmbeddingBagCollection(
            [
                kv.TableConfig(f"t{t}", spec.dim, max_size=limit, eviction="lru" if full else None)
                for t, (spec, limit) in enumerate(zip(data.tables, limits, strict=True))
            ],
            device="cuda",
        )
        kv.optim.RowWiseAdagrad(self._module, RATE, eps=EPSILON, in_backward=True)
        for t, table in enumerate(self._module.tables.values()):
            rows = data.start(t, limits[t])
            table.reserve(limits[t] or len(rows) + rooms[t])
            table.insert(raw_ids(len(rows)), rows)
        names, self._serial = list(self._module.tables), 0
        self._batches = [
            kv.JaggedBatch(names, rows * ODD, offsets=at, length_per_key=n if knows_sizes else None)
            for rows, at, n in zip(data.rows, data.offsets, data.sizes, strict=True)
        ]

    def __call__(self, batch: int) -> Tensor:
        out: Tensor = self._module(self._batches[batch]).values()
        return out

    def renew(self) -> None:
        """Makes one id in ten one that no batch has had."""
        for batch in self._batches:
            ids = batch.values()[::10]
            self._serial -= len(ids)
            ids.copy_(raw_ids(len(ids), self._serial))


def has_fbgemm() -> bool:
    """Its CPU build has the same module, under another distribution's name."""
    return any(importlib.metadata.distributions(name="fbgemm-gpu"))


def fbgemm(data: Data, second_kernel: bool) -> Forward:
    logging.disable(logging.WARNING)  # It warns of its own version, once for each library.
    from fbgemm_gpu import split_table_batched_embeddings_ops_training as ops

    on_gpu = ops.EmbeddingLocation.DEVICE, ops.ComputeDevice.CUDA
    module = ops.SplitTableBatchedEmbeddingBagsCodegen(
        [(spec.rows, spec.dim, *on_gpu) for spec in data.tables],
        optimizer=ops.OptimType.EXACT_ROWWISE_ADAGRAD,
        learning_rate=RATE,
        eps=EPSILON,
        bounds_check_mode=ops.BoundsCheckMode.NONE,
        use_experimental_tbe=second_kernel,
    )
    for t, rows in enumerate(module.split_embedding_weights()):
        rows.copy_(data.start(t))
    return lambda batch: module(data.rows[batch], data.offsets[batch])


def steps(data: Data, forward: Forward) -> None:
    for batch in range(BATCHES):
        forward(batch).backward(data.grad)


def training(data: Data, forward: Forward) -> Work:
    return lambda: steps(data, forward)


def eager_microseconds(ways: dict[str, Work]) -> dict[str, float]:
    """By the host's clock, back to back: the median of 15 runs. The ways take turns, as the host's
    speed drifts."""

    def run(work: Work) -> float:
        start = time.perf_counter()
        for _ in range(4):
            work()
        torch.cuda.synchronize()
        return 1e6 * (time.perf_counter() - start) / (4 * BATCHES)

    rounds = [{name: run(work) for name, work in ways.items()} for _ in range(16)][1:]
    return {name: statistics.median(each[name] for each in rounds) for name in ways}


def graph_microseconds(work: Work, renew: Callable[[], None] | None = None) -> float:
    """With new ids it is the mean, as only some steps choose candidates for eviction."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        work()
    spans = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(24)]
    for start, stop in spans:
        if renew is not None:
            renew()
        start.record()
        graph.replay()
        stop.record()
    torch.cuda.synchronize()
    times = [1e3 * start.elapsed_time(stop) / BATCHES for start, stop in spans[3:]]
    return float((statistics.median if renew is None else statistics.mean)(times))


def trained_output(data: Data, forward: Forward) -> Tensor:
    steps(data, forward)
    return forward(0).detach()


def check(data: Data, ours: Forward) -> None:
    """The output before any training, against PyTorch's."""
    last, offsets = len(data.tables) - 1, data.offsets[0][-data.bags - 1 :]
    rows = data.rows[0][offsets[0] :]
    expected = F.embedding_bag(rows, data.start(last), offsets[:-1] - offsets[0], mode="sum")
    torch.testing.assert_close(ours(0)[:, -data.tables[last].dim :], expected)


def fbgemm_times(data: Data) -> dict[str, float]:
    """In a graph, by the faster of its two forward kernels."""
    ways = [fbgemm(data, second_kernel) for second_kernel in (False, True)]
    for forward in ways:
        steps(data, forward)
    return {"fbgemm": min(graph_microseconds(training(data, forward)) for forward in ways)}


def measure(data: Data) -> dict[str, float]:
    ours = Ours(data)
    check(data, ours)
    trained = trained_output(data, ours)
    peers = {f"fbgemm_{k}": fbgemm(data, k == 1) for k in range(2 if has_fbgemm() else 0)}
    for peer in peers.values():
        torch.testing.assert_close(trained_output(data, peer), trained, rtol=1e-3, atol=1e-3)
    # Once tables have been captured, eager lookups wait, so those come first.
    sized = Ours(data, knows_sizes=True)
    ways: dict[str, Forward] = {"eager": ours, "eager_with_sizes": sized, **peers}
    times = eager_microseconds({name: training(data, way) for name, way in ways.items()})
    times["graph"] = graph_microseconds(training(data, ours))
    if peers:
        times["fbgemm_eager"] = min([times.pop(name) for name in peers])
        times["fbgemm"] = min(graph_microseconds(training(data, peer)) for peer in peers.values())
    ours = Ours(data, full=True)
    steps(data, ours)
    times["full"] = graph_microseconds(training(data, ours))
    return times | {"evicting": graph_microseconds(training(data, ours), ours.renew)}


def on_the_gpu(work: Callable[[Data], dict[str, float]], name: str) -> dict[str, float]:
    """The default stream cannot be captured."""
    with torch.cuda.stream(torch.cuda.Stream()):
        times = work(Data(WORKLOADS[name]))
    torch.cuda.empty_cache()
    return times


def misses(workload: Workload, times: dict[str, float]) -> list[str]:
    musts = {"evicting": 1.6 * times["full"]}
    if "fbgemm" in times:
        musts["graph"] = workload.must * times["fbgemm"]
        if workload.bags <= 8192 and all(spec.most == 1 for spec in workload.tables):
            musts["eager"] = 0.75 * times["fbgemm_eager"]
    return [f"MISSED {way}" for way, must in musts.items() if times[way] > must]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, help="the file for the results")
    parser.add_argument("--only", default="", help="a pattern for the workloads' names")
    arguments = parser.parse_args()
    rows: dict[str, Any] = {}
    for name in filter(re.compile(arguments.only).search, WORKLOADS):
        times = rows[name] = on_the_gpu(measure, name)
        figures = ", ".join(itertools.starmap("{} {:.0f}".format, times.items()))
        print(f"{name}: {figures}", *misses(WORKLOADS[name], times), flush=True)
    arguments.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
