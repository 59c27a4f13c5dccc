"""Variable-length lists stored as flat arrays, so that a batch is gathered without a Python loop."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

IntArray = NDArray[np.int64]


class Ragged:
    def __init__(self, values: NDArray[Any], lengths: NDArray[Any]) -> None:
        self.values = values
        self.lengths: IntArray = lengths.astype(np.int64)
        self.starts: IntArray = np.cumsum(self.lengths) - self.lengths

    @classmethod
    def from_lists(cls, lists: Sequence[Sequence[int]]) -> "Ragged":
        return cls(to_int_array(chain.from_iterable(lists)), to_int_array(map(len, lists)))

    def locate(self, list_indices: IntArray) -> tuple[IntArray, IntArray, IntArray]:
        """For each value of the selected lists, return its batch index, list position and index in `values`."""
        lengths = self.lengths[list_indices]
        batch_indices = np.repeat(np.arange(len(list_indices)), lengths)
        positions = np.arange(len(batch_indices)) - (np.cumsum(lengths) - lengths)[batch_indices]
        return batch_indices, positions, self.starts[list_indices][batch_indices] + positions

    def padded(self, list_indices: IntArray, bucket: bool = False) -> IntArray:
        """Return the selected lists as (len(list_indices), max(1, max_length), ...), padded with -1."""
        # Fast path: for one sentence, call overhead dominates.
        if len(list_indices) == 1 and not bucket and (length := self.lengths[list_indices[0]]):
            return self.values[None, self.starts[list_indices[0]] :][:, :length].astype(np.int64)
        batch_indices, positions, value_indices = self.locate(list_indices)
        width = compute_padded_size(int(self.lengths[list_indices].max(initial=1)), bucket)
        padded = np.full((len(list_indices), width, *self.values.shape[1:]), -1, np.int64)
        padded[batch_indices, positions] = self.values[value_indices]
        return padded


def to_int_array(values: Iterable[int]) -> IntArray:
    return np.fromiter(values, np.int64)


def compute_padded_size(size: int, bucket: bool) -> int:
    """With `bucket`, round `size` up to 8, 16, 24, 32, 48, 64, 96...: one CUDA graph is captured per shape."""
    if not bucket:
        return size
    multiple = max(8, 1 << max(0, (size - 1).bit_length() - 2))
    return -(-size // multiple) * multiple


def compute_group_ranks(groups: IntArray) -> IntArray:
    """Return each item's index within its group, for sorted `groups`: [3, 3, 5, 5, 5] -> [0, 1, 0, 1, 2]."""
    return np.arange(len(groups)) - groups.searchsorted(groups)
