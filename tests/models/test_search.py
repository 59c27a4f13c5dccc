import numpy as np
import pytest
import torch

from treewright.models.config import BeamConfig
from treewright.models.inference.beam_search import BeamSearch
from treewright.models.inference.decoding import decode_sentences
from treewright.models.parser import Parser
from treewright.preprocessing.sentences import Table
from treewright.preprocessing.trees import check_tree
from treewright.utils.errors import TreewrightError

DECODERS = pytest.mark.parametrize("decoder", ["asdl", "tree", "sequence"])


def load_with_beam(directory, **beam):
    return Parser.load(directory, beam=beam)


@DECODERS
def test_search_reports_error_at_max_actions(make_parser, decoder):
    _, directory, split = make_parser(encoder="lstm", decoder=decoder)
    (parse,) = load_with_beam(directory, max_actions=1).parse([split.sentences()[0].text])
    assert parse.output is None
    assert "within 1 actions" in parse.record()["error"]


@DECODERS
def test_search_handles_beam_wider_than_legal_actions(make_parser, decoder):
    parser, directory, split = make_parser(encoder="lstm", decoder=decoder)
    text = split.sentences()[0].text
    assert parser.network.automaton.size < 200
    (parse,) = load_with_beam(directory, width=200).parse([text], k=200)
    assert parse.output == parser.parse([text])[0].output
    scores = [candidate.score for candidate in parse.candidates]
    assert len(scores) > 1
    assert scores == sorted(scores, reverse=True)
    assert np.exp(scores).sum() <= 1 + 1e-4
    assert len({candidate.output for candidate in parse.candidates}) == len(scores)


@pytest.mark.parametrize("language", ["lambda", "python"])
def test_search_returns_well_formed_program_for_unknown_words(make_parser, language):
    parser, _, _ = make_parser(language, **({"encoder": "lstm", "decoder": "asdl"} if language == "lambda" else {}))
    for parse in parser.parse(["zork ) ( $0 lambda", "class while 007", "\u6771\u4eac"], k=5):
        assert parse.candidates
        for candidate in parse.candidates:
            check_tree(candidate.tree, parser.language.grammar)
            assert parser.language.read(candidate.output) == candidate.tree


def test_parser_isolates_invalid_sentence(make_parser):
    parser, _, split = make_parser(encoder="lstm", decoder="asdl")
    text = split.sentences()[0].text
    parses = parser.parse(["", text, "word " * 600])
    assert [parse.error is None for parse in parses] == [False, True, False]
    assert parses[1].output == split.table["target"][0].as_py()
    assert parser.parse([]) == []
    with pytest.raises(TreewrightError, match="list of sentences"):
        parser.parse(text)


def test_parser_answers_repeated_question_per_table(make_parser):
    parser, _, split = make_parser("sql")
    text, make_table = split.sentences()[0].text, split.sentences()[0].table
    other_table = Table(make_table.name, make_table.columns, make_table.types, (("Red Kites", "Quito", 1),))
    parses = parser.parse([text] * 3, [make_table, other_table, make_table])
    assert [parse.candidates[0].answer for parse in parses] == [["Oslo"], ["Quito"], ["Oslo"]]


def test_pruning_prefers_nonempty_answer_and_falls_back_to_best(make_parser):
    parser, directory, split = make_parser("sql")
    sentence, pruning = split.sentences()[0], load_with_beam(directory, prune=True, width=20)
    best, *others = parser.parse([sentence.text], [sentence.table], k=20)[0].candidates
    assert best.answer == ["Oslo"]

    def make_table(*rows):
        return Table(sentence.table.name, sentence.table.columns, sentence.table.types, rows)

    (all_pruned,) = pruning.parse([sentence.text], [make_table()])
    assert (all_pruned.output, all_pruned.candidates[0].answer) == (best.output, [])
    (fallback,) = pruning.parse([sentence.text], [make_table(("Red", "Red", 1), ("Kites", "Red Kites", 2))])
    assert fallback.candidates[0].answer
    assert fallback.output in [other.output for other in others]
    assert "--table" in parser.parse([sentence.text])[0].error


@pytest.mark.parametrize("seed", range(3))
def test_greedy_shortcut_never_scores_below_full_beam(make_training, seed):
    """On a half-trained model, where greedy search is often wrong."""
    training, split = make_training(train={"epochs": 12 + 4 * seed})
    for epoch in range(1, training.config.epochs + 1):
        training.train_epoch(epoch)
    network, sentences = training.network.eval(), split.sentences()
    with torch.inference_mode():
        full = BeamSearch(network, sentences).run(np.arange(10), 5, 60, 5)
    shortcut, greedy = (
        decode_sentences(network, sentences, BeamConfig(width=width, max_actions=60)) for width in (5, 1)
    )
    assert any(one.score is None or one.score < five.score for one, five in zip(greedy, shortcut, strict=True))
    for parse, result in zip(shortcut, full, strict=True):
        assert parse.score >= result.hypotheses[0].score - 1e-4


def test_length_penalty_ranks_by_mean_score_per_action(make_parser):
    _, directory, split = make_parser("python")
    for parse in load_with_beam(directory, length_penalty=1).parse_sentences(split.sentences(), k=5):
        means = [candidate.score / len(candidate.actions) for candidate in parse.candidates]
        assert means == sorted(means, reverse=True)


def test_attention_has_one_row_per_action_normalized_per_node_type(make_parser):
    parser, _, split = make_parser(encoder="graph", decoder="tree")
    for parse in parser.parse_sentences(split.sentences(), k=2, with_attention=True):
        words = len(parse.sentence.words)
        for candidate in parse.candidates:
            weights = np.array(candidate.attention)
            assert weights.shape == (len(candidate.actions), words + len(parse.sentence.graph.labels))
            assert weights[:, :words].sum(1) == pytest.approx(1, abs=1e-4)
            assert weights[:, words:].sum(1) == pytest.approx(1, abs=1e-4)
