"""A server, which has trained nothing, recommends from the folder that workers.py wrote."""
# mypy: disable-error-code="arg-type, operator, union-attr"

import sys

import torch
from shop import DIM, Shop, genre, visits

import mshadow_kv as kv

folder = sys.argv[1]
served = kv.for_serving(Shop(kv.DynamicEmbedding(DIM), kv.DynamicEmbedding(DIM)), rows="int8")
served.dense.load_state_dict(torch.load(f"{folder}/dense.pt"))
publication = kv.refresh(served, folder)
print(f"publication {publication.number} has {len(served.users.table)} users")

users = visits(2000)[0][:3]
best, scores = served.items.table.nearest(served.taste(users), k=5)
for liked, offered in zip(genre(users), genre(best), strict=True):
    print(f"a user who likes genre {liked} is offered genres {offered.tolist()}")
