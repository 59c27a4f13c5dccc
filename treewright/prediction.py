"""The `predict` command."""

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from treewright.config.option_checks import check_beam_applies
from treewright.models.inference.options import (
    ReferenceTime,
    check_table_applies,
    parse_reference_time,
    read_model_language,
)
from treewright.models.serialization.model_card import read_card
from treewright.orchestration.tracking.model_loading import ModelSource, load, resolve_model_directory
from treewright.preprocessing.sentences import Table
from treewright.utils.errors import TreewrightError
from treewright.utils.output import FilePath

if TYPE_CHECKING:
    from treewright.pipeline.predict import PredictResult


def predict(
    model: ModelSource,
    sentences: Sequence[str] | None = None,
    *,
    file: FilePath | None = None,
    text_column: str | None = None,
    k: int = 1,
    table: FilePath | Table | None = None,
    table_name: str | None = None,
    reference_time: ReferenceTime | None = None,
    **load_options: Any,
) -> Iterator[dict[str, Any]]:
    """Return one dict per sentence, or per record of `file`, in order: `text`, and `output` and `score` or `error`.

    `file` is streamed. `table` is the table that the questions query. Relative dates are resolved against
    `reference_time`, by default the time of this call. Other keywords are passed to `load`.
    """
    if (sentences is None) == (file is None):
        raise TreewrightError('give either sentences, as in `predict MODEL "a sentence"`, or a file with --input')
    if text_column is not None and file is None:
        raise TreewrightError("--text (text_column=) selects a column of --input (file=); pass a file, or remove it")
    model_directory = resolve_model_directory(model)
    table = read_model_table(model_directory, table, table_name, load_options)
    parser = load(model_directory, **load_options)
    if reference_time is not None:
        reference_time = parse_reference_time(reference_time, parser.language)
    elif parser.language.resolves_dates:
        reference_time = datetime.now()  # read once, so that all batches use the same time
    if file is None:
        texts = [sentences] if isinstance(sentences, str) else list(sentences or ())
        parses = parser.parse(texts, [table] * len(texts), k, reference_time=reference_time)
        return (parse.record() for parse in parses)
    from treewright.pipeline.prediction_records import predict_records
    from treewright.preprocessing.readers.columns import ColumnLog
    from treewright.preprocessing.readers.records import read_records

    path = os.fspath(file)
    records = read_records(path, text_column, targets=False, on_columns=partial(ColumnLog().add, path))
    return predict_records(parser, records, k, table, reference_time)


def predict_in_bulk(
    model: ModelSource,
    inputs: Sequence[FilePath],
    output: FilePath,
    *,
    workers: int = 1,
    beam_options: Sequence[str] = (),
    text_column: str | None = None,
    k: int = 1,
    table: FilePath | Table | None = None,
    table_name: str | None = None,
    reference_time: ReferenceTime | None = None,
    **load_options: Any,
) -> "PredictResult":
    """Run `predict` as a Beam job over `inputs` (files, globs or URIs), writing JSON lines to `output` in order."""
    from treewright.config.output_checks import check_model_output
    from treewright.pipeline.config import JobConfig
    from treewright.pipeline.predict import predict_files
    from treewright.plugins.loader import parse_options

    job_config = parse_options(JobConfig, {"workers": workers, "beam_options": beam_options}, "predict")
    files, model_directory = [os.fspath(file) for file in inputs], resolve_model_directory(model)
    check_model_output(output, model_directory, [*files, table])
    table = read_model_table(model_directory, table, table_name, load_options)
    if beam := load_options.get("beam"):
        check_beam_applies(
            beam, read_model_language(model_directory, load_options), read_card(model_directory).recipe.model
        )
    options: dict[str, Any] = {"text_column": text_column, "k": k, "table": table, "reference_time": reference_time}
    return predict_files(model_directory, files, os.fspath(output), job_config, **options, **load_options)


def read_model_table(
    model_directory: Path, table: FilePath | Table | None, name: str | None, load_options: Mapping[str, Any]
) -> Table | None:
    """Load `table` for a model. A SQL model requires a table; a model that uses none rejects it."""
    if table is not None:
        check_table_applies(read_model_language(model_directory, load_options))
    elif read_card(model_directory).recipe.examples.language.name == "sql":
        raise TreewrightError("this model answers questions about a table; give one with --table (in Python, table=)")
    return resolve_table(table, name)


def resolve_table(table: FilePath | Table | None, name: str | None) -> Table | None:
    """Return `table`, reading it first if it is a path. `name` selects one table of a database."""
    if name is not None and (table is None or isinstance(table, Table)):
        raise TreewrightError("--table-name chooses a table of a database; give the database with --table")
    if table is None or isinstance(table, Table):
        return table
    from treewright.preprocessing.tables import read_table

    return read_table(os.fspath(table), name)
