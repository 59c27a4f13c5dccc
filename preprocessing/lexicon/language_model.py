"""A trigram language model of the training sentences. It distinguishes `the r0 runs` from `the s0 runs`."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

BOUNDARY_TOKEN = "<s>"  # sentence boundary token
UNKNOWN = "<unk>"
Context = tuple[str, str]
START: Context = (BOUNDARY_TOKEN, BOUNDARY_TOKEN)


def count_trigrams(sentences: Iterable[Sequence[str]]) -> dict[str, int]:
    padded = ([*START, *words, BOUNDARY_TOKEN] for words in sentences)
    return dict(Counter(" ".join(words[index : index + 3]) for words in padded for index in range(len(words) - 2)))


class TrigramModel:
    """A trigram model with Witten-Bell interpolation."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        self.counts, self.totals, self.distinct_counts = (Counter[tuple[str, ...]]() for _ in range(3))
        for text, count in counts.items():
            words = tuple(text.split(" "))
            for ngram in (words, words[1:], words[2:]):
                self.distinct_counts[ngram[:-1]] += ngram not in self.counts
                self.totals[ngram[:-1]] += count
                self.counts[ngram] += count

    def log_probability(self, context: Context, word: str) -> float:
        probability = 1 / (self.distinct_counts[()] + 1)
        for history in ((), context[1:], context):
            if distinct_count := self.distinct_counts[history]:
                probability = (self.counts[*history, word] + distinct_count * probability) / (
                    self.totals[history] + distinct_count
                )
        return math.log(probability)
