"""The value that a question compares a column with, parsed by the conventions of that column."""

import re
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal

from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.tables.columns import TypedColumn
from treewright.preprocessing.tables.quantities import Quantity, convert_decimal, parse_quantity
from treewright.preprocessing.tables.temporal import format_date_key, get_date_locale, parse_date_key, parse_time_key
from treewright.preprocessing.tables.units import PERCENT, is_same_dimension, is_same_unit
from treewright.preprocessing.trees import AbstentionError
from treewright.preprocessing.values.numbers import find_numbers, get_number_symbols

_NEXT_WORD = re.compile(r" ?(?!in\b)([^\s\d,;?!]+)")  # "in" is rarely the inch
_NAME_UNIT = re.compile(r"[(\[] ?(?:in )?([^\s()\[\]]+) ?[)\]]$")  # Weight (kg)
_SCALE = re.compile(
    r"(?P<e3>\bthousands?\b|[('\u2019x]000s?\b|\bx ?1,?000\)|[$\u00a3\u20ac]k\b)"
    r"|(?P<e6>\bmillions?\b|\bmio\b|[$\u00a3\u20ac]m\b)|(?P<e9>\bbillions?\b|\bbn\b|[$\u00a3\u20ac]bn?\b)",
    re.IGNORECASE,
)
_YEAR = re.compile(r"[12]\d{3}")


def parse_question_number(text: str, column: TypedColumn, sentence: Sentence) -> int | float | None:
    """Parse `text`, a span of `sentence`. Raise AbstentionError if its unit is not the column's."""
    locale = sentence.locale
    start, end = _widen_span(text, sentence, (match[:2] for match in find_numbers(sentence.text, locale)))
    quantity = _find_quantity(sentence.text[start:end], locale) or _find_quantity(text, locale)
    if quantity is None:
        return None
    value = quantity.get_value(column.format.decimal_separator or get_number_symbols(locale)[0])

    # A column named "Viewers (millions)" stores 12 million as 12, unless its cells repeat the word.
    scale = get_stated_scale(column.name)
    if scale > 1 and (scale == 1000 or column.max_magnitude < scale):
        states_scale = get_stated_scale(sentence.text[start:end]) > 1
        if states_scale or (abs(value) >= scale and abs(value) >= 100 * column.max_magnitude):
            value /= scale

    name_unit = _NAME_UNIT.search(column.name)
    column_unit = column.format.unit or (name_unit[1] if name_unit and scale == 1 else "")
    units = [quantity.unit]
    if end and not quantity.unit:  # a model may copy the numeral alone
        following = _NEXT_WORD.match(sentence.text, end)
        units = [sentence.text[start - 1 : start] if start else "", following[1].rstrip(".") if following else ""]
    for unit in units:
        if unit != column_unit and is_same_dimension(unit, column_unit) and not is_same_unit(unit, column_unit):
            raise AbstentionError(
                f"the question gives {text!r} in {unit}, but column {column.name!r} is in {column_unit}; "
                f"state the value in {column_unit}"
            )
    if column_unit != PERCENT and not {PERCENT, "percent"}.isdisjoint(units) and 0 < column.max_magnitude <= 1:
        value /= 100  # a workbook stores 45% as 0.45
    return convert_decimal(value)


def get_stated_scale(text: str) -> Decimal:
    """Return 1000000 if `text` contains `million`, and so on; otherwise 1."""
    match = _SCALE.search(text)
    return Decimal(f"1{match.lastgroup}") if match else Decimal(1)


def parse_question_date(text: str, column: TypedColumn, sentence: Sentence) -> str | None:
    """Parse `text`, a span of `sentence`, to a prefix of an ISO date and time: `2024`, `2024-01`, `2024-01-15`."""
    from treewright.preprocessing.values.dates import find_temporal_matches

    is_day_first = column.format.is_day_first
    locale = get_date_locale(text, is_day_first, sentence.locale)
    matches = find_temporal_matches(
        sentence.text, locale, "datetime" if column.key_length > len("2024-01-15") else "date"
    )
    start, end = _widen_span(text, sentence, ((match.start, match.end) for match in matches))
    for candidate in (sentence.text[start:end], text):
        if key := parse_date_key(candidate.rstrip("?.,"), is_day_first, sentence.locale):
            return key
    if _YEAR.fullmatch(text):
        return text
    for match in matches:
        if start <= match.start and match.end <= end and (match.partial_date or match.offset):
            reference_time = sentence.reference_time or datetime.now()
            stated = match.partial_date
            if stated and stated.month and (stated.year, stated.year_offset, stated.step) == (None, None, None):
                years = {str(value)[:4] for value in column.values.values() if value}
                if len(years) != 1:
                    raise AbstentionError(f"column {column.name!r} spans several years; add the year to {text!r}")
                reference_time = datetime(int(years.pop()), 1, 1)
            value = match.resolve(reference_time, "current")
            return format_date_key(value) if value else None
    return None


def parse_question_time(text: str, sentence: Sentence) -> str | None:
    """Parse `text` together with the `pm` or `in the evening` that follows it in `sentence`."""
    from treewright.preprocessing.values.dates import find_temporal_matches

    matches = find_temporal_matches(sentence.text, sentence.locale, "time")
    start, end = _widen_span(text, sentence, ((match.start, match.end) for match in matches))
    if key := parse_time_key(sentence.text[start:end]):
        return key
    clock_matches = (match for match in matches if match.clock_time and start <= match.start and match.end <= end)
    value = next((match.resolve(datetime(2000, 1, 1)) for match in clock_matches), None)
    return value.time().isoformat("minutes") if value else parse_time_key(text)


def _widen_span(text: str, sentence: Sentence, value_spans: Iterable[tuple[int, int]]) -> tuple[int, int]:
    """Locate `text` in `sentence`, and extend it over any value that it cuts: `twenty` in `twenty five`.

    If `text` occurs several times, the occurrence that needs the least extension is used. If it does not occur, the
    range is empty.
    """
    spans = list(value_spans)
    candidates = []
    for occurrence in re.finditer(re.escape(text), sentence.text):
        overlapping = [span for span in spans if span[0] < occurrence.end() and occurrence.start() < span[1]]
        offsets = [offset for span in (occurrence.span(), *overlapping) for offset in span]
        candidates.append((not overlapping, max(offsets) - min(offsets), min(offsets), max(offsets)))
    return min(candidates)[2:] if candidates else (0, 0)


def _find_quantity(text: str, locale: str) -> Quantity | None:
    """Return the only number in `text`, which may be in words and have other words around it."""
    if quantity := parse_quantity(text.rstrip("?,"), locale):
        return quantity
    matches = find_numbers(text, locale)
    if len(matches) != 1:
        return None
    (match,) = matches
    if quantity := parse_quantity(text[match.start :], locale):
        return quantity
    value: Decimal | None = match.value
    unit = PERCENT if match.is_percent else text[match.end :].strip()
    return None if value is None else Quantity(value, value, unit)
