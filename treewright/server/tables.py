"""Reads the table in a request. CSV text and files are passed to `read_table`, as in `predict --table`."""

import subprocess
import sys
import tempfile
from functools import lru_cache
from pathlib import Path

from treewright.preprocessing.readers.file_formats import FileError
from treewright.preprocessing.schema import table_from_json
from treewright.preprocessing.sentences import Table
from treewright.preprocessing.tables.reader import SQLITE_SIGNATURE, read_table
from treewright.preprocessing.tables.table_typing import type_table
from treewright.server import upload_reader
from treewright.server.schemas import MAX_CELLS, MAX_COLUMNS, ParseOptions
from treewright.utils.errors import ExampleError

READ_TIMEOUT_SECONDS = 30
_TEXT_SUFFIXES = (".csv", ".tsv", ".psv", ".txt", ".json", ".jsonl", ".ndjson")


def read_request_table(request: ParseOptions) -> Table | None:
    if (body := request.table) is not None:
        rows = None if body.rows is None else tuple(map(tuple, body.rows))
        return type_table(Table(body.name, tuple(body.columns), tuple(body.types) if body.types else None, rows))
    if request.csv is not None:
        if "\0" in request.csv:
            raise ExampleError("csv contains a NUL character, so it is not CSV text; send a binary file as `file`")
        return _read_upload("table.csv", request.csv.encode(), None)
    file = request.file
    return None if file is None else _read_upload(file.name, file.content, file.table_name)


@lru_cache(maxsize=4)  # the page sends the same file with each question
def _read_upload(file_name: str, content: bytes, table_name: str | None) -> Table:
    with tempfile.TemporaryDirectory(prefix="treewright-") as directory:
        path = Path(directory, file_name)
        path.write_bytes(content)
        try:
            if path.suffix.lower() in _TEXT_SUFFIXES and not content.startswith(SQLITE_SIGNATURE):
                table = read_table(path, table_name, max_cells=MAX_CELLS)
            else:
                table = _read_in_subprocess(path, table_name)
        except FileError as error:
            raise ExampleError(str(error).replace(str(path), file_name)) from None
    if len(table.columns) > MAX_COLUMNS:
        raise ExampleError(f"{file_name}: {len(table.columns)} columns are past the limit of {MAX_COLUMNS}")
    return table


def _read_in_subprocess(path: Path, table_name: str | None) -> Table:
    """A small workbook, Parquet file or SQLite view can expand without limit, and must not stop the server."""
    arguments = [str(path), str(MAX_CELLS), *([] if table_name is None else [table_name])]
    too_large = FileError(f"{path}: the table is too large for a request; pass it to serve with --table")
    try:
        result = subprocess.run(
            [sys.executable, "-P", "-m", upload_reader.__name__, *arguments],
            capture_output=True,
            timeout=READ_TIMEOUT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise too_large from None
    if result.returncode == upload_reader.FILE_ERROR_STATUS:
        raise FileError(result.stdout.decode())
    table = None if result.returncode else table_from_json.__wrapped__(result.stdout.decode())
    if table is None:
        raise too_large
    return table
