"""Conversion between packed rows, used for matmuls, and padded batches, used for attention."""

from typing import NamedTuple

import torch
from torch import Tensor


class PackingIndex(NamedTuple):
    """Maps packed rows to a padded (batch_size, max_length) layout. Without indices, the mapping is a reshape."""

    sentences: int
    padded_index: Tensor | None = None  # (rows,)
    packed_index: Tensor | None = None  # (batch_size * max_length,); an arbitrary row at padding

    @classmethod
    def from_mask(cls, mask: Tensor) -> "PackingIndex":
        """Index the True entries of `mask` (batch_size, max_length). On CUDA, padding is kept for static shapes."""
        if mask.is_cuda or mask.all() or not mask.any():
            return cls(len(mask))
        flat_mask = mask.flatten()
        return cls(len(mask), flat_mask.nonzero().squeeze(1), (flat_mask.cumsum(0) - 1).clamp_(min=0))

    def taken(self) -> Tensor:
        """Return the (batch_size, max_length) mask, False at padding."""
        assert self.padded_index is not None and self.packed_index is not None
        padded_indices = torch.arange(len(self.packed_index), device=self.packed_index.device)
        return (self.padded_index[self.packed_index] == padded_indices).view(self.sentences, -1)

    def unpack(self, rows: Tensor) -> Tensor:
        """(rows, size) -> (batch_size, max_length, size). Padding positions contain copies of other rows."""
        padded = rows if self.packed_index is None else rows.index_select(0, self.packed_index)
        return padded.reshape(self.sentences, -1, rows.shape[1])

    def pack(self, padded: Tensor) -> Tensor:
        """(batch_size, max_length, ...) -> (rows, ...)"""
        flattened = torch.flatten(padded, 0, 1)
        return flattened if self.padded_index is None else flattened.index_select(0, self.padded_index)
