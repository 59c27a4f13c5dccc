"""The decoder's attention over encoded words, syntax nodes and columns."""

from typing import NamedTuple

import torch
from torch import Tensor

from treewright.models.modules.layers import tanh
from treewright.models.tensors.packing import PackingIndex


class AttentionMemory(NamedTuple):
    """Attention keys and values of an encoded batch. The groups are concatenated, and each has its own softmax."""

    keys: Tensor  # (batch_size, items, size)
    values: Tensor  # (batch_size, items, size); projected by the group's block of W_c, and zero at padding
    padding: Tensor  # (batch_size, 1, items); LOG_ZERO at padding
    group_sizes: tuple[int, ...]

    def select(self, batch_indices: Tensor | slice) -> "AttentionMemory":
        return AttentionMemory(
            self.keys[batch_indices], self.values[batch_indices], self.padding[batch_indices], self.group_sizes
        )


def apply_attention(
    hidden: Tensor, weight: Tensor, memory: AttentionMemory | None, packing: PackingIndex
) -> tuple[Tensor, Tensor | None]:
    """Compute the attentional vectors tanh(W_c [contexts : hidden]) for `hidden` (rows, size).

    Returns:
        The vectors (rows, size), and the attention weights (batch_size, max_length, items) if `memory` is not None.
    """
    if memory is None:
        return tanh(torch.mm(hidden, weight)), None
    scores = torch.baddbmm(memory.padding, packing.unpack(hidden), memory.keys.mT)
    if len(memory.group_sizes) == 1:
        attention = scores.softmax(2)
    else:
        attention = torch.cat(
            [group_scores.softmax(2) for group_scores in scores.split_with_sizes(memory.group_sizes, 2)], 2
        )
    context = packing.pack(torch.bmm(attention, memory.values))
    return tanh(torch.addmm(context, hidden, weight)), attention
