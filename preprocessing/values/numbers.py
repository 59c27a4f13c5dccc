"""Find, parse and format numbers in text, in digits or in words."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Context, Decimal, localcontext
from functools import cache, lru_cache
from itertools import pairwise

from treewright.preprocessing.values.numerals.digits import VULGAR_FRACTIONS, read_numerals
from treewright.preprocessing.values.numerals.grammar import WORD_KINDS, NumberMatch, TermParser
from treewright.preprocessing.values.numerals.integers import COMPOUND_KINDS, SCALE_KINDS, split_word
from treewright.preprocessing.values.numerals.terms import LETTER, NumberVocabulary, Term, TermKind, normalize_text
from treewright.preprocessing.values.numerals.words import load_vocabulary

__all__ = ["NumberMatch", "find_numbers", "format_number", "get_number_symbols", "parse_number"]

_MAX_CACHED_TEXT_LENGTH = 1000
_EXACT_CONTEXT = Context(prec=200)  # more digits than any number that the grammar accepts
_MAX_WORD_LENGTH = 64  # longer than any one term
_FUNCTION_WORD_KINDS = (TermKind.ARTICLE, TermKind.CONNECTOR)  # frequent, and no number alone
# Group 1 is the first character of a numeral.
_ASCII_TOKEN = "[a-z]+|([0-9])"
_WORD_TOKEN = rf"([\d{VULGAR_FRACTIONS}])|{LETTER}+"
_LETTER_TOKEN = rf"([\d{VULGAR_FRACTIONS}])|{LETTER}"
_RANGE_SEPARATOR = re.compile(r"\s*(?:[-\u2013~到至]|to|and|or|bis|und|tot|en|et|[aàey])\s*[$€£]?")


@cache
def get_number_symbols(locale: str) -> tuple[str, str]:
    """Return the decimal and group separators of `locale`."""
    if locale == "en":
        return ".", ","
    from babel.numbers import get_decimal_symbol, get_group_symbol

    return get_decimal_symbol(locale), get_group_symbol(locale)


@lru_cache(maxsize=8192)
def _can_start_term(word: str, vocabulary: NumberVocabulary) -> bool:
    return word in vocabulary.prefixes or any(term.kind in COMPOUND_KINDS for term in vocabulary.match_terms(word, 0))


def _scan_terms(text: str, vocabulary: NumberVocabulary, symbols: tuple[str, str]) -> list[Term]:
    pattern = re.compile(_ASCII_TOKEN if text.isascii() else _LETTER_TOKEN if vocabulary.is_unspaced else _WORD_TOKEN)
    terms: list[Term] = []
    offset, numeral_end = 0, -1
    for token in pattern.finditer(text):
        if not token.lastindex and not _can_start_term(token[0][:_MAX_WORD_LENGTH], vocabulary):
            continue
        start = token.start()
        if start < offset:
            continue
        if token.lastindex:
            numerals, offset = read_numerals(text, start, numeral_end, vocabulary.language, symbols)
            terms += numerals
            numeral_end = offset
        elif word_terms := split_word(text, start, vocabulary):
            if start != numeral_end or word_terms[0].kind is not TermKind.ATOM:  # Korean 5일 has a unit
                terms += word_terms
            offset = word_terms[-1].end
    return terms


def _split_runs(text: str, terms: list[Term]) -> Iterator[list[Term]]:
    """Group the terms that may belong to one number. Usually only spaces or a hyphen lie between them."""
    run = terms[:1]
    for last, term in pairwise(terms):
        gap = text[last.end : term.start].strip()
        if (
            not gap
            or text[last.end : term.start] == "-"
            or (last.kind is TermKind.MINUS and len(gap) == 1 and unicodedata.category(gap) == "Sc")
            or (term.kind is TermKind.HALF_SUFFIX and gap.isalpha())
        ):
            run.append(term)
        elif gap == "," and last.kind in SCALE_KINDS and last.value >= 1000 and term.kind in WORD_KINDS:
            run += [Term(last.end, term.start, TermKind.CONNECTOR, Decimal(0)), term]  # `two thousand, five hundred`
        else:
            yield run
            run = [term]
    yield run


def _reject_shared_scales(text: str, terms: list[Term], matches: list[NumberMatch]) -> None:
    """Remove the value of 3 in `3 to 5 million`, which may be 3 or 3,000,000."""
    scales_by_end = {term.end: term.value for term in terms if term.kind in SCALE_KINDS and term.value >= 100}
    for index, (low, high) in enumerate(pairwise(matches)):
        scale = scales_by_end.get(high.end)
        if not (scale and low.value and high.value) or low.end in scales_by_end:
            continue
        if 0 < low.value * scale < high.value and _RANGE_SEPARATOR.fullmatch(text, low.end, high.start):
            matches[index] = low._replace(value=None)


def _find_numbers(text: str, locale: str) -> tuple[NumberMatch, ...]:
    vocabulary = load_vocabulary(locale)
    text, ranges = normalize_text(text)
    with localcontext(_EXACT_CONTEXT):
        terms = _scan_terms(text, vocabulary, get_number_symbols(locale))
        if not terms:
            return ()
        matches: list[NumberMatch] = []
        for run in _split_runs(text, terms):
            if len(run) > 1 or run[0].kind not in _FUNCTION_WORD_KINDS:
                matches += TermParser(text, run, vocabulary).parse_numbers()
        if len(matches) > 1:
            _reject_shared_scales(text, terms, matches)
    if ranges:
        matches = [match._replace(start=ranges[match.start][0], end=ranges[match.end - 1][1]) for match in matches]
    return tuple(matches)


_find_numbers_cached = lru_cache(maxsize=1024)(_find_numbers)


def find_numbers(text: str, locale: str) -> tuple[NumberMatch, ...]:
    """Return the maximal, non-overlapping numbers of `text` in order, with offsets into `text`.

    Case, repeated spaces and Unicode normal form do not affect the values. An ambiguous expression, such as `2,50`
    or `two fifty` under `en`, is one match whose value is None.
    """
    return (_find_numbers_cached if len(text) <= _MAX_CACHED_TEXT_LENGTH else _find_numbers)(text, locale)


def parse_number(text: str, locale: str) -> Decimal | None:
    """Return the value of `text` if all of it, apart from surrounding whitespace, is one number."""
    text = text.strip()
    matches = find_numbers(text, locale)
    return matches[0].value if matches and (matches[0].start, matches[0].end) == (0, len(text)) else None


def format_number(value: Decimal) -> str:
    """Format `value` as plain digits, without exponent, grouping or trailing zeros."""
    digits = f"{value:f}" if value else "0"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits
