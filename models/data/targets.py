"""Oracle steps as integers, and batches of them ordered by time step."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from treewright.models.automaton import Automaton
from treewright.models.tensors.packing import PackingIndex
from treewright.models.tensors.ragged import IntArray, Ragged, compute_group_ranks, compute_padded_size
from treewright.preprocessing.transitions.base import ActionKind


class TargetBatch(NamedTuple):
    """One row per oracle step. Steps with the same number of predecessors form a time step and are computed together.

    `previous` and `openers` index the state history: each sentence's initial state, followed by the rows.
    """

    time_step_sizes: tuple[int, ...]
    new_parent_counts: tuple[int, ...]  # per time step, the number of `openers` that it is the first to use
    seating: PackingIndex
    slots: Tensor  # (rows,)
    inputs: Tensor  # (rows,) input action id
    input_pointer_indices: Tensor  # (rows,) the input action's index in the flattened (batch_size, positions), or -1
    previous: Tensor | None  # (rows,); None if each time step continues the first rows of the previous one
    openers: Tensor  # (parent_count,) history rows of the states that opened a node
    parents: Tensor  # (rows,) index into `openers`
    gold: Tensor  # (rows,) gold action id, or -1 if the action can only be pointed at
    gold_pointer_mask: Tensor  # (rows, positions), True at correct pointer positions: the words, then the columns
    weights: Tensor  # (rows,) 0 for padding


@dataclass(frozen=True)
class TargetArrays:
    automaton: Automaton
    steps: Ragged  # action id per step; `unknown` for an out-of-vocabulary token and for a selection
    kinds: NDArray[Any]
    positions: NDArray[Any]  # -1 unless the step may point
    slots: NDArray[Any]
    parents: NDArray[Any]
    previous: NDArray[Any]
    levels: NDArray[Any]
    first_occurrences: Ragged  # per word of a sentence, the position of its first occurrence

    def batch(
        self,
        example_indices: IntArray,
        loss_weights: NDArray[Any],
        is_masked: NDArray[np.bool_],
        column_count: int,
        bucket: bool = False,
    ) -> TargetBatch:
        """Build a batch of targets.

        Args:
            example_indices: (batch_size,), sorted by descending number of steps.
            loss_weights: (batch_size,).
            is_masked: (batch_size, word_count), True for words that are replaced by the unknown word.
            column_count: Padded number of table columns.
            bucket: Whether to pad to bucketed sizes, for CUDA graphs.
        """
        automaton, (batch_size, word_count) = self.automaton, is_masked.shape
        batch_indices, step_indices, flat_indices = self.steps.locate(example_indices)
        first_steps = np.arange(len(flat_indices)) - step_indices
        kinds, positions, slots = (
            self.kinds[flat_indices],
            self.positions[flat_indices].astype(np.int64),
            self.slots[flat_indices],
        )

        # A token whose word is masked must be copied and is fed back as unknown, like an out-of-vocabulary word.
        is_copied = (kinds == ActionKind.TOKEN) & (positions >= 0)
        actions = np.where(
            is_copied & is_masked[batch_indices, positions * is_copied],
            automaton.unknown,
            self.steps.values[flat_indices],
        )
        can_generate = automaton.legal[automaton.choice_of[slots], actions] & (actions != automaton.unknown)
        gold = np.where(can_generate, actions, np.where(positions >= 0, -1, automaton.unknown))
        positions[kinds == ActionKind.COLUMN] += word_count
        canonical_positions = np.tile(np.arange(word_count + column_count), (len(flat_indices), 1))
        if is_copied.any():
            first_occurrences = self.first_occurrences.padded(example_indices, bucket)
            canonical_positions[is_copied, :word_count] = first_occurrences[batch_indices[is_copied]]
        gold_pointer_mask = (canonical_positions == positions[:, None]) & (positions >= 0)[:, None]

        previous = self.previous[flat_indices]
        is_start = (previous < 0) | automaton.restarts[slots]
        is_selection = kinds > ActionKind.TOKEN
        inputs = np.where(
            is_start, automaton.start, np.where(is_selection, automaton.pointed, actions)[first_steps + previous]
        )
        selections = np.where(is_selection, batch_indices * (word_count + column_count) + positions, -1)
        input_pointer_indices = np.where(is_start, -1, selections[first_steps + previous])

        rows, step_sizes = self._assign_rows(self.levels[flat_indices], batch_size, bucket)
        max_length = compute_padded_size(int(step_indices.max()) + 1, bucket)
        packed_index = np.zeros(batch_size * max_length, np.int64)
        packed_index[batch_indices * max_length + step_indices] = rows

        def scatter_to_rows(values: NDArray[Any], dtype: type = np.int64) -> Tensor:
            row_values: NDArray[Any] = np.zeros((sum(step_sizes), *values.shape[1:]), dtype)
            row_values[rows] = values
            return torch.from_numpy(row_values)

        def get_history_rows(steps: NDArray[Any]) -> IntArray:
            return np.where(steps < 0, batch_indices, batch_size + rows[first_steps + steps])

        parents, step_starts = get_history_rows(self.parents[flat_indices]), np.cumsum([batch_size, *step_sizes[:-1]])
        openers = np.arange(step_starts[-1]) if bucket else np.unique(parents)
        return TargetBatch(
            step_sizes,
            tuple(np.diff(openers.searchsorted(step_starts), prepend=0).tolist()),
            PackingIndex(
                batch_size, scatter_to_rows(batch_indices * max_length + step_indices), torch.from_numpy(packed_index)
            ),
            scatter_to_rows(slots),
            scatter_to_rows(inputs),
            scatter_to_rows(input_pointer_indices),
            scatter_to_rows(get_history_rows(previous)) if automaton.system.branches else None,
            torch.from_numpy(openers),
            scatter_to_rows(openers.searchsorted(parents)),
            scatter_to_rows(gold),
            scatter_to_rows(gold_pointer_mask, bool),
            scatter_to_rows(loss_weights[batch_indices], np.float32),
        )

    def _assign_rows(self, time_steps: NDArray[Any], batch_size: int, bucket: bool) -> tuple[IntArray, tuple[int, ...]]:
        """Return each step's row and each time step's size. With `bucket`, all time steps are padded to one size."""
        order = time_steps.argsort(kind="stable")
        step_sizes = np.bincount(time_steps)
        if bucket:
            width = batch_size * -(-int(step_sizes.max()) // batch_size)
            step_sizes = np.full(compute_padded_size(len(step_sizes), bucket), width)
        rows = np.empty(len(time_steps), np.int64)
        rows[order] = (np.cumsum(step_sizes) - step_sizes)[time_steps[order]] + compute_group_ranks(time_steps[order])
        return rows, tuple(step_sizes.tolist())
