"""A prepared split: Arrow shards, a rejects file, and a manifest with the checksums of both."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, astuple, dataclass, replace
from typing import Any

import pyarrow as pa

from treewright.preprocessing.holdout import Holdout
from treewright.preprocessing.schema import SCHEMA, sentences_from_rows
from treewright.preprocessing.sentences import Sentence
from treewright.utils.errors import TreewrightError
from treewright.utils.hashing import compute_digest
from treewright.utils.storage import Location

SHARD_FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
REJECTS_FILE = "rejects.jsonl"
_REBUILD_HINT = "run `treewright prepare` again to rebuild it"


class ShardError(TreewrightError):
    """A prepared split is missing, corrupt or in a newer format."""


@dataclass(frozen=True, slots=True)
class Reject:
    """An unusable record. It keeps its row index in the split, and counts as incorrect in dev and test."""

    row: int
    source: str
    line: int
    text: str
    target: str
    group: str
    reason: str


@dataclass(frozen=True, eq=False)
class Split:
    table: pa.Table  # the accepted rows, in row order, as `schema.SCHEMA`
    rejects: list[Reject]
    fingerprint: str  # of all inputs that determine the rows
    syntax: str | None  # fingerprint of the stanza models that parsed them; None if none did

    def sentences(self) -> list[Sentence]:
        return sentences_from_rows(self.table)

    def hold_out(self, holdout: Holdout) -> tuple["Split", "Split"]:
        """Return the remaining split and the held-out split."""
        held_out_flags = [holdout.contains(group) for group in self.table["group"].to_pylist()]

        def select_rows(is_held_out: bool) -> Split:
            return replace(
                self,
                table=self.table.filter(pa.array([flag == is_held_out for flag in held_out_flags], pa.bool_())),
                rejects=[reject for reject in self.rejects if holdout.contains(reject.group) == is_held_out],
                fingerprint=compute_digest([self.fingerprint, *astuple(holdout), is_held_out]),
            )

        return select_rows(False), select_rows(True)


def open_split(uri: str) -> Split:
    """Memory-map a split's shards, verifying each against the manifest."""
    directory = Location.from_uri(uri)
    manifest = read_manifest(directory)
    tables = [pa.ipc.open_file(_map_file(directory, entry)).read_all() for entry in manifest["shards"]]
    rejects = [
        Reject(**json.loads(line)) for line in _map_file(directory, manifest["rejects"]).to_pybytes().splitlines()
    ]
    table = pa.concat_tables(tables) if tables else SCHEMA.empty_table()
    if table.num_rows != manifest["kept"] or len(rejects) != manifest["rejected"] or table.schema != SCHEMA:
        raise ShardError(f"{directory / MANIFEST_FILE}: it does not describe the files beside it; {_REBUILD_HINT}")
    return Split(table, rejects, manifest["fingerprint"], manifest["syntax"])


class NewerFormatError(ShardError):
    """A later release wrote the split."""


def read_manifest(directory: Location) -> dict[str, Any]:
    file = directory / MANIFEST_FILE
    if not file.is_file():
        raise ShardError(
            f"{directory}: no {MANIFEST_FILE} here, so this is no finished split; run `treewright prepare`"
        )
    try:
        manifest: dict[str, Any] = json.loads(file.read())
        if manifest["format"] > SHARD_FORMAT_VERSION:
            raise NewerFormatError(
                f"{file}: shard format {manifest['format']} is newer than {SHARD_FORMAT_VERSION}, "
                "which this release reads; upgrade treewright, or prepare the corpus again"
            )
        is_complete = {"fingerprint", "syntax", "kept", "rejected"} <= manifest.keys() and all(
            isinstance(entry["sha256"], str) and "/" not in entry["file"]
            for entry in [*manifest["shards"], manifest["rejects"]]
        )
    except (ValueError, KeyError, TypeError):
        is_complete = False
    if not is_complete:
        raise ShardError(f"{file}: the manifest is damaged; {_REBUILD_HINT}")
    return manifest


def has_valid_checksum(directory: Location, entry: dict[str, Any]) -> bool:
    """Whether the file of a manifest `entry` exists and has the recorded checksum."""
    file = directory / entry["file"]
    return file.is_file() and bool(file.sha256() == entry["sha256"])


def write_shard(directory: Location, table: pa.Table) -> dict[str, Any]:
    """Write a shard and return its manifest entry. The name is a content hash, so concurrent jobs cannot conflict."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, SCHEMA) as writer:
        writer.write_table(table)
    data = sink.getvalue()
    checksum = hashlib.sha256(data).hexdigest()
    (file := directory / f"{checksum[:32]}.arrow").write(data)
    return {"file": file.name, "rows": table.num_rows, "sha256": checksum}


def write_rejects(directory: Location, rejects: Iterable[Reject]) -> dict[str, Any]:
    """Write the rejects file and return its manifest entry."""
    with (directory / REJECTS_FILE).create() as stream:
        for reject in rejects:
            stream.write(json.dumps(asdict(reject), ensure_ascii=False).encode(errors="backslashreplace") + b"\n")
    return {"file": REJECTS_FILE, "sha256": (directory / REJECTS_FILE).sha256()}


def _map_file(directory: Location, entry: dict[str, Any]) -> pa.Buffer:
    file = directory / entry["file"]
    if not file.is_file():
        raise ShardError(f"{file}: the manifest lists this file, but it is missing; {_REBUILD_HINT}")
    with file.as_local() as path:
        if Location.from_uri(path).sha256() != entry["sha256"]:
            raise ShardError(f"{file}: it does not have the checksum in its manifest; {_REBUILD_HINT}")
        with pa.memory_map(str(path)) as mapped:  # the buffer outlives the descriptor and any temporary copy
            return mapped.read_buffer()
