"""Optimizers for the dynamic embeddings. Only the rows that have a gradient change.

`params` is what `torch.optim` takes, of those modules alone, or any module, whose dynamic
embeddings are then found. Each row's state lies beside it in the table and is saved with the
module; an optimizer keeps what its rule left there earlier. `lr` may be a float32 tensor on the
table's device, so that a captured CUDA graph follows a scheduler. With `in_backward`, each
lookup's gradient is applied as soon as it is known, and `step()` has nothing to do.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ._gradients import Gradient
from ._trainable import Trainable

__all__ = ["SGD", "Adagrad", "Adam", "Ftrl", "RowWiseAdagrad"]

_Params = nn.Module | Iterable[Tensor] | Iterable[dict[str, Any]]
_Rate = float | Tensor
_Work = list[tuple[int, Trainable, list[Gradient]]]


class _Optimizer(torch.optim.Optimizer):
    _rule: ClassVar[str]
    _states: ClassVar[int] = 0
    _row_wise: ClassVar[bool] = False
    _counts_steps: ClassVar[bool] = False
    _in_backward = False
    # So that GradScaler leaves the gradients, which it cannot see, for step() to unscale.
    _step_supports_amp_scaling = True

    def __init__(self, params: _Params, in_backward: bool, **defaults: Any) -> None:
        for name, value in defaults.items():
            if not isinstance(value, tuple) and not value >= 0:
                raise ValueError(f"{name} must be at least 0, not {value}")
        if isinstance(params, nn.Module):
            params = [p for p in params.parameters() if Trainable.of(p) is not None]
        self._in_backward = in_backward
        super().__init__(params, defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        for anchor in param_group["params"]:
            trainable = Trainable.of(anchor)
            if trainable is None:
                self.param_groups.pop()
                raise TypeError(
                    "params must all be of dynamic embeddings: pass the model itself, and give its "
                    "other parameters to an optimizer of torch.optim"
                )
            self._prepare(trainable)
            update = partial(self._update, len(self.param_groups) - 1)
            trainable.update_now = update if self._in_backward else None

    def zero_grad(self, set_to_none: bool = True) -> None:
        for _, trainable in self._tables():
            trainable.anchor.grad = None
            trainable.pending.clear()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Applies the gradients since `zero_grad()`, and returns what `closure` does."""
        loss = None if closure is None else torch.enable_grad()(closure)()
        work = [
            (index, trainable, gradients)
            for index, trainable in ([] if self._in_backward else self._tables())
            if (gradients := trainable.pending.use(trainable.anchor))
        ]
        if hasattr(self, "found_inf"):
            work = self._unscaled(work)
        for index, trainable, gradients in work:
            self._update(index, trainable, gradients)
        return loss

    def _tables(self) -> list[tuple[int, Trainable]]:
        """With their groups' numbers. They are not kept, so that a table goes with its module."""
        return [
            (index, trainable)
            for index, group in enumerate(self.param_groups)
            for anchor in group["params"]
            if (trainable := Trainable.of(anchor)) is not None
        ]

    def _unscaled(self, work: _Work) -> _Work:
        scale = getattr(self, "grad_scale", None)
        if scale is None or self._in_backward:
            raise RuntimeError(
                "GradScaler needs scaler.step() of this optimizer, with no unscale_() of it before "
                "and no in_backward"
            )
        work = [
            (i, t, [g._replace(grad=g.grad / scale.to(g.grad.device)) for g in gradients])
            for i, t, gradients in work
        ]
        return work if all(g.grad.isfinite().all() for *_, each in work for g in each) else []

    def _prepare(self, trainable: Trainable) -> Tensor | None:
        """Makes sure of the state, which a load may have changed, and returns the count of steps
        where one is needed. It is on the device, so that a graph's replays advance it."""
        like = trainable.group.like
        trainable.group.provide(self._rule, self._states, self._row_wise)
        if not self._counts_steps and like.dtype == torch.float32:
            return None
        state = self.state[trainable.anchor]
        step: Tensor = torch.as_tensor(state.get("step", 0)).to(like.device, torch.int64)
        state["step"] = step
        return step

    def _update(self, index: int, trainable: Trainable, gradients: list[Gradient]) -> None:
        group = self.param_groups[index]
        step, rate = self._prepare(trainable), group["lr"]
        getattr(trainable.group.native, self._rule)(
            group,
            trainable.rates(rate) if isinstance(rate, Tensor) and rate.is_cuda else None,
            trainable.lr_scales,
            None if step is None else step.add_(1).view(1),
            gradients,
        )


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


class Ftrl(_Optimizer):
    """FTRL-Proximal (McMahan et al., 2013), whose penalty `l1` makes weights exactly 0."""

    _rule, _states = "ftrl", 2

    def __init__(
        self,
        params: _Params,
        lr: _Rate = 1e-2,
        *,
        beta: float = 1,
        l1: float = 0,
        l2: float = 0,
        in_backward: bool = False,
    ) -> None:
        super().__init__(params, in_backward, lr=lr, beta=beta, l1=l1, l2=l2, weight_decay=0)
