"""Bidirectional LSTM for the encoders. Its output does not depend on padding.

On CUDA, cuDNN processes the padded batch. On CPU, padding is skipped: each time step runs both directions over the
unfinished sequences, and the input projection is computed once per distinct word.
"""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from treewright.models.modules.layers import CachedModule
from treewright.models.modules.lstm_cell import LstmState, lstm_cell_backward, lstm_cell_forward
from treewright.models.tensors.ragged import IntArray


class _StackedWeights(NamedTuple):
    """The weights of both directions, with the gates in the order of `lstm_cell_forward`."""

    input_weight: Tensor  # (input_size, directions * gate_size)
    bias: Tensor  # (directions * gate_size,)
    recurrent: Tensor  # (directions, hidden_size, gate_size)

    def project_inputs(self, inputs: Tensor) -> Tensor:
        """(rows, input_size) -> gate inputs (rows * directions, gate_size)"""
        return torch.addmm(self.bias, inputs, self.input_weight).view(-1, self.recurrent.shape[2])


# Maps indices into the flattened batch (directions, rows) to gate inputs (directions * rows, gate_size).
_GateInputLookup = Callable[[IntArray, _StackedWeights], Tensor]


class BiLstm(CachedModule):
    def __init__(self, input_size: int, size: int) -> None:
        super().__init__()
        self.ahead = nn.LSTM(input_size, size // 2)
        self.behind = nn.LSTM(input_size, size // 2)

    def forward(self, inputs: Tensor, lengths: Tensor, ids: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Encode a padded batch.

        Args:
            inputs: (batch_size, max_length, input_size).
            lengths: (batch_size,).
            ids: (batch_size, max_length). Pass only if equal ids imply equal inputs.

        Returns:
            States (batch_size, max_length, size) and both directions' final states (batch_size, size).
        """
        lengths = lengths.clamp(min=1)
        return self.forward_padded(inputs, lengths) if inputs.is_cuda else self.forward_packed(inputs, lengths, ids)

    def forward_padded(self, inputs: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Reverse each sequence by indexing for the backward LSTM: CUDA graphs cannot capture packed sequences."""
        batch_size, max_length, _ = inputs.shape
        batch_indices = torch.arange(batch_size, device=inputs.device)
        # For each (time step, sequence), its row in the reversed sequence.
        reversed_times = (lengths - 1 - torch.arange(max_length, device=inputs.device)[:, None]) % max_length
        reversed_rows = (reversed_times * batch_size + batch_indices).flatten()
        rows = inputs.transpose(0, 1).flatten(0, 1)
        forward_states = self.ahead(rows.view(max_length, batch_size, -1))[0].flatten(0, 1)
        backward_states = self.behind(rows.index_select(0, reversed_rows).view(max_length, batch_size, -1))[0].flatten(
            0, 1
        )
        backward_states = backward_states.index_select(0, reversed_rows)
        final_states = torch.cat(
            [forward_states.index_select(0, reversed_rows[:batch_size]), backward_states[:batch_size]], 1
        )
        return torch.cat([forward_states, backward_states], 1).view(max_length, batch_size, -1).transpose(
            0, 1
        ), final_states

    def forward_packed(self, inputs: Tensor, lengths: Tensor, ids: Tensor | None) -> tuple[Tensor, Tensor]:
        def get_gate_inputs(flat_indices: IntArray, weights: _StackedWeights) -> Tensor:
            keys = flat_indices if ids is None else ids.numpy().reshape(-1)[flat_indices]
            _, unique_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
            unique_inputs = inputs.flatten(0, 1).index_select(
                0, torch.from_numpy(flat_indices.reshape(-1)[unique_indices])
            )
            return weights.project_inputs(unique_inputs).index_select(
                0, torch.from_numpy(2 * inverse.reshape(2, -1) + [[0], [1]]).flatten()
            )

        return self._encode_packed(get_gate_inputs, lengths, inputs.shape[1])

    def forward_from_embeddings(self, embeddings: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        """`forward` on `embeddings[ids]` for CPU inference, with the input projection of `embeddings` cached.

        Args:
            embeddings: (vocabulary_size, input_size).
            ids: (batch_size, max_length), -1 at padding.
        """

        def get_gate_inputs(flat_indices: IntArray, weights: _StackedWeights) -> Tensor:
            def project_embeddings() -> Tensor:
                return weights.project_inputs(embeddings)

            word_ids = ids.flatten().index_select(0, torch.from_numpy(flat_indices).flatten()).clamp(min=0)
            directions = torch.from_numpy(np.repeat([0, 1], flat_indices.shape[1]))
            return self.get_cached(project_embeddings).index_select(0, word_ids * 2 + directions)

        return self._encode_packed(get_gate_inputs, (ids >= 0).sum(1).clamp(min=1), ids.shape[1])

    def _encode_packed(
        self, get_gate_inputs: _GateInputLookup, lengths: Tensor, max_length: int
    ) -> tuple[Tensor, Tensor]:
        batch_size, ends = len(lengths), lengths.numpy()
        order = np.argsort(-ends, kind="stable")
        # Rows are ordered by time step, then by descending sequence length.
        steps, ranks = (ends[order] > np.arange(max_length)[:, None]).nonzero()
        row_offsets = order[ranks] * max_length
        # (directions, rows)
        flat_indices = np.stack([row_offsets + steps, row_offsets + ends[order[ranks]] - 1 - steps])
        gate_inputs = get_gate_inputs(flat_indices, weights := self.get_cached(self._stack_weights))
        run_recurrence = _RecurrenceFunction.apply if torch.is_grad_enabled() else _run_recurrence
        states = run_recurrence(
            gate_inputs.view(2, len(steps), -1), weights.recurrent, np.bincount(steps).tolist()
        ).flatten(0, 1)

        packed_rows = np.zeros((batch_size * max_length, 2), np.int64)
        packed_rows[flat_indices, [[0], [1]]] = np.arange(flat_indices.size).reshape(flat_indices.shape)
        starts = np.arange(batch_size) * max_length
        final_rows = np.stack([packed_rows[starts + ends - 1, 0], packed_rows[starts, 1]], 1)
        states = states.index_select(0, torch.from_numpy(np.concatenate([packed_rows, final_rows])).flatten())
        padded_states, summary = states.view(-1, 2 * states.shape[1]).split_with_sizes(
            [batch_size * max_length, batch_size]
        )
        return padded_states.view(batch_size, max_length, -1), summary

    def _stack_weights(self) -> _StackedWeights:
        def stack_directions(name: str) -> Tensor:
            gates = [getattr(lstm, f"{name}_l0").chunk(4) for lstm in (self.ahead, self.behind)]
            return torch.cat([direction[gate] for direction in gates for gate in (3, 0, 1, 2)])

        recurrent = stack_directions("weight_hh").view(2, -1, self.ahead.hidden_size)
        input_weight, recurrent = stack_directions("weight_ih").T, recurrent.mT
        if not torch.is_grad_enabled():  # this layout is faster for few rows, and inference caches it
            input_weight, recurrent = input_weight.contiguous(), recurrent.contiguous()
        return _StackedWeights(input_weight, stack_directions("bias_ih") + stack_directions("bias_hh"), recurrent)


def _run_recurrence(
    gate_inputs: Tensor, recurrent: Tensor, step_sizes: list[int], tape: list[LstmState] | None = None
) -> Tensor:
    """gate_inputs (directions, rows, 4 * hidden_size) -> states (directions, rows, hidden_size)

    `step_sizes` is the number of rows per time step.
    """
    states: list[Tensor] = []
    cell = gate_inputs.new_zeros(2, step_sizes[0], recurrent.shape[1])
    for row_count, preactivations in zip(step_sizes, gate_inputs.split_with_sizes(step_sizes, 1), strict=True):
        if states:
            preactivations = torch.baddbmm(preactivations, _take_first_rows(states[-1], row_count), recurrent)
        lstm = lstm_cell_forward(preactivations, _take_first_rows(cell, row_count))
        states.append(lstm.hidden)
        cell = lstm.cell
        if tape is not None:
            tape.append(lstm)
    return torch.cat(states, 1)


def _take_first_rows(rows: Tensor, row_count: int) -> Tensor:
    return rows if rows.shape[1] == row_count else rows[:, :row_count]


class _RecurrenceFunction(torch.autograd.Function):
    """`_run_recurrence` with the weight gradient computed by one matmul over all time steps."""

    @staticmethod
    def forward(ctx: Any, gate_inputs: Tensor, recurrent: Tensor, step_sizes: list[int]) -> Tensor:
        ctx.tape, ctx.step_sizes = [], step_sizes
        ctx.save_for_backward(recurrent)
        return _run_recurrence(gate_inputs, recurrent, step_sizes, ctx.tape)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (d_states,), (recurrent,), tape, step_sizes = gradients, ctx.saved_tensors, ctx.tape, ctx.step_sizes
        d_gate_inputs = d_states.new_empty(2, sum(step_sizes), recurrent.shape[2])
        d_cell, d_next_hidden = d_states.new_zeros(2, 2, step_sizes[0], recurrent.shape[1])
        for lstm, (start, end) in reversed(list(zip(tape, pairwise(accumulate(step_sizes, initial=0)), strict=True))):
            d_hidden, d_preactivations = d_next_hidden[:, : end - start], d_gate_inputs[:, start:end]
            lstm_cell_backward(lstm, d_hidden + d_states[:, start:end], d_cell[:, : end - start], d_preactivations)
            if start:
                d_hidden.copy_(torch.bmm(d_preactivations, recurrent.mT))
        previous_hidden = [
            _take_first_rows(lstm.hidden, row_count) for lstm, row_count in zip(tape, [*step_sizes[1:], 0], strict=True)
        ]
        return d_gate_inputs, torch.bmm(d_gate_inputs[:, step_sizes[0] :].mT, torch.cat(previous_hidden, 1)).mT, None
