"""Of PyTorch's optimizers, Adafactor alone divides by a parameter's size. So for the length of its
step an anchor has no gradient. PyTorch has no hooks for a class, so these see every optimizer.
"""

from typing import Any

from torch.optim import Adafactor
from torch.optim.optimizer import (
    _global_optimizer_post_hooks,
    _global_optimizer_pre_hooks,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from ._trainable import Trainable


def has_company() -> bool:
    """Whether there are hooks for all optimizers beside these two."""
    return len(_global_optimizer_pre_hooks) + len(_global_optimizer_post_hooks) > 2


def _hide(optimizer: Any, *_: Any) -> None:
    if isinstance(optimizer, Adafactor):
        anchors = [
            p for group in optimizer.param_groups for p in group["params"] if Trainable.of(p)
        ]
        vars(optimizer)["_hidden"] = [(anchor, anchor.grad) for anchor in anchors]
        for anchor in anchors:
            anchor.grad = None


def _restore(optimizer: Any, *_: Any) -> None:
    if isinstance(optimizer, Adafactor):
        for anchor, grad in vars(optimizer).pop("_hidden"):
            anchor.grad = grad if anchor.grad is None else anchor.grad


register_optimizer_step_pre_hook(_hide)
register_optimizer_step_post_hook(_restore)
