"""The shop with its rows split among the workers of torchrun. It publishes them to a folder."""

import sys

import torch
import torch.distributed as dist
from shop import DIM, Shop, train

import mshadow_kv as kv

folder = sys.argv[1]
dist.init_process_group("gloo")
torch.manual_seed(0)
small = kv.Initializer.normal(0, 0.1)
users = kv.ShardedDynamicEmbedding(DIM, initializer=small)
model = Shop(users, items=kv.ShardedDynamicEmbedding(DIM, initializer=small))
optimizer = kv.optim.Combined(
    kv.optim.Adam(model, lr=0.02), torch.optim.Adam(model.parameters(), lr=0.02)
)
parallel = torch.nn.parallel.DistributedDataParallel(model)
train(parallel, optimizer, dist.get_rank(), dist.get_world_size())

publisher = kv.Publisher(model, folder, rows="int8")
publisher.publish()
if dist.get_rank() == 0:
    torch.save(model.dense.state_dict(), f"{folder}/dense.pt")
    print(f"worker 0 holds {len(users.table)} users")
dist.barrier()  # Gloo's threads must have let go of every tensor when Python exits.
dist.destroy_process_group()
