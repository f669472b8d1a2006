"""The shop on raw ids."""

import torch
from shop import DIM, Shop, train

import mshadow_kv as kv

torch.manual_seed(0)
small = kv.Initializer.normal(0, 0.1)
model = Shop(
    users=kv.DynamicEmbedding(DIM, initializer=small),
    items=kv.DynamicEmbedding(DIM, initializer=small),
)
optimizer = kv.optim.Combined(
    kv.optim.Adam(model, lr=0.02), torch.optim.Adam(model.parameters(), lr=0.02)
)
train(model, optimizer)
