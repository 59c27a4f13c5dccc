"""Recorded calls, and a parser's use of them."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn.functional import linear

from treewright.models.decoder.action_decoder import Decoder
from treewright.models.inference.replay import single_sentence
from treewright.models.inference.replay.recording import NotReplayableError, Replay
from treewright.models.parser import Parser


def run_operations(values, rows):
    sums = values.new_zeros(3, 4).index_add_(0, rows, values.sin())
    sums[0] = sums[2] * values[1]
    activations = linear(values.masked_fill(values > 1, -2), values, values[:, 0]).relu_().clamp(min=0.3)
    return torch.cat([sums.index_select(0, rows), values.T.contiguous().T, activations], 1).softmax(1)


@pytest.mark.parametrize("space", [0, 200, 10_000])
@torch.inference_mode()
def test_replay_reads_updated_inputs(space):
    torch.manual_seed(0)
    values, rows = torch.randn(5, 4), torch.randint(3, (5,))
    replay = Replay(lambda: run_operations(values, rows), torch.empty(space, dtype=torch.uint8))
    for _ in range(5):
        values.normal_()
        rows.random_(3)
        assert torch.equal(replay(), run_operations(values, rows))


@pytest.mark.parametrize(
    "steered",
    [
        lambda values: values[: int(values[0])],
        lambda values: torch.from_numpy(values.numpy() + 1),
        lambda values: values.nonzero(),
        lambda values: values.max(0),
        lambda values: (values > 0).float().add_(values),
    ],
)
@torch.inference_mode()
def test_replay_rejects_non_replayable_operations(steered):
    values = torch.ones(3)
    with pytest.raises(NotReplayableError):
        Replay(lambda: steered(values), fixed_masks=True)


def parse_individually(parser, sentences):
    return [(parse.output, parse.score) for sentence in sentences for parse in parser.parse_sentences([sentence])]


def test_replay_is_isolated_across_threads_and_copies(make_parser):
    parser, _, split = make_parser()
    sentences = split.sentences()
    expected = parse_individually(parser, sentences)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: parse_individually(parser, sentences), range(8))) == [expected] * 8
    assert parse_individually(copy.deepcopy(parser), sentences[::-1]) == expected[::-1]


@pytest.mark.parametrize("part", ["", "encoder", "decoder.actions"])
def test_load_state_dict_invalidates_recordings(make_parser, part):
    _, directory, split = make_parser()
    parser, sentences = Parser.load(directory), split.sentences()
    before = parse_individually(parser, sentences * 2)
    module = parser.network.get_submodule(part)
    module.load_state_dict({name: 0.9 * weight for name, weight in module.state_dict().items()})
    assert (
        parse_individually(parser, sentences * 2) == parse_individually(copy.deepcopy(parser), sentences) * 2 != before
    )


def test_replay_recovers_from_interrupted_recording(make_parser, monkeypatch):
    reference, directory, split = make_parser()
    parser, sentences = Parser.load(directory), split.sentences()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Decoder, "drive", lambda *_: 1 / 0)
        parse_individually(parser, sentences[:1])
    assert parse_individually(parser, sentences * 3) == parse_individually(reference, sentences) * 3


def test_replay_runs_hooks_and_patched_layers_for_every_sentence(make_parser, monkeypatch):
    _, directory, split = make_parser()
    parser, sentences, calls = Parser.load(directory), split.sentences()[:1] * 4, []
    parse_individually(parser, sentences)
    with parser.network.encoder.register_forward_hook(lambda *_: calls.append("hook")):
        parse_individually(parser, sentences)
    prepare = Decoder.prepare
    monkeypatch.setattr(Decoder, "prepare", lambda *args: calls.append(args[1].summary.sum().item()) or prepare(*args))
    assert parse_individually(Parser.load(directory), sentences) == parse_individually(parser, sentences)
    assert calls[:4] == ["hook"] * 4
    assert len(calls) >= 8


def test_replay_uses_hooked_or_replaced_word_embedding(make_parser):
    class Halved(torch.nn.Embedding):
        def forward(self, ids):
            return super().forward(ids) / 2

    _, directory, split = make_parser()
    hooked, replaced, scaled = (Parser.load(directory) for _ in range(3))
    hooked.network.encoder.word_embedding.register_forward_hook(lambda _, __, vectors: vectors / 2)
    replaced.network.encoder.word_embedding = Halved.from_pretrained(replaced.network.encoder.word_embedding.weight)
    scaled.network.encoder.word_embedding.weight.data /= 2
    expected = [score for _, score in parse_individually(scaled, split.sentences())]
    for parser in (hooked, replaced):
        assert [score for _, score in parse_individually(parser, split.sentences())] == pytest.approx(
            expected, abs=1e-4
        )


def test_replay_falls_back_to_eager_for_bfloat16(make_parser):
    _, directory, split = make_parser()
    parser = Parser.load(directory)
    parser.network.bfloat16()
    assert all(output for output, _ in parse_individually(parser, split.sentences()[:1] * 3))


def test_replay_cache_limits_shape_count(make_parser, monkeypatch):
    reference, directory, split = make_parser()
    parser, sentences = Parser.load(directory), split.sentences() * 3
    expected = parse_individually(reference, sentences)
    monkeypatch.setattr(single_sentence, "MOST_SHAPES", 1)
    recorded = []
    monkeypatch.setattr(single_sentence, "Replay", lambda *arguments: recorded.append(1) or Replay(*arguments))
    assert parse_individually(parser, sentences) == expected
    assert len(recorded) == 3  # the encoder, the decoder step, and the parent-state update
