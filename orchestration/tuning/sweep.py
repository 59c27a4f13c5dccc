"""The `sweep` command: hyperparameter search on dev pairs, then publication of the best model."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean

from treewright.config.keys import flatten_config
from treewright.config.loader import ConfigSource, Overrides, load_config
from treewright.config.schema import Range, RunConfig
from treewright.models.serialization.model_card import read_card, update_card
from treewright.orchestration.distributed.cluster import open_ray_cluster, validate_resource_request
from treewright.orchestration.preparation import ShardUris, check_config_applies, prepare_from_config
from treewright.orchestration.run_directory import (
    RunDirectory,
    acquire_run_directory,
    compute_code_digests,
    get_shard_keys,
)
from treewright.orchestration.tracking.promotion import validate_model_name
from treewright.orchestration.tracking.runs import TrackedRun, Tracker, get_config_params
from treewright.orchestration.training import TrainResult, build_train_result, publish_model, train_or_resume
from treewright.orchestration.tuning.controller import (
    RUN_STATUS,
    SweepController,
    format_setting,
    get_seed_model_directory,
    get_seed_result_path,
    read_trials,
)
from treewright.orchestration.tuning.search_space import Setting, Trial, plan_settings, validate_search_space
from treewright.preprocessing.corpora.splits import has_split
from treewright.utils.errors import TreewrightError
from treewright.utils.hashing import hash_json
from treewright.utils.progress import track_progress
from treewright.utils.redaction import redact_secrets

logger = logging.getLogger(__name__)

_RESOURCE_KEYS = {"workers", "threads", "device"}


@dataclass(frozen=True)
class BestModel(TrainResult):
    trial: int
    setting: Setting
    dev_score: float  # the mean over its seeds
    retrained: bool  # on all of train, so its dev scores and calibration are inherited


@dataclass(frozen=True)
class SweepResult:
    trials: list[Trial]  # best first
    best: BestModel
    run_id: str | None


class ShardCache:
    """Prepares shards once per distinct corpus and example config."""

    def __init__(self) -> None:
        self.shards_by_key: dict[str, ShardUris] = {}
        self.run_directory: RunDirectory | None = None

    def __call__(self, config: RunConfig) -> ShardUris:
        key = hash_json([config.corpus.model_dump(), config.recipe.examples.model_dump()])
        if key not in self.shards_by_key:
            self.shards_by_key[key] = prepare_from_config(config).splits
            self.protect_shards(self.run_directory)
        return self.shards_by_key[key]

    def protect_shards(self, run_directory: RunDirectory | None) -> None:
        """Record the cached shards in the state of `run_directory`, so that `clean` retains them."""
        self.run_directory = run_directory
        if run_directory:
            run_directory.save_state(
                shards=[hash_json(uri) for shards in self.shards_by_key.values() for uri in shards.values()]
            )


def sweep(config: ConfigSource, overrides: Overrides = (), *, register: str | None = None) -> SweepResult:
    """Search the config's `sweep.space` with Ray Tune. Repeating the call resumes an interrupted sweep."""
    run_config = load_config(config, overrides)
    validate_model_name(register)
    validate_search_space(run_config.sweep)
    has_dev = has_split(run_config.corpus, "dev")
    if not has_dev and not run_config.corpus.holdout:
        run_config = load_config(run_config, {"corpus.holdout": run_config.sweep.holdout})
    plan = plan_settings(run_config.sweep, run_config.seed)
    planned_configs = [load_config(run_config, setting) for setting in plan or _list_covering_settings(run_config)]
    for trial_config in planned_configs:
        check_config_applies(trial_config)
    tracker = Tracker(run_config.tracking)
    for train_config in {
        trial_config.train.model_dump_json(include=_RESOURCE_KEYS): trial_config.train
        for trial_config in planned_configs
    }.values():
        validate_resource_request(train_config, run_config.sweep.cpus, run_config.sweep.gpus)
    get_shards = ShardCache()
    identity = [
        run_config.model_dump(exclude={"prepare": True, "ray": True, "tracking": True, "sweep": {"concurrency"}}),
        [get_shard_keys(get_shards(trial_config)) for trial_config in planned_configs],
        compute_code_digests(trial_config.recipe for trial_config in planned_configs),
        (tracker.uri, tracker.experiment_id),
    ]
    run_name = run_config.tracking.run_name or "sweep"
    with acquire_run_directory(run_name, identity, run_config.tracking.storage) as run_directory:
        parent_run = tracker.open_run(run_name, run_directory.state.get("run_id"))
        with parent_run.running():
            run_directory.save_state(run_id=parent_run.id)
            parent_run.end_children(
                {trial.run_id: RUN_STATUS.get(trial.status, "KILLED") for trial in read_trials(run_directory)}
            )
            get_shards.protect_shards(run_directory)
            shared_params = {
                key: value for key, value in get_config_params(run_config).items() if key not in run_config.sweep.space
            }
            parent_run.log_params(
                shared_params
                | flatten_config(run_config.sweep.model_dump(mode="json", exclude={"concurrency"}), "sweep.")
            )
            if not run_directory.state.get("searched"):
                _run_search(run_config, plan, planned_configs, get_shards, run_directory, parent_run)
            trials = sorted(read_trials(run_directory), key=Trial.rank)
            parent_run.log_dict_artifact({"trials": [vars(trial) for trial in trials]}, "trials.json")
            if not trials or trials[0].score is None:
                run_directory.finish()  # a rerun starts from scratch: the cause may be outside the config
                cause = next((trial.error for trial in trials if trial.error), "time ran out; raise sweep.minutes")
                raise TreewrightError(f"no trial finished: {cause}")
            best = _publish_best_model(
                load_config(run_config, trials[0].setting),
                trials[0],
                has_dev,
                get_shards,
                run_directory,
                parent_run,
                register,
            )
        if best.model_uri:
            run_directory.finish()
    return SweepResult([replace(trial, setting=redact_secrets(trial.setting)) for trial in trials], best, parent_run.id)


def _list_covering_settings(config: RunConfig) -> list[Setting]:
    """Return settings that together cover every listed value and both bounds of each range, for Optuna searches."""
    space = {
        key: [dimension.low, dimension.high] if isinstance(dimension, Range) else dimension
        for key, dimension in config.sweep.space.items()
    }
    base_setting = {key: values[0] for key, values in space.items()}
    return [base_setting, *(base_setting | {key: value} for key, values in space.items() for value in values[1:])]


def _run_search(
    config: RunConfig,
    plan: list[Setting] | None,
    planned_configs: list[RunConfig],
    get_shards: Callable[[RunConfig], ShardUris],
    run_directory: RunDirectory,
    parent_run: TrackedRun,
) -> None:
    with (
        open_ray_cluster() as cluster,
        track_progress("Trials", len(plan) if plan else config.sweep.trials) as update_progress,
    ):
        from treewright.orchestration.tuning.ray_tune import run_trials

        controller = SweepController(config, plan, get_shards, run_directory, parent_run, cluster, update_progress)
        if controller.trials:
            logger.info("Resuming %s", run_directory.path)
        capacity = min(resources.fits() for resources in set(map(controller.share, planned_configs)))
        concurrency = min(capacity, config.sweep.concurrency or capacity)
        try:
            run_trials(controller, config.sweep, controller.trials, concurrency, config.ray.retries)
            controller.close_remaining_trials()
        finally:
            controller.suspend_open_runs()
    run_directory.save_state(searched=True)


def _publish_best_model(
    config: RunConfig,
    trial: Trial,
    has_dev: bool,
    get_shards: Callable[[RunConfig], ShardUris],
    run_directory: RunDirectory,
    parent_run: TrackedRun,
    register: str | None,
) -> BestModel:
    """Publish the best seed of `trial` or, if it was selected on held-out pairs, a model retrained on all of train."""
    assert trial.score is not None
    shards = get_shards(config)
    seeds = range(config.seed, config.seed + config.sweep.seeds)
    results = {seed: json.loads(get_seed_result_path(run_directory, trial, seed).read_bytes()) for seed in seeds}
    parent_run.log_tags({"best_setting": format_setting(trial.setting), "best_trial_run_id": trial.run_id})
    parent_run.log_metrics({"dev_score": trial.score})
    if has_dev:
        seed = max(seeds, key=lambda seed: results[seed]["dev_score"])
        model_directory, result = get_seed_model_directory(run_directory, trial, seed), results[seed]
    else:
        logger.info("Training the winner (%s) on all of train", format_setting(trial.setting))
        run = parent_run.tracker.open_run(
            "winner, on all of train", run_directory.state.get("winner_run_id"), parent_run
        )
        with run.running():
            run.wait()
            run_directory.save_state(winner_run_id=run.id)
            full_data_config = load_config(config, {"corpus.holdout": 0})
            # Without held-out pairs there is no calibration, so abstention is off until the trial's is copied.
            result = train_or_resume(
                load_config(full_data_config, {"beam.min_confidence": 0}), shards, run_directory, run
            )
            seed_scores = [result["dev_scores"] for result in results.values()]
            inherited_scores = {
                metric: fmean(scores.get(metric, 0) for scores in seed_scores) for metric in max(seed_scores, key=len)
            }
            model_directory, result = run_directory.path / "model", result | {"dev_scores": inherited_scores}
            calibration = read_card(get_seed_model_directory(run_directory, trial, config.seed)).calibration
            update_card(
                model_directory, recipe=full_data_config.recipe, dev_scores=inherited_scores, calibration=calibration
            )
            run.log_metrics({"inherited_dev_score": trial.score})
    parent_run.log_tags({"data_fingerprint": result["fingerprint"], "model_folder": model_directory})
    train_result = build_train_result(
        run_directory,
        model_directory,
        parent_run,
        result,
        *publish_model(parent_run, run_directory, model_directory, register, config.corpus, shards),
    )
    return BestModel(
        **vars(train_result),
        trial=trial.number,
        setting=redact_secrets(trial.setting),
        dev_score=trial.score,
        retrained=not has_dev,
    )
