"""Adds the times of PyTorch and FBGEMM, where installed, to the benchmarks' JSON, and prints it.

A row is MISSED if it is slower than its must, which the benchmark's own code sets, and SLIPPED if
it is slower than on doc/benchmarks.md.
"""

import importlib.util
import json
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from page import PAGE, PEERS, published

OWN_COLUMNS = ("ours", "must", "goal", "page")
OTHER_COLUMNS = (*PEERS, "all_cores", "none_new", "by_offsets", "bytes_a_key")
# Cards of one model differ by about 2%.
SLACK = 1.03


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


def has_the_pages_card() -> bool:
    return "H100 80GB HBM3" in subprocess.getoutput("nvidia-smi -L")


def cells(row: dict[str, Any], page: str) -> list[str]:
    """`page` is empty if its figures are of another card."""
    name = row["name"].split("/iterations")[0]
    if row.get("error_occurred"):
        return [name, row["error_message"], "", "", "", "", ""]
    before = None if name.startswith("cpu/") else published(page, name)
    times = {**row, "ours": row["real_time"], "page": before}
    own = [f"{times[column]:.1f}" if times.get(column) else "" for column in OWN_COLUMNS]
    peers = [f"{peer} {times[peer]:.1f}" for peer in OTHER_COLUMNS if times.get(peer)]
    bars = {"MISSED": times.get("must"), "SLIPPED": before and SLACK * before}
    verdicts = [verdict for verdict, bar in bars.items() if bar and times["ours"] > bar]
    return [name, *own, " ".join(verdicts), ", ".join(peers)]


def main() -> int:
    path = Path(sys.argv[1])
    results = json.loads(path.read_text())
    rows = results["benchmarks"]
    for row in rows:
        name = row["name"].split("/iterations")[0]
        row.update(torch_times(name), FBGEMM=fbgemm_time(name))
    path.write_text(json.dumps(results, indent=1))
    page = PAGE.read_text() if has_the_pages_card() else ""
    table = [["microseconds", *OWN_COLUMNS, "", "beside it"], *(cells(row, page) for row in rows)]
    width = max(len(line[0]) for line in table)
    for name, *numbers, peers in table:
        print(name.ljust(width), *(number.rjust(8) for number in numbers), "", peers)
    return int(any(row.get("error_occurred") for row in rows))


if __name__ == "__main__":
    sys.exit(main())
