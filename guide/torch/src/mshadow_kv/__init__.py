"""Embeddings keyed by raw 64-bit ids, hash tables and sorts for PyTorch."""

from . import optim
from ._native import Error, __version__, has_cuda
from .clip import clip_grad_norm_, clip_grad_value_
from .collection import DynamicEmbeddingBagCollection, DynamicEmbeddingCollection, TableConfig
from .ids import hash_ids
from .jagged import JaggedBatch, JaggedRows, PooledRows
from .modules import DynamicEmbedding, DynamicEmbeddingBag
from .ops import (
    add_take_grad,
    argsort,
    reduce_by_key,
    segmented_sort,
    sort_by_key,
    synchronize,
    topk,
    unique,
    vectorized_sort,
)
from .options import Initializer, TableOptions
from .serving import Publication, Publisher, for_serving, refresh
from .serving_table import ServingTable
from .sharded import (
    ShardedDynamicEmbedding,
    ShardedDynamicEmbeddingBag,
    ShardedDynamicEmbeddingBagCollection,
    ShardedDynamicEmbeddingCollection,
)
from .state_dict import gather_state_dict
from .table import HashTable, TableStats

__all__ = [
    "DynamicEmbedding",
    "DynamicEmbeddingBag",
    "DynamicEmbeddingBagCollection",
    "DynamicEmbeddingCollection",
    "Error",
    "HashTable",
    "Initializer",
    "JaggedBatch",
    "JaggedRows",
    "PooledRows",
    "Publication",
    "Publisher",
    "ServingTable",
    "ShardedDynamicEmbedding",
    "ShardedDynamicEmbeddingBag",
    "ShardedDynamicEmbeddingBagCollection",
    "ShardedDynamicEmbeddingCollection",
    "TableConfig",
    "TableOptions",
    "TableStats",
    "__version__",
    "add_take_grad",
    "argsort",
    "clip_grad_norm_",
    "clip_grad_value_",
    "for_serving",
    "gather_state_dict",
    "has_cuda",
    "hash_ids",
    "optim",
    "reduce_by_key",
    "refresh",
    "segmented_sort",
    "sort_by_key",
    "synchronize",
    "topk",
    "unique",
    "vectorized_sort",
]
