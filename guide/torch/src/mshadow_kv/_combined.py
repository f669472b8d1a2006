"""Several optimizers as one."""

from collections.abc import Callable, Iterator, MutableMapping, Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from ._optimizer import RowOptimizer
from ._trainable import Trainable


class Combined(Optimizer):
    """One optimizer that steps all those given, for schedulers, `GradScaler` and trainers.

    Its `param_groups` are theirs, in order. Dense optimizers may be given `model.parameters()`: it
    takes the dynamic embeddings' anchors out of them. `add_param_group` adds to the first optimizer
    of the right kind. A closure runs once, before all of them.

    Raises `ValueError` if two of them have the same parameter.
    """

    def __init__(self, *optimizers: Optimizer) -> None:
        if not optimizers or not all(isinstance(each, Optimizer) for each in optimizers):
            raise TypeError("Combined takes one optimizer or more, each as an argument")
        parts = [p for each in optimizers for p in getattr(each, "optimizers", [each])]
        for part in parts:
            if not isinstance(part, RowOptimizer):
                _drop_anchors(part)
        ids = [id(param) for part in parts for param in _params(part.param_groups)]
        if len(set(ids)) < len(ids):
            raise ValueError("some parameters are in more than one of the optimizers")
        defaults = {k: v for part in parts for k, v in part.defaults.items()}
        # Schedulers that cycle the momentum look for it in the defaults, and set it in every group.
        for name in {"betas", "momentum"}.intersection(defaults):
            for group in chain.from_iterable(part.param_groups for part in parts):
                group.setdefault(name, defaults[name])
        super().__setstate__({"optimizers": tuple(parts), "defaults": defaults})

    optimizers: tuple[Optimizer, ...]

    @property
    def param_groups(self) -> list[dict[str, Any]]:  # type: ignore[override]
        return [group for part in self.optimizers for group in part.param_groups]

    @property
    def state(self) -> "_States":  # type: ignore[override]
        return _States(self.optimizers)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        given = param_group["params"]
        params = [given] if isinstance(given, Tensor) else list(given)
        tensors = [each[1] if isinstance(each, tuple) else each for each in params]
        of_rows = bool(tensors) and all(Trainable.of(each) for each in tensors)
        parts = [part for part in self.optimizers if isinstance(part, RowOptimizer) == of_rows]
        if not parts:
            raise ValueError("none of the combined optimizers takes this kind of parameter")
        if not set(map(id, tensors)).isdisjoint(map(id, _params(self.param_groups))):
            raise ValueError("some parameters appear in more than one parameter group")
        param_group["params"] = params
        parts[0].add_param_group(param_group)
        if not of_rows:
            _drop_anchors(parts[0])

    def zero_grad(self, set_to_none: bool = True) -> None:
        for part in self.optimizers:
            part.zero_grad(set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Returns what `closure` does."""
        loss = None if closure is None else torch.enable_grad()(closure)()
        for part in self.optimizers:
            part.step()
        return loss

    def state_dict(self) -> dict[str, Any]:
        """Laid out as any optimizer's. Each parameter has a state, if only an empty one, since
        `set_state_dict` asks for that once one of them has."""
        for before in self._optimizer_state_dict_pre_hooks.values():
            before(self)
        whole: dict[str, Any] = {"state": {}, "param_groups": []}
        for part in self.optimizers:
            own, first = part.state_dict(), len(whole["state"])
            numbers = {old: first + i for i, old in enumerate(_params(own["param_groups"]))}
            whole["state"] |= {new: own["state"].get(old, {}) for old, new in numbers.items()}
            for group in own["param_groups"]:
                whole["param_groups"].append(
                    {**group, "params": [numbers[p] for p in group["params"]]}
                )
        for after in self._optimizer_state_dict_post_hooks.values():
            whole = after(self, whole) or whole
        return whole

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Raises `ValueError`, and changes nothing, unless the groups have the sizes of these."""
        for before in self._optimizer_load_state_dict_pre_hooks.values():
            state_dict = before(self, dict(state_dict)) or state_dict
        groups, states = list(state_dict["param_groups"]), state_dict["state"]
        saved, own = ([len(g["params"]) for g in each] for each in (groups, self.param_groups))
        if saved != own:
            raise ValueError(f"the state dict has groups of {saved} parameters, and not of {own}")
        for part in self.optimizers:
            taken, groups = groups[: len(part.param_groups)], groups[len(part.param_groups) :]
            state = {name: states[name] for name in _params(taken) if states.get(name)}
            part.load_state_dict({"state": state, "param_groups": taken})
        for after in self._optimizer_load_state_dict_post_hooks.values():
            after(self)

    def __getstate__(self) -> dict[str, Any]:
        return {"optimizers": self.optimizers, "defaults": self.defaults}

    def __repr__(self) -> str:
        return f"Combined({', '.join(map(repr, self.optimizers))})"


class _States(MutableMapping[Tensor, Any]):
    """The optimizers' own states, by parameter."""

    def __init__(self, parts: Sequence[Optimizer]) -> None:
        self._parts = parts

    def __getitem__(self, param: Tensor) -> Any:
        return self._home(param)[param]

    def __setitem__(self, param: Tensor, state: Any) -> None:
        self._home(param)[param] = state

    def __delitem__(self, param: Tensor) -> None:
        del self._home(param)[param]

    def __contains__(self, param: object) -> bool:
        return any(param in part.state for part in self._parts)

    def __iter__(self) -> Iterator[Tensor]:
        return chain.from_iterable(part.state for part in self._parts)

    def __len__(self) -> int:
        return sum(len(part.state) for part in self._parts)

    def __bool__(self) -> bool:
        """By this `get_state_dict` learns whether it must step once, for the state to be made."""
        return any(part.state for part in self._parts if not isinstance(part, RowOptimizer))

    def _home(self, param: Tensor) -> dict[Tensor, Any]:
        for part in self._parts:
            if param in part.state:
                return part.state
        for part in self._parts:
            if any(each is param for each in _params(part.param_groups)):
                return part.state
        raise KeyError(param)


def _params(groups: Sequence[dict[str, Any]]) -> Iterator[Any]:
    return chain.from_iterable(group["params"] for group in groups)


def _drop_anchors(dense: Optimizer) -> None:
    """Or a trainer would clip and unscale their gradient twice."""
    for group in dense.param_groups:
        kept = [Trainable.of(param) is None for param in group["params"]]
        for param, stays in zip(group["params"], kept, strict=True):
            if not stays:
                dense.state.pop(param, None)
        for name in {"params", "param_names"}.intersection(group):
            group[name] = [item for item, stays in zip(group[name], kept, strict=True) if stays]
