"""Find quantities in text, such as `$5` or `an hour and a half`, and convert them exactly."""

import re
from collections.abc import Iterator
from decimal import Context, Decimal, Inexact
from fractions import Fraction
from functools import cache, lru_cache
from typing import NamedTuple

from treewright.preprocessing.values.numbers import NumberMatch, find_numbers, parse_number
from treewright.preprocessing.values.numerals.terms import LETTER, TermKind, normalize_text
from treewright.preprocessing.values.numerals.words import load_vocabulary
from treewright.preprocessing.values.quantities.definitions import MONEY, UNITS, Unit, compute_ratio
from treewright.preprocessing.values.quantities.names import is_ordinary_word, load_unit_vocabulary

_MAX_CACHED_TEXT_LENGTH = 1000
_MAX_PART_COUNT = 8
_EXACT_CONTEXT = Context(prec=200, traps=[Inexact])
_SPACE = re.compile(r"\s*(?:-\s*)?")
_WORD = re.compile(rf"\s*{LETTER}")
_DIGITS = re.compile(r"\d{1,20}(?:[.,]\d{1,20})?")
# Between a number and its unit: `5 more minutes`, `2个小时`; after a fraction, also `half an hour`, `un quart d'heure`.
_MODIFIER = re.compile(r"\s*(?:(?:more|extra|additional|full|whole|weitere|de)\s+|[个個])")
_PARTITIVE = re.compile(r"[\s-]*(?:(?:of[\s-]+)?an?[\s-]+|of\s+|d?')")
_ENGLISH_ARTICLE = re.compile(r"\b(?:(?:(?:an?|another)\s+)?(quarter)(?=[\s-]+(?:of an )?hour)|an?|another)\b")
_CURRENCY_PREFIX = re.compile(r"(?<![a-z\d$])([a-z]{0,3}[$\xa3\xa5\u20a0-\u20bf]|[a-z]{2,3})\.?\s{0,3}\Z")
_SIGNED_CURRENCY = re.compile(r"(?:[-+]|[a-z]+\s+)([$\xa3\xa5\u20a0-\u20bf])")
_RANGE_SEPARATOR = re.compile(r"\s*(?:[-\u2013~到至]|to|and|or|bis|und|oder|tot|et|ou|[aàeoy])\s*")
_BETWEEN = re.compile(r"\b(?:between|entre|zwischen)\s+\Z")
_IMPLIED_SUBUNITS = {"hour": "minute", "minute": "second", "foot": "inch"}  # the 30 of `1 hour 30`


class QuantityPart(NamedTuple):
    start: int  # of the number, without its unit
    end: int
    value: Decimal | None  # None if it is ambiguous
    unit: Unit | None  # None for a bare number


class Quantity(NamedTuple):
    """A number with or without a unit, or a sum such as `2 hours 30 minutes`. The range includes the units."""

    start: int
    end: int
    parts: tuple[QuantityPart, ...]
    is_implied: bool = False  # no number is next to the unit: `an hour`, or the 5 of `5 to 10 minutes`

    def convert(self, target: Unit, default: Unit | None = None) -> Decimal | None:
        """Return the exact value in `target`, or None if there is none. `default` is the unit of a bare number."""
        total = Fraction(0)
        for part in self.parts:
            unit = part.unit or default
            if part.value is None or unit is None or (ratio := compute_ratio(unit, target)) is None:
                return None
            is_negated = part is not self.parts[0] and (self.parts[0].value or 0) < 0
            total += Fraction(part.value) * ratio * (-1 if is_negated else 1)
        try:
            return _EXACT_CONTEXT.divide(total.numerator, total.denominator)
        except Inexact:
            return None


class _ConnectorPatterns(NamedTuple):
    connector: re.Pattern[str]  # all that lies between two parts of a sum
    half: re.Pattern[str]  # `and a half`, after a unit


@cache
def _compile_connectors(locale: str) -> _ConnectorPatterns:
    senses = load_vocabulary(locale).senses

    def join_phrases(kind: TermKind, extra: str) -> str:
        phrases = sorted((phrase for phrase, sense in senses.items() if sense.kind is kind), key=len, reverse=True)
        return "|".join([*(r"[\s-]+".join(map(re.escape, phrase.split())) for phrase in phrases), extra])

    return _ConnectorPatterns(
        re.compile(rf"\.?[\s,-]*+(?:(?:{join_phrases(TermKind.CONNECTOR, '[&+零и]|plus')})[\s-]*+)?"),
        re.compile(rf"(?:{join_phrases(TermKind.HALF_SUFFIX, '[半반]')})(?![a-z])"),
    )


class _QuantityParser:
    """Parser of one normalized text. An ambiguous name, such as `m`, is read as a unit like `expected`."""

    def __init__(self, text: str, locale: str, expected: Unit | None) -> None:
        self.text, self.locale, self.expected = text, locale, expected
        self.vocabulary = load_unit_vocabulary(locale)
        self.connector, self.half = _compile_connectors(locale)

    def parse_quantities(self) -> list[Quantity]:
        quantities: list[Quantity] = []
        for number, is_article in self._list_numbers():
            previous = quantities[-1] if quantities else None
            if previous and number.start < previous.end:
                continue
            quantity = self._read_quantity(number, is_article, previous.end if previous else 0)
            if quantity is None:
                continue
            if previous and (merged := self._merge(previous, quantity)):
                quantities[-1] = merged
                continue
            unit = quantity.parts[0].unit
            is_bare = previous and unit and not is_article and previous.parts[0].unit is None
            if previous and is_bare and _RANGE_SEPARATOR.fullmatch(self.text, previous.end, quantity.start):
                quantities[-1] = previous._replace(parts=(previous.parts[0]._replace(unit=unit),), is_implied=True)
            quantities.append(quantity)
        return quantities

    def _list_numbers(self) -> list[tuple[NumberMatch, bool]]:
        """Return the numbers and articles in order, each with whether it is an article."""
        numbers = [(match, False) for match in find_numbers(self.text, self.locale) if not match.is_ordinal]
        for match in _ENGLISH_ARTICLE.finditer(self.text) if self.vocabulary.language == "en" else ():
            numbers.append((NumberMatch(*match.span(), Decimal("0.25" if match[1] else 1), False, False, True), True))
        return sorted(numbers, key=lambda item: (item[0].start, item[1]))

    def _read_quantity(self, number: NumberMatch, is_article: bool, previous_end: int) -> Quantity | None:
        text, start, end, value = self.text, number.start, number.end, number.value
        if value is None:
            end, value = self._read_leading_number(number)
        unit, unit_end = self._read_unit(end, value, is_article)
        currency, quantity_start = self._read_currency_prefix(start, previous_end) if not is_article else (None, start)
        if currency and not (unit and unit.dimension == MONEY):
            unit, unit_end = currency, end
        if unit is None:
            part = QuantityPart(start, number.end, None if number.is_percent else number.value, None)
            return None if is_article else Quantity(start, number.end, (part,))
        parts = [QuantityPart(start, end, value, unit)]
        while unit and len(parts) < _MAX_PART_COUNT and (digits := _DIGITS.match(text, unit_end)):  # `1h30m`
            value = parse_number(digits[0], self.locale)
            subunit, unit_end = self._read_unit(digits.end(), value, previous=unit)
            parts.append(QuantityPart(*digits.span(), value, subunit or _get_implied_subunit(unit)))
            unit = subunit
        if unit and (half := self.half.match(text, _skip_space(text, unit_end))):
            has_own_unit = self._read_unit(half.end(), Decimal("0.5"))[0]  # `an hour and half a minute`
            parts.append(QuantityPart(*half.span(), None if has_own_unit else Decimal("0.5"), unit))
            unit_end = half.end()
        if unit_end < number.end or parts[-1].unit is None:
            parts[0] = parts[0]._replace(value=None)
        return Quantity(quantity_start, max(unit_end, number.end), tuple(parts), is_article)

    def _read_leading_number(self, number: NumberMatch) -> tuple[int, Decimal | None]:
        """Return the end and value of the number before the unit within `1h30` or `two hours and a half`."""
        text, start = self.text, number.start
        half = self.half.search(text, start, number.end)
        if half and (matches := find_numbers(text[start : half.start()], self.locale)) and not matches[0].start:
            return start + matches[0].end, matches[0].value
        if half and (article := _ENGLISH_ARTICLE.match(text, start)):
            return article.end(), Decimal(1)
        if (digits := _DIGITS.match(text, start)) and re.match(r"[a-z']", text[digits.end() : number.end]):
            return digits.end(), parse_number(digits[0], self.locale)
        return number.end, None

    def _read_currency_prefix(self, start: int, previous_end: int) -> tuple[Unit | None, int]:
        text, offset = self.text, max(start - 8, previous_end)
        match = _SIGNED_CURRENCY.match(text, start) or _CURRENCY_PREFIX.search(text, offset, start)
        if match is None or is_ordinary_word(match[1]):
            return None, start
        units = [unit for unit in self.vocabulary.units.get(match[1], ()) if unit.dimension == MONEY]
        return (self._select_unit(units), min(start, match.start())) if units else (None, start)

    def _read_unit(
        self, offset: int, value: Decimal | None, is_article: bool = False, previous: Unit | None = None
    ) -> tuple[Unit | None, int]:
        """Return the unit that follows a number's end `offset`, and the unit's end."""
        text = self.text
        for start in self._list_unit_offsets(offset, value):
            for name, end in self.vocabulary.match_phrases(text, start):
                if name not in self.vocabulary.units:
                    continue
                precedes_word = start > offset and _WORD.match(text, end) and not self.half.match(text, end + 1)
                if is_article and (len(name) < 3 or (name == "second" and precedes_word)):  # `a second timer`
                    continue
                is_quote = (name == '"' and not previous) or (name == "'" and not _DIGITS.match(text, end))
                if is_quote or (precedes_word and is_ordinary_word(name)):
                    continue
                return self._extend_unit(self._select_unit(self.vocabulary.units[name], previous), end)
        return None, offset

    def _list_unit_offsets(self, offset: int, value: Decimal | None) -> Iterator[int]:
        yield _skip_space(self.text, offset)
        if value is not None and 0 < value < 1 and (partitive := _PARTITIVE.match(self.text, offset)):
            yield partitive.end()
        if modifier := _MODIFIER.match(self.text, offset):
            yield modifier.end()

    def _extend_unit(self, unit: Unit, end: int) -> tuple[Unit, int]:
        """Read the rest of `degrees F` or `miles per hour`."""
        if unit.name == "degree" or unit.dimension == "length":
            for name, phrase_end in self.vocabulary.match_phrases(self.text, _skip_space(self.text, end)):
                if unit.dimension == "length" and name in self.vocabulary.rates:
                    return UNITS[f"{unit.name}-per-{self.vocabulary.rates[name]}"], phrase_end
                for scale in self.vocabulary.units.get(name, ()):
                    if scale.dimension == unit.dimension == "temperature":
                        return scale, phrase_end
        return unit, end

    def _select_unit(self, units: list[Unit], previous: Unit | None = None) -> Unit:
        expected = previous or self.expected
        if expected is None:
            return units[0]
        return max(units, key=lambda unit: (unit.base == expected.base, unit.dimension == expected.dimension))

    def _merge(self, first: Quantity, second: Quantity) -> Quantity | None:
        """Return the sum of two quantities if `second` continues `first` in a smaller unit."""
        text, major, part = self.text, first.parts[-1].unit, second.parts[0]
        gap = self.connector.fullmatch(text, first.end, second.start)
        if not (major and gap) or len(first.parts) >= _MAX_PART_COUNT or (part.value or 0) < 0:
            return None
        if _BETWEEN.search(text, max(first.start - 16, 0), first.start):
            return None
        minor, precedes_word = part.unit, _WORD.match(text, second.end)
        if minor and minor.base != major.base:  # the cents of `5 euros 20 cents`
            minor = self._read_unit(part.end, part.value, previous=major)[0] or minor
        if minor:
            is_smaller = minor.size < major.size if minor.base == major.base else major.base == "month"
            if not is_smaller or minor.dimension != major.dimension or second.start < part.start:
                return None
            part = part._replace(unit=minor)
        elif gap[0].strip() and part.value and part.value < 1 and not text[part.start].isdigit():
            part = part._replace(unit=major)  # `an hour and a quarter`
        elif gap[0].isspace() and (subunit := _get_implied_subunit(major)):
            is_inches = subunit.name == "inch" and text[part.end : part.end + 4] == " in "
            if part.value is None or part.value >= major.size / subunit.size:
                return None
            if precedes_word and part.value < 10 and not is_inches:  # `10 minutes 3 times`
                return None
            part = part._replace(unit=subunit, value=None if precedes_word and not is_inches else part.value)
        else:
            return None
        return Quantity(first.start, second.end, (*first.parts, part, *second.parts[1:]))


def _skip_space(text: str, offset: int) -> int:
    match = _SPACE.match(text, offset)
    return match.end() if match else offset


def _get_implied_subunit(unit: Unit) -> Unit | None:
    return UNITS.get(_IMPLIED_SUBUNITS.get(unit.name, f"{unit.name}-cent"))


def _find_quantities(text: str, locale: str, expected: Unit | None) -> tuple[Quantity, ...]:
    text, ranges = normalize_text(text)
    quantities = _QuantityParser(text, locale, expected).parse_quantities()
    if ranges is None:
        return tuple(quantities)
    return tuple(
        Quantity(
            ranges[start][0],
            ranges[end - 1][1],
            tuple(part._replace(start=ranges[part.start][0], end=ranges[part.end - 1][1]) for part in parts),
            is_implied,
        )
        for start, end, parts, is_implied in quantities
    )


_find_quantities_cached = lru_cache(maxsize=1024)(_find_quantities)


def find_quantities(text: str, locale: str, expected: Unit | None = None) -> tuple[Quantity, ...]:
    """Return the quantities and bare cardinal numbers of `text` in order, with offsets into `text`.

    A name with several meanings, such as `m`, `pounds` or `cents`, has the one that converts to `expected`.
    """
    return (_find_quantities_cached if len(text) <= _MAX_CACHED_TEXT_LENGTH else _find_quantities)(
        text, locale, expected
    )
