"""Dates and times as sort keys: ISO 8601 text, cut at the precision that the value states."""

import re
from datetime import datetime

from treewright.preprocessing.sentences import CellValue
from treewright.preprocessing.tables.quantities import MAX_VALUE_LENGTH, remove_footnote_mark

_DAY_AND_MONTH = re.compile(r"(?<![\d/.:-])(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(?:\d{4}|\d\d)(?![\d/.-])")
_YEAR_FIRST_MONTH = re.compile(r"(?P<year>[12]\d{3})[-/](?P<month>0[1-9]|1[0-2])")
_YEAR_LAST_MONTH = re.compile(r"(?P<month>0?[1-9]|1[0-2])/(?P<year>[12]\d{3})")
_NAMED_MONTH = re.compile(r"([^\W\d]{3,})\.?,?[ -](\d{4})")
_DAY_MONTH_NAME_YEAR = re.compile(r"\d{1,2}\.? (?:de )?[^\W\d]{3,}\.? (?:de )?\d{4}")
_MONTH_NAME_LOCALES = ("de", "fr", "es", "it", "pt", "nl")
_TWO_NUMERALS = re.compile(r"\d\D+\d")
_CLOCK = re.compile(r"(\d{1,2})((?::[0-5]\d){1,2}(?:\.\d+)?)")
_MERIDIEM = re.compile(r"\d{1,2}(?:[:.]\d\d){0,2}\s?[ap]\.?m\.?", re.IGNORECASE)


def get_date_orders(text: str) -> tuple[bool, ...]:
    """Return the possible values of `is_day_first` for `text`; none if the order does not affect its value."""
    match = _DAY_AND_MONTH.search(text)
    if match is None or int(match[1]) == int(match[3]):
        return ()
    if int(match[3]) > 12:
        return (False,)
    return (True,) if int(match[1]) > 12 or match[2] == "." else (False, True)


def parse_date_key(cell: CellValue, is_day_first: bool | None, locale: str = "en") -> str | None:
    """Parse a date that states its year to `2024-01`, `2024-01-15` or `2024-01-15 09:30:00`."""
    if not isinstance(cell, str) or len(cell) > MAX_VALUE_LENGTH:
        return None
    text = remove_footnote_mark(cell.strip())
    if month := _YEAR_FIRST_MONTH.fullmatch(text) or _YEAR_LAST_MONTH.fullmatch(text):
        return f"{month['year']}-{int(month['month']):02}"
    if month := _NAMED_MONTH.fullmatch(text):
        first_day = parse_date_key(f"1 {month[1]} {month[2]}", is_day_first, locale)
        return first_day and first_day[:7]
    if not _TWO_NUMERALS.search(text):
        return None
    from treewright.preprocessing.values.dates import parse_date

    locales = [get_date_locale(text, is_day_first, locale)]
    if _DAY_MONTH_NAME_YEAR.fullmatch(text):
        locales += ["en", *_MONTH_NAME_LOCALES]
    value = next(filter(None, (parse_date(text, candidate) for candidate in locales)), None)
    return format_date_key(value) if value else None


def get_date_locale(text: str, is_day_first: bool | None, default: str) -> str:
    """Return a locale in which the numeric date in `text` has the order that it, or else its column, implies."""
    orders = get_date_orders(text)
    is_day_first = orders[0] if len(orders) == 1 else is_day_first
    if not orders or is_day_first is None:
        return default
    return "en_GB" if is_day_first else "en"


def format_date_key(value: datetime) -> str:
    return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")


def parse_time_key(cell: CellValue) -> str | None:
    """Parse a clock time or a duration to `09:30` or `01:02:03.5`."""
    text = remove_footnote_mark(cell.strip()) if isinstance(cell, str) else ""
    if clock := _CLOCK.fullmatch(text):
        return clock[1].zfill(2) + clock[2]
    if not _MERIDIEM.fullmatch(text):
        return None
    from treewright.preprocessing.values.dates import parse_date

    value = parse_date(f"1 January 2000 {text}", "en")
    return value.time().isoformat("seconds" if text.count(":") > 1 else "minutes") if value else None
