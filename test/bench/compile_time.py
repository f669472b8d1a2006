"""Times nvcc, whose path is the one argument, on one expression beside an empty file."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ONE_EXPRESSION = """
#include "mshadow_kv/tensor.h"
using Matrix = mshadow::Tensor<mshadow::gpu, 2>;
void f(Matrix a, Matrix b, Matrix c) { a = b * c + 1.f; }
"""


def seconds_to_compile(nvcc: str, text: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "file.cu").write_text(text)
        start = time.perf_counter()
        command = [nvcc, "-std=c++17", "-O2", "-arch=sm_90", f"-I{ROOT}", "-c", "file.cu"]
        subprocess.run(command, cwd=folder, check=True)
        return time.perf_counter() - start


def main() -> None:
    pairs = [
        [seconds_to_compile(sys.argv[1], text) for text in ("", ONE_EXPRESSION)] for _ in range(9)
    ]
    empty, ours = map(statistics.median, zip(*pairs, strict=True))
    print(f"nvcc: one expression {ours:.2f} s, an empty file {empty:.2f} s", end=", ")
    print(f"ratio {ours / empty:.2f} (must 3, goal 2)")


if __name__ == "__main__":
    main()
