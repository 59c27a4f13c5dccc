"""Beam search over a batch of sentences, in depth-first action order, for all three decoders.

The active hypotheses of all sentences are the rows of one decoder step; a sentence with none leaves the batch.
Hypotheses are linked tuples, so a step copies no stack or action list. They are updated in plain Python, which is cheap
relative to a row's matrix multiplications, and much faster than array operations for a single sentence.
"""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from treewright.models.decoder.action_decoder import ActionDistribution
from treewright.models.inference.decoder_state import DecoderStepper, to_index_tensor
from treewright.models.inference.pointer_actions import PointerActions, TopActions
from treewright.models.inference.replay.single_sentence import NetworkRecordings
from treewright.models.network import Network
from treewright.models.sources import SourceArrays
from treewright.models.tensors.devices import move_to_device
from treewright.models.tensors.packing import PackingIndex
from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.transitions.base import CLOSE, Action

_MIN_LEGAL_SCORE = -1e8  # a lower score means that the hypothesis took a masked action
_SINGLE_SENTENCE_PACKING = PackingIndex(1)


class Hypothesis(NamedTuple):
    actions: list[Action]
    score: float  # log-probability
    attention: list[list[float]] | None  # with_attention only: (actions, words + syntax nodes + columns)


class SearchResult(NamedTuple):
    hypotheses: list[Hypothesis]  # best first
    best_pruned_score: float  # upper bound on the score of any hypothesis that was pruned from the beam


# What a step continues from: (state row, input action, pointer index that the action selected or -1).
_Predecessor = tuple[int, int, int]
# (row of the parent gate inputs, predecessor that opened the node, slot to return to, parent node).
_OpenNode = tuple[int, _Predecessor, int, "_OpenNode | None"]
# Linked list of actions, last first: (action, slot, state row that predicted it, earlier actions).
_Backpointers = tuple[int, int, int, "_Backpointers"] | None
# (score, slot, open node, predecessor, backpointers, bit set of the words that its spans have consumed).
_ActiveHypothesis = tuple[float, int, _OpenNode, _Predecessor, _Backpointers, int]


class _SentenceBeam:
    """The search state of one sentence."""

    def __init__(
        self, sentence_index: int, width: int, score_threshold: float, initial_hypothesis: _ActiveHypothesis
    ) -> None:
        self.sentence, self.memory_index, self.remaining_width = sentence_index, sentence_index, width
        self.score_threshold, self.best_pruned_score = max(score_threshold, _MIN_LEGAL_SCORE), -math.inf
        self.active = [initial_hypothesis]
        self.finished: list[tuple[float, _Backpointers]] = []


class BeamSearch:
    """Encodes `sentences` once; `run` can then be called repeatedly on any subset of them."""

    def __init__(
        self,
        network: Network,
        sentences: Sequence[Sentence],
        with_attention: bool = False,
        recordings: NetworkRecordings | None = None,
    ) -> None:
        self.automaton, self.with_attention = network.automaton, with_attention
        self.device, self.recordings = network.decoder.combine.device, None if with_attention else recordings
        sources = SourceArrays.from_sentences(
            sentences, network.vocabulary, self.automaton.reads_columns, network.needs_source_tokens
        )
        batch = move_to_device(sources.batch(np.arange(len(sentences))), self.device)
        self.decoders = [member.decoder for member in network.members]
        if self.recordings:
            self.contexts = [self.recordings.context(member, sentences[0], batch) for member in network.members]
        else:
            self.contexts = [member.context(batch) for member in network.members]
        # An ensemble reports the attention of the first member with the largest `group_count`.
        group_counts = [
            member.encoder.group_count if context.memory else 0
            for member, context in zip(network.members, self.contexts, strict=True)
        ]
        self.attention_member_index = group_counts.index(max(group_counts))
        memory = self.contexts[self.attention_member_index].memory
        self.source_mask = (memory.padding[:, 0] == 0).cpu() if memory and with_attention else None
        column_count = 0 if batch.columns is None else batch.columns.shape[1]
        self.pointer_actions = PointerActions(self.automaton, sentences, batch.words.shape[1], column_count)

    def run(
        self,
        sentence_indices: Iterable[int],
        width: int,
        max_actions: int,
        n_best: int,
        score_thresholds: Sequence[float] | None = None,
        narrow: bool = False,
    ) -> list[SearchResult]:
        """Return the `n_best` programs above `score_thresholds[index]` for each index in `sentence_indices`.

        Scores only decrease as actions are added, so a hypothesis at or below the threshold is pruned immediately.
        `narrow` is for callers that rank by another rule: a finished program does not raise the threshold, and
        reduces the beam width by one instead.
        """
        sentences = list(sentence_indices)
        members = zip(self.decoders, self.contexts, strict=True)
        if self.recordings and width == 1:
            steppers = [self.recordings.get_stepper(*member, max_actions) for member in members]
        else:
            steppers = [DecoderStepper(*member, sentences) for member in members]
        return _BeamSearchRun(self, sentences, steppers, width, n_best, score_thresholds, narrow).run_to_completion(
            max_actions
        )


class _BeamSearchRun:
    def __init__(
        self,
        search: BeamSearch,
        sentence_indices: list[int],
        steppers: list[DecoderStepper],
        width: int,
        n_best: int,
        score_thresholds: Sequence[float] | None,
        narrow: bool,
    ) -> None:
        self.search, self.width, self.n_best, self.narrow = search, width, n_best, narrow
        self.beams = []
        for row, sentence in enumerate(sentence_indices):
            predecessor = (row, search.automaton.start, -1)
            initial_hypothesis: _ActiveHypothesis = (0.0, 0, (row, predecessor, CLOSE, None), predecessor, None, 0)
            self.beams.append(
                _SentenceBeam(
                    sentence, width, score_thresholds[sentence] if score_thresholds else -math.inf, initial_hypothesis
                )
            )

        self.steppers = steppers
        self.parent_states = list(range(len(sentence_indices)))  # the state row that opened each node
        self.attention: list[Tensor] = []
        self.memory_batch_size = len(search.pointer_actions.sentences)

    def run_to_completion(self, max_actions: int) -> list[SearchResult]:
        active_beams, first_state = self.beams, len(self.beams)
        for _ in range(max_actions):
            top_actions = self._predict_top_actions(active_beams)
            for beam in active_beams:
                hypothesis_count = len(beam.active)
                self._extend_beam(beam, [next(top_actions) for _ in range(hypothesis_count)], first_state)
                first_state += hypothesis_count
            if not (active_beams := [beam for beam in active_beams if beam.active]):
                break
        attention = torch.cat(self.attention).cpu() if self.attention else None
        return [
            SearchResult(
                [self._backtrack(beam.sentence, *finished, attention) for finished in beam.finished[: self.n_best]],
                beam.best_pruned_score,
            )
            for beam in self.beams
        ]

    def _to_index_tensor(self, indices: list[int]) -> Tensor:
        return to_index_tensor(indices, self.search.device)

    def _pack_hypotheses(self, active_beams: list[_SentenceBeam], row_count: int) -> PackingIndex:
        """Group the rows by sentence. Finished sentences are dropped from the memory once that is worth the copy."""
        if self.memory_batch_size == 1:
            return _SINGLE_SENTENCE_PACKING
        if len(active_beams) < 0.75 * self.memory_batch_size:
            retained_indices = self._to_index_tensor([beam.memory_index for beam in active_beams])
            for stepper in self.steppers:
                stepper.keep(retained_indices)
            self.memory_batch_size = len(active_beams)
            for memory_index, beam in enumerate(active_beams):
                beam.memory_index = memory_index
        max_beam_size = max(len(beam.active) for beam in active_beams)
        padded_index = [
            beam.memory_index * max_beam_size + rank for beam in active_beams for rank in range(len(beam.active))
        ]
        if padded_index == list(range(self.memory_batch_size * max_beam_size)):
            return PackingIndex(self.memory_batch_size)
        packed_index = np.zeros(self.memory_batch_size * max_beam_size, np.int64)
        packed_index[padded_index] = np.arange(row_count)
        return PackingIndex(
            self.memory_batch_size,
            self._to_index_tensor(padded_index),
            torch.from_numpy(packed_index).to(self.search.device),
        )

    def _predict_top_actions(self, active_beams: list[_SentenceBeam]) -> Iterator[TopActions]:
        """Run one decoder step, and return each hypothesis's top actions with their log-probabilities."""
        search, pointer_count = self.search, self.search.pointer_actions.count
        rows = [
            (
                slot,
                state,
                action,
                node[0],
                pointer_index if pointer_index < 0 else beam.sentence * pointer_count + pointer_index,
            )
            for beam in active_beams
            for _, slot, node, (state, action, pointer_index), _, _ in beam.active
        ]
        packing = self._pack_hypotheses(active_beams, len(rows))
        steps = [stepper.step(rows, self.parent_states, packing) for stepper in self.steppers]
        if search.with_attention and (attention := steps[search.attention_member_index].attention) is not None:
            self.attention.append(packing.pack(attention))
        prediction = (
            steps[0].prediction if len(steps) == 1 else ActionDistribution.average([step.prediction for step in steps])
        )
        pointer_states = (
            (beam.sentence, slot, predecessor[2], consumed_bits)
            for beam in active_beams
            for _, slot, _, predecessor, _, consumed_bits in beam.active
        )
        return search.pointer_actions.best(prediction, pointer_states, self.width + 1)

    def _extend_beam(self, beam: _SentenceBeam, top_actions: list[TopActions], first_state: int) -> None:
        """Replace `beam.active` with its best extensions. A heap merges the sorted lists in `top_actions`."""
        hypotheses, beam.active = beam.active, []
        heap = [(-hypotheses[row][0] - scores[0], row, 0) for row, (scores, _) in enumerate(top_actions)]
        heapq.heapify(heap)
        for _ in range(beam.remaining_width):
            cost, row, rank = heap[0]
            if not -cost > beam.score_threshold:
                break
            scores, actions = top_actions[row]
            next_cost = -hypotheses[row][0] - scores[rank + 1] if rank + 1 < len(scores) else math.inf
            heapq.heapreplace(heap, (next_cost, row, rank + 1))
            self._apply_action(beam, hypotheses[row], actions[rank], -cost, first_state + row)
        beam.best_pruned_score = max(beam.best_pruned_score, -heap[0][0])

    def _apply_action(
        self, beam: _SentenceBeam, hypothesis: _ActiveHypothesis, action: int, score: float, state: int
    ) -> None:
        """Apply one automaton transition, and add the result to `beam.active` or `beam.finished`."""
        automaton, (_, slot, node, _, backpointers, consumed_bits) = self.search.automaton, hypothesis
        system, backpointers = automaton.system, (action, slot, state, backpointers)
        predecessor = (state, *self.search.pointer_actions.get_next_input(action, slot))
        if predecessor[2] >= 0 and automaton.consumes_words[slot]:
            consumed_bits |= 1 << predecessor[2]
        next_slot = automaton.follow[slot].get(action, system.slots[slot].after_leaf)
        if next_slot == CLOSE:
            _, parent_predecessor, next_slot, parent_node = node
            node, predecessor = parent_node or node, parent_predecessor if system.branches else predecessor
        if action in automaton.opens:
            next_slot, node = automaton.opens[action], (len(self.parent_states), predecessor, next_slot, node)
            self.parent_states.append(state)
        if next_slot != CLOSE:
            predecessor = (predecessor[0], automaton.start, -1) if system.slots[next_slot].restarts else predecessor
            beam.active.append((score, next_slot, node, predecessor, backpointers, consumed_bits))
            return
        beam.finished.append((score, backpointers))
        beam.finished.sort(key=lambda finished: -finished[0])
        if self.narrow:
            beam.remaining_width -= 1
        elif len(beam.finished) >= self.n_best:
            beam.score_threshold = beam.finished[self.n_best - 1][0]

    def _backtrack(
        self, sentence: int, score: float, backpointers: _Backpointers, attention: Tensor | None
    ) -> Hypothesis:
        search = self.search
        static_actions, states, actions = search.automaton.actions, [], []
        while backpointers:
            action, slot, state, backpointers = backpointers
            states.append(state - len(self.beams))
            actions.append(
                static_actions[action]
                if action < len(static_actions)
                else search.pointer_actions.action(sentence, action, slot)
            )
        weights = None
        if attention is not None and search.source_mask is not None:
            weights = attention[states[::-1]][:, search.source_mask[sentence]].tolist()
        return Hypothesis(actions[::-1], score, weights)
