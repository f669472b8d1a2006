"""Every dtype as one that the extension is built for, since each more would slow its build."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

_SIGNED = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_UNSIGNED = (torch.uint8, torch.uint16, torch.uint32, torch.uint64)


def _bits(tensor: Tensor) -> Tensor:
    return tensor.view(_SIGNED[tensor.element_size()])


def _sign_bit(tensor: Tensor) -> int:
    return torch.iinfo(_SIGNED[tensor.element_size()]).min


def as_keys(keys: Tensor) -> Tensor:
    """Keys in the same order. Unsigned ones are signed, with their top bit flipped."""
    if keys.dtype in _UNSIGNED:
        return _bits(keys) ^ _sign_bit(keys)
    return _bits(keys) if keys.dtype == torch.bool else keys


@contextmanager
def as_keys_in_place(keys: Tensor) -> Iterator[Tensor]:
    if keys.dtype not in _UNSIGNED:
        yield as_keys(keys)
        return
    signed = _bits(keys).bitwise_xor_(_sign_bit(keys))
    try:
        yield signed
    finally:
        signed.bitwise_xor_(_sign_bit(keys))


def as_segments(ids: Tensor) -> Tensor:
    """`as_keys` of 4 or 8 bytes."""
    keys = as_keys(ids)
    return keys.int() if keys.dtype in (torch.int8, torch.int16) else keys


@contextmanager
def as_segments_in_place(ids: Tensor) -> Iterator[Tensor]:
    with as_keys_in_place(ids) as keys, _widened(keys) as wide:
        yield wide


@contextmanager
def as_values_in_place(values: Tensor | None) -> Iterator[Tensor | None]:
    """The bits of values that are only moved."""
    if values is None or values.dtype in (torch.float32, torch.float64):
        yield values
        return
    if values.is_complex():
        raise TypeError(f"values must be real numbers, not {values.dtype}")
    if values.grad_fn is not None:
        raise ValueError("values is written in place, which autograd cannot follow; detach it")
    with _widened(_bits(values)) as wide:
        yield wide


@contextmanager
def _widened(items: Tensor) -> Iterator[Tensor]:
    wide = items.int() if items.dtype in (torch.int8, torch.int16) else items
    yield wide
    if wide is not items:
        items.copy_(wide)
