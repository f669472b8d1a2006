"""What all the optimizers of rows share."""

import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from . import _adafactor
from ._gradients import Gradient
from ._trainable import Trainable

Params = nn.Module | Iterable[Tensor] | Iterable[dict[str, Any]]


class RowOptimizer(torch.optim.Optimizer):
    _rule: ClassVar[str]
    _states: ClassVar[int] = 0
    _row_wise: ClassVar[bool] = False
    _counts_steps: ClassVar[bool] = False
    _in_backward = False

    def __init__(self, params: Params, in_backward: bool, **defaults: Any) -> None:
        for name, value in defaults.items():
            if not isinstance(value, tuple | None) and not value >= 0:
                raise ValueError(f"{name} must be at least 0, not {value}")
        if isinstance(params, nn.Module):
            params = [p for p in params.parameters() if Trainable.of(p) is not None]
        self._in_backward = in_backward
        super().__init__(params, defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        if not all(map(Trainable.of, param_group["params"])):
            self.param_groups.pop()
            raise TypeError(
                "params must all be of dynamic embeddings: pass the model itself, and give its "
                "other parameters to an optimizer of torch.optim"
            )
        self._connect()

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def zero_grad(self, set_to_none: bool = True) -> None:
        for _, trainable in self._tables():
            trainable.anchor.grad = None
            trainable.pending.clear()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Applies the gradients since `zero_grad()`, and returns what `closure` does."""
        # PyTorch's wrapper, for hooks and the profiler, takes a tenth of a small step.
        hooks = (self._optimizer_step_pre_hooks, self._optimizer_step_post_hooks)
        if any(hooks) or torch._C._autograd._profiler_enabled() or _adafactor.has_company():
            return self.profile_hook_step(RowOptimizer._step)(self, closure)
        return self._step(closure)

    step.hooked = True  # type: ignore[attr-defined]

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else torch.enable_grad()(closure)()
        if self._in_backward:
            if hasattr(self, "found_inf"):
                raise RuntimeError("GradScaler needs an optimizer without in_backward")
            return loss
        work = [(i, trainable, trainable.gradient_for_step()) for i, trainable in self._tables()]
        for index, trainable, gradients in work:
            if gradients:
                self._update(index, trainable, gradients)
        return loss

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if any("maximize" in group for group in state_dict["param_groups"]):
            warnings.warn(
                "the optimizer of rows was given a dense optimizer's settings, as set_state_dict() "
                "mixes up two that share the anchors: pass it one kv.optim.Combined",
                stacklevel=2,
            )
        super().load_state_dict(state_dict)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_in_backward": self._in_backward}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._connect()

    @property
    def _step_supports_amp_scaling(self) -> bool:
        """`GradScaler` then leaves all to `step()`. If not, it asserts that there is a gradient."""
        return self._in_backward or all(each.anchor.grad is None for _, each in self._tables())

    def _tables(self) -> list[tuple[int, Trainable]]:
        """With their groups' numbers. They are not kept, so that a table goes with its module."""
        return [
            (index, trainable)
            for index, group in enumerate(self.param_groups)
            for anchor in group["params"]
            if (trainable := Trainable.of(anchor)) is not None
        ]

    def _connect(self, renamed: tuple[Tensor, Tensor] | None = None) -> None:
        if renamed is not None:
            old, new = renamed
            for group in self.param_groups:
                group["params"] = [new if each is old else each for each in group["params"]]
            self.state[new] = self.state.pop(old, {})
            return
        tables = self._tables()
        is_whole = len(tables) == sum(len(group["params"]) for group in self.param_groups)
        (Trainable.waiting.discard if is_whole else Trainable.waiting.add)(self)
        for index, trainable in tables:
            trainable.optimizers.add(self)
            trainable.has_consumer = True
            trainable.update_now = partial(self._update, index) if self._in_backward else None
            self._prepare(trainable)
            trainable.group.provided = ""  # So that the first step checks the rows.

    def _prepare(self, trainable: Trainable) -> None:
        """Makes sure of the rows' state, and of their count of steps, which `state` may bring."""
        trainable.group.provide(self._rule, self._states, self._row_wise)
        state = self.state[trainable.anchor]
        if self._counts(trainable):
            trainable.updates.copy_(torch.as_tensor(state.get("step", trainable.updates)))
            state["step"] = trainable.updates

    def _counts(self, trainable: Trainable) -> bool:
        """Rows of 16 bits draw on the count as they round."""
        return self._counts_steps or trainable.group.like.dtype != torch.float32

    def _check(self, trainable: Trainable, settings: dict[str, Any]) -> None:
        """Warns of rows that this rule would not train as their user means."""

    def _update(self, index: int, trainable: Trainable, gradients: list[Gradient]) -> None:
        settings, group = self.param_groups[index], trainable.group
        if group.provided != self._rule:
            self._prepare(trainable)
            self._check(trainable, settings)
        rate, (_, _, reader, factor) = settings["lr"], gradients[0]
        getattr(reader.native, self._rule)(
            settings,
            trainable.rates(rate) if isinstance(rate, Tensor) and rate.is_cuda else None,
            trainable.lr_scales,
            trainable.updates.add_(1).view(1) if self._counts(trainable) else None,
            gradients,
            None if factor is None else factor.view(1),
        )
