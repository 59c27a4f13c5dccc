"""Initialization of word embeddings from a GloVe-format file."""

import math

import torch
from torch import nn

from treewright.models.vocabulary import UNKNOWN, Vocabulary
from treewright.utils.errors import TreewrightError


def load_word_vectors(embedding: nn.Embedding, vocabulary: Vocabulary, path: str) -> None:
    """Initialize `embedding` from `path`, with one word and vector per line. Lookup falls back to lower case."""
    size = embedding.embedding_dim
    vectors = _read_vectors(path, size, {form for word in vocabulary.words for form in (word, word.lower())})
    vectors_by_id = {
        word_id: vector
        for word_id, word in enumerate(vocabulary.words, UNKNOWN + 1)
        if (vector := vectors.get(word) or vectors.get(word.lower()))
    }
    if not vectors_by_id:
        raise TreewrightError(f"{path}: it has no word of the training sentences; check model.word_vectors")
    with torch.no_grad():
        loaded = torch.tensor(list(vectors_by_id.values()))
        embedding.weight.normal_(std=float(loaded.std(correction=0)))  # same scale for words without a vector
        embedding.weight[list(vectors_by_id)] = loaded


def _read_vectors(path: str, size: int, requested_words: set[str]) -> dict[str, list[float]]:
    vectors: dict[str, list[float]] = {}
    try:
        with open(path, encoding="utf-8-sig") as file:
            for line_number, line in enumerate(file, 1):
                word, *rest = line.split(maxsplit=1) or [""]
                if word not in requested_words or word in vectors:
                    continue
                parts = rest[0].split() if rest else []
                try:
                    vector = list(map(float, parts[-size:]))
                except ValueError:
                    vector = [math.nan]
                if not all(map(math.isfinite, vector)):
                    raise TreewrightError(f"{path}:{line_number}: expected a word and then {size} numbers")
                if len(parts) == size:
                    vectors[word] = vector
                elif not vectors and (line_number, len(parts)) != (1, 1):  # skips word2vec's header line
                    raise TreewrightError(
                        f"{path}:{line_number}: the vectors have {len(parts)} numbers; set model.word_size={len(parts)}"
                    )
    except (OSError, UnicodeDecodeError) as error:
        raise TreewrightError(f"{path}: cannot read the word vectors ({error}); name a text file in UTF-8") from None
    return vectors
