"""A number with its typography and unit, in a cell or a question: `($1,200.50)`, `9,25 kg`, `45%`."""

import math
import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple

from treewright.preprocessing.sentences import CellValue
from treewright.preprocessing.tables.units import PERCENT, get_unit_ids, is_currency
from treewright.preprocessing.values.numbers import find_numbers, format_number, get_number_symbols, parse_number

MAX_VALUE_LENGTH = 64  # characters; a longer cell is text
_MAX_EXACT_DIGITS = 15  # a longer integer is an identifier

_PLAIN = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.(?:[0-9]{1,2}|[0-9]{4,}))?")
_FOOTNOTE_MARK = re.compile(r"(?:\s?(?:[*\u2020\u2021]|\[\w{1,3}\]))+$")
_SPACED_GROUPS = re.compile(r"(?<![\d.,])\d{1,3}(?:[ '\u2019]\d{3})+(?!\d)")
_PARTS = re.compile(
    r"(?P<prefix>\D*?)(?P<numeral>(?:(?<![^\W\d])\.)?\d+(?:[.,]\d+)*)"
    r"(?P<exponent>(?:[eE][+-]|(?<=\.\d)[eE]|(?<=\.\d\d)[eE])\d{1,2})?(?P<suffix>\D*(?:(?<=[mt])[23])?)"
)
_SINGLE_GROUP = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_UNIT_NAME = re.compile(r"(?:[^\W\d_]|[\u00b0/.%\u2030\"'\u2032 ]){1,20}(?:(?<=[mt])[23])?")
# Reports abbreviate large amounts. Without a currency, m is the meter.
_MAGNITUDE = re.compile(r" ?(?:(?P<e3>[kK])|(?P<e6>M|mn|Mio\.?)|(?P<e9>B|bn|Mrd\.?))(?![\w/])")
_CURRENCY_MAGNITUDE = re.compile(r" ?(?:(?P<e6>m|MM)|(?P<e9>b))(?![\w/])")
_MINUS_SIGNS = str.maketrans(dict.fromkeys("\u2212\u2013\u2012", "-"))
_LOCALES = {".": "en", ",": "de"}  # a locale for each decimal separator
_REGULAR_NUMERALS = {
    decimal: re.compile(rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+)(?:[{decimal}][0-9]+)?")
    for decimal, group in (".,", ",.")
}


class Quantity(NamedTuple):
    point_value: Decimal  # the value if the decimal separator is "."
    comma_value: Decimal  # the value if it is ","; the two differ only for a numeral such as 1,200
    unit: str = ""
    decimal_separator: str | None = None  # the separator that the numeral itself implies
    is_code: bool = False  # 007, +4712345678 or 1st: the spelling is part of the value
    is_abbreviated: bool = False  # 4K or 12B without a currency: an amount, or else a name

    @property
    def is_ambiguous(self) -> bool:
        return self.point_value != self.comma_value

    def get_value(self, decimal_separator: str | None) -> Decimal:
        return self.comma_value if decimal_separator == "," else self.point_value


def convert_decimal(value: Decimal) -> int | float:
    """Convert `value` to the type that SQLite stores it as."""
    return int(value) if value == value.to_integral_value() and abs(value) < 2**63 else float(value)


def remove_footnote_mark(text: str) -> str:
    return _FOOTNOTE_MARK.sub("", text)


def parse_quantity(cell: CellValue, locale: str = "en") -> Quantity | None:
    """Parse a cell that is one numeral with an optional sign and unit. `locale` is for words such as `million`."""
    if not isinstance(cell, str):
        return None if cell is None or not math.isfinite(cell) else Quantity(Decimal(repr(cell)), Decimal(repr(cell)))
    if len(cell) > MAX_VALUE_LENGTH:
        return None
    if _PLAIN.fullmatch(cell):
        return Quantity(Decimal(cell), Decimal(cell), "", "." if "." in cell else None)
    parts = _PARTS.fullmatch(_normalize_typography(cell))
    if parts is None:
        return None
    numeral, prefix, suffix = parts["numeral"], parts["prefix"], parts["suffix"]
    is_negative = "-" in prefix
    currency = prefix.replace("-", "", 1).strip("+# ")
    if currency and currency != PERCENT and not _is_currency_name(currency):
        return None

    separator = _get_decimal_separator(numeral)
    padded = "0" + numeral if numeral.startswith(".") else numeral
    values = [_parse_numeral(padded, separator or candidate) for candidate in ".,"]
    if values[0] is None or values[1] is None:
        return None
    magnitude = _MAGNITUDE.match(suffix) or (_CURRENCY_MAGNITUDE.match(suffix) if currency else None)
    if magnitude:
        scale, unit, is_ordinal = Decimal(f"1{magnitude.lastgroup}"), suffix[magnitude.end() :].strip(), False
    else:
        scale, unit, is_ordinal = _parse_suffix(values[0], suffix, locale)
    if unit and not (_UNIT_NAME.fullmatch(unit) or _is_currency_name(unit)):
        return None
    if currency and unit and not (get_unit_ids(currency) & get_unit_ids(unit)):
        unit = f"{currency} {unit}"
    if parts["exponent"]:
        scale = scale.scaleb(int(parts["exponent"][1:]))
    is_identifier = numeral.isdecimal() and (
        len(numeral) > _MAX_EXACT_DIGITS
        or (len(numeral) > 1 and numeral[0] == "0")
        or (prefix == "+" and len(numeral) > 7)
    )
    scale *= -1 if is_negative else 1
    unit, is_code = unit or currency, is_identifier or is_ordinal
    is_abbreviated = bool(magnitude) and not unit and numeral.isdecimal()
    return Quantity(values[0] * scale, values[1] * scale, unit, separator, is_code, is_abbreviated)


def _parse_numeral(numeral: str, decimal_separator: str) -> Decimal | None:
    if _REGULAR_NUMERALS[decimal_separator].fullmatch(numeral):  # most cells; skips the scan for number words
        return Decimal(numeral.replace("," if decimal_separator == "." else ".", "").replace(",", "."))
    return parse_number(numeral, _LOCALES[decimal_separator])


def _normalize_typography(text: str) -> str:
    """Rewrite wide digits, spaced thousands and the accounting forms of a negative number."""
    text = remove_footnote_mark(text.strip())
    text = unicodedata.normalize("NFKC", text).translate(_MINUS_SIGNS).strip()
    text = _SPACED_GROUPS.sub(lambda match: re.sub(r"\D", "", match[0]), text)
    text = re.sub(r"(?<=\d)[.,]-+(?= |$)|(?<=\d)\.$", "", text)  # 12.- is twelve francs or euros
    return re.sub(r"^([^\d()]{0,4})\(([^()]+)\)$|^(.*\d)-$", r"-\1\2\3", text)


def _is_currency_name(name: str) -> bool:
    return (unicodedata.category(name[-1]) == "Sc" and len(name) <= 4) or (len(name) > 1 and is_currency(name))


def _get_decimal_separator(numeral: str) -> str | None:
    separators = re.findall(r"[.,]", numeral)
    if not separators or _SINGLE_GROUP.fullmatch(numeral):
        return None
    if separators.count(separators[-1]) == 1:
        return str(separators[-1])
    return "," if separators[-1] == "." else "."


def _parse_suffix(value: Decimal, suffix: str, locale: str) -> tuple[Decimal, str, bool]:
    """Split `suffix` into a multiplier (`million`) and a unit, and return whether it marks an ordinal."""
    if suffix.strip() in ("", PERCENT) or (suffix[0] == " " and get_unit_ids(suffix.strip())):
        return Decimal(1), suffix.strip(), False
    text = format_number(value).replace(".", get_number_symbols(locale)[0]) + suffix
    matches = find_numbers(text, locale)
    if not matches or matches[0].start or matches[0].value is None:
        return Decimal(1), suffix.strip(), False
    match = matches[0]
    scale = matches[0].value / value if value else Decimal(1)
    return scale, PERCENT if match.is_percent else text[match.end :].strip(), match.is_ordinal
