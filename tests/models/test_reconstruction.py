"""Reranking by the likelihood of reconstructing the sentence from the program."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from treewright.models.config import BeamConfig
from treewright.models.data.reconstruction import SentenceProgramPair
from treewright.models.evaluation import score_split
from treewright.models.inference import decoding, reranking
from treewright.models.inference.reading_selection import choose_reading
from treewright.models.inference.reranking import compute_log_likelihoods
from treewright.models.parser import Parser
from treewright.preprocessing.config import TextConfig
from treewright.preprocessing.lexicon.readings import Lexicon, Reading, WordNormalizer
from treewright.preprocessing.transitions.base import ActionKind


def to_parsed_rows(split, decoder="asdl"):
    return [
        SentenceProgramPair(
            row["words"], row["column_words"], [(s["kind"], s["value"], s["position"]) for s in row[decoder]]
        )
        for row in split.table.to_pylist()
    ]


@pytest.fixture(scope="module")
def unsure(make_training):
    """An undertrained parser, so that many candidates have similar scores."""
    training, split = make_training(reconstructor=True, train={"epochs": 25, "learning_rate": 0.01})
    for epoch in range(1, 26):
        training.train_epoch(epoch)
    training.network.eval()
    return training.model, split.sentences()


@pytest.mark.parametrize(("language", "decoder"), [("lambda", "tree"), ("python", "asdl"), ("sql", "asdl")])
@torch.no_grad()
def test_saved_reconstructor_ranks_gold_program_first(make_training, tmp_path, language, decoder):
    schedule = {"epochs": 70, "learning_rate": 0.02}
    training, split = make_training(language, decoder=decoder, reconstructor=True, train=schedule)
    with torch.enable_grad():
        training.run(tmp_path / "model")
    parser, rows = Parser.load(tmp_path / "model"), to_parsed_rows(split, decoder)
    combinations = [
        sentence._replace(column_words=other.column_words, actions=other.actions) for sentence in rows for other in rows
    ]
    grid = np.reshape(compute_log_likelihoods(parser.network.reconstructor, combinations), (len(rows), -1))
    assert np.mean(grid.diagonal() >= grid.max(1) - 1e-4) >= 0.8
    assert score_split(parser, split).scores["exact_match"] == 1


@torch.no_grad()
def test_log_likelihoods_are_independent_of_batch(unsure, make_training, monkeypatch):
    reconstructor, rows = unsure[0].network.reconstructor, to_parsed_rows(make_training()[1])
    rows.append(SentenceProgramPair(["never", "seen"], [], [(ActionKind.SYMBOL, "<reduce>", -1)]))
    individual = [compute_log_likelihoods(reconstructor, [row])[0] for row in rows]
    assert max(individual) < 0
    assert compute_log_likelihoods(reconstructor, rows) == pytest.approx(individual, abs=1e-3)
    monkeypatch.setattr(reranking, "_MAX_TOKENS_PER_BATCH", 30)
    assert compute_log_likelihoods(reconstructor, rows) == pytest.approx(individual, abs=1e-3)


@pytest.mark.parametrize("penalty", [0, 1.5])
@torch.no_grad()
def test_reranking_maximizes_combined_score_within_margin(unsure, penalty):
    model, sentences = unsure
    sentences = [replace(sentence, words=sentence.words[start:]) for sentence in sentences for start in (0, 1)]
    beam = BeamConfig(width=8, max_actions=60, reconstruction=2, length_penalty=penalty)
    baseline = Parser(model, beam.model_copy(update={"reconstruction": 0})).parse_sentences(sentences, 8)
    expected = []
    for parse in baseline:
        words = parse.sentence.words
        within_margin = [
            candidate
            for candidate in parse.candidates
            if penalty or candidate.score > parse.score - decoding.RERANK_MARGIN
        ]
        likelihoods = compute_log_likelihoods(
            model.network.reconstructor,
            [SentenceProgramPair(words, (), candidate.actions) for candidate in within_margin],
        )
        sums = [
            candidate.score / len(candidate.actions) ** penalty + 2 * likelihood / (len(words) + 1) ** penalty
            for candidate, likelihood in zip(within_margin, likelihoods, strict=True)
        ]
        expected.append(within_margin[np.argmax(sums)].output)
    assert expected != [parse.output for parse in baseline]
    for k in (1, 8):
        assert [parse.output for parse in Parser(model, beam).parse_sentences(sentences, k)] == expected
    assert [Parser(model, beam).parse_sentences([sentence])[0].output for sentence in sentences] == expected


def test_greedy_search_is_not_reranked(unsure):
    model, sentences = unsure
    outputs = [
        [
            parse.output
            for parse in Parser(model, BeamConfig(width=1, reconstruction=weight)).parse_sentences(sentences, 3)
        ]
        for weight in (0, 9)
    ]
    assert outputs[0] == outputs[1]


def test_reconstructor_trains_on_augmented_pairs(make_training):
    training, _ = make_training("python", reconstructor=True, members=2, train={"recombine": 0.5})
    assert (training.reverse.targets.steps.lengths == training.dataset.sources.words.lengths + 1).all()
    assert all(member.reconstructor is None for member in training.network.members[1:])


def test_reranking_handles_lone_surrogate(unsure):
    parses = Parser(unsure[0], BeamConfig(length_penalty=1, max_actions=60)).parse(["caf\udce9 books", "books"])
    assert all(parse.output for parse in parses)


def test_choose_reading_uses_best_score_before_reranking(unsure):
    model, sentences = unsure
    sentences = [replace(sentence, words=sentence.words[start:]) for sentence in sentences for start in (0, 1)]
    baseline, reranked = (
        Parser(model, BeamConfig(max_actions=60, coverage=1, reconstruction=weight)).parse_sentences(sentences)
        for weight in (0, 5)
    )
    before, after = next(pair for pair in zip(baseline, reranked, strict=True) if pair[1].score < pair[0].score - 0.01)
    (first,) = before.candidates
    normalizer = WordNormalizer(TextConfig(), [], Lexicon())
    for score_delta, winner in [(-1e-3, after.output), (1e-3, "rival")]:
        competitor = replace(before, candidates=(replace(first, output="rival", score=first.score + score_delta),))
        decoded = [(Reading(parse.sentence, 0), parse) for parse in (competitor, after)]
        assert choose_reading(decoded, normalizer, 1, False, lambda *_: None).output == winner
