"""Typing a table: the one path for files, databases, HTTP requests and `Table` objects."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal
from functools import cache
from typing import Any

from treewright.preprocessing.column_format import ColumnFormat
from treewright.preprocessing.sentences import CellValue, Table
from treewright.preprocessing.tables.columns import get_cell_values
from treewright.preprocessing.tables.errors import TableError
from treewright.preprocessing.tables.inference import (
    ColumnProfile,
    is_missing_marker,
    parse_cell,
    profile_column,
    resolve_conventions,
)
from treewright.preprocessing.tables.quantities import convert_decimal, parse_quantity
from treewright.preprocessing.tables.sort_keys import build_sort_key
from treewright.preprocessing.tables.summary_rows import find_summary_rows
from treewright.preprocessing.tables.units import get_unit_ids, is_currency
from treewright.preprocessing.values.numbers import get_number_symbols

_MAX_EXCLUDED_CELLS = 50


def type_table(
    table: Table, *, locale: str | None = None, uses_semicolons: bool = False, is_database: bool = False
) -> Table:
    """Return `table` with `formats`, with numbers as numbers, and without totals rows and footnotes.

    Args:
        table: If it declares `types`, its `text` cells are unchanged, and each query excludes its totals rows.
        locale: Decides columns whose cells have two readings, such as `1.200` or `01/02/2024`.
        uses_semicolons: The table comes from a file whose separator is `;`.
        is_database: Leave each row and cell as it is stored, because the printed SQL must run on the source.

    Raises:
        TableError: The table is malformed, or a column has two readings.
    """
    validate_table(table)
    if table.formats is not None or table.rows is None:
        return table
    parse = cache(parse_quantity)
    rows = [tuple(map(_decode_cell if is_database else _clean_cell, row)) for row in table.rows]
    summary_indices = find_summary_rows(rows, parse, is_strict=not table.types)
    excluded_cells: tuple[tuple[int, CellValue], ...] = ()
    keeps_all_rows = is_database or bool(table.types)
    if keeps_all_rows:
        excluded_cells, summary_indices = _find_excluded_cells(rows, summary_indices)
    data_rows = [row for index, row in enumerate(rows) if index not in summary_indices]

    profiles = [
        profile_column(name, (row[index] for row in data_rows), parse) for index, name in enumerate(table.columns)
    ]
    resolve_conventions(profiles, _get_locale_format(locale), uses_semicolons)
    columns = []
    for index, profile in enumerate(profiles):
        cells: Sequence[CellValue] = [row[index] for row in (rows if keeps_all_rows else data_rows)]
        declared_type = table.types[index] if table.types else None
        if is_database:
            is_binary = any(isinstance(row[index], bytes) for row in table.rows)
            profile.format = profile.format._replace(is_binary=is_binary)
        elif declared_type == "text":  # cells that are not all numbers or all dates compare as the text that they are
            column_format = ColumnFormat() if profile.format.ordering_error else profile.format
            profile.format = column_format._replace(is_declared_text=True)
        elif declared_type is None and profile.ambiguous_cell is not None:
            raise TableError(profile.format.ordering_error)
        else:
            if declared_type == "real" and profile.format.kind != "number":
                cell = next((cell for cell in cells if cell is not None), None)
                error = cell and f"column {profile.name!r} is declared real but has {cell!r}; declare it as text"
                profile.format = ColumnFormat("number", ordering_error=str(error) if error else None)
            cells = _normalize_cells(cells, profile)
        columns.append(cells)

    types = tuple("real" if _is_numeric(cells) else "text" for cells in columns)
    formats = tuple(profile.format for profile in profiles)
    typed_rows = tuple(zip(*columns, strict=True))
    return replace(table, types=table.types or types, rows=typed_rows, formats=formats, excluded_cells=excluded_cells)


def validate_table(table: Table) -> None:
    names: set[str] = set()
    for name in table.columns:
        if name.lower() in names:
            raise TableError(f"two columns are named {name!r}; rename one")
        names.add(name.lower())
    column_count = len(table.columns)
    if table.types and (len(table.types) != column_count or set(table.types) - {"text", "real"}):
        raise TableError(f"types is {list(table.types)}; pass 'text' or 'real' for each of {column_count} columns")
    for row_number, row in enumerate(table.rows or (), 1):
        if len(row) != column_count:
            raise TableError(f"row {row_number} has {len(row)} cells; each row needs {column_count} cells")


def _decode_cell(cell: Any) -> Any:
    return cell.decode(errors="replace") if isinstance(cell, bytes) else cell


def _clean_cell(cell: Any) -> CellValue:
    """Convert a value of any source to text, a finite number or None."""
    if type(cell) is str:
        return cell.rstrip("\0").strip() or None  # fixed-width exports pad with NUL
    if cell is None or (type(cell) is int and abs(cell) < 2**63):
        return cell
    if isinstance(cell, Decimal) and cell.is_finite():
        return convert_decimal(cell)
    if isinstance(cell, float):
        return float(cell) if math.isfinite(cell) else None if math.isnan(cell) else str(cell)
    if isinstance(cell, datetime) and cell == cell and cell.time() == time.min and not cell.tzinfo:  # noqa: PLR0124 (NaT)
        return date.isoformat(cell)
    text = str(_decode_cell(cell)).strip()
    if getattr(getattr(cell, "dtype", None), "kind", None) == "f":  # NumPy prints the shortest digits of a float32
        return _clean_cell(float(text))
    return None if text in ("", "NaT", "<NA>") else text


def _is_numeric(cells: Sequence[CellValue]) -> bool:
    return any(cell is not None for cell in cells) and not any(isinstance(cell, str) for cell in cells)


def _get_locale_format(locale: str | None) -> ColumnFormat:
    if locale is None:
        return ColumnFormat()
    from treewright.preprocessing.values.dates import parse_date
    from treewright.preprocessing.values.locales import validate_locale

    try:
        locale = validate_locale(locale)
    except ValueError as error:
        raise TableError(f"locale: {error}") from None
    probe = parse_date("01/02/2024", locale)
    separator = "," if get_number_symbols(locale)[0] == "," else "."
    return ColumnFormat(decimal_separator=separator, is_day_first=probe.day == 1 if probe else None)


def _normalize_cells(cells: Sequence[CellValue], profile: ColumnProfile) -> Sequence[CellValue]:
    """Replace each cell by its value, unless its spelling carries more than the value."""
    column_format, unit = profile.format, profile.format.unit
    if column_format.kind == "text" or column_format.ordering_error:
        return cells
    cells = [None if isinstance(cell, str) and is_missing_marker(cell) else cell for cell in cells]
    if column_format.kind == "number":
        # "12A" may be a seat and "12 Main St" an address.
        is_measure = not unit[:1].isalpha() or is_currency(unit) or (get_unit_ids(unit) and not unit.isupper())
        quantities = profile.quantities.values()
        is_name = any(parsed.is_code for parsed in quantities) or all(parsed.is_abbreviated for parsed in quantities)
        if is_measure and not is_name:
            separator = column_format.decimal_separator
            numbers: dict[CellValue, CellValue] = {
                cell: convert_decimal(parsed.get_value(separator)) for cell, parsed in profile.quantities.items()
            }
            for cell in set(cells) - numbers.keys():  # a status, or a cell of a totals row
                value = parse_cell(cell, column_format)
                numbers[cell] = cell if value is None else value
            return [numbers[cell] for cell in cells]
        return cells
    values = get_cell_values(cells, column_format)
    if build_sort_key("cell", column_format.kind, values, max_exceptions=0):
        return cells
    return [values.get(cell) or cell for cell in cells]


def _find_excluded_cells(
    rows: Sequence[Sequence[CellValue]], summary_indices: set[int]
) -> tuple[tuple[tuple[int, CellValue], ...], set[int]]:
    """Return a label for each summary row that no data row has, and the indices of the rows that have one."""
    if not summary_indices:
        return (), set()
    data_rows = (row for index, row in enumerate(rows) if index not in summary_indices)
    data_columns = [set(cells) for cells in zip(*data_rows, strict=True)]
    labels = {}
    for row_index in sorted(summary_indices):
        cells = [(index, cell) for index, cell in enumerate(rows[row_index]) if not isinstance(cell, int | float)]
        if unique := [(index, cell) for index, cell in cells if data_columns and cell not in data_columns[index]]:
            labels[row_index] = min(unique, key=lambda label: label[1] is None)
    excluded_cells = tuple(dict.fromkeys(labels.values()))
    if len(excluded_cells) > _MAX_EXCLUDED_CELLS:
        raise TableError(f"{len(labels)} rows are subtotals of the others; create a view without them, and query that")
    return excluded_cells, set(labels)
