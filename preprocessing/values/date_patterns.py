"""Detect the CLDR pattern of a date or time literal in a program, and format a value with it.

One extension of CLDR: the field `aaaaa` (narrow am/pm) is the lowercase form of `a`.
"""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from itertools import product

from treewright.preprocessing.values.temporal.matches import TemporalKind
from treewright.preprocessing.values.temporal.numerals import expand_year, get_date_order, load_locale

_MAX_LITERAL_LENGTH = 48
_DEFAULT_YEAR = 2000  # of a pattern with no year; a leap year, so that 02-29 is valid
_FIELD = re.compile(r"'(?:[^']|'')*'|([A-Za-z])\1*|[^A-Za-z']+|'")
_FIELD_WIDTHS = {"y": 4, "M": 4, "L": 4, "d": 2, "E": 4, "H": 2, "h": 2, "m": 2, "s": 2, "S": 6, "a": 5}
_HAS_DIGIT = re.compile("[0-9]").search
_TIME = re.compile(
    r"(?<![0-9:])(?P<hour>[0-9]{1,2})"
    r"(?:(?P<separator>[:.h])(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2})(?:\.(?P<fraction>[0-9]{1,6}))?)?)?"
    r"(?P<meridiem>\s?(?:[AP]M|[ap]m))?(?P<zone>Z| UTC| GMT| ?[+-][0-9]{2}:?[0-9]{2})?\Z"
)
_COMPACT = re.compile(r"(?:([0-9]{8})(T?))?([0-9]{4}(?:[0-9]{2})?)?(Z?)")
_DATE_TIME_SEPARATOR = re.compile(r"(?:T|,? (?:at )?)\Z")
_NUMERIC_DATE = re.compile(r"[0-9]{1,4}([-/.])[0-9]{1,2}(?:\1[0-9]{1,4})?")
_UNIT_DATE = re.compile(r"(?:[0-9]{4}[年년] ?)?[0-9]{1,2}[月월] ?[0-9]{1,2}[日일]")
_DATE_FILLER = re.compile(r"(?:[-/., ]|\b(?:de|del|of|г)\b)*")  # noqa: RUF001
_LITERAL_TEXT = r"[-+/.,:\s年月日년월일г]|[AP]M|[ap]m|UTC|GMT|[TZh]|at|del?|of"  # noqa: RUF001

# A pattern, and the values of its fields by their letters.
_Candidate = tuple[str, dict[str, int]]


def format_temporal(value: datetime, pattern: str, locale: str) -> str:
    """Format `value` with a CLDR `pattern`; raise ValueError if the pattern is invalid."""
    from babel.dates import DateTimeFormat

    formatter = DateTimeFormat(value, load_locale(locale))
    return "".join(
        (formatter["a"].lower() if text == "aaaaa" else formatter[text]) if is_field else text
        for is_field, text in _split_pattern(pattern)
    )


def detect_patterns(literal: str, locale: str) -> list[tuple[TemporalKind, str, datetime]]:
    """List each (kind, pattern, value) for which `format_temporal` returns `literal`, the likeliest first.

    A value with no year is in the year 2000 (or the nearest earlier year that fits its weekday); a time is on
    1 January 2000.
    """
    if not 2 < len(literal) <= _MAX_LITERAL_LENGTH or not _HAS_DIGIT(literal):
        return []
    if not _compile_prefilter(locale).fullmatch(literal):
        return []
    return list(_detect_patterns(literal, locale))


@lru_cache(maxsize=16)
def _compile_prefilter(locale: str) -> re.Pattern[str]:
    """Compile an expression for literals that consist of the numerals, names and separators of a pattern."""
    names = _load_names(locale)[0].pattern[1:-1]  # re fails on a capturing group inside a possessive quantifier
    return re.compile(rf"(?![0-9]{{1,3}}\Z|[0-9]{{5}}\Z)(?:[0-9]+|{names}|{_LITERAL_TEXT})++")


@lru_cache(maxsize=4096)
def _detect_patterns(literal: str, locale: str) -> tuple[tuple[TemporalKind, str, datetime], ...]:
    results: dict[str, tuple[TemporalKind, str, datetime]] = {}
    for pattern, fields in _generate_candidates(literal, locale):
        kind: TemporalKind = "date" if "H" not in fields else "datetime" if "d" in fields else "time"
        # The calendar repeats every 28 years.
        for year in [fields["y"]] if "y" in fields else range(_DEFAULT_YEAR, _DEFAULT_YEAR - 28, -1):
            try:
                value = datetime(year, fields.get("M", 1), fields.get("d", 1))
                value = value.replace(hour=fields.get("H", 0), minute=fields.get("m", 0), second=fields.get("s", 0))
            except ValueError:
                break
            value = value.replace(microsecond=fields.get("S", 0))
            if format_temporal(value, pattern, locale) == literal:
                results.setdefault(pattern, (kind, pattern, value))
                break
            if "E" not in fields:
                break
    return tuple(results.values())


def _generate_candidates(literal: str, locale: str) -> Iterator[_Candidate]:
    if compact := _COMPACT.fullmatch(literal):
        day, separator, clock, zone = compact.groups("")
        if (clock or not (separator or zone)) and (not day or day.startswith(("19", "20"))):
            fields = {"y": int(day[:4]), "M": int(day[4:6]), "d": int(day[6:])} if day else {}
            fields |= {"Hms"[index // 2]: int(clock[index : index + 2]) for index in range(0, len(clock), 2)}
            yield (
                ("yyyyMMdd" if day else "") + _quote_text(separator) + "HHmmss"[: len(clock)] + _quote_text(zone),
                fields,
            )
        return
    yield from _generate_date_candidates(literal, locale)
    clock_match = _TIME.search(literal)
    if clock_match is None or not (clock_match["minute"] or clock_match["meridiem"]):
        return
    prefix = literal[: clock_match.start()]
    if not prefix:
        # "12.50" is a price, unless the locale writes clock times with a period.
        is_decimal = clock_match["separator"] == "." and not clock_match["meridiem"]
        if is_decimal and "." not in load_locale(locale).time_formats["short"].pattern:
            return
        yield from _generate_time_candidates(clock_match)
    elif separator_match := _DATE_TIME_SEPARATOR.search(prefix):
        dates = _generate_date_candidates(prefix[: separator_match.start()], locale)
        for (date_pattern, date_fields), (time_pattern, time_fields) in product(
            dates, _generate_time_candidates(clock_match)
        ):
            yield date_pattern + _quote_text(separator_match[0]) + time_pattern, date_fields | time_fields


def _generate_time_candidates(match: re.Match[str]) -> Iterator[_Candidate]:
    parts = match.groupdict("")
    hour, meridiem, fraction = int(parts["hour"]), parts["meridiem"], parts["fraction"]
    suffix = _quote_text(parts["separator"]) + "mm" if parts["minute"] else ""
    suffix += (":ss" if parts["second"] else "") + ("." + "S" * len(fraction) if fraction else "")
    if meridiem:
        suffix += meridiem[:-2] + ("a" if meridiem.isupper() else "aaaaa")
        hour = hour % 12 + (12 if meridiem[-2] in "Pp" else 0)
    fields = {
        "H": hour,
        "m": int(parts["minute"] or 0),
        "s": int(parts["second"] or 0),
        "S": int(fraction.ljust(6, "0")),
    }
    for hour_field in ("h", "hh") if meridiem else ("HH", "H"):
        yield hour_field + suffix + _quote_text(parts["zone"]), fields


def _generate_date_candidates(literal: str, locale: str) -> Iterator[_Candidate]:
    pieces = re.split("([0-9]+)", literal)
    numerals, texts = pieces[1::2], pieces[::2]
    if not 1 <= len(numerals) <= 3:
        return
    names: dict[str, int] = {}
    prefers_padding = False
    if numeric := _NUMERIC_DATE.fullmatch(literal):
        prefers_padding = True
        orders = ["Md", "dM"] if len(numerals) == 2 else ["Mdy", "dMy", "yMd"]
        locale_order = get_date_order(locale)
        orders.sort(key=lambda order: (order not in locale_order, order.replace("y", "") not in locale_order))
        if literal[2:3] == "-" and len(literal) == 5:
            orders = ["Md", "dM"]  # the end of an ISO date
        elif numeric[1] == "." and len(numerals) == 2:
            return  # a decimal number
        text_choices = [[text] for text in texts]
    elif _UNIT_DATE.fullmatch(literal):
        orders, text_choices = ["yMd"[-len(numerals) :]], [[text] for text in texts]
    else:
        orders = ["d"] if len(numerals) == 1 else ["dy", "yd"] if len(numerals) == 2 else []
        text_choices = [_replace_names(text, locale, names) for text in texts]
        if "M" not in names:
            return
    for order in orders:
        fields = names | {letter: int(numeral) for letter, numeral in zip(order, numerals, strict=True)}
        choices = [text_choices[0]]
        for letter, numeral, following in zip(order, numerals, text_choices[1:], strict=True):
            if letter == "y":
                fields["y"] = expand_year(fields["y"]) if len(numeral) == 2 else fields["y"]
                choices += [["yy" if len(numeral) == 2 else "yyyy"], following]
            else:
                choices += [[letter * 2, letter] if prefers_padding else [letter, letter * 2], following]
        # A pattern that pads both the day and the month, or neither, is likelier than one that pads only one.
        patterns = ["".join(choice) for choice in product(*choices)]
        for pattern in sorted(patterns, key=lambda text: prefers_padding and ("MM" in text) != ("dd" in text)):
            yield pattern, fields


def _replace_names(text: str, locale: str, fields: dict[str, int]) -> list[str]:
    """List the patterns for `text`, which has no digits, and store the values of its names in `fields`."""
    expression, names = _load_names(locale)
    choices = []
    for index, piece in enumerate(expression.split(text)):
        if index % 2:
            choices.append([field for field, _ in names[piece]])
            fields.update({field[0]: value for field, value in names[piece]})
        elif _DATE_FILLER.fullmatch(piece):
            choices.append([_quote_text(piece)])
        else:
            return []
    return ["".join(choice) for choice in product(*choices)] if len(choices) <= 5 else []


@lru_cache(maxsize=16)
def _load_names(locale: str) -> tuple[re.Pattern[str], dict[str, list[tuple[str, int]]]]:
    """Return an expression for the month and weekday names of `locale`, and the (field, value) pairs of each."""
    names: dict[str, list[tuple[str, int]]] = {}
    data = load_locale(locale)
    for letter, table in (("M", data.months), ("E", data.days)):
        for width, name_width in ((4, "wide"), (3, "abbreviated")):
            for value, name in table["format"][name_width].items():
                names.setdefault(name, []).append((letter * width, value))
    alternatives = "|".join(re.escape(name) for name in sorted(names, key=len, reverse=True))
    return re.compile(f"({alternatives})"), names


def _quote_text(text: str) -> str:
    return re.sub("[A-Za-z]+|[+-][0-9:]+", r"'\g<0>'", text)


@lru_cache(maxsize=256)
def _split_pattern(pattern: str) -> tuple[tuple[bool, str], ...]:
    """Split `pattern` into (is_field, text). Babel accepts an unknown field or an unclosed quote as literal text."""
    pieces = []
    for match in _FIELD.finditer(pattern):
        text, letter = match[0], match[1]
        if text == "'" or (letter and len(text) > _FIELD_WIDTHS.get(letter, 0)):
            raise ValueError(
                f"pattern {pattern!r} has the invalid field {text!r}; "
                f"use the fields {', '.join(_FIELD_WIDTHS)} and enclose literal text in single quotes"
            )
        pieces.append((bool(letter), text[1:-1].replace("''", "'") or "'" if text[0] == "'" else text))
    if not any(is_field for is_field, _ in pieces):
        raise ValueError(f"pattern {pattern!r} has no field; use a CLDR pattern such as 'yyyy-MM-dd'")
    return tuple(pieces)
