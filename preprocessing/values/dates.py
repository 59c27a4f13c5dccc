"""Dates and clock times in sentences and table cells."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from treewright.preprocessing.values.temporal.context import find_expressions
from treewright.preprocessing.values.temporal.expressions import (
    DATE_FIELDS,
    TemporalExpression,
    is_instant,
)
from treewright.preprocessing.values.temporal.grammar import load_grammar
from treewright.preprocessing.values.temporal.inference import infer_direction, infer_reference_time
from treewright.preprocessing.values.temporal.matches import (
    ClockTime,
    DateDirection,
    Duration,
    PartialDate,
    TemporalKind,
    TemporalMatch,
)
from treewright.preprocessing.values.temporal.numerals import order_date_numerals
from treewright.preprocessing.values.temporal.parts import DatePart, TaggedSentence
from treewright.preprocessing.values.temporal.tokens import Fields

__all__ = [
    "DateDirection",
    "TemporalKind",
    "TemporalMatch",
    "find_temporal_matches",
    "infer_direction",
    "infer_reference_time",
    "parse_date",
]

_MIN_CELL_LENGTH = 6
_MAX_CELL_LENGTH = 64
_TWO_NUMERALS = re.compile(r"\D*\d+\D+\d")
_ISO_CELL = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.,]*(?:Z|[+-][\d:]+)?)?")
_NUMERIC_CELL = re.compile(r"(\d{4}|\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)")
_CLOCK_SUFFIX = re.compile(r"\s(\d\d?):(\d\d)(?::(\d\d))?(?:\s*([AaPp])[Mm])?(?: UTC| GMT)?\Z")
_DATE_EVIDENCE = re.compile(r"[^\W\d]|[-/.] ?\d\d? ?[-/.]")  # a letter, or a numeral between two separators
_PARTIAL_DATE_FIELDS = (DATE_FIELDS | {"step"}) - {"day_offset", "offset"}
_LAST_NIGHT_HOUR = 5  # "5 at night" is am; "6 at night" is pm
_FIRST_NOON_HOUR = 10  # in a part of day around noon, 10 and 11 are am


@lru_cache(maxsize=1024)
def find_temporal_matches(text: str, locale: str, kind: TemporalKind) -> tuple[TemporalMatch, ...]:
    """Find the dates, clock times or both in `text`: maximal, non-overlapping and in order.

    An invalid or ambiguous expression is one match that resolves to None, so that no fragment of it is read.
    """
    sentence, expressions = _parse_sentence(text, locale)
    matches = []
    for expression in expressions:
        if parts := _select_parts(expression, kind):
            start, end = sentence.tokens[parts[0].start].start, sentence.tokens[parts[-1].end - 1].end
            # A final period is included in "p.m." but not in "5 May."
            if text[end - 1] == "." and not text[start : end - 1].endswith((".m", ".M", *"0123456789")):
                end -= 1
            matches.append(_build_match(expression, start, end, kind))
    return tuple(matches)


def parse_date(text: str, locale: str) -> datetime | None:
    """Return the value of `text` if all of it is one absolute date or date-time, as a naive datetime.

    An ISO date-time with a UTC offset is converted to UTC, so that the values of a column are comparable.
    """
    text = text.strip()
    if not _MIN_CELL_LENGTH <= len(text) <= _MAX_CELL_LENGTH or not _TWO_NUMERALS.match(text):
        return None
    try:
        if _ISO_CELL.fullmatch(text):
            value = datetime.fromisoformat(text)
            return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        # A column has few distinct days, so the day is parsed apart from the clock time, and cached.
        clock = _CLOCK_SUFFIX.search(text) if ":" in text else None
        day = _parse_cell(text[: clock.start()].removesuffix(" at").rstrip(", "), locale) if clock else None
        if clock is None or day is None:
            return _parse_cell(text, locale)
        hour, minute, second = (int(digits or 0) for digits in clock.group(1, 2, 3))
        if clock[4]:
            hour = hour % 12 + 12 * (clock[4] in "Pp") if 1 <= hour <= 12 else -1
        return day.replace(hour=hour, minute=minute, second=second)
    except (OverflowError, ValueError):  # a field is out of range
        return None


@lru_cache(maxsize=65536)
def _parse_cell(text: str, locale: str) -> datetime | None:
    if numeric := _NUMERIC_CELL.fullmatch(text):
        first, _, middle, last = numeric.groups()
        numerals = order_date_numerals(first, middle, last, locale) if len(first) == 4 or len(last) > 1 else None
        return datetime(numerals[0], *numerals[1:]) if numerals and numerals[0] else None
    if not _DATE_EVIDENCE.search(text) or not load_grammar(locale).covers_words(text):
        return None
    sentence = TaggedSentence(text, locale)
    expressions = find_expressions(sentence)
    if len(expressions) != 1 or expressions[0].is_count:
        return None
    parts = expressions[0].parts
    if parts[0].start > 0 or text[sentence.tokens[parts[-1].end - 1].end :] not in ("", "."):
        return None
    match = _build_match(expressions[0], 0, len(text), "datetime")
    return None if match.needs_reference else match.resolve(datetime.min)


@lru_cache(maxsize=16)
def _parse_sentence(text: str, locale: str) -> tuple[TaggedSentence, list[TemporalExpression]]:
    sentence = TaggedSentence(text, locale)
    return sentence, find_expressions(sentence)


def _select_parts(expression: TemporalExpression, kind: TemporalKind) -> list[DatePart]:
    """Return the parts of `expression` that a match of `kind` spans; empty if there is no such match."""
    parts = expression.parts
    relation = expression.fields.get("relation")
    is_clock_relation = relation is not None and relation.seconds != 0
    if kind == "time":
        clock_parts = [part for part in parts if "hour" in part.fields]
        if not clock_parts:
            return parts if is_instant(expression.fields) else []
        first = last = parts.index(clock_parts[0])
        while last + 1 < len(parts) and _modifies_clock(parts[last + 1]):
            last += 1
        if (
            first > 0
            and _modifies_clock(parts[first - 1])
            and (first == 1 or parts[first - 1].end == parts[first].start)
        ):
            first -= 1
        is_modified = is_clock_relation or (expression.is_clock_invalid and "is_prefix" in parts[0].fields)
        return parts[0 if is_modified else first : last + 1]
    date_parts = [part for part in parts if not DATE_FIELDS.isdisjoint(part.fields)]
    if kind == "datetime":
        if not date_parts and not (expression.has_clock and any("hour" in part.fields for part in parts)):
            return []
        return [part for part in parts if not (expression.is_count and "hour" in part.fields)]
    if not date_parts or is_clock_relation:
        return parts if date_parts else []
    return [
        part
        for part in parts
        if part in date_parts
        or "is_prefix" in part.fields
        or ("is_suffix" in part.fields and "meridiem" not in part.fields)
    ]


def _modifies_clock(part: DatePart) -> bool:
    return part.fields.keys() == {"period"} or "is_suffix" in part.fields


def _build_match(expression: TemporalExpression, start: int, end: int, kind: TemporalKind) -> TemporalMatch:
    unresolvable = TemporalMatch(start, end, kind)
    fields = expression.fields
    relation: Duration = fields.get("relation", Duration())
    offset: Duration | None = fields.get("offset")
    if offset is not None and is_instant(fields) and fields.keys() & DATE_FIELDS == {"offset"}:
        offset = Duration(*map(sum, zip(offset, relation, strict=True)))
        return unresolvable if expression.is_date_invalid else TemporalMatch(start, end, kind, offset=offset)
    clock_time = None
    if "hour" in fields and (kind == "time" or expression.has_clock) and (kind != "date" or relation.seconds):
        clock_time = None if expression.is_clock_invalid else _build_clock_time(fields)
        if clock_time is None:
            return unresolvable
    elif relation.seconds or (kind == "datetime" and "period" in fields):
        return unresolvable  # "tomorrow morning" is not midnight
    if kind == "time":
        return TemporalMatch(start, end, kind, None, clock_time, Duration(seconds=relation.seconds))
    if expression.is_date_invalid:
        return unresolvable
    if not expression.has_date:
        return (
            unresolvable
            if relation.days or relation.months
            else TemporalMatch(start, end, kind, None, clock_time, relation)
        )
    date_fields = {name: fields[name] for name in _PARTIAL_DATE_FIELDS & fields.keys()}
    offset = offset or Duration()
    if date_fields.keys() == {"weekday"} and offset.days and offset == Duration(days=offset.days // 7 * 7):
        date_fields["week_offset"], offset = offset.days // 7, Duration()  # "Friday in two weeks"
    if date_fields and (any(offset) or not _is_complete(date_fields)):
        return unresolvable
    if offset.seconds:  # "in 1 day and 2 hours"
        is_exact = not (offset.months or clock_time or any(relation) or "day_offset" in fields)
        return TemporalMatch(start, end, kind, offset=offset) if is_exact else unresolvable
    offset = Duration(*map(sum, zip(offset, relation, Duration(days=fields.get("day_offset", 0)), strict=True)))
    return TemporalMatch(start, end, kind, PartialDate(**date_fields), clock_time, offset)


def _is_complete(fields: Fields) -> bool:
    """Whether the fields of a `PartialDate` select one day, unlike "next week" or "a Friday in June"."""
    if "day" in fields or "weekday_ordinal" in fields:
        has_year = "year" in fields or "year_offset" in fields
        return "week_offset" not in fields and ("month" in fields or not has_year) and 1 <= fields.get("month", 1) <= 12
    return "weekday" in fields and fields.keys() <= {"weekday", "step", "week_offset"}


def _build_clock_time(fields: Fields) -> ClockTime | None:
    """Apply am, pm or the part of day to the hour; None if the clock time is invalid."""
    hour, minute, second = fields["hour"], fields.get("minute", 0), fields.get("second", 0)
    meridiem, period = fields.get("meridiem"), fields.get("period")
    minute_offset = fields.get("minute_offset", 0) - fields.get("minutes_before", 0)
    if (hour, minute, second) > (24, 0, 0) or minute > 59 or second > 59 or abs(minute_offset) > 59:
        return None
    is_ambiguous = False
    is_late_hour = hour > _LAST_NIGHT_HOUR
    if minute_offset < 0 and meridiem is None:  # "quarter to 12 in the morning" is 11:45 am
        hour, minute_offset = (hour - 1 or 12) % 24, minute_offset + 60
    if meridiem is not None:
        if (hour > 12 and meridiem == "am") or (hour in (0, 24) and meridiem == "pm"):
            return None
        hour = hour % 12 + 12 * (meridiem == "pm")
    elif period in (None, "vague"):
        is_ambiguous = 1 <= hour <= 11 and "is_24_hour" not in fields
    elif 1 <= hour <= 12:
        if period == "morning":
            hour %= 12
        elif period in ("evening", "night") and hour == 12:
            hour = 0
        elif not (period == "night" and not is_late_hour) and not (period == "noon" and hour >= _FIRST_NOON_HOUR):
            hour = hour % 12 + 12
    is_tonight = period in ("evening", "night") and "is_date_period" in fields
    if hour < 12 and (is_tonight or ("is_midnight" in fields and fields.get("day_offset") == 0)):
        hour += 24
    microseconds = int(fields.get("fraction", "0")[:6].ljust(6, "0"))
    elapsed = timedelta(hours=hour, minutes=minute + minute_offset, seconds=second, microseconds=microseconds)
    return ClockTime(elapsed, is_ambiguous)
