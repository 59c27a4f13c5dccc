"""Reader for a user's file of sentences and programs."""

from collections.abc import Callable, Iterator
from pathlib import Path

from treewright.preprocessing.readers.columns import Columns
from treewright.preprocessing.readers.records import read_records
from treewright.preprocessing.sentences import Pair
from treewright.preprocessing.shards import Reject


def read_pairs(
    path: str | Path,
    text_column: str | None = None,
    target_column: str | None = None,
    on_columns: Callable[[Columns], None] | None = None,
) -> Iterator[Pair | Reject]:
    """Yield each record of a CSV, TSV, JSON, JSON Lines, Parquet or xlsx file, in order."""
    source = str(path)
    for row_index, record in enumerate(read_records(source, text_column, target_column, on_columns=on_columns)):
        if record.error:
            yield Reject(row_index, source, record.line, record.text, record.target, record.text, record.error)
        else:
            yield Pair(record.text, record.target, source, record.line)
