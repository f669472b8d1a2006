"""Each tutorial's commands print what its page shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
REAL = re.compile(r"\d+\.(\d+)")


@pytest.mark.parametrize("page", sorted(ROOT.glob("doc/tutorial_*.md")), ids=lambda page: page.stem)
def test_a_tutorial_can_be_followed(page, tmp_path):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "TORCH_EXTENSIONS_DIR": str(tmp_path)}
    blocks = re.findall(r"```console\n(.*?)```", page.read_text(), re.DOTALL)
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks), re.MULTILINE)
    assert steps
    for command, shown in steps:
        line = ["bash", "-c", command.replace("/tmp/", f"{tmp_path}/")]
        done = subprocess.run(line, cwd=ROOT, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert REAL.sub("#", done.stdout) == REAL.sub("#", shown)
        # Another processor may round the last digit the other way.
        for got, said in zip(REAL.finditer(done.stdout), REAL.finditer(shown), strict=True):
            assert float(got[0]) == pytest.approx(float(said[0]), abs=1.5 * 0.1 ** len(said[1]))
