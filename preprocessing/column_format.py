"""The result of typing one column of a table."""

from typing import Literal, NamedTuple


class ColumnFormat(NamedTuple):
    """How a column writes its values. A value in a question is parsed by the same conventions."""

    kind: Literal["text", "number", "date", "time"] = "text"
    decimal_separator: str | None = None  # "." or ","; None if no cell determines it
    is_day_first: bool | None = None  # the order of a numeric date; None if no cell determines it
    unit: str = ""  # as the cells write it: "$", "%", "kg"
    ordering_error: str | None = None  # why the cells cannot be compared by size or summed, and the fix
    is_declared_text: bool = False  # the caller typed the column as `text`, so any text is a valid value
    is_binary: bool = False  # the source database stores some cells as BLOBs
