"""The shop on PyTorch's own embeddings, whose ids must be reduced to row numbers."""

import torch
from shop import DIM, ITEMS, USERS, Shop, train
from torch import Tensor, nn


class Hashed(nn.Embedding):
    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=0.1)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input % self.num_embeddings)


torch.manual_seed(0)
model = Shop(users=Hashed(2 * USERS, DIM), items=Hashed(2 * ITEMS, DIM))
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
train(model, optimizer)
