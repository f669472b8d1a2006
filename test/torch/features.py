"""A small model's features, as a collection and as PyTorch's own modules with the same rows."""

import torch
import torch.nn.functional as F
from torch import nn
from twins import ROWS, all_ids, raw, skewed

import mshadow_kv as kv

PADDING = 0
# Each table's width, features, mode and padding row.
TABLES = {
    "user": (4, ["user"], "sum", None),
    "item": (6, ["item", "history"], "mean", PADDING),
    "tag": (1, ["tags"], "sum", None),
}
NAMES = [name for _, features, *_ in TABLES.values() for name in features]


def configs(**options):
    return [
        kv.TableConfig(
            name,
            dim,
            features=features,
            mode=mode,
            padding_idx=None if padding is None else int(raw(torch.tensor(padding))),
            **{"seed": dim, **options},
        )
        for name, (dim, features, mode, padding) in TABLES.items()
    ]


def draw(device, samples, longest=4):
    """Each feature's rows and lengths, in some order."""
    drawn = {}
    for place in torch.randperm(len(NAMES)).tolist():
        lengths = torch.randint(longest + 1, (samples,))
        drawn[NAMES[place]] = skewed("cpu", int(lengths.sum())).to(device), lengths.to(device)
    return drawn


def jagged(drawn, **given):
    rows, lengths = (torch.cat(parts) for parts in zip(*drawn.values(), strict=True))
    return kv.JaggedBatch(keys=list(drawn), values=raw(rows), lengths=lengths, **given)


class Plain(nn.Module):
    """It puts its first rows into `collection`."""

    def __init__(self, collection):
        super().__init__()
        device = collection.anchor.device
        self.rows = nn.ParameterDict(
            {name: torch.randn(ROWS, dim, device=device) for name, (dim, *_) in TABLES.items()}
        )
        for name, rows in self.rows.items():
            collection.tables[name].insert(all_ids(device), rows.detach())

    def forward(self, drawn, weights=None):
        """Each feature's pooled rows, and its rows one by one."""
        pooled, each = {}, {}
        for table, (dim, features, mode, padding) in TABLES.items():
            for name in features:
                rows, lengths = drawn[name]
                counts = (rows != (-1 if padding is None else padding)).float()
                each[name] = F.embedding(rows, self.rows[table]) * counts[:, None]
                terms = each[name] if weights is None else each[name] * weights[name][:, None]
                bags = torch.repeat_interleave(lengths)
                pooled[name] = terms.new_zeros(len(lengths), dim).index_add(0, bags, terms)
                if mode == "mean":
                    sizes = counts.new_zeros(len(lengths)).index_add(0, bags, counts)
                    pooled[name] = pooled[name] / sizes.clamp(min=1)[:, None]
        return pooled, each

    def assert_rows_of(self, collection):
        for name, rows in self.rows.items():
            ours = collection.tables[name].find(all_ids(rows.device))
            torch.testing.assert_close(ours, rows.detach(), rtol=1e-4, atol=1e-4)
