"""WikiSQL's own scorer, with its faults, so that scores compare with published ones. No `answer` comes from here."""

import re
from functools import lru_cache

from treewright.preprocessing.languages.sql_engine import AGGREGATES, MAX_CACHED_TABLES, OPERATORS, Database, Query
from treewright.preprocessing.sentences import CellValue, Table
from treewright.preprocessing.trees import ProgramError

_FIRST_NUMBER = re.compile(r"[-+]?\d*\.\d+|\d+")


def is_same_execution(gold: Query, predicted: Query, table: Table) -> bool:
    try:
        return _run_query(gold, table) == _run_query(predicted, table)
    except ProgramError:
        return False


def is_same_query(gold: Query, predicted: Query, *, ordered: bool = False, typed: bool = False) -> bool:
    """The scorer's exact match. Its 2017 version was `ordered`, and `typed`: the number 3 differed from "3"."""

    def get_key(query: Query) -> object:
        conditions = [
            (column, operator, value if typed and not isinstance(value, str) else str(value).lower())
            for column, operator, value in query.conds
        ]
        return query.sel, query.agg, conditions if ordered else set(conditions)

    return get_key(gold) == get_key(predicted)


def _run_query(query: Query, table: Table) -> list[CellValue]:
    """A cell like `50,114` stays text, and conditions on one column share the last value."""
    types = _get_types(table)
    values = {column: _convert_value(value, types[column] == "real") for column, _, value in query.conds}
    where = "".join(f" AND c{column:d} {OPERATORS[operator]} ?" for column, operator, _ in query.conds)
    statement = f"SELECT {AGGREGATES[query.agg]}(c{query.sel:d}) FROM t WHERE 1{where}"
    return _load_database(table).run_statement(statement, [values[column] for column, _, _ in query.conds])


def _get_types(table: Table) -> list[str]:
    return ["real" if name == "real" else "text" for name in table.types or ["text"] * len(table.columns)]


@lru_cache(MAX_CACHED_TABLES)
def _load_database(table: Table) -> Database:
    rows = ([cell.lower() if isinstance(cell, str) else cell for cell in row] for row in table.rows or ())
    return Database("t", [f"c{index} {name}" for index, name in enumerate(_get_types(table))], rows)


def _convert_value(value: CellValue, is_real: bool) -> CellValue:
    if not isinstance(value, str):
        return value
    if not is_real:
        return value.lower()
    try:
        return float(value.replace(",", ""))
    except ValueError:
        if match := _FIRST_NUMBER.search(value):
            return float(match[0])
        raise ProgramError(f"{value!r} is not a number") from None
