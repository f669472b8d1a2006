"""Optimizers for the dynamic embeddings. Only the rows that have a gradient change.

`params` is what `torch.optim` takes, of those modules alone, or any module, whose dynamic
embeddings are then found. Each row's state lies beside it in the table and is saved with the
module, as is the count of steps; an optimizer keeps what its rule left there earlier. `lr` may be a
float32 tensor on the table's device, so that a captured CUDA graph follows a scheduler. With
`in_backward`, each lookup's gradient is applied as soon as it is known, and `step()` has nothing to
do. `Combined` joins one of these and the dense parameters' optimizer.
"""

import warnings
from typing import Any

from torch import Tensor

from ._combined import Combined
from ._gradients import is_capturing
from ._optimizer import Params as _Params
from ._optimizer import RowOptimizer as _Optimizer
from ._trainable import Trainable

__all__ = ["SGD", "Adagrad", "Adam", "Combined", "Ftrl", "RowWiseAdagrad"]

_Rate = float | Tensor


class SGD(_Optimizer):
    """As `torch.optim.SGD` without momentum."""

    _rule = "sgd"

    def __init__(
        self,
        params: _Params,
        lr: _Rate = 1e-3,
        *,
        weight_decay: float = 0,
        in_backward: bool = False,
    ) -> None:
        super().__init__(params, in_backward, lr=lr, weight_decay=weight_decay)


class Adagrad(_Optimizer):
    """As `torch.optim.Adagrad`."""

    _rule, _states = "adagrad", 1

    def __init__(
        self,
        params: _Params,
        lr: _Rate = 1e-2,
        *,
        eps: float = 1e-10,
        weight_decay: float = 0,
        in_backward: bool = False,
    ) -> None:
        super().__init__(params, in_backward, lr=lr, eps=eps, weight_decay=weight_decay)


class RowWiseAdagrad(Adagrad):
    """Adagrad with one float of state for a whole row: the sum of its mean squared gradients."""

    _rule, _row_wise = "row_wise_adagrad", True


class Adam(_Optimizer):
    """As `torch.optim.SparseAdam`."""

    _rule, _states, _counts_steps = "adam", 2, True

    def __init__(
        self,
        params: _Params,
        lr: _Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        *,
        weight_decay: float = 0,
        in_backward: bool = False,
    ) -> None:
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas must be two numbers in [0, 1), not {betas}")
        settings = {"betas": tuple(betas), "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, in_backward, lr=lr, **settings)

    def _check(self, trainable: Trainable, settings: dict[str, Any]) -> None:
        group = trainable.group
        lacks = any(storage.lacks_updates for storage in group.storages)
        if lacks and not is_capturing(group.like) and int(trainable.updates) == 0:
            warnings.warn(
                "Adam's moments were loaded without their count of steps, so its bias correction "
                "starts again: load the optimizer's state_dict() too",
                stacklevel=2,
            )


class Ftrl(_Optimizer):
    """FTRL-Proximal (McMahan et al., 2013), whose penalty `l1` makes weights exactly 0.

    The paper's first step of a row takes its weights most of the way to 0. With `warm_start` it
    starts from them, as pretrained rows need. If that is not given, such rows get a warning.
    """

    _rule, _states = "ftrl", 2

    def __init__(
        self,
        params: _Params,
        lr: _Rate = 1e-2,
        *,
        beta: float = 1,
        l1: float = 0,
        l2: float = 0,
        warm_start: bool | None = None,
        in_backward: bool = False,
    ) -> None:
        settings = {"beta": beta, "l1": l1, "l2": l2, "warm_start": warm_start}
        super().__init__(params, in_backward, lr=lr, weight_decay=0, **settings)

    def _check(self, trainable: Trainable, settings: dict[str, Any]) -> None:
        storages = trainable.group.storages
        if settings.get("warm_start") is None and any(each.has_given_rows for each in storages):
            warnings.warn(
                "Ftrl's first step of a row discards most of the value that it was given: pass "
                "warm_start=True to start from it, or warm_start=False",
                stacklevel=2,
            )
