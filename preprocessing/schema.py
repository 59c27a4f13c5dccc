"""The Arrow schema of a shard: token strings and structural integers, and no vocabulary ids."""

import json
from functools import lru_cache
from typing import Any

import pyarrow as pa

from treewright.preprocessing.column_format import ColumnFormat
from treewright.preprocessing.sentences import Graph, Sentence, Table

_STRINGS = pa.list_(pa.string())
_INTEGERS = pa.list_(pa.int16())

# The fields of `transitions.system.Step`.
STEPS = pa.list_(
    pa.struct(
        [
            ("kind", pa.int8()),
            ("value", pa.string()),
            ("position", pa.int16()),
            ("slot", pa.int32()),
            ("parent", pa.int16()),
            ("previous", pa.int16()),
        ]
    )
)

SCHEMA = pa.schema(
    [
        ("row", pa.int64()),  # index in the split, counting rejected rows
        ("source", pa.string()),
        ("line", pa.int64()),
        ("group", pa.string()),  # hashed by the held-out split
        ("text", pa.string()),
        ("target", pa.string()),
        ("words", _STRINGS),
        ("starts", pa.list_(pa.int32())),  # character offsets of each word in `text`
        ("ends", pa.list_(pa.int32())),
        ("markers", pa.map_(pa.string(), pa.string())),
        ("table", pa.string()),  # JSON, or null
        ("column_words", pa.list_(_STRINGS)),
        ("labels", _STRINGS),  # the graph's syntax nodes, numbered after the words; null with no graph
        ("edge_from", _INTEGERS),
        ("edge_to", _INTEGERS),
        ("asdl", STEPS),  # one oracle per decoder; null if the decoder does not support the language
        ("tree", STEPS),
        ("sequence", STEPS),
    ]
)

_SENTENCE_COLUMNS = [
    "text",
    "words",
    "starts",
    "ends",
    "markers",
    "table",
    "column_words",
    "labels",
    "edge_from",
    "edge_to",
]


def sentence_to_columns(sentence: Sentence) -> dict[str, Any]:
    """Return the columns of a shard row that encode `sentence`."""
    graph = sentence.graph
    return {
        "text": sentence.text,
        "words": sentence.words,
        "starts": [start for start, _ in sentence.spans],
        "ends": [end for _, end in sentence.spans],
        "markers": list(sentence.markers.items()),
        "table": table_to_json(sentence.table),
        "column_words": sentence.column_words,
        "labels": graph and graph.labels,
        "edge_from": graph and [source for source, _ in graph.edges],
        "edge_to": graph and [target for _, target in graph.edges],
    }


def sentences_from_rows(rows: pa.Table) -> list[Sentence]:
    return [
        Sentence(
            text,
            tuple(words),
            tuple(zip(starts, ends, strict=True)),
            dict(markers),
            table_from_json(table),
            tuple(map(tuple, column_words)),
            None if labels is None else Graph(tuple(labels), tuple(zip(edge_from, edge_to, strict=True))),
        )
        for text, words, starts, ends, markers, table, column_words, labels, edge_from, edge_to in zip(
            *(rows[name].to_pylist() for name in _SENTENCE_COLUMNS), strict=True
        )
    ]


def table_to_json(table: Table | None) -> str | None:
    if table is None:
        return None
    fields: dict[str, Any] = {"name": table.name, "columns": table.columns, "types": table.types, "rows": table.rows}
    if table.formats is not None:
        fields |= {"formats": table.formats, "excluded_cells": table.excluded_cells}
    return json.dumps(fields, separators=(",", ":"))


@lru_cache(maxsize=64)  # consecutive questions share a table
def table_from_json(text: str | None) -> Table | None:
    if text is None:
        return None
    fields = json.loads(text)
    types, rows = fields["types"], fields["rows"]
    return Table(
        fields["name"],
        tuple(fields["columns"]),
        None if types is None else tuple(types),
        None if rows is None else tuple(map(tuple, rows)),
        formats=tuple(ColumnFormat(*values) for values in fields["formats"]) if "formats" in fields else None,
        excluded_cells=tuple(map(tuple, fields.get("excluded_cells", ()))),
    )
