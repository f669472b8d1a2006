"""The manual's examples of the package."""
# mypy: disable-error-code="attr-defined, union-attr"

import tempfile

import torch
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

import mshadow_kv as kv

device = "cuda" if torch.cuda.is_available() else "cpu"
ids, target = torch.tensor([[7, -1], [2**62, 7]], device=device), torch.ones(2, 1, device=device)

items = kv.DynamicEmbeddingBag(64, mode="sum", max_size=1 << 20, eviction="lru")
model = nn.Sequential(items, nn.Linear(64, 1)).to(device)
optimizer = kv.optim.Combined(kv.optim.Adagrad(model, 0.05), torch.optim.Adam(model.parameters()))

optimizer.zero_grad()
nn.functional.mse_loss(model(ids), target).backward()  # ids: any int64
kv.clip_grad_norm_(model, 1.0)
optimizer.step()

keys, rows = items.table.items()
frozen = kv.DynamicEmbedding.from_pretrained(keys, rows, freeze=True)
history = kv.DynamicEmbeddingBag(64, device=device)
history.table = frozen.table  # The two are now tied, as by a shared weight.

with tempfile.TemporaryDirectory() as folder:
    torch.save(model.state_dict(), f"{folder}/model.pt")
    model.load_state_dict(torch.load(f"{folder}/model.pt"))

    weights, settings = get_state_dict(model, optimizer)
    dcp.save({"model": weights, "optimizer": settings}, checkpoint_id=folder)

    weights, settings = get_state_dict(model, optimizer)
    dcp.load({"model": weights, "optimizer": settings}, checkpoint_id=folder)
    set_state_dict(model, optimizer, model_state_dict=weights, optim_state_dict=settings)

    saving = items.save(f"{folder}/rows.safetensors", background=True)
    model(ids).sum().backward()  # Nothing from here on is in the file.
    saving.result()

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
bags.tables["item"].insert(known_ids, trained, admit=True)


class Shop(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.users, self.items = kv.DynamicEmbedding(16), kv.DynamicEmbedding(16)

    def forward(self, users: torch.Tensor, items: torch.Tensor) -> torch.Tensor:
        scores: torch.Tensor = (self.users(users) * self.items(items)).sum(-1)
        return scores


shop, users = Shop().to(device), torch.arange(1000, device=device)
shop(users, users)
with tempfile.TemporaryDirectory() as folder:
    publisher = kv.Publisher(shop, folder, rows="int8")
    publisher.publish()  # between steps: all rows at first, then what changed or went

    served = kv.for_serving(shop, rows="int8")  # in any process
    kv.refresh(served, folder)  # now and then, while other threads query
    keys, scores = served.items.table.nearest(served.users(users[:2]), k=100)

    program = torch.export.export(served, (users[:2], users[2:4]))
    torch.export.save(program, f"{folder}/shop.pt2")
    loaded = torch.export.load(f"{folder}/shop.pt2").module()  # after `import mshadow_kv`
    kv.refresh(loaded, folder)
print(list(keys.shape), list(loaded(users[:2], users[2:4]).shape))  # [2, 100] [2]
