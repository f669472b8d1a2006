"""Rewrites the tables of doc/benchmarks.md, and draws its charts, from the JSON of `make bench`.

A table follows a comment that gives a pattern for its rows, and perhaps the name of a chart. One
for which the JSON has no rows stays as it is.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.patches import Patch
from report import PEERS

DOC = Path(__file__).parents[2] / "doc"
QUOTED = json.loads(Path(__file__).with_name("quoted_peers.json").read_text())
TABLE = re.compile(r"(<!-- rows: (\S+)(?: chart: (\w+))? -->\n)(?:\|.*\n)*")
HEADINGS = {
    "ours": "Ours",
    "must": "Must",
    "goal": "Goal",
    "all_cores": "Ours, all cores",
    "none_new": "With none new",
}
AHEAD, BEHIND, INK = "#2a6fbb", "#d9822b", "#333333"

Rows = dict[str, dict[str, float]]


def read(path: str) -> Rows:
    given: list[dict[str, Any]] = json.loads(Path(path).read_text())["benchmarks"]
    rows = {row["name"].split("/iterations")[0]: {**row, "ours": row["real_time"]} for row in given}
    for peer, times in QUOTED.items():
        for name in times.keys() & rows.keys():
            rows[name][peer] = times[name]
    return rows


def best_peer(row: dict[str, float]) -> str | None:
    return min(
        (peer for peer in (*PEERS, *QUOTED) if row.get(peer)), key=row.__getitem__, default=None
    )


def figure(time: float | None) -> str:
    return "" if not time else f"{time:,.0f}" if time >= 99.95 else f"{time:.1f}"


def table(rows: Rows) -> str:
    columns = [c for c in (*HEADINGS, *PEERS, *QUOTED) if any(row.get(c) for row in rows.values())]
    lines = [["Row", *(HEADINGS.get(column, column) for column in columns)]]
    for name, row in rows.items():
        cells = {column: figure(row.get(column)) for column in columns}
        if row["ours"] > row.get("must", float("inf")):
            cells["ours"] = f"**{cells['ours']}**"
        if (peer := best_peer(row)) and row[peer] < row["ours"] and cells[peer] != cells["ours"]:
            cells[peer] = f"*{cells[peer]}*"
        lines.append([f"`{name}`", *cells.values()])
    text = [f"| {' | '.join(line)} |\n" for line in lines]
    return "".join([text[0], "|---" + "|--:" * len(columns) + "|\n", *text[1:]])


def chart(rows: Rows, path: Path) -> None:
    """How many times as fast as its fastest peer each row is."""
    gains = [(n, peer, r[peer] / r["ours"]) for n, r in rows.items() if (peer := best_peer(r))]
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}):
        plot, axes = plt.subplots(figsize=(8.5, 0.9 + 0.21 * len(gains)), layout="constrained")
        for y, (_, peer, gain) in enumerate(gains):
            axes.barh(y, gain - 1, 0.62, left=1, color=AHEAD if gain >= 1 else BEHIND)
            axes.text(max(gain, 1) * 1.03, y, f"{gain:.2f} x {peer}", va="center", size=8)
        axes.set_xscale("log")
        axes.set_xlim(0.5, 3 * max(gain for _, _, gain in gains))
        ticks = [tick for tick in (0.5, 1, 2, 5, 10, 20, 50, 100) if tick < axes.get_xlim()[1]]
        axes.set_xticks(ticks, map(str, ticks))
        axes.set_yticks(range(len(gains)), [name for name, _, _ in gains])
        axes.set_ylim(len(gains) - 0.5, -0.5)
        axes.set_xlabel("the fastest peer's time over ours")
        axes.axvline(1, color=INK, linewidth=0.8)
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
        keys = [Patch(color=AHEAD, label="we are faster"), Patch(color=BEHIND, label="slower")]
        plot.legend(handles=keys, loc="outside upper right", ncols=2, frameon=False)
        path.parent.mkdir(exist_ok=True)
        plot.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    measured = read(sys.argv[1])

    def rewrite(found: re.Match[str]) -> str:
        rows = {name: row for name, row in measured.items() if re.match(found[2], name)}
        if rows and found[3]:
            chart(rows, DOC / "charts" / f"{found[3]}.svg")
        return found[1] + table(rows) if rows else found[0]

    page = DOC / "benchmarks.md"
    page.write_text(TABLE.sub(rewrite, page.read_text()))


if __name__ == "__main__":
    main()
