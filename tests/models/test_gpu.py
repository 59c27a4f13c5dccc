"""CUDA results compared with CPU results. Skipped without a GPU."""

import copy

import numpy as np
import pytest
import torch
from torch import distributed

from treewright.models.evaluation import score_split
from treewright.models.parser import Parser
from treewright.models.tensors.devices import choose_device, count_cuda_devices, move_to_device
from treewright.models.training import trainer as training_module

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
CASES = pytest.mark.parametrize(
    ("language", "model"),
    [
        ("lambda", {}),
        ("lambda", {"encoder": "graph", "decoder": "tree"}),
        ("lambda", {"encoder": "graph", "decoder": "sequence", "aggregator": "max"}),
        ("lambda", {"encoder": "graph", "aggregator": "lstm"}),
        ("sql", {}),
        ("sql", {"column_matches": True}),
        ("python", {"reconstructor": True}),
        ("lambda", {"graph": {"kind": "words"}, "members": [{}, {"encoder": "graph"}]}),
    ],
    ids=str,
)


def test_choose_device_auto_selects_cuda():
    assert count_cuda_devices() == torch.cuda.device_count()
    assert choose_device("auto").type == "cuda"


@CASES
def test_cuda_loss_and_gradients_match_cpu(make_training, language, model):
    training, _ = make_training(language, **model)
    results = []
    for device, fixed_size in (("cpu", None), ("cuda", None), ("cuda", 8)):
        network = copy.deepcopy(training.network).to(device)
        batch = training.dataset.batch(np.arange(6), 1 / 6, fixed_size=fixed_size)
        network.reconstructor = None  # it has dropout; the next test trains it
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            (loss := network(*move_to_device(batch, torch.device(device)))).backward()
        results.append([loss.detach().cpu(), *(weight.grad.cpu() for weight in network.parameters())])
    for result in results[1:]:
        torch.testing.assert_close(result, results[0], atol=1e-4, rtol=1e-3)


@CASES
def test_cuda_graph_training_converges_and_decodes_like_cpu(make_training, tmp_path, language, model):
    training, split = make_training(language, train={"device": "cuda", "batch_size": 6}, **model)
    training.run(tmp_path)
    assert_converged_on_both_devices(tmp_path, split)


@pytest.mark.parametrize(
    ("language", "model"),
    [("sql", {"column_matches": True}), ("python", {"members": [{}, {"pretrained": None}], "reconstructor": True})],
    ids=str,
)
def test_cuda_training_converges_with_delayed_fine_tuning(make_training, make_transformer, tmp_path, language, model):
    train = {"device": "cuda", "pretrained_epochs": 60}
    training, split = make_training(language, train=train, pretrained=make_transformer(), **model)
    training.run(tmp_path)
    assert_converged_on_both_devices(tmp_path, split)


@pytest.mark.parametrize(("first", "second"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_training_resumes_across_devices(make_training, tmp_path, monkeypatch, first, second):
    """Also covers dev scoring between CUDA graph replays."""
    monkeypatch.setattr(training_module, "SECONDS_BETWEEN_CHECKPOINTS", 0)

    def create_training(device):
        monkeypatch.setattr(training_module, "choose_device", lambda _: torch.device(device))
        return make_training(train={"device": "auto", "evaluate_every": 10}, dev=True)

    def stop(report):
        if report.epoch == 15:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        create_training(first)[0].run(tmp_path / "model", tmp_path / "state", stop)
    (training, split), reports = create_training(second), []
    training.run(tmp_path / "model", tmp_path / "state", reports.append)
    assert reports[0].epoch == 16
    assert reports[-1].dev_score == 1
    assert_converged_on_both_devices(tmp_path / "model", split)


def test_training_converges_with_nccl_backend(make_training, tmp_path, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    distributed.init_process_group("nccl", init_method=f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        training, split = make_training(train={"device": "cuda"}, dev=True)
        training.run(tmp_path / "model")
    finally:
        distributed.destroy_process_group()
    assert_converged_on_both_devices(tmp_path / "model", split)


def assert_converged_on_both_devices(directory, split):
    parsers = [Parser.load(directory, device=device) for device in ("cpu", "cuda")]
    cpu, gpu = (score_split(parser, split, top_k=3) for parser in parsers)
    assert cpu.scores["exact_match"] == gpu.scores["exact_match"] == 1
    assert [record["score"] for record in gpu.records] == pytest.approx(
        [record["score"] for record in cpu.records], abs=1e-2
    )
    for with_attention in (False, True):
        cpu, gpu = (parser.parse_sentences(split.sentences()[:1], 1, with_attention)[0] for parser in parsers)
        assert gpu.output == cpu.output
    np.testing.assert_allclose(gpu.candidates[0].attention, cpu.candidates[0].attention, atol=1e-2)
