"""Reranking by which source words a program contains."""

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from treewright.models.config import BeamConfig
from treewright.models.data.coverage import compute_copy_log_odds, compute_coverage_penalty
from treewright.models.parser import Parser
from treewright.models.serialization.model_card import ModelError
from treewright.models.vocabulary import Vocabulary
from treewright.preprocessing.transitions.base import Action, ActionKind


@pytest.mark.parametrize(("language", "decoder"), [("lambda", "tree"), ("python", "asdl"), ("sql", "asdl")])
def test_copy_log_odds_match_reference_counts(make_training, language, decoder):
    table, sentence_counts, copy_counts = make_training(language, decoder=decoder)[1].table, Counter(), Counter()
    for row in table.to_pylist():
        sentence_counts.update(set(row["words"]))
        copy_counts.update({step["value"] for step in row[decoder] if step["kind"] in (1, 2)} & set(row["words"]))
    singletons = [word for word in sentence_counts if sentence_counts[word] == 1]
    prior, vocabulary_words = (
        (sum(copy_counts[word] for word in singletons) + 0.5) / (len(singletons) + 1),
        [*sorted(sentence_counts)[::2], "a column's word"],
    )
    probabilities = [
        (copy_counts[word] + prior / 2) / (sentence_counts[word] + 0.5) for word in [None, *vocabulary_words]
    ]
    assert copy_counts
    assert compute_copy_log_odds(table, decoder, vocabulary_words) == pytest.approx(
        [math.log(p / (1 - p)) for p in probabilities], abs=1e-3
    )


def test_coverage_penalty_counts_only_words_that_contradict_log_odds():
    vocabulary = Vocabulary(words=["ci0", "to"], holding_odds=(-1, 4, -6), labels=[], tokens=[], tokens_of_type={})

    def compute_penalty(*tokens):
        actions = [Action(ActionKind.SYMBOL, "to"), *(Action(ActionKind.TOKEN, token) for token in tokens)]
        return compute_coverage_penalty(["please", "to", "ci0", "ci0"], actions, vocabulary)

    assert [
        compute_penalty("ci0", "flight"),
        compute_penalty(),
        compute_penalty("ci0", "please"),
        compute_penalty("to"),
    ] == [0, 4, 1, 10]


def test_coverage_search_top_1_matches_reranked_n_best(make_training):
    training, split = make_training(train={"epochs": 25, "learning_rate": 0.01})
    for epoch in range(1, 26):
        training.train_epoch(epoch)
    training.network.eval()
    sentences = [replace(sentence, words=sentence.words[start:]) for sentence in split.sentences() for start in (0, 1)]
    beam = BeamConfig(width=8, max_actions=60)
    unpenalized = Parser(training.model, beam).parse_sentences(sentences, 8)

    def make_score_key(words):
        return lambda candidate: (
            candidate.score - 2 * compute_coverage_penalty(words, candidate.actions, training.network.vocabulary)
        )

    expected = [max(parse.candidates, key=make_score_key(parse.sentence.words)).output for parse in unpenalized]
    assert expected != [parse.output for parse in unpenalized]
    parser = Parser(training.model, beam.model_copy(update={"coverage": 2}))
    for k in (1, 8):
        assert [parse.output for parse in parser.parse_sentences(sentences, k)] == expected


def test_load_rejects_coverage_for_model_without_counts():
    with pytest.raises(ModelError, match=r"beam\.coverage.*train it again"):
        Parser.load(Path(__file__).with_name("fixtures") / "model-format-2" / "graph2tree", beam={"coverage": 1})
