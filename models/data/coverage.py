"""Coverage penalty: a program should contain the input words that programs usually copy, and no others."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treewright.models.tensors.ragged import Ragged
from treewright.models.vocabulary import Vocabulary
from treewright.preprocessing.transitions.base import Action, ActionKind
from treewright.preprocessing.values.casing import fold_text

_PRIOR_WEIGHT = 0.5  # pseudo-count, in sentences
_TOKEN_KINDS = (ActionKind.TOKEN, ActionKind.WORD)


def compute_copy_log_odds(
    table: pa.Table, decoder: str, vocabulary_words: Sequence[str], ignores_case: bool = False
) -> list[float]:
    """Return, by word id, the log-odds that a program contains the word given that its sentence does.

    The prior is the copy rate of words that occur in exactly one sentence. The unknown word keeps the prior.
    """
    flat_words = pc.list_flatten(table["words"])
    if ignores_case:
        forms = pc.unique(flat_words)
        flat_words = pa.array(map(fold_text, forms.to_pylist()), pa.string()).take(pc.index_in(flat_words, forms))
        vocabulary_words = list(map(fold_text, vocabulary_words))
    unique_words = pc.unique(flat_words)
    words = Ragged(np.asarray(pc.index_in(flat_words, unique_words)), np.asarray(pc.list_value_length(table["words"])))
    # Each key encodes a (sentence, word) pair.
    occurrences = words.locate(np.arange(table.num_rows))[0] * len(unique_words) + words.values
    steps = pc.list_flatten(table[decoder])
    kinds, positions = (np.asarray(pc.struct_field(steps, name)) for name in ("kind", "position"))
    starts = np.repeat(words.starts, np.asarray(pc.list_value_length(table[decoder])))
    copied = (starts + positions)[np.isin(kinds, _TOKEN_KINDS) & (positions >= 0)]
    sentence_counts, copy_counts = (
        np.bincount(np.unique(keys) % len(unique_words), minlength=len(unique_words) + 1)
        for keys in (occurrences, occurrences[copied])
    )
    prior = (copy_counts[sentence_counts == 1].sum() + 0.5) / ((sentence_counts == 1).sum() + 1)
    # The last entry is for words that do not occur in `table`.
    probabilities = (copy_counts + _PRIOR_WEIGHT * prior) / (sentence_counts + _PRIOR_WEIGHT)
    word_indices = pc.index_in(pa.array([None, *vocabulary_words], pa.string()), unique_words).fill_null(
        len(unique_words)
    )
    log_odds: list[float] = np.log(probabilities / (1 - probabilities))[np.asarray(word_indices)].round(3).tolist()
    return log_odds


def compute_coverage_penalty(words: Iterable[str], actions: Iterable[Action], vocabulary: Vocabulary) -> float:
    """Sum |log-odds| over the `words` that the program contains or omits contrary to their log-odds. At least 0."""
    program_tokens = {action.value for action in actions if action.kind in _TOKEN_KINDS}
    log_odds = ((word, vocabulary.holding_odds[vocabulary.get_word_id(word)]) for word in set(words))
    return math.fsum(abs(value) for word, value in log_odds if (value > 0) != (word in program_tokens))
