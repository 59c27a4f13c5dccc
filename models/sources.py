"""Sentences as integers, and padded batches of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from treewright.models.tensors.ragged import IntArray, Ragged, to_int_array
from treewright.models.vocabulary import Vocabulary
from treewright.preprocessing.sentences import Sentence


class SourceTokens(NamedTuple):
    words: Sequence[str]
    columns: Sequence[Sequence[str]]


class SourceBatch(NamedTuple):
    """The input of an encoder. Padding is -1."""

    words: Tensor  # (batch_size, words)
    labels: Tensor | None  # (batch_size, syntax_nodes)
    edges: Tensor | None  # (batch_size, edges, 2): source and target indices into the concatenated words and labels
    columns: Tensor | None  # (batch_size, columns, words_per_name)
    spellings: tuple[SourceTokens, ...] = ()  # only for a network that has `WordFeatures`
    features: Tensor | None = None  # (batch_size, words, word_size): `WordFeatures` output, added to embeddings


@dataclass(frozen=True)
class SourceArrays:
    words: Ragged
    labels: Ragged | None
    edges: Ragged | None  # values are (edges, 2)
    columns: Ragged | None  # each sentence's columns, as indices into `column_words`
    column_words: Ragged | None
    spell: Callable[[IntArray], tuple[SourceTokens, ...]] | None

    @classmethod
    def from_sentences(
        cls, sentences: Sequence[Sentence], vocabulary: Vocabulary, with_columns: bool, with_tokens: bool
    ) -> "SourceArrays":
        def get_source_tokens(example_indices: IntArray) -> tuple[SourceTokens, ...]:
            return tuple(SourceTokens(sentences[item].words, sentences[item].column_words) for item in example_indices)

        def encode(lists: Sequence[Sequence[str]], get_id: Callable[[str], int]) -> Ragged:
            return Ragged.from_lists([list(map(get_id, names)) for names in lists])

        labels = edges = columns = column_words = None
        if graphs := [sentence.graph for sentence in sentences if sentence.graph]:
            labels = encode([graph.labels for graph in graphs], vocabulary.get_label_id)
            endpoints = to_int_array(chain.from_iterable(edge for graph in graphs for edge in graph.edges))
            edges = Ragged(endpoints.reshape(-1, 2), to_int_array(len(graph.edges) for graph in graphs))
        if with_columns:
            names = [name for sentence in sentences for name in sentence.column_words]
            columns = Ragged(np.arange(len(names)), to_int_array(len(sentence.column_words) for sentence in sentences))
            column_words = encode(names, vocabulary.get_word_id)
        words = encode([sentence.words for sentence in sentences], vocabulary.get_word_id)
        return cls(words, labels, edges, columns, column_words, get_source_tokens if with_tokens else None)

    def batch(self, example_indices: IntArray, bucket: bool = False) -> SourceBatch:
        words = self.words.padded(example_indices, bucket)
        labels = edges = columns = None
        if self.labels and self.edges:
            labels = self.labels.padded(example_indices, bucket)
            edges = self.edges.padded(example_indices, bucket)
            lengths = self.words.lengths[example_indices, None, None]
            edges += (edges >= lengths) * (words.shape[1] - lengths)  # syntax nodes follow the word padding
        if self.columns and self.column_words:
            column_indices = self.columns.padded(example_indices, bucket)
            names = self.column_words.padded(column_indices[column_indices >= 0], bucket)
            columns = np.full((*column_indices.shape, names.shape[1]), -1)
            columns[column_indices >= 0] = names
        spellings = self.spell(example_indices) if self.spell else ()
        return SourceBatch(
            torch.from_numpy(words),
            _to_optional_tensor(labels),
            _to_optional_tensor(edges),
            _to_optional_tensor(columns),
            spellings,
        )


def _to_optional_tensor(array: IntArray | None) -> Tensor | None:
    return None if array is None else torch.from_numpy(array)
