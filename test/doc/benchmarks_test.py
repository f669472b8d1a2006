"""The benchmarks' page is written and read back rightly, and `make bench` holds rows to it."""

import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "bench"))

import page
import report

EMPTY = "Text.\n\n<!-- rows: SortByKey chart: sorts -->\n\nMore text.\n"
MEASURED = {
    "SortByKey/1024": {"ours": 6.5, "must": 13, "CUB": 13.4},
    "SortByKey/67108864": {"ours": 2252, "CUB": 2155, "Thrust": 2772},
    "expr/copy": {"ours": 175},
}
WRITTEN = """Text.

<!-- rows: SortByKey chart: sorts -->
| Work | Ours | CUB | Thrust |
|---|--:|--:|--:|
| Sort: 1,024 pairs | 6.5 | 13.4 |  |
| Sort: 2^26 pairs | 2,252 | **2,155** | 2,772 |

More text.
"""


def verdict(time, text=WRITTEN, **more):
    row = {"name": "SortByKey/67108864/iterations:1/manual_time", "real_time": time, **more}
    return report.cells(row, text)[-2]


class Benchmarks(unittest.TestCase):
    def test_a_table_has_readable_names_and_no_musts(self):
        self.assertEqual(page.rewritten(EMPTY, MEASURED), WRITTEN)

    def test_a_run_of_some_rows_keeps_the_others(self):
        text = page.rewritten(WRITTEN, {"SortByKey/1024": {"ours": 6.0, "CUB": 13.4}})
        self.assertEqual(text, WRITTEN.replace("6.5", "6.0"))

    def test_a_slow_row_is_reported(self):
        self.assertEqual(verdict(2300, must=2400), "")
        self.assertEqual(verdict(2330, must=2400), "SLIPPED")
        self.assertEqual(verdict(2500, must=2400), "MISSED SLIPPED")
        self.assertEqual(verdict(2500, text=""), "")

    def test_the_page_has_the_quoted_figures_under_their_names(self):
        rows = [row for table in page.tables(page.PAGE.read_text()) for row in table.rows.items()]
        for peer, times in page.QUOTED.items():
            shown = {label: row[peer] for label, row in rows if peer in row}
            self.assertEqual(shown, {page.label(name): time for name, time in times.items()})


if __name__ == "__main__":
    unittest.main()
