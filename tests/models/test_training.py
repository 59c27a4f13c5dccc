import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from treewright.models.evaluation import score_split
from treewright.models.modules.bilstm import BiLstm
from treewright.models.modules.layers import tanh
from treewright.models.parser import Parser
from treewright.models.serialization.model_card import CARD_FILE, WEIGHTS_FILE, ModelError
from treewright.models.tensors.devices import map_tensors
from treewright.models.training import trainer as training_module
from treewright.preprocessing.shards import Reject
from treewright.utils.errors import TreewrightError

ROOT = Path(__file__).parents[2]


class TrainingInterruptedError(Exception):
    pass


def test_resumed_training_reproduces_weights(make_training, tmp_path, monkeypatch):
    monkeypatch.setattr(training_module, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    settings = {"dropout": 0.3, "word_dropout": 1, "dev": True}
    train = {"epochs": 6, "batch_size": 4, "evaluate_every": 2}
    make_training(train=train, **settings)[0].run(tmp_path / "whole")

    def stop(report):
        if report.epoch == 3:
            raise TrainingInterruptedError

    with pytest.raises(TrainingInterruptedError):
        make_training(train=train, **settings)[0].run(tmp_path / "resumed", tmp_path / "state", stop)
    assert not (tmp_path / "resumed").exists()
    reports = []
    make_training(train=train, **settings)[0].run(tmp_path / "resumed", tmp_path / "state", reports.append)
    assert [report.epoch for report in reports] == [4, 5, 6]
    assert (tmp_path / "resumed" / WEIGHTS_FILE).read_bytes() == (tmp_path / "whole" / WEIGHTS_FILE).read_bytes()

    reports.clear()
    make_training(train=train | {"epochs": 2}, **settings)[0].run(
        tmp_path / "other", tmp_path / "state", reports.append
    )
    assert [report.epoch for report in reports] == [1, 2]


_WORKER = """
import os, pickle, sys
from pathlib import Path
import numpy as np
from safetensors.torch import save_file
from torch import distributed
from treewright.models.training import all_reduce
from treewright.models.training.trainer import Trainer
folder, rank, all_reduce.SHARED_MEMORY_DIRECTORY = sys.argv[1], int(sys.argv[2]), sys.argv[3]
os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
distributed.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
for case, (recipe, split) in enumerate(pickle.load(open(f"{folder}/cases", "rb"))):
    training = Trainer(recipe, split, None)
    assert bool(training.optimizer.shared) == (os.path.isdir(sys.argv[3]) and sys.platform == "linux")
    for size in (7, 1):
        training.optimizer.backward(training.batch(np.arange(size), np.random.default_rng(0)))
        gradients = {name: weight.grad.clone() for name, weight in training.network.named_parameters()}
        save_file(gradients, f"{folder}/{case}-{size}-{rank}")
training = Trainer(*pickle.load(open(f"{folder}/staged", "rb")), None)
training.run(Path(folder, "model"))
save_file({name: weight.clone() for name, weight in training.network.named_parameters()}, f"{folder}/staged-{rank}")
distributed.barrier()
distributed.destroy_process_group()
"""


@pytest.mark.parametrize("shared_folder", ["", "missing"], ids=["shared memory", "gloo"])
def test_two_worker_gradient_matches_single_worker(make_training, make_transformer, tmp_path, shared_folder):
    """Seven pairs split unevenly, and one pair leaves a worker idle."""
    cases = [make_training(), make_training(encoder="graph", decoder="tree"), make_training(members=2)]
    (tmp_path / "cases").write_bytes(pickle.dumps([(training.recipe, split) for training, split in cases]))
    staged = {"epochs": 3, "pretrained_epochs": 1}
    training, split = make_training(pretrained=make_transformer(), reconstructor=True, train=staged)
    (tmp_path / "staged").write_bytes(pickle.dumps((training.recipe, split)))
    command = [sys.executable, "-c", _WORKER, tmp_path]
    workers = [subprocess.Popen([*command, str(rank), tmp_path / shared_folder]) for rank in range(2)]
    try:
        assert [worker.wait(200) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    # Weights also stay synchronized with delayed fine-tuning and a reconstructor.
    torch.testing.assert_close(load_file(tmp_path / "staged-0"), load_file(tmp_path / "staged-1"), atol=0, rtol=0)
    for case, (training, _) in enumerate(cases):
        for size in (7, 1):
            training.optimizer.backward(training.batch(np.arange(size), np.random.default_rng(0)))
            individual = {name: weight.grad for name, weight in training.network.named_parameters()}
            for rank in range(2):
                torch.testing.assert_close(
                    load_file(tmp_path / f"{case}-{size}-{rank}"), individual, atol=1e-5, rtol=1e-4
                )


@pytest.mark.parametrize("workers", [2, 3, 8])
def test_dataset_slices_partition_batch(make_training, workers):
    dataset, random = make_training()[0].dataset, np.random.default_rng(0)
    for size in (1, 2, 3, 5, 8, 9, 40):
        items = random.integers(dataset.size, size=size)
        slices = dataset.split_across_workers(items, workers)
        assert len(slices) == workers
        assert sorted(np.concatenate(slices)) == sorted(items)
        assert sum(len(part) > 0 for part in slices) == min(size, workers)
    assert len(slices[0]) < len(slices[-1])  # the first has the longest programs


def test_training_clips_gradient_norm(make_training):
    training, _ = make_training(train={"clip_norm": 0.01})
    training.train_epoch(1)
    moments = [state["exp_avg"] for state in training.optimizer.adam.state.values()]
    assert float(torch.nn.utils.get_total_norm(moments)) == pytest.approx(0.1 * 0.01, rel=1e-3)


def test_training_stops_on_nan_loss(make_training, tmp_path):
    training, _ = make_training()
    with torch.no_grad():
        training.network.decoder.recurrent[0, 0] = torch.nan
    with pytest.raises(TreewrightError, match=r"loss became nan.*learning_rate"):
        training.run(tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_epoch_plan_includes_each_pair_once(make_training):
    dataset = make_training()[0].dataset
    plan = dataset.plan(4, np.random.default_rng(0))
    assert sorted(np.concatenate(plan)) == list(range(10))
    assert sorted(map(len, plan)) == [3, 3, 4]


@pytest.mark.parametrize("way", ["padded", "ragged", "each word once"])
@pytest.mark.parametrize("lengths", [[9, 1, 2, 3, 7, 3], [1, 1], [4]], ids=str)
def test_bilstm_matches_torch_lstm_on_packed_sequences(way, lengths):
    torch.manual_seed(0)
    bilstm, reference_lstm = BiLstm(5, 8).double(), torch.nn.LSTM(5, 4, bidirectional=True, batch_first=True).double()
    reference_lstm.load_state_dict(
        bilstm.ahead.state_dict() | {f"{name}_reverse": weight for name, weight in bilstm.behind.state_dict().items()}
    )
    lengths, table = torch.tensor(lengths), torch.randn(6, 5, dtype=torch.float64, requires_grad=True)
    ids = torch.randint(6, (len(lengths), 10))
    mask = torch.arange(10) < lengths[:, None]

    def compute_outputs_and_gradients(lstm, states, summary):
        rows = torch.cat([states[mask], summary])
        return rows, torch.autograd.grad(rows.cumsum(0).sin().sum(), [table, *lstm.parameters()])

    packed, (finals, _) = reference_lstm(torch.nn.utils.rnn.pack_padded_sequence(table[ids], lengths, True, False))
    states, _ = torch.nn.utils.rnn.pad_packed_sequence(packed, True, total_length=10)
    if way == "padded":
        read = bilstm.forward_padded(table[ids], lengths)
    else:
        read = bilstm(table[ids], lengths, ids if way == "each word once" else None)
    torch.testing.assert_close(
        compute_outputs_and_gradients(bilstm, *read),
        compute_outputs_and_gradients(reference_lstm, states, torch.cat(finals.unbind(), 1)),
    )


@pytest.mark.parametrize("lengths", [[9, 1, 2, 0, 7, 3], [4]], ids=str)
@torch.inference_mode()
def test_bilstm_embedding_lookup_matches_forward(lengths):
    torch.manual_seed(0)
    lstm, embeddings, lengths = BiLstm(5, 8).eval(), torch.randn(6, 5), torch.tensor(lengths)
    for _ in range(2):  # the second iteration uses the cache
        ids = torch.randint(6, (len(lengths), 10)).masked_fill(torch.arange(10) >= lengths[:, None], -1)
        torch.testing.assert_close(
            lstm.forward_from_embeddings(embeddings, ids), lstm(embeddings[ids.clamp(min=0)], lengths)
        )


def test_fast_tanh_is_accurate_and_preserves_input():
    values = torch.cat([torch.linspace(-20, 20, 100_001), torch.tensor([-torch.inf, 3e38, torch.inf])])
    before = values.clone()
    torch.testing.assert_close(tanh(values).double(), values.double().tanh(), atol=3e-7, rtol=0)
    assert torch.equal(values, before)


@pytest.mark.parametrize("header", ["", "\ufeff", "3 24\r\n"])
def test_word_vectors_initialize_embeddings(make_training, tmp_path, header):
    word = make_training()[0].network.vocabulary.words[3]
    lines = [" ".join([name, *map(str, range(24))]) for name in ("unused", word, f"{word} york")]
    (tmp_path / "vectors.txt").write_text(header + "\r\n".join(lines) + "\r\n\r\n")
    network = make_training(word_vectors=str(tmp_path / "vectors.txt"))[0].network
    assert network.encoder.word_embedding.weight[network.vocabulary.word_ids[word]].tolist() == list(range(24))
    with pytest.raises(TreewrightError, match=r"vectors.txt:\d: .*set model.word_size=24"):
        make_training(word_vectors=str(tmp_path / "vectors.txt"), word_size=10)


def test_plugin_encoder_trains_and_loads_only_with_plugins_flag(make_training, tmp_path):
    encoder = f"{ROOT / 'examples' / 'encoder.py'}:Convolutions"
    training, split = make_training(encoder=encoder, options={"layers": 1}, train={"learning_rate": 0.02})
    training.run(tmp_path / "model")
    with pytest.raises(ModelError, match=r"encoder.py:Convolutions.*--plugins"):
        Parser.load(tmp_path / "model")
    assert score_split(Parser.load(tmp_path / "model", plugins=True), split).scores["exact_match"] == 1
    with pytest.raises(TreewrightError, match=r"model.options.layer\b.*layers, reach"):
        make_training(encoder=encoder, options={"layer": 1})


@pytest.mark.parametrize(
    "own",
    [
        "def read(self): pass",
        "def __init__(self, *given): super().__init__(*given); self.dropout = torch.nn.Dropout(0.1)",
        "def embed(self, words): return super().embed(words) + torch.arange(words.shape[1])[:, None]",
    ],
    ids=["names", "dropout", "embedding"],
)
def test_column_encoding_uses_plugin_embedding(make_training, tmp_path, own):
    example = (ROOT / "examples" / "encoder.py").read_text()
    (tmp_path / "mine.py").write_text(f"{example}\nimport torch\nclass Mine(Convolutions):\n    {own}")
    training, _ = make_training("sql", encoder=f"{tmp_path / 'mine.py'}:Mine")
    network, sources = training.network.eval(), training.dataset.batch(np.arange(6), 1).sources
    sources.columns[:, 0] = 1  # every column name has at least one word
    states, mask = network.encode(sources).groups[-1]
    names = sources.columns[mask]
    _, expected = network.column_lstm.forward_padded(network.encoder.embed(names), (names >= 0).sum(1))
    torch.testing.assert_close(states[mask], expected)


def test_inference_uses_reloaded_weights(make_training):
    (training, split), (other, _) = (make_training(encoder="graph", train={"epochs": 2}) for _ in "12")
    other.train_epoch(1)

    def compute_losses(network):
        with torch.inference_mode():
            return network(*training.dataset.batch(np.arange(split.table.num_rows), 1))

    before = compute_losses(training.network.eval())
    training.network.load_state_dict(other.network.state_dict())
    assert compute_losses(training.network) == compute_losses(other.network.eval()) != before


@pytest.mark.parametrize("model", [{"language": "sql"}, {"encoder": "graph", "decoder": "tree"}], ids=str)
def test_cuda_step_never_reads_tensor_values(make_training, monkeypatch, model):
    """A CUDA graph cannot capture reads of tensor values. Meta tensors have no values, so such reads fail too."""
    training, _ = make_training(**model)
    batch = map_tensors(training.dataset.batch(np.arange(2), 1, fixed_size=3), lambda tensor: tensor.to("meta"))
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda tensor: tensor.is_meta))
    network = training.network.to("meta")
    network(*batch, 0.1).backward()
    assert all(weight.grad.shape == weight.shape for weight in network.parameters())


def test_score_counts_rejects_as_wrong_in_row_order(make_parser):
    parser, _, split = make_parser(encoder="lstm", decoder="asdl")
    rejects = [Reject(-1, "file", 1, "first", "(", "first", "unbalanced")]
    evaluation = score_split(parser, replace(split, rejects=rejects), top_k=3)
    assert evaluation.scores["examples"] == 11
    assert evaluation.scores["exact_match"] == evaluation.scores["exact_match_at_3"] == pytest.approx(10 / 11)
    assert evaluation.scores["failed"] == pytest.approx(1 / 11)
    assert (evaluation.scores["unseen_examples"], evaluation.scores["unseen_exact_match"]) == (1, 0)
    assert [evaluation.records[0][key] for key in ("text", "error", "exact_match")] == ["first", "unbalanced", False]


def test_score_rejects_other_stanza_models_unless_any_syntax(make_training, tmp_path):
    training, split = make_training(encoder="graph", train={"epochs": 1})
    training.model = training.model._replace(card=training.model.card.model_copy(update={"syntax": "trained"}))
    training.run(tmp_path)
    with pytest.raises(ModelError, match="--any-syntax"):
        score_split(Parser.load(tmp_path), replace(split, syntax="other"))
    assert score_split(Parser.load(tmp_path, any_syntax=True), replace(split, syntax="other")).scores["examples"] == 10


def test_model_io_rejects_corrupt_or_newer_model_and_unrelated_directory(make_training, tmp_path):
    training, _ = make_training(train={"epochs": 1})
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(ModelError, match="not overwritten"):
        training.run(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["thesis.txt"]
    training.run(directory := tmp_path / "model")
    save_file({"other": torch.zeros(1)}, directory / WEIGHTS_FILE)
    with pytest.raises(ModelError, match="damaged"):
        Parser.load(directory)
    (directory / CARD_FILE).write_text(json.dumps({"format": 99}))
    with pytest.raises(ModelError, match="format 99 is newer"):
        Parser.load(directory)


def test_training_and_decoding_import_no_ray_beam_mlflow_or_stanza():
    code = "import sys, treewright.models.training.trainer\n"
    code += "print(*{'ray', 'apache_beam', 'mlflow', 'stanza'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
