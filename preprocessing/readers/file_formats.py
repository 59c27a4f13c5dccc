"""Row readers for every supported file format. Cells of a text file are not converted to other types."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

from treewright.preprocessing.readers.delimited import (
    SAMPLE_CHARACTERS,
    QuoteError,
    find_header_separator,
    find_separator,
    is_quoted_tsv,
    read_delimited,
)
from treewright.utils.errors import TreewrightError

SEPARATORS = "\t,;|"
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_WHITESPACE = re.compile(r"\s*")


class FileError(TreewrightError):
    """A user's file is unreadable or ambiguous."""


class FileRow(NamedTuple):
    line: int
    cells: list[Any] | dict[str, Any]  # a dict where the format names its fields
    error: str | None = None


def read_rows(path: str, *, one_column: bool = False) -> Iterator[FileRow]:
    """Yield every non-empty row. With `one_column`, a text file may have a single cell per line."""
    suffix = Path(path).suffix.lower()
    with _open_file(path) as file:
        if suffix == ".parquet":
            rows = _read_parquet_rows(path, file)
        elif suffix in WORKBOOK_SUFFIXES:
            rows = _read_workbook_rows(path, file)
        else:
            rows = _read_text_rows(path, TextIOWrapper(file, encoding="utf-8-sig"), suffix, one_column)
        for row in rows:
            cells = row.cells.values() if isinstance(row.cells, dict) else row.cells
            if row.error or not all(map(is_blank, cells)):
                yield row


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


@contextmanager
def _open_file(path: str) -> Iterator[IO[bytes]]:
    try:
        if "://" in path:
            import fsspec

            file_context = fsspec.open(path)
        else:
            file_context = open(path, "rb")  # noqa: SIM115
        with file_context as file:
            yield file
    except OSError as error:
        raise FileError(f"{path}: cannot read the file ({error.strerror or error}); check the path") from None
    except UnicodeDecodeError:
        raise FileError(f"{path}: the file is not UTF-8 text; save it as UTF-8 ('CSV UTF-8' in Excel)") from None


def _read_parquet_rows(path: str, file: IO[bytes]) -> Iterator[FileRow]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def drop_nulls(value: Any) -> Any:
        """A struct column has the union of all rows' keys, so a null value means that the key was absent."""
        if isinstance(value, dict):
            return {key: drop_nulls(item) for key, item in value.items() if item is not None}
        return [drop_nulls(item) for item in value] if isinstance(value, list) else value

    try:
        batches = pq.ParquetFile(file).iter_batches(1024)
        for line, row in enumerate(
            chain.from_iterable(batch.to_pylist(maps_as_pydicts="lossy") for batch in batches), 1
        ):
            yield FileRow(line, {name: drop_nulls(value) for name, value in row.items()})
    except pa.ArrowException as error:
        raise FileError(f"{path}: not a Parquet file ({error}); export it again") from None


def _read_workbook_rows(path: str, file: IO[bytes]) -> Iterator[FileRow]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        workbook = CalamineWorkbook.from_filelike(file)
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in names
        }
    except CalamineError as error:
        raise FileError(f"{path}: not a workbook ({error}); save it again as .xlsx or .csv") from None
    # A sheet of notes has at most one cell per row.
    tables = [name for name, rows in sheets.items() if any(sum(not is_blank(cell) for cell in row) > 1 for row in rows)]
    tables = tables or [name for name, rows in sheets.items() if rows]
    if len(tables) > 1:
        raise FileError(f"{path}: the sheets {', '.join(map(repr, tables))} all hold data; save one in its own file")
    for line, cells in enumerate(sheets[tables[0]] if tables else (), 1):
        yield FileRow(line, [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells])


def _read_text_rows(path: str, file: IO[str], suffix: str, one_column: bool) -> Iterator[FileRow]:
    sample = [file.readline()]
    if suffix in (".jsonl", ".ndjson"):
        if not re.match(r"\s*(\[\s*(\{|$)|\{$)", sample[0]):
            return _read_json_lines(chain(sample, file))
        suffix = ".json"
    sample += file.readlines(SAMPLE_CHARACTERS)
    first_line = next((line for line in sample if line.strip()), "")
    if "\0" in first_line:
        raise FileError(f"{path}: the file is not UTF-8 text; save it as UTF-8 ('CSV UTF-8' in Excel)")
    lines = chain(sample, file)
    if suffix == ".json" or (suffix not in (".csv", ".tsv") and re.match(r'\s*(\[\s*)?\{\s*"', first_line)):
        is_json_lines = sum(line.startswith("{") for line in sample) > 1 and not _parse_json_line(1, first_line).error
        return _read_json_lines(lines) if is_json_lines else _read_json_document(path, "".join(lines))
    if hint := re.fullmatch(r"sep=(.)\n", first_line):  # Excel's separator directive
        return (row for row in _read_delimited_rows(path, lines, hint[1], sample[1:]) if row.line > 1)
    separator = find_separator(sample, "\t" if one_column and suffix not in (".csv", ".psv") else SEPARATORS)
    separator = separator or find_header_separator(sample, SEPARATORS)
    if separator is None and suffix != ".csv":
        return (FileRow(line_number, [line.rstrip("\n")]) for line_number, line in enumerate(lines, 1))
    if separator == "\t" and not is_quoted_tsv(sample):
        return (FileRow(line_number, line.rstrip("\n").split("\t")) for line_number, line in enumerate(lines, 1))
    return _read_delimited_rows(path, lines, separator or ",", sample)


def _read_json_lines(lines: Iterable[str]) -> Iterator[FileRow]:
    return (_parse_json_line(line_number, line) for line_number, line in enumerate(lines, 1) if line.strip())


def _parse_json_line(line_number: int, line: str) -> FileRow:
    try:
        return _make_json_row(line_number, json.loads(line))
    except (ValueError, RecursionError) as error:
        return FileRow(
            line_number, [], f"the line is not JSON ({getattr(error, 'msg', error)}); write one record a line"
        )


def _make_json_row(line: int, value: Any) -> FileRow:
    return FileRow(line, value if isinstance(value, dict | list) else [value])


def _read_json_document(path: str, text: str) -> Iterator[FileRow]:
    """Read a list of records (top-level or under one key of an object), one record, or concatenated records."""
    decoder = json.JSONDecoder()
    line, counted_offset = 1, 0

    def skip_whitespace(offset: int) -> int:
        return _WHITESPACE.match(text, offset).end()  # type: ignore[union-attr]

    def make_row(offset: int, value: Any) -> FileRow:
        nonlocal line, counted_offset
        line, counted_offset = line + text.count("\n", counted_offset, offset), offset
        return _make_json_row(line, value)

    def read_items(offset: int, count: int) -> Iterator[FileRow]:
        """Decode the list at `offset` again, to find the line number of each item."""
        for _ in range(count):
            value, end = decoder.raw_decode(text, start := skip_whitespace(offset + 1))
            yield make_row(start, value)
            offset = skip_whitespace(end)

    def find_list_offset(offset: int, key: str) -> int:
        while True:
            name, end = decoder.raw_decode(text, skip_whitespace(offset + 1))
            offset = skip_whitespace(skip_whitespace(end) + 1)
            if name == key:
                return offset
            offset = skip_whitespace(decoder.raw_decode(text, offset)[1])

    offset = skip_whitespace(0)
    while offset < len(text):
        try:
            value, end = decoder.raw_decode(text, offset)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise FileError(f"{path}:{getattr(error, 'lineno', 1)}: not valid JSON ({cause}); mend it") from None
        is_only_value = offset == skip_whitespace(0) and skip_whitespace(end) == len(text)
        fields = value.items() if is_only_value and isinstance(value, dict) else ()
        list_keys = [
            key
            for key, field_value in fields
            if isinstance(field_value, list) and field_value and isinstance(field_value[0], dict)
        ]
        if len(list_keys) > 1:
            raise FileError(f"{path}: {', '.join(map(repr, list_keys))} all hold records; save one in its own file")
        if list_keys:
            yield from read_items(find_list_offset(offset, list_keys[0]), len(value[list_keys[0]]))
        elif is_only_value and isinstance(value, list):
            yield from read_items(offset, len(value))
        else:
            yield make_row(offset, value)
        offset = skip_whitespace(end)


def _read_delimited_rows(path: str, lines: Iterable[str], separator: str, sample: list[str]) -> Iterator[FileRow]:
    try:
        yield from map(FileRow._make, read_delimited(lines, separator, sample))
    except QuoteError as error:
        raise FileError(f"{path}:{error.line_number}: {error}") from None
