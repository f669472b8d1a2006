"""The tables of doc/benchmarks.md, which are the one record of the published figures.

A table follows a comment with a pattern for the names of its benchmarks, or with the name of a
chart, or with both.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from labels import label

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "doc/benchmarks.md"
QUOTED = json.loads(Path(__file__).with_name("quoted_peers.json").read_text())
GPU_PEERS = ("CUB", "Thrust", "PyTorch", "torch.compile", "FBGEMM")
PEERS = (*GPU_PEERS, "stable_sort", "absl", "Eigen", "OpenBLAS", "plain", *QUOTED)

_TABLE = re.compile(r"(<!--(?: rows: (\S+))?(?: chart: (\w+))? -->\n)((?:\|.*\n)*)")
_HEADINGS = {"ours": "Ours", "all_cores": "Ours, all cores"}

Times = dict[str, float]
"""Microseconds, by who took them: "ours", or a peer."""


class Table(NamedTuple):
    pattern: str | None
    chart: str | None
    rows: dict[str, Times]


def best_peer(times: Times) -> str | None:
    return min((peer for peer in PEERS if times.get(peer)), key=times.__getitem__, default=None)


def figure(time: float | None) -> str:
    return "" if not time else f"{time:,.0f}" if time >= 99.95 else f"{time:.1f}"


def tables(page: str) -> Iterator[Table]:
    columns = {heading: column for column, heading in _HEADINGS.items()}
    for _, pattern, chart, text in _TABLE.findall(page):
        headings, _, *lines = (line[2:-2].split(" | ") for line in text.splitlines())
        rows = {
            name: {
                columns.get(heading, heading): float(cell.strip("*").replace(",", ""))
                for heading, cell in zip(headings[1:], cells, strict=True)
                if cell
            }
            for name, *cells in lines
        }
        yield Table(pattern or None, chart or None, rows)


def published(page: str, name: str) -> float | None:
    """Our time on the page for the benchmark of this name."""
    for pattern, _, rows in tables(page):
        if pattern and re.match(pattern, name) and label(name) in rows:
            return rows[label(name)]["ours"]
    return None


def rewritten(page: str, measured: dict[str, Times]) -> str:
    """A row that was not measured stays as it is."""

    def rewrite(found: re.Match[str]) -> str:
        fresh = {label(n): t for n, t in measured.items() if found[2] and re.match(found[2], n)}
        if not fresh:
            return found[0]
        old = next(tables(found[0])).rows if found[4] else {}
        return found[1] + _text(old | fresh)

    return _TABLE.sub(rewrite, page)


def _text(rows: dict[str, Times]) -> str:
    columns = [c for c in (*_HEADINGS, *PEERS) if any(times.get(c) for times in rows.values())]
    lines = [["Work", *(_HEADINGS.get(column, column) for column in columns)]]
    for name, times in rows.items():
        cells = {column: figure(times.get(column)) for column in columns}
        peer = best_peer(times)
        if peer and times[peer] < times["ours"] and cells[peer] != cells["ours"]:
            cells[peer] = f"**{cells[peer]}**"
        lines.append([name, *cells.values()])
    text = [f"| {' | '.join(line)} |\n" for line in lines]
    return "".join([text[0], "|---" + "|--:" * len(columns) + "|\n", *text[1:]])
