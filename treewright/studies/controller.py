"""The driver-side table controller: creates runs, evaluates each trained model, and then deletes it."""

import json
import logging
import shutil
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from math import nan
from pathlib import Path
from random import Random
from statistics import median
from typing import TYPE_CHECKING, Any

from filelock import Timeout

from treewright.config.loader import load_config
from treewright.config.schema import RunConfig
from treewright.evaluation.evaluator import evaluate
from treewright.models.inference.results import Parse
from treewright.models.serialization.model_card import read_card
from treewright.orchestration.distributed.cluster import RayCluster, WorkerResources
from treewright.orchestration.distributed.training_job import TrainingJob
from treewright.orchestration.preparation import ShardUris
from treewright.orchestration.run_directory import RunDirectory, compute_code_digests
from treewright.orchestration.tracking.runs import TrackedRun, get_config_params
from treewright.studies.results import EvaluationRecord, ResultsFile, make_scoring_key, pack_flags
from treewright.studies.specification import StudyCell
from treewright.utils.errors import TreewrightError
from treewright.utils.hashing import hash_json
from treewright.utils.paths import get_home_directory
from treewright.utils.redaction import redact_secrets

if TYPE_CHECKING:
    from treewright.orchestration.tuning.ray_tune import TrialReport, TrialTask

LATENCY_SAMPLE_SIZE = 200  # number of test sentences timed
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PlannedRun:
    """One training run, and the beam search overrides with which its model is evaluated."""

    cell: StudyCell
    seed: int
    data: dict[str, str]
    beams: list[dict[str, Any]]

    @property
    def name(self) -> str:
        return f"{self.cell.row} / {self.cell.column} / seed {self.seed}"

    def get_unscored_beams(self, scored_keys: Collection[str]) -> list[dict[str, Any]]:
        """Return the entries of `beams` whose scoring key is not in `scored_keys`."""
        return [
            beam
            for beam in self.beams
            if make_scoring_key(self.cell.recipe, self.data, self.seed, beam) not in scored_keys
        ]


@dataclass
class _ActiveRun:
    planned_run: PlannedRun
    run_directory: RunDirectory
    run: TrackedRun
    error: str | None = None


class TableController:
    def __init__(
        self,
        plan: Sequence[PlannedRun],
        results_file: ResultsFile,
        get_shards: Callable[[RunConfig], ShardUris],
        parent_run: TrackedRun,
        cluster: RayCluster,
        update_progress: Callable[[int], None],
    ) -> None:
        self.results_file, self.get_shards, self.parent, self.cluster, self.update_progress = (
            results_file,
            get_shards,
            parent_run,
            cluster,
            update_progress,
        )
        self.trained = 0
        self.failed: dict[str, str] = {}
        self._pending_runs = enumerate(plan)
        self._active_runs: dict[int, _ActiveRun] = {}

    def share(self, config: RunConfig) -> WorkerResources:
        return self.cluster.share(config.train, config.sweep.cpus, config.sweep.gpus)

    def get_next_task(self) -> "TrialTask | None":
        from treewright.orchestration.tuning.ray_tune import TrialTask

        for trial_number, planned_run in self._pending_runs:
            if not (run_directory := self._lock_run_directory(planned_run)):
                self.update_progress(1)
                continue
            config = load_config(planned_run.cell.config, {"seed": planned_run.seed})
            shards = self.get_shards(config)
            input_digest = hash_json([shards, compute_code_digests([config.recipe])])
            if run_directory.state.get("made_by") != input_digest:
                shutil.rmtree(run_directory.checkpoints, ignore_errors=True)
                run_directory.save_state(made_by=input_digest, run_id=None, result=None, seconds=0.0)
            run = self.parent.tracker.open_run(planned_run.name, run_directory.state["run_id"], self.parent)
            self._active_runs[trial_number] = _ActiveRun(planned_run, run_directory, run)
            run.log_params(get_config_params(config))
            run.wait()  # resuming requires the run id
            run_directory.save_state(run_id=run.id)
            job = TrainingJob(config.recipe, shards, run_directory.path / "model", run_directory.checkpoints)
            if not (run_directory.state["result"] and job.output.is_dir()):
                run_directory.save_state(result=None)
                return TrialTask(trial_number, [job.from_here()], [], self.share(config), config.ray.retries)
            self.close(trial_number)  # interrupted between training and evaluation
        return None

    def _lock_run_directory(self, planned_run: PlannedRun) -> RunDirectory | None:
        """Lock and return the run's directory, shared by all tables. None if it is locked or already evaluated."""
        key = hash_json([planned_run.cell.recipe, planned_run.data, planned_run.seed, self.results_file.path])
        run_directory = RunDirectory(get_home_directory() / "runs" / f"cell-{key[:16]}")
        try:
            run_directory.lock.acquire()
        except Timeout:
            logger.info("%s: another command is running it", planned_run.name)
            return None
        run_directory.reload()
        if self._read_unscored_beams(planned_run):
            return run_directory
        _delete_run_directory(run_directory)
        return None

    def _read_unscored_beams(self, planned_run: PlannedRun) -> list[dict[str, Any]]:
        return planned_run.get_unscored_beams({result.key for result in self.results_file.read()})

    def hear(self, trial_number: int, report: "TrialReport") -> None:
        active_run = self._active_runs[trial_number]
        active_run.error = report.get("error")
        active_run.run_directory.save_state(
            seconds=active_run.run_directory.state["seconds"] + report["spent"], result=report.get("result")
        )
        for epoch, metrics in report["epochs"]:
            active_run.run.log_metrics(metrics, epoch)

    def close(self, trial_number: int, error: str | None = None) -> None:
        active_run = self._active_runs[trial_number]
        name, error = active_run.planned_run.name, error or active_run.error
        if active_run.run_directory.state["result"]:
            try:
                for beam in self._read_unscored_beams(active_run.planned_run):
                    self._evaluate_and_record(active_run, beam)
                self.trained += 1
                _delete_run_directory(active_run.run_directory)
                error = None
            except TreewrightError as scoring_error:
                error = str(scoring_error)
        if error:
            self.failed[name] = redact_secrets(error)
            active_run.run.log_tags({"error": error[:5000]})
            logger.warning("%s failed: %s", name, self.failed[name])
        active_run.run.end("FAILED" if error else "FINISHED" if active_run.run_directory.state["result"] else "KILLED")
        active_run.run_directory.lock.release()
        del self._active_runs[trial_number]
        self.update_progress(1)

    def _evaluate_and_record(self, active_run: _ActiveRun, beam: dict[str, Any]) -> None:
        import treewright.models.evaluation  # noqa: F401 (excludes the torch import from score_seconds)

        cell, model_directory, training_result = (
            active_run.planned_run.cell,
            active_run.run_directory.path / "model",
            active_run.run_directory.state["result"],
        )
        start_time = time.process_time()
        evaluation = evaluate(model_directory, split="test", beam=beam, plugins=True)
        score_seconds = time.process_time() - start_time
        metrics = [key for key, value in evaluation.records[0].items() if isinstance(value, bool)]
        result = EvaluationRecord(
            preset=cell.preset,
            overrides=redact_secrets(json.loads(json.dumps(cell.overrides, default=str))),
            seed=active_run.planned_run.seed,
            beam=beam,
            recipe=cell.recipe,
            data=active_run.planned_run.data,
            stanza=read_card(model_directory).syntax,
            version=version("treewright"),
            time=datetime.now(UTC).isoformat(timespec="seconds"),
            test=_round_scores(evaluation.scores),
            dev=_round_scores(training_result["dev_scores"]),
            train_seconds=round(active_run.run_directory.state["seconds"], 1)
            if cell.config.train.workers == 1
            else None,
            score_seconds=round(score_seconds, 1),
            sentence_ms=_measure_latency_ms(model_directory, beam, evaluation.parses),
            marks={key: pack_flags([record.get(key, False) for record in evaluation.records]) for key in metrics},
            **{key: training_result[key] for key in ("parameters", "processor", "device")},
        )
        self.results_file.append([result])
        prefix = "".join(f"{key}-{value}/" for key, value in beam.items())
        active_run.run.log_metrics({f"{prefix}test_{metric}": score for metric, score in result.test.items()})
        active_run.run.log_metrics({f"best_dev_{metric}": score for metric, score in result.dev.items()})
        active_run.run.log_tags({"data_fingerprint": training_result["fingerprint"], "recipe": cell.recipe})
        logger.info(
            "%s: %s%s %.4f", active_run.planned_run.name, prefix, cell.measure, result.test.get(cell.measure, nan)
        )

    def suspend_open_runs(self) -> None:
        """End the active MLflow runs. Their checkpoints are retained for the next invocation."""
        for active_run in self._active_runs.values():
            active_run.run.end("KILLED")
            active_run.run_directory.lock.release()


def _measure_latency_ms(model_directory: Path, beam: dict[str, Any], parses: Sequence[Parse]) -> float | None:
    """Return the median latency per sentence, in CPU time of a single thread, since other runs share the machine."""
    from treewright.models.parser import Parser
    from treewright.models.tensors.runtime import apply_training_settings

    parser, durations = Parser.load(model_directory, beam=beam, plugins=True), []
    sentences = [parse.sentence for parse in parses if parse.sentence]
    with apply_training_settings(1):
        for sentence in Random(0).sample(sentences, min(LATENCY_SAMPLE_SIZE, len(sentences))):
            start_time = time.thread_time()
            parser.parse_sentences([sentence])
            durations.append(time.thread_time() - start_time)
    return round(1e3 * median(durations), 2) if durations else None


def _delete_run_directory(run_directory: RunDirectory) -> None:
    shutil.rmtree(run_directory.path, ignore_errors=True)
    run_directory.lock.release()


def _round_scores(scores: dict[str, float]) -> dict[str, float]:
    return {name: round(score, 6) for name, score in scores.items() if name != "examples_per_second"}
