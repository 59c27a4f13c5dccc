"""Runs a sweep's trials under Ray Tune. Import this module only after Ray's safe defaults have been applied.

A trial trains its seeds sequentially. Its time attribute counts runs (1.5 is halfway through the second seed), and its
score is the mean over the seeds so far. ASHA therefore compares equal work, and all final means cover the same seeds.
"""

import logging
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Protocol

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from treewright.config.schema import SweepConfig
from treewright.orchestration.distributed.cluster import WorkerResources, remove_orphaned_placement_groups
from treewright.orchestration.distributed.training_job import EpochCallback, TrainingJob
from treewright.orchestration.tuning.search_space import Trial
from treewright.utils.errors import TreewrightError

if TYPE_CHECKING:
    from treewright.models.training.trainer import EpochReport, TrainingResult

logger = logging.getLogger(__name__)

TrialReport = dict[str, Any]


@dataclass(frozen=True)
class TrialTask:
    """The inputs of a trial's process."""

    number: int
    jobs: list[TrainingJob]  # one per seed
    scores: list[float]  # dev scores of the completed seeds
    share: WorkerResources
    retries: int

    def train(self, job: TrainingJob, on_epoch: EpochCallback) -> "TrainingResult":
        """Run `job` in the trial's process, which reserves the resources, or on several workers that it starts."""
        if self.share.workers == 1:
            return job.run(on_epoch)
        from treewright.orchestration.distributed.worker_group import train_on_workers

        return train_on_workers(job, self.share, self.retries, on_epoch)


class TrialReporter:
    """Sends a trial's reports. Each blocks on the driver, so epochs are buffered until a score or checkpoint."""

    def __init__(self, job: TrainingJob, clock: Callable[[], float]) -> None:
        self.seed, self.clock, self.last_report_time = job.recipe.seed, clock, clock()
        self.buffered_epochs: list[tuple[int, dict[str, float]]] = []

    def hold(self, report: "EpochReport") -> None:
        self.buffered_epochs.append((report.epoch, report.metrics))

    def send(self, **fields: object) -> None:
        previous_time, self.last_report_time = self.last_report_time, self.clock()
        epochs, self.buffered_epochs = self.buffered_epochs, []
        tune.report(fields | {"seed": self.seed, "epochs": epochs, "spent": self.last_report_time - previous_time})


class TrialController(Protocol):
    """The driver-side interface that supplies tasks and receives their results."""

    def get_next_task(self) -> TrialTask | None: ...
    def hear(self, trial_number: int, report: TrialReport) -> None: ...
    def close(self, trial_number: int, error: str | None = None) -> None: ...


def run_trials(
    controller: TrialController,
    config: SweepConfig,
    previous_trials: Sequence[Trial],
    concurrency: int,
    retries: int,
    trainable: Callable[[dict[str, TrialTask]], None] | None = None,
) -> None:
    """Run tasks until `controller` has none left or `config.minutes` expires. `trainable` replaces the default."""
    with tempfile.TemporaryDirectory(prefix="treewright-", ignore_cleanup_errors=True) as temporary_directory:
        tune.run(
            tune.with_resources(trainable or _run_trial, _get_trial_resources),
            name="sweep",
            storage_path=temporary_directory,  # state is in the sweep's run directory; Tune's contains pickles
            search_alg=_TaskSearcher(controller.get_next_task),
            scheduler=create_asha_scheduler(config, previous_trials),
            callbacks=[_ControllerCallback(controller)],
            num_samples=-1,
            max_concurrent_trials=concurrency,
            time_budget_s=config.minutes and config.minutes * 60,
            max_failures=retries,
            raise_on_failed_trial=False,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
            verbose=0,
        )


def create_asha_scheduler(config: SweepConfig, previous_trials: Sequence[Trial]) -> Any:
    """Return an ASHA scheduler with its rungs restored from `previous_trials`; None if ASHA does not apply."""
    if not (config.asha and config.space and config.grace < config.seeds):
        return None
    scheduler = _ResumableAsha(
        time_attr="runs",
        metric="score",
        mode="max",
        max_t=config.seeds,
        grace_period=config.grace,
        reduction_factor=config.reduction,
        stop_last_trials=False,
    )
    for trial in previous_trials:
        trial_stub = SimpleNamespace(config={"task": trial})
        scheduler.on_trial_add(None, trial_stub)
        for runs, score in trial.curve:
            scheduler.on_trial_result(None, trial_stub, {"runs": runs, "score": score})
    return scheduler


class _ResumableAsha(ASHAScheduler):  # type: ignore[misc]
    """Identifies trials by number, which is stable across restarts, so a passed rung is not evaluated again."""

    def on_trial_add(self, controller: Any, trial: Any) -> None:
        super().on_trial_add(controller, SimpleNamespace(trial_id=trial.config["task"].number))

    def on_trial_result(self, controller: Any, trial: Any, result: TrialReport) -> Any:
        return super().on_trial_result(controller, SimpleNamespace(trial_id=trial.config["task"].number), result)

    def on_trial_complete(self, controller: Any, trial: Any, result: TrialReport) -> None:
        """No-op: the last result has already been recorded."""

    def on_trial_remove(self, controller: Any, trial: Any) -> None:
        """No-op: the trial's scores stay in the rungs."""


def _get_trial_resources(config: dict[str, TrialTask]) -> Any:
    resources = config["task"].share
    # A multi-worker trial only waits, and a reserved CPU could starve its workers. Tune rejects an empty bundle.
    bundle = {"CPU": resources.cpus, "GPU": resources.gpus} if resources.workers == 1 else {"memory": 1024}
    return tune.PlacementGroupFactory([bundle])


def _run_trial(config: dict[str, TrialTask]) -> None:
    task = config["task"]
    scores = list(task.scores)
    try:
        for job in task.jobs[len(scores) :]:
            scores.append(_train_seed(task, job, scores))
    except Exception as error:  # noqa: BLE001 (the error would recur; Tune retries only a lost process)
        tune.report({"error": str(error) if isinstance(error, TreewrightError) else repr(error)})


def _train_seed(task: TrialTask, job: TrainingJob, scores: list[float]) -> float:
    reporter, epoch_count = TrialReporter(job, time.monotonic), job.recipe.train.epochs

    def on_epoch(report: "EpochReport") -> None:
        reporter.hold(report)
        if report.dev_score is not None and report.epoch < epoch_count:
            reporter.send(runs=len(scores) + report.epoch / epoch_count, score=fmean([*scores, report.dev_score]))
        elif report.checkpoint:
            reporter.send()

    result = task.train(job, on_epoch)
    if result.dev_score is None:
        raise TreewrightError("the dev set is empty; raise sweep.holdout or give a corpus.dev")
    reporter.send(result=asdict(result), runs=len(scores) + 1, score=fmean([*scores, result.dev_score]))
    return result.dev_score


class _TaskSearcher(Searcher):  # type: ignore[misc]
    def __init__(self, get_next_task: Callable[[], TrialTask | None]) -> None:
        super().__init__()
        self.get_next_task = get_next_task

    def suggest(self, trial_id: str) -> Any:
        task = self.get_next_task()
        return {"task": task} if task else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: TrialReport | None = None, error: bool = False) -> None:
        """No-op: `_ControllerCallback` notifies the controller."""

    def save(self, checkpoint_path: str) -> None:
        """No-op: the controller persists the search state."""


class _ControllerCallback(tune.Callback):  # type: ignore[misc]
    def __init__(self, controller: TrialController) -> None:
        self.controller = controller
        self.last_cleanup_time = time.monotonic()

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        if time.monotonic() - self.last_cleanup_time > 5 and any(
            trial.config["task"].share.workers > 1 for trial in trials
        ):
            remove_orphaned_placement_groups()
            self.last_cleanup_time = time.monotonic()

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: TrialReport, **info: Any) -> None:
        self.controller.hear(trial.config["task"].number, result)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.controller.close(trial.config["task"].number)

    def on_trial_recover(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        logger.warning("Trial %d was lost. It goes on from its last checkpoint.", trial.config["task"].number)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.controller.close(trial.config["task"].number, "its process was lost too often; it may lack memory")
