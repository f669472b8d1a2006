"""Trains and resumes under Hugging Face accelerate. Run it with `python`, or with `torchrun`."""

from typing import Any

import torch
import torch.nn.functional as F
from accelerate import Accelerator
from accelerate.utils import set_seed
from ratings import RatingModel, arguments, batches, optimizer_of
from torch import nn

import mshadow_kv as kv


def gather_rows(models: list[nn.Module], weights: list[dict[str, Any]], folder: str) -> None:
    weights[:] = [kv.gather_state_dict(model) for model in models]


def main() -> None:
    given = arguments()
    accelerator = Accelerator(
        cpu=given.cpu, mixed_precision="fp16" if given.half else "no", gradient_accumulation_steps=2
    )
    accelerator.register_save_state_pre_hook(gather_rows)
    set_seed(0)
    model = RatingModel()
    optimizer = optimizer_of(model)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.95)
    model, optimizer, scheduler, loader = accelerator.prepare(
        model, optimizer, scheduler, batches()
    )
    if given.resume is not None:
        accelerator.load_state(given.folder / f"epoch={given.resume}")
    for epoch in range(0 if given.resume is None else given.resume + 1, given.epochs):
        for ids, ratings in loader:
            with accelerator.accumulate(model):
                accelerator.backward(F.mse_loss(model(ids), ratings))
                if accelerator.sync_gradients:
                    accelerator.clip_grad_norm_(model.parameters(), 0.5)
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
        accelerator.save_state(given.folder / f"epoch={epoch}")
    accelerator.end_training()


if __name__ == "__main__":
    main()
