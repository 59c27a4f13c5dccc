"""SQL expressions that compute the value of a number or date that is stored as text.

They use only SQLite's built-in functions, so a printed query runs unchanged on the user's own database.
"""

import math
import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing

from treewright.preprocessing.sentences import CellValue
from treewright.preprocessing.trees import ProgramError

_DIGITS = "0123456789"
_MAX_CANDIDATE_SAMPLE = 200  # cells on which the candidate expressions are ranked

CellValues = Mapping[CellValue, CellValue]  # each distinct cell, and its value or None


def quote_name(name: str) -> str:
    return _quote_text(name, '"')


def format_literal(value: CellValue) -> str:
    if isinstance(value, str):
        return _quote_text(value, "'")
    return "NULL" if value is None else repr(value).replace("inf", "9e999")


def _quote_text(text: str, mark: str) -> str:
    if "\0" in text:
        raise ProgramError(f"SQL cannot contain the NUL character in {text[:40]!r}; remove it")
    return mark + text.replace(mark, mark * 2) + mark


def build_sort_key(column_sql: str, kind: str, values: CellValues, max_exceptions: int) -> str | None:
    """Return an expression over `column_sql` that evaluates to the value of every cell.

    The expression is checked in SQLite against each cell. Cells that it gets wrong are listed in a `CASE`; if there
    are more than `max_exceptions`, the result is None.
    """
    if all(cell == value for cell, value in values.items()):
        return column_sql
    parsed = {cell: value for cell, value in values.items() if value is not None}
    generate = {"number": _generate_number_keys, "date": _generate_date_keys, "time": _generate_time_keys}[kind]
    sample = dict(list(parsed.items())[:: 1 + len(parsed) // _MAX_CANDIDATE_SAMPLE])
    # The candidates are generated twice, because the column's name must not reach the checking statement.
    templates = ["cell", *generate("cell", parsed)]
    index = min(range(len(templates)), key=lambda index: len(_find_mismatches(templates[index], sample)))
    expression = [column_sql, *generate(column_sql, parsed)][index]
    exceptions = _find_mismatches(templates[index], values)
    if not exceptions:
        return expression
    if not any(re.search("[0-9]", str(cell)) for cell in exceptions):
        return f"CASE WHEN {column_sql} GLOB '*[0-9]*' THEN {expression} END"
    if len(exceptions) > max_exceptions:
        return None
    branches = " ".join(f"WHEN {format_literal(cell)} THEN {format_literal(values[cell])}" for cell in exceptions)
    return f"CASE {column_sql} {branches} ELSE {expression} END"


def _find_mismatches(expression: str, values: CellValues) -> list[CellValue]:
    def is_equal(actual: CellValue, expected: CellValue) -> bool:
        if isinstance(actual, float) and isinstance(expected, int | float):
            return math.isclose(actual, expected, rel_tol=1e-15)
        return actual == expected

    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE cells (cell)")
        connection.executemany("INSERT INTO cells VALUES (?)", zip(values))
        results = connection.execute(f"SELECT cell, {expression} FROM cells")
        return [cell for cell, actual in results if not is_equal(actual, values[cell])]


def _generate_number_keys(column_sql: str, values: CellValues) -> Iterator[str]:
    """CAST reads a leading numeral and ignores the rest, so only characters before the last digit are removed."""
    characters = {character for cell in values if isinstance(cell, str) for character in re.sub(r"\D+$", "", cell)}
    substitutes = {"(": "-", "\u2212": "-", "\u2013": "-"}
    for decimal_separator in ".,":
        expression = column_sql
        for character in sorted(characters - set(f"{_DIGITS}+-eE{decimal_separator}"))[:12]:
            replacement = format_literal(substitutes.get(character, ""))
            expression = f"REPLACE({expression}, {format_literal(character)}, {replacement})"
        if decimal_separator == ",":
            expression = f"REPLACE({expression}, ',', '.')"
        yield f"CAST({expression} AS NUMERIC)"


def _generate_date_keys(column_sql: str, values: CellValues) -> Iterator[str]:
    """printf's %d reads a leading integer, so a field is the text from its first digit on."""
    yield from (f"{function}({column_sql})" for function in ("date", "datetime"))
    texts = {str(cell): str(value) for cell, value in values.items()}
    separators = format_literal("".join(sorted({character for text in texts for character in text} - set(_DIGITS))))
    fields = [column_sql if all(text[0] in _DIGITS for text in texts) else f"ltrim({column_sql}, {separators})"]
    for _ in range(5):
        fields.append(f"ltrim(ltrim({fields[-1]}, '{_DIGITS}'), {separators})")

    months: dict[str, set[int]] = {}
    for text, value in texts.items():
        for word in re.findall(r"[^\W\d]{3,}", text):
            months.setdefault(word, set()).add(int(value[5:7]))
    month_names = sorted((min(numbers), word) for word, numbers in months.items() if len(numbers) == 1)[:48]
    branches = " ".join(f"WHEN instr({column_sql}, {format_literal(word)}) THEN {month}" for month, word in month_names)
    layouts = [(2, fields[0], fields[1]), (2, fields[1], fields[0]), (0, fields[1], fields[2])]
    if month_names:
        layouts += [(1, f"CASE {branches} END", fields[0]), (0, f"CASE {branches} END", fields[1])]

    key_length = max(map(len, texts.values()))
    for year_index, month, day in layouts:
        year = fields[year_index]
        if key_length == len("2024-01"):
            yield from (f"printf('%04d-%02d', {fields[index]}, {month})" for index in (0, 1))
            continue
        for year_sql in (f"substr({column_sql}, -4)", year, f"2000 + substr({year}, 1, 2)"):
            if key_length == len("2024-01-15"):
                yield f"printf('%04d-%02d-%02d', {year_sql}, {month}, {day})"
                continue
            hour, minute, second = fields[3:] if month in fields else fields[2:5]
            for hour_sql in (hour, f"{hour} % 12 + 12 * ({column_sql} LIKE '%pm')"):
                arguments = f"{year_sql}, {month}, {day}, {hour_sql}, {minute}, {second}"
                yield f"printf('%04d-%02d-%02d %02d:%02d:%02d', {arguments})"


def _generate_time_keys(column_sql: str, values: CellValues) -> Iterator[str]:
    rest = f"substr({column_sql}, instr({column_sql}, ':'))"
    yield f"printf('%02d%s', {column_sql}, {rest})"
    yield f"printf('%02d%s', {column_sql} % 12 + 12 * ({column_sql} LIKE '%p%'), rtrim({rest}, ' .APMapm'))"
