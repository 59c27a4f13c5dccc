"""Preparation of the splits that a config requires."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from treewright.config.loader import ConfigSource, Overrides, load_config
from treewright.config.option_checks import check_beam_applies
from treewright.config.schema import RunConfig
from treewright.models.config import ModelConfig
from treewright.pipeline.prepare import PrepareResult
from treewright.pipeline.prepare import prepare as prepare_splits
from treewright.plugins.loader import find_class, parse_options
from treewright.preprocessing.config import CorpusConfig, SplitName
from treewright.preprocessing.corpora.splits import SPLITS, has_split
from treewright.preprocessing.holdout import Holdout
from treewright.preprocessing.languages.base import load_language
from treewright.preprocessing.shards import Split, open_split
from treewright.utils.errors import TreewrightError

ShardUris = Mapping[SplitName, str]


def prepare(
    config: ConfigSource, overrides: Overrides = (), *, splits: Sequence[SplitName] | None = None
) -> PrepareResult:
    """Convert a corpus into shards, or reuse cached ones. `splits` defaults to train, plus dev if it exists."""
    if unknown_splits := [split for split in splits or () if split not in SPLITS]:
        raise TreewrightError(f"there is no split '{unknown_splits[0]}'; use {', '.join(SPLITS)}")
    return prepare_from_config(load_config(config, overrides), splits)


def prepare_from_config(config: RunConfig, splits: Sequence[SplitName] | None = None) -> PrepareResult:
    """Validate the loaded `config`, then prepare `splits` as `prepare` does."""
    _validate_model_config(config.model)
    check_config_applies(config)
    splits = splits or (("train", "dev") if has_split(config.corpus, "dev") else ("train",))
    return prepare_splits(config.corpus, config.recipe.examples, config.prepare, splits)


def check_config_applies(config: RunConfig) -> None:
    """Reject keys that can have no effect on this corpus or language."""
    corpus = config.corpus
    if config.beam.prune:
        check_beam_applies({"prune": True}, load_language(config.language), config.model)
    if corpus.name and (corpus.text_column or corpus.target_column) and not (corpus.train or corpus.dev or corpus.test):
        raise TreewrightError(
            f"corpus.text_column and corpus.target_column do not apply to the built-in corpus '{corpus.name}'; "
            "set corpus.train to your own file, or remove them"
        )


def _validate_model_config(model_config: ModelConfig) -> None:
    """Detect config errors that training would raise only after the whole corpus had been parsed."""
    if model_config.word_vectors and not Path(model_config.word_vectors).is_file():
        raise TreewrightError(f"model.word_vectors: there is no file {model_config.word_vectors}; check the path")
    if model_config.pretrained:
        from treewright.models.modules.huggingface import fetch_settings

        fetch_settings(model_config.pretrained)
    if model_config.encoder not in ("lstm", "graph") or model_config.options:  # built-in encoders skip the torch import
        from treewright.models.encoders.base import BUILT_IN_ENCODERS, Encoder

        encoder_class = find_class(model_config.encoder, BUILT_IN_ENCODERS, Encoder, "model.encoder")
        parse_options(encoder_class.Options, model_config.options, "model.options")


def open_dev_split(corpus: CorpusConfig, shards: ShardUris, model_format: int | None = None) -> Split | None:
    """Return the dev split, or else the held-out part of train; None if training uses every pair."""
    if "dev" in shards:
        return open_split(shards["dev"])
    holdout = Holdout.from_corpus(corpus, model_format)
    return open_split(shards["train"]).hold_out(holdout)[1] if holdout.fraction else None
