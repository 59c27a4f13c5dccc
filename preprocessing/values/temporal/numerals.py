"""Read dates that are written with digits only."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from babel import Locale

_TWO_DIGIT_YEAR_PIVOT = 69  # as in POSIX strptime


@lru_cache(maxsize=32)
def load_locale(locale: str) -> "Locale":
    from babel import Locale

    return Locale.parse(locale.replace("-", "_"))


@lru_cache(maxsize=32)
def get_date_order(locale: str) -> str:
    """Return the field order of the short date format of `locale`, such as "Mdy"."""
    return "".join(dict.fromkeys(re.findall("[yMd]", load_locale(locale).date_formats["short"].pattern)))


def expand_year(year: int) -> int:
    """Map a two-digit year to 1969 through 2068."""
    return year + (1900 if year >= _TWO_DIGIT_YEAR_PIVOT else 2000)


def order_date_numerals(first: str, second: str, third: str | None, locale: str) -> tuple[int | None, int, int] | None:
    """Return the (year, month, day) of two or three numerals, unvalidated; None if their order is ambiguous."""
    if third is not None and len(first) == 4:
        return int(first), int(second), int(third)
    order = get_date_order(locale)
    left, right, year = int(first), int(second), None
    if third is not None:
        if len(third) == 2 and order == "yMd":
            return expand_year(left), right, int(third)
        year = int(third) if len(third) == 4 else expand_year(int(third))
    if left > 12 or right > 12 or left == right:
        return year, min(left, right), max(left, right)
    if third is not None and order[0] == "y":
        return None
    if order.index("d") < order.index("M"):
        return year, right, left
    return year, left, right
