"""The text of a query on one table, before its values are resolved against the table."""

import re

from treewright.preprocessing.languages.sql_engine import AGGREGATES, OPERATORS
from treewright.preprocessing.tables.sort_keys import format_literal, quote_name
from treewright.preprocessing.trees import ProgramError, Tree

QUERY_CONSTRUCTORS = tuple(aggregate.title() or "Select" for aggregate in AGGREGATES)
CONDITION_CONSTRUCTORS = ("Equal", "GreaterThan", "LessThan")

_NAME = r'"(?:[^"]|"")*+"|`(?:[^`]|``)*+`|\[[^\]]*+\]|\w++'
_STRING = r"'(?:[^']|'')*+'"
_COLLATION = r"(?:\s*+COLLATE\s++NOCASE\b)?"
_SELECT = re.compile(
    rf"\s*+SELECT\b\s*+(?:(?P<aggregate>MAX|MIN|COUNT|SUM|AVG)\s*+\(\s*+)?(?P<column>{_NAME})"
    rf"(?(aggregate){_COLLATION}\s*+\))\s*+FROM\b\s*+(?P<table>{_NAME})",
    re.IGNORECASE,
)
_CONDITION = re.compile(
    rf"\s*+(?P<link>WHERE|AND)\b\s*+(?P<column>{_NAME}){_COLLATION}\s*+(?P<operator>==?|[<>])\s*+"
    rf"(?:REPLACE\((?P<grouped>{_STRING}),\s*',',\s*''\)|(?P<number>[-+]?[0-9]*\.?[0-9]++(?:e[-+]?[0-9]{{1,2}})?)"
    rf"""|(?P<text>{_STRING}|"(?:[^"]|"")*+")){_COLLATION}""",
    re.IGNORECASE,
)


class NumericLiteral(str):
    """A value that SQL writes as a number, so its decimal separator is a point whatever its column's convention."""

    __slots__ = ()


class TableQuery(Tree):
    """A query's tree, with the name of its table, which the decoder does not choose."""

    __slots__ = ("table_name",)

    def __init__(self, tree: Tree, table_name: str) -> None:
        super().__init__(tree.constructor, **tree.fields)
        self.table_name = table_name


def parse_query(text: str) -> TableQuery:
    select = _SELECT.match(text)
    if select is None:
        raise _create_syntax_error(text)
    conditions: list[Tree] = []
    position = select.end()
    while (match := _CONDITION.match(text, position)) and match["link"].upper() == ("AND" if conditions else "WHERE"):
        value = _unquote(match["text"] or match["grouped"] or match["number"])
        if match["number"] or (match["grouped"] and "," in value):
            value = NumericLiteral(value)
        constructor = CONDITION_CONSTRUCTORS[OPERATORS.index(match["operator"][0])]
        conditions.append(Tree(constructor, column=_unquote(match["column"]), value=value))
        position = match.end()
    if text[position:].strip() not in ("", ";"):
        raise _create_syntax_error(text[position:])
    tree = Tree((select["aggregate"] or "Select").title(), column=_unquote(select["column"]), conditions=conditions)
    return TableQuery(tree, _unquote(select["table"]))


def format_query(tree: Tree) -> str:
    """Write `tree` with its values as they are spelled, as a corpus's target is written."""
    column, aggregate = quote_name(tree["column"]), AGGREGATES[QUERY_CONSTRUCTORS.index(tree.constructor)]
    table_name = tree.table_name if isinstance(tree, TableQuery) else "table"
    parts = ["SELECT", f"{aggregate}({column})" if aggregate else column, "FROM", quote_name(table_name)]
    for index, condition in enumerate(tree["conditions"]):
        value = condition["value"]
        if not isinstance(value, NumericLiteral):
            value = format_text_value(value)
        elif "," in value:
            value = f"REPLACE({format_literal(value)}, ',', '')"
        operator = OPERATORS[CONDITION_CONSTRUCTORS.index(condition.constructor)]
        parts += ["AND" if index else "WHERE", quote_name(condition["column"]), operator, value]
    return " ".join(parts)


def format_text_value(text: str) -> str:
    return format_literal(text) + " COLLATE NOCASE" * (text.lower() != text.upper())


def _unquote(text: str) -> str:
    if text[0] == "[":
        return text[1:-1]
    return text[1:-1].replace(text[0] * 2, text[0]) if text[0] in "'\"`" else text


def _create_syntax_error(rest: str) -> ProgramError:
    return ProgramError(
        f"cannot read the SQL at {rest.strip()[:40]!r}; a query selects one column, bare or in MAX, MIN, COUNT, SUM or "
        "AVG, FROM one table, WHERE conditions with =, > or < are joined by AND"
    )
