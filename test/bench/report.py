"""Adds the times of PyTorch and FBGEMM, where installed, to the benchmarks' JSON, and prints it."""

import importlib.util
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

OWN_COLUMNS = ("ours", "must", "goal")
GPU_PEERS = ("CUB", "Thrust", "PyTorch", "torch.compile", "FBGEMM")
PEERS = (*GPU_PEERS, "stable_sort", "absl", "Eigen", "OpenBLAS", "plain")
OTHER_COLUMNS = (*PEERS, "all_cores", "none_new", "bytes_a_key")


def torch_times(name: str) -> Mapping[str, float | None]:
    if importlib.util.find_spec("torch") is None:
        return {}
    import torch_expressions
    import torch_peers

    return torch_expressions.time_row(name) or {"PyTorch": torch_peers.time_row(name)}


def fbgemm_time(name: str) -> float | None:
    kind, _, workload = name.partition("/")
    if kind != "TableGroup" or importlib.util.find_spec("torch") is None:
        return None
    import many_tables

    if not many_tables.has_fbgemm():
        return None
    return many_tables.on_the_gpu(many_tables.fbgemm_times, workload)["fbgemm"]


def cells(row: dict[str, Any]) -> list[str]:
    name = row["name"].split("/iterations")[0]
    if row.get("error_occurred"):
        return [name, row["error_message"], "", "", "", ""]
    times = {**row, "ours": row["real_time"]}
    own = [f"{times[column]:.1f}" if column in times else "" for column in OWN_COLUMNS]
    peers = [f"{peer} {times[peer]:.1f}" for peer in OTHER_COLUMNS if times.get(peer)]
    missed = times["ours"] > times.get("must", float("inf"))
    return [name, *own, "MISSED" if missed else "", ", ".join(peers)]


def main() -> int:
    path = Path(sys.argv[1])
    results = json.loads(path.read_text())
    rows = results["benchmarks"]
    for row in rows:
        name = row["name"].split("/iterations")[0]
        row.update(torch_times(name), FBGEMM=fbgemm_time(name))
    path.write_text(json.dumps(results, indent=1))
    table = [["microseconds", *OWN_COLUMNS, "", "beside it"], *map(cells, rows)]
    width = max(len(line[0]) for line in table)
    for name, *numbers, peers in table:
        print(name.ljust(width), *(number.rjust(8) for number in numbers), "", peers)
    return int(any(row.get("error_occurred") for row in rows))


if __name__ == "__main__":
    sys.exit(main())
