"""From a query whose values are spans of a question to the SQL that is printed and run."""

import re
from decimal import Decimal

from treewright.preprocessing.column_format import ColumnFormat
from treewright.preprocessing.languages.sql_engine import AGGREGATES, OPERATORS, Query, load_table
from treewright.preprocessing.languages.sql_syntax import NumericLiteral, format_text_value
from treewright.preprocessing.sentences import CellValue, Sentence, Table
from treewright.preprocessing.tables.columns import TypedColumn
from treewright.preprocessing.tables.inference import has_digit
from treewright.preprocessing.tables.quantities import convert_decimal, parse_quantity
from treewright.preprocessing.tables.question_values import (
    parse_question_date,
    parse_question_number,
    parse_question_time,
)
from treewright.preprocessing.tables.sort_keys import format_literal, quote_name
from treewright.preprocessing.trees import AbstentionError, ProgramError
from treewright.preprocessing.values.numbers import find_numbers

_MAX_LISTED_CELLS = 10  # spellings of one number or date; with more, the sort key is compared


def compile_query(query: Query, table: Table, sentence: Sentence) -> str:
    """Return SQL that needs only SQLite's built-in functions, with each value resolved against its column."""
    conditions = [compile_condition(condition, table, sentence) for condition in query.conds]
    aggregate, column = AGGREGATES[query.agg], _get_column(table, query.sel)
    selection, ordering = column.sql, ""
    if aggregate == "COUNT" or (aggregate and not column.cells):
        selection = f"{aggregate}({column.sql})"
    elif aggregate:
        key = column.get_sort_key()
        if aggregate in ("SUM", "AVG") and column.format.kind != "number":
            raise AbstentionError(
                f"{aggregate} needs numbers, but column {column.name!r} has cells such as {column.cells[0]!r}"
            )
        if column.format.kind in ("date", "time") and not column.is_normalized:
            # MAX of the key would return the key, and not the cell.
            conditions += [f"{key} IS NOT NULL"] * column.has_missing_values
            ordering = f" ORDER BY {key}{' DESC' * (aggregate == 'MAX')} LIMIT 1"
        else:
            selection = f"{aggregate}({key})"
    conditions += _compile_exclusions(query, table)
    where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
    return f"SELECT {selection} FROM {quote_name(table.name)}{where}{ordering}"


def compile_condition(condition: tuple[int, int, CellValue], table: Table, sentence: Sentence) -> str:
    column, operator, value = _get_column(table, condition[0]), OPERATORS[condition[1]], condition[2]
    text = value if isinstance(value, str) else str(value)
    if column.format.kind == "text" and table.rows is None:
        return f"{column.sql} {operator} {format_text_value(text)}"
    if column.format.kind == "text":
        return _compile_text_condition(column, operator, text)
    if operator == "=" and column.format.ordering_error and column.find_cells_by_text(text):
        return _compile_text_condition(column, operator, text)
    parsed = _parse_value(text, column, sentence)
    if parsed is None:
        if operator == "=" and (column.format.is_declared_text or column.find_cells_by_text(text)):
            return _compile_text_condition(column, operator, text)
        raise _create_value_error(column, operator, text, sentence)
    is_prefix = isinstance(parsed, str) and len(parsed) < column.key_length
    if operator == "=" and not column.is_normalized:
        cells = [] if is_prefix else column.find_cells_by_value(parsed)
        if column.format.ordering_error:  # only a cell with one reading and no unit is sure to equal the value
            cells = [cell for cell in cells if cell == parsed or cell == str(parsed)]
        elif any(map(_is_code, cells)):
            cells = column.find_cells_by_text(text) or cells
        if 0 < len(cells) <= _MAX_LISTED_CELLS:
            return _compile_membership(column, cells)
    key = column.get_sort_key()
    if is_prefix:  # a year or a day is a range of the column's finer values
        key = f"substr({key}, 1, {len(str(parsed))})"
    return f"{key} {operator} {format_literal(parsed)}"


def _compile_exclusions(query: Query, table: Table) -> list[str]:
    """Exclude the totals rows that the table still contains, unless the query names one by its label."""
    excluded_cells = () if table.rows is None else load_table(table).table.excluded_cells
    labels = {cell for _, cell in excluded_cells}
    for index, operator, value in query.conds if labels else ():
        if OPERATORS[operator] == "=" and labels.intersection(_get_column(table, index).find_cells_by_text(str(value))):
            return []
    return [f"{_get_column(table, index).sql} IS NOT {format_literal(cell)}" for index, cell in excluded_cells]


def _get_column(table: Table, index: int) -> TypedColumn:
    if table.rows is not None:
        return load_table(table).get_column(index)
    is_real = bool(table.types) and (table.types or ())[index] == "real"
    return TypedColumn(table.columns[index], [], ColumnFormat("number" if is_real else "text"))


def _parse_value(text: str, column: TypedColumn, sentence: Sentence) -> CellValue:
    if column.format.kind == "date":
        return parse_question_date(text, column, sentence)
    if column.format.kind == "time":
        return parse_question_time(text, sentence)
    if isinstance(text, NumericLiteral) and "," not in text:
        return convert_decimal(Decimal(text))
    return parse_question_number(text, column, sentence)


def _create_value_error(column: TypedColumn, operator: str, text: str, sentence: Sentence) -> ProgramError:
    """If the model may have chosen the wrong span or column, the search continues with its next program."""
    kind = column.format.kind
    example = {"number": "2.5", "date": "2024-01-15", "time": "14:30"}[kind]
    message = f"{text!r} is not a {kind}, so column {column.name!r} cannot be compared with it; write one as {example}"
    has_alternative = any(
        match.value is not None and sentence.text[match.start : match.end] not in text
        for match in find_numbers(sentence.text, sentence.locale)
    )
    return ProgramError(message) if operator == "=" or has_alternative else AbstentionError(message)


def _compile_text_condition(column: TypedColumn, operator: str, text: str) -> str:
    if operator == "=" and (cells := column.find_cells_by_text(text)):
        return _compile_membership(column, cells)
    if operator == "=" or not column.cells:
        return f"{column.sql} {operator} {format_literal(text)}"
    key, example = column.get_sort_key(), str(column.cells[0])
    is_comparable = _get_shape(text) == _get_shape(example) or not (has_digit(text) or has_digit(example))
    if not (is_comparable or column.format.is_declared_text):
        raise AbstentionError(
            f"column {column.name!r} contains text such as {example!r}, which is not larger or smaller than {text!r}; "
            "name a column of numbers or dates"
        )
    return f"{key} {operator} {format_literal(text)}"


def _compile_membership(column: TypedColumn, cells: list[CellValue]) -> str:
    """SQLite's NOCASE covers only ASCII, so the condition names the cells as they are stored."""
    literals = [format_literal(cell) for cell in cells]
    return f"{column.sql} = {literals[0]}" if len(literals) == 1 else f"{column.sql} IN ({', '.join(literals)})"


def _is_code(cell: CellValue) -> bool:
    quantity = parse_quantity(cell)
    return quantity is not None and quantity.is_code


def _get_shape(text: str) -> str:
    return re.sub(r"\d", "0", text.casefold())
