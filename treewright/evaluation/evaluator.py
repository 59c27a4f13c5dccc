"""The `evaluate` command. Every test set evaluation goes through this module and is logged."""

import json
import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from treewright.config.output_checks import check_model_output
from treewright.models.serialization.model_card import GRAMMAR_FILE
from treewright.orchestration.preparation import open_dev_split
from treewright.orchestration.tracking.model_loading import ModelSource, load, resolve_model_directory
from treewright.pipeline.config import PrepareConfig
from treewright.pipeline.prepare import prepare
from treewright.prediction import read_model_table
from treewright.preprocessing.config import CorpusConfig, SplitName
from treewright.preprocessing.corpora.raw_questions import read_raw_pairs
from treewright.preprocessing.corpora.splits import SPLITS, find_files, has_split, read_split
from treewright.preprocessing.holdout import Holdout
from treewright.preprocessing.sentences import Pair, Table
from treewright.preprocessing.shards import Reject, Split, open_split
from treewright.utils.errors import TreewrightError
from treewright.utils.hashing import hash_json
from treewright.utils.output import FilePath, open_jsonl_writer
from treewright.utils.paths import get_home_directory
from treewright.utils.redaction import redact_secrets

if TYPE_CHECKING:
    from treewright.models.evaluation import Evaluation
    from treewright.models.parser import Parser

logger = logging.getLogger(__name__)


def evaluate(
    model: ModelSource,
    file: str | os.PathLike[str] | None = None,
    *,
    split: str | None = None,
    text_column: str | None = None,
    target_column: str | None = None,
    raw: bool = False,
    table: FilePath | Table | None = None,
    table_name: str | None = None,
    top_k: int = 1,
    predictions: str | os.PathLike[str] | None = None,
    **load_options: Any,
) -> "Evaluation":
    """Score `model` on `file`, or on `split` (default `test`) of its training corpus.

    `raw` selects the split's raw questions, which have literal values instead of placeholders; GEO, ATIS and JOBS have
    them. `text_column` and `target_column` select the columns of `file`. `table` is the table that its questions query.
    `predictions` receives one JSON line per example, in corpus order. Other keywords are passed to `load`.
    """
    model_directory = resolve_model_directory(model)
    if file is None and (table is not None or table_name is not None):
        raise TreewrightError("--table goes with a file of pairs; a split of the model's corpus has its own tables")
    if predictions is not None:
        check_model_output(predictions, model_directory, [file, table])
    question_table = None if file is None else read_model_table(model_directory, table, table_name, load_options)
    parser = load(model_directory, **load_options)
    corpus, split_name = select_evaluation_split(
        parser.card.recipe.corpus, file, split, "test", text_column, target_column
    )
    with open_jsonl_writer(predictions) as write_record:
        evaluation = score_model(parser, model_directory, corpus, split_name, top_k, raw, question_table)
        for record in evaluation.records:
            write_record(record)
    return evaluation


def check_columns_apply(file: FilePath | None, text_column: str | None, target_column: str | None) -> None:
    if file is None and (text_column or target_column):
        raise TreewrightError("--text and --target select the columns of a file of pairs; pass one, or remove them")


def select_evaluation_split(
    corpus: CorpusConfig,
    file: FilePath | None,
    split: str | None,
    default: SplitName,
    text_column: str | None = None,
    target_column: str | None = None,
) -> tuple[CorpusConfig, SplitName]:
    """Return the corpus and split to score. `text_column` and `target_column` default to those of `corpus`."""
    check_columns_apply(file, text_column, target_column)
    if file is not None:
        if split is not None:
            raise TreewrightError("give a file of pairs or a split, not both")
        path = os.fspath(file) if "://" in os.fspath(file) else os.path.abspath(os.path.expanduser(file))
        if not find_files(path):
            raise TreewrightError(f"no file matches {redact_secrets(os.fspath(file))}; name a file of pairs, or a glob")
        text_column, target_column = text_column or corpus.text_column, target_column or corpus.target_column
        # With train and dev unset, no file that the glob matches is excluded.
        return CorpusConfig(name=corpus.name, test=path, text_column=text_column, target_column=target_column), "test"
    splits = [name for name in SPLITS if has_split(corpus, name) or (name == "dev" and corpus.holdout)]
    for name in splits:
        if name == (split or default):
            return corpus, name
    raise TreewrightError(
        f"the model's corpus has no '{split or default}' split; give a file of pairs, or --split {' or '.join(splits)}"
    )


def score_model(
    parser: "Parser",
    model_directory: Path,
    corpus: CorpusConfig,
    split_name: SplitName,
    top_k: int = 1,
    raw: bool = False,
    table: Table | None = None,
) -> "Evaluation":
    """Evaluate `parser` on one split of `corpus`. An evaluation of `test` is appended to the test evaluation log."""
    from treewright.models.evaluation import score_pairs, score_split

    text_config = parser.card.recipe.examples.text
    if raw:
        if path := getattr(corpus, split_name):
            raise TreewrightError(
                f"--raw selects a built-in corpus's raw questions, "
                f"and does not apply to {redact_secrets(path)}; remove it"
            )
        if not text_config.built_in_lexicon:
            raise TreewrightError("--raw needs a model trained with text.built_in_lexicon, as geo/tranx is")
        evaluation = score_pairs(parser, list(read_raw_pairs(text_config.built_in_lexicon, split_name)), top_k)
        for metric in ("unseen_examples", "unseen_exact_match"):  # training used only preprocessed pairs
            evaluation.scores.pop(metric, None)
    elif table or text_config.lexicon or (text_config.reads_raw_text and getattr(corpus, split_name)):
        records = [
            replace(record, table=table) if table and isinstance(record, Pair) else record
            for record in _read_records(corpus, split_name, parser.card.format)
        ]
        evaluation = score_pairs(parser, records, top_k)
    else:
        evaluation = score_split(parser, _prepare_split(parser, model_directory, corpus, split_name), top_k)
    if split_name == "test":
        pairs_digest = hash_json([(record["text"], record["target"]) for record in evaluation.records])[:16]
        _log_test_evaluation(model_directory, corpus.test or corpus.name, pairs_digest, evaluation.scores)
    return evaluation


def _read_records(corpus: CorpusConfig, split_name: SplitName, model_format: int) -> list[Pair | Reject]:
    if split_name != "dev" or has_split(corpus, "dev"):
        return list(read_split(corpus, split_name))
    holdout = Holdout.from_corpus(corpus, model_format)
    return [record for record in read_split(corpus, "train") if holdout.contains(record.group or record.text)]


def _prepare_split(parser: "Parser", model_directory: Path, corpus: CorpusConfig, split_name: SplitName) -> Split:
    example_config = parser.card.recipe.examples
    if example_config.language.grammar:  # the original file may have been modified or deleted
        language_config = example_config.language.model_copy(update={"grammar": str(model_directory / GRAMMAR_FILE)})
        example_config = example_config.model_copy(update={"language": language_config})
    is_held_out = split_name == "dev" and not has_split(corpus, "dev")
    # A rejected pair is scored as incorrect, so any rejected fraction is allowed.
    shards = prepare(
        corpus, example_config, PrepareConfig(max_rejected=1), ["train" if is_held_out else split_name]
    ).splits
    return (is_held_out and open_dev_split(corpus, shards, parser.card.format)) or open_split(shards[split_name])


def _log_test_evaluation(
    model_directory: Path, source: str | None, pairs_digest: str, scores: Mapping[str, float]
) -> None:
    """Append `scores` to the test evaluation log, and report the number of evaluations of `pairs_digest`."""
    log_path = get_home_directory() / "test-scorings.jsonl"
    timestamp = datetime.now(UTC).isoformat(timespec="seconds")
    line = json.dumps(
        {
            "time": timestamp,
            "pairs": pairs_digest,
            "source": redact_secrets(source),
            "model": str(model_directory),
            "scores": scores,
        }
    )
    with FileLock(get_home_directory() / "test-scorings.lock"), log_path.open("a+", encoding="utf-8") as stream:
        stream.write(line + "\n")
        stream.seek(0)
        evaluation_count = sum(pairs_digest in entry for entry in stream)
    logger.info("Scoring number %d of these test pairs; all are listed in %s", evaluation_count, log_path)
