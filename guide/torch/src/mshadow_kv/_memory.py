"""PyTorch's allocators, as the extension calls them."""

from collections.abc import Callable

import torch


class Allocator:
    """Memory for one CUDA stream or, where `gpu` is -1, for the host."""

    def __init__(self, gpu: int, stream: int) -> None:
        self._gpu, self._stream = gpu, stream
        self._blocks: dict[int, torch.UntypedStorage] = {}
        # Bound now, as a table may outlive the modules when Python exits.
        self.free: Callable[[int], object] = (
            self._blocks.pop if gpu < 0 else torch.cuda.caching_allocator_delete
        )

    def allocate(self, size: int) -> int:
        if self._gpu >= 0:
            return int(torch.cuda.caching_allocator_alloc(size, self._gpu, self._stream))
        block = torch.empty(size, dtype=torch.uint8, device="cpu").untyped_storage()
        self._blocks[block.data_ptr()] = block
        return block.data_ptr()
