"""Compose terms into a count, and split a compound word into terms. The rules are the same in every language."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from treewright.preprocessing.values.numerals.terms import NAN, NumberVocabulary, Term, TermKind

MAX_TERM_COUNT = 48
MAX_SCALED_VALUE = 10**24
SCALE_KINDS = (TermKind.SCALE, TermKind.MULTIPLIER)
_UNIT_FIRST_LANGUAGES = ("de", "nl", "da", "ar")
COMPOUND_KINDS = (TermKind.ATOM, *SCALE_KINDS, TermKind.CONNECTOR, TermKind.HALF_SUFFIX, TermKind.ORDINAL_SUFFIX)


class _Addend(NamedTuple):
    value: Decimal
    limit: Decimal | int  # the next addend must be less than this
    is_scaled: bool = False


def _get_addend_limit(term: Term) -> int:
    """Return 10 for twenty and décimo, 100 for doscientos, and 0 for ten, twelve and numerals."""
    if term.kind is TermKind.NUMERAL or (term.value <= 10 and not term.is_ordinal):
        return 0
    digits = str(int(term.value))
    return 10 ** (len(digits) - 1) if len(digits.rstrip("0")) == 1 else 0


def _apply_scale(addends: list[_Addend], term: Term, previous: Term | None, language: str) -> list[_Addend] | None:
    """Multiply the trailing addends that are below the scale `term`. Return None if that is not grammatical."""
    scale, index = term.value, len(addends)
    while index and addends[index - 1].limit < scale:
        index -= 1
    count = sum((addend.value for addend in addends[index:]), Decimal(0)) if index < len(addends) else Decimal(1)
    if index == len(addends) and term.kind is TermKind.MULTIPLIER:
        return None
    if count.is_nan():
        return [_Addend(NAN, scale, True)]
    if scale == 1000 and count >= 1000:
        return None  # 2700K is a color temperature
    if scale <= 100 and previous and index < len(addends):
        if count >= (100 if language == "en" else 20):
            return None
        if previous.kind is TermKind.NUMERAL and language == "fr":
            return None  # `5 cents` is money
    if abs(count) * scale >= (addends[index - 1].limit if index else MAX_SCALED_VALUE):
        return None
    return [*addends[:index], _Addend(count * scale, scale, True)]


def is_unit_before_tens(terms: Sequence[Term]) -> bool:
    """Check for the three terms of `fünf und zwanzig`."""
    if [term.kind for term in terms] != [TermKind.ATOM, TermKind.CONNECTOR, TermKind.ATOM]:
        return False
    return 0 < terms[0].value < 10 and terms[2].value in range(20, 100, 10)


def compose_count(terms: Sequence[Term], start: int, language: str) -> tuple[Decimal, int]:
    """Read the longest sum of products at `terms[start]`, such as `two hundred and five thousand`.

    Returns:
        The value, and the index after its last term, which is `start` if there is no count.
    """
    addends: list[_Addend] = []
    result = before_connector = (NAN, start)
    previous = None
    for index in range(start, min(len(terms), start + MAX_TERM_COUNT)):
        term = terms[index]
        kind, value = term.kind, term.value
        limit = addends[-1].limit if addends else 0
        if previous and previous.is_ordinal and (language == "en" or not term.is_ordinal):
            break
        if kind in SCALE_KINDS:
            if previous and previous.kind is TermKind.CONNECTOR and language == "en":
                break
            scaled = _apply_scale(addends, term, previous, language)
            if scaled is None:
                # `one hundred and two hundred` is two numbers.
                return before_connector if before_connector[1] > start else result
            addends = scaled
        elif not previous:
            if kind not in (TermKind.ATOM, TermKind.NUMERAL):
                break
            addends.append(_Addend(abs(value), _get_addend_limit(term)))
        elif (
            language in _UNIT_FIRST_LANGUAGES
            and index - 2 >= start
            and is_unit_before_tens(terms[index - 2 : index + 1])
        ):
            addends[-1] = _Addend(addends[-1].value + value, 0)
        elif language in _UNIT_FIRST_LANGUAGES and is_unit_before_tens(terms[index - 1 : index + 2]):
            continue
        elif kind is TermKind.CONNECTOR or (kind is TermKind.ATOM and not value and language in ("zh", "yue")):
            if limit < 100 or (previous.kind is kind and kind is TermKind.CONNECTOR):
                break
            before_connector, previous = result if kind is TermKind.CONNECTOR else before_connector, term
            continue
        elif kind in (TermKind.ATOM, TermKind.NUMERAL) and not value.is_nan() and 0 < value < limit:
            is_scaled = index + 1 < len(terms) and terms[index + 1].kind in SCALE_KINDS
            if kind is TermKind.NUMERAL and not (is_scaled or (previous.end == term.start and limit > 10)):
                break
            if term.is_ordinal and value == 2 and limit == 10 and not previous.is_ordinal and language != "uk":
                break  # `veinte segundo` has a unit
            is_abbreviated = language in ("zh", "yue") and previous.kind in SCALE_KINDS and term.end - term.start == 1
            if is_abbreviated and value < 10 and not is_scaled:
                value *= Decimal(limit) / 10  # 三万五 is 35,000
                addends.append(_Addend(value, 0))
            else:
                addends.append(_Addend(value, _get_addend_limit(term)))
        else:
            break
        previous = term
        result = sum((addend.value for addend in addends), Decimal(0)), index + 1
    return result


def _is_compound(terms: list[Term], language: str) -> bool:
    """Check that `terms`, the parts of one word, are one number."""
    if terms[-1].kind in (TermKind.HALF_SUFFIX, TermKind.ORDINAL_SUFFIX):
        terms = terms[:-1]
    if terms[0].kind is TermKind.CONNECTOR and language in ("ar", "he"):  # `and` is a prefix
        terms = terms[1:]
    elif terms[0].kind is TermKind.MULTIPLIER:  # its count is the previous word
        terms = [terms[0]._replace(kind=TermKind.SCALE), *terms[1:]]
    return bool(terms) and compose_count(terms, 0, language)[1] == len(terms)


def split_word(text: str, start: int, vocabulary: NumberVocabulary) -> list[Term]:
    """Return the terms of the word or phrase at `text[start]`, or nothing if any part of it is no term."""
    visited_offsets = set()

    def extend_terms(terms: list[Term], offset: int) -> list[Term]:
        for term in vocabulary.match_terms(text, offset):
            if terms and term.kind not in COMPOUND_KINDS:
                continue
            extended = [*terms, term]
            is_extensible = term.kind in COMPOUND_KINDS and not vocabulary.is_unspaced
            if is_extensible and term.end not in visited_offsets and len(extended) < MAX_TERM_COUNT:
                visited_offsets.add(term.end)
                if complete := extend_terms(extended, term.end):
                    return complete
            if vocabulary.word_end.match(text, term.end) and (not terms or _is_compound(extended, vocabulary.language)):
                return extended
        return []

    return extend_terms([], start)
