"""Features added to word embeddings: contextual vectors from a pretrained encoder, and column-name matches."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from treewright.models.config import ModelConfig
from treewright.models.modules.layers import Dropout
from treewright.models.modules.pretrained import Phrase, PretrainedWordEncoder
from treewright.models.sources import SourceArrays, SourceBatch, SourceTokens
from treewright.models.vocabulary import Vocabulary

NO_MATCH, PARTIAL_MATCH, FULL_MATCH = range(3)


class WordFeatures(nn.Module):
    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.reader = None
        if config.pretrained:
            if vocabulary.pretrained is None:
                raise ValueError("the vocabulary lacks the pretrained encoder's tokeniser")
            self.reader = PretrainedWordEncoder(vocabulary.pretrained, config.word_size)
        self.matches = nn.Embedding(2 * 3, config.word_size) if config.column_matches else None
        self.dropout = Dropout(config.encoder_dropout)

    def forward(self, batch: SourceBatch) -> tuple[Tensor, Tensor | None]:
        """Compute the features of the sentences and column names.

        Returns:
            (batch_size, words, word_size), and (batch_size, columns, words_per_name, word_size) or None.
        """
        batch_size, max_length = batch.words.shape
        column_count, max_name_length = (0, 0) if batch.columns is None else batch.columns.shape[1:]
        stride = max_length + column_count * max_name_length  # rows per sentence: its words, then each column's words
        starts = [0, *range(max_length, stride, max_name_length or 1)]
        texts: list[list[Phrase]] = [
            [
                [(word, row) for row, word in enumerate(phrase, batch_index * stride + start)]
                for start, phrase in zip(starts, [source_tokens.words, *source_tokens.columns], strict=False)
            ]
            for batch_index, source_tokens in enumerate(batch.spellings)
        ]
        components = [] if self.reader is None else [self.dropout(self.reader(texts, batch_size * stride))]
        if self.matches is not None:
            match_ids = np.zeros(batch_size * stride, np.int64)
            rows = [row for text in texts for phrase in text for _, row in phrase]
            match_ids[rows] = [
                match_id
                for source_tokens in batch.spellings
                for match_id in _compute_match_ids(source_tokens, with_columns=bool(column_count))
            ]
            components.append(self.matches(torch.from_numpy(match_ids).to(batch.words.device)))
        features: Tensor = sum(components[1:], components[0]).view(batch_size, stride, -1)
        return features[:, :max_length], features[:, max_length:].view(
            batch_size, column_count, max_name_length, -1
        ) if column_count else None


def iter_encoder_inputs(sources: SourceArrays) -> Iterator[list[Phrase]]:
    """Yield the pretrained encoder's input for each sentence in `sources`."""
    assert sources.spell is not None
    for index in range(len(sources.words.lengths)):
        ((words, columns),) = sources.spell(np.array([index]))
        yield [[(word, 0) for word in phrase] for phrase in [words, *(columns if sources.columns else ())]]


def find_column_matches(source_tokens: SourceTokens) -> tuple[list[int], list[list[int]]]:
    """Return NO_MATCH, PARTIAL_MATCH or FULL_MATCH for each word of the sentence and of each column name."""
    words, *names = ([_stem_word(word) for word in phrase] for phrase in (source_tokens.words, *source_tokens.columns))
    positions: dict[str, list[int]] = {}
    for position, word in enumerate(words):
        positions.setdefault(word, []).append(position)
    word_matches, name_matches = [NO_MATCH] * len(words), []
    for name in names:
        for position in (position for word in name for position in positions.get(word, ())):
            word_matches[position] = max(word_matches[position], PARTIAL_MATCH)
        full_match_starts = [
            position for position in positions.get(name[0], ()) if words[position : position + len(name)] == name
        ]
        for position in full_match_starts:
            word_matches[position : position + len(name)] = [FULL_MATCH] * len(name)
        name_matches.append(
            [FULL_MATCH if full_match_starts else PARTIAL_MATCH if word in positions else NO_MATCH for word in name]
        )
    return word_matches, name_matches


def _compute_match_ids(source_tokens: SourceTokens, with_columns: bool) -> list[int]:
    word_matches, name_matches = find_column_matches(source_tokens)
    return word_matches + [3 + match_id for name in name_matches for match_id in name] * with_columns


def _stem_word(word: str) -> str:
    """Return an approximate stem, so that "players" matches "Player". Numbers are not truncated."""
    return word.casefold().removesuffix("s")[:5] if word.isalpha() and len(word) > 2 else word.casefold()
