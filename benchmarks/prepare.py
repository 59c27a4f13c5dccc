"""`prepare` on every split of a corpus: rows per second after startup, and the total time of the command."""

import json
import statistics
from collections.abc import Iterable
from unittest import mock

import treewright
from benchmarks.case import BenchmarkCase, use_temporary_home
from benchmarks.inputs import load_case_config
from benchmarks.processes import CommandResult, print_row, run_command, time_call
from treewright.config.schema import RunConfig
from treewright.pipeline.job_process import reduce_gc_frequency
from treewright.pipeline.job_runner import WorkerTask
from treewright.preprocessing.config import SplitName
from treewright.preprocessing.corpora.splits import SPLITS, has_split


def list_splits(config: RunConfig) -> list[SplitName]:
    return [split for split in SPLITS if has_split(config.corpus, split)]


def run_prepare_command(case: BenchmarkCase) -> CommandResult:
    with use_temporary_home():
        return run_command(
            "prepare", *case.config(), *(f"--split={split}" for split in list_splits(load_case_config(case))), "--json"
        )


def time_warm_prepare(config: RunConfig, budget_seconds: float) -> float:
    """Return the median seconds from reading the corpus to writing the manifests, with all libraries imported."""

    def run_in_process(task: WorkerTask, work_items: Iterable[str], *_: object) -> None:
        process_item = task.start()
        for work_item in work_items:
            process_item(work_item)

    def time_prepare(splits: list[SplitName]) -> float:
        with use_temporary_home(), mock.patch("treewright.pipeline.prepare.run_job", run_in_process):
            return time_call(lambda: treewright.prepare(config, splits=splits))

    time_prepare(list_splits(config)[-1:])
    reduce_gc_frequency()
    durations = [time_prepare(list_splits(config))]
    while sum(durations) < budget_seconds:
        durations.append(time_prepare(list_splits(config)))
    return statistics.median(durations)


def measure(case: BenchmarkCase) -> None:
    command_result = run_prepare_command(case)
    result, seconds = json.loads(command_result.output), time_warm_prepare(load_case_config(case), case.seconds / 10)
    row_count = result["kept"] + result["rejected"]
    print_row(
        f"`prepare` {case.name}, {row_count:,} rows",
        f"{row_count / seconds:,.0f} rows/s once started; the command {command_result.seconds:.1f} s, "
        f"which leaves {command_result.seconds - seconds:.1f} s of start-up",
        command_result.megabytes,
    )
