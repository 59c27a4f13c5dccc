"""Bulk prediction: a Beam job over many files, with the model loaded once per process."""

import json
import logging
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from treewright import models
from treewright.models.config import Recipe
from treewright.models.inference.options import (
    ReferenceTime,
    check_table_applies,
    parse_reference_time,
    read_model_language,
)
from treewright.models.serialization import model_card as card
from treewright.pipeline.config import JobConfig
from treewright.pipeline.job_runner import JobError, run_job
from treewright.pipeline.prediction_records import predict_records
from treewright.pipeline.shard_spec import code_digest, receive_file
from treewright.plugins.loader import Plugin
from treewright.preprocessing.corpora.splits import find_files
from treewright.preprocessing.readers.columns import ColumnLog
from treewright.preprocessing.readers.records import Record, read_records
from treewright.preprocessing.schema import table_to_json
from treewright.preprocessing.sentences import Table
from treewright.preprocessing.syntax.parses import FILE_KEYS
from treewright.utils.errors import TreewrightError
from treewright.utils.hashing import compute_digest
from treewright.utils.redaction import redact_secrets
from treewright.utils.safe_defaults import apply_safe_defaults
from treewright.utils.storage import Location

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PredictResult:
    output: str  # without credentials
    records: int
    errors: int


@dataclass(frozen=True)
class PredictTask:
    """Reads the model and each work item's records from `staging`, and writes the item's output lines to `parts`."""

    staging: Location
    parts: Location
    k: int
    table: Table | None
    reference_time: datetime | None
    loading: dict[str, Any]
    plugins: dict[str, Plugin]
    parses: dict[str, str]  # SHA-256 of each parse file in the model's config, by path

    def start(self) -> Callable[[str], None]:
        from treewright.models.parser import Parser

        with tempfile.TemporaryDirectory() as model_directory:
            _copy_model(self.staging / "model", Location.from_uri(model_directory))
            original_card = card.read_card(model_directory)
            settings = card.unpack_recipe_plugins(original_card.recipe, self.plugins).model_dump()
            syntax = settings["examples"]["syntax"]
            for key in FILE_KEYS.values():
                syntax[key] = [self._receive_parse_file(path) if path in self.parses else path for path in syntax[key]]
            local_card = original_card.model_copy(update={"recipe": Recipe.model_validate(settings)})
            Path(model_directory, card.CARD_FILE).write_bytes(local_card.model_dump_json().encode())
            parser = Parser.load(model_directory, **self.loading)

        def predict_work_item(work_item: str) -> None:
            records = (Record(*fields) for fields in json.loads((self.staging / "units" / work_item).read()))
            lines = list(predict_records(parser, records, self.k, self.table, self.reference_time))
            text = "".join(json.dumps(line, ensure_ascii=False, default=str) + "\n" for line in lines)
            (self.parts / work_item).write(text.encode(errors="backslashreplace"))

        return predict_work_item

    def _receive_parse_file(self, path: str) -> str:
        return receive_file(path, self.parses[path], self.staging / "files")

    def finished(self) -> list[str]:
        return [part.name for part in self.parts.children()]


def predict_files(
    model: str | Path,
    inputs: Sequence[str],
    output: str,
    config: JobConfig | None = None,
    *,
    text_column: str | None = None,
    k: int = 1,
    table: Table | None = None,
    reference_time: ReferenceTime | None = None,
    **loading: Any,
) -> PredictResult:
    """Write one JSON line for each record of `inputs` (files, globs or URIs) to `output`, in order.

    `model` is a local directory, and `loading` is passed to `Parser.load`. `output` is written atomically. An
    interrupted job leaves its finished parts in a hidden sibling directory, from which the same call resumes.
    `reference_time` defaults to the time at which the job first started.
    """
    apply_safe_defaults()
    config = config or JobConfig()
    output_file = Location.from_uri(output)
    path = Path(output_file.path)
    if output_file.local and (path.is_relative_to("/dev") or (path.exists() and not path.is_file())):
        raise TreewrightError(
            f"{output_file}: a Beam job writes one file, and this is a folder or a device; name a file"
        )
    files = _find_input_files(inputs, output_file)
    recipe = _read_checked_recipe(model, loading)
    language = read_model_language(Path(model), loading)
    if table is not None:
        check_table_applies(language)
    job_time = None if reference_time is None else parse_reference_time(reference_time, language)
    uses_start_time = job_time is None and language.resolves_dates
    plugins, parse_checksums = card.load_recipe_plugins(recipe), _hash_parse_files(recipe)
    model_digests = [_compute_model_digest(model), parse_checksums, [plugin.digest for plugin in plugins.values()]]
    staging = output_file.parent / f".{output_file.name}.staging-{uuid.uuid4().hex}"
    try:
        work_items = list(_stage_work_items(_read_input_records(files, text_column), staging, config.shard_rows))
        # Different inputs are a different job, which must not inherit the start time of an interrupted one.
        time_key = work_items if uses_start_time else job_time and job_time.isoformat()
        key = compute_digest([model_digests, k, table_to_json(table), loading, time_key])
        parts = output_file.parent / f".{output_file.name}.parts-{key[:16]}"
        if uses_start_time:
            job_time = _restore_start_time(parts)
        task = PredictTask(staging, parts, k, table, job_time, loading, plugins, parse_checksums)
        _copy_model(Location.from_uri(model), staging / "model")
        for file, checksum in parse_checksums.items():
            Location.from_uri(file).copy_to(staging / "files" / checksum)
        run_job(task, dict(work_items), task.finished, config, "Predicting")
    finally:
        staging.remove_directory()
    error_count = 0
    with output_file.create() as stream:
        for work_item, row_count in work_items:
            lines = (task.parts / work_item).read().splitlines(keepends=True)
            if len(lines) != row_count:
                task.parts.remove_directory()
                raise JobError(f"{task.parts / work_item} was cut short; give the command again")
            error_count += sum("error" in json.loads(line) for line in lines if b'"error"' in line)
            stream.write(b"".join(lines))
    task.parts.remove_directory()
    return PredictResult(str(output_file), sum(row_count for _, row_count in work_items), error_count)


def _restore_start_time(parts: Location) -> datetime:
    """Return the start time stored with the finished `parts`. If there are none, store and return the current time."""
    time_file = parts / "start-time"
    names = {part.name for part in parts.children() if not part.name.startswith(".")}
    if time_file.name in names and len(names) > 1:
        start_time = datetime.fromisoformat(time_file.read().decode())
        logger.info("Resuming with the job's reference time, %s; --reference-time overrides it", start_time.isoformat())
    else:
        start_time = datetime.now().replace(microsecond=0)
        time_file.write(start_time.isoformat().encode())
    return start_time


def _find_input_files(patterns: Sequence[str], output: Location) -> list[Location]:
    files = []
    for pattern in patterns:
        if not (matches := find_files(pattern)):
            raise TreewrightError(f"no file matches {redact_secrets(pattern)}; name a file of sentences, or a glob")
        files += matches
    if output.get_identity() in {file.get_identity() for file in files}:
        raise TreewrightError(f"{output} is both an input and the output; write to a file that the inputs do not match")
    return files


def _list_model_files(model_directory: Location) -> list[Location]:
    return [file for file in model_directory.children() if file.name in card.MODEL_FILES]


def _copy_model(source: Location, target: Location) -> None:
    for file in _list_model_files(source):
        file.copy_to(target / file.name)


def _read_checked_recipe(model: str | Path, load_options: dict[str, Any]) -> Recipe:
    model_card, model_files = card.read_card(model), _list_model_files(Location.from_uri(model))
    if (model_card.plugins and not load_options.get("plugins")) or {*card.MODEL_FILES} - {
        card.LEXICON_FILE,
        *(file.name for file in model_files),
    }:
        from treewright.models.parser import Parser

        Parser.load(model, **load_options)  # raises here, so the error names `model` and not a worker's copy
    return model_card.recipe


def _hash_parse_files(recipe: Recipe) -> dict[str, str]:
    paths = [path for key in FILE_KEYS.values() for path in getattr(recipe.examples.syntax, key)]
    return {
        path: Location.from_uri(path).sha256()
        for path in paths
        if recipe.examples.graph and Location.from_uri(path).is_file()
    }


def _compute_model_digest(model: str | Path) -> str:
    source_files = map(Location.from_uri, sorted(Path(models.__file__).parent.rglob("*.py")))
    return compute_digest(
        [code_digest(), [file.sha256() for file in (*_list_model_files(Location.from_uri(model)), *source_files)]]
    )


def _read_input_records(files: list[Location], text_column: str | None) -> Iterator[Record]:
    column_log = ColumnLog()
    for file in files:
        on_columns = partial(column_log.add, str(file))
        with file.as_local() as path:
            for record in read_records(str(path), text_column, targets=False, on_columns=on_columns):
                yield replace(record, error=f"{record.error} ({file})") if record.error else record


def _stage_work_items(records: Iterator[Record], staging: Location, shard_rows: int) -> Iterator[tuple[str, int]]:
    while chunk := list(islice(records, shard_rows)):
        text = json.dumps([astuple(record) for record in chunk], default=str)
        (staging / "units" / (work_item := compute_digest(text))).write(text.encode())
        yield work_item, len(chunk)
