"""A first program: one step of training on raw ids."""

import torch

import mshadow_kv as kv

users = kv.DynamicEmbedding(16, max_size=1_000_000, eviction="lru")
optimizer = kv.optim.Adagrad(users, lr=0.05)
users(torch.tensor([7, -1, 2**62, 7])).square().sum().backward()  # any 64-bit ids
optimizer.step()
print(len(users.table))  # 3
