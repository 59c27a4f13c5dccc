"""Terms, the tokens of the number grammar, and the vocabulary that maps words to them."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from treewright.preprocessing.values.casing import fold_text

# `\w` omits combining marks, which include the vowel signs of Indic scripts and Thai.
LETTER = r"(?:[^\W\d_\xb2\xb3\xb9\xbc-\xbe\u2070-\u218f]|[\u0300-\u036f\u0900-\u0963\u0970-\u0e4e])"
# Normalization keeps only these distinctions that NFKC removes: no-break spaces, ordinal indicators, ½ and ².
_PRESERVED = re.compile(r"[\xaa\xb2\xb3\xb9\xba\xbc-\xbe\u2070-\u209f\u2150-\u218f\uff0c\u2026]")
_TRANSLATION = str.maketrans(
    {"\u2212": "-", "\u2010": "-", "\u2019": "'", "\u02bc": "'", "\u2044": "/", "\u066a": "%", "\u0451": "\u0435"}
    | dict.fromkeys("\u0622\u0623\u0625", "\u0627")  # alef with and without hamza
    | dict.fromkeys("\xad\u200b\u200e\u200f\u061c\u2060")  # invisible format characters
    | dict.fromkeys(map(chr, range(0x064B, 0x0653)))  # Arabic vowel marks
)
_SEPARATOR = re.compile(r"\s+|-")


class TermKind(Enum):
    NUMERAL = auto()  # digits
    ATOM = auto()  # a number that is looked up, not computed: seven, quatre-vingt-dix, doscientos
    SCALE = auto()  # hundred, million
    MULTIPLIER = auto()  # a scale that is no number without a count: k, millones
    DENOMINATOR = auto()  # quarter, thirds
    FRACTION = auto()  # half, anderthalb
    HALF_SUFFIX = auto()  # et demi
    UNIT_AND_HALF = auto()  # 分半; like `two hours and a half`, it puts a unit within the number
    OFFSET = auto()  # a fraction that is added to the number after it, in Hindi
    ARTICLE = auto()  # the `a` of `a hundred`
    ZERO_LETTER = auto()  # the `oh` of `one point oh five`
    CONNECTOR = auto()  # and
    POINT = auto()
    MINUS = auto()
    BELOW_ZERO = auto()
    PERCENT = auto()
    PERCENT_PREFIX = auto()
    ORDINAL_PREFIX = auto()
    ORDINAL_SUFFIX = auto()
    RECIPROCAL = auto()  # joins a denominator to the numerator after it, in Chinese, Japanese and Korean
    IGNORED = auto()  # a phrase that contains a term but has another meaning: au moins


class WordSense(NamedTuple):
    kind: TermKind
    value: Decimal = Decimal(0)
    is_ordinal: bool = False


class Term(NamedTuple):
    start: int
    end: int
    kind: TermKind
    value: Decimal  # NaN for an ambiguous numeral
    is_ordinal: bool = False


NAN = Decimal("NaN")


@lru_cache(maxsize=4096)
def _normalize_cluster(cluster: str) -> str:
    if cluster[0].isdecimal():
        return str(unicodedata.decimal(cluster[0]))
    if cluster in "\xa0\u2007\u2009\u202f":
        return "\xa0"
    if not _PRESERVED.match(cluster):
        cluster = unicodedata.normalize("NFKC", cluster)
    return fold_text(cluster).translate(_TRANSLATION)


def normalize_text(text: str) -> tuple[str, list[tuple[int, int]] | None]:
    """Fold case, normal form and digit scripts.

    Returns:
        The normalized text, and the range in `text` of each of its characters (None if the offsets are equal).
    """
    if text.isascii():
        return text.lower(), None
    starts = [
        index
        for index, character in enumerate(text)
        if not index or not (unicodedata.category(character)[0] == "M" or "\u1160" <= character <= "\u11ff")
    ]
    clusters, ranges = [], []
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        clusters.append(_normalize_cluster(text[start:end]))
        ranges += [(start, end)] * len(clusters[-1])
    return "".join(clusters), ranges


def normalize_phrase(phrase: str) -> str:
    """Return the vocabulary key of `phrase`: normalized, with one space for each separator."""
    return " ".join(normalize_text(phrase)[0].replace("-", " ").split())


class NumberVocabulary:
    """The number words of one language, keyed by `normalize_phrase`."""

    def __init__(self, language: str) -> None:
        self.language = language
        self.is_unspaced = language in ("zh", "yue", "ja")
        self.senses: dict[str, WordSense] = {}
        self.prefixes: set[str] = set()
        self.common_words: set[str] = set()
        self.bound_forms: set[str] = set()  # never the end of a word: Italian `cent` in `centotto`
        self.word_end = re.compile("" if self.is_unspaced else f"(?!{LETTER})")

    def add_phrase(self, phrase: str, sense: WordSense) -> None:
        """Add the normalized `phrase`, unless it already has a sense."""
        self.senses.setdefault(phrase, sense)
        while phrase and phrase not in self.prefixes:
            self.prefixes.add(phrase)
            phrase = phrase[:-1]

    def match_terms(self, text: str, start: int) -> Iterator[Term]:
        """Iterate over the phrases that start at `text[start]`, longest first."""
        terms = []
        phrase, index = "", start
        while index < len(text):
            character = text[index]
            if not character.isalpha() and (separator := _SEPARATOR.match(text, index)):
                phrase, index = phrase + " ", separator.end()
            else:
                phrase, index = phrase + character, index + 1
            if phrase not in self.prefixes:
                break
            sense = self.senses.get(phrase)
            if sense and not (phrase in self.bound_forms and self.word_end.match(text, index)):
                terms.append(Term(start, index, *sense))
        return reversed(terms)
