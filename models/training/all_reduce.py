"""Shared-memory gradient all-reduce for workers on one machine, which is faster than gloo's sockets."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import compress
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, distributed

SHARED_MEMORY_DIRECTORY = "/dev/shm"


class SharedMemoryAllReduce:
    def __init__(self, parameters: Sequence[Tensor], memory: Tensor) -> None:
        """`memory` is (workers + 1, parameter count + element count): one row per worker and one for the sums."""
        self.parameters, self.rank = parameters, distributed.get_rank()
        flags, *buffers = memory.split_with_sizes(
            [len(parameters), *(parameter.numel() for parameter in parameters)], 1
        )
        self.has_gradient = flags[:-1].numpy()  # (workers, parameters)
        self.local_gradients = [
            buffer[self.rank].view_as(parameter) for buffer, parameter in zip(buffers, parameters, strict=True)
        ]
        self.summed_gradients = [
            buffer[-1].view_as(parameter) for buffer, parameter in zip(buffers, parameters, strict=True)
        ]
        self.local_shards = [buffer.tensor_split(len(self.has_gradient), 1)[self.rank].unbind() for buffer in buffers]

    @classmethod
    def among_workers(cls, parameters: Sequence[Tensor]) -> Self | None:
        """Collective call. Returns None on all workers if any is on another machine or shared memory is full."""
        shape = (distributed.get_world_size() + 1, sum(1 + parameter.numel() for parameter in parameters))
        name, memory = None, None
        with ExitStack() as stack:  # the file is unlinked once all workers map it, so a crash leaks nothing
            if distributed.get_rank() == 0 and hasattr(os, "posix_fallocate"):
                with suppress(OSError):
                    file = stack.enter_context(
                        tempfile.NamedTemporaryFile(prefix="treewright-", dir=SHARED_MEMORY_DIRECTORY)
                    )
                    # Preallocate: writing to a mapping on a full filesystem kills the process.
                    os.posix_fallocate(file.fileno(), 0, 4 * shape[0] * shape[1])
                    name = file.name
            if name := _all_gather(name)[0]:
                with suppress(OSError):
                    memory = torch.from_numpy(np.memmap(name, np.float32, "r+", shape=shape))
            is_mapped_by_all = all(_all_gather(memory is not None))
        return cls(parameters, memory) if is_mapped_by_all and memory is not None else None

    def sum_gradients(self) -> None:
        """All-reduce the gradients. Each worker sums one shard, so the results are bitwise identical.

        A gradient that is None on all workers stays None.
        """
        self.has_gradient[self.rank] = [parameter.grad is not None for parameter in self.parameters]
        for parameter, buffer in zip(self.parameters, self.local_gradients, strict=True):
            if parameter.grad is not None:
                buffer.copy_(parameter.grad)
        distributed.barrier()
        used_indices = np.flatnonzero(self.has_gradient.any(0)).tolist()
        for index in used_indices:
            *rows, total = self.local_shards[index]
            first, *others = compress(rows, self.has_gradient[:, index])
            total.copy_(first)
            for other in others:
                total += other
        distributed.barrier()
        for index in used_indices:
            parameter = self.parameters[index]
            # Copied because the optimizer modifies the gradient in place.
            parameter.grad = torch.empty_like(parameter).copy_(self.summed_gradients[index])


def _all_gather(value: object) -> list[Any]:
    values = [None] * distributed.get_world_size()
    distributed.all_gather_object(values, value)
    return values
