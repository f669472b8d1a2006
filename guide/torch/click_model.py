"""Trains a click-through model on generated impressions, whose features are raw 64-bit ids.

Run it with `python`, or with `torchrun --nproc-per-node=N` to shard the embeddings.
"""

import argparse
import os
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm import trange

import mshadow_kv as kv

DIM, HISTORY = 16, 8
POPULATIONS = {"user": 1_000_000, "ad": 50_000, "site": 2_000}


class ClickModel(nn.Module):
    def __init__(self, sharded: bool, device: torch.device) -> None:
        super().__init__()
        options: dict[str, Any] = {
            "initializer": kv.Initializer.normal(0, 0.01),
            "admit_after": 2,
            "max_size": 200_000,
            "eviction": "lfu",
        }
        tables = [
            kv.TableConfig("user", DIM, **options),
            kv.TableConfig("ad", DIM, features=["ad", "history"], mode="mean", **options),
            kv.TableConfig("site", DIM, **options),
        ]
        self.bags = (
            kv.ShardedDynamicEmbeddingBagCollection(tables, device=device)
            if sharded
            else kv.DynamicEmbeddingBagCollection(tables, device=device)
        )
        width = sum(table.dim * len(table.features) for table in tables)
        self.dense = nn.Sequential(nn.Linear(width, 64), nn.ReLU(), nn.Linear(64, 1)).to(device)

    def forward(self, ids: dict[str, Tensor]) -> Tensor:
        logits: Tensor = self.dense(self.bags(ids).values())
        return logits.squeeze(1)


def impressions(size: int, device: torch.device) -> tuple[dict[str, Tensor], Tensor]:
    """Ids of which a few are popular, and clicks that follow a hidden taste of each."""

    def draw(population: int, *shape: int) -> Tensor:
        ranks = (population ** torch.rand(shape, device=device)).long()
        return (ranks + population) * 0x61C8864680B583EB

    def taste(ids: Tensor) -> Tensor:
        return (ids % 1009) / 504 - 1

    ids = {name: draw(population, size) for name, population in POPULATIONS.items()}
    ids["history"] = draw(POPULATIONS["ad"], size, HISTORY)
    logits = sum(taste(feature).view(size, -1).mean(1) for feature in ids.values())
    return ids, torch.bernoulli(torch.sigmoid(torch.as_tensor(1.5 * logits - 1)))


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    has_gpu = kv.has_cuda and torch.cuda.is_available()
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if has_gpu else "cpu")
    parser.add_argument("--steps", type=positive, default=1000)
    parser.add_argument("--batch", type=positive, default=1024, help="impressions for each worker")
    arguments = parser.parse_args()

    sharded, rank = dist.is_torchelastic_launched(), int(os.environ.get("RANK", 0))
    device = torch.device(arguments.device)
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    if sharded:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")

    torch.manual_seed(0)
    model = ClickModel(sharded, device)
    optimizers = kv.optim.Adagrad(model, lr=0.05), torch.optim.Adam(model.dense.parameters(), 3e-3)
    run = nn.parallel.DistributedDataParallel(model) if sharded else model

    torch.manual_seed(1 + rank)
    progress = trange(arguments.steps, desc="training", disable=rank > 0)
    for step in progress:
        ids, clicks = impressions(arguments.batch, device)
        loss = F.binary_cross_entropy_with_logits(run(ids), clicks)
        model.zero_grad()
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
        if step % 50 == 0:
            progress.set_postfix(loss=f"{loss.item():.3f}")

    ids, clicks = impressions(1 << 16, device)
    with torch.no_grad():
        loss = F.binary_cross_entropy_with_logits(model.eval()(ids), clicks)
    baseline = F.binary_cross_entropy(clicks.mean().expand_as(clicks), clicks)
    if rank == 0:
        print(f"log loss on new impressions {loss:.4f}; the mean click rate gives {baseline:.4f}")
    if sharded:
        dist.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
