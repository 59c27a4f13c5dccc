"""One column at query time: its values, its sort key in SQL, and the cells that a text matches."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cached_property

from treewright.preprocessing.column_format import ColumnFormat
from treewright.preprocessing.sentences import CellValue
from treewright.preprocessing.tables.inference import parse_cell
from treewright.preprocessing.tables.sort_keys import build_sort_key, quote_name
from treewright.preprocessing.trees import AbstentionError
from treewright.preprocessing.values.casing import fold_text

_MAX_KEY_EXCEPTIONS = 200  # cells that a sort key may list one by one
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011\u2012\u2013\u2014\u2212", "''\"\"------")


def _normalize_case(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def _normalize_punctuation(text: str) -> str:
    """Also ignore the Turkish i's, the style of quotes and dashes, and punctuation at either end."""
    text = fold_text(unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY))
    return re.sub(r"(?<!\w) | (?!\w)", "", " ".join(text.split())).rstrip(".,;:?!\"'").lstrip("\"'")


def _normalize_accents(text: str) -> str:
    decomposed = unicodedata.normalize("NFD", _normalize_punctuation(text))
    return re.sub("(?<=[a-z])[\u0300-\u036f]+", "", decomposed)


def get_cell_values(cells: Iterable[CellValue], column_format: ColumnFormat) -> dict[CellValue, CellValue]:
    """Map each distinct cell to its value. If one date has a time, all get one, so that the keys have one length."""
    values = {cell: parse_cell(cell, column_format) for cell in dict.fromkeys(cells)}
    if column_format.kind == "date" and any(" " in str(value) for value in values.values()):
        return {cell: value and f"{value} 00:00:00"[:19] for cell, value in values.items()}
    return values


class TypedColumn:
    """Each index is built on first use, once, so a question does not pay for columns that it does not name."""

    def __init__(self, name: str, cells: list[CellValue], column_format: ColumnFormat) -> None:
        self.name, self.format = name, column_format
        self.sql = f"CAST({quote_name(name)} AS TEXT)" if column_format.is_binary else quote_name(name)
        self._distinct_cells = list(dict.fromkeys(cells))
        self.cells = [cell for cell in self._distinct_cells if cell is not None]
        self._text_indices: dict[Callable[[str], str], dict[str, list[CellValue]]] = {}

    @cached_property
    def values(self) -> dict[CellValue, CellValue]:
        return get_cell_values(self._distinct_cells, self.format)

    @cached_property
    def is_normalized(self) -> bool:
        """Whether each cell is its own value, so that SQL can compare the column as it is stored."""
        return all(cell == value for cell, value in self.values.items())

    @cached_property
    def has_missing_values(self) -> bool:
        return None in self.values.values()

    @cached_property
    def key_length(self) -> int:
        """The length of the longest date or time key."""
        return max((len(str(value)) for value in self.values.values() if value), default=0)

    @cached_property
    def max_magnitude(self) -> float:
        return max((abs(value) for value in self.values.values() if isinstance(value, int | float)), default=0)

    def get_sort_key(self) -> str:
        """Return the SQL expression by which the column is ordered and summed."""
        if self.format.ordering_error:
            raise AbstentionError(self.format.ordering_error)
        if self._sort_key is None:
            raise AbstentionError(
                f"column {self.name!r} stores {self.format.kind}s as text in forms that SQL cannot convert, such as "
                f"{self.cells[0]!r}; store plain numbers or YYYY-MM-DD dates, or export the table as CSV"
            )
        return self._sort_key

    def find_cells_by_text(self, text: str) -> list[CellValue]:
        """Return the cells that equal `text` under the strictest normalization that finds any."""
        for normalize in (_normalize_case, _normalize_punctuation, _normalize_accents):
            if normalize not in self._text_indices:
                index: dict[str, list[CellValue]] = {}
                for cell in self.cells:
                    index.setdefault(normalize(str(cell)), []).append(cell)
                self._text_indices[normalize] = index
            if (key := normalize(text)) and (cells := self._text_indices[normalize].get(key)):
                return cells
        return []

    def find_cells_by_value(self, value: CellValue) -> list[CellValue]:
        return self._value_index.get(value, [])

    @cached_property
    def _value_index(self) -> dict[CellValue, list[CellValue]]:
        index: dict[CellValue, list[CellValue]] = {}
        for cell, value in self.values.items():
            index.setdefault(value, []).append(cell)
        return index

    @cached_property
    def _sort_key(self) -> str | None:
        if self.format.kind == "text":
            return f"{self.sql} COLLATE NOCASE"
        return build_sort_key(self.sql, self.format.kind, self.values, _MAX_KEY_EXCEPTIONS)
