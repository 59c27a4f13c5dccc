"""The output records of `predict` for an input file, in both streaming mode and Beam jobs."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any

from treewright.preprocessing.readers.records import Record
from treewright.preprocessing.sentences import Table

if TYPE_CHECKING:
    from treewright.models.parser import Parser

BATCH = 1024
RESERVED_FIELDS = {"text", "output", "score", "confidence", "error", "answer", "candidates"}


def predict_records(
    parser: "Parser",
    records: Iterable[Record],
    k: int = 1,
    table: Table | None = None,
    reference_time: datetime | None = None,
) -> Iterator[dict[str, Any]]:
    """Yield one output per record, in order. Other fields are copied; a reserved name gets the prefix `input_`."""
    records = iter(records)
    while batch := list(islice(records, BATCH)):
        texts = [record.text for record in batch if not record.error]
        parses = iter(parser.parse(texts, [table] * len(texts), k, reference_time=reference_time))
        for record in batch:
            if record.error:
                output_record: dict[str, Any] = {"text": record.text, "error": f"line {record.line}: {record.error}"}
            else:
                output_record = next(parses).record()
            for name, value in record.others.items():
                while name in RESERVED_FIELDS or name in output_record:
                    name = f"input_{name}"
                output_record[name] = _replace_non_finite(value) if isinstance(value, float | list | dict) else value
            yield output_record


def _replace_non_finite(value: Any) -> Any:
    """Replace NaN (a missing value in pandas) with None, and infinities with strings. JSON has neither."""
    return json.loads(json.dumps(value, default=str), parse_constant=lambda name: None if name == "NaN" else name)
