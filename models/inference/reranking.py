"""Turning a sentence's finished hypotheses into programs, and ranking them by score, coverage and reconstruction."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treewright.models.config import BeamConfig
from treewright.models.data.coverage import compute_coverage_penalty
from treewright.models.data.dataset import Dataset
from treewright.models.data.reconstruction import SentenceProgramPair, reverse_pairs
from treewright.models.data.span_constraints import check_spans
from treewright.models.inference.beam_search import Hypothesis
from treewright.models.inference.results import Candidate, Parse
from treewright.models.network import Network
from treewright.models.tensors.devices import move_to_device
from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.trees import AbstentionError
from treewright.utils.errors import ExampleError

_MAX_TOKENS_PER_BATCH = 4096  # batch size limit, in program and sentence tokens combined


def compute_log_likelihoods(reconstructor: Network, pairs: Sequence[SentenceProgramPair]) -> list[float]:
    """Return log p(sentence | program) for each of `pairs`."""
    if not pairs:
        return []
    dataset = Dataset(reverse_pairs(pairs), reconstructor.vocabulary, reconstructor.automaton, reconstructor.config)
    step_counts = dataset.targets.steps.lengths
    order, totals = np.argsort(-step_counts, kind="stable"), np.zeros(len(pairs))  # batches are sorted longest first
    batch_ids = (step_counts + dataset.sources.words.lengths)[order].cumsum() // _MAX_TOKENS_PER_BATCH
    for example_indices in np.split(order, np.flatnonzero(np.diff(batch_ids)) + 1):
        sources, targets, _ = move_to_device(dataset.batch(example_indices, 1.0), reconstructor.decoder.combine.device)
        losses = reconstructor.decoder(reconstructor.encode(sources), targets)  # (rows,)
        # (batch_size, max_length)
        padded_losses = targets.seating.unpack(losses[:, None])[:, :, 0] * targets.seating.taken()
        totals[example_indices] = -padded_losses.sum(1).cpu().numpy()
    log_probabilities: list[float] = totals.tolist()
    return log_probabilities


RERANK_MARGIN = math.log(30)  # a program more than this far below the best, in log-probability, is not reranked


def rerank_by_reconstruction(network: Network, pools: list["CandidatePool"]) -> None:
    if network.reconstructor is None:
        return
    entries = [(pool, candidate) for pool in pools for candidate in pool.get_rerank_candidates()]
    pairs = [
        SentenceProgramPair(pool.sentence.words, pool.sentence.column_words, candidate.actions)
        for pool, candidate in entries
    ]
    for (pool, candidate), likelihood in zip(
        entries, compute_log_likelihoods(network.reconstructor, pairs), strict=True
    ):
        pool.reconstruction_scores[candidate.output] = likelihood


class _RankedCandidate(NamedTuple):
    violation_rank: int  # 2 if `language.suits` rejects it, plus 1 if it is pruned
    cost: float
    candidate: Candidate


class CandidatePool:
    """The finished hypotheses of one sentence, converted to programs only until there are enough."""

    def __init__(self, network: Network, sentence: Sentence, beam: BeamConfig, k: int) -> None:
        self.system, self.sentence, self.beam, self.k = network.automaton.system, sentence, beam, k
        self.vocabulary = network.vocabulary
        self.ranked: dict[str, _RankedCandidate] = {}
        self.reranks = network.reconstructor is not None and beam.reconstruction > 0 and beam.width > 1
        self.reconstruction_scores: dict[str, float] = {}  # log P(sentence | program), by output
        self.error = f"no program was complete within {beam.action_limit} actions (beam.max_actions)"
        self.abstention = math.inf, ""  # (cost, reason) of the best program with a missing value

    def add(self, hypotheses: list[Hypothesis]) -> bool:
        """Add `hypotheses`, and return whether any is a program with `violation_rank` 0, or an abstention."""
        valid_outputs: set[str] = set()
        abstains = False
        for hypothesis in sorted(hypotheses, key=self._compute_cost):
            try:
                entry = self._build_ranked_candidate(hypothesis)
            except AbstentionError as error:
                self.abstention, abstains = min(self.abstention, (self._compute_cost(hypothesis), str(error))), True
                continue
            except ExampleError as error:
                self.error = f"no program that the search found is well formed; in the last, {error}"
                continue
            output = entry.candidate.output
            if entry[:2] <= self.ranked.get(output, entry)[:2]:
                self.ranked[output] = entry
            if not entry.violation_rank:
                valid_outputs.add(output)
                if len(valid_outputs) == self.k and not self.reranks:
                    break
        return bool(valid_outputs) or abstains

    def get_rerank_candidates(self) -> list[Candidate]:
        """Return the candidates to rerank by reconstruction, or none if there are fewer than two."""
        if not self.reranks or not self.ranked:
            return []
        best_entry, *other_entries = self._sort_by_cost()
        max_cost = math.inf if self.beam.length_penalty else best_entry.cost + RERANK_MARGIN
        close_candidates = [
            entry.candidate
            for entry in other_entries
            if entry.violation_rank == best_entry.violation_rank and entry.cost < max_cost
        ]
        return [best_entry.candidate, *close_candidates[: self.beam.width - 1]] if close_candidates else []

    def build_parse(self) -> Parse:
        """Return the `k` best candidates. Pruned ones rank last, but remain: an empty answer may be correct."""
        cost, reason = self.abstention
        if reason and all(cost < entry.cost or entry.violation_rank > 1 for entry in self.ranked.values()):
            # The next best program would omit or invent the requested value.
            return Parse(self.sentence.text, (), f"abstained: {reason}", self.sentence, 0.0)
        weight = self.beam.reconstruction / (len(self.sentence.words) + 1) ** self.beam.length_penalty

        def get_sort_key(entry: _RankedCandidate) -> tuple[int, bool, float]:
            likelihood = self.reconstruction_scores.get(entry.candidate.output)
            return entry.violation_rank, likelihood is None, entry.cost - weight * (likelihood or 0)

        candidates = tuple(entry.candidate for entry in sorted(self.ranked.values(), key=get_sort_key)[: self.k])
        if self.reconstruction_scores:  # not comparable across readings, so each rank keeps its previous adjusted score
            original_order = (entry.candidate for entry in self._sort_by_cost())
            candidates = tuple(
                replace(reranked, score_adjustment=original.score + original.score_adjustment - reranked.score)
                for reranked, original in zip(candidates, original_order, strict=False)
            )
        return Parse(self.sentence.text, candidates, None if candidates else self.error, self.sentence)

    def compute_adjusted_score(self, hypothesis: Hypothesis) -> float:
        """Return the score minus the coverage penalty. It never exceeds the score, so it is a valid pruning bound."""
        if not self.beam.coverage:
            return hypothesis.score
        return hypothesis.score - self.beam.coverage * compute_coverage_penalty(
            self.sentence.words, hypothesis.actions, self.vocabulary
        )

    def _sort_by_cost(self) -> list[_RankedCandidate]:
        return sorted(self.ranked.values(), key=lambda entry: entry[:2])

    def _compute_cost(self, hypothesis: Hypothesis) -> float:
        return float(-self.compute_adjusted_score(hypothesis) / len(hypothesis.actions) ** self.beam.length_penalty)

    def _build_ranked_candidate(self, hypothesis: Hypothesis) -> _RankedCandidate:
        language, sentence = self.system.language, self.sentence
        masked = self.system.build(hypothesis.actions, sentence)
        unmasked = language.unmask(masked, sentence)
        output = language.write(unmasked)
        tree = language.read_checked(output)
        answer = language.execute(tree, sentence)
        pruned = self.beam.prune and not language.has_answer(tree, sentence)
        actions, score, attention = hypothesis
        candidate = Candidate(
            output, tree, actions, score, answer, attention, self.compute_adjusted_score(hypothesis) - score
        )
        violation_rank = 2 * (not language.suits(masked, sentence)) + pruned
        if (
            not violation_rank and self.vocabulary.reusable_fields is not None and sentence.table is None
        ):  # any word can be a cell
            check_spans(unmasked, language, self.vocabulary)
        return _RankedCandidate(violation_rank, self._compute_cost(hypothesis), candidate)
