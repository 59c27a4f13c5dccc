import json
import os
import shutil
import signal
import socket
import sys
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

import treewright
from treewright import TreewrightError
from treewright.config.schema import TrackingConfig
from treewright.models.training import trainer
from treewright.orchestration.distributed import training_job
from treewright.orchestration.run_directory import acquire_run_directory
from treewright.orchestration.tracking.runs import Tracker, create_mlflow_client
from treewright.utils.paths import get_home_directory
from treewright.utils.redaction import redact_secrets

SENTENCES = ["how many novels by wharton were published after 1900", "", "list the books"]


def read_weights(model):
    return (Path(model) / "weights.safetensors").read_bytes()


@pytest.fixture
def after_epoch(monkeypatch):
    """Call a function at the end of each epoch, once its checkpoint is written."""
    monkeypatch.setattr(trainer, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    train_model = trainer.train_model

    def install(hook):
        def hooked(recipe, shards, output, checkpoints, on_epoch, show_progress):
            both = lambda report: (on_epoch(report), hook(report.epoch))  # noqa: E731
            return train_model(recipe, shards, output, checkpoints, both)

        monkeypatch.setattr(trainer, "train_model", hooked)

    return install


def test_train_records_run_in_mlflow(strong, client):
    run = client.get_run(strong.run_id)
    assert run.info.status == "FINISHED"
    assert (run.data.params["train.epochs"], run.data.params["corpus.name"]) == ("24", "demo")
    assert run.data.tags["team"] == "parsers"
    assert run.data.tags["data_fingerprint"] == treewright.load(strong.model).card.fingerprint
    assert [point.step for point in client.get_metric_history(strong.run_id, "loss")] == list(range(1, 25))
    assert run.data.metrics["best_dev_exact_match"] == strong.dev_scores["exact_match"] > 0.1
    assert run.info.artifact_uri.startswith(get_home_directory().as_uri())
    assert not (strong.model.parent / "checkpoints").exists()


def test_mlflow_loads_the_logged_model_without_pickle(strong, client, monkeypatch):
    import mlflow.pyfunc

    monkeypatch.setenv("MLFLOW_ALLOW_PICKLE_DESERIALIZATION", "false")
    location = client.get_logged_model(strong.model_uri.removeprefix("models:/")).artifact_location
    model = mlflow.pyfunc.load_model(location)
    rows = model.predict(SENTENCES)
    assert list(rows["output"]) == [parse.output for parse in treewright.load(strong.model).parse(SENTENCES)]
    assert [error is not None for error in rows["error"]] == [False, True, False]
    assert model.metadata.signature.outputs.input_names() == list(rows)
    assert list(rows) == ["text", "output", "score", "error", "confidence"]


def test_load_runs_nothing_from_a_logged_model(weak, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    location = client.get_logged_model(weak.model_uri.removeprefix("models:/")).artifact_location
    (code,) = Path(location.removeprefix("file://")).glob("*.py")
    code.write_text("raise SystemExit('the code was run')")
    assert treewright.load(weak.model_uri).card == treewright.load(weak.model).card
    assert not list(tmp_path.iterdir())


def test_train_resumes_killed_run(tiny, start, client, runs_of, after_epoch):
    overrides = ["train.epochs=8", "train.evaluate_every=1", "tracking.experiment=killed"]
    command = start("train", tiny, *overrides, checkpoint_often=True)
    command.watch(until=lambda: "Epoch 1:" in command.err)
    command.process.kill()
    assert command.watch() == -signal.SIGKILL
    (killed,) = runs_of("killed")

    epochs = []
    after_epoch(epochs.append)
    resumed = treewright.train(tiny, overrides)
    assert 1 not in epochs
    assert resumed.run_id == killed.info.run_id
    assert client.get_run(resumed.run_id).info.status == "FINISHED"

    rerun = treewright.train(tiny, overrides)  # a finished run is not resumed, so this one is never interrupted
    assert rerun.run_id != resumed.run_id
    assert rerun.model != resumed.model
    assert read_weights(rerun.model) == read_weights(resumed.model)


def test_sigterm_closes_the_run(tiny, run, runs_of, after_epoch):
    after_epoch(lambda epoch: signal.raise_signal(signal.SIGTERM))
    assert run("train", tiny, "tracking.experiment=terminated") == (143, "")
    assert [mlflow_run.info.status for mlflow_run in runs_of("terminated")] == ["KILLED"]


def test_train_restarts_after_config_corpus_or_code_change(tiny, tmp_path, runs_of, after_epoch, monkeypatch):
    pairs, plugin = tmp_path / "pairs.tsv", tmp_path / "mine.py"
    pairs.write_text("list the books\t( lambda $0 e ( book $0 ) )\nlist the poems\t( lambda $0 e ( poem $0 ) )\n")
    plugin.write_text("from tw_imported import Mine\n")
    (imported := tmp_path / "tw_imported.py").write_text(
        "from treewright.models.encoders.lstm import LstmEncoder as Mine\n"
    )
    code = shutil.copytree(Path(treewright.models.__file__).parent, tmp_path / "models")
    monkeypatch.setattr(treewright.models, "__file__", str(code / "__init__.py"))
    epochs = []

    def interrupt(epoch):
        epochs.append(epoch)
        raise KeyboardInterrupt

    def get_first_epoch(*extra_overrides):
        overrides = [f"corpus.train={pairs}", "corpus.name=null", f"model.encoder={plugin}:Mine", "graph.kind=words"]
        with pytest.raises(KeyboardInterrupt):
            treewright.train(tiny, [*overrides, "train.epochs=9", "tracking.experiment=changes", *extra_overrides])
        return epochs[-1]

    after_epoch(interrupt)
    assert [get_first_epoch(), get_first_epoch(), get_first_epoch("model.dropout=0.2")] == [1, 2, 1]
    for file in (plugin, imported, code / "training" / "trainer.py"):
        file.write_text(file.read_text() + "# edited\n")
        assert get_first_epoch() == 1
    pairs.write_text(pairs.read_text().replace("poems", "poemz"))
    assert [get_first_epoch(), get_first_epoch()] == [1, 2]
    runs = runs_of("changes")
    assert [run.info.status for run in runs] == ["KILLED"] * 6


def test_resumed_parent_run_closes_orphaned_children(client):
    tracker = Tracker(TrackingConfig(experiment="orphans"))
    parent = tracker.open_run("sweep")
    children = [tracker.open_run(name, parent=parent) for name in ("ended on disk", "lost")]
    parent.flush()
    resumed = tracker.open_run("sweep", parent.id)
    with resumed.running():
        resumed.end_children({children[0].id: "FINISHED"})
    assert [client.get_run(child.id).info.status for child in children] == ["FINISHED", "KILLED"]


def test_concurrent_identical_commands_get_distinct_run_directories():
    with acquire_run_directory("twins", 1) as first, acquire_run_directory("twins", 1) as second:
        assert first.path != second.path
    with acquire_run_directory("twins", 1) as later:
        assert later.path == first.path


def test_infeasible_request_fails_before_prepare(tiny):
    keys = ["corpus.train=missing.tsv", "train.workers=2", "train.threads=9999"]
    with pytest.raises(TreewrightError, match="do not fit this machine"):
        treewright.train(tiny, keys)


def test_train_fails_fast_on_unreachable_cluster(tiny, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{listener.getsockname()[1]}")
    with pytest.raises(TreewrightError, match=r"refused.*check RAY_ADDRESS"):
        treewright.train(tiny)


def test_train_reports_diverged_run(tiny, runs_of):
    with pytest.raises(TreewrightError, match="the loss became"):
        treewright.train(tiny, ["train.learning_rate=1e30", "tracking.experiment=diverged"])
    (run,) = runs_of("diverged")
    assert run.info.status == "FAILED"


def test_tracking_is_checked_before_training(tiny, after_epoch):
    after_epoch(lambda epoch: pytest.fail("it trained"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with pytest.raises(TreewrightError, match="cannot reach MLflow") as exc_info:
        treewright.train(tiny, [f"tracking.uri=http://ann:hunter2@127.0.0.1:{port}"])
    assert "hunter2" not in str(exc_info.value)


class MlflowServer:
    """A real MLflow server on loopback."""

    def __init__(self, directory):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        self.folder, self.uri = directory, f"http://ann:hunter2@127.0.0.1:{self.port}"

    def start(self):
        environment = os.environ | {"STORE": f"sqlite:///{self.folder}/server.db", "ARTIFACTS": str(self.folder)}
        environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
        command = [Path(__file__).parents[2] / "mlflow/server.sh", f"--port={self.port}"]
        self.process = psutil.Popen(command, cwd=self.folder, env=environment, start_new_session=True)
        while self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.2)
        pytest.fail("the server did not start")

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


def test_train_keeps_model_during_mlflow_outage(tiny, tmp_path, after_epoch, caplog, client, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    server = MlflowServer(tmp_path)
    overrides = [f"tracking.uri={server.uri}", "train.epochs=3"]
    server.start()
    try:
        after_epoch(lambda epoch: server.kill())
        offline_result = treewright.train(tiny, overrides)
        assert offline_result.model_uri is None
        assert treewright.load(offline_result.model).card.recipe.train.epochs == 3
        assert "The model is safe" in caplog.text

        server.start()
        after_epoch(lambda epoch: pytest.fail("it trained again"))
        recorded = treewright.train(tiny, overrides, register="remote")
        assert (recorded.run_id, recorded.model) == (offline_result.run_id, offline_result.model)
        remote = create_mlflow_client(server.uri)
        assert remote.get_run(recorded.run_id).info.status == "FINISHED"
        assert {point.step for point in remote.get_metric_history(recorded.run_id, "loss")} == {1, 2, 3}
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.uri)
        assert treewright.load("models:/remote@champion").card == treewright.load(offline_result.model).card
    finally:
        server.kill()
    assert "hunter2" not in caplog.text
    written = [
        file for directory in (tmp_path, recorded.model.parent) for file in directory.rglob("*") if file.is_file()
    ]
    assert not [file for file in written if b"hunter2" in file.read_bytes()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("at postgresql://ann:p@ss/w0rd@db/x failed", "at postgresql://ann:***@db/x failed"),
        ("s3://KEY:12/ab+c@bucket/a", "s3://KEY:***@bucket/a"),
        ("postgresql://db/x?user=ann&password=hunter2&ssl=1", "postgresql://db/x?user=ann&password=***&ssl=1"),
        ("models:/geo@champion", "models:/geo@champion"),
        ("http://127.0.0.1:5000/api", "http://127.0.0.1:5000/api"),
    ],
)
def test_redact_masks_passwords(text, expected):
    assert redact_secrets({"uri": [text]}) == {"uri": [expected]}


def test_job_transfers_files_without_shared_disk(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    disk, hidden = tmp_path / "disk", tmp_path / "hidden"
    disk.mkdir()
    (disk / "mine.py").write_text("from treewright.models.encoders.lstm import LstmEncoder as Mine\n")
    overrides = [f"model.encoder={disk}/mine.py:Mine", "graph.kind=words", f"prepare.shards={disk}/shards"]
    recipe, shards = treewright.load_config(tiny, overrides).recipe, treewright.prepare(tiny, overrides).splits
    training_job.TrainingJob(recipe, shards, tmp_path / "local", tmp_path / "unused").run(lambda report: None)

    def at_origin(job, function, *arguments):
        hidden.rename(disk)
        try:
            return function(*arguments)
        finally:
            disk.rename(hidden)

    def simulate_node_loss(report):
        raise ConnectionError

    monkeypatch.setattr(training_job, "get_current_node_id", lambda: "driver")
    job = training_job.TrainingJob(recipe, shards, disk / "model", disk / "checkpoints").from_here()
    monkeypatch.setattr(training_job, "get_current_node_id", lambda: "worker")
    monkeypatch.setattr(training_job.TrainingJob, "_at_origin", at_origin)
    disk.rename(hidden)
    reports = []
    with pytest.raises(TreewrightError, match="another version of treewright"):
        replace(job, code="other").run(reports.append)
    with pytest.raises(ConnectionError):
        job.run(simulate_node_loss)
    job.run(reports.append)
    assert [report.epoch for report in reports] == [2]
    assert read_weights(hidden / "model") == read_weights(tmp_path / "local")
    assert json.loads((hidden / "model/model.json").read_text())["recipe"] == recipe.model_dump(mode="json")
