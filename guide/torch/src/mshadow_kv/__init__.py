"""Embeddings keyed by raw 64-bit ids, hash tables and sorts for PyTorch."""

from . import optim
from ._native import Error, has_cuda
from .modules import DynamicEmbedding, DynamicEmbeddingBag
from .ops import (
    add_take_grad,
    argsort,
    reduce_by_key,
    segmented_sort,
    sort_by_key,
    synchronize,
    unique,
    vectorized_sort,
)
from .options import Initializer, TableOptions
from .sharded import ShardedDynamicEmbedding, ShardedDynamicEmbeddingBag
from .table import HashTable, TableStats

__all__ = [
    "DynamicEmbedding",
    "DynamicEmbeddingBag",
    "Error",
    "HashTable",
    "Initializer",
    "ShardedDynamicEmbedding",
    "ShardedDynamicEmbeddingBag",
    "TableOptions",
    "TableStats",
    "add_take_grad",
    "argsort",
    "has_cuda",
    "optim",
    "reduce_by_key",
    "segmented_sort",
    "sort_by_key",
    "synchronize",
    "unique",
    "vectorized_sort",
]
