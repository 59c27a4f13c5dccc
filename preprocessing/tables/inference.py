"""Inferring the format of one column from its cells."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from treewright.preprocessing.column_format import ColumnFormat
from treewright.preprocessing.sentences import CellValue
from treewright.preprocessing.tables.quantities import Quantity, convert_decimal, parse_quantity
from treewright.preprocessing.tables.temporal import get_date_orders, parse_date_key, parse_time_key
from treewright.preprocessing.tables.units import PERCENT, is_currency, is_same_unit

Value = TypeVar("Value")

has_digit = re.compile(r"\d").search
# In a column of numbers or dates, both mean that there is no value. A status is also text that can be searched for.
is_missing_marker = re.compile(
    r"n[/.]?a\.?|nan|nat|null|none|\\N|\$? ?[-\u2012-\u2015.?]*|#n/a|#[a-z/0]+[!?]", re.IGNORECASE
).fullmatch
_is_status = re.compile(
    r"unknown|missing|pending|tb[acd]|not (?:available|applicable|known|reported)|no data|n\.?d\.?|k\.? ?a\.?"
    r"|dn[fspq]|dsq|dq|ret|nc|nr|wd|cancell?ed|postponed|ongoing|present|incumbent",
    re.IGNORECASE,
).fullmatch
_SORTABLE_SHAPE = re.compile(r"\D*0+\D*|0000(?:\D+00)+")
_MAX_UNPARSED_CELLS = 20  # parsing stops at this many failures, unless more cells than that have succeeded


@dataclass
class ColumnProfile:
    """What the cells of one column say about its format, before the other columns are consulted."""

    name: str
    format: ColumnFormat
    quantities: dict[CellValue, Quantity] = field(default_factory=dict)
    ambiguous_cell: CellValue = None  # a cell that has two readings, if the column does not choose between them
    is_inconsistent: bool = False  # the column uses both conventions, so no other column can choose either


def profile_column(
    name: str, cells: Iterable[CellValue], parse: Callable[[CellValue], Quantity | None]
) -> ColumnProfile:
    counts = Counter(cell for cell in cells if cell is not None)
    numerals = [cell for cell in counts if not isinstance(cell, str) or (has_digit(cell) and cell != "#DIV/0!")]
    words = [
        cell
        for cell in counts
        if isinstance(cell, str)
        and not (has_digit(cell) or is_missing_marker(cell.strip()) or _is_status(cell.strip()))
    ]
    if not numerals or sum(counts[cell] for cell in numerals) < sum(counts[cell] for cell in words):
        return ColumnProfile(name, ColumnFormat())

    if quantities := _parse_majority(numerals, parse):
        profile, parsed_cells = _profile_numbers(name, quantities), set(quantities)
    elif dates := _parse_majority(numerals, lambda cell: parse_date_key(cell, None)):
        profile, parsed_cells = _profile_dates(name, list(map(str, dates))), set(dates)
    elif (times := _parse_majority(numerals, parse_time_key)) and len({key.count(":") for key in times.values()}) == 1:
        profile, parsed_cells = ColumnProfile(name, ColumnFormat("time")), set(times)
    else:
        shapes = {re.sub(r"\d", "0", str(cell)) for cell in numerals}
        if len(shapes) == 1 and _SORTABLE_SHAPE.fullmatch(shapes.pop()):  # codes of one width sort as text
            return ColumnProfile(name, ColumnFormat())
        error = (
            f"column {name!r} has cells such as {numerals[0]!r}, which are not single numbers or complete dates, "
            "so it has no order; put one number, or one date with its year, in each cell"
        )
        return ColumnProfile(name, ColumnFormat(ordering_error=error))

    unparsed = next((cell for cell in (*numerals, *words) if cell not in parsed_cells), None)
    if unparsed is not None:
        kind = profile.format.kind
        error = f"column {name!r} has {unparsed!r} among its {kind}s; replace that cell with a {kind}, or empty it"
        profile.format = profile.format._replace(ordering_error=error)
    return profile


def _parse_majority(cells: Sequence[CellValue], parse: Callable[[CellValue], Value | None]) -> dict[CellValue, Value]:
    """Return the value of each cell that has one, or nothing unless at least half of them do."""
    values: dict[CellValue, Value] = {}
    for index, cell in enumerate(cells):
        if (value := parse(cell)) is not None:
            values[cell] = value
        elif index - len(values) > max(_MAX_UNPARSED_CELLS, len(values)):
            return {}
    return values if 2 * len(values) >= len(cells) else {}


def _profile_numbers(name: str, quantities: dict[CellValue, Quantity]) -> ColumnProfile:
    separators = {quantity.decimal_separator for quantity in quantities.values()} - {None}
    ambiguous = [str(cell) for cell, quantity in quantities.items() if quantity.is_ambiguous]
    # 35.000 beside 950: a program that writes three decimals would have written 950.000.
    if not separators and any(re.search(r"[.,]000", text) for text in ambiguous):
        has_integer = any(not quantity.is_ambiguous and quantity.point_value for quantity in quantities.values())
        if has_integer and len(group_marks := {"," in text for text in ambiguous}) == 1:
            separators = {"." if group_marks.pop() else ","}
    is_inconsistent = len(separators) > 1 or (not separators and len({"," in text for text in ambiguous}) > 1)
    separator = separators.pop() if len(separators) == 1 else None

    units = {quantity.unit: cell for cell, quantity in quantities.items() if quantity.unit or quantity.point_value}
    unit = max(units, key=bool, default="")
    # A spreadsheet stores 45% as 0.45, so a bare number among percentages has no single meaning.
    conflicts = [other for other in units if (other or unit == PERCENT) and not is_same_unit(unit, other)]
    if unit and not is_currency(unit) and any(quantity.is_abbreviated for quantity in quantities.values()):
        units["K"] = next(cell for cell, quantity in quantities.items() if quantity.is_abbreviated)  # 12B beside 12A
        conflicts.append("K")
    error = None
    if conflicts:
        error = (
            f"column {name!r} mixes units, as in {units[unit]!r} and {units[conflicts[0]]!r}; "
            "convert its cells to one unit"
        )
    column_format = ColumnFormat("number", separator, unit=unit, ordering_error=error)
    ambiguous_cell = ambiguous[0] if ambiguous and separator is None else None
    return ColumnProfile(name, column_format, quantities, ambiguous_cell, is_inconsistent)


def _profile_dates(name: str, texts: list[str]) -> ColumnProfile:
    examples = {get_date_orders(text): text for text in reversed(texts)}
    orders = [possible[0] for possible in examples if len(possible) == 1]
    if len(orders) == 1:
        return ColumnProfile(name, ColumnFormat("date", is_day_first=orders[0]))
    return ColumnProfile(name, ColumnFormat("date"), {}, examples.get((False, True)), len(orders) > 1)


def resolve_conventions(
    profiles: Sequence[ColumnProfile], default: ColumnFormat, uses_semicolons: bool = False
) -> None:
    """Give each column that does not determine its convention that of `default`, or else of the other columns.

    Args:
        profiles: Updated in place. A column that stays ambiguous keeps `ambiguous_cell` and gets an `ordering_error`.
        default: The conventions of a locale that the caller named, if any.
        uses_semicolons: The file's separator is `;`, as it is wherever the decimal separator is a comma.
    """
    separators = {profile.format.decimal_separator for profile in profiles} - {None}
    orders = {profile.format.is_day_first for profile in profiles} - {None}
    table_separator = default.decimal_separator or (next(iter(separators)) if len(separators) == 1 else None)
    table_order = default.is_day_first
    if table_order is None and len(orders) == 1:
        table_order = orders.pop()
    elif table_order is None and not orders and table_separator == ",":
        table_order = True  # no locale with a decimal comma writes the month first

    for profile in profiles:
        column_format, cell = profile.format, profile.ambiguous_cell
        if column_format.kind == "number" and not (column_format.decimal_separator or profile.is_inconsistent):
            is_english = cell is not None and not separators and _is_english_numeral(profile, uses_semicolons)
            column_format = column_format._replace(decimal_separator=table_separator or ("." if is_english else None))
        elif column_format.kind == "date" and column_format.is_day_first is None and not profile.is_inconsistent:
            column_format = column_format._replace(is_day_first=table_order)
        if column_format.decimal_separator or column_format.is_day_first is not None:
            profile.ambiguous_cell = None
        elif cell is not None and not column_format.ordering_error:
            column_format = column_format._replace(ordering_error=_describe_ambiguity(profile))
        else:
            profile.ambiguous_cell = None  # the column is text, whatever its convention
        profile.format = column_format


def _is_english_numeral(profile: ColumnProfile, uses_semicolons: bool) -> bool:
    """Return whether `1,200` or `1.250` can take the reading of CSV, JSON and SQL, because nothing suggests another."""
    unit = profile.format.unit
    if unit in ("$", "\u00a3") and str(profile.ambiguous_cell).lstrip("-(").startswith(unit):
        return True
    if uses_semicolons:
        return False
    if "," in str(profile.ambiguous_cell):
        return True
    texts = [cell for cell in profile.quantities if isinstance(cell, str)]
    has_padding = any(re.search(r"\.\d\d0", text) for text in texts)
    has_integer = any(quantity.point_value and not quantity.is_ambiguous for quantity in profile.quantities.values())
    return not (has_padding and has_integer) and not is_currency(unit)


def _describe_ambiguity(profile: ColumnProfile) -> str:
    cell = profile.ambiguous_cell
    if profile.format.kind == "date":
        readings, fix = "day first or month first", "write its dates as YYYY-MM-DD"
    else:
        quantity = profile.quantities[cell]
        readings = f"{convert_decimal(quantity.point_value)} or {convert_decimal(quantity.comma_value)}"
        fix = "write its numbers without thousands separators and with a decimal point, as in 1200 or 1.2"
    return f"column {profile.name!r} is ambiguous: {cell!r} can be {readings}; {fix}"


def parse_cell(cell: CellValue, column_format: ColumnFormat) -> CellValue:
    """Return the value by which `cell` is compared, or None if it has no value of the column's kind."""
    if column_format.kind == "number":
        quantity = parse_quantity(cell)
        return quantity and convert_decimal(quantity.get_value(column_format.decimal_separator))
    if column_format.kind == "date":
        return parse_date_key(cell, column_format.is_day_first)
    return parse_time_key(cell) if column_format.kind == "time" else cell
