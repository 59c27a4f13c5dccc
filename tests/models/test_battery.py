"""Invariants of every encoder and decoder combination."""

import itertools
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch

from treewright.models.config import BeamConfig
from treewright.models.data.dataset import Dataset
from treewright.models.decoder.unroll import unroll_decoder
from treewright.models.evaluation import score_split
from treewright.models.inference.beam_search import BeamSearch
from treewright.models.inference.decoder_state import DecoderStepper
from treewright.models.inference.decoding import decode_sentences
from treewright.models.inference.replay import single_sentence
from treewright.models.parser import Parser
from treewright.models.tensors.devices import map_tensors
from treewright.preprocessing.schema import SCHEMA

PAIRS = [
    ("lambda", {"encoder": encoder, "decoder": decoder})
    for encoder, decoder in itertools.product(["lstm", "graph"], ["asdl", "tree", "sequence"])
]
TRAINED = [*PAIRS, ("sql", {}), ("sql", {"encoder": "graph"}), ("python", {}), ("lambda", {"copying": False})]
TRAINED += [("sql", {"column_matches": True})]
ABLATIONS = [
    {"parent_feeding": False},
    {"input_feeding": False},
    {"attention": "none"},
    {"attention": "none", "decoder": "tree"},
    {"encoder": "graph", "attention": "uniform"},
    {"encoder": "graph", "aggregator": "max"},
    {"encoder": "graph", "aggregator": "lstm"},
    {"encoder": "graph", "bilstm": False, "residual": False},
    {"encoder": "graph", "graph": {"kind": "words"}},
    {"encoder": "graph", "graph": {"kind": "both", "word_order": False}},
    {"encoder": "graph", "graph": {"cut": 4}},  # leaves some sentences with no syntax node
]
UNTRAINED = [*TRAINED, *(("lambda", ablation) for ablation in ABLATIONS)]


def parametrize_models(cases):
    return pytest.mark.parametrize(("language", "model"), cases, ids=str)


@parametrize_models(TRAINED)
def test_model_overfits_and_reloads_with_equal_output(make_parser, language, model):
    parser, directory, split = make_parser(language, **model)
    evaluation = score_split(parser, split)
    assert evaluation.scores["exact_match"] == 1
    sentences = split.sentences()
    reloaded = Parser.load(directory).parse(
        [sentence.text for sentence in sentences], [sentence.table for sentence in sentences]
    )
    assert [(parse.output, parse.score) for parse in reloaded] == [
        (r["output"], r["score"]) for r in evaluation.records
    ]


@parametrize_models(TRAINED)
def test_parser_batch_matches_single_sentences(make_parser, language, model):
    parser, _, split = make_parser(language, **model)
    for batched in parser.parse_sentences(split.sentences(), k=3):
        (individual,) = parser.parse_sentences([batched.sentence], k=3)
        assert [candidate.output for candidate in individual.candidates] == [
            candidate.output for candidate in batched.candidates
        ]
        assert [c.score for c in individual.candidates] == pytest.approx(
            [c.score for c in batched.candidates], abs=1e-3
        )


@parametrize_models([*UNTRAINED, ("lambda", {"members": [{}, {"parent_feeding": False, "decoder_size": 20}]})])
def test_replay_is_bit_identical_for_inputs_of_same_shape(make_training, monkeypatch, language, model):
    training, split = make_training(language, train={"epochs": 12}, **model)
    for epoch in range(1, 13):
        training.train_epoch(epoch)
    network, originals = training.network.eval(), split.sentences()
    sentences = [*originals, *map(reverse_sentence, originals)]

    def decode_individually():
        with torch.inference_mode():
            results = []
            for sentence in sentences:
                with single_sentence.acquire_recordings(network, [sentence]) as recordings:
                    search = BeamSearch(network, [sentence], recordings=recordings)
                    results += [search.run([0], width, 25, width) for width in (1, 2)]
            return results

    with monkeypatch.context() as patch:
        patch.setattr(single_sentence, "MOST_ITEMS", -1)
        eager_results = decode_individually()
    assert decode_individually() == eager_results
    monkeypatch.setattr(
        "treewright.models.inference.decoder_state.DecoderStepper._advance", forbid_in_replay(DecoderStepper._advance)
    )
    assert decode_individually() == eager_results


def reverse_sentence(sentence):
    """Return a different sentence with the same number of words, nodes and edges."""
    graph = sentence.graph and replace(
        sentence.graph, labels=sentence.graph.labels[::-1], edges=tuple(edge[::-1] for edge in sentence.graph.edges)
    )
    return replace(sentence, words=sentence.words[::-1], graph=graph)


def forbid_in_replay(advance):
    def checked(stepper, *arguments):
        assert type(stepper) is DecoderStepper, "a recorded step ran its Python again"
        return advance(stepper, *arguments)

    return checked


def compute_teacher_forced_scores(network, split, row, actions):
    """Return each step's log-probability under teacher forcing."""
    steps = [step._asdict() for step in network.automaton.system.trace(actions)]
    table = pa.Table.from_pylist([split.table.slice(row, 1).to_pylist()[0] | {network.config.decoder: steps}], SCHEMA)
    batch = Dataset(table, network.vocabulary, network.automaton, network.config).batch(np.array([0]), 1.0)
    return -network.decoder(network.encode(batch.sources), batch.targets)[batch.targets.seating.packed_index]


@parametrize_models(TRAINED)
@torch.inference_mode()
def test_beam_score_equals_teacher_forced_score(make_parser, language, model):
    parser, _, split = make_parser(language, **model)
    system, sentences = parser.network.automaton.system, split.sentences()[:3]
    search_results = BeamSearch(parser.network, sentences).run(np.arange(3), 4, 60, 4)
    assert sum(len(result.hypotheses) for result in search_results) > 3
    for row, (sentence, result) in enumerate(zip(sentences, search_results, strict=True)):
        for actions, beam_score, _ in result.hypotheses:
            positioned_actions = [
                a._replace(position=sentence.words.index(a.value)) if a.kind == 1 and a.value in sentence.words else a
                for a in actions
            ]
            assert system.trace(positioned_actions)
            assert float(
                compute_teacher_forced_scores(parser.network, split, row, positioned_actions).sum()
            ) == pytest.approx(beam_score, abs=2e-3)


@parametrize_models(PAIRS)
@torch.inference_mode()
def test_beam_width_1_equals_greedy(make_parser, language, model):
    """At each step, no other action that training can score is more likely than the one taken."""
    parser, _, split = make_parser(language, **model)
    network = parser.network
    dataset = Dataset(split.table, network.vocabulary, network.automaton, network.config)
    parses = decode_sentences(network, split.sentences(), BeamConfig(width=1))
    for row, parse in enumerate(parses):
        batch = dataset.batch(np.array([row]), 1.0)
        probabilities = (-network.decoder(network.encode(batch.sources), batch.targets)).exp()
        assert probabilities.min() > 0.5  # so the oracle's path is the greedy one
        oracle = split.table[network.config.decoder][row].as_py()
        assert [action.value for action in parse.candidates[0].actions] == [step["value"] for step in oracle]


def compute_gradients(network, batch):
    network.zero_grad()
    torch.manual_seed(0)
    loss = network(*batch, 0.1)
    loss.backward()
    return {"loss": loss.detach()} | {name: weight.grad for name, weight in network.named_parameters()}


def to_double(batch):
    return map_tensors(batch, lambda tensor: tensor.double() if tensor.is_floating_point() else tensor)


@parametrize_models(UNTRAINED)
def test_backward_matches_autograd_for_every_parameter(make_training, language, model):
    training, _ = make_training(language, dropout=0.3, **model)
    network, batch = training.network.double(), to_double(training.dataset.batch(np.arange(6), 1.0))
    custom_gradients = compute_gradients(network, batch)
    assert [name for name, gradient in custom_gradients.items() if gradient is None or not gradient.any()] == []
    network.decoder.unroll = unroll_decoder
    torch.testing.assert_close(custom_gradients, compute_gradients(network, batch))


@parametrize_models(UNTRAINED)
def test_padding_changes_neither_loss_nor_gradient(make_training, language, model):
    training, _ = make_training(language, **model)
    network, dataset, items = training.network.double(), training.dataset, np.arange(6)
    batched = compute_gradients(network, to_double(dataset.batch(items, 1.0)))
    torch.testing.assert_close(compute_gradients(network, to_double(dataset.batch(items, 1.0, fixed_size=9))), batched)
    individual = [compute_gradients(network, to_double(dataset.batch(items[[item]], 1.0))) for item in items]
    torch.testing.assert_close({name: sum(gradients[name] for gradients in individual) for name in batched}, batched)
