"""WikiSQL (Zhong, Xiong and Socher, 2017): questions about tables, and the official scorer's metrics."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from treewright.preprocessing.config import SplitName
from treewright.preprocessing.languages.sql import build_tree
from treewright.preprocessing.languages.sql_engine import AGGREGATES, OPERATORS, Query
from treewright.preprocessing.languages.sql_official import is_same_execution, is_same_query
from treewright.preprocessing.languages.sql_syntax import format_query
from treewright.preprocessing.readers.file_formats import FileError, read_rows
from treewright.preprocessing.sentences import Pair, Table

Item = TypeVar("Item")


def read_wikisql(directory: Path, split: SplitName) -> Iterator[Pair]:
    """`directory` contains the .jsonl files, or is the unpacked official archive, which has them under `data`."""
    for path, line, (question, query, table) in _read_questions(directory, split):
        yield Pair(question, format_query(build_tree(query, table)), path, line, table, group=table.name)


def score_predictions(folder: Path, split: SplitName, predictions: Iterable[Mapping[str, Any]]) -> dict[str, float]:
    """Score `predictions` (official format, one per question) by execution and each official exact match rule."""
    questions = [item for _, _, item in _read_questions(folder, split)]
    records = list(predictions)
    if len(records) != len(questions):
        raise FileError(f"{len(records)} predictions for the {len(questions)} questions of {split}; give one each")
    correct_counts = dict.fromkeys(("execution", "exact_match", "exact_match_ordered", "exact_match_2017"), 0)
    for (_, gold, table), record in zip(questions, records, strict=True):
        if record.get("error"):
            continue
        try:
            predicted = _parse_query(record["query"], table)
        except (LookupError, TypeError, ValueError):
            continue  # a malformed query counts as incorrect
        correct_counts["execution"] += table.rows is not None and is_same_execution(gold, predicted, table)
        correct_counts["exact_match"] += is_same_query(gold, predicted)
        correct_counts["exact_match_ordered"] += is_same_query(gold, predicted, ordered=True)
        correct_counts["exact_match_2017"] += is_same_query(gold, predicted, ordered=True, typed=True)
    return {metric: count / len(questions) for metric, count in correct_counts.items()}


def _read_questions(directory: Path, split: SplitName) -> Iterator[tuple[str, int, tuple[str, Query, Table]]]:
    if (directory / "data").is_dir():
        directory = directory / "data"
    tables = {table.name: table for _, _, table in _read_records(directory / f"{split}.tables.jsonl", _parse_table)}

    def parse_question(record: Any) -> tuple[str, Query, Table]:
        table = tables[record["table_id"]]
        return record["question"], _parse_query(record["sql"], table), table

    return _read_records(directory / f"{split}.jsonl", parse_question)


def _read_records(path: Path, convert: Callable[[Any], Item]) -> Iterator[tuple[str, int, Item]]:
    source = str(path)
    for row in read_rows(source):
        try:
            item = convert(row.cells)
        except (LookupError, TypeError, ValueError) as error:
            cause = row.error or f"not a record of WikiSQL ({error!r})"
            raise FileError(f"{path}:{row.line}: {cause}; download the corpus again") from None
        yield source, row.line, item


def _parse_table(record: Any) -> Table:
    columns: dict[str, str] = {}
    for header in record["header"]:
        name, occurrence = header, 1
        while name.lower() in columns:  # SQLite ignores the case of names
            occurrence += 1
            name = f"{header} ({occurrence})"
        columns[name.lower()] = name
    types = tuple(record["types"]) if "types" in record else None
    rows = tuple(map(tuple, record["rows"])) if "rows" in record else None
    return Table(record["id"], tuple(columns.values()), types, rows)


def _parse_query(record: Any, table: Table) -> Query:
    query = Query(
        record["sel"], record["agg"], [(column, operator, value) for column, operator, value in record["conds"]]
    )
    columns = range(len(table.columns))
    has_valid_conditions = all(
        column in columns and operator in range(len(OPERATORS)) for column, operator, _ in query.conds
    )
    if not (has_valid_conditions and query.sel in columns and query.agg in range(len(AGGREGATES))):
        raise ValueError("no such column, aggregate or operator")
    return query
