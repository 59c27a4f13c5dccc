"""Extraction of the sentence and the program from each row of a user's file."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from treewright.preprocessing.readers.columns import (
    Columns,
    RequestedColumns,
    choose_columns,
    format_column_fix,
    match_names,
    normalize_name,
)
from treewright.preprocessing.readers.delimited import has_brackets
from treewright.preprocessing.readers.file_formats import FileError, FileRow, is_blank, read_rows

SAMPLE_ROWS = 100
HEADER_SEARCH_ROWS = 20  # rows searched for a header


@dataclass(frozen=True, slots=True)
class Record:
    """One row. If `error` is set, the row is unusable and the other fields may be incomplete."""

    line: int
    text: str
    target: str  # empty unless `targets` is true
    others: dict[str, Any]  # the row's other fields, by name or, with no header, by number
    error: str | None = None


def read_records(
    path: str,
    text_column: str | None = None,
    target_column: str | None = None,
    *,
    targets: bool = True,
    on_columns: Callable[[Columns], None] | None = None,
) -> Iterator[Record]:
    """Stream a file's records. A column is selected by case-insensitive name or 1-based number, or else detected.

    `on_columns` is called with the columns once they are selected.
    """
    requested = {"text": text_column, "target": target_column} if targets else {"text": text_column}
    rows = read_rows(path, one_column=not targets)
    sample = list(islice(rows, SAMPLE_ROWS))
    valid_rows = [row for row in sample if not row.error]
    header = _find_header(path, valid_rows, requested) if valid_rows else None
    names = [str(cell).strip() for cell in header.cells] if header else []
    body = [row for row in sample if not header or row.line > header.line or (targets and _is_pair(row, header))]
    sample_fields = [_get_fields(row, names) for row in body if not row.error]
    column_count = len(names) or Counter(len(row.cells) for row in valid_rows or [FileRow(0, [])]).most_common(1)[0][0]
    columns: Columns = {}
    for row in chain(body, rows):
        if header and row.cells == header.cells:  # concatenated files repeat their header
            continue
        if not columns and (sample_fields or not row.error):
            columns = choose_columns(path, names, sample_fields or [_get_fields(row, names)], requested)
            if on_columns:
                on_columns(columns)
        yield _build_record(row, names, columns, column_count)


def _count_filled(row: FileRow) -> int:
    return sum(not is_blank(cell) for cell in row.cells)


def _is_pair(row: FileRow, header: FileRow) -> bool:
    """Whether a row above the header is data, as when a headerless file is concatenated with one that has a header."""
    return _count_filled(row) == _count_filled(header) and any(has_brackets(str(cell)) for cell in row.cells)


def _find_header(path: str, rows: list[FileRow], requested: RequestedColumns) -> FileRow | None:
    if any(isinstance(row.cells, dict) for row in rows):
        return None
    column_count = Counter(map(_count_filled, rows)).most_common(1)[0][0]
    candidates = [row for row in rows[:HEADER_SEARCH_ROWS] if _count_filled(row) >= min(column_count, 2)]
    requested_names = {role: name for role, name in requested.items() if not (name and name.isdecimal())}

    def count_named_roles(row: FileRow) -> int:
        names = [cell.strip() for cell in row.cells if isinstance(cell, str)]
        return len({name for role in requested for name in match_names(names, role, requested_names.get(role))[:1]})

    # Below the first row, a single recognized name is more likely a short sentence than a header.
    for row in candidates:
        is_plausible = len(requested) > 1 or row is candidates[0] or requested_names.get("text") or _has_only_names(row)
        if is_plausible and count_named_roles(row) == len(requested):
            return row if column_count > 1 or row is candidates[0] else None
    if not candidates or not _has_only_names(candidates[0]):
        return None
    if count_named_roles(candidates[0]):
        return candidates[0]
    first_row, later_rows = candidates[0], [row for row in rows if row.line > candidates[0].line]
    if column_count > 1 and requested_names and later_rows and not any(map(_has_only_names, later_rows)):
        raise FileError(
            f"{path}:{first_row.line}: this line looks like a header, {first_row.cells}, but "
            f"{format_column_fix(requested_names, 'name')}; if the line is data, pass the columns' numbers"
        )
    return None


def _has_only_names(row: FileRow) -> bool:
    """Whether every cell could be a column's name."""
    return all(is_blank(cell) or re.fullmatch(r"[^\W\d][\w-]*( \w+){0,2}", str(cell).strip()) for cell in row.cells)


def _get_fields(row: FileRow, names: Sequence[str]) -> dict[str, Any]:
    if isinstance(row.cells, dict):
        return row.cells
    fields: dict[str, Any] = {}
    for index, cell in enumerate(row.cells):
        if index < len(names) and names[index] and names[index] not in fields:
            fields[names[index]] = cell
        elif not is_blank(cell):
            fields[str(index + 1)] = cell
    return fields


def _build_record(row: FileRow, names: Sequence[str], columns: dict[str, str], column_count: int) -> Record:
    other_fields = dict(_get_fields(row, names))
    values = {}
    error = row.error
    for role, name in columns.items():
        aliases = (key for key in other_fields if normalize_name(key) == normalize_name(name))
        key = name if name in other_fields else next(aliases, name)
        value = other_fields.pop(key, None)
        if is_blank(value):
            error = error or f"the {role} (column {name!r}) is empty; fill it in or delete the row"
        elif role == "text" and isinstance(value, dict | list):
            error = error or f"the text (column {name!r}) is not a string; write the sentence as one"
        elif isinstance(value, dict | list | bool):
            values[role] = json.dumps(value, ensure_ascii=False, default=str)
        else:
            values[role] = str(value).strip()
    if any(re.search("[\ud800-\udfff]", value) for value in values.values()):
        values, error = {}, "the record holds half of an escaped character (\\ud800 to \\udfff); mend or delete it"
    if isinstance(row.cells, list) and not all(map(is_blank, row.cells[column_count:])):
        error = (
            f"the row has {len(row.cells)} cells, not {column_count}; put quotes around a cell that holds the separator"
        )
    return Record(row.line, values.get("text", ""), values.get("target", ""), other_fields, error)
