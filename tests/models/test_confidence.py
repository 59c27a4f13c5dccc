"""Calibration, abstention, and their scores."""

import math
from dataclasses import replace

import numpy as np
import pytest

from treewright.models.config import Recipe
from treewright.models.evaluation import _compute_confidence_metrics, score_split
from treewright.models.inference.calibration import (
    add_confidence,
    extract_confidence_features,
    find_uncalibrated_keys,
    fit_calibration,
)
from treewright.models.inference.results import Candidate, Parse
from treewright.models.parser import Parser
from treewright.models.serialization.model_card import Calibration, ModelError
from treewright.models.training.trainer import Trainer
from treewright.models.vocabulary import Vocabulary
from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.transitions.base import Action, ActionKind
from treewright.utils.errors import TreewrightError

VOCABULARY = Vocabulary(words=["find", "books"], labels=[], tokens=[], tokens_of_type={})


def make_parse(probability, text="find books", copied=()):
    actions = [Action(ActionKind.WORD, word) for word in copied] + [Action(ActionKind.SYMBOL, "x")] * (16 - len(copied))
    return Parse(
        text, (Candidate("x", None, actions, math.log(probability)),), None, Sentence(text, tuple(text.split()), ())
    )


@pytest.mark.parametrize(
    ("text", "copied", "unknown"),
    [("find books", [], 0), ("find zib zob books", [], 0.5), ("find zib", ["zib"], 0), ("zib", ["zib"], 1)],
)
def test_confidence_features_match_expected_values(text, copied, unknown):
    assert extract_confidence_features(make_parse(0.75, text, copied), VOCABULARY) == pytest.approx(
        [1, math.log(3), 0, unknown]
    )


@pytest.mark.parametrize("power", [0.25, 1, 4])
def test_calibrate_recovers_true_probabilities(power):
    """The network outputs probability**power, so it is overconfident, calibrated or underconfident."""
    random = np.random.default_rng(0)
    probabilities = random.uniform(0.05, 0.99, 3000)
    parses = [make_parse(probability**power) for probability in probabilities]
    out_of_domain = [make_parse(probability**power, "zib zob books") for probability in probabilities[:300]]
    calibration = fit_calibration(parses, (random.random(3000) < probabilities).tolist(), out_of_domain, VOCABULARY)
    confidences = np.array([add_confidence(parse, calibration, VOCABULARY, 0).confidence for parse in parses])
    assert np.abs(confidences - probabilities).mean() < 0.05  # without calibration, the error is 0.3 for power != 1
    assert max(add_confidence(parse, calibration, VOCABULARY, 0).confidence for parse in out_of_domain) < 0.2


@pytest.mark.parametrize("right", [True, False])
def test_calibrate_avoids_extreme_confidence_on_small_dev_set(right):
    calibration = fit_calibration([make_parse(0.9)] * 3, [right] * 3, [], VOCABULARY)
    assert 0.01 < add_confidence(make_parse(0.9), calibration, VOCABULARY, 0).confidence < 0.99
    assert fit_calibration([Parse("failed", error="no program")], [False], [], VOCABULARY) is None


def test_confidence_saturates_for_extreme_scores():
    calibration = Calibration(on_topic=(0, 9, 0, 0), right=(0, 9, 0, 0), examples=1)
    certain = make_parse(1.0)
    improbable = replace(certain, candidates=(replace(certain.candidates[0], score=-1e4),))
    assert [add_confidence(parse, calibration, VOCABULARY, 0).confidence for parse in (certain, improbable)] == [1, 0]


def test_confidence_scores_report_calibration_error_and_coverage():
    confidences, is_correct = [0.95, 0.95, 0.65, 0.25, None], [True, False, True, False, False]
    records = [{"output": confidence and "x", "confidence": confidence} for confidence in confidences]
    error = (abs(1.9 - 1) + 0.35 + 0.25) / 4
    assert _compute_confidence_metrics(records, is_correct, False) == pytest.approx(
        {"calibration_error": error, "accuracy_at_50": 2 / 3, "accuracy_at_80": 2 / 4, "accuracy_at_90": 2 / 5}
    )
    assert _compute_confidence_metrics(records, is_correct, True) == pytest.approx(
        {"calibration_error": error, "coverage": 4 / 5, "answered_accuracy": 2 / 4}
    )


@pytest.mark.parametrize(("language", "model"), [("lambda", {"encoder": "graph"}), ("sql", {})], ids=str)
def test_calibrated_parser_abstains_only_on_out_of_domain_input(make_training, tmp_path, language, model):
    training, split = make_training(language, {"kind": "words"}, {"evaluate_every": 60}, dev=True, **model)
    training.run(tmp_path)
    parser, table = Parser.load(tmp_path, beam={"min_confidence": 0.5}), split.sentences()[0].table
    scores = score_split(parser, split).scores
    assert (scores["exact_match"], scores["coverage"], scores["failed"]) == (1, 1, 0)
    (abstention,) = parser.parse(["turnips"], [table], k=3)
    assert abstention.abstained
    assert abstention.record().keys() == {"text", "error", "confidence"}
    assert "beam.min_confidence" in abstention.error
    (answered,) = Parser.load(tmp_path).parse([abstention.text], [table])
    assert answered.output
    assert answered.record()["confidence"] == pytest.approx(abstention.confidence, abs=1e-4)

    scores = score_split(Parser.load(tmp_path, beam={"min_confidence": 1}), split).scores
    assert (scores["exact_match"], scores["coverage"], scores["failed"]) == (0, 0, 0)


def test_min_confidence_requires_dev_set(make_training, tmp_path):
    training, split = make_training(train={"epochs": 1})
    training.run(tmp_path)
    assert "confidence" not in Parser.load(tmp_path).parse_sentences(split.sentences())[0].record()
    with pytest.raises(ModelError, match=r"corpus\.holdout"):
        Parser.load(tmp_path, beam={"min_confidence": 0.5})
    recipe = training.recipe.model_copy(update={"beam": training.recipe.beam.model_copy(update={"min_confidence": 1})})
    with pytest.raises(TreewrightError, match=r"corpus\.holdout"):
        Trainer(recipe, split, None)
    assert (
        Trainer(recipe, split, split).run(tmp_path).dev_scores.get("coverage") is None
    )  # checkpoint selection scores all pairs, without abstention


def test_parser_withholds_confidence_for_uncalibrated_search(make_training, tmp_path):
    training, split = make_training("sql", train={"epochs": 20, "evaluate_every": 20}, dev=True)
    training.run(tmp_path)
    for beam in ({"prune": True}, {"coverage": 1}, {"length_penalty": 0.5}):
        evaluation = score_split(Parser.load(tmp_path, beam=beam), split)
        assert {parse.confidence for parse in evaluation.parses if parse.output} == {None}
        assert "calibration_error" not in evaluation.scores
        with pytest.raises(ModelError, match=rf"not calibrated for beam\.{next(iter(beam))}="):
            Parser.load(tmp_path, beam=beam | {"min_confidence": 0.5})
    assert (
        "calibration_error" in score_split(Parser.load(tmp_path, beam={"width": 2, "reconstruction": 0}), split).scores
    )


@pytest.mark.parametrize(("key", "value"), [("reconstruction", 0), ("width", 1)])
def test_find_uncalibrated_keys_detects_changed_reranking(key, value):
    recipe = Recipe(examples={"language": {"name": "lambda"}}, model={"reconstructor": True})
    assert find_uncalibrated_keys(recipe.beam, recipe) == []
    (description,) = find_uncalibrated_keys(recipe.beam.model_copy(update={key: value}), recipe)
    assert description.startswith(f"beam.{key}={value}")
