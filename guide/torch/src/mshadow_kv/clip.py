"""Clipping of dense and row gradients together.

These are PyTorch's own functions, which reach the rows through each module's `anchor.grad`, for a
whole model. A row's gradient is the sum over its occurrences; a key that has no row has none.
"""

from collections.abc import Iterable

from torch import Tensor, nn

_Parameters = nn.Module | Tensor | Iterable[Tensor]


def clip_grad_norm_(
    parameters: _Parameters,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scales all gradients of a model, or of some parameters, so that their one norm is at most
    `max_norm`, and returns the norm that they had. `norm_type` is positive, or `inf`. A sharded
    module counts the rows of all workers, which must all call it. It does not wait."""
    return nn.utils.clip_grad_norm_(
        _listed(parameters), max_norm, norm_type, error_if_nonfinite, foreach
    )


def clip_grad_value_(
    parameters: _Parameters, clip_value: float, foreach: bool | None = None
) -> None:
    """Clamps each element of each gradient to `[-clip_value, clip_value]`. It waits."""
    nn.utils.clip_grad_value_(_listed(parameters), clip_value, foreach)


def _listed(parameters: _Parameters) -> Tensor | Iterable[Tensor]:
    return parameters.parameters() if isinstance(parameters, nn.Module) else parameters
