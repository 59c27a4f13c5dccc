"""CSV and TSV text. A malformed quote rejects one row or fails the file; it never hides other rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

SAMPLE_CHARACTERS = 1 << 20  # read ahead to detect the separator and the quoting
SAMPLE_LINES = 200
QUOTING_FIX = "put the cell in quotes and double the quotes inside it"

_Shape = tuple[tuple[bool, ...], ...]
_COLUMN_NAME = re.compile(r'"?[^\W\d][\w-]*( \w+){0,2}"?|')
_QUOTED_TSV_CELL = re.compile(r'(?<![^\t\n])"((?:[^"]|"")*+)"(?![^\t\n])')


class QuoteError(ValueError):
    """The rows after a quote can be read in more than one way."""

    def __init__(self, line_number: int, message: str) -> None:
        super().__init__(message)
        self.line_number = line_number


def read_delimited(
    lines: Iterable[str], separator: str, sample: Sequence[str]
) -> Iterator[tuple[int, list[str], str | None]]:
    """Yield the first line number, the cells and any error of each row. `sample` holds the file's first lines."""
    valid_lines = [line for line in sample[:SAMPLE_LINES] if line.strip() and _parse_row(line, separator)]
    widths = Counter(len(_parse_line(line, separator) or ()) for line in valid_lines)
    width = max(widths, key=widths.__getitem__, default=0)
    shapes = _collect_shapes(valid_lines, separator, width)
    remaining, line_number = iter(lines), 1
    retry_lines: list[str] = []
    row_lines: list[str] = []

    def feed_lines() -> Iterator[str]:
        while line := retry_lines.pop() if retry_lines else next(remaining, ""):
            row_lines.append(line)
            yield line

    reader = _create_reader(feed_lines(), separator)
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if len(row_lines) > 1 and not _are_separate_rows(row_lines[1:], separator, width):
                raise QuoteError(
                    line_number, f"the quote that opens in this row is not closed properly ({error}); {QUOTING_FIX}"
                ) from None
            yield line_number, [], f"the line is not valid CSV ({error}); {QUOTING_FIX}"
            retry_lines += reversed(row_lines[1:])
            del row_lines[1:]
            reader = _create_reader(feed_lines(), separator)
        else:
            # Two stray quotes are valid CSV: one cell that contains every row between them.
            if len(row_lines) > 1 and _resemble_rows(row_lines, separator, shapes):
                raise QuoteError(
                    line_number,
                    f"a quote opens in this row and closes on line {line_number + len(row_lines) - 1}, but the lines "
                    f"look like separate rows; {QUOTING_FIX} or, if they are one row, save the file as JSON Lines",
                )
            yield line_number, cells, None
        line_number += len(row_lines)
        row_lines.clear()


def _create_reader(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _parse_line(line: str, separator: str) -> list[str] | None:
    """The cells of one line, or None if it is not a complete, valid row."""
    try:
        return next(_create_reader([line], separator))
    except csv.Error:
        return None


def _parse_row(line: str, separator: str) -> list[str] | None:
    """`_parse_line`, and None too for an odd number of quotes, as in the last line of a multiline cell."""
    return None if line.count('"') % 2 else _parse_line(line, separator)


def _are_separate_rows(lines: Sequence[str], separator: str, width: int) -> bool:
    """Whether the lines that an unclosed quote consumed are rows, and not the rest of a multiline cell."""

    def is_row(line: str) -> bool:
        cells = _parse_row(line, separator)
        return cells is not None and (len(cells) == width or not any(map(str.strip, cells)))

    # The last line may open a quote of its own, which is where the reader stopped.
    return all(map(is_row, lines[:-1])) and (is_row(lines[-1]) or _parse_line(lines[-1], separator) is None)


def _compute_shape(line: str, separator: str) -> _Shape:
    """Coarse features of each cell, ignoring quotes."""
    return tuple(
        (cell.startswith(" "), any(map(str.isalpha, cell)), any(map(str.isalnum, cell)), has_brackets(cell))
        for cell in line.replace('"', "").split(separator)
    )


def _collect_shapes(lines: Sequence[str], separator: str, width: int) -> set[_Shape]:
    """The shapes of the file's rows. A space after the separator means prose or code, unless the first row has one."""
    is_spaced = any(f"{separator} " in line for line in lines[:1])
    lines = [line for line in lines if is_spaced or f"{separator} " not in line]
    # A line that only ends with the separator, such as `Dear Ann,`, is no evidence of a row.
    lines = [line for line in lines if sum(bool(cell.strip()) for cell in line.split(separator)) > 1]
    return {shape for line in lines if len(shape := _compute_shape(line, separator)) == width}


def _resemble_rows(lines: Sequence[str], separator: str, shapes: set[_Shape]) -> bool:
    matches = [_compute_shape(line, separator) in shapes for line in lines if line.strip()]
    return len(matches) > 1 and sum(matches) > 0.8 * len(matches)


def has_brackets(cell: str) -> bool:
    return "(" in cell or "[" in cell or "{" in cell


def find_separator(sample: Sequence[str], candidates: str) -> str | None:
    """The candidate that gives most rows the same width. Programs contain commas too, but those split brackets."""
    head = sample[:SAMPLE_LINES]

    def count_rows(separator: str) -> int:
        if separator == "\t":
            rows = [line.split("\t") for line in head]
        else:
            rows, reader = [], _create_reader(head, separator)
            with suppress(csv.Error):
                rows.extend(reader)
            # After a malformed quote, only single lines can be trusted.
            single_lines = [cells for line in head if (cells := _parse_line(line, separator))]
            rows = [row for row in max(rows, single_lines, key=_count_split_rows) if all(map(_is_balanced, row))]
        return _count_split_rows(rows)

    best = max(candidates, key=count_rows)
    return best if count_rows(best) else None


def find_header_separator(sample: Sequence[str], candidates: str) -> str | None:
    """The separator of a first line such as `id,query`, if most lines have as many cells. Prose has no such line."""
    head = [line for line in sample[:SAMPLE_LINES] if line.strip()]
    for separator in candidates if len(head) > 1 else ():
        names = head[0].rstrip("\n").split(separator)
        if len(names) > 1 and all(map(_COLUMN_NAME.fullmatch, names)):
            row_count = sum(len(_parse_line(line, separator) or ()) == len(names) for line in head[1:])
            if 2 * row_count >= len(head) - 1:
                return separator
    return None


def _count_split_rows(rows: Iterable[list[str]]) -> int:
    return max(Counter(len(row) for row in rows if len(row) > 1 and any(map(str.strip, row))).values(), default=0)


def _is_balanced(cell: str) -> bool:
    return sum(map(cell.count, "([{")) == sum(map(cell.count, ")]}"))


def is_quoted_tsv(sample: Sequence[str]) -> bool:
    """Whether a tab-separated file is quoted as spreadsheets do it. In most, a quote is part of the text."""
    text = "".join(sample)
    cells, unquoted = _QUOTED_TSV_CELL.findall(text), _QUOTED_TSV_CELL.sub("", text)
    if len(text) >= SAMPLE_CHARACTERS:  # the sample may end inside a cell
        unquoted = re.sub(r'(?<![^\t\n])"(?:[^"]|"")*+\Z', "", unquoted)
    is_mostly_quoted = 2 * len(cells) > len(sample)
    # A few malformed rows must not change how the others are read.
    if stray_count := sum('"' in line for line in unquoted.split("\n")):
        return (len(cells) if is_mostly_quoted else sum('""' in cell for cell in cells)) > 2 * stray_count
    return is_mostly_quoted or any(re.search(r'["\t\n,]', cell) for cell in cells)
