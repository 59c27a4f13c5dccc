"""The `compare` command: compare two models, or two groups of seeds, on the same pairs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from treewright.evaluation.evaluator import score_model, select_evaluation_split
from treewright.evaluation.statistics import run_paired_test
from treewright.orchestration.tracking.model_loading import ModelSource, is_uri, load, resolve_model_directory
from treewright.preprocessing.corpora.splits import has_split
from treewright.preprocessing.holdout import Holdout
from treewright.utils.errors import TreewrightError

ModelGroup = ModelSource | Sequence[ModelSource]


@dataclass(frozen=True)
class Comparison:
    measure: str
    examples: int
    a: list[float]  # one score per model
    b: list[float]
    difference: float  # mean(b) - mean(a)
    interval: tuple[float, float]  # 95% confidence interval of `difference`
    fixed: list[dict[str, Any]]  # incorrect in most of a, correct in most of b; keys: `text`, `target`, `a`, `b`
    broken: list[dict[str, Any]]


def compare(
    a: ModelGroup,
    b: ModelGroup,
    file: str | os.PathLike[str] | None = None,
    *,
    split: str | None = None,
    text_column: str | None = None,
    target_column: str | None = None,
    measure: str | None = None,
    **load_options: Any,
) -> Comparison:
    """Estimate the score difference `b` - `a` on `file`, or on `split` (default `dev`) of `a`'s corpus.

    `a` and `b` are each a model, a list of models, or a directory of model directories. Other keywords are passed to
    `load`.
    """
    groups = [_resolve_model_directories(a), _resolve_model_directories(b)]
    first_parser = load(groups[0][0], **load_options)
    corpus, split_name = select_evaluation_split(
        first_parser.card.recipe.corpus, file, split, "dev", text_column, target_column
    )
    holdout = Holdout.from_corpus(corpus, first_parser.card.format)

    def score_records(directory: Path) -> list[dict[str, Any]]:
        parser = load(directory, **load_options)
        is_held_out = split_name == "dev" and not has_split(corpus, "dev")
        if is_held_out and Holdout.from_corpus(parser.card.recipe.corpus, parser.card.format) != holdout:
            raise TreewrightError(
                f"{directory} did not hold out the pairs that {groups[0][0]} did, so it may have trained on them; "
                "compare on a file of pairs, or with --split test"
            )
        return score_model(parser, directory, corpus, split_name).records

    records_by_group = [[score_records(directory) for directory in group] for group in groups]
    records_by_model = [records for group_records in records_by_group for records in group_records]
    boolean_metrics = [
        key
        for key, value in records_by_model[0][0].items()
        if isinstance(value, bool) and key != "in_train" and all(key in records[0] for records in records_by_model)
    ]
    measure = measure or (
        first_parser.language.main_measure if first_parser.language.main_measure in boolean_metrics else "exact_match"
    )
    if measure not in boolean_metrics:
        raise TreewrightError(
            f"'{measure}' does not mark each example right or wrong; use {' or '.join(boolean_metrics)}"
        )
    is_correct = [
        np.array([[record.get(measure, False) for record in records] for records in group_records], bool)
        for group_records in records_by_group
    ]

    def find_changed_examples(incorrect_group: int, correct_group: int) -> list[dict[str, Any]]:
        examples = []
        for index in np.flatnonzero(
            (is_correct[incorrect_group].mean(0) < 0.5) & (is_correct[correct_group].mean(0) > 0.5)
        ):
            representative_models = {
                incorrect_group: is_correct[incorrect_group][:, index].argmin(),
                correct_group: is_correct[correct_group][:, index].argmax(),
            }
            outputs = {
                label: records_by_group[group_index][representative_models[group_index]][index].get("output")
                for group_index, label in enumerate("ab")
            }
            examples.append({key: records_by_model[0][index][key] for key in ("text", "target")} | outputs)
        return examples

    difference, interval, _ = run_paired_test(*is_correct)
    scores = [matrix.mean(1).tolist() for matrix in is_correct]
    return Comparison(
        measure,
        len(records_by_model[0]),
        scores[0],
        scores[1],
        difference,
        interval,
        find_changed_examples(0, 1),
        find_changed_examples(1, 0),
    )


def _resolve_model_directories(group: ModelGroup) -> list[Path]:
    if not isinstance(group, str | os.PathLike):
        return [directory for member in group for directory in _resolve_model_directories(member)]
    if isinstance(group, str) and "," in group and (is_uri(group) or not os.path.isdir(group)):
        return _resolve_model_directories([member.strip() for member in group.split(",") if member.strip()])
    directory = resolve_model_directory(group)
    return sorted(card_path.parent for card_path in directory.glob("[!.]*/model.json")) or [directory]
