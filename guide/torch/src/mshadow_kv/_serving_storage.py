"""The C++ table behind a `ServingTable`, and the two tensors that can stand for it in a graph: a
handle within this process, and an image of its rows in any other. doc/torch_serving.md has the
format of an image."""

import secrets
import threading
import weakref
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from . import _native

ROW_TYPES = ("int8", "int4", "float16", "bfloat16", "float32")

_MAGIC, _VERSION = int.from_bytes(b"mshdw_kv", "little"), 1
_HEADER_BYTES = 48
# Bounds the device's memory for rows that come from the host.
_ROWS_AT_A_TIME = 1 << 18


def row_type_of(rows: str) -> int:
    if rows not in ROW_TYPES:
        raise ValueError(f"rows must be one of {ROW_TYPES}, not {rows!r}")
    return ROW_TYPES.index(rows)


class Contents(NamedTuple):
    """A table's keys and their stored bytes, on the CPU."""

    name: str
    rows: str
    dim: int
    keys: Tensor
    stored: Tensor

    def image(self) -> Tensor:
        name = list(self.name.encode())
        fields = [_MAGIC, _VERSION, row_type_of(self.rows), self.dim, len(self.keys), len(name)]
        parts = self.keys.new_tensor(fields), self.keys, self.stored, self.stored.new_tensor(name)
        return torch.cat([part.reshape(-1).view(torch.uint8) for part in parts if part.numel()])

    @classmethod
    def of(cls, image: Tensor) -> "Contents":
        if not is_image(image):
            raise ValueError("it is not the image of a serving table")
        image = image.cpu()
        _, version, row_type, dim, count, letters = _words(image[:_HEADER_BYTES]).tolist()
        if version > _VERSION:
            raise ValueError(f"its format version {version} is newer than this package's")
        width = _native.row_bytes(row_type, dim) if 0 <= row_type < len(ROW_TYPES) else -1
        sizes = [_HEADER_BYTES, 8 * count, count * width, letters]
        if min(*sizes, width) < 0 or sum(sizes) != len(image):
            raise ValueError("the image of a serving table is damaged: its size is wrong")
        _, keys, stored, name = image.split(sizes)
        text = bytes(name.tolist()).decode()
        return cls(text, ROW_TYPES[row_type], dim, _words(keys), stored.view(count, width))


def is_image(item: object) -> bool:
    if not isinstance(item, Tensor) or item.dtype != torch.uint8 or item.dim() != 1:
        return False
    return len(item) >= _HEADER_BYTES and int(_words(item[:8])) == _MAGIC


def _words(data: Tensor) -> Tensor:
    """A copy, as a loader may have put the bytes at any address."""
    words = torch.empty(len(data) // 8, dtype=torch.int64, device="cpu")
    words.view(torch.uint8).copy_(data)
    return words


class ServingStorage:
    """`name` is the one under which its rows are published. A move or a load makes another C++
    table, which is filled beside the old one."""

    replacements = 0
    """Of any storage's C++ table, so that a group need look at just one number."""

    by_number: "weakref.WeakValueDictionary[int, ServingStorage]" = weakref.WeakValueDictionary()
    _by_image = WeakIdKeyDictionary()
    _opening = threading.Lock()

    def __init__(self, like: Tensor, dim: int, rows: str, name: str = "") -> None:
        if like.dtype not in (torch.float32, torch.float16, torch.bfloat16):
            raise TypeError(f"dtype must be float32, float16 or bfloat16, not {like.dtype}")
        self.native: Any = _native.ServingTable(like, dim, row_type_of(rows))
        self.like, self.dim, self.rows, self.name = like, dim, rows, name
        self.device, self.dtype = like.device, like.dtype
        self.groups: dict[object, Any] = {}  # Those of graphs in which this is the first table.
        self.number = secrets.randbits(63)
        self.by_number[self.number] = self
        self.handle = torch.tensor([self.number], device="cpu")

    @classmethod
    def of(cls, reference: Tensor, device: torch.device | None = None) -> "ServingStorage":
        """That of a handle, or one on `device` that lives for as long as this image does."""
        if reference.dtype == torch.int64:
            if (live := cls.by_number.get(int(reference))) is None:
                raise RuntimeError("this graph was traced from a serving table that is gone")
            return live
        with cls._opening:
            storage: ServingStorage | None = cls._by_image.get(reference.untyped_storage())
            if storage is None:
                storage = cls.holding(
                    Contents.of(reference), torch.empty(0, device=device or "cpu")
                )
                cls._by_image[reference.untyped_storage()] = storage
            if device is not None and device != storage.device:
                storage.move(storage.like.to(device))
        return storage

    @classmethod
    def holding(cls, contents: Contents, like: Tensor) -> "ServingStorage":
        storage = cls(like, contents.dim, contents.rows, contents.name)
        storage.add(contents)
        return storage

    def add(self, contents: Contents) -> None:
        self.native.reserve(self.native.stats()[0] + len(contents.keys))
        parts = contents.keys.split(_ROWS_AT_A_TIME), contents.stored.split(_ROWS_AT_A_TIME)
        for keys, stored in zip(*parts, strict=True):
            self.native.insert(keys.to(self.device), stored.to(self.device), True)

    def contents(self) -> Contents:
        keys, stored = self.export()
        return Contents(self.name, self.rows, self.dim, keys.cpu(), stored.cpu())

    def export(self) -> tuple[Tensor, Tensor]:
        """With room for the whole capacity, as a refresh may be adding keys."""
        room, width = self.native.stats()[1], _native.row_bytes(row_type_of(self.rows), self.dim)
        keys = self.like.new_empty(room, dtype=torch.int64)
        stored = self.like.new_empty(room, width, dtype=torch.uint8)
        count = self.native.export(keys, stored)
        return keys[:count], stored[:count]

    def move(self, like: Tensor) -> None:
        if like.device != self.device:
            self._adopt(self.holding(self.contents(), like).native, like)
        elif like.dtype != self.dtype:
            self._adopt(self.native, ServingStorage(like, self.dim, self.rows).like)

    def load(self, image: Tensor) -> None:
        given = Contents.of(image)
        if (given.dim, given.rows) != (self.dim, self.rows):
            raise ValueError(
                f"its rows are {given.dim} {given.rows} elements, and the table's "
                f"{self.dim} {self.rows}"
            )
        self._adopt(self.holding(given, self.like).native, self.like)

    def _adopt(self, native: Any, like: Tensor) -> None:
        self.native, self.like, self.device, self.dtype = native, like, like.device, like.dtype
        ServingStorage.replacements += 1
