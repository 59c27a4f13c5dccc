"""One work item of `prepare`: consecutive records in, a shard and its completion record out.

A work item is named by a digest of its records, and its completion record is written after its shard. A completion
record with an intact shard is therefore reusable, whichever job wrote it.
"""

import hashlib
import json
import socket
from collections.abc import Callable, Sequence
from dataclasses import asdict, astuple, dataclass, field
from typing import Any

from treewright.pipeline.shard_spec import ShardSpec, code_digest
from treewright.preprocessing.schema import table_from_json, table_to_json
from treewright.preprocessing.sentences import Pair
from treewright.preprocessing.shards import Reject, has_valid_checksum, write_shard
from treewright.utils.errors import TreewrightError
from treewright.utils.storage import Location

COMPLETION_DIRECTORY = "receipts"


def encode_work_item(records: Sequence[Pair | Reject], first_row: int) -> tuple[str, bytes]:
    """Return a work item's name and its serialized records."""
    tables = {id(record.table): record.table for record in records if isinstance(record, Pair)}
    table_indices = {table_id: index for index, table_id in enumerate(tables)}
    rows = [
        astuple(record)
        if isinstance(record, Reject)
        else (record.text, record.target, record.source, record.line, table_indices[id(record.table)], record.group)
        for record in records
    ]
    data = json.dumps([first_row, [table_to_json(table) for table in tables.values()], rows]).encode()
    return hashlib.sha256(data).hexdigest()[:32], data


def decode_work_item(data: bytes) -> tuple[list[Pair | Reject], int]:
    first_row, serialized_tables, rows = json.loads(data)
    tables = [table_from_json(text) for text in serialized_tables]
    return [
        Reject(*row) if len(row) == 7 else Pair(row[0], row[1], row[2], row[3], tables[row[4]], row[5]) for row in rows
    ], first_row


def read_completion_record(split_directory: Location, work_item: str) -> dict[str, Any] | None:
    """Return the completion record of `work_item`, or None if it or its shard is missing or corrupt."""
    file = split_directory / COMPLETION_DIRECTORY / work_item
    try:
        completion: dict[str, Any] = json.loads(file.read())
        return completion if has_valid_checksum(split_directory, completion["shard"]) else None
    except (TreewrightError, ValueError, LookupError, TypeError):
        return None


@dataclass(frozen=True)
class ShardTask:
    """Reads work item `<split directory>/<name>` from `staging`; writes a sentinel in `done`."""

    recipe: ShardSpec
    store: Location
    staging: Location
    record_seconds: float
    driver: str = field(default_factory=socket.gethostname)

    def start(self) -> Callable[[str], None]:
        from treewright.preprocessing.example_builder import RowBuilder

        if socket.gethostname() != self.driver and code_digest() != self.recipe.code:
            raise TreewrightError(
                f"worker {socket.gethostname()} has another version of treewright or Python; install the same on all"
            )
        row_builder = RowBuilder(self.recipe.receive_files(self.staging / "files"), True, self.record_seconds)

        def build_shard(work_item: str) -> None:
            split, _, name = work_item.partition("/")
            rows = row_builder.make(*decode_work_item((self.staging / "units" / name).read()))
            if rows.syntax not in (None, self.recipe.models):
                raise TreewrightError(f"worker {socket.gethostname()} has other stanza models; install the same on all")
            completion = {
                "shard": write_shard(self.store / split, rows.table),
                "rejects": [asdict(reject) for reject in rows.rejects],
                "unreachable": rows.unreachable,
                "from_stanza": rows.from_stanza,
                "parsed": rows.parsed,
            }
            (self.store / split / COMPLETION_DIRECTORY / name).write(json.dumps(completion).encode())
            (self.staging / "done" / f"{split}.{name}").write(b"")

        return build_shard

    def finished(self) -> list[str]:
        return [sentinel.name.replace(".", "/") for sentinel in (self.staging / "done").children()]
