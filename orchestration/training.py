"""The `train` command: prepare, train or resume, record, register."""

import json
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from treewright.config.loader import ConfigSource, Overrides, load_config
from treewright.config.schema import RunConfig
from treewright.models.serialization.model_card import update_card
from treewright.orchestration.distributed.cluster import open_ray_cluster, validate_resource_request
from treewright.orchestration.distributed.training_job import TrainingJob
from treewright.orchestration.preparation import ShardUris, open_dev_split, prepare_from_config
from treewright.orchestration.run_directory import (
    RunDirectory,
    acquire_run_directory,
    compute_code_digests,
    get_shard_keys,
)
from treewright.orchestration.tracking.model_logging import log_model
from treewright.orchestration.tracking.promotion import Registration, register_model, validate_model_name
from treewright.orchestration.tracking.runs import TrackedRun, Tracker, TrackingError, get_config_params
from treewright.preprocessing.config import CorpusConfig
from treewright.utils.hashing import hash_json
from treewright.utils.progress import track_progress
from treewright.utils.safe_defaults import get_ray_cluster_address

if TYPE_CHECKING:
    from treewright.models.training.trainer import EpochReport, TrainingResult

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainResult:
    model: Path
    run_id: str | None
    examples_per_second: float
    dev_scores: dict[str, float]
    best_epoch: int
    examples: int
    parameters: int
    model_uri: str | None  # None if MLflow became unreachable
    registered: Registration | None
    stored: str | None  # the model's copy under `tracking.storage`


def train(config: ConfigSource, overrides: Overrides = (), *, register: str | None = None) -> TrainResult:
    """Train a model and record it in MLflow. Repeating the call resumes an interrupted run."""
    run_config = load_config(config, overrides)
    validate_model_name(register)
    tracker = Tracker(run_config.tracking)
    validate_resource_request(run_config.train)
    shards = prepare_from_config(run_config).splits
    run_name = run_config.tracking.run_name or "run"
    identity = [
        run_config.recipe.model_dump(),
        get_shard_keys(shards),
        compute_code_digests([run_config.recipe]),
        tracker.uri,
        tracker.experiment_id,
    ]
    with acquire_run_directory(run_name, identity, run_config.tracking.storage) as run_directory:
        run = tracker.open_run(run_name, run_directory.state.get("run_id"))
        with run.running():
            run_directory.save_state(run_id=run.id, shards=[hash_json(uri) for uri in shards.values()])
            result = train_or_resume(run_config, shards, run_directory, run)
            uri, registration = publish_model(
                run, run_directory, run_directory.path / "model", register, run_config.corpus, shards
            )
        if uri:
            run_directory.finish()
        return build_train_result(run_directory, run_directory.path / "model", run, result, uri, registration)


def build_train_result(
    run_directory: RunDirectory,
    model_directory: Path,
    run: TrackedRun,
    result: Mapping[str, Any],
    model_uri: str | None,
    registration: Registration | None,
) -> TrainResult:
    result_fields = {
        key: result[key] for key in ("examples_per_second", "dev_scores", "best_epoch", "examples", "parameters")
    }
    return TrainResult(
        model=model_directory,
        run_id=run.id,
        model_uri=model_uri,
        registered=registration,
        stored=run_directory.stored(model_directory),
        **result_fields,
    )


def train_or_resume(
    config: RunConfig, shards: ShardUris, run_directory: RunDirectory, run: TrackedRun
) -> dict[str, Any]:
    """Train into `run_directory`/model, unless already complete. Return the fields of the `TrainingResult`."""
    run.log_params(get_config_params(config))
    run.log_dict_artifact(config.model_dump(mode="json", exclude={"prepare", "sweep"}), "config.yaml")
    job = TrainingJob(config.recipe, shards, run_directory.path / "model", run_directory.checkpoints)
    epoch_log_file = run_directory.path / "epochs.jsonl"
    _replay_epoch_log(epoch_log_file, run)
    if not ("result" in run_directory.state and job.output.is_dir()):
        if any(run_directory.checkpoints.glob("*")):
            logger.info("Resuming %s", run_directory.path)
        result = _run_job(job, config, run, epoch_log_file)
        update_card(job.output)
        run_directory.save_state(result=asdict(result))
    result_fields: dict[str, Any] = run_directory.state["result"]
    run.log_tags({"data_fingerprint": result_fields["fingerprint"], "model_folder": job.output})
    run.log_metrics({key: result_fields[key] for key in ("best_epoch", "examples", "parameters")})
    run.log_metrics({f"best_dev_{metric}": score for metric, score in result_fields["dev_scores"].items()})
    return result_fields


def _replay_epoch_log(epoch_log_file: Path, run: TrackedRun) -> None:
    """Log the epoch metrics of an earlier invocation. MLflow ignores duplicate points."""
    for line in epoch_log_file.read_text().splitlines() if epoch_log_file.exists() else ():
        with suppress(ValueError):  # line truncated by a kill
            run.log_metrics(**json.loads(line))


def _run_job(job: TrainingJob, config: RunConfig, run: TrackedRun, epoch_log_file: Path) -> "TrainingResult":
    def log_epoch(report: "EpochReport") -> None:
        point: dict[str, Any] = {"metrics": report.metrics, "step": report.epoch, "at": time.time()}
        with epoch_log_file.open("a") as file:
            print(json.dumps(point), file=file)
        run.log_metrics(**point)
        if report.dev_score is not None:
            logger.info("Epoch %d: loss %.3f, dev score %.4f", report.epoch, report.metrics["loss"], report.dev_score)

    if config.train.workers == 1 and not get_ray_cluster_address():
        return job.run(log_epoch, show_progress=True)
    logger.info("Starting %d worker(s) under Ray", config.train.workers)
    with open_ray_cluster() as cluster, track_progress("Training epochs", config.train.epochs) as update_progress:
        resources, completed_epochs = cluster.share(config.train), 0
        from treewright.orchestration.distributed.worker_group import train_on_workers

        def on_epoch(report: "EpochReport") -> None:
            nonlocal completed_epochs
            update_progress(report.epoch - completed_epochs)
            completed_epochs = report.epoch
            log_epoch(report)

        return train_on_workers(job.from_here(), resources, config.ray.retries, on_epoch)


def publish_model(
    run: TrackedRun,
    run_directory: RunDirectory,
    model_directory: Path,
    register: str | None,
    corpus: CorpusConfig,
    shards: ShardUris,
) -> tuple[str | None, Registration | None]:
    """Log the model, and register it under the name `register` if set. Return its URI and registration.

    `corpus` and `shards` identify the pairs on which its dev score was measured.
    """
    try:
        if run_directory.state.get("logged_in") != run.id or not run.id:
            model_uri = log_model(run, model_directory)
            run_directory.save_state(model_uri=model_uri, logged_in=run.id)
        model_uri = run_directory.state["model_uri"]
        if register is None:
            return model_uri, None
        return model_uri, register_model(
            run, register, model_uri, model_directory, shards, open_dev_split(corpus, shards)
        )
    except TrackingError as error:
        message = f"{error}. The model is safe in {model_directory}; the same command records it without training again"
        if register:
            raise TrackingError(message) from None
        logger.warning("%s", message)
        return None, None
