"""The training step from Python: the package beside PyTorch's three ways, in one run."""

import functools
import json
import sys
import time
from pathlib import Path

import torch
from torch import Tensor, nn
from torch_peers import ROWS, Work, draw_ids, embedding, median_microseconds, noise

import mshadow_kv as kv

SHAPES = ((65536, 16), (65536, 128), (1 << 20, 16), (1 << 20, 64), (1 << 20, 128))
# The host's share: that of the smallest step, on one thread and back to back.
LOOP_MUST = 160


def step(module: nn.Module, optimizer: torch.optim.Optimizer, ids: Tensor, grad: Tensor) -> None:
    optimizer.zero_grad()
    module(ids).backward(grad)
    optimizer.step()


def ours(ids: Tensor, grad: Tensor, in_backward: bool = False) -> Work:
    """Every key of PyTorch's table is resident."""
    module = kv.DynamicEmbedding(grad.shape[1], device="cuda")
    optimizer = kv.optim.Adagrad(module, 0.5, in_backward=in_backward)
    keys = torch.arange(ROWS, device="cuda") * 0x61C8864680B583EB
    before = module.table.find_or_insert(keys)
    work = functools.partial(step, module, optimizer, keys[ids], grad)
    work()
    moved = (module.table.find(keys) != before).any(1).nonzero().flatten()
    if not torch.equal(moved, ids.unique()):
        raise RuntimeError("the step changed the wrong rows")
    return work


def theirs(ids: Tensor, grad: Tensor, sparse: bool) -> Work:
    module = nn.Embedding(ROWS, grad.shape[1], sparse=sparse, device="cuda")
    return functools.partial(step, module, torch.optim.Adagrad(module.parameters(), 0.5), ids, grad)


def graphed_microseconds(work: Work) -> float:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return median_microseconds(graph.replay)


def back_to_back_microseconds(work: Work, steps: int = 200) -> float:
    """By the host's clock, so that no time in Python is hidden."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(steps):
        work()
    torch.cuda.synchronize()
    return 1e6 * (time.perf_counter() - start) / steps


def measure(n: int, dim: int) -> dict[str, float]:
    ids, grad = draw_ids("zipf", n), noise(n, dim)
    plain, (by_hand,) = ours(ids, grad), embedding("step", "zipf", n, dim)
    for work in (plain, by_hand):
        back_to_back_microseconds(work)  # Python and the host's caches warm up too.
    with torch.autograd.set_multithreading_enabled(False):
        one_thread = median_microseconds(plain), back_to_back_microseconds(plain)
    return {
        "eager": median_microseconds(plain),
        "one_thread": one_thread[0],
        "graph": graphed_microseconds(ours(ids, grad)),
        "in_backward": median_microseconds(ours(ids, grad, in_backward=True)),
        "sparse": median_microseconds(theirs(ids, grad, sparse=True)),
        "dense": median_microseconds(theirs(ids, grad, sparse=False)),
        "by_hand": median_microseconds(by_hand),
        "eager_in_a_loop": back_to_back_microseconds(plain),
        "one_thread_in_a_loop": one_thread[1],
        "by_hand_in_a_loop": back_to_back_microseconds(by_hand),
    }


def main() -> None:
    rows = {}
    for n, dim in SHAPES:
        times = rows[f"{n}/{dim}"] = measure(n, dim)
        must = min(times["sparse"], times["dense"], times["by_hand"]) / (3 if n > 65536 else 1.5)
        missed = [way for way in ("eager", "one_thread", "graph") if times[way] > must]
        if (n, dim) == SHAPES[0] and times["one_thread_in_a_loop"] > LOOP_MUST:
            missed.append("one_thread_in_a_loop")
        figures = ", ".join(f"{way} {time:.0f}" for way, time in times.items())
        print(f"{n} ids, dim {dim}: must {must:.0f}, {figures}", *(f"MISSED {w}" for w in missed))
    Path(sys.argv[1]).write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
