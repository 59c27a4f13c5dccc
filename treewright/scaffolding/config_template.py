"""Generate the config that `init` writes, with hyperparameters chosen by corpus size."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from io import StringIO
from operator import attrgetter
from pathlib import Path
from textwrap import indent
from typing import Any

import yaml

from treewright.config.schema import RunConfig
from treewright.preprocessing.config import MAX_WORDS, CorpusConfig, LanguageConfig
from treewright.preprocessing.holdout import Holdout
from treewright.preprocessing.induction.notation_detection import DetectedNotation
from treewright.preprocessing.transitions.base import MAX_ACTIONS
from treewright.scaffolding.corpus_statistics import CorpusStatistics

GRAMMAR_FILENAME = "grammar.asdl"
MIN_OPTIMIZER_STEPS = 1600
SMALL_CORPUS_SIZE = 2000  # up to this many pairs, the decoder has half the default size
HOLDOUT_FRACTION, MAX_HELD_OUT_COUNT = 0.1, 1000
# (maximum pair count, batch size, minimum epochs)
SCHEDULES = ((300, 8, 40), (2000, 16, 40), (10_000, 32, 25), (50_000, 64, 12), (math.inf, 64, 6))
# A small corpus with an inferred grammar is augmented by recombination, with a doubled batch and smaller encoder.
RECOMBINED_MODEL = {"word_size": 64, "encoder_size": 128, "dropout": 0.4, "encoder_dropout": 0.3}
RECOMBINED_TRAINING = {"learning_rate": 0.006, "recombine": 0.8}
RECIPES = ("fast", "accurate")
ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FINE_TUNING_FRACTION = 0.14  # a pretrained encoder is fine-tuned for this fraction of the epochs, plus one

CONFIG_TEMPLATE = """\
# treewright train config.yaml                                           TRANX
# treewright train config.yaml model.encoder=graph model.decoder=tree    Graph2Tree
# treewright sweep config.yaml                                           searches sweep.space
corpus:
{corpus}
language:
{language}
text:
{text}
syntax:
  language: en  # stanza's code for the sentences' language; only the graph encoder needs it
model:
  encoder: lstm
  decoder: asdl
{model}
  min_word_count: 1
  copy_dropout: {copy_dropout}  # hides copied words in training, so that values never seen are copied too
train:
{train}
{limits}sweep:
  space:
    model.dropout: [0.2, 0.4]
    train.learning_rate: [0.003, 0.006]
"""


def build_starter_config(
    corpus: CorpusConfig,
    detected: DetectedNotation,
    statistics: CorpusStatistics,
    constructors_by_sentence: Mapping[str, set[str]],
    output_directory: Path,
    recipe: str,
) -> str:
    """Return the YAML text of a new config. `recipe` is one of `RECIPES`."""
    corpus_keys = _get_corpus_keys(corpus, output_directory)
    if not corpus.dev:
        corpus_keys |= _select_holdout(constructors_by_sentence)
    pair_count = statistics.kept * (1 - corpus_keys.get("holdout", 0))
    batch_size, min_epochs = next(
        (batch_size, epochs) for max_pairs, batch_size, epochs in SCHEDULES if pair_count <= max_pairs
    )
    is_recombined = pair_count <= SMALL_CORPUS_SIZE and detected.style is not None
    batch_size *= 1 + is_recombined
    epochs = max(min_epochs, min(400, math.ceil(MIN_OPTIMIZER_STEPS / math.ceil(pair_count / batch_size))))
    train = {"epochs": epochs, "batch_size": batch_size, "learning_rate": 0.004, "label_smoothing": 0.1}
    train["evaluate_every"] = math.ceil(epochs / 4)
    model: dict[str, float] = {"action_size": 64, "decoder_size": 128} if pair_count <= SMALL_CORPUS_SIZE else {}
    model |= RECOMBINED_MODEL if is_recombined else {"dropout": 0.3, "encoder_dropout": 0.2}
    train |= RECOMBINED_TRAINING if is_recombined else {}
    pretrained = ""
    if recipe == "accurate":
        pretrained = f"\n  pretrained: {_select_encoder(constructors_by_sentence)}"
        train["pretrained_epochs"] = round(1 + FINE_TUNING_FRACTION * epochs)
        if pair_count > SMALL_CORPUS_SIZE:
            model["reconstructor"] = True
        elif detected.name in ("lambda", "prolog"):
            train["recombine"] = 0.5
    limits: dict[str, dict[str, Any]] = {"text": {}}
    for key, limit in compute_limits(statistics, RunConfig(language=LanguageConfig(name=detected.name))).items():
        section, _, name = key.partition(".")
        limits.setdefault(section, {})[name] = limit
    text = detected.text.model_dump(mode="json", exclude_defaults=True, exclude={"max_words"}) | limits.pop("text")
    options = {"options": detected.options} if detected.options else {}
    lexicon = {"lexicon": _make_config_path(output_directory, detected.text.lexicon)} if detected.text.lexicon else {}
    return CONFIG_TEMPLATE.format(
        corpus=_format_section(corpus_keys),
        language=_format_section({"name": detected.name, "grammar": GRAMMAR_FILENAME} | options),
        text=_format_section({"split": detected.text.split, "locale": detected.text.locale} | text | lexicon),
        train=_format_section(train),
        model=_format_section(model) + pretrained,
        # In Prolog goals, a constant predicts its predicate better than its context does, so it is not masked.
        copy_dropout=0 if detected.name == "goals" else 0.2,
        limits=_format_section(limits, "") + "\n" if limits else "",
    )


def compute_limits(statistics: CorpusStatistics, config: RunConfig) -> dict[str, float]:
    """Return, by key, the limits of `config` that must be raised so that training accepts every usable pair."""
    limits: dict[str, float] = {
        "text.max_words": min(MAX_WORDS, statistics.words.longest * 5 // 4),
        "train.max_actions": MAX_ACTIONS,
    }
    if config.beam.max_actions:  # otherwise training sets it
        limits["beam.max_actions"] = min(MAX_ACTIONS, statistics.longest_program * 5 // 4)
    if (rejected_fraction := len(statistics.problems) / statistics.rows) > config.prepare.max_rejected:
        limits["prepare.max_rejected"] = math.floor(100 * rejected_fraction + 1) / 100  # the rows that init listed
    return {key: limit for key, limit in limits.items() if limit > attrgetter(key)(config)}


def _select_encoder(sentences: Iterable[str]) -> str:
    counts = Counter(letter.isascii() for sentence in sentences for letter in sentence if letter.isalpha())
    return (
        MULTILINGUAL_ENCODER
        if counts[False] > counts.total() / 200
        else f"{ENGLISH_ENCODER}  # for English; else {MULTILINGUAL_ENCODER}"
    )


def update_config(source: str, corpus: CorpusConfig, changes: Mapping[str, Any], output_directory: Path) -> str:
    """Apply the keys of `corpus` and `changes` to the YAML `source`, preserving its comments and other keys."""
    from ruamel.yaml import YAML

    editor, stream = YAML(), StringIO()
    editor.preserve_quotes, editor.width = True, 4096
    config = editor.load(source)
    files = {f"corpus.{key}": value for key, value in _get_corpus_keys(corpus, output_directory).items()}
    for key, value in {**files, **changes}.items():
        section, _, name = key.partition(".")
        if key in config:
            config[key] = value
        else:
            config.setdefault(section, {})[name] = value
    editor.dump(config, stream)
    return stream.getvalue()


def _get_corpus_keys(corpus: CorpusConfig, output_directory: Path) -> dict[str, Any]:
    keys = corpus.model_dump(exclude_defaults=True)
    return keys | {
        split: _make_config_path(output_directory, keys[split]) for split in keys.keys() & {"train", "dev", "test"}
    }


def _make_config_path(output_directory: Path, file: str) -> str:
    """Return `file` relative to `output_directory` if it is under the same parent, so that both can be moved."""
    if "://" in file:
        return file
    path = os.path.abspath(os.path.expanduser(file))
    return (
        os.path.relpath(path, output_directory.resolve())
        if Path(path).is_relative_to(output_directory.resolve().parent)
        else path
    )


def _select_holdout(constructors_by_sentence: Mapping[str, set[str]]) -> dict[str, Any]:
    """Return holdout keys whose split, if possible, leaves at least one training example of every constructor."""
    fraction = min(HOLDOUT_FRACTION, float(f"{MAX_HELD_OUT_COUNT / len(constructors_by_sentence):.1g}"))
    total_counts = Counter(name for names in constructors_by_sentence.values() for name in names)

    def compute_cost(seed: int) -> tuple[bool, int]:
        held_out_texts = list(filter(Holdout(fraction, seed).contains, constructors_by_sentence))
        held_out_counts = Counter(name for text in held_out_texts for name in constructors_by_sentence[text])
        return not 0 < len(held_out_texts) <= max(1, 2 * fraction * len(constructors_by_sentence)), sum(
            total_counts[name] == held_out_counts[name] for name in held_out_counts
        )

    seed = min(range(50 if len(constructors_by_sentence) < 5000 else 1), key=compute_cost)
    return (
        {}
        if len(constructors_by_sentence) < 5 or compute_cost(seed)[0]
        else {"holdout": fraction} | ({"holdout_seed": seed} if seed else {})
    )


def _format_section(values: Mapping[str, Any], prefix: str = "  ") -> str:
    source = yaml.safe_dump(dict(values), sort_keys=False, allow_unicode=True, width=math.inf)
    return indent(source, prefix).removesuffix("\n")
