"""Resolve the run that a report describes, and read its record from MLflow."""

import json
import logging
import os
import re
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from treewright.models.serialization.model_card import CARD_FILE
from treewright.orchestration.run_directory import RunDirectory, list_run_directories
from treewright.orchestration.tracking.model_loading import ModelSource, is_storage_uri, is_uri, resolve_model_directory
from treewright.orchestration.tracking.runs import (
    TrackingError,
    create_mlflow_client,
    resolve_tracking_uri,
    translate_mlflow_errors,
    use_global_store,
)
from treewright.orchestration.tuning.controller import read_trials
from treewright.orchestration.tuning.search_space import Trial
from treewright.utils.errors import TreewrightError
from treewright.utils.redaction import redact_secrets

logger = logging.getLogger(__name__)

TRACKING_URI_HINT = "set MLFLOW_TRACKING_URI to the store that the run was recorded in"


@dataclass(frozen=True)
class RunRecord:
    """A run, a sweep, or a model whose run is unknown."""

    name: str
    model: Path | None
    run_id: str | None = None
    status: str | None = None
    params: dict[str, str] = field(default_factory=dict)
    trials: list[Trial] = field(default_factory=list)  # best first; empty unless the run is a sweep
    client: Any = None

    def curve(self, run_id: str | None, metric: str) -> dict[int, float]:
        """Return `metric` by epoch. For a trial, each value is the mean over the seeds that reached that epoch."""
        values = defaultdict(list)
        with translate_mlflow_errors(f"read run {run_id}", resolve_tracking_uri(), TRACKING_URI_HINT):
            for key in self.client.get_run(run_id).data.metrics if run_id else ():
                if key.rpartition("/")[2] == metric:
                    points = sorted(self.client.get_metric_history(run_id, key), key=lambda point: point.timestamp)
                    for epoch, value in {point.step: point.value for point in points}.items():  # resuming repeats steps
                        values[epoch].append(value)
        return {epoch: fmean(values[epoch]) for epoch in sorted(values)}


def find_run_record(source: ModelSource) -> RunRecord:
    """Return the record for `source`: a run id, a run directory, a model directory or a model URI."""
    name, path = os.fspath(source), Path(source).expanduser().resolve()
    if is_uri(name):
        return _read_model_run(
            resolve_model_directory(name),
            None if is_storage_uri(name) else _get_run_id_from_uri(name),
            redact_secrets(name),
        )
    if (path / CARD_FILE).is_file():
        return _read_model_run(path, _get_run_id_from_directory(path), path.name)
    if run_id := RunDirectory(path).state.get("run_id"):
        return _read_run(run_id)
    if re.fullmatch("[0-9a-f]{32}", name):
        return _read_run(name)
    raise TreewrightError(f"{name}: no such run; give the run_id or the model that `train` or `sweep` printed")


def _read_model_run(model_directory: Path, run_id: str | None, name: str) -> RunRecord:
    try:
        return _read_run(run_id, model_directory) if run_id else RunRecord(name, model_directory)
    except TrackingError as error:
        logger.warning("%s. The report has no curves, and is not logged.", error)
        return RunRecord(name, model_directory)


def _get_run_id_from_uri(uri: str) -> str | None:
    from mlflow.models import Model

    with (
        translate_mlflow_errors(f"read {uri}", resolve_tracking_uri(), TRACKING_URI_HINT),
        use_global_store(resolve_tracking_uri()),
    ):
        run_id: str | None = Model.load(uri).run_id  # reads only the MLmodel file
    return run_id


def _get_run_id_from_directory(model_directory: Path) -> str | None:
    """Return the sweep's run id for a sweep's best model, and the trial's run id for its other models."""
    trial_path = model_directory.with_name("trial.json")
    if not trial_path.is_file():
        return RunDirectory(model_directory.parent).state.get("run_id")
    sweep_directory = RunDirectory(model_directory.parents[2])
    record = json.loads(trial_path.read_bytes())
    best_trial = min(read_trials(sweep_directory), key=Trial.rank)
    is_best_model = (
        best_trial.number == record["number"]
        and best_trial.score is not None
        and _find_best_seed_model(best_trial) == model_directory
    )
    run_id: str | None = sweep_directory.state.get("run_id") if is_best_model else record["run_id"]
    return run_id


def _read_run(run_id: str, model_directory: Path | None = None) -> RunRecord:
    store_uri = resolve_tracking_uri()
    client = create_mlflow_client(store_uri)
    with translate_mlflow_errors(f"read run {run_id}", store_uri, TRACKING_URI_HINT), use_global_store(store_uri):
        run = client.get_run(run_id)
        trials = _read_sweep_trials(client, run_id) if "sweep.seeds" in run.data.params else []
    if (
        model_directory is None
        and (tagged_directory := run.data.tags.get("model_folder"))
        and Path(tagged_directory, CARD_FILE).is_file()
    ):
        model_directory = Path(tagged_directory)
    elif model_directory is None and run.outputs and run.outputs.model_outputs:  # trained on another host
        model_directory = resolve_model_directory(f"models:/{run.outputs.model_outputs[-1].model_id}")
    return RunRecord(run.info.run_name, model_directory, run_id, run.info.status, run.data.params, trials, client)


def _read_sweep_trials(client: Any, run_id: str) -> list[Trial]:
    """Read the trials from the local run directory if it exists: a running sweep has not logged `trials.json` yet."""
    trials: list[Trial] = []
    if run_directory := next(
        (directory for directory in list_run_directories() if directory.state.get("run_id") == run_id), None
    ):
        trials = read_trials(run_directory)
    elif any(artifact.path == "trials.json" for artifact in client.list_artifacts(run_id)):
        with tempfile.TemporaryDirectory() as temporary_directory:
            file = Path(client.download_artifacts(run_id, "trials.json", temporary_directory))
            trials = [Trial(**trial) for trial in json.loads(file.read_bytes())["trials"]]
    return [replace(trial, setting=redact_secrets(trial.setting)) for trial in sorted(trials, key=Trial.rank)]


def find_best_trial_model(run_record: RunRecord) -> Path | None:
    """Return the model of the best trial's best seed, if it is stored locally.

    Unlike the sweep's retrained final model, it was not trained on the dev set.
    """
    return (
        _find_best_seed_model(run_record.trials[0])
        if run_record.trials and run_record.trials[0].score is not None
        else None
    )


def _find_best_seed_model(trial: Trial) -> Path | None:
    card_paths = Path(trial.models).resolve().glob(f"seed-*/{CARD_FILE}") if trial.models else ()
    model_directories = sorted(
        (card_path.parent for card_path in card_paths), key=lambda directory: int(directory.name.removeprefix("seed-"))
    )
    return max(zip(model_directories, trial.seed_scores, strict=False), key=lambda pair: pair[1], default=(None,))[0]
