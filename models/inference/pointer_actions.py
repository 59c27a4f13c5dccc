"""Sentence-specific actions during beam search: copying words, and selecting spans and columns."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from treewright.models.automaton import Automaton
from treewright.models.decoder.action_decoder import ActionDistribution
from treewright.models.tensors.ragged import IntArray
from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.transitions.asdl import END
from treewright.preprocessing.transitions.base import Action, ActionKind

_MAX_PYTHON_TOP_K_SIZE = 160  # up to this many scores, a Python loop is faster than the overhead of torch.topk
# In a typed field, the weight of a word outside every typed span, if a span is available. Selecting it abstains.
_UNPARSABLE_WEIGHT = 0.1
# (sentence index, slot, last selected pointer index or -1, bit set of the consumed words) of a hypothesis.
PointerState = tuple[int, int, int, int]
TopActions = tuple[list[float], list[int]]  # log-probabilities in descending order, and their action ids


class PointerActions:
    """Assigns pointer actions the ids from `automaton.size` up: one per word, then one per column."""

    def __init__(self, automaton: Automaton, sentences: Sequence[Sentence], word_count: int, column_count: int) -> None:
        self.automaton, self.sentences, self.word_count, self.count = (
            automaton,
            sentences,
            word_count,
            word_count + column_count,
        )
        self._typed_spans: dict[tuple[int, str], Sequence[range]] = {}
        if not automaton.points.any():
            return
        self.pointer_action_ids = automaton.size + np.arange(self.count)
        # Generating a word, and copying it from any position, share one action id.
        self.copy_actions = np.tile(self.pointer_action_ids, (len(sentences), 1))  # (sentences, pointers)
        self.copyable = np.zeros((len(sentences), self.count, max(1, len(automaton.primitives))), bool)
        if not automaton.copies.any():
            return
        accepted: dict[str, list[bool]] = {}
        for sentence_index, sentence in enumerate(sentences):
            actions: dict[str, int] = {}
            for position, word in enumerate(sentence.words):
                actions.setdefault(word, automaton.token_ids.get(word, automaton.size + position))
                if word not in accepted:
                    accepted[word] = [automaton.system.accepts(primitive, word) for primitive in automaton.primitives]
            self.copy_actions[sentence_index, : len(sentence.words)] = [actions[word] for word in sentence.words]
            self.copyable[sentence_index, : len(sentence.words)] = [accepted[word] for word in sentence.words]

    def best(
        self, prediction: ActionDistribution, pointer_states: Iterable[PointerState], k: int
    ) -> Iterator[TopActions]:
        """Return up to `k` top actions for each row of `prediction`, excluding `unknown`."""
        automaton, action_count = self.automaton, self.automaton.unknown
        if prediction.places is None or prediction.gate is None:
            return _select_top_actions(prediction.actions, action_count, k)
        *state_fields, consumed = zip(*pointer_states, strict=True)
        sentences, slots, last_indices = np.array(state_fields)
        if not automaton.points[slots].any():
            return _select_top_actions(prediction.actions, action_count, k)
        copies = automaton.copies[slots, None]
        allowed = np.where(copies, self.copyable[sentences, :, automaton.primitive_id_by_slot[slots]], True)
        allowed &= ~automaton.contiguous[slots, None] | (np.arange(self.count) == last_indices[:, None] + 1)
        if any(consumed):
            allowed &= ~self._unpack_bits(consumed) | (automaton.leaves[slots, None] != ActionKind.WORD)
        actions = np.where(copies, self.copy_actions[sentences], self.pointer_action_ids)
        weights, forced_actions = allowed.astype(np.float32), {}  # (rows, pointers)
        for row in np.flatnonzero(automaton.is_typed[slots]).tolist():
            spans = self._get_typed_spans(sentences[row], slots[row])
            if automaton.contiguous[slots[row]]:
                forced_actions[row] = self._continue_typed_span(spans, int(last_indices[row]))
            else:
                self._restrict_to_spans(spans, weights[row], actions[row])

        device = prediction.gate.device
        generation_probabilities = prediction.actions[:, :action_count].exp() * torch.sigmoid(-prediction.gate)
        pointer_probabilities = (
            prediction.places.exp() * prediction.gate.sigmoid() * torch.from_numpy(weights).to(prediction.gate)
        )
        probabilities = torch.nn.functional.pad(generation_probabilities, (0, 1 + self.count))
        probabilities.scatter_add_(1, torch.from_numpy(actions).to(device), pointer_probabilities)
        probabilities, top_indices = probabilities.topk(min(k, probabilities.shape[1]))
        top_actions = zip(probabilities.clamp(max=1).log().tolist(), top_indices.tolist(), strict=True)
        return (
            ([0.0], [forced_actions[row]]) if row in forced_actions else row_actions
            for row, row_actions in enumerate(top_actions)
        )

    def _unpack_bits(self, bit_sets: Sequence[int]) -> NDArray[np.bool_]:
        """Return a (rows, pointers) mask from one integer per row."""
        byte_count = self.count // 8 + 1
        packed = np.frombuffer(b"".join(bits.to_bytes(byte_count, "little") for bits in bit_sets), np.uint8)
        return np.unpackbits(packed.reshape(-1, byte_count), axis=1, count=self.count, bitorder="little").view(bool)

    def _get_typed_spans(self, sentence_index: int, slot: int) -> Sequence[range]:
        system = self.automaton.system
        key = sentence_index, system.slots[slot].primitive
        if key not in self._typed_spans:
            self._typed_spans[key] = system.language.find_typed_spans(key[1], self.sentences[sentence_index])
        return self._typed_spans[key]

    def _continue_typed_span(self, spans: Sequence[range], last_index: int) -> int:
        """Return the only legal action inside a typed value: its next word, or the end of the span."""
        if any(last_index in span[:-1] for span in spans):
            return self.automaton.size + last_index + 1
        return self.automaton.symbol_ids[END.value]

    def _restrict_to_spans(self, spans: Sequence[range], weights: NDArray[np.float32], actions: IntArray) -> None:
        """Make pointing at any word of an unconsumed value select its first word. Edits both (pointers,) arrays."""
        available = [span for span in spans if weights[span.start : span.stop].all()]
        if available:
            weights *= _UNPARSABLE_WEIGHT
        for span in spans:
            weights[span.start : span.stop] = span in available
            actions[span.start : span.stop] = actions[span.start]

    def get_next_input(self, action: int, slot: int) -> tuple[int, int]:
        """Return the decoder's next input after `action`: (input id, selected pointer index or -1)."""
        automaton = self.automaton
        if action < automaton.size:
            return action, -1
        return (automaton.unknown, -1) if automaton.copies[slot] else (automaton.pointed, action - automaton.size)

    def action(self, sentence_index: int, action: int, slot: int) -> Action:
        """Convert the pointer action id `action` to an `Action` on a word or column of the sentence."""
        pointer_index, sentence = action - self.automaton.size, self.sentences[sentence_index]
        if pointer_index < self.word_count:
            return Action(ActionKind(self.automaton.leaves[slot]), sentence.words[pointer_index], pointer_index)
        assert sentence.table is not None
        return Action(
            ActionKind.COLUMN, sentence.table.columns[pointer_index - self.word_count], pointer_index - self.word_count
        )


def _select_top_actions(scores: Tensor, action_count: int, k: int) -> Iterator[TopActions]:
    """Return the top `k` of the first `action_count` columns of `scores` (rows, actions)."""
    if scores.numel() <= _MAX_PYTHON_TOP_K_SIZE:
        return (_select_top_k_in_python(row[:action_count], k) for row in scores.tolist())
    scores, top_indices = scores.narrow(1, 0, action_count).topk(min(k, action_count))
    return zip(scores.tolist(), top_indices.tolist(), strict=True)


def _select_top_k_in_python(scores: list[float], k: int) -> TopActions:
    top_actions: TopActions = [], []
    for _ in range(min(k, len(scores))):
        action = scores.index(best_score := max(scores))
        scores[action] = -math.inf
        top_actions[0].append(best_score)
        top_actions[1].append(action)
    return top_actions
