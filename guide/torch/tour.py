"""The manual's examples of the package."""

import tempfile

import torch
from torch import nn

import mshadow_kv as kv

device = "cuda" if torch.cuda.is_available() else "cpu"
ids, target = torch.tensor([[7, -1], [2**62, 7]], device=device), torch.ones(2, 1, device=device)

model = nn.Sequential(
    kv.DynamicEmbeddingBag(64, mode="sum", max_size=1 << 20, eviction="lru"),
    nn.Linear(64, 1),
).to(device)
optimizers = kv.optim.Adagrad(model, lr=0.05), torch.optim.Adam(model.parameters())

model.zero_grad()
nn.functional.mse_loss(model(ids), target).backward()  # ids: any int64
for optimizer in optimizers:
    optimizer.step()

table = kv.HashTable(4, device=device)
table.accumulate(ids, torch.ones(2, 2, 4, device=device))
print(len(table), table.find(ids)[0, 0].tolist())  # 3 [2.0, 2.0, 2.0, 2.0]

with tempfile.TemporaryDirectory() as folder:
    table.save(f"{folder}/counts.safetensors")
    table.load(f"{folder}/counts.safetensors")

tables = [
    kv.TableConfig("user", 64, features=["user_id"], admit_after=2),
    kv.TableConfig("item", 128, features=["item_id", "history"], mode="mean", lr_scale=0.5),
]
bags = kv.DynamicEmbeddingBagCollection(tables, device=device)
fused = kv.optim.RowWiseAdagrad(bags, lr=0.05, in_backward=True)

batch = kv.JaggedBatch(
    keys=["history", "user_id", "item_id"],
    values=torch.tensor([7, 2**62, -5, 1, 2, 7, 8]),
    lengths=torch.tensor([3, 0, 1, 1, 1, 1]),  # two samples
).to(device)
out = bags(batch)
print(out.keys(), out.length_per_key())  # ['user_id', 'item_id', 'history'] [64, 128, 128]
print(list(out.values().shape), list(out["history"].shape))  # [2, 320] [2, 128]
out.values().sum().backward()  # This updates the rows.

known_ids, trained = torch.tensor([7, 8], device=device), torch.ones(2, 128, device=device)
bags.tables["item"].insert(known_ids, trained)
