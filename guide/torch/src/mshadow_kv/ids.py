"""Ids from texts."""

import hashlib
from collections.abc import Iterable

import torch
from torch import Tensor


def hash_ids(texts: Iterable[str | bytes]) -> Tensor:
    """An int64 id for each text, on the CPU. It is the text's BLAKE2b digest of 8 bytes (RFC 7693),
    read as a little-endian signed number, and never changes. A `str` is hashed as UTF-8."""
    if isinstance(texts, str | bytes):
        raise TypeError(f"texts must be a list of texts, not the one text {texts!r}")
    return torch.tensor([_hash(text) for text in texts], dtype=torch.int64, device="cpu")


def _hash(text: str | bytes) -> int:
    if not isinstance(text, str | bytes):
        raise TypeError(f"each text must be str or bytes, not {text!r}")
    digest = hashlib.blake2b(text.encode() if isinstance(text, str) else text, digest_size=8)
    return int.from_bytes(digest.digest(), "little", signed=True)
