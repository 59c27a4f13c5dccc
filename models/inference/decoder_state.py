"""The decoder states of one network during beam search, and its step function. An ensemble has one per member."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from treewright.models.decoder.action_decoder import ActionDistribution, Decoder, DecoderContext
from treewright.models.decoder.attention import apply_attention
from treewright.models.decoder.unroll import split_recurrent_weights
from treewright.models.modules.lstm_cell import lstm_cell_forward
from treewright.models.tensors.packing import PackingIndex


class DecoderStepInputs(NamedTuple):
    """The decoder inputs of the active hypotheses. Each field has shape (rows,)."""

    slots: Tensor
    previous: Tensor  # state row to continue; the sentences' initial states are numbered first, then each step's
    inputs: Tensor
    parents: Tensor  # index into `parent_states` of the hypothesis's open node
    selected: Tensor


HypothesisInput = tuple[int, int, int, int, int]  # one hypothesis's value of each `DecoderStepInputs` field


class DecoderStepOutput(NamedTuple):
    prediction: ActionDistribution
    attention: Tensor | None


class _GrowableTensor:
    """A (rows, width) tensor with amortized appends along dimension 0."""

    def __init__(self, prototype: Tensor, capacity: int, width: int) -> None:
        self.data, self.size, self.capacity = prototype.new_empty(capacity, width), 0, capacity

    def extend(self, row_count: int) -> Tensor:
        """Append `row_count` uninitialized rows, and return a view of them."""
        start, self.size = self.size, self.size + row_count
        if self.size > self.capacity:
            self.capacity = 2 * self.size
            old_data, self.data = self.data, self.data.new_empty(self.capacity, self.data.shape[1])
            self.data[:start] = old_data[:start]
        return self.data[start : self.size]


class DecoderStepper:
    def __init__(
        self, decoder: Decoder, context: DecoderContext, sentence_indices: Sequence[int], step_capacity: int = 24
    ) -> None:
        self.decoder, self.context, self.memory, self.places = decoder, context, context.memory, context.places
        self.size, self.combine = context.hidden.shape[1], decoder.combine
        self.feedback_weight, self.parent_weight = split_recurrent_weights(decoder.recurrent, decoder.input_feeding)
        self.state_part_sizes = (len(self.feedback_weight), self.size)  # hidden (+ attentional) state, cell state
        self.states = _GrowableTensor(self.combine, step_capacity * len(sentence_indices), sum(self.state_part_sizes))
        self.drives = _GrowableTensor(
            self.combine, step_capacity * len(sentence_indices) * decoder.parent_feeding, 4 * self.size
        )
        self._start(to_index_tensor(sentence_indices, self.combine.device), self.states.extend(len(sentence_indices)))

    def keep(self, memory_indices: Tensor) -> None:
        """Drop the encodings of all sentences except `memory_indices`."""
        self.memory = self.memory and self.memory.select(memory_indices)
        self.places = self.places and self.places.select(memory_indices)

    def step(
        self, hypothesis_inputs: Sequence[HypothesisInput], parent_states: list[int], packing: PackingIndex
    ) -> DecoderStepOutput:
        """Run one decoder step for each hypothesis. `parent_states` is the state row that opened each node so far."""
        device = self.combine.device
        if self.decoder.parent_feeding and (new_parent_states := parent_states[self.drives.size :]):
            self._open(to_index_tensor(new_parent_states, device), self.drives.extend(len(new_parent_states)))
        rows = DecoderStepInputs(*torch.from_numpy(np.array(hypothesis_inputs, order="F").T).to(device).unbind())
        return self._advance(rows, packing, self.states.extend(len(hypothesis_inputs)))

    def _start(self, sentence_indices: Tensor, states: Tensor) -> None:
        context = self.context
        initial_state_parts = [
            context.hidden,
            *[torch.zeros_like(context.cell)] * self.decoder.input_feeding,
            context.cell,
        ]
        torch.index_select(torch.cat(initial_state_parts, 1), 0, sentence_indices, out=states)

    def _open(self, parent_states: Tensor, gate_inputs: Tensor) -> None:
        torch.mm(self.states.data.index_select(0, parent_states)[:, : self.size], self.parent_weight, out=gate_inputs)

    def _add_feedback(self, gate_inputs: Tensor, feedback: Tensor) -> Tensor:
        if len(gate_inputs) == 1 and self.decoder.automaton.system.branches:  # round as the replayed step does
            return gate_inputs.add_(torch.mm(feedback, self.feedback_weight))
        return gate_inputs.addmm_(feedback, self.feedback_weight)

    def _advance(self, rows: DecoderStepInputs, packing: PackingIndex, states: Tensor) -> DecoderStepOutput:
        decoder = self.decoder
        gate_inputs = decoder.drive(self.context, rows.inputs, rows.selected, rows.slots)
        if decoder.parent_feeding:
            gate_inputs += self.drives.data.index_select(0, rows.parents)
        feedback, cell = self.states.data.index_select(0, rows.previous).split_with_sizes(self.state_part_sizes, 1)
        lstm = lstm_cell_forward(self._add_feedback(gate_inputs, feedback), cell)
        attentional, attention = apply_attention(lstm.hidden, self.combine, self.memory, packing)
        state = [lstm.hidden, attentional, lstm.cell] if decoder.input_feeding else [lstm.hidden, lstm.cell]
        torch.cat(state, 1, out=states)
        return DecoderStepOutput(decoder.predict(attentional, rows.slots, self.places, packing), attention)


def to_index_tensor(values: Sequence[int], device: torch.device) -> Tensor:
    """Convert `values` to a tensor through numpy, which is faster than `torch.tensor`."""
    return torch.from_numpy(np.array(values)).to(device)
