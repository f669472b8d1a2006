"""What release 0.1.0 stored still opens, and trains on as it would have."""

from pathlib import Path

import pytest
import torch
from twins import contents

import mshadow_kv as kv

STORED = Path(__file__).parents[1] / "released" / "0.1.0"
KEYS = [1, 2, -3, 2**62]


def stored_module(form):
    if form == "pickle":
        return torch.load(STORED / "module.pt", weights_only=False)
    ones = kv.Initializer.constant(1)
    module = kv.DynamicEmbedding(2, initializer=ones, admit_after=2, eviction="lfu")
    if form == "state_dict":
        module.load_state_dict(torch.load(STORED / "state_dict.pt"))
    else:
        assert module.load(STORED / "sharded") == {"epoch": "1"}
    return module


@pytest.mark.parametrize("form", ["pickle", "state_dict", "sharded"])
def test_a_stored_module_opens_whole(device, form):
    module = stored_module(form).to(device)
    assert contents(module.table) == dict.fromkeys(KEYS, ([0.5, 0.5], [4, 4], 2))
    optimizer = kv.optim.Adagrad(module, 1)
    ids = torch.tensor([1, 7], device=device)  # 7 had been seen once, and needs two.
    (module(ids) * 1.5).sum().backward()
    optimizer.step()
    torch.testing.assert_close(module.table.find(ids)[:, 0].cpu(), torch.tensor([-0.1, 0]))
    saved = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    assert sorted(saved["keys"].tolist()) == sorted([*KEYS, 7]) and saved["values"].shape == (5, 2)
