import pytest
import torch

import mshadow_kv


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "error:.*(dynamic embedding|sharded table)")
    config.addinivalue_line("filterwarnings", "ignore:Sparse invariant checks")
    config.addinivalue_line("filterwarnings", "ignore:torch.distributed is disabled")


@pytest.fixture
def gpu():
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    torch.manual_seed(7)
    yield torch.device("cuda", 0)
    mshadow_kv.synchronize()


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    torch.manual_seed(7)
    return request.getfixturevalue("gpu") if request.param == "gpu" else torch.device("cpu")
