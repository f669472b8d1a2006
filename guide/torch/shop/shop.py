"""A model, its data and its training loop, none of which knows how the rows are stored.

doc/tutorial_pytorch.md moves it from PyTorch's embeddings to ours.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

DIM, USERS, ITEMS, GENRES = 16, 2000, 500, 5


class Shop(nn.Module):
    def __init__(self, users: nn.Module, items: nn.Module) -> None:
        super().__init__()
        self.users, self.items, self.dense = users, items, nn.Linear(DIM, DIM)

    def taste(self, users: Tensor) -> Tensor:
        tastes: Tensor = self.dense(self.users(users))
        return tastes

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        return torch.linalg.vecdot(self.taste(users), self.items(items))  # type: ignore[no-any-return]


def genre(ids: Tensor) -> Tensor:
    """That of an item, or the one that a user likes. The model is not told."""
    return (ids >> 32) % GENRES


def visits(seed: int) -> tuple[Tensor, Tensor, Tensor]:
    """The raw ids of users and of the items that they saw, and whether they bought them."""
    everyone = torch.randint(2**62, (USERS + ITEMS,), generator=torch.Generator().manual_seed(0))
    random = torch.Generator().manual_seed(seed)
    users = everyone[torch.randint(USERS, (4096,), generator=random)]
    items = everyone[USERS + torch.randint(ITEMS, (4096,), generator=random)]
    chances = torch.where(genre(users) == genre(items), 0.9, 0.02)
    return users, items, torch.bernoulli(chances, generator=random)


def train(
    model: nn.Module, optimizer: torch.optim.Optimizer, rank: int = 0, workers: int = 1
) -> None:
    """Each worker takes its share of each batch."""
    for step in range(1, 151):
        users, items, bought = (each[rank::workers] for each in visits(step))
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(model(users, items), bought).backward()
        optimizer.step()

    users, items, bought = visits(1000)
    with torch.no_grad():
        loss = F.binary_cross_entropy_with_logits(model.eval()(users, items), bought)
    if rank == 0:
        print(f"log loss on new visits: {loss:.3f}")
