"""Decode sentences into validated programs: beam search, well-formedness checks, pruning and reranking."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import compress

import torch

from treewright.models.config import BeamConfig
from treewright.models.inference.beam_search import BeamSearch
from treewright.models.inference.replay.single_sentence import acquire_recordings
from treewright.models.inference.reranking import (
    RERANK_MARGIN,
    CandidatePool,
    rerank_by_reconstruction,
)
from treewright.models.inference.results import Parse
from treewright.models.network import Network
from treewright.models.tensors.runtime import raise_malloc_thresholds
from treewright.preprocessing.sentences import Sentence

# Batch limits: hypotheses per device type, and source items (words, nodes, columns) per hypothesis.
_MAX_BATCH_ROWS = {"cpu": 192, "cuda": 8192}
_SOURCE_ITEMS_PER_ROW = 24


def decode_sentences(
    network: Network,
    sentences: Sequence[Sentence],
    beam: BeamConfig,
    k: int = 1,
    with_attention: bool = False,
    update_progress: Callable[[int], None] | None = None,
) -> list[Parse]:
    """Return the `k` best programs for each sentence. `network` must be in eval mode."""
    parses: dict[int, Parse] = {}
    first_index_by_key: dict[Hashable, int] = {}  # duplicates are common, and are searched only once
    keys = (
        (
            sentence.text,
            sentence.words,
            sentence.graph,
            id(sentence.table),
            sentence.reference_time,
            *sentence.markers.items(),
        )
        for sentence in sentences
    )
    first_indices = [first_index_by_key.setdefault(key, index) for index, key in enumerate(keys)]
    duplicate_counts = Counter(first_indices)
    raise_malloc_thresholds()
    max_rows = _MAX_BATCH_ROWS[network.decoder.combine.device.type]
    with torch.inference_mode():
        for batch_indices in _batch_by_size(sentences, duplicate_counts, max_rows):
            batch_sentences = [sentences[index] for index in batch_indices]
            pools = [CandidatePool(network, sentence, beam, k) for sentence in batch_sentences]
            with acquire_recordings(network, batch_sentences) as recordings:
                _run_search(BeamSearch(network, batch_sentences, with_attention, recordings), pools, beam, k, max_rows)
            rerank_by_reconstruction(network, pools)
            parses.update(zip(batch_indices, (pool.build_parse() for pool in pools), strict=True))
            if update_progress:
                update_progress(sum(duplicate_counts[index] for index in batch_indices))
    return [parses[index] for index in first_indices]


def _batch_by_size(
    sentences: Sequence[Sentence], sentence_indices: Iterable[int], max_rows: int
) -> Iterator[list[int]]:
    """Yield batches of indices sorted by sentence size, so that padding is small even with one very long sentence."""
    sizes = [sentence.size for sentence in sentences]
    batch_indices: list[int] = []
    for index in sorted(sentence_indices, key=sizes.__getitem__):
        if batch_indices and (
            len(batch_indices) == max_rows or (len(batch_indices) + 1) * sizes[index] > max_rows * _SOURCE_ITEMS_PER_ROW
        ):
            yield batch_indices
            batch_indices = []
        batch_indices.append(index)
    if batch_indices:
        yield batch_indices


def _run_search(search: BeamSearch, pools: list["CandidatePool"], beam: BeamConfig, k: int, max_rows: int) -> None:
    """Run greedy search, then beam search only for sentences whose greedy program is not provably the best."""
    width, ranks_by_score = max(beam.width, k), not beam.length_penalty
    score_thresholds, needs_beam_search = [-math.inf] * len(pools), [True] * len(pools)
    if ranks_by_score or width == 1:
        for index, result in enumerate(search.run(range(len(pools)), 1, beam.action_limit, 1)):
            if pools[index].add(result.hypotheses) and k == 1:
                score_thresholds[index] = (
                    pools[index].compute_adjusted_score(result.hypotheses[0]) - RERANK_MARGIN * pools[index].reranks
                )
                needs_beam_search[index] = score_thresholds[index] < result.best_pruned_score
    if width == 1:
        return
    remaining_indices, batch_size = list(compress(range(len(pools)), needs_beam_search)), max(1, 5 * max_rows // width)
    for start in range(0, len(remaining_indices), batch_size):
        sentence_indices = remaining_indices[start : start + batch_size]
        results = search.run(
            sentence_indices, width, beam.action_limit, width, score_thresholds, narrow=not ranks_by_score
        )
        for index, result in zip(sentence_indices, results, strict=True):
            pools[index].add(result.hypotheses)
