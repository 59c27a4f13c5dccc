"""The `sweep` command for a table: trains and evaluates each run that is missing from the results file."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from treewright.config.loader import Overrides
from treewright.config.option_checks import check_beam_applies
from treewright.config.schema import SweepConfig
from treewright.orchestration.distributed.cluster import open_ray_cluster, validate_resource_request
from treewright.orchestration.run_directory import acquire_run_directory
from treewright.orchestration.tracking.runs import Tracker
from treewright.orchestration.tuning.sweep import ShardCache
from treewright.pipeline.config import PrepareConfig
from treewright.pipeline.prepare import prepare
from treewright.preprocessing.languages.base import load_language
from treewright.studies.controller import PlannedRun, TableController
from treewright.studies.fingerprints import compute_data_fingerprints
from treewright.studies.results import ResultsFile
from treewright.studies.specification import Study, StudyCell, TableSource, load_table
from treewright.utils.errors import TreewrightError
from treewright.utils.hashing import hash_json
from treewright.utils.progress import track_progress

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TableRun:
    results: Path
    runs: int  # required by the selected cells; cells with the same recipe share runs
    trained: int  # by this call
    left: list[str]  # runs still missing from the results file
    failed: dict[str, str]  # error message by run name
    run_id: str | None


def run_table(
    table: TableSource,
    overrides: Overrides = (),
    *,
    results: str | os.PathLike[str] | None = None,
    rows: Sequence[str] = (),
    columns: Sequence[str] = (),
    seeds: int | None = None,
    dry_run: bool = False,
) -> TableRun:
    """Train each cell of `table` with each seed, evaluate it on test, and append it to `results` if missing.

    `rows` and `columns` take names or glob patterns. `seeds` is the maximum number of seeds per cell. Repeating the
    call resumes.
    """
    if seeds is not None and seeds < 1:
        raise TreewrightError(f"seeds is {seeds}; pass 1 or more, or leave it out to run every seed")
    study, results_file = load_table(table, overrides), ResultsFile(results)
    plan = _plan_runs(study, study.part(rows, columns), seeds)

    def list_missing_runs() -> list[PlannedRun]:
        scored_keys = {result.key for result in results_file.read()} if results_file.path.exists() else set()
        return [run for run in plan if run.get_unscored_beams(scored_keys)]

    if dry_run or not list_missing_runs():
        return TableRun(results_file.path, len(plan), 0, [run.name for run in list_missing_runs()], {}, None)
    results_file.append()  # detects an unwritable path before any training
    controller = _execute_runs(study, list_missing_runs(), results_file)
    remaining_names = [run.name for run in list_missing_runs()]
    return TableRun(
        results_file.path, len(plan), controller.trained, remaining_names, controller.failed, controller.parent.id
    )


def _plan_runs(study: Study, cells: Sequence[StudyCell], max_seeds: int | None) -> list[PlannedRun]:
    """Order runs by seed index, so that an interrupted table has results for every cell."""
    fingerprints = {corpus: compute_data_fingerprints(corpus) for corpus in {cell.config.corpus for cell in cells}}
    entries = [(seed_index, cell, seed) for cell in cells for seed_index, seed in enumerate(cell.seeds[:max_seeds])]
    plan: dict[tuple[str, int], PlannedRun] = {}
    for _, cell, seed in sorted(entries, key=lambda entry: entry[0]):
        # The model is deleted afterward, so it is also evaluated for unselected cells that share it.
        sharing_cells = [other for other in study.cells.values() if other.recipe == cell.recipe and seed in other.seeds]
        beams = {hash_json(other.beam): other.beam for other in sharing_cells}
        plan.setdefault(
            (cell.recipe, seed), PlannedRun(cell, seed, fingerprints[cell.config.corpus], [*beams.values()])
        )
    return [*plan.values()]


def _execute_runs(study: Study, plan: list[PlannedRun], results_file: ResultsFile) -> TableController:
    configs = [*{run.cell.recipe: run.cell.config for run in plan}.values()]
    first_config = configs[0]
    if any(config.sweep.space for config in configs):
        raise TreewrightError("a table searches nothing; make rows or columns of the keys in sweep.space")
    for request in {(config.train, config.sweep.cpus, config.sweep.gpus) for config in configs}:
        validate_resource_request(*request)
    for run in plan:
        config = run.cell.config
        for beam in filter(None, run.beams):
            check_beam_applies(beam, load_language(config.language), config.model)
    tracker, get_shards = Tracker(first_config.tracking), ShardCache()
    logger.info("%d runs to go; each is added to %s", len(plan), results_file.path)
    with acquire_run_directory(
        study.name, [study.name, results_file.path, tracker.uri, tracker.experiment_id]
    ) as run_directory:
        get_shards.protect_shards(run_directory)
        for config in configs:
            get_shards(config)
            # Same options as `evaluate`: errors surface now, and score_seconds excludes parsing.
            prepare(config.corpus, config.recipe.examples, PrepareConfig(max_rejected=1), ["test"])
        parent_run = tracker.open_run(study.name, run_directory.state.get("run_id"))
        with parent_run.running(), open_ray_cluster() as cluster, track_progress("Runs", len(plan)) as update_progress:
            from treewright.orchestration.tuning.ray_tune import run_trials
            from treewright.studies.trial import run_table_trial

            run_directory.save_state(run_id=parent_run.id)
            parent_run.end_children({})
            parent_run.log_tags({"results": results_file.path})
            controller = TableController(plan, results_file, get_shards, parent_run, cluster, update_progress)
            capacity = min(resources.fits() for resources in set(map(controller.share, configs)))
            concurrency = min(capacity, first_config.sweep.concurrency or capacity)
            try:
                sweep_config = SweepConfig(asha=False, minutes=first_config.sweep.minutes)
                run_trials(controller, sweep_config, [], concurrency, first_config.ray.retries, run_table_trial)
            finally:
                controller.suspend_open_runs()
        if controller.trained == len(plan):
            run_directory.finish()
    return controller
