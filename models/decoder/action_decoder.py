"""The action decoder. Its automaton determines whether it decodes sequences, trees or ASDL."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from treewright.models.automaton import Automaton
from treewright.models.config import ModelConfig
from treewright.models.data.targets import TargetBatch
from treewright.models.decoder.attention import AttentionMemory, apply_attention
from treewright.models.decoder.unroll import UnrollInputs, unroll_with_manual_backward
from treewright.models.encoders.base import Encoding, Group
from treewright.models.modules.layers import LOG_ZERO, CachedModule, ProjectedEmbedding, sample_dropout_mask
from treewright.models.tensors.packing import PackingIndex
from treewright.preprocessing.transitions.base import ActionKind


class PointerMemory(NamedTuple):
    """The pointer's keys for all source positions: the words, then the columns."""

    keys: Tensor  # (batch_size, positions, size)
    padding: Tensor  # (batch_size, 1, positions)
    is_column: Tensor  # (positions,)

    def select(self, batch_indices: Tensor) -> "PointerMemory":
        return PointerMemory(self.keys[batch_indices], self.padding[batch_indices], self.is_column)


class DecoderContext(NamedTuple):
    """The tensors that the decoder computes once per batch."""

    hidden: Tensor  # (batch_size, size)
    cell: Tensor  # (batch_size, size)
    memory: AttentionMemory | None
    places: PointerMemory | None
    selections: Tensor | None  # (batch_size * positions, action_size): the next input after selecting a position

    def shape(self) -> Hashable:
        """Return a key that is equal for two contexts of one decoder if their tensors match in shape and role."""
        return len(self.hidden), self.memory and self.memory.group_sizes, self.places and self.places.keys.shape


class Decoder(CachedModule):
    illegal: Tensor  # (mask_count, action_count)
    choice_of: Tensor  # this and the next three buffers: (slot_count,)
    field_of: Tensor
    leaf_of: Tensor
    gate_limits: Tensor

    def __init__(self, config: ModelConfig, automaton: Automaton, group_count: int) -> None:
        super().__init__()
        size, encoder_size = config.decoder_size, config.encoder_size
        self.automaton, self.dropout, self.uniform = automaton, config.dropout, config.attention == "uniform"
        self.parent_feeding = config.parent_feeding and bool(automaton.system.opens)
        # Sibling subtrees branch from one step, so the tree decoder has no single previous attentional vector.
        self.input_feeding = config.input_feeding and not automaton.system.branches
        self.unroll = unroll_with_manual_backward

        self.start = nn.Linear(encoder_size, size)
        self.actions = ProjectedEmbedding(automaton.pointed + 1, config.action_size, 4 * size, bias=True)
        self.fields = None
        if self.parent_feeding and config.field_size and automaton.field_count > 1:
            self.fields = ProjectedEmbedding(automaton.field_count, config.field_size, 4 * size, bias=False)
        self.recurrent = nn.Parameter(torch.empty((1 + self.input_feeding + self.parent_feeding) * size, 4 * size))
        self.combine = nn.Parameter(torch.empty(size, size))
        attention_count = {"separate": group_count, "uniform": 1, "none": 0}[config.attention]
        self.keys_and_values = nn.ModuleList(
            nn.Linear(encoder_size, 2 * size, bias=False) for _ in range(attention_count)
        )

        self.readout = nn.Parameter(torch.empty(size, config.action_size))
        self.action_bias = nn.Parameter(torch.zeros(automaton.size))
        pointer_count = (1 + automaton.reads_columns) * bool(automaton.points.any())
        self.pointer_keys = nn.ModuleList(nn.Linear(encoder_size, size, bias=False) for _ in range(pointer_count))
        self.gate = nn.Linear(size, 1) if pointer_count else None
        self.selection = (
            nn.Linear(encoder_size, config.action_size, bias=False) if automaton.has_selection_actions else None
        )

        is_pointer_only = automaton.legal.sum(1)[automaton.choice_of] == 0
        tables = {
            "illegal": np.where(automaton.legal, 0, LOG_ZERO).astype(np.float32),
            "choice_of": automaton.choice_of,
            "field_of": automaton.fields,
            "leaf_of": automaton.leaves,
            "gate_limits": np.select([~automaton.points, is_pointer_only], [LOG_ZERO, -LOG_ZERO], 0).astype(np.float32),
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.from_numpy(table), persistent=False)

    def prepare(self, encoding: Encoding) -> DecoderContext:
        """Compute the initial state, attention memory and pointer memory from `encoding`."""
        groups = encoding.groups
        memory = pointer_memory = selections = None
        if self.keys_and_values:
            attention_groups = [_concatenate_groups(groups)] if self.uniform else groups
            projected, padding = _project_groups(self.keys_and_values, attention_groups)
            keys, values = projected.chunk(2, 2)
            group_sizes = tuple(group.mask.shape[1] for group in attention_groups)
            memory = AttentionMemory(keys.contiguous(), values * (padding == 0).mT, padding, group_sizes)
        if self.pointer_keys:
            pointer_groups = [groups[0], groups[-1]][: len(self.pointer_keys)]
            keys, padding = _project_groups(self.pointer_keys, pointer_groups)
            pointer_memory = PointerMemory(
                keys, padding, torch.arange(keys.shape[1], device=keys.device) >= groups[0].mask.shape[1]
            )
            if self.selection is not None:
                selections = self.selection(_concatenate_groups(pointer_groups).states).flatten(0, 1)
        cell = self.start(encoding.summary)
        return DecoderContext(cell.tanh(), cell, memory, pointer_memory, selections)

    def drive(self, context: DecoderContext, inputs: Tensor, input_pointer_indices: Tensor, slots: Tensor) -> Tensor:
        """Project the previous action and the frontier field: three (rows,) tensors -> gate inputs (rows, 4 * size)"""
        gate_inputs = self.actions.forward(inputs)
        if self.fields is not None:
            gate_inputs += self.fields.forward(self.field_of.index_select(0, slots))
        if context.selections is not None:
            selected = (
                context.selections.index_select(0, input_pointer_indices.clamp(min=0))
                * (input_pointer_indices >= 0)[:, None]
            )
            gate_inputs = torch.addmm(gate_inputs, selected, self.actions.projection.weight.T)
        return gate_inputs

    def _compute_output_weights(self) -> tuple[Tensor | None, Tensor, Tensor]:
        """Return the readout, action embeddings (action_size, action_count) and biases (mask_count, action_count).

        If it saves operations, the readout is multiplied into the embeddings and returned as None.
        """
        (size, action_size), action_count = self.readout.shape, self.automaton.size
        embeddings = self.actions.embedding.weight[:action_count].T  # tied to the input embeddings
        biases = self.illegal + self.action_bias
        if size * action_count < action_size * (size + action_count):
            return None, torch.mm(self.readout, embeddings), biases
        return self.readout, embeddings, biases

    def predict(
        self, attentional: Tensor, slots: Tensor, pointer_memory: PointerMemory | None, packing: PackingIndex
    ) -> "ActionDistribution":
        """Score the next action (TRANX §2.3). Each softmax covers only the actions that are legal in the row's slot.

        Args:
            attentional: (rows, size).
            slots: (rows,) slot ids.
            pointer_memory: None if the decoder has no pointer.
            packing: Maps the rows to their sentences.
        """
        # Cached on `self.actions`, because the output weights are tied to its embeddings.
        readout, embeddings, biases = self.actions.get_cached(self._compute_output_weights)
        projected = attentional if readout is None else torch.mm(attentional, readout)
        action_logits = biases.index_select(0, self.choice_of.index_select(0, slots)).addmm_(projected, embeddings)
        if pointer_memory is None or self.gate is None:
            return ActionDistribution(action_logits.log_softmax(1), None, None)
        pointer_logits = packing.pack(
            torch.baddbmm(pointer_memory.padding, packing.unpack(attentional), pointer_memory.keys.mT)
        )
        if self.automaton.reads_columns:
            expects_column = self.leaf_of.index_select(0, slots) == ActionKind.COLUMN
            pointer_logits = pointer_logits.masked_fill(pointer_memory.is_column != expects_column[:, None], LOG_ZERO)
        gate = self.gate(attentional) + self.gate_limits.index_select(0, slots)[:, None]
        return ActionDistribution(action_logits.log_softmax(1), pointer_logits.log_softmax(1), gate)

    def forward(self, encoding: Encoding, targets: TargetBatch, smoothing: float = 0.0) -> Tensor:
        """Return the loss per oracle step, (rows,). With `smoothing` 0, it is the negative log-probability."""
        context = self.prepare(encoding)
        gate_inputs = self.drive(context, targets.inputs, targets.input_pointer_indices, targets.slots)
        dropout = None
        if self.training and self.dropout:
            dropout = sample_dropout_mask((len(gate_inputs), len(self.combine)), self.dropout, gate_inputs)
        unroll_inputs = UnrollInputs(targets, self.parent_feeding, self.input_feeding, dropout)
        outputs = self.unroll(
            unroll_inputs, gate_inputs, context.hidden, context.cell, self.recurrent, self.combine, context.memory
        )
        if not self.input_feeding:  # the recurrence does not depend on attention, so it runs on all steps at once
            outputs, _ = apply_attention(outputs, self.combine, context.memory, targets.seating)
            outputs = outputs if dropout is None else outputs * dropout

        prediction = self.predict(outputs, targets.slots, context.places, targets.seating)
        loss = -prediction.log_probability(targets.gold, targets.gold_pointer_mask)
        if smoothing:
            legal = self.illegal.index_select(0, self.choice_of.index_select(0, targets.slots)) == 0
            uniform_loss = -(prediction.actions * legal).sum(1) / legal.sum(1).clamp(min=1)
            is_token = (self.leaf_of.index_select(0, targets.slots) == ActionKind.TOKEN) & (targets.gold >= 0)
            loss = torch.where(is_token, torch.lerp(loss, uniform_loss, smoothing), loss)
        return loss


class ActionDistribution(NamedTuple):
    actions: Tensor  # (rows, action_count) log p(action | generate)
    places: Tensor | None  # (rows, positions) log p(position | point)
    gate: Tensor | None  # (rows, 1) log-odds of pointing

    @classmethod
    def average(cls, predictions: Sequence["ActionDistribution"]) -> "ActionDistribution":
        """Average the probability of each action over `predictions`."""
        actions = torch.stack([prediction.actions for prediction in predictions])  # (members, rows, actions)
        pointer_log_probs = [prediction.places for prediction in predictions if prediction.places is not None]
        if not pointer_log_probs:
            return cls(actions.logsumexp(0) - math.log(len(actions)), None, None)
        gates = torch.stack([prediction.gate for prediction in predictions if prediction.gate is not None])
        generate_log_probs, point_log_probs = F.logsigmoid(-gates), F.logsigmoid(gates)
        return cls(
            (actions + generate_log_probs.log_softmax(0)).logsumexp(0),
            (torch.stack(pointer_log_probs) + point_log_probs.log_softmax(0)).logsumexp(0),
            point_log_probs.logsumexp(0) - generate_log_probs.logsumexp(0),
        )

    def log_probability(self, gold: Tensor, gold_pointer_mask: Tensor) -> Tensor:
        """Return the gold action's log-probability (rows,), marginalized over generating and pointing.

        Args:
            gold: (rows,) action ids; -1 if the action cannot be generated.
            gold_pointer_mask: (rows, positions), True at the correct positions.
        """
        generated = self.actions.gather(1, gold.clamp(min=0)[:, None])
        if self.places is None or self.gate is None:
            return generated.squeeze(1)
        generated = (generated + F.logsigmoid(-self.gate)).masked_fill((gold < 0)[:, None], LOG_ZERO)
        pointed = (self.places + F.logsigmoid(self.gate)).masked_fill(~gold_pointer_mask, LOG_ZERO)
        return torch.cat([generated, pointed], 1).logsumexp(1)


def _concatenate_groups(groups: list[Group]) -> Group:
    return groups[0] if len(groups) == 1 else Group(*(torch.cat(parts, 1) for parts in zip(*groups, strict=True)))


def _project_groups(layers: nn.ModuleList, groups: list[Group]) -> tuple[Tensor, Tensor]:
    """Project each group with its layer, skipping padding.

    Returns:
        States (batch_size, items, output_size) and an additive padding mask (batch_size, 1, items).
    """
    projected = []
    for layer, (states, mask) in zip(layers, groups, strict=True):
        packing = PackingIndex.from_mask(mask)
        projected.append(Group(packing.unpack(layer(packing.pack(states))), mask))
    states, mask = _concatenate_groups(projected)
    return states, torch.where(mask, 0.0, LOG_ZERO)[:, None].to(states.dtype)
