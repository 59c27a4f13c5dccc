"""Starting Ray takes almost a minute, so each test here checks several behaviors."""

import ipaddress
import json
import os
import signal
import subprocess
import sys
from statistics import fmean

import pytest

import treewright
from treewright.preprocessing.corpora.built_in import get_corpus_files
from treewright.utils.paths import get_home_directory

pytestmark = pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="needs two CPUs")

# Runs in the workers: forces a checkpoint after every epoch and writes a sentinel file per training.
PLUGIN_SOURCE = """
import os, time
from pathlib import Path
from treewright.models.training import trainer
from treewright.models.encoders.lstm import LstmEncoder
from treewright.preprocessing.config import Config

trainer.SECONDS_BETWEEN_CHECKPOINTS = 0
HERE = Path(__file__).parent

class Mine(LstmEncoder):
    class Options(Config):
        mode: str = "sound"

    def __init__(self, config, vocabulary, options):
        super().__init__(config, vocabulary, options)
        (HERE / f"{options.mode}-{os.getpid()}-{time.monotonic_ns()}.started").touch()
        if options.mode == "broken":
            raise ValueError("this setting is broken")

    def forward(self, batch):
        while (HERE / "pause").exists():
            time.sleep(0.1)
        return super().forward(batch)
"""


@pytest.fixture
def plugged(tiny, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN_SOURCE)
    return [tiny, "model.encoder=mine.py:Mine", "graph.kind=words", "--json"]


def assert_loopback_only_and_terminated(command):
    hosts = map(ipaddress.ip_address, command.hosts)
    assert [host for host in hosts if not (getattr(host, "ipv4_mapped", None) or host).is_loopback] == []
    assert len(command.listeners) > 3  # confirms that Ray's sockets were observed
    assert command.alive() == []
    assert "Traceback" not in command.err


def test_distributed_train_stays_on_loopback_and_survives_worker_loss(plugged, start, tmp_path, client):
    overrides = ["train.workers=2", "train.epochs=12", "train.evaluate_every=1", "prepare.workers=2"]
    command = start("train", *plugged, *overrides, "prepare.shard_rows=100", "text.max_words=99")
    command.watch(until=lambda: "Epoch 1:" in command.err)
    workers = {int(file.name.split("-")[1]) for file in tmp_path.glob("*.started")}
    worker_processes = [member for member in command.alive() if member.pid in workers]
    assert len(worker_processes) == 2
    worker_processes[0].kill()

    assert command.watch() == 0, command.err
    assert_loopback_only_and_terminated(command)
    assert "A worker was lost" in command.err
    assert command.err.count("Epoch 1:") == 1
    result = json.loads(command.out)
    assert client.get_run(result["run_id"]).info.status == "FINISHED"
    assert 12 in {point.step for point in client.get_metric_history(result["run_id"], "loss")}
    scores = treewright.evaluate(result["model"], split="dev", plugins=True).scores
    assert scores["exact_match"] == result["dev_scores"]["exact_match"]


def test_sweep_resumes_ranks_by_mean_and_retrains_best_trial(plugged, start, tmp_path, runs_of):
    (train_file,) = get_corpus_files("demo", "train")
    # ASHA's only rung coincides with each trial's last report, so it stops nothing early.
    arguments = [
        *(
            "sweep",
            *plugged,
            "corpus.name=null",
            f"corpus.train={train_file}",
            "train.epochs=10",
            "train.evaluate_every=5",
        ),
        *("sweep.space.model.options.mode=[sound, broken]", "sweep.space.train.learning_rate=[0.03, 1e-7, 1e-8]"),
        *("sweep.seeds=2", "sweep.grace=1.9", "tracking.experiment=swept", "--register", "swept"),
    ]
    first = start(*arguments)
    first.watch(until=lambda: "finished" in first.err)
    (tmp_path / "pause").touch()
    first.process.send_signal(signal.SIGTERM)
    assert first.watch() == 143
    assert_loopback_only_and_terminated(first)
    assert "RUNNING" not in {run.info.status for run in runs_of("swept")}
    records = {file: file.read_bytes() for file in get_home_directory().glob("runs/*/trials/*/trial.json")}
    completed_records = {file: record for file, record in records.items() if json.loads(record)["status"] != "running"}
    assert 0 < len(completed_records) < 6

    (tmp_path / "pause").unlink()
    second = start(*arguments)
    assert second.watch() == 0, second.err
    assert_loopback_only_and_terminated(second)
    assert {file: file.read_bytes() for file in completed_records} == completed_records
    assert len(list(tmp_path.glob("broken-*"))) <= 4  # one per trial, and at most one interrupted
    result = json.loads(second.out)
    trials, best = result["trials"], result["best"]
    assert [trial["status"] for trial in trials] == ["finished"] * 3 + ["failed"] * 3
    assert "this setting is broken" in trials[-1]["error"]
    assert [len(trial["seed_scores"]) for trial in trials[:3]] == [2] * 3
    assert best["dev_score"] == fmean(trials[0]["seed_scores"]) > trials[1]["score"]
    assert best["setting"] == {"model.options.mode": "sound", "train.learning_rate": 0.03}

    best_model = treewright.load("models:/swept@champion", plugins=True)
    assert (best_model.card.recipe.corpus.holdout, best["examples"]) == (0, 400)
    assert best_model.card.dev_scores["exact_match"] == pytest.approx(best["dev_score"])
    runs = runs_of("swept")
    children = [run for run in runs if run.data.tags.get("mlflow.parentRunId") == result["run_id"]]
    assert (len(runs), len(children)) == (8, 7)
    assert sorted(run.info.status for run in runs) == ["FAILED"] * 3 + ["FINISHED"] * 5
    assert len(treewright.compare(trials[1]["models"], trials[0]["models"], plugins=True).b) == 2


# The stub simulates torch on a node with one working GPU.
FALLBACK_SCRIPT = """
import json, os
from treewright.models.config import TrainConfig
from treewright.orchestration.distributed import cluster

cluster._count_devices = lambda: int(os.environ.get("CUDA_VISIBLE_DEVICES") != "")
with cluster.open_ray_cluster() as session:
    import ray

    gpus = [session.share(TrainConfig(workers=workers)).gpus for workers in (1, 2)]
    visible_devices = ray.get(ray.remote(num_gpus=0)(lambda: os.environ.get("CUDA_VISIBLE_DEVICES")).remote())
print(json.dumps([gpus, visible_devices]))
"""


def test_cluster_falls_back_to_cpus_and_hides_unreserved_gpus():
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "CUDA_"))}
    environment["RAY_OVERRIDE_RESOURCES"] = json.dumps({"CPU": 2, "GPU": 1})
    output = subprocess.check_output([sys.executable, "-c", FALLBACK_SCRIPT], env=environment, timeout=300)
    assert json.loads(output) == [[1, 0], ""]
