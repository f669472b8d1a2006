"""The model and the data of the two trainers' examples."""

import argparse
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

import mshadow_kv as kv


class RatingModel(nn.Module):
    """It predicts a rating from the raw ids of a user and an item, on any number of workers."""

    def __init__(self) -> None:
        super().__init__()
        small = kv.Initializer.normal(0, 0.1)
        self.bags = kv.ShardedDynamicEmbeddingBagCollection(
            [
                kv.TableConfig("user", 8, initializer=small, admit_after=2),
                kv.TableConfig("item", 8, initializer=small, max_size=100, eviction="lru"),
            ]
        )
        self.head = nn.Linear(16, 1)

    def forward(self, ids: Tensor) -> Tensor:
        ratings: Tensor = self.head(self.bags({"user": ids[:, 0], "item": ids[:, 1]}).values())
        return ratings.squeeze(1)


def optimizer_of(model: nn.Module) -> torch.optim.Optimizer:
    return kv.optim.Combined(kv.optim.Adam(model, lr=0.05), torch.optim.AdamW(model.parameters()))


def batches() -> DataLoader[tuple[Tensor, ...]]:
    ranks = (300 ** torch.rand(512, 2, generator=torch.Generator().manual_seed(0))).long()
    ratings = (ranks % 3).sum(1).float() + 1
    return DataLoader(TensorDataset(ranks * 0x61C8864680B583EB, ratings), batch_size=32)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path, help="for a checkpoint of each epoch")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--resume", type=int, help="the epoch whose checkpoint to start from")
    parser.add_argument("--half", action="store_true", help="float16 with a GradScaler, on a GPU")
    parser.add_argument("--cpu", action="store_true")
    return parser.parse_args()
