"""Evaluation of a parser. An example that cannot be prepared or decoded counts as incorrect in every metric."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from statistics import fmean
from typing import Any

import numpy as np

from treewright.models.inference.results import Parse
from treewright.models.parser import Parser
from treewright.preprocessing.languages.base import Language
from treewright.preprocessing.sentences import Pair, Sentence
from treewright.preprocessing.shards import Reject, Split
from treewright.preprocessing.tokenization import tokenize_sentence
from treewright.utils.errors import ExampleError, TreewrightError
from treewright.utils.progress import track_progress

CALIBRATION_BIN_COUNT = 10  # equal-width bins for the expected calibration error
COVERAGE_PERCENTAGES = (50, 80, 90)  # percent of the examples, most confident first


@dataclass(frozen=True)
class Evaluation:
    scores: dict[str, float]
    records: list[dict[str, Any]]  # one per example, in corpus order
    parses: list[Parse] = field(default_factory=list, repr=False)  # aligned with `records`


def score_split(parser: Parser, split: Split, top_k: int = 1, show_progress: bool = True) -> Evaluation:
    """Decode and score a prepared `split`, including its rejected rows. `top_k` > 1 adds exact match at k."""
    if not split.table.num_rows and not split.rejects:
        raise TreewrightError("there are no pairs to score; name a split or file that holds some")
    parser.check_syntax(split.syntax)
    sentences, text_config = split.sentences(), parser.card.recipe.examples.text
    if parser.language.resolves_dates:
        pairs = map(Pair, split.table["text"].to_pylist(), split.table["target"].to_pylist())
        reference_times = _infer_reference_times(parser, pairs)
        sentences = [replace(sentence, reference_time=next(reference_times)) for sentence in sentences]
    start_time = time.perf_counter()
    with track_progress("Decoding", len(sentences)) if show_progress else nullcontext() as update_progress:
        if text_config.lexicon or (text_config.stem and not text_config.built_in_lexicon):
            parses = parser.parse_again(sentences, top_k)
        else:
            parses = parser.parse_sentences(sentences, top_k, advance=update_progress)
    seconds = time.perf_counter() - start_time

    examples = list(zip(split.table["row"].to_pylist(), split.table["target"].to_pylist(), parses, strict=True))
    examples += [(reject.row, reject.target, Parse(reject.text, error=reject.reason)) for reject in split.rejects]
    examples.sort(key=lambda example: example[0])
    return _build_evaluation(
        parser, [(target, parse) for _, target, parse in examples], top_k, len(sentences) / seconds
    )


def score_pairs(parser: Parser, records: Sequence[Pair | Reject], top_k: int = 1) -> Evaluation:
    """Score `records` from raw text, as `predict` reads it, without shards. The timing includes preprocessing."""
    if not records:
        raise TreewrightError("there are no pairs to score; name a split or file that holds some")
    pairs = [record for record in records if isinstance(record, Pair)]
    reference_times = list(_infer_reference_times(parser, pairs)) if parser.language.resolves_dates else None
    start_time = time.perf_counter()
    texts, tables = [pair.text for pair in pairs], [pair.table for pair in pairs]
    parses = iter(parser.parse(texts, tables, top_k, reference_time=reference_times))
    examples_per_second = len(pairs) / (time.perf_counter() - start_time)
    examples = []
    for record in records:
        parse = next(parses) if isinstance(record, Pair) else Parse(record.text, error=record.reason)
        try:
            parser.language.read_checked(record.target)
        except ExampleError as error:
            parse = Parse(record.text, error=parse.error or f"the target cannot be read: {error}")
        examples.append((record.target, parse))
    return _build_evaluation(parser, examples, top_k, examples_per_second)


def _infer_reference_times(parser: Parser, pairs: Iterable[Pair]) -> Iterator[datetime | None]:
    """Infer each pair's reference time from its target, since a pair does not record when "tomorrow" was written."""
    for pair in pairs:
        try:
            sentence = tokenize_sentence(pair.text, parser.card.recipe.examples.text)
            yield parser.language.infer_reference_time(parser.language.read_checked(pair.target), sentence)
        except ExampleError:
            yield None


def _build_evaluation(
    parser: Parser, examples: Sequence[tuple[str, Parse]], top_k: int, examples_per_second: float
) -> Evaluation:
    language = parser.language
    example_metrics = [_compute_example_metrics(language, target, parse, top_k) for target, parse in examples]
    metric_names = [
        metric_name for metric_values in example_metrics for metric_name in metric_values
    ] or _list_metric_names(language, examples, top_k)
    default_metrics = dict.fromkeys(["exact_match", *metric_names], False)
    records: list[dict[str, Any]] = [
        {"text": parse.text, "target": target, "output": None}
        | parse.record()
        | (
            language.prediction_record(parse.candidates[0].tree, parse.sentence)
            if parse.sentence and metric_values
            else {}
        )
        | default_metrics
        | metric_values
        | {"in_train": parser.trained_on(parse.text, target)}
        for (target, parse), metric_values in zip(examples, example_metrics, strict=True)
    ]

    scores: dict[str, float] = {"examples": len(records)}
    scores |= {metric_name: fmean(record[metric_name] for record in records) for metric_name in default_metrics}
    scores |= language.corpus_scores([record["target"] for record in records], [record["output"] for record in records])
    unseen = [record for record in records if not record["in_train"]]
    scores["unseen_examples"] = len(unseen)
    if unseen:
        scores["unseen_exact_match"] = fmean(record["exact_match"] for record in unseen)
    scores["failed"] = fmean(record["output"] is None and "confidence" not in record for record in records)
    if parser.calibration:
        scores |= _compute_confidence_metrics(
            records, get_correctness(language, records), parser.beam.min_confidence > 0
        )
    scores["examples_per_second"] = examples_per_second
    return Evaluation(scores, records, [parse for _, parse in examples])


def get_correctness(language: Language, records: Sequence[dict[str, Any]]) -> list[bool]:
    """Return each record's `language.main_measure`, or its exact match if that metric is corpus-level."""
    return [record.get(language.main_measure, record["exact_match"]) for record in records]


def _compute_confidence_metrics(
    records: Sequence[dict[str, Any]], correctness: Sequence[bool], can_abstain: bool
) -> dict[str, float]:
    pairs = [
        (record["confidence"], is_correct)
        for record, is_correct in zip(records, correctness, strict=True)
        if record["output"]
    ]
    if not pairs:
        return {"coverage": 0.0}
    confidences, outcomes = np.array(sorted(pairs, key=lambda pair: -pair[0]), float).T
    bin_errors = np.bincount(
        (confidences * CALIBRATION_BIN_COUNT).astype(int).clip(max=CALIBRATION_BIN_COUNT - 1), confidences - outcomes
    )
    scores = {"calibration_error": float(np.abs(bin_errors).sum() / len(pairs))}
    if can_abstain:
        return scores | {"coverage": len(pairs) / len(records), "answered_accuracy": float(outcomes.mean())}
    counts = {percent: math.ceil(len(records) * percent / 100) for percent in COVERAGE_PERCENTAGES}
    return scores | {
        f"accuracy_at_{percent}": float(outcomes[:count].sum() / count) for percent, count in counts.items()
    }


def _list_metric_names(language: Language, examples: Sequence[tuple[str, Parse]], top_k: int) -> list[str]:
    """Return the metric names when there is no prediction, by judging a target against itself."""
    top_k_names = [f"exact_match_at_{top_k}"] * (top_k > 1)
    for target, parse in examples:
        with suppress(ExampleError):
            gold = language.read_checked(target)
            return [*language.judge(gold, gold, parse.sentence or Sentence(parse.text, (), ())), *top_k_names]
    return top_k_names


def _compute_example_metrics(language: Language, target: str, parse: Parse, top_k: int) -> dict[str, bool]:
    if not parse.candidates or parse.sentence is None:
        return {}
    gold = language.read_checked(target)
    best_metrics, *other_metrics = (
        language.judge(gold, candidate.tree, parse.sentence) for candidate in parse.candidates
    )
    if top_k == 1:
        return best_metrics
    return best_metrics | {
        f"exact_match_at_{top_k}": any(metric_values["exact_match"] for metric_values in [best_metrics, *other_metrics])
    }
