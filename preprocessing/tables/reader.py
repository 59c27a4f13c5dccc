"""Reading a user's table from a file or a SQLite database."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from treewright.preprocessing.readers.file_formats import WORKBOOK_SUFFIXES, FileError, FileRow, is_blank, read_rows
from treewright.preprocessing.sentences import Table
from treewright.preprocessing.tables.errors import TableError
from treewright.preprocessing.tables.header import find_header_index, is_units_row
from treewright.preprocessing.tables.sort_keys import quote_name
from treewright.preprocessing.tables.table_typing import type_table

SQLITE_SIGNATURE = b"SQLite format 3\0"
_HEAD_BYTES = 1 << 16


def read_table(
    path: str | Path, name: str | None = None, *, locale: str | None = None, max_cells: int | None = None
) -> Table:
    """Read a table from a file with a header or from a SQLite database, and type its columns.

    Args:
        path: A CSV, TSV, JSON, Parquet, workbook or SQLite file.
        name: Selects a table of a database. For another file, it replaces the file name as the table's name.
        locale: A CLDR locale that decides columns with two readings, such as `1.200` or `01/02/2024`.
        max_cells: Reject a larger table.
    """
    path = str(path)
    head = _read_head(path)
    is_database = head.startswith(SQLITE_SIGNATURE)
    uses_semicolons = False
    if is_database:
        table = _read_database(path, name, max_cells)
    else:
        columns, rows = _read_file(path, max_cells)
        table = Table(name or Path(path).stem, columns, None, rows)
        uses_semicolons = any(re.search(re.escape(column).encode() + rb'"? *;', head) for column in columns[:-1][:3])
    try:
        return type_table(table, locale=locale, uses_semicolons=uses_semicolons, is_database=is_database)
    except TableError as error:
        raise FileError(f"{path}: {error}") from None


def _read_head(path: str) -> bytes:
    """Return the first bytes of `path`, or none if `read_rows` will report it as unreadable or consume it as a pipe."""
    try:
        if "://" in path:
            import fsspec

            with fsspec.open(path) as file:
                return bytes(file.read(_HEAD_BYTES))
        if not Path(path).is_file():
            return b""
        with open(path, "rb") as file:
            return file.read(_HEAD_BYTES)
    except OSError:
        return b""


def _check_cell_count(path: str, cell_count: int, max_cells: int | None) -> None:
    if max_cells is not None and cell_count > max_cells:
        raise FileError(f"{path}: the table is past the limit of {max_cells:,} cells; pass it to serve with --table")


def _read_database(path: str, name: str | None, max_cells: int | None) -> Table:
    try:
        with closing(sqlite3.connect(f"{Path(path).resolve().as_uri()}?mode=ro", uri=True)) as database:
            listing = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
            names = [table_name for (table_name,) in database.execute(listing)]
            selected = [table_name for table_name in names if name is None or table_name.casefold() == name.casefold()]
            if len(selected) != 1:
                raise FileError(f"{path}: name one of its tables: {', '.join(names) or 'it has none'}")
            cursor = database.execute(f"SELECT * FROM {quote_name(selected[0])}")
            columns = tuple(column[0] for column in cursor.description)
            rows = cursor.fetchmany(max_cells // len(columns) + 1) if max_cells else cursor.fetchall()
    except sqlite3.Error as error:
        raise FileError(f"{path}: cannot read the database ({error}); export the table as CSV") from None
    _check_cell_count(path, len(rows) * len(columns), max_cells)
    return Table(selected[0], columns, None, tuple(rows))


def _read_file(path: str, max_cells: int | None) -> tuple[tuple[str, ...], tuple[tuple[Any, ...], ...]]:
    rows: list[FileRow] = []
    keys: dict[str, None] = {}
    width = 0
    for row in read_rows(path):
        if row.error:
            raise FileError(f"{path}:{row.line}: {row.error}")
        if isinstance(row.cells, list) and len(row.cells) == 1 and str(row.cells[0]).startswith("```"):
            continue  # the code fence around a table copied from a chat or a README
        rows.append(row)
        if isinstance(row.cells, dict):
            keys.update(dict.fromkeys(row.cells))
        width = max(width, len(row.cells), len(keys))
        _check_cell_count(path, width * len(rows), max_cells)  # short rows are padded
    if not rows:
        raise FileError(f"{path}: the table is empty; it needs a header and rows")
    if not keys:
        return _split_header(path, rows)
    records = [row.cells for row in rows if isinstance(row.cells, dict)]
    if Path(path).suffix.lower() == ".parquet":
        _restore_float_precision(path, records)
    return tuple(keys), tuple(tuple(map(record.get, keys)) for record in records)


def _restore_float_precision(path: str, records: list[dict[str, Any]]) -> None:
    """Arrow widens a float32 19.99 to 19.989999771118164. Narrowing it again gives the digits that were stored."""
    import fsspec
    import pyarrow as pa
    import pyarrow.parquet as pq

    with fsspec.open(path) if "://" in path else open(path, "rb") as file:
        schema = pq.read_schema(file)
    for column in schema:
        if pa.types.is_float32(column.type) or pa.types.is_float16(column.type):
            narrow = column.type.to_pandas_dtype()
            for record in records:
                if record[column.name] is not None:
                    record[column.name] = narrow(record[column.name])


def _split_header(path: str, rows: list[FileRow]) -> tuple[tuple[str, ...], tuple[tuple[Any, ...], ...]]:
    header_index = find_header_index([list(row.cells) for row in rows[:1000]])
    if header_index is None:
        raise FileError(
            f"{path}:{rows[0].line}: the first row has numbers where the column names belong; add a header row"
        )
    header_row = rows[header_index]
    header = ["" if cell is None else str(cell).strip() for cell in header_row.cells]
    is_workbook = Path(path).suffix.lower() in WORKBOOK_SUFFIXES
    body = []
    for row in rows[header_index + 1 :]:
        cells = list(row.cells)
        if cells == header_row.cells:  # concatenated exports and paged reports repeat the header
            continue
        if not all(map(is_blank, cells[len(header) :])):
            raise FileError(
                f"{path}:{row.line}: the row has more cells than the header on line {header_row.line}; "
                "put a cell that contains the separator in quotes"
            )
        if is_workbook:  # a spreadsheet shows 15 digits; the rest is rounding error
            cells = [float(f"{cell:.15g}") if isinstance(cell, float) else cell for cell in cells]
        body.append(cells + [None] * (len(header) - len(cells)))
    if body and is_units_row(body[0], body[1:]):
        del body[0]
    indices = [index for index, name in enumerate(header) if name or not all(is_blank(row[index]) for row in body)]
    columns = tuple(header[index] or f"column {index + 1}" for index in indices)
    return columns, tuple(tuple(row[index] for index in indices) for row in body)
