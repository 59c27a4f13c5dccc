"""Locating values in one sentence: text, numbers, dates and clock times, each as a range of words."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple, TypeVar

from pydantic import Field

from treewright.preprocessing.config import Config
from treewright.preprocessing.notations.nodes import remove_whitespace
from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.values.casing import fold_text
from treewright.preprocessing.values.dates import DateDirection, TemporalKind, TemporalMatch, find_temporal_matches
from treewright.preprocessing.values.morphology import find_regular_suffix, list_stem_endings
from treewright.preprocessing.values.numbers import NumberMatch, find_numbers
from treewright.preprocessing.values.quantities.definitions import Unit
from treewright.preprocessing.values.tokenizer import find_content_end
from treewright.preprocessing.values.units import Quantity, find_quantities

_DIGIT_GROUPS = re.compile(r"[+(]{0,2}[0-9](?:[ ().-]{0,3}[0-9]){4,}")
_INITIALISM_END = re.compile(r"(?<![^\W\d])[^\W\d]\.[^\W\d]\Z")


class _DigitMatch(NamedTuple):
    start: int
    end: int


Match = TypeVar("Match", NumberMatch, TemporalMatch, _DigitMatch, Quantity)


class CopyOptions(Config):
    """The conventions by which a corpus's programs hold words of their sentences."""

    spacing: dict[str, Literal["", " "]] = Field(
        default_factory=dict, description="Spaces added or removed in copied words: `9pm: ' '` writes 4pm as 4 pm."
    )
    stem_endings: dict[str, str] = Field(
        default_factory=dict, description="For a suffix in `text.suffixes`, the letters of the stem that it replaces."
    )
    split_connectors: list[str] | None = Field(
        None, description="The connectors, such as `-`, at which a copied span may cut a compound; null allows all."
    )
    initialism_period: bool = Field(True, description="A sentence's final period belongs to a copied `D.C.` or `p.m.`")
    date_direction: DateDirection = Field("future", description="Which occurrence a date without a year refers to.")


class SpanMatcher:
    def __init__(self, sentence: Sentence, options: CopyOptions) -> None:
        self.sentence, self.options = sentence, options
        self._temporal_spans: dict[TemporalKind, dict[range, TemporalMatch]] = {}
        self._quantity_spans: dict[Unit | None, dict[range, Quantity]] = {}

    def find(self, value: str) -> Iterator[range]:
        """Yield the ranges of whole words that spell `value`, whatever their case and spacing."""
        key = make_key(value)
        yield from self._find_key(key)
        if (end := find_content_end(key)) < len(key):  # the sentence's final punctuation is not among its words
            yield from (span for span in self._find_key(key[:end]) if span.stop == len(self.sentence.words))
        for ending in sorted(list_stem_endings(self.sentence.locale).union(self.options.stem_endings.values())):
            if key.endswith(ending_key := make_key(ending)):
                stems = self._find_key(key.removesuffix(ending_key))
                yield from (span for span in stems if make_key(self._get_stem_ending(span)) == ending_key)

    def _find_key(self, key: str) -> Iterator[range]:
        offset, indices = -1, self.index_by_key_offset
        while key and (offset := self.key.find(key, offset + 1)) >= 0:
            if offset in indices and offset + len(key) in indices:
                yield range(indices[offset], indices[offset + len(key)])

    @cached_property
    def word_keys(self) -> list[str]:
        return [make_key(self.sentence.text[start:end]) for start, end in self.sentence.spans]

    @cached_property
    def key(self) -> str:
        return "".join(self.word_keys)

    @cached_property
    def index_by_key_offset(self) -> dict[int, int]:
        """For each offset in `key` at which a word starts, and for its length, the index of that word."""
        return {offset: index for index, offset in enumerate(accumulate(map(len, self.word_keys), initial=0))}

    def find_words(self, words: tuple[str, ...]) -> Iterator[range]:
        """Yield the ranges that consist of exactly `words`, as the encoder reads them."""
        own_words = self.sentence.words
        starts = range(len(own_words) - len(words) + 1) if words else ()
        return (range(start, start + len(words)) for start in starts if own_words[start : start + len(words)] == words)

    def has_phrase(self, phrases: Iterable[str]) -> bool:
        return any(any(self.find_words(tuple(phrase.split()))) for phrase in phrases)

    def find_markers(self, value: str) -> list[range]:
        """Return the words that a lexicon put in place of a phrase for `value`."""
        return [span for span, marker_value in self.marker_spans.items() if marker_value == value]

    @cached_property
    def marker_spans(self) -> dict[range, str]:
        words, markers = self.sentence.words, self.sentence.markers
        return {range(index, index + 1): markers[word] for index, word in enumerate(words) if word in markers}

    @cached_property
    def number_spans(self) -> dict[range, NumberMatch]:
        return self._align(find_numbers(self._content, self.sentence.locale))

    @cached_property
    def digit_spans(self) -> dict[range, str]:
        """The digits of each code that is typed in groups, such as a phone number."""
        matches = self._align(_DigitMatch(*match.span()) for match in _DIGIT_GROUPS.finditer(self._content))
        return {span: re.sub(r"\D", "", self.sentence.text[start:end]) for span, (start, end) in matches.items()}

    def get_temporal_spans(self, kind: TemporalKind) -> dict[range, TemporalMatch]:
        if kind not in self._temporal_spans:
            self._temporal_spans[kind] = self._align(find_temporal_matches(self._content, self.sentence.locale, kind))
        return self._temporal_spans[kind]

    def get_quantity_spans(self, expected: Unit | None = None) -> dict[range, Quantity]:
        """A span leaves out the outer unit, which another argument may copy, unless it is like `half an hour`."""
        if expected not in self._quantity_spans:
            quantities = []
            for quantity in find_quantities(self._content, self.sentence.locale, expected):
                first, last = quantity.parts[0], quantity.parts[-1]
                is_fraction_word = 0 < (last.value or 0) < 1 and self.sentence.text[last.start].isalpha()
                end = quantity.end if quantity.is_implied or is_fraction_word else last.end
                quantities.append(quantity._replace(start=first.start, end=end))
            self._quantity_spans[expected] = self._align(quantities)
        return self._quantity_spans[expected]

    @property
    def _content(self) -> str:
        return self.sentence.text[: self.sentence.spans[-1][1]]

    def _align(self, matches: Iterable[Match]) -> dict[range, Match]:
        """Key each match by its words. One that is only part of a word, as in a URL, is no value."""
        starts, ends = zip(*self.sentence.spans, strict=True)
        spans = {range(bisect_right(ends, match.start), bisect_left(starts, match.end)): match for match in matches}
        return {
            span: match
            for span, match in spans.items()
            if span and starts[span[0]] >= match.start and ends[span[-1]] <= match.end
        }

    def get_offsets(self, span: range) -> tuple[int, int]:
        """Return the start and end of `span` in the text."""
        start, end = self.sentence.get_offsets(span)
        return start, end + (self.options.initialism_period and self.precedes_initialism_period(span))

    def precedes_initialism_period(self, span: range) -> bool:
        if span.stop < len(self.sentence.words):
            return False
        text, (start, end) = self.sentence.text, self.sentence.get_offsets(span)
        return text.startswith(".", end) and bool(_INITIALISM_END.search(text[start:end]))

    def get_text(self, span: range) -> str:
        return self.sentence.text[slice(*self.get_offsets(span))] + self._get_stem_ending(span)

    def get_final_punctuation(self, span: range) -> str:
        """Return the punctuation that follows `span` if that ends the sentence."""
        is_last = span.stop == len(self.sentence.words)
        return self.sentence.text[self.get_offsets(span)[1] :].rstrip() if is_last else ""

    def is_whole_words(self, span: range) -> bool:
        """Whether `span` starts after a space, as the `m` of `I'm` does not."""
        start = self.sentence.spans[span.start][0]
        return not start or self.sentence.text[start - 1].isspace()

    def _get_stem_ending(self, span: range) -> str:
        """Return the letters that the suffix after `span` replaces."""
        spans, keys, locale = self.sentence.spans, self.word_keys, self.sentence.locale
        if not (self.options.stem_endings or list_stem_endings(locale)):
            return ""

        def is_inside_word(index: int) -> bool:
            is_adjacent = 0 < index < len(spans) and spans[index][0] == spans[index - 1][1]
            return is_adjacent and keys[index - 1][:1].isalpha() and keys[index][:1].isalpha()

        if not is_inside_word(span.stop):
            return ""
        start, stop = span.stop, span.stop
        while is_inside_word(start):
            start -= 1
        while is_inside_word(stop):
            stop += 1
        stem, suffix = "".join(keys[start : span.stop]), "".join(keys[span.stop : stop])
        match = find_regular_suffix(stem + suffix, locale)
        ending = self.options.stem_endings.get(suffix, match.ending if match and match.offset == len(stem) else "")
        return ending.upper() if self.sentence.text[spans[start][0] : spans[stop - 1][1]].isupper() else ending


def make_key(text: str) -> str:
    """Return `text` without case, spaces and invisible characters."""
    if not text.isascii():
        text = "".join(character for character in text if unicodedata.category(character) != "Cf")
    return fold_text(remove_whitespace(text))
