"""Ensembles: several networks in one model, decoded by one beam search."""

import numpy as np
import pyarrow as pa
import pytest
import torch

import treewright
from treewright.models.data.dataset import Dataset
from treewright.models.evaluation import score_split
from treewright.models.inference.beam_search import BeamSearch
from treewright.models.parser import Parser
from treewright.preprocessing.schema import SCHEMA
from treewright.utils.errors import TreewrightError

MIXED = [{}, {"encoder": "graph", "parent_feeding": False, "decoder_size": 20}]


@pytest.mark.parametrize(
    ("language", "model"),
    [("lambda", {"copying": False}), ("lambda", {"decoder": "tree"}), ("python", {}), ("sql", {})],
    ids=str,
)
def test_ensemble_averages_member_probabilities(make_training, tmp_path, language, model):
    training, split = make_training(language, {"kind": "words"}, {"epochs": 25}, members=MIXED, **model)
    training.run(tmp_path)
    network, sentences = Parser.load(tmp_path).network, split.sentences()
    with torch.inference_mode():
        search_results = BeamSearch(network, sentences).run(np.arange(len(sentences)), 3, 60, 3)
    assert sum(len(result.hypotheses) for result in search_results) > len(sentences)
    for row, sentence, result in zip(split.table.to_pylist(), sentences, search_results, strict=True):
        for actions, beam_score, _ in result.hypotheses:
            positioned_actions = [
                a._replace(position=sentence.words.index(a.value)) if a.kind == 1 and a.value in sentence.words else a
                for a in actions
            ]
            steps = [step._asdict() for step in network.automaton.system.trace(positioned_actions)]
            table = pa.Table.from_pylist([row | {network.config.decoder: steps}], SCHEMA)
            batch = Dataset(table, network.vocabulary, network.automaton, network.config).batch(np.array([0]), 1.0)
            with torch.inference_mode():
                losses = torch.stack([m.decoder(m.encode(batch.sources), batch.targets) for m in network.members])
            assert not torch.allclose(*losses)
            assert float(losses.neg().exp().mean(0).log().sum()) == pytest.approx(beam_score, abs=5e-3)


@pytest.mark.parametrize("first", [{}, {"encoder": "graph", "attention": "none"}], ids=str)
def test_ensemble_attention_covers_words_and_syntax_nodes(make_training, first):
    members = [first, {"encoder": "graph"}]
    training, split = make_training(graph={"kind": "constituency"}, members=members)
    for epoch in range(1, 21):
        training.train_epoch(epoch)
    training.network.eval()
    parses = Parser(training.model).parse_sentences(split.sentences(), with_attention=True)
    parse = next(result for result in parses if result.candidates)
    best, sentence = parse.candidates[0], parse.sentence
    assert np.shape(best.attention) == (len(best.actions), len(sentence.words) + len(sentence.graph.labels))


def test_ensemble_member_fits_training_pairs_independently(make_parser):
    _, directory, split = make_parser(members=2)
    parser = Parser.load(directory)
    assert len(parser.network.members) == 2
    assert score_split(parser, split).scores["exact_match"] == 1
    parser.network = parser.network.members[1]
    assert score_split(parser, split).scores["exact_match"] == 1


def test_recipe_includes_graph_if_any_member_uses_graph_encoder():
    assert treewright.load_config("demo/tranx", ["model.members=[{}, {encoder: graph}]"]).recipe.examples.graph
    assert not treewright.load_config("demo/tranx", ["model.members=3"]).recipe.examples.graph


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ("0", "1 to 32"),
        ("[]", "1 to 32"),
        ("true", "members"),
        ("[{}, {decoder: tree}]", "all share 'decoder'"),
        ("[{encoder: 'theirs.py:Code'}]", "lstm or graph"),  # it would be imported without --plugins
        ("[{pretrained: maker/name}]", "`pretrained` to null"),
        ("[{}, {dropout: 2}]", "member 2.*dropout"),
        ("[{drpout: 0.1}]", "member 1.*drpout"),
    ],
)
def test_load_config_rejects_invalid_members(members, cause):
    with pytest.raises(TreewrightError, match=cause):
        treewright.load_config("demo/tranx", [f"model.members={members}"])
