"""The driver-side sweep controller: creates trials, and records their reports on disk and in MLflow."""

import json
import logging
import shutil
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any

from treewright.config.loader import load_config
from treewright.config.schema import RunConfig
from treewright.models.serialization.model_card import update_card
from treewright.orchestration.distributed.cluster import RayCluster, WorkerResources
from treewright.orchestration.distributed.training_job import TrainingJob
from treewright.orchestration.preparation import ShardUris
from treewright.orchestration.run_directory import RunDirectory
from treewright.orchestration.tracking.runs import TrackedRun, get_config_params
from treewright.orchestration.tuning.search_space import Setting, Trial, suggest_setting
from treewright.utils.atomic_files import write_atomically
from treewright.utils.errors import TreewrightError
from treewright.utils.redaction import redact_secrets

if TYPE_CHECKING:
    from treewright.orchestration.tuning.ray_tune import TrialReport, TrialTask

logger = logging.getLogger(__name__)

RUN_STATUS = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}


def format_setting(setting: Setting) -> str:
    """Format `setting` as `key=value` pairs, with passwords redacted."""
    assignments = (
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}" for key, value in setting.items()
    )
    return str(redact_secrets(" ".join(assignments) or "seeds"))


def read_trials(run_directory: RunDirectory) -> list[Trial]:
    """Load the trials stored in `run_directory`, ordered by trial number."""
    trials = [
        Trial(
            **json.loads(trial_file.read_bytes()) | {"models": str(trial_file.parent)}
        )  # the stored path may be from another machine
        for trial_file in run_directory.path.glob("trials/*/trial.json")
    ]
    return sorted(trials, key=lambda trial: trial.number)


def get_seed_model_directory(run_directory: RunDirectory, trial: Trial, seed: int) -> Path:
    return run_directory.path / "trials" / str(trial.number) / f"seed-{seed}"


def get_seed_result_path(run_directory: RunDirectory, trial: Trial, seed: int) -> Path:
    """Return the path of the JSON file that stores the `TrainingResult` for `seed`."""
    return get_seed_model_directory(run_directory, trial, seed).with_suffix(".json")


class SweepController:
    def __init__(
        self,
        config: RunConfig,
        planned_settings: list[Setting] | None,
        get_shards: Callable[[RunConfig], ShardUris],
        run_directory: RunDirectory,
        parent_run: TrackedRun,
        cluster: RayCluster,
        update_progress: Callable[[int], None],
    ) -> None:
        self.config, self.planned_settings, self.get_shards = config, planned_settings, get_shards
        self.run_directory, self.parent_run, self.cluster, self.update_progress = (
            run_directory,
            parent_run,
            cluster,
            update_progress,
        )
        self.trials = read_trials(run_directory)
        self._interrupted_trials = [trial for trial in self.trials if trial.status == "running"]
        self._open_runs: dict[int, TrackedRun] = {}  # by trial number
        update_progress(len(self.trials) - len(self._interrupted_trials))

    def share(self, config: RunConfig) -> WorkerResources:
        return self.cluster.share(config.train, config.sweep.cpus, config.sweep.gpus)

    def get_next_task(self) -> "TrialTask | None":
        """Return the next trial's task, interrupted trials first, or None if no trial remains."""
        while trial := self._get_next_trial():
            self._open_runs[trial.number] = self._open_run(trial)
            try:
                task = self._create_task(trial)
            except TreewrightError as error:  # only a setting just suggested by Optuna can be invalid
                self.close(trial.number, str(error))
                continue
            if len(trial.seed_scores) < len(task.jobs):
                return task
            self.close(trial.number)
        return None

    def _open_run(self, trial: Trial) -> TrackedRun:
        return self.parent_run.tracker.open_run(format_setting(trial.setting), trial.run_id, self.parent_run)

    def _get_next_trial(self) -> Trial | None:
        if self._interrupted_trials:
            return self._interrupted_trials.pop(0)
        trial_number = len(self.trials)
        if self.planned_settings is None:
            setting = suggest_setting(self.config.sweep, self.config.seed, self.trials)
        else:
            setting = self.planned_settings[trial_number] if trial_number < len(self.planned_settings) else None
        if setting is None:
            return None
        self.trials.append(
            Trial(trial_number, setting, models=str(self.run_directory.path / "trials" / str(trial_number)))
        )
        return self.trials[-1]

    def _create_task(self, trial: Trial) -> "TrialTask":
        from treewright.orchestration.tuning.ray_tune import TrialTask

        config = load_config(self.config, trial.setting)
        shards = self.get_shards(config)
        jobs = [
            TrainingJob(
                config.recipe.model_copy(update={"seed": seed}),
                shards,
                get_seed_model_directory(self.run_directory, trial, seed),
                self.run_directory.checkpoints / str(trial.number) / str(seed),
            ).from_here()
            for seed in range(config.seed, config.seed + config.sweep.seeds)
        ]
        self._open_runs[trial.number].log_params(get_config_params(config))
        self._open_runs[trial.number].wait()  # resuming the sweep requires the run id
        self._save_trial(trial)
        return TrialTask(trial.number, jobs, list(trial.seed_scores), self.share(config), config.ray.retries)

    def hear(self, trial_number: int, report: "TrialReport") -> None:
        """Record `report` in the trial's state and in its MLflow run."""
        trial, run = self.trials[trial_number], self._open_runs[trial_number]
        trial.error = report.get("error")
        trial.seconds += report.get("spent", 0.0)
        for epoch, metrics in report.get("epochs", ()):
            run.log_metrics(self._prefix_with_seed(metrics, report["seed"]), epoch)
        if "result" in report:
            result = report["result"]
            update_card(get_seed_model_directory(self.run_directory, trial, report["seed"]))
            write_atomically(
                get_seed_result_path(self.run_directory, trial, report["seed"]), json.dumps(result).encode()
            )
            trial.seed_scores[report["runs"] - 1 :] = [result["dev_score"]]  # a retried trial repeats a seed
            run.log_tags({"data_fingerprint": result["fingerprint"]})
            run.log_metrics(
                self._prefix_with_seed(
                    {f"best_dev_{metric}": score for metric, score in result["dev_scores"].items()}, report["seed"]
                )
            )
        if "score" in report:
            trial.curve = [point for point in trial.curve if point[0] < report["runs"]]
            trial.curve.append((report["runs"], report["score"]))
            self._save_trial(trial)

    def _prefix_with_seed(self, metrics: dict[str, float], seed: int) -> dict[str, float]:
        return (
            {f"seed{seed}/{key}": value for key, value in metrics.items()} if self.config.sweep.seeds > 1 else metrics
        )

    def close(self, trial_number: int, error: str | None = None) -> None:
        """Set the trial's final status, end its MLflow run and delete its checkpoints."""
        trial, run = self.trials[trial_number], self._open_runs[trial_number]
        trial.error = redact_secrets(error or trial.error)
        if len(trial.seed_scores) == self.config.sweep.seeds:
            trial.status, trial.score, trial.error = "finished", fmean(trial.seed_scores), None
            deviation_metrics: dict[str, Any] = (
                {"dev_score_sd": stdev(trial.seed_scores)} if len(trial.seed_scores) > 1 else {}
            )
            run.log_metrics({"dev_score": trial.score} | deviation_metrics)
        else:
            trial.status = "failed" if trial.error else "stopped"
        self._save_trial(trial)
        run.log_tags({"trial_status": trial.status} | ({"error": trial.error[:5000]} if trial.error else {}))
        self._open_runs.pop(trial_number).end(RUN_STATUS[trial.status])
        shutil.rmtree(self.run_directory.checkpoints / str(trial_number), ignore_errors=True)
        self.update_progress(1)
        detail = trial.error or (trial.score is not None and f"dev score {trial.score:.4f}")
        logger.info(
            "Trial %d (%s) %s%s",
            trial_number,
            format_setting(trial.setting),
            trial.status,
            f": {detail}" if detail else "",
        )

    def close_remaining_trials(self) -> None:
        """Close the open and interrupted trials when the time budget expires."""
        for trial in self._interrupted_trials:
            self._open_runs[trial.number] = self._open_run(trial)
        for trial_number in list(self._open_runs):
            self.close(trial_number)

    def suspend_open_runs(self) -> None:
        """End the open trials' MLflow runs. On disk they stay `running`, so the next invocation resumes them."""
        for trial_number, run in self._open_runs.items():
            run.end("KILLED")
            run.wait()
            self._save_trial(self.trials[trial_number])

    def _save_trial(self, trial: Trial) -> None:
        trial.run_id = self._open_runs[trial.number].id
        trial_file = self.run_directory.path / "trials" / str(trial.number) / "trial.json"
        write_atomically(trial_file, json.dumps(asdict(trial)).encode())
