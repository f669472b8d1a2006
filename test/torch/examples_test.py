import re
from pathlib import Path

import pytest
from launch import run

GUIDE = Path(__file__).parents[2] / "guide/torch"


@pytest.mark.parametrize("sharded", [False, True])
def test_the_click_model_learns(device, sharded):
    workers = 0 if not sharded else 2 if device.type == "cpu" else 1
    printed = run(workers, GUIDE / "click_model.py", "--device", device.type, "--steps", 100)
    loss, baseline = map(float, re.findall(r"\d\.\d+", printed)[-2:])
    assert loss < baseline - 0.03


@pytest.mark.parametrize("name", ["start.py", "tour.py"])
def test_an_example_prints_what_it_says(name):
    said = re.findall(r"^print.*  # (.*)", (GUIDE / name).read_text(), re.MULTILINE)
    assert run(0, GUIDE / name).splitlines() == said
