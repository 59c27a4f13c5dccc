"""Locating the header of a table in a text file or workbook."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from treewright.preprocessing.readers.file_formats import is_blank
from treewright.preprocessing.tables.inference import has_digit, is_missing_marker
from treewright.preprocessing.tables.quantities import parse_quantity
from treewright.preprocessing.tables.units import get_unit_ids

_SAMPLE_ROW_COUNT = 200
_YEAR = re.compile(r"(?<![\d.,])(?:1[6-9]|20)\d\d(?!\d)")


def find_header_index(rows: Sequence[Sequence[Any]]) -> int | None:
    """Return the index of the header, or None if the first row is data.

    A title above the header fills few cells, and so does a header with blank names. The two differ in what follows
    them: a row that has names above the numeric columns is the header, and a row that has numbers there is data.
    """
    rows = rows[:_SAMPLE_ROW_COUNT]
    filled_counts = [sum(not is_blank(cell) for cell in row) for row in rows]
    frequencies = Counter(count for count in filled_counts if count >= min(2, max(filled_counts)))
    usual_count = max(frequencies, key=lambda count: (frequencies[count], count))
    full_indices = [index for index, count in enumerate(filled_counts) if count >= usual_count]
    index = next((index for index in full_indices if not _is_caption(rows[index])), full_indices[0])
    body = rows[index + 1 :]
    numeric_columns = {
        column_index: cells
        for column_index in range(len(rows[index]))
        if (cells := _get_filled_cells(body, column_index)) and 2 * sum(map(_is_number, cells)) > len(cells)
    }

    def is_data(row: Sequence[Any]) -> bool | None:
        """Return None if `row` has no cell above a numeric column."""
        pairs = [
            (cell, cells) for column, cells in numeric_columns.items() for cell in _get_filled_cells([row], column)
        ]
        if not pairs:
            return None
        labels = [not _is_number(cell) or (_is_year(cell) and not any(map(_is_year, cells))) for cell, cells in pairs]
        return 2 * sum(labels) < len(labels)

    while index > 0 and (verdict := is_data(rows[index])) is not False:
        previous = rows[index - 1]
        is_full_width = len(previous) >= len(rows[index])
        is_caption = _is_caption(previous) or (filled_counts[index - 1] == 1 and previous[0])
        if verdict and _has_numbered_columns(rows[index], numeric_columns) and is_caption:
            break
        if not verdict and (is_caption or not is_full_width):
            break
        index -= 1
    names = [cell for column in numeric_columns for cell in _get_filled_cells([rows[index]], column)]
    is_headerless = is_data(rows[index]) and all(map(_is_number, names))
    return None if is_headerless and not _has_numbered_columns(rows[index], numeric_columns) else index


def is_units_row(row: Sequence[Any], body: Sequence[Sequence[Any]]) -> bool:
    """Return whether `row`, which follows the header, only names the units of numeric columns."""
    units = {index: cell.strip("()[] ") for index in range(len(row)) for cell in _get_filled_cells([row], index)}
    for index, unit in units.items():
        cells = _get_filled_cells(body[:_SAMPLE_ROW_COUNT], index)
        if _is_number(unit) or not cells or not all(map(has_digit, cells)):
            return False
    return any(map(get_unit_ids, units.values()))


def _is_caption(row: Sequence[Any]) -> bool:
    """Return whether `row` is a label and its value, such as `Exported:,2024-01-15`."""
    return [str(cell).rstrip().endswith(":") for cell in row if not is_blank(cell)] in ([True], [True, False])


def _get_filled_cells(rows: Sequence[Sequence[Any]], column_index: int) -> list[str]:
    texts = (
        str(row[column_index]).strip() for row in rows if column_index < len(row) and not is_blank(row[column_index])
    )
    return [text for text in texts if not is_missing_marker(text)]


def _is_number(text: str) -> bool:
    """A name such as `2nd leg` or `100m` starts with a digit too, so a unit of letters does not count."""
    if re.search(r"[^\W\d]", text):
        return False
    return parse_quantity(text) is not None or bool(re.fullmatch(r"[\d/.: -]+", text))


def _is_year(text: str) -> bool:
    return bool(_YEAR.search(text))


def _has_numbered_columns(row: Sequence[Any], numeric_columns: dict[int, list[str]]) -> bool:
    """Return whether the numbers of `row` count up by one, as rounds or weeks in a header do."""
    texts = [cell for column_index in numeric_columns for cell in _get_filled_cells([row], column_index)]
    return len(texts) > 1 and texts in ([str(start + offset) for offset in range(len(texts))] for start in (0, 1))
