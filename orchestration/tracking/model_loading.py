"""Loads a model from a path or URI. A local directory does not import MLflow."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from treewright.utils.errors import TreewrightError

if TYPE_CHECKING:
    from treewright.models.parser import Parser

ModelSource = str | os.PathLike[str]


def is_uri(model: ModelSource) -> bool:
    return bool(re.match(r"[a-z][\w+-]+:/", os.fspath(model)))


def is_storage_uri(model: ModelSource) -> bool:
    """Return whether `model` is the storage URI of a directory, as opposed to a URI that MLflow resolves."""
    return os.fspath(model).startswith(("s3://", "gs://", "gcs://", "abfs://", "abfss://", "hdfs://", "file://"))


def resolve_model_directory(model: ModelSource) -> Path:
    """Return the local directory of `model` (a path, storage URI or MLflow URI), downloading it if necessary."""
    if is_storage_uri(model):
        from treewright.orchestration.tracking.model_downloads import download_from_store

        return download_from_store(os.fspath(model))
    if is_uri(model):
        from treewright.orchestration.tracking.model_logging import download_model

        return download_model(os.fspath(model))
    model_directory = Path(model).expanduser()
    if not model_directory.is_dir():
        raise TreewrightError(
            f"{model}: no such model; give the folder that `train` printed, or a URI such as models:/NAME@champion"
        )
    return model_directory.resolve()


def load(
    model: ModelSource,
    *,
    device: str = "cpu",
    beam: Mapping[str, Any] | None = None,
    plugins: bool = False,
    any_syntax: bool = False,
) -> "Parser":
    """Load the parser in a directory, or at a URI such as `models:/geo@champion` or `s3://...`.

    Only its data files are read. `beam` overrides beam search keys. `plugins` allows importing the plug-in files that
    the model names. `any_syntax` accepts stanza models other than those it was trained with.
    """
    model_directory = resolve_model_directory(model)
    from treewright.config.option_checks import check_beam_applies
    from treewright.models.parser import Parser

    parser = Parser.load(model_directory, device=device, beam=beam or {}, plugins=plugins, any_syntax=any_syntax)
    check_beam_applies(beam or {}, parser.language, parser.card.recipe.model)
    return parser
