"""Group adjacent terms into numbers: signs, decimals, fractions, percentages and ordinals."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from treewright.preprocessing.values.numerals.digits import MAX_NUMERAL_LENGTH, divide_integers
from treewright.preprocessing.values.numerals.integers import SCALE_KINDS, compose_count, is_unit_before_tens
from treewright.preprocessing.values.numerals.terms import NAN, NumberVocabulary, Term, TermKind

_CJK_LANGUAGES = ("zh", "yue", "ja", "ko")
WORD_KINDS = (TermKind.ATOM, TermKind.SCALE)
_END = Term(-1, -1, TermKind.IGNORED, NAN)
_CONTEXT_LENGTH = 32
_PERCENT_SIGN = re.compile(r"\s*%(?!\d)")
_BETWEEN = re.compile(r"\b(?:between|entre|zwischen|tussen|[tf]ra|mellem|بين)\s+\W?\Z")
_CLOCK_UNIT = re.compile("分(?![钟鐘])|刻")
# English only: the words around `point five`, `a third` and `thirty second`.
_POINT_AS_NOUN = re.compile(
    r"\b(?:echo|polka|this|that|the|some|which|what|set|\w+ing|data|check|way|price|bullet|at one)\s+\Z"
)
_OF = re.compile(r"\s+of\b")
_INDEFINITE_ARTICLE = re.compile(r"\b(?:an?|another|for)\s+\Z")
_DEFINITE_ARTICLE = re.compile(r"\b(?:the|my|your|his|her|its|our|their)\s+\Z")
_TIMED_NOUN = re.compile(
    r"[\s-]+(?:\w+\s+)?(?:timer|alarm|count\s*down|interval|delay|break|pause|rest|clip|video|ad|warning|long|time\s*out)s?\b"
)


class NumberMatch(NamedTuple):
    """A number in a text. The range excludes a percent sign, a currency sign and a unit."""

    start: int
    end: int
    value: Decimal | None  # None if the text is ambiguous or only partly readable
    is_ordinal: bool
    is_percent: bool  # `4%` has the value 4
    is_common_word: bool  # a single word that is often no number: one, second, une


class TermParser:
    """Parser of one run of terms with only spaces or hyphens between them.

    Each `_read_*` method takes the index of a term, and returns a value and the index after the terms it consumed.
    """

    def __init__(self, text: str, terms: list[Term], vocabulary: NumberVocabulary) -> None:
        self.text = text
        self.terms = [*terms, _END, _END, _END]  # for lookahead, and `terms[-1]` before the first term
        self.vocabulary = vocabulary
        self.language = vocabulary.language

    def _get_text(self, index: int) -> str:
        return self.text[self.terms[index].start : self.terms[index].end]

    def _is_preceded_by(self, pattern: re.Pattern[str], index: int) -> bool:
        start = self.terms[index].start
        return bool(pattern.search(self.text, max(start - _CONTEXT_LENGTH, 0), start))

    def _read_count(self, index: int) -> tuple[Decimal, int]:
        terms = self.terms
        if terms[index].kind is TermKind.ARTICLE and terms[index + 1].kind is TermKind.SCALE:
            value, end = compose_count(terms, index + 1, self.language)
            return (NAN, index) if terms[index + 1].is_ordinal else (value, end)
        value, end = compose_count(terms, index, self.language)
        if end - index < 3 or terms[end].kind is TermKind.CONNECTOR or not self._is_preceded_by(_BETWEEN, index):
            return value, end
        if terms[end - 1].kind in SCALE_KINDS or is_unit_before_tens(terms[index:end]):
            # `between two hundred and five thousand`
            connectors = [position for position in range(index, end) if terms[position].kind is TermKind.CONNECTOR]
            if connectors:
                return compose_count(terms[index : connectors[0]], 0, self.language)[0], connectors[0]
        return value, end

    def _read_fraction(self, index: int) -> tuple[Decimal, int]:
        """Read `half`, `a quarter`, `two thirds` or `3/4`."""
        first, second = self.terms[index : index + 2]
        if first.kind is TermKind.FRACTION:
            return first.value, index + 1
        if first.kind is TermKind.OFFSET and second.kind in (TermKind.ATOM, TermKind.NUMERAL):
            return first.value + second.value, index + 2
        if first.kind is TermKind.NUMERAL and "/" in self._get_text(index) and first.value.is_finite():
            return (first.value, index + 1) if 0 < first.value < 1 else (NAN, index)
        is_article = first.kind is TermKind.ARTICLE
        if first.kind is TermKind.HALF_SUFFIX or (is_article and second.kind is TermKind.HALF_SUFFIX):
            return NAN, index + 1 + is_article  # `an hour and a half`
        if first.is_ordinal or not (is_article or first.kind is TermKind.ATOM):
            return NAN, index
        numerator = Decimal(1) if is_article else first.value
        if second.kind is TermKind.FRACTION and numerator == 1:
            return second.value, index + 2
        is_denominator = second.kind is TermKind.DENOMINATOR
        if self.language == "en" and second.kind is TermKind.ATOM and second.is_ordinal and 2 < second.value <= 20:
            is_after_integer = self.terms[index - 1].kind is TermKind.CONNECTOR and index > 1
            is_denominator = not is_article or is_after_integer or bool(_OF.match(self.text, second.end))
        if not is_denominator:
            return NAN, index
        return divide_integers(numerator, second.value) if numerator < second.value else NAN, index + 2

    def _read_decimals(self, index: int) -> tuple[Decimal, int]:
        """Read the words after a decimal point: `two five`, `oh five` or `twenty five`."""
        terms, digits, start = self.terms, "", index
        while len(digits) <= MAX_NUMERAL_LENGTH:
            term, end = terms[index], index + 1
            if term.kind is TermKind.NUMERAL and index == start and self._get_text(index).isdigit():
                part = self._get_text(index)
            elif term.kind is TermKind.ZERO_LETTER:
                part = "0"
            elif term.kind in WORD_KINDS and term.value < 1000:
                # Stop before the scale of `one point five million`.
                window = terms[index : index + 4]
                size = next((size for size, item in enumerate(window) if item.value.is_nan() or item.value > 999), 4)
                value, size = compose_count(window[:size], 0, self.language)
                if terms[index + size - 1].is_ordinal:
                    break
                part, end = str(int(value)), index + size
            else:
                break
            digits, index = digits + part, end
            if self.language in _CJK_LANGUAGES and (len(part) > 1 or _CLOCK_UNIT.match(self.text, term.end)):
                return NAN, index  # 三点十五 is a clock time
        if not digits or len(digits) > MAX_NUMERAL_LENGTH:
            return NAN, index
        if terms[index].kind is TermKind.DENOMINATOR:  # Russian: two wholes five hundredths
            return divide_integers(Decimal(digits), terms[index].value), index + 1
        return Decimal("0." + digits), index

    def _read_scales(self, value: Decimal, index: int) -> tuple[Decimal, int]:
        """Multiply the fractional `value` by the scales at `index`: `half a million`."""
        start = index + (self.terms[index].kind is TermKind.ARTICLE)
        scale = Decimal(1)
        while self.terms[start].kind in SCALE_KINDS and self.terms[start].value > scale:
            scale, start = scale * self.terms[start].value, start + 1
            index = start
        return value * scale, index

    def _read_magnitude(self, index: int) -> tuple[Decimal, int]:
        terms = self.terms
        value, end = self._read_fraction(index)
        if end > index:
            return self._read_scales(value, end)
        value, end = self._read_count(index)
        if end == index:
            is_point = terms[index].kind is TermKind.POINT and self.language == "en"
            if not is_point or terms[index + 1].kind is TermKind.NUMERAL or self._is_preceded_by(_POINT_AS_NOUN, index):
                return NAN, index
            value = Decimal(0)
        elif terms[end - 1].is_ordinal:
            return value, end

        last, following = terms[end - 1], terms[end]
        unit = last.value if last.kind in SCALE_KINDS and end > index else 1  # `a million and a half`
        if following.kind is TermKind.UNIT_AND_HALF:
            return NAN, end + 1
        if following.kind is TermKind.HALF_SUFFIX:
            if self.text[last.end : following.start].replace("-", " ").strip():
                return NAN, end + 1  # a unit lies within the number: `two hours and a half`
            return self._read_scales(value + Decimal("0.5") * unit, end + 1)
        if following.kind is TermKind.POINT:
            decimals, decimals_end = self._read_decimals(end + 1)
            if decimals_end > end + 1:
                is_integer = value == value.to_integral_value()
                return self._read_scales(value + decimals if is_integer else NAN, decimals_end)
            if terms[end + 1].kind is TermKind.FRACTION and self.language in _CJK_LANGUAGES:
                return NAN, end + 2  # 三点半 is a clock time
        elif following.kind is TermKind.CONNECTOR:
            fraction, fraction_end = self._read_fraction(end + 1)
            if fraction_end > end + 1:
                return self._read_scales(value + fraction * unit, fraction_end)
        elif following.kind is TermKind.RECIPROCAL:
            numerator, numerator_end = self._read_count(end + 1)
            if numerator_end > end + 1:
                return divide_integers(numerator, value), numerator_end
        elif following.kind is TermKind.DENOMINATOR and "-" not in self.text[last.end : following.start]:
            is_fraction = end == index + 1 and value.is_finite() and value < following.value
            if self.language == "en" and not _OF.match(self.text, following.end):
                is_fraction = False  # `3 quarters` may count coins or periods
            return divide_integers(value, following.value) if is_fraction else NAN, end + 1
        return value, end

    def _skip_unreadable_terms(self, start: int, end: int) -> int:
        """Return the end of the number words that continue `terms[start:end]` ungrammatically: `two fifty`."""
        terms = self.terms
        if end == start + 1 and terms[start].value == 1 and self.language not in ("en", *_CJK_LANGUAGES):
            return end  # an indefinite article: `einen fünf Minuten Timer`
        while not terms[end - 1].is_ordinal or (terms[end - 1].kind is TermKind.SCALE and self.language != "en"):
            last, term = terms[end - 1], terms[end]
            if term.kind is TermKind.NUMERAL:  # `twenty 5`, `two hundred 50`
                is_round = last.kind is TermKind.SCALE or (
                    last.kind is TermKind.ATOM and last.value in range(20, 99, 10)
                )
                limit = last.value if last.kind is TermKind.SCALE else 10
                is_continued = is_round and term.value.is_finite() and 0 < term.value < limit
            elif term.kind in (TermKind.ZERO_LETTER, TermKind.POINT):  # `seven oh five`, `one point two point three`
                is_continued = terms[end + 1].kind is TermKind.ATOM
            elif last.kind is TermKind.NUMERAL:
                is_continued = term.kind is TermKind.SCALE and term.value > 100
            else:
                is_continued = term.kind in WORD_KINDS and not term.is_ordinal
            if not is_continued:
                break
            end += 1
        return end

    def _resolve_second(self, match: NumberMatch, index: int, end: int) -> NumberMatch:
        """Decide whether the English `thirty second` is 32nd, or 30 and a unit."""
        assert match.value is not None
        if self._is_preceded_by(_INDEFINITE_ARTICLE, index) or _TIMED_NOUN.match(self.text, match.end):
            count_text = self.text[match.start : match.end].removesuffix("second").rstrip().removesuffix("-")
            return match._replace(end=match.start + len(count_text), value=match.value - 2, is_ordinal=False)
        is_ordinal = match.value == 22 or self._get_text(end - 1).endswith("-second")
        return match if is_ordinal or self._is_preceded_by(_DEFINITE_ARTICLE, index) else match._replace(value=None)

    def _is_common_word(self, index: int) -> bool:
        term, word = self.terms[index], self._get_text(index)
        if term.kind is TermKind.NUMERAL:
            return False
        return (
            term.value == 1
            or (term.is_ordinal and term.value == 2)
            or term.kind is TermKind.FRACTION
            or word in self.vocabulary.common_words
        )

    def parse_numbers(self) -> Iterator[NumberMatch]:
        """Iterate over the numbers in the run."""
        terms, index, previous_end = self.terms, 0, -1
        while terms[index] is not _END:
            first, start = terms[index], index
            # After a number, `minus` is an operator.
            has_sign_word = first.kind is TermKind.MINUS and previous_end != index
            has_ordinal_prefix = first.kind is TermKind.ORDINAL_PREFIX
            start += has_sign_word or has_ordinal_prefix
            value, end = self._read_magnitude(start)
            is_unit = previous_end == index and self._get_text(index) in ("second", "seconde", "secondo", "segundo")
            if end == start or is_unit or (has_sign_word and terms[end - 1].is_ordinal):
                index += 1
                continue
            if (unreadable_end := self._skip_unreadable_terms(start, end)) > end:
                value, end = self._read_digit_sequence(start, unreadable_end), unreadable_end
            is_ordinal = has_ordinal_prefix or terms[end].kind is TermKind.ORDINAL_SUFFIX
            if terms[end - 1].is_ordinal and not (end == start + 2 and self._read_fraction(start)[1] == end):
                is_ordinal = value.is_nan() or value == value.to_integral_value()
            end += terms[end].kind is TermKind.ORDINAL_SUFFIX
            if has_sign_word or terms[start].value.is_signed() or terms[end].kind is TermKind.BELOW_ZERO:
                value = -abs(value)
            is_percent = (
                terms[end].kind is TermKind.PERCENT
                or terms[index - 1].kind is TermKind.PERCENT_PREFIX
                or bool(_PERCENT_SIGN.match(self.text, terms[end - 1].end))
                or (self.language == "tr" and self.text.endswith("%", 0, first.start))
            )
            is_common_word = end == index + 1 and self._is_common_word(index)
            match = NumberMatch(
                first.start,
                terms[end - 1].end,
                None if value.is_nan() else value,
                is_ordinal,
                is_percent,
                is_common_word,
            )
            if self.language == "en" and (match.value or 0) > 2 and self._get_text(end - 1).endswith("second"):
                match = self._resolve_second(match, index, end)
            yield match
            index = previous_end = end

    def _read_digit_sequence(self, start: int, end: int) -> Decimal:
        """Read 二〇二四 digit by digit. Two digits are an estimate (三四 is `three or four`), so they give NaN."""
        terms = self.terms[start:end]
        is_positional = self.vocabulary.is_unspaced and (len(terms) > 2 or terms[-1].value == 0)
        are_digits = all(term.kind is TermKind.ATOM and term.value < 10 for term in terms)
        if is_positional and are_digits and len(terms) <= MAX_NUMERAL_LENGTH:
            return Decimal("".join(str(term.value) for term in terms))
        return NAN
