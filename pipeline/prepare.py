"""Corpus to shards. This process finds the missing shards and writes the manifests; a Beam job builds the shards."""

import json
import logging
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from treewright.pipeline.config import PrepareConfig
from treewright.pipeline.job_runner import run_job
from treewright.pipeline.shard_spec import ShardSpec
from treewright.pipeline.shard_task import COMPLETION_DIRECTORY, ShardTask, encode_work_item, read_completion_record
from treewright.preprocessing import shards
from treewright.preprocessing.config import CorpusConfig, ExampleConfig, SplitName
from treewright.preprocessing.corpora.built_in import CorpusError
from treewright.preprocessing.corpora.splits import SPLITS, add_bundled_parses, get_split_files, has_split, read_split
from treewright.preprocessing.readers.columns import ColumnLog, Columns
from treewright.preprocessing.sentences import Pair
from treewright.preprocessing.shards import MANIFEST_FILE, REJECTS_FILE, Reject, ShardError
from treewright.preprocessing.syntax.stanza_models import fetch_models
from treewright.utils.errors import ExampleError
from treewright.utils.hashing import compute_digest
from treewright.utils.paths import get_home_directory
from treewright.utils.progress import track_progress
from treewright.utils.safe_defaults import apply_safe_defaults
from treewright.utils.storage import Location

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PrepareResult:
    shards: str  # the directory that contains the splits, without credentials
    splits: dict[SplitName, str]  # URIs for `open_split`
    kept: int
    rejected: int
    reused: bool  # every split was already prepared
    parsed: int = 0  # number of sentences that stanza parsed in this call
    columns: dict[str, Columns] = field(default_factory=dict)  # the columns read from each input file


@dataclass
class _SplitPlan:
    """The inputs and the output directory of one split."""

    split: SplitName
    inputs: dict[str, str]  # SHA-256 by file
    fingerprint: str
    directory: Location
    manifest: dict[str, Any] | None  # None unless the split is complete and intact
    work_items: list[str] = field(default_factory=list)
    column_log: ColumnLog = field(default_factory=ColumnLog)


def prepare(
    corpus: CorpusConfig,
    examples: ExampleConfig,
    config: PrepareConfig | None = None,
    splits: Sequence[SplitName] | None = None,
) -> PrepareResult:
    """Build the shards of `splits`, by default all that `corpus` has. No other split's files are opened."""
    apply_safe_defaults()
    config = config or PrepareConfig()
    if splits is None:
        splits = [split for split in SPLITS if has_split(corpus, split)] or ["train"]
    recipe = ShardSpec.from_config(add_bundled_parses(corpus, examples))
    store = (
        Location.from_uri(config.shards or get_home_directory() / "shards")
        / f"{corpus.name or 'pairs'}-{recipe.key[:16]}"
    )
    plans = [_plan_split(corpus, split, recipe, store) for split in dict.fromkeys(splits)]
    missing_plans = [plan for plan in plans if plan.manifest is None]
    if missing_plans and _needs_stanza_download(corpus, missing_plans, recipe):
        fetch_models(recipe.examples.syntax.language, recipe.layers)
        return prepare(corpus, examples, config, splits)  # the stanza models are part of every cache key
    for plan in plans:  # a complete split is not read again, so its columns come from its manifest
        for file, columns in (plan.manifest or {}).get("columns", {}).items():
            plan.column_log.add(file, columns)
    parsed_count = _build_splits(corpus, missing_plans, recipe, store, config) if missing_plans else 0
    manifests = [plan.manifest for plan in plans if plan.manifest]
    for plan, manifest in zip(plans, manifests, strict=True):
        _check_rejects(plan, manifest, config.max_rejected)
    row_count = sum(manifest["rows"] for manifest in manifests)
    stanza_count = sum(manifest["from_stanza"] for manifest in manifests)
    if stanza_count and (examples.syntax.conllu or examples.syntax.brackets):
        # Expected for a file of corrections; an error if the files' parser tokenized the sentences differently.
        logger.warning(
            "%d of %d rows have a parse from stanza, since your files of parses lack their words; "
            "syntax.stanza=false would reject and list them",
            stanza_count,
            row_count,
        )
    if rejected_count := sum(manifest["rejected"] for manifest in manifests):
        files = ", ".join(
            str(plan.directory / REJECTS_FILE) for plan in plans if plan.manifest and plan.manifest["rejected"]
        )
        logger.warning(
            "%d of %d rows were rejected; for each one's line and reason, see %s", rejected_count, row_count, files
        )
    kept_count = sum(manifest["kept"] for manifest in manifests)
    uris = {plan.split: plan.directory.uri for plan in plans}
    columns_by_file = {file: columns for plan in plans for file, columns in plan.column_log.by_file.items()}
    return PrepareResult(str(store), uris, kept_count, rejected_count, not missing_plans, parsed_count, columns_by_file)


def _hash_split_files(corpus: CorpusConfig, split: SplitName) -> dict[str, str]:
    return {str(file): file.sha256() for file in get_split_files(corpus, split)}


def _plan_split(corpus: CorpusConfig, split: SplitName, recipe: ShardSpec, store: Location) -> _SplitPlan:
    inputs = _hash_split_files(corpus, split)
    has_user_files = bool(getattr(corpus, split))
    reader_settings = (
        corpus.model_dump(exclude={"name", "holdout", "holdout_seed", *SPLITS}) if has_user_files else corpus.name
    )
    suffixes = [name.rpartition("/")[2].partition(".")[2] for name in inputs]  # they select the reader
    fingerprint = compute_digest([recipe.key, split, reader_settings, suffixes, list(inputs.values())])
    # Rows store their source path, so the same bytes at another path share the fingerprint but not the directory.
    directory = store / f"{split}-{compute_digest([fingerprint, list(inputs)])[:16]}"
    return _SplitPlan(split, inputs, fingerprint, directory, _read_intact_manifest(directory))


def _read_intact_manifest(directory: Location) -> dict[str, Any] | None:
    try:
        manifest = shards.read_manifest(directory)
    except shards.NewerFormatError:
        raise
    except ShardError:
        return None
    is_intact = all(shards.has_valid_checksum(directory, entry) for entry in [*manifest["shards"], manifest["rejects"]])
    return manifest if is_intact and sum(shard["rows"] for shard in manifest["shards"]) == manifest["kept"] else None


def _needs_stanza_download(corpus: CorpusConfig, plans: list[_SplitPlan], recipe: ShardSpec) -> bool:
    """Return whether a sentence needs stanza and its models are not installed."""
    if recipe.models or not recipe.layers or not recipe.examples.syntax.stanza:
        return False
    from treewright.preprocessing.lexicon.pair_tokenizer import PairTokenizer
    from treewright.preprocessing.syntax.provider import ParseSource

    splitter = PairTokenizer(recipe.examples.text)
    source = ParseSource(recipe.examples.syntax, recipe.layers, cache=False)

    def is_missing_parse(pair: Pair) -> bool:
        try:
            return not source.covers(splitter.split(pair).words)
        except ExampleError:
            return False

    records = (record for plan in plans for record in read_split(corpus, plan.split, plan.column_log))
    return any(isinstance(record, Pair) and is_missing_parse(record) for record in records)


def _build_splits(
    corpus: CorpusConfig, plans: list[_SplitPlan], recipe: ShardSpec, store: Location, config: PrepareConfig
) -> int:
    """Build the shards and manifests of `plans`, and return the number of sentences parsed."""
    task = ShardTask(recipe, store, store.parent / f".staging-{uuid.uuid4().hex}", config.record_seconds)
    try:
        work_items = {
            work_item: row_count
            for plan in plans
            for work_item, row_count in _stage_work_items(corpus, plan, task, config.shard_rows)
        }
        if work_items:
            recipe.send_files(task.staging / "files")
            run_job(task, work_items, task.finished, config, "Preparing")
    finally:
        task.staging.remove_directory()
    return sum(_write_manifest(plan, recipe, config, work_items) for plan in plans)


def _stage_work_items(
    corpus: CorpusConfig, plan: _SplitPlan, task: ShardTask, shard_rows: int
) -> Iterator[tuple[str, int]]:
    """Divide a split into work items. Stage those that no earlier job completed, and yield their (name, row count)."""
    previous_directories = {
        completion.name: directory
        for directory in task.store.children()
        if directory.name.startswith(f"{plan.split}-") and directory != plan.directory
        for completion in (directory / COMPLETION_DIRECTORY).children()
    }
    records = read_split(corpus, plan.split, plan.column_log)
    with track_progress(f"Reading {plan.split}", None) as update_progress:
        while chunk := list(islice(records, shard_rows)):
            name, data = encode_work_item(chunk, len(plan.work_items) * shard_rows)
            plan.work_items.append(name)
            update_progress(len(chunk))
            if read_completion_record(plan.directory, name):
                continue
            if name in previous_directories and (
                completion := read_completion_record(previous_directories[name], name)
            ):
                for file in (completion["shard"]["file"], f"{COMPLETION_DIRECTORY}/{name}"):
                    (previous_directories[name] / file).copy_to(plan.directory / file)
                continue
            (task.staging / "units" / name).write(data)
            yield f"{plan.directory.name}/{name}", len(chunk)
    if not plan.work_items:
        raise CorpusError(f"{', '.join(plan.inputs)}: the {plan.split} split is empty; add pairs, or name another file")
    if _hash_split_files(corpus, plan.split) != plan.inputs:
        raise CorpusError(f"the files of the {plan.split} split changed while they were read; give the command again")


def _write_manifest(plan: _SplitPlan, recipe: ShardSpec, config: PrepareConfig, new_work_items: dict[str, int]) -> int:
    """Write the rejects and, if within `max_rejected`, the manifest. Return the number of sentences newly parsed."""
    from treewright.preprocessing.notations.errors import check_missing_productions

    completions = {
        name: completion for name in plan.work_items if (completion := read_completion_record(plan.directory, name))
    }
    if len(completions) < len(plan.work_items):
        raise ShardError(
            f"{plan.directory}: a shard vanished or changed just after it was made; give the command again"
        )
    rejects = [Reject(**reject) for completion in completions.values() for reject in completion["rejects"]]
    kept_count = sum(completion["shard"]["rows"] for completion in completions.values())
    stanza_count = sum(completion["from_stanza"] for completion in completions.values())
    manifest = {
        "format": shards.SHARD_FORMAT_VERSION,
        "split": plan.split,
        "fingerprint": plan.fingerprint,
        "syntax": recipe.models if stanza_count else None,
        "from_stanza": stanza_count,
        "inputs": plan.inputs,
        "columns": plan.column_log.by_file,
        "rows": kept_count + len(rejects),
        "kept": kept_count,
        "rejected": len(rejects),
        "unreachable": sum(completion["unreachable"] for completion in completions.values()),
        "shards": [completion["shard"] for completion in completions.values() if completion["shard"]["rows"]],
        "rejects": shards.write_rejects(plan.directory, rejects),
    }
    if plan.split == "train":
        check_missing_productions(rejects)
    _check_rejects(plan, manifest, config.max_rejected)
    (plan.directory / MANIFEST_FILE).write(json.dumps(manifest, indent=1).encode())
    plan.manifest = manifest
    return sum(
        completion["parsed"]
        for name, completion in completions.items()
        if f"{plan.directory.name}/{name}" in new_work_items
    )


def _check_rejects(plan: _SplitPlan, manifest: dict[str, Any], max_rejected: float) -> None:
    # A dev or test target that the decoder cannot produce counts as a wrong prediction, not as a corpus error.
    error_count = manifest["rejected"] - (0 if plan.split == "train" else manifest["unreachable"])
    if error_count <= max_rejected * manifest["rows"] and error_count < manifest["rows"]:
        return
    first_reject = Reject(**json.loads((plan.directory / REJECTS_FILE).read().splitlines()[0]))
    fix = (
        "Correct them"
        if error_count == manifest["rows"]
        else f"Correct them, or raise prepare.max_rejected from {max_rejected:g}"
    )
    raise CorpusError(
        f"{error_count} of {manifest['rows']} {plan.split} rows were rejected. The first: "
        f"{first_reject.source}:{first_reject.line}: "
        f"{first_reject.reason[:500]}\n{fix}. All are listed in {plan.directory / REJECTS_FILE}"
    )
