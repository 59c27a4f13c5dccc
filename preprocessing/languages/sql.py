"""Queries on one table, as in WikiSQL: `SELECT COUNT("Player") FROM "roster" WHERE "No." > 3`."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from treewright.preprocessing.languages.base import Language
from treewright.preprocessing.languages.sql_compiler import compile_condition, compile_query
from treewright.preprocessing.languages.sql_engine import OPERATORS, Query, load_table
from treewright.preprocessing.languages.sql_official import is_same_execution
from treewright.preprocessing.languages.sql_syntax import (
    CONDITION_CONSTRUCTORS,
    QUERY_CONSTRUCTORS,
    NumericLiteral,
    TableQuery,
    format_query,
    parse_query,
)
from treewright.preprocessing.sentences import CellValue, Sentence, Table
from treewright.preprocessing.tables.inference import has_digit
from treewright.preprocessing.tables.question_values import get_stated_scale
from treewright.preprocessing.tables.sort_keys import quote_name
from treewright.preprocessing.trees import ProgramError, Tree
from treewright.preprocessing.values.numbers import parse_number

_SQL_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_PERIOD = re.compile(r" ?\.")
_NUMERAL = re.compile(r"[-+\u2212$\u00a3\u20ac#]?\.?\d[\d\s,.%-]*")


class CompiledQuery(Tree):
    """A query's tree, whose values are still spans of the question, and the SQL that resolves them."""

    __slots__ = ("statement",)

    def __init__(self, tree: Tree, statement: str) -> None:
        super().__init__(tree.constructor, **tree.fields)
        self.statement = statement


class PrintedQuery(str):
    """Printed SQL and its tree. The text has `25` where the question has `twenty five`; scoring needs the latter."""

    tree: CompiledQuery


class Sql(Language):
    grammar_file = Path(__file__).with_suffix(".asdl")
    decoders = ("asdl",)
    main_measure = "execution"

    def read(self, text: str) -> Tree:
        return text.tree if isinstance(text, PrintedQuery) else parse_query(text)

    def write(self, tree: Tree) -> str:
        if not isinstance(tree, CompiledQuery):
            return format_query(tree)
        text = PrintedQuery(tree.statement)
        text.tree = tree
        return text

    def mask(self, tree: Tree, sentence: Sentence) -> Tree:
        """Columns are named as the table names them, since SQL ignores their case."""
        table = _get_table(sentence)
        return build_tree(_build_query(super().mask(tree, sentence), table), table)

    def unmask(self, tree: Tree, sentence: Sentence) -> Tree:
        tree = super().unmask(tree, sentence)
        statement = _compile_tree(tree, sentence)
        indices = [index for index, _, _ in _build_query(tree, _get_table(sentence)).conds]
        conditions = [
            Tree(node.constructor, column=node["column"], value=_adjust_span(node["value"], index, sentence))
            for node, index in zip(tree["conditions"], indices, strict=True)
        ]
        return CompiledQuery(Tree(tree.constructor, column=tree["column"], conditions=conditions), statement)

    def suits(self, tree: Tree, sentence: Sentence) -> bool:
        """As in tranX, a `real` column is compared only with a number."""
        table = _get_table(sentence)
        types = (table if table.types or table.rows is None else load_table(table).table).types or ()
        real_columns = {name for name, kind in zip(table.columns, types, strict=False) if kind == "real"}
        values = (condition["value"] for condition in tree["conditions"] if condition["column"] in real_columns)
        return all(
            _NUMERAL.fullmatch(text) or parse_number(text, sentence.locale) is not None
            for text in (sentence.markers.get(value, value) for value in values)
        )

    def execute(self, tree: Tree, sentence: Sentence) -> list[CellValue] | None:
        """Run the SQL that `write` prints for `tree`."""
        table = sentence.table
        if table is None or table.rows is None:
            return None
        statement = tree.statement if isinstance(tree, CompiledQuery) else _compile_tree(tree, sentence)
        return load_table(table).database.run_statement(statement)

    def has_answer(self, tree: Tree, sentence: Sentence) -> bool:
        """Whether pruning keeps a query: it must select a row. An aggregate over an empty range is a fair question
        ("how many scored over 90?"), so only its `=` conditions must hold of some row.
        """
        table = sentence.table
        if table is None or table.rows is None:
            return True
        try:
            query = _build_query(tree, table)
            required = [condition for condition in query.conds if not query.agg or OPERATORS[condition[1]] == "="]
            where = "".join(f" AND {compile_condition(condition, table, sentence)}" for condition in required)
            statement = f"SELECT 1 FROM {quote_name(table.name)} WHERE 1{where} LIMIT 1"
            return bool(load_table(table).database.run_statement(statement))
        except ProgramError:
            return False

    def canonical(self, tree: Tree) -> Hashable:
        """The official rule: conditions are a set, and values are lower-cased."""
        conditions = ((item.constructor, item["column"].lower(), item["value"].lower()) for item in tree["conditions"])
        return tree.constructor, tree["column"].lower(), frozenset(conditions)

    def judge(self, gold: Tree, predicted: Tree, sentence: Sentence) -> dict[str, bool]:
        """A table with declared types, as WikiSQL's have, is scored by the official rules, and any other by its SQL.

        Where the rows are unknown, only an exact match is sure to give the same answer.
        """
        is_exact = self.canonical(gold) == self.canonical(predicted)
        table = sentence.table
        if table is None or table.rows is None:
            return {"exact_match": is_exact, "execution": is_exact}
        try:
            queries = _build_query(gold, table), _build_query(predicted, table)
            if table.types and table.formats is None:
                return {"exact_match": is_exact, "execution": is_same_execution(*queries, table)}
            gold_key, predicted_key = (
                (query.sel, query.agg, {compile_condition(condition, table, sentence) for condition in query.conds})
                for query in queries
            )
            is_same_answer = self.execute(gold, sentence) == self.execute(predicted, sentence)
        except ProgramError:
            return {"exact_match": is_exact, "execution": False}
        return {"exact_match": is_exact or gold_key == predicted_key, "execution": is_same_answer}

    def prediction_record(self, tree: Tree, sentence: Sentence) -> dict[str, Any]:
        query = _build_query(tree, _get_table(sentence))
        conditions = [[column, operator, str(value)] for column, operator, value in query.conds]
        return {"query": {"sel": query.sel, "agg": query.agg, "conds": conditions}}


def build_tree(query: Query, table: Table) -> Tree:
    conditions = []
    for column, operator, value in query.conds:
        text = str(value)
        is_numeral = _SQL_NUMBER.fullmatch(text) or ("," in text and text.lower() == text.upper())
        if is_numeral and table.types and table.types[column] == "real":
            text = NumericLiteral(text)
        conditions.append(Tree(CONDITION_CONSTRUCTORS[operator], column=table.columns[column], value=text))
    tree = Tree(QUERY_CONSTRUCTORS[query.agg], column=table.columns[query.sel], conditions=conditions)
    return TableQuery(tree, table.name)


def _build_query(tree: Tree, table: Table) -> Query:
    indices = {name.lower(): index for index, name in enumerate(table.columns)}

    def get_index(node: Tree) -> int:
        if node["column"].lower() not in indices:
            raise ProgramError(f"the table has no column {node['column']!r}; it has {list(table.columns)}")
        return indices[node["column"].lower()]

    conditions = [
        (get_index(condition), CONDITION_CONSTRUCTORS.index(condition.constructor), condition["value"])
        for condition in tree["conditions"]
    ]
    return Query(get_index(tree), QUERY_CONSTRUCTORS.index(tree.constructor), conditions)


def _adjust_span(value: str, column_index: int, sentence: Sentence) -> str:
    """Return the span that the cell has, where no range of tokens can express it. Scoring compares spans.

    The tokenizer drops a final period, which `Jr.` needs, and makes `12.7 million` one token, although a column named
    `Viewers (millions)` has `12.7`.
    """
    table, end = _get_table(sentence), sentence.spans[-1][1]
    numeral = value.partition(" ")[0]
    if has_digit(numeral) and numeral != value and get_stated_scale(value) > 1 and numeral not in sentence.words:
        alternative, is_likely = numeral, get_stated_scale(table.columns[column_index]) > 1
    elif sentence.text.endswith(value, 0, end) and (period := _PERIOD.match(sentence.text, end)):
        alternative, is_likely = value + period[0], False
    else:
        return value
    if table.rows is not None:
        column = load_table(table).get_column(column_index)
        cells = {
            str(cell).lower() for candidate in (value, alternative) for cell in column.find_cells_by_text(candidate)
        }
        is_likely = value.lower() not in cells and (is_likely or alternative.lower() in cells)
    return alternative if is_likely else value


def _compile_tree(tree: Tree, sentence: Sentence) -> str:
    table = _get_table(sentence)
    return compile_query(_build_query(tree, table), table, sentence)


def _get_table(sentence: Sentence) -> Table:
    if sentence.table is None:
        raise ProgramError("a question in SQL needs the table that it is about; pass one with it")
    return sentence.table
