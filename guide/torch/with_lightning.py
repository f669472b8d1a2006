"""Trains and resumes under Lightning. Run it with `python`, or with `torchrun`."""

import os
from typing import Any

import lightning as L
import torch
import torch.nn.functional as F
from lightning.pytorch.callbacks import ModelCheckpoint
from ratings import RatingModel, arguments, batches, optimizer_of
from torch import Tensor

import mshadow_kv as kv


class Ratings(L.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.model = RatingModel()

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        return F.mse_loss(self.model(batch[0]).float(), batch[1])

    def configure_optimizers(self) -> Any:
        optimizer = optimizer_of(self)
        return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.7)]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"] = kv.gather_state_dict(self)


def main() -> None:
    given, workers = arguments(), int(os.environ.get("WORLD_SIZE", 1))
    L.seed_everything(0)
    trainer = L.Trainer(
        accelerator="cpu" if given.cpu else "auto",
        devices=workers,
        precision="16-mixed" if given.half else "32-true",
        max_epochs=given.epochs,
        gradient_clip_val=0.5,
        accumulate_grad_batches=2,
        callbacks=[ModelCheckpoint(given.folder, "{epoch}", save_top_k=-1)],
        logger=False,
    )
    start = None if given.resume is None else given.folder / f"epoch={given.resume}.ckpt"
    trainer.fit(Ratings(), batches(), ckpt_path=start)


if __name__ == "__main__":
    main()
