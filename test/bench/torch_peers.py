"""PyTorch on the benchmarks' rows, by the same method: CUDA events, and an emptied L2 cache."""

import functools
import statistics
from collections.abc import Callable

import torch
import torch.nn.functional as F

ROWS = 1_000_000
Work = Callable[[], object]


def noise(*shape: int) -> torch.Tensor:
    return torch.rand(shape, device="cuda") * 2 - 1


@functools.cache
def flush_buffer() -> torch.Tensor:
    return noise(1 << 27)


def median_microseconds(work: Work) -> float:
    samples = []
    for _ in range(13):
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        flush_buffer().sum()
        start.record()
        work()
        stop.record()
        stop.synchronize()
        samples.append(1e3 * float(start.elapsed_time(stop)))
    return statistics.median(samples[2:])


def draw_ids(skew: str, n: int) -> torch.Tensor:
    if skew == "uniform":
        return torch.randint(ROWS, (n,), device="cuda")
    if skew == "equal":
        return torch.full((n,), 7, device="cuda")
    popularity = torch.arange(1, ROWS + 1, device="cuda", dtype=torch.float64) ** -1.05
    return torch.randperm(ROWS, device="cuda")[torch.multinomial(popularity, n, replacement=True)]


def embedding(call: str, skew: str, n: int, dim: int) -> list[Work]:
    ids, table, grad = draw_ids(skew, n), noise(ROWS, dim), noise(n, dim)
    state = torch.zeros_like(table)

    def adagrad_by_hand() -> None:
        F.embedding(ids, table)
        rows, inverse = torch.unique(ids, return_inverse=True)
        sums = grad.new_zeros(len(rows), dim).index_add_(0, inverse, grad)
        squares = state[rows].addcmul_(sums, sums)
        state[rows] = squares
        table.index_add_(0, rows, sums / (squares.sqrt() + 1e-8), alpha=-0.5)

    ways: dict[str, list[Work]] = {
        # Only the two ways whose bits repeat, as ours do.
        "AddTakeGrad": [
            lambda: torch.ops.aten.embedding_dense_backward(grad, ids, ROWS, -1, False),
            lambda: table.index_put_((ids,), grad, accumulate=True),
        ],
        "take": [lambda: F.embedding(ids, table)],
        "bags": [lambda: F.embedding_bag(ids.view(-1, 32), table, mode="sum")],
        "step": [adagrad_by_hand],
    }
    return ways[call]


def ways_to_do(name: str) -> list[Work]:
    match name.split("/"):
        case ["TopK", shape, k]:
            scores = noise(*map(int, shape.split("x")))
            return [lambda: scores.topk(int(k))]
        case ["SortByKey", n]:
            keys = noise(int(n))
            return [lambda: keys.sort(stable=True)]
        case ["SegmentedSort", "rows", length, "pairs"]:
            rows = noise((1 << 24) // int(length), int(length))
            return [lambda: rows.sort(stable=True)]
        case ["AddTakeGrad" | "take" | "bags" | "step" as call, skew, n, dim]:
            return embedding(call, skew, int(n), int(dim))
    return []


def time_row(name: str) -> float | None:
    """The time of PyTorch's fastest way to do this row, if it has one."""
    if not torch.cuda.is_available():
        return None
    return min(map(median_microseconds, ways_to_do(name)), default=None)
