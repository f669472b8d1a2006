"""PyTorch on the benchmarks' expressions: eager, and under torch.compile."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_peers import Work, median_microseconds, noise

SQUARE = "8192x8192"
EPSILON = 1e-5


def layer_norm_backward(x: Tensor, dy: Tensor, gain: Tensor) -> Tensor:
    centred = x - x.mean(1, keepdim=True)
    scale = ((centred * centred).mean(1, keepdim=True) + EPSILON).rsqrt()
    unit, grad = centred * scale, dy * gain
    return (grad - grad.mean(1, keepdim=True) - unit * (grad * unit).mean(1, keepdim=True)) * scale


def adam(w: Tensor, m: Tensor, v: Tensor, g: Tensor) -> None:
    m.mul_(0.9).add_(g, alpha=0.1)
    v.mul_(0.999).addcmul_(g, g, value=0.001)
    w.addcdiv_(m, v.sqrt() + 1e-4, value=-0.01)


def work_of(call: str, dtype: str, shape: str) -> partial[object]:
    """One function with its arguments, so that torch.compile sees them as inputs."""
    rows, cols = map(int, shape.split("x"))
    x, other, third, fourth = (noise(rows, cols).to(getattr(torch, dtype)) for _ in range(4))
    gain, shift, bias = third[0], fourth[0], noise(rows).to(x.dtype)
    ways: dict[str, tuple[Callable[..., object], tuple[Tensor, ...]]] = {
        "copy": (lambda x: x.clone(), (x,)),
        "multiply_add": (torch.addcmul, (x, other, third)),
        "bias_sigmoid": (lambda x, b: torch.sigmoid(x + b), (x, gain)),
        "transpose": (lambda x: x.T.contiguous(), (x,)),
        "sum0": (lambda x: x.sum(0), (x,)),
        "sum1": (lambda x: x.sum(1), (x,)),
        "softmax": (lambda x: x.softmax(1), (x,)),
        "over_sum": (lambda x: x / x.sum(1, keepdim=True), (x,)),
        "rms_norm": (lambda x, g: F.rms_norm(x, [cols], g, EPSILON), (x, gain)),
        "layer_norm": (lambda x, g, b: F.layer_norm(x, [cols], g, b), (x, gain, shift)),
        "layer_norm_backward": (layer_norm_backward, (x, other, gain)),
        "logsumexp": (lambda x: x.logsumexp(1), (x,)),
        "bias_dot": (lambda b, x, y: b + (x * y).sum(1), (bias, x, other)),
        "bias_sum": (lambda b, x: b + x.sum(1), (bias, x)),
        "scan": (lambda x: x.cumsum(1) if rows > 1 else x[0].cumsum(0), (x,)),
        "adam": (adam, (x, other, third.abs_(), fourth)),
    }
    function, arguments = ways[call.replace("over_broadcast_sum", "over_sum")]
    return partial(function, *arguments)


def ways_to_do(name: str) -> dict[str, Work]:
    group, *parts = name.split("/")
    if group not in ("expr", "fused") or not torch.cuda.is_available():
        return {}
    shape = parts[-1] if parts[-1][0].isdigit() else SQUARE
    eager = work_of(parts[0], "half" if "half" in parts else "float", shape)
    torch.compiler.reset()
    compiled = torch.compile(eager.func, dynamic=False)
    return {"PyTorch": eager, "torch.compile": partial(compiled, *eager.args)}


def time_row(name: str) -> dict[str, float]:
    """The times of an expression's row by who took them, or none for any other row."""
    return {peer: median_microseconds(work) for peer, work in ways_to_do(name).items()}
