"""Builds the operator, gives it to autograd, and compares it with PyTorch's own functions."""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.cpp_extension import load

here = Path(__file__).resolve().parent
device = "cuda" if torch.cuda.is_available() else "cpu"
load(
    "gated_norm",
    [str(here / ("binding.cu" if device == "cuda" else "binding.cc"))],
    extra_include_paths=[str(here.parents[1])],
    extra_cflags=["-O2", "-fopenmp"],
    is_python_module=False,
)


def keep_inputs(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def backward(ctx: Any, dy: Tensor) -> Any:
    return torch.ops.guide.gated_norm_backward(dy, *ctx.saved_tensors)


torch.library.register_autograd("guide::gated_norm", backward, setup_context=keep_inputs)

x, gate, dy = (torch.randn(512, 1000, device=device, requires_grad=True) for _ in range(3))
ours = torch.ops.guide.gated_norm(x, gate)
theirs = F.rms_norm(x * F.silu(gate), [1000], eps=1e-5)
torch.testing.assert_close(ours, theirs)
print("the outputs agree")
torch.testing.assert_close(*(torch.autograd.grad(y, (x, gate), dy) for y in (ours, theirs)))
print("the gradients agree")
