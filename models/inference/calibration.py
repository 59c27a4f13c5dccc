"""Confidence calibration: two logistic regressions on a few features, fitted on dev pairs.

One separates dev sentences from synthetic out-of-domain ones, since no corpus contains off-topic sentences. The other
is fitted so that the product of the two is the probability that the best program is correct.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random

import torch
from torch import Tensor

from treewright.models.config import BeamConfig, Recipe
from treewright.models.inference.results import Parse
from treewright.models.serialization.model_card import Calibration
from treewright.models.vocabulary import UNKNOWN, Vocabulary
from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.transitions.base import ActionKind

MAX_OUT_OF_DOMAIN_SAMPLES = 300
OUT_OF_DOMAIN_FRACTION = 0.2  # assumed fraction of inputs at inference time
# Prior means, which dominate with few dev pairs: the network's own probability, and weights from larger dev sets.
_PRIOR_CORRECT, _PRIOR_IN_DOMAIN = (0.0, 1.0, 0.0, 0.0), (2.0, 0.5, 0.0, -10.0)
_PRIOR_STD = (3.0, 0.5, 1.0, 5.0)


def extract_confidence_features(parse: Parse, vocabulary: Vocabulary) -> list[float]:
    """Return [1, log-odds and log length of the best program, fraction of unknown words excluding copied ones]."""
    assert parse.sentence is not None
    best, words = parse.candidates[0], parse.sentence.words
    copied = {action.value for action in best.actions if action.kind in (ActionKind.TOKEN, ActionKind.WORD)}
    copied.update(word for name in parse.sentence.column_words for word in name)
    word_ids = map(vocabulary.get_word_id, words)
    in_vocabulary = [
        word_id != UNKNOWN
        for word, word_id in zip(words, word_ids, strict=True)
        if word_id != UNKNOWN or word not in copied
    ]
    unknown_fraction = 1 - sum(in_vocabulary) / max(1, len(in_vocabulary))
    score = min(best.score, -1e-5)
    return [1.0, score - math.log(-math.expm1(score)), math.log(len(best.actions) / 16), unknown_fraction]


def add_confidence(parse: Parse, calibration: Calibration, vocabulary: Vocabulary, min_confidence: float) -> Parse:
    """Return `parse` with its confidence, or an abstention if that is below `min_confidence`."""
    if not parse.candidates:
        return parse
    features, confidence = extract_confidence_features(parse, vocabulary), 1.0
    for weights in (calibration.on_topic, calibration.right):
        confidence *= (1 + math.tanh(sum(map(math.prod, zip(weights, features, strict=True))) / 2)) / 2
    if confidence >= min_confidence:
        return Parse(parse.text, parse.candidates, None, parse.sentence, confidence)
    error = (
        f"abstained: the best program's confidence is {confidence:.3g}, below beam.min_confidence ({min_confidence:g})"
    )
    return Parse(parse.text, (), error, parse.sentence, confidence)


def find_uncalibrated_keys(beam: BeamConfig, recipe: Recipe) -> list[str]:
    """Describe each key by which `beam` ranks programs differently from `recipe.beam`, the calibrated search."""
    keys = ["prune", "coverage", "length_penalty", *["reconstruction"] * recipe.model.reconstructor]
    if any(getattr(recipe.beam, key) for key in keys):
        keys.append("width")  # it sets the number of programs that those keys rerank
    actual, calibrated = beam.model_dump(), recipe.beam.model_dump()
    return [
        f"beam.{key}={actual[key]} (trained with {calibrated[key]})".lower()
        for key in keys
        if actual[key] != calibrated[key]
    ]


def generate_out_of_domain_sentences(sentences: Sequence[Sentence]) -> list[Sentence]:
    """Generate synthetic off-topic sentences: mostly unknown words, mixed with random words of `sentences`."""
    rng, generated = Random(0), []
    corpus_words = [word for sentence in sentences for word in sentence.words if word not in sentence.markers] or ["?"]
    for template in rng.choices(sentences, k=min(MAX_OUT_OF_DOMAIN_SAMPLES, 5 * len(sentences))):
        unknown_fraction = rng.uniform(0.3, 1)
        words = [
            _generate_pseudoword(rng) if rng.random() < unknown_fraction else rng.choice(corpus_words)
            for _ in template.words
        ]
        generated.append(
            replace(
                Sentence.from_words(words),
                table=template.table,
                column_words=template.column_words,
                graph=template.graph,
            )
        )
    return generated


def fit_calibration(
    parses: Sequence[Parse], correctness: Sequence[bool], out_of_domain_parses: Sequence[Parse], vocabulary: Vocabulary
) -> Calibration | None:
    """Fit both regressions. `correctness` is aligned with `parses`. Return None if no dev sentence has a program."""
    in_domain, out_of_domain = (
        torch.tensor(
            [extract_confidence_features(parse, vocabulary) for parse in parse_group if parse.candidates],
            dtype=torch.float64,
        ).view(-1, 4)
        for parse_group in (parses, out_of_domain_parses)
    )
    if not len(in_domain):
        return None
    labels = torch.tensor(
        [is_correct for parse, is_correct in zip(parses, correctness, strict=True) if parse.candidates]
    )
    class_weight = (
        len(in_domain) / max(1, len(out_of_domain_parses)) * OUT_OF_DOMAIN_FRACTION / (1 - OUT_OF_DOMAIN_FRACTION)
    )
    log_sigmoid = torch.nn.functional.logsigmoid
    in_domain_weights = _fit_map_weights(
        lambda weights: (
            log_sigmoid(in_domain @ weights).sum() + class_weight * log_sigmoid(-out_of_domain @ weights).sum()
        ),
        _PRIOR_IN_DOMAIN,
    )

    def compute_log_likelihood(weights: Tensor) -> Tensor:
        log_probabilities = (log_sigmoid(in_domain @ in_domain_weights) + log_sigmoid(in_domain @ weights)).clamp(
            max=-1e-12
        )
        return torch.where(labels, log_probabilities, torch.log(-torch.expm1(log_probabilities))).sum()

    correctness_weights = _fit_map_weights(compute_log_likelihood, _PRIOR_CORRECT)
    return Calibration(on_topic=in_domain_weights.tolist(), right=correctness_weights.tolist(), examples=len(in_domain))


def _generate_pseudoword(rng: Random) -> str:
    return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(3))


def _fit_map_weights(log_likelihood: Callable[[Tensor], Tensor], prior: Sequence[float]) -> Tensor:
    """Return the maximum a posteriori weights, under a normal prior with mean `prior`."""
    mean, std = torch.tensor([prior, _PRIOR_STD], dtype=torch.float64)
    weights: Tensor = mean.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([weights], max_iter=200, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        loss: Tensor = ((weights - mean) / std).square().sum() / 2 - log_likelihood(weights)
        torch.autograd.backward(loss)
        return loss.detach()

    optimizer.step(compute_loss)  # type: ignore[no-untyped-call]
    return weights.detach()
