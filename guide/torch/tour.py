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
