import pytest
import torch

import mshadow_kv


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
