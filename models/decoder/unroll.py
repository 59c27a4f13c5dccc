"""Teacher-forced decoding of oracle sequences, one time step at a time.

`unroll_decoder` is the reference implementation, which autograd can differentiate. `unroll_with_manual_backward` runs
the same loop with a hand-written backward pass: each weight's gradient takes one matmul per batch, not per step.
"""

from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from treewright.models.data.targets import TargetBatch
from treewright.models.decoder.attention import AttentionMemory, apply_attention
from treewright.models.modules.lstm_cell import LstmState, lstm_cell_backward, lstm_cell_forward
from treewright.models.tensors.packing import PackingIndex


class UnrollInputs(NamedTuple):
    """The non-differentiable inputs of `unroll_decoder`."""

    targets: TargetBatch
    parent_feeding: bool
    input_feeding: bool  # if True, attention runs inside the loop and the outputs are attentional vectors
    dropout: Tensor | None  # (rows, size), for the attentional vectors


class TimeStep(NamedTuple):
    rows: slice
    history_rows: slice  # the same rows in the state history, which starts with each sentence's initial state
    previous: Tensor | slice
    openers: slice | None  # the parent states that this time step is the first to use


@dataclass
class UnrollTape:
    """Activations saved for the backward pass, one entry per time step."""

    feedback: list[Tensor] = field(default_factory=list)
    openers: list[Tensor] = field(default_factory=list)
    lstm: list[LstmState] = field(default_factory=list)
    attentional: list[Tensor] = field(default_factory=list)
    attention: list[Tensor] = field(default_factory=list)


def _build_time_steps(unroll_inputs: UnrollInputs) -> list[TimeStep]:
    targets, time_steps, previous_start = unroll_inputs.targets, [], 0
    batch_size = targets.seating.sentences
    spans = (pairwise(accumulate(sizes, initial=0)) for sizes in (targets.time_step_sizes, targets.new_parent_counts))
    for (start, end), (parent_start, parent_end) in zip(*spans, strict=True):
        previous = (
            slice(previous_start, previous_start + end - start)
            if targets.previous is None
            else targets.previous[start:end]
        )
        previous_start = batch_size + start
        new_parents = (
            slice(parent_start, parent_end) if unroll_inputs.parent_feeding and parent_end > parent_start else None
        )
        time_steps.append(TimeStep(slice(start, end), slice(previous_start, batch_size + end), previous, new_parents))
    return time_steps


def split_recurrent_weights(recurrent: Tensor, input_feeding: bool) -> tuple[Tensor, Tensor]:
    """Split `recurrent` into the weights for the previous state and attentional vector, and for the parent state.

    A parent state adds the same gate inputs at every step of its node, so that matmul runs once per node.
    """
    feedback_size = (1 + input_feeding) * recurrent.shape[1] // 4
    return recurrent[:feedback_size], recurrent[feedback_size:]


def _gather_rows(history: Tensor, rows: Tensor | slice) -> Tensor:
    return history[rows] if isinstance(rows, slice) else history.index_select(0, rows)


def _scatter_add_rows(history: Tensor, rows: Tensor | slice, values: Tensor) -> None:
    if isinstance(rows, slice):
        history[rows].add_(values)
    else:
        history.index_add_(0, rows, values)


def unroll_decoder(
    unroll_inputs: UnrollInputs,
    gate_inputs: Tensor,
    hidden: Tensor,
    cell: Tensor,
    recurrent: Tensor,
    combine: Tensor,
    memory: AttentionMemory | None,
    tape: UnrollTape | None = None,
) -> Tensor:
    """Run the decoder's LSTM over all oracle steps.

    Args:
        unroll_inputs: The targets, feeding options and dropout mask.
        gate_inputs: (rows, 4 * size).
        hidden: (batch_size, size) initial state.
        cell: (batch_size, size) initial cell.
        recurrent: Recurrent weights, (size to 3 * size, 4 * size).
        combine: (size, size), the hidden-state block of W_c.
        memory: Attention memory, used only with input feeding.
        tape: If not None, receives the activations for the backward pass.

    Returns:
        (rows, size) attentional vectors with input feeding, otherwise hidden states.
    """
    targets, (batch_size, size) = unroll_inputs.targets, hidden.shape
    states = torch.cat([hidden, hidden.new_empty(len(gate_inputs), size)])
    cells = torch.cat([cell, cell.new_empty(len(gate_inputs), size)]) if targets.previous is not None else None
    attentional = hidden.new_zeros(batch_size, size)
    feedback_weight, parent_weight = split_recurrent_weights(recurrent, unroll_inputs.input_feeding)
    parent_gate_inputs = gate_inputs.new_empty(len(targets.openers) * unroll_inputs.parent_feeding, 4 * size)
    outputs = []
    for time_step in _build_time_steps(unroll_inputs):
        row_count = time_step.rows.stop - time_step.rows.start
        feedback = _gather_rows(states, time_step.previous)
        feedback = (
            torch.cat([feedback, attentional[:row_count]], 1) if unroll_inputs.input_feeding else feedback.clone()
        )
        preactivations = torch.addmm(gate_inputs[time_step.rows], feedback, feedback_weight)
        if time_step.openers:
            parent_states = states.index_select(0, targets.openers[time_step.openers])
            parent_gate_inputs[time_step.openers] = torch.mm(parent_states, parent_weight)
            if tape:
                tape.openers.append(parent_states)
        if unroll_inputs.parent_feeding:
            preactivations += parent_gate_inputs.index_select(0, targets.parents[time_step.rows])
        lstm = lstm_cell_forward(
            preactivations, cell[:row_count] if cells is None else _gather_rows(cells, time_step.previous)
        )
        states[time_step.history_rows], cell = lstm.hidden, lstm.cell
        if cells is not None:
            cells[time_step.history_rows] = cell
        if tape:
            tape.feedback.append(feedback)
            tape.lstm.append(lstm)
        if unroll_inputs.input_feeding:
            attentional, attention = apply_attention(
                lstm.hidden, combine, memory and memory.select(slice(row_count)), PackingIndex(row_count)
            )
            if tape:
                tape.attentional.append(attentional)
                tape.attention += [] if attention is None else [attention]
            attentional = (
                attentional if unroll_inputs.dropout is None else attentional * unroll_inputs.dropout[time_step.rows]
            )
            outputs.append(attentional)
    return torch.cat(outputs) if unroll_inputs.input_feeding else states[batch_size:]


def unroll_with_manual_backward(
    unroll_inputs: UnrollInputs,
    gate_inputs: Tensor,
    hidden: Tensor,
    cell: Tensor,
    recurrent: Tensor,
    combine: Tensor,
    memory: AttentionMemory | None,
) -> Tensor:
    """Equivalent to `unroll_decoder`, with a faster backward pass."""
    keys, values = (memory.keys, memory.values) if memory and unroll_inputs.input_feeding else (None, None)
    outputs: Tensor = _UnrollFunction.apply(  # type: ignore[no-untyped-call]
        unroll_inputs, gate_inputs, hidden, cell, recurrent, combine, memory, keys, values
    )
    return outputs


class _UnrollFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        # The last two inputs (keys and values) are passed only to receive gradients.
        unroll_inputs, gate_inputs, hidden, cell, recurrent, combine, memory, _, _ = inputs
        ctx.tape, ctx.unroll_inputs, ctx.memory = UnrollTape(), unroll_inputs, memory
        ctx.save_for_backward(recurrent, combine)
        return unroll_decoder(unroll_inputs, gate_inputs, hidden, cell, recurrent, combine, memory, ctx.tape)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (d_outputs,), (recurrent, combine) = gradients, ctx.saved_tensors
        unroll_inputs: UnrollInputs = ctx.unroll_inputs
        tape: UnrollTape = ctx.tape
        targets, (row_count, size) = unroll_inputs.targets, d_outputs.shape
        batch_size = targets.seating.sentences
        # Gradients of the state history. A time step's is complete after all later steps are accumulated.
        d_feedback = d_outputs.new_zeros(batch_size + row_count, (1 + unroll_inputs.input_feeding) * size)
        d_states, d_attentional = d_feedback[:, :size], d_feedback[:, size:]
        d_cells = d_outputs.new_zeros(batch_size + row_count, size)
        (d_attentional if unroll_inputs.input_feeding else d_states)[batch_size:] = d_outputs
        d_gate_inputs = d_outputs.new_empty(row_count, 4 * size)
        attention = (
            _AttentionBackward(tape, unroll_inputs, combine, ctx.memory) if unroll_inputs.input_feeding else None
        )
        feedback_weight_t, parent_weight_t = (
            part.T for part in split_recurrent_weights(recurrent, unroll_inputs.input_feeding)
        )
        d_parent_gate_inputs = d_outputs.new_zeros(len(targets.openers) * unroll_inputs.parent_feeding, 4 * size)

        for step_index, time_step in reversed(list(enumerate(_build_time_steps(unroll_inputs)))):
            d_hidden, d_cell, d_preactivations = (
                d_states[time_step.history_rows],
                d_cells[time_step.history_rows],
                d_gate_inputs[time_step.rows],
            )
            if attention:
                attention.backward_step(step_index, time_step, d_attentional[time_step.history_rows], d_hidden)
            lstm_cell_backward(tape.lstm[step_index], d_hidden, d_cell, d_preactivations)
            _scatter_add_rows(d_cells, time_step.previous, d_cell if targets.previous is None else d_cell.clone())
            _scatter_add_rows(d_feedback, time_step.previous, torch.mm(d_preactivations, feedback_weight_t))
            if unroll_inputs.parent_feeding:
                d_parent_gate_inputs.index_add_(0, targets.parents[time_step.rows], d_preactivations)
            if time_step.openers:
                _scatter_add_rows(
                    d_states,
                    targets.openers[time_step.openers],
                    torch.mm(d_parent_gate_inputs[time_step.openers], parent_weight_t),
                )

        d_recurrent = torch.empty_like(recurrent)
        d_feedback_weight, d_parent_weight = split_recurrent_weights(d_recurrent, unroll_inputs.input_feeding)
        torch.mm(torch.cat(tape.feedback).T, d_gate_inputs, out=d_feedback_weight)
        if unroll_inputs.parent_feeding:
            torch.mm(torch.cat(tape.openers).T, d_parent_gate_inputs, out=d_parent_weight)
        d_combine, d_keys, d_values = (
            attention.compute_gradients(d_attentional[batch_size:]) if attention else (None, None, None)
        )
        return (
            None,
            d_gate_inputs,
            d_states[:batch_size],
            d_cells[:batch_size],
            d_recurrent,
            d_combine,
            None,
            d_keys,
            d_values,
        )


class _AttentionBackward:
    """Backward pass of `apply_attention` and the dropout that follows it."""

    def __init__(
        self, tape: UnrollTape, unroll_inputs: UnrollInputs, combine: Tensor, memory: AttentionMemory | None
    ) -> None:
        self.tape, self.seating, self.combine, self.memory = tape, unroll_inputs.targets.seating, combine, memory
        attentional = torch.cat(tape.attentional)
        self.tanh_derivatives = torch.ops.aten.tanh_backward.default(
            attentional.new_ones(()) if unroll_inputs.dropout is None else unroll_inputs.dropout, attentional
        )
        if memory:  # (batch_size, max_length, items). With input feeding, a time step is one padded column
            shape = (2, self.seating.sentences, len(tape.attention), memory.keys.shape[1])
            self.attention, self.d_scores = attentional.new_zeros(shape)

    def backward_step(self, step_index: int, time_step: TimeStep, d_attentional: Tensor, d_hidden: Tensor) -> None:
        """In place, backpropagate `d_attentional` through the tanh and accumulate its contribution to `d_hidden`."""
        d_hidden.addmm_(d_attentional.mul_(self.tanh_derivatives[time_step.rows]), self.combine.T)
        if not self.memory:
            return
        row_count, attention = len(d_attentional), self.tape.attention[step_index]  # (row_count, 1, items)
        d_scores = torch.bmm(d_attentional[:, None], self.memory.values[:row_count].mT).mul_(attention)
        sizes = self.memory.group_sizes
        for d_group, group in zip(
            d_scores.split_with_sizes(sizes, 2), attention.split_with_sizes(sizes, 2), strict=True
        ):
            d_group.addcmul_(group, d_group.sum(2, keepdim=True), value=-1)
        d_hidden.add_(torch.bmm(d_scores, self.memory.keys[:row_count]).squeeze(1))
        self.attention[:row_count, step_index : step_index + 1] = attention
        self.d_scores[:row_count, step_index : step_index + 1] = d_scores

    def compute_gradients(self, d_preactivations: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """Return the gradients of W_c's hidden-state block, the keys and the values."""
        hidden = torch.cat([lstm.hidden for lstm in self.tape.lstm])
        d_combine = torch.mm(hidden.T, d_preactivations)
        if not self.memory:
            return d_combine, None, None
        d_keys = torch.bmm(self.d_scores.mT, self.seating.unpack(hidden))
        self.attention *= self.seating.taken()[:, :, None]  # mask the attention of padding rows
        return d_combine, d_keys, torch.bmm(self.attention.mT, self.seating.unpack(d_preactivations))
