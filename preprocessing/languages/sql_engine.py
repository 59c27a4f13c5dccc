"""The executor: a private, read-only SQLite copy of a table."""

import sqlite3
import threading
import weakref
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from treewright.preprocessing.sentences import CellValue, Table
from treewright.preprocessing.tables.columns import TypedColumn
from treewright.preprocessing.tables.errors import TableError
from treewright.preprocessing.tables.sort_keys import quote_name
from treewright.preprocessing.tables.table_typing import type_table
from treewright.preprocessing.trees import AbstentionError, ProgramError

AGGREGATES = ("", "MAX", "MIN", "COUNT", "SUM", "AVG")
OPERATORS = ("=", ">", "<")
MAX_CACHED_TABLES = 32


class Query(NamedTuple):
    """WikiSQL's own form: a column, an index into AGGREGATES, and (column, index into OPERATORS, value) triples."""

    sel: int
    agg: int
    conds: Sequence[tuple[int, int, CellValue]]


class Database:
    """One table in memory. Threads may share it."""

    def __init__(self, name: str, column_definitions: Sequence[str], rows: Iterable[Sequence[CellValue]]) -> None:
        self._lock = threading.Lock()
        self._connection = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
        weakref.finalize(self, self._connection.close)
        placeholders = ", ".join("?" * len(column_definitions))
        try:
            # A file may be named sqlite_export.csv, and that prefix is otherwise reserved.
            self._connection.executescript("PRAGMA writable_schema = ON; BEGIN")
            self._connection.execute(f"CREATE TABLE {quote_name(name)} ({', '.join(column_definitions)})")
            self._connection.executemany(f"INSERT INTO {quote_name(name)} VALUES ({placeholders})", rows)
            self._connection.commit()
            self._connection.executescript("PRAGMA writable_schema = OFF; PRAGMA query_only = ON")
        except (sqlite3.Error, OverflowError, ValueError) as error:
            raise ProgramError(f"SQLite cannot store this table ({error})") from None

    def run_statement(self, statement: str, parameters: Sequence[CellValue] = ()) -> list[CellValue]:
        try:
            with self._lock:
                return [cell for (cell,) in self._connection.execute(statement, parameters)]
        except (sqlite3.Error, OverflowError, ValueError) as error:
            raise ProgramError(f"SQLite cannot run the query ({error})") from None


class LoadedTable:
    """A table with rows, typed and indexed on first use. Two are equal if they wrap the same `Table` object."""

    def __init__(self, source: Table) -> None:
        self._source = source
        self._columns: dict[int, TypedColumn] = {}

    def __hash__(self) -> int:
        return id(self._source)  # hashing the rows would cost each question a pass over the table

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LoadedTable) and other._source is self._source

    @property
    def table(self) -> Table:
        if isinstance(self._typing_result, str):
            raise AbstentionError(self._typing_result)
        return self._typing_result

    @cached_property
    def database(self) -> Database:
        table = self.table
        return Database(table.name, [quote_name(name) for name in table.columns], table.rows or ())

    def get_column(self, index: int) -> TypedColumn:
        if index not in self._columns:
            table = self.table
            assert table.formats is not None
            cells = [row[index] for row in table.rows or ()]
            self._columns[index] = TypedColumn(table.columns[index], cells, table.formats[index])
        return self._columns[index]

    @cached_property
    def _typing_result(self) -> Table | str:
        try:
            return type_table(self._source)
        except TableError as error:
            return str(error)


def load_table(table: Table) -> LoadedTable:
    return _get_cached_table(LoadedTable(table))


@lru_cache(MAX_CACHED_TABLES)
def _get_cached_table(table: LoadedTable) -> LoadedTable:
    return table
