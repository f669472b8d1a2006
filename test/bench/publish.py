"""Brings doc/benchmarks.md, its charts and the README's figures up to date with `make bench`."""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
from page import PAGE, QUOTED, ROOT, Times, best_peer, figure, rewritten, tables

# The README's rows, by their labels on the page. They include work that a peer does faster.
HEADLINES = {
    "26 tables: 8,192 samples, width 128": "Training step on 26 tables, 8,192 samples",
    "Find: 2^20 keys, width 64": "Find 2^20 keys, width 64",
    "Insert and evict: 2^20 keys, width 64": "Insert 2^20 keys into a full table, width 64",
    "Gradient of a gather: 65,536 Zipf ids, width 128": "Gradient of 65,536 Zipf ids, width 128",
    "Gradient of a gather: 2^20 uniform ids, width 128": "Gradient of 2^20 uniform ids, width 128",
    "Sort: 65,536 pairs": "Sort 65,536 pairs",
    "Sort: 2^26 pairs": "Sort 2^26 pairs",
    "Layer norm: float, 65,536 x 1,024": "Layer norm of 65,536 x 1,024 floats",
}
AHEAD, BEHIND, INK, FAINT = "#2a6fbb", "#d9822b", "#333333", "#dddddd"


def read(path: str) -> dict[str, Times]:
    rows = {
        row["name"].split("/iterations")[0]: {**row, "ours": row["real_time"]}
        for row in json.loads(Path(path).read_text())["benchmarks"]
        if not row.get("error_occurred")
    }
    for peer, times in QUOTED.items():
        for name in times.keys() & rows.keys():
            rows[name][peer] = times[name]
    return rows


def draw(name: str, works: dict[str, list[Times]]) -> None:
    """A line for each work, with a dot for each of its sizes. It is narrow enough for a phone."""
    style = {
        "svg.fonttype": "none",
        "svg.hashsalt": "",
        "font.size": 9,
        "font.family": "sans-serif",
    }
    with plt.rc_context(style):  # type: ignore[arg-type]
        plot, axes = plt.subplots(figsize=(4.8, 0.6 + 0.36 * len(works)), layout="constrained")
        for y, (work, rows) in enumerate(works.items()):
            peers = [str(best_peer(times)) for times in rows]
            gains = [times[peer] / times["ours"] for times, peer in zip(rows, peers, strict=True)]
            colors = [AHEAD if gain >= 1 else BEHIND for gain in gains]
            axes.axhline(y, color=FAINT, linewidth=0.8, zorder=0)
            axes.vlines(1, y - 0.2, y + 0.2, INK, linewidth=1)
            axes.scatter(gains, [y] * len(gains), 40, colors, edgecolors="white", zorder=3)
            caption = f"{work}, beside {' or '.join(dict.fromkeys(peers))}"
            axes.text(0, y - 0.3, caption, transform=axes.get_yaxis_transform(), color=INK)
        axes.set_xscale("log")
        axes.set_xlim(0.45, max(3, axes.get_xlim()[1]))
        ticks = [tick for tick in (0.5, 1, 2, 3, 5, 10, 20, 50, 100) if tick <= axes.get_xlim()[1]]
        axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
        axes.set_yticks([])
        axes.set_ylim(len(works) - 0.6, -0.8)
        axes.set_xlabel("Our speed over the fastest peer's; right of 1x, we are faster")
        axes.minorticks_off()
        axes.spines[["top", "left", "right"]].set_visible(False)
        plot.savefig(PAGE.parent / f"charts/{name}.svg", metadata={"Date": None, "Creator": None})


def headline_table(rows: dict[str, Times]) -> str:
    lines = ["| Work | Ours | The fastest peer |\n", "|---|--:|---|\n"]
    for work, times in rows.items():
        peer = str(best_peer(times))
        lines.append(f"| {work} | {figure(times['ours'])} | {peer} {figure(times[peer])} |\n")
    return "".join(lines)


def main() -> None:
    page = rewritten(PAGE.read_text(), read(sys.argv[1]))
    PAGE.write_text(page)

    charts: dict[str, dict[str, list[Times]]] = defaultdict(lambda: defaultdict(list))
    charted = {}
    for _, chart, rows in tables(page):
        for label, times in rows.items():
            if chart and best_peer(times):
                charts[chart][label.split(":")[0]].append(times)
                charted[label] = times
    headlines = {work: charted[label] for label, work in HEADLINES.items()}
    charts["headlines"] = {work: [times] for work, times in headlines.items()}
    for name, works in charts.items():
        draw(name, works)

    readme, table = ROOT / "README.md", headline_table(headlines)
    readme.write_text(re.sub(r"(?<=<!-- headlines -->\n)(\|.*\n)*", table, readme.read_text()))


if __name__ == "__main__":
    main()
