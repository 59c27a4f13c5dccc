"""Lexicon entries, and the reader of a user's lexicon file."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

from treewright.preprocessing.lexicon.quantities import TEMPLATE_VARIABLES, VARIABLE_PATTERN
from treewright.preprocessing.readers.file_formats import FileError, FileRow, is_blank, read_rows

COLUMNS = ("phrase", "value", "type")
DEFAULT_TYPE = "entity"
MAX_PHRASE_LENGTH = 200


class Entry(NamedTuple):
    phrase: str  # as in a sentence; may contain one template variable, as in `{number} dollars`
    value: str  # as in a program
    type: str  # its placeholders are this name plus a number
    uses: int = 0  # occurrences in the training pairs


def read_entries(path: str) -> list[Entry]:
    """Read a table of phrases, values and types. Without a header, the columns are in that order."""
    rows = list(read_rows(path))
    for row in rows:
        if row.error:
            raise FileError(f"{path}:{row.line}: {row.error}")
    entries = [_parse_entry(f"{path}:{line}", *map(_format_cell, cells)) for line, cells in _select_cells(path, rows)]
    if not entries:
        raise FileError(f"{path}: the lexicon is empty; give it a phrase, a value and a type on each row")
    return list(dict.fromkeys(entries))


def _select_cells(path: str, rows: list[FileRow]) -> Iterator[tuple[int, list[Any]]]:
    def normalize_cells(row: FileRow) -> list[str]:
        return [_format_cell(cell).casefold() for cell in row.cells]

    header = next(
        (row for row in rows if isinstance(row.cells, list) and {"phrase", "value"} <= {*normalize_cells(row)}), None
    )
    for row in rows:
        if header and (row.line < header.line or row.cells == header.cells):  # a title, or the header
            continue
        cells = list(row.cells.values()) if isinstance(row.cells, dict) else row.cells
        column_names = (
            normalize_cells(row) if isinstance(row.cells, dict) else normalize_cells(header) if header else COLUMNS
        )
        if not all(map(is_blank, cells[len(column_names) :])):
            raise FileError(
                f"{path}:{row.line}: the row has {len(cells)} cells; "
                "name the columns phrase, value and type in a header, and quote a cell that holds the separator"
            )
        cells_by_name = dict(zip(column_names, cells, strict=False))
        if row is rows[0] and len({*normalize_cells(row)} & {*COLUMNS}) > (0 if isinstance(row.cells, list) else 3):
            raise FileError(f"{path}:{row.line}: this looks like a header; name its columns phrase, value and type")
        yield row.line, [cells_by_name.get(column) for column in COLUMNS]


def _format_cell(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():  # as a workbook stores 747
        cell = int(cell)
    return "" if cell is None else str(cell).strip()


def _parse_entry(location: str, phrase: str, value: str, type_name: str) -> Entry:
    if not value or not re.search(r"\w", phrase):
        raise FileError(f"{location}: an entry needs a phrase of one word or more, and a value; fill them in")
    if len(phrase) > MAX_PHRASE_LENGTH:
        raise FileError(
            f"{location}: the phrase is longer than the limit of {MAX_PHRASE_LENGTH} characters; shorten it"
        )
    variables = re.findall(r"\{(\w+)\}", phrase)
    if len(variables) > 1 or not set(variables) <= TEMPLATE_VARIABLES.keys():
        valid_variables = ", ".join(f"{{{name}}}" for name in TEMPLATE_VARIABLES)
        raise FileError(
            f"{location}: a phrase may hold one placeholder, which is one of {valid_variables}; mend {phrase!r}"
        )
    available_variables = TEMPLATE_VARIABLES[variables[0]].fields if variables else ()
    for name in VARIABLE_PATTERN.findall(value):
        if name not in available_variables:
            raise FileError(f"{location}: the value uses {{{name}}}, which the phrase {phrase!r} does not give")
    # Lower case, or Prolog would read the placeholder as a variable. No final digit, since a number is appended.
    type_name = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", type_name).casefold()).strip("_") or DEFAULT_TYPE
    return Entry(phrase, value, re.sub(r"^(?=\d)", "t", re.sub(r"(?<=\d)$", "_", type_name)))
