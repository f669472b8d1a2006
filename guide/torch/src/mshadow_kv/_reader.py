"""One module's way to its tables: the one forward pass, and the one backward pass."""

import secrets
import warnings
import weakref

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from ._gradients import Gradient, is_capturing
from ._group import Batch, Group, Lookup
from ._trainable import Trainable


class Reader:
    """Operators take only tensors and numbers, so it has a handle. That is a tensor, as the
    compiler would make other code for each number; and random, so that no other process has it."""

    _all: "weakref.WeakValueDictionary[int, Reader]" = weakref.WeakValueDictionary()

    def __init__(self, trainable: Trainable, group: Group) -> None:
        self.trainable, self.group = trainable, group
        number = secrets.randbits(63)
        self._all[number] = self
        self.handle = torch.tensor([number], device="cpu")
        self._original: tuple[weakref.ref[Trainable], int, int] | None = None
        self._checked_workers = self._checked_rows = False

    @classmethod
    def by_handle(cls, handle: Tensor) -> "Reader":
        if (reader := cls._all.get(int(handle))) is None:
            raise RuntimeError("this graph was traced from a dynamic embedding that is gone")
        return reader

    def read(self, batch: Batch, training: bool) -> tuple[Tensor, Lookup]:
        return self.group.read(batch, self.begin(training))

    def begin(self, training: bool) -> bool:
        """Precedes a forward pass, and says whether that adds and counts its ids."""
        trainable = self.trainable
        trainable.begin_forward()
        if self._original is not None:
            self.check_copy()
        # Within a backward pass, activation checkpointing is repeating a lookup.
        if not training or torch._C._current_graph_task_id() != -1:
            return False
        if not trainable.anchor.requires_grad:
            self._check_rows()
            return False
        if not self._checked_workers and torch.distributed.is_initialized():
            self._check_workers()
        return True

    def backward(
        self, gradient: Gradient, of_rows: bool, of_weights: bool, borrow: bool
    ) -> tuple[Tensor | None, Tensor | None]:
        """Takes the gradient `of_rows`. Returns the anchor's, if anyone would see it, and that
        `of_weights`."""
        lookup, grad, *_ = gradient
        weight_grad = self.group.weight_grad(lookup, grad) if of_weights else None
        is_unseen = not of_rows or (
            self.trainable.receive(gradient, borrow) and not self.trainable.anchor._backward_hooks
        )
        return None if is_unseen else grad.new_empty(0), weight_grad

    def mark_as_copy_of(self, original: Trainable) -> None:
        self._original = weakref.ref(original), original.passes, self.trainable.anchor._version

    def check_copy(self) -> None:
        """A copy that is never trained, and whose parameters are written as its original trains."""
        if self._original is None:
            return
        source, passes, version = self._original
        original = source()
        if self.trainable.passes > 0:
            self._original = None
        elif self.trainable.anchor._version > version and not (
            original is not None and original.passes == passes
        ):
            self._original = None
            warnings.warn(
                "averaging a model's parameters leaves a dynamic embedding's rows as they were "
                "copied: give the copy the trained ones, with copy.table = original.table or "
                "load_state_dict()",
                stacklevel=2,
            )

    def _check_rows(self) -> None:
        if self._checked_rows or is_capturing(self.group.like):
            return
        self._checked_rows = True
        empty = not any(storage.native.stats()[0] for storage in self.group.storages)
        if empty and self.trainable.workers.shard[1] == 1:
            warnings.warn(
                "a frozen dynamic embedding adds no rows, and this one has none, so it reads "
                "zeros: fill it first, or leave requires_grad on",
                stacklevel=2,
            )

    def _check_workers(self) -> None:
        anchor, parallel = self.trainable.anchor, DistributedDataParallel._active_ddp_module
        if hasattr(anchor, "_fsdp_flattened"):
            self._checked_workers = True
            warnings.warn(
                "FullyShardedDataParallel hides zero_grad() and clipping from a dynamic embedding: "
                "name it among the ignored_states, or use fully_shard",
                stacklevel=2,
            )
            return
        if hasattr(anchor, "device_mesh"):
            replicas = anchor.device_mesh.size()
        elif parallel is not None:
            is_wrapped = any(each is anchor for each in parallel._module_parameters)
            replicas = parallel.process_group.size() if is_wrapped else 1
        else:
            return
        self._checked_workers = True
        if replicas > self.trainable.workers.shard[1]:
            warnings.warn(
                "each worker trains its own rows of a dynamic embedding, which nothing keeps in "
                "step: use its Sharded twin, over all the workers",
                stacklevel=2,
            )
