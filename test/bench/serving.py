"""Lookups in the 26 Criteo tables from Python, beside FBGEMM where `fbgemm-gpu` is installed, and
nearest neighbours beside PyTorch. doc/benchmarks.md has the method."""

import argparse
import json
import logging
from collections.abc import Callable
from pathlib import Path

import torch
from many_tables import (
    BATCHES,
    CRITEO,
    ODD,
    Data,
    Forward,
    Spec,
    Workload,
    eager_microseconds,
    graph_microseconds,
    has_fbgemm,
    raw_ids,
)
from torch import Tensor

import mshadow_kv as kv

DIM, NEAREST_ROWS, EAGER_MUST = 128, 10_000_000, 1.25
# The share of FBGEMM's time in a graph that we may take, by the batch and the rows.
LOOKUPS = {(512, "float16"): 1.7, (8192, "float16"): 1, (8192, "int8"): 0.7, (8192, "int4"): 1}
# That of PyTorch's product and topk, by the number of queries.
SEARCHES = {1: 1, 16: 0.6, 256: 0.35}


def ours(data: Data, rows: str) -> Forward:
    """Its output is of halves, as FBGEMM's is."""
    names = [f"t{t}" for t in range(len(data.tables))]
    module = kv.DynamicEmbeddingBagCollection.from_pretrained(
        [kv.TableConfig(name, DIM) for name in names],
        {name: (raw_ids(data.tables[t].rows), data.start(t)) for t, name in enumerate(names)},
        device="cuda",
    )
    served = kv.for_serving(module, rows).half()
    batches = [
        kv.JaggedBatch(names, numbers * ODD, offsets=offsets)
        for numbers, offsets in zip(data.rows, data.offsets, strict=True)
    ]
    return lambda batch: served(batches[batch]).values()


def fbgemm(data: Data, rows: str) -> Forward:
    logging.disable(logging.WARNING)  # It warns of its own version, once for each library.
    from fbgemm_gpu import split_table_batched_embeddings_ops_inference as ops

    kind = ops.SparseType[rows.replace("float", "fp").upper()]
    module = ops.IntNBitTableBatchedEmbeddingBagsCodegen(
        [("", spec.rows, DIM, kind, ops.EmbeddingLocation.DEVICE) for spec in data.tables],
        device=data.grad.device,
        bounds_check_mode=ops.BoundsCheckMode.NONE,
    )
    module.fill_random_weights()
    inputs = [(n.int(), at.int()) for n, at in zip(data.rows, data.offsets, strict=True)]
    return lambda batch: module(*inputs[batch])


def every_batch(forward: Callable[[int], object]) -> Callable[[], object]:
    return lambda: [forward(batch) for batch in range(BATCHES)]


def lookups(bags: int, rows: str, must: float) -> dict[str, float]:
    data = Data(Workload([Spec(size, DIM) for size in CRITEO], bags, must))
    ways = {"ours": ours(data, rows), **({"fbgemm": fbgemm(data, rows)} if has_fbgemm() else {})}
    expected = data.start(len(CRITEO) - 1)[data.rows[0][-bags:]]
    tolerance = {"int8": 1 / 200, "int4": 1 / 14}.get(rows, 1e-3)
    torch.testing.assert_close(ways["ours"](0)[:, -DIM:].float(), expected, rtol=0, atol=tolerance)
    work = {name: every_batch(forward) for name, forward in ways.items()}
    times = {f"{name}_eager": time for name, time in eager_microseconds(work).items()}
    times |= {name: graph_microseconds(each) for name, each in work.items()}
    if "fbgemm" in times:
        times |= {"must": must * times["fbgemm"], "must_eager": EAGER_MUST * times["fbgemm_eager"]}
    return times


def searches(count: int, must: float) -> dict[str, float]:
    torch.manual_seed(1)
    rows = torch.randn(NEAREST_ROWS, DIM, device="cuda", dtype=torch.float16)
    queries, keys = torch.randn_like(rows[:count]), raw_ids(NEAREST_ROWS)
    halves, codes = (kv.ServingTable(DIM, kind, device="cuda") for kind in ("float16", "int8"))
    for table in (halves, codes):
        table.reserve(NEAREST_ROWS)
        for part in zip(keys.split(1 << 20), rows.split(1 << 20), strict=True):
            table.insert(*part)

    def plain() -> Tensor:
        return (queries @ rows.T).topk(100).values

    torch.testing.assert_close(halves.nearest(queries, 100)[1], plain().float(), rtol=2e-3, atol=0)
    times = eager_microseconds(
        {
            "ours": every_batch(lambda _: halves.nearest(queries, 100)),
            "int8": every_batch(lambda _: codes.nearest(queries, 100)),
            "torch": every_batch(lambda _: plain()),
        }
    )
    return times | {"must": must * times["torch"], "must_int8": times["ours"]}


def report(name: str, times: dict[str, float]) -> dict[str, dict[str, float]]:
    musts = {"ours": "must", "ours_eager": "must_eager", "int8": "must_int8"}
    missed = [f"MISSED {way}" for way, m in musts.items() if m in times and times[way] > times[m]]
    print(f"{name}:", ", ".join(f"{k} {v:.1f}" for k, v in times.items()), *missed, flush=True)
    torch.cuda.empty_cache()
    return {name: times}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, help="the file for the results")
    path = parser.parse_args().json
    results: dict[str, dict[str, float]] = {}
    with torch.cuda.stream(torch.cuda.Stream()), torch.no_grad():
        for (bags, rows), must in LOOKUPS.items():
            results |= report(f"criteo/b{bags}/{rows}", lookups(bags, rows, must))
        for count, must in SEARCHES.items():
            results |= report(f"nearest/{count}", searches(count, must))
    path.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
