"""Sweep overhead relative to the trials' time. Shards are prepared first, and each trial fully trains one seed."""

import json
import os
from pathlib import Path

import treewright
from benchmarks.case import BenchmarkCase, use_temporary_home
from benchmarks.inputs import load_case_config
from benchmarks.processes import print_row, run_command
from benchmarks.runs import compute_step_seconds, create_store
from treewright.orchestration.tuning.search_space import plan_settings

CONCURRENCY = min(2, os.cpu_count() or 1)
FULL_TRIAL_OVERRIDES = ("sweep.seeds=1", "sweep.asha=false", f"sweep.concurrency={CONCURRENCY}")


def measure(case: BenchmarkCase) -> None:
    config = load_case_config(case, *FULL_TRIAL_OVERRIDES)
    with use_temporary_home():
        for setting in plan_settings(config.sweep, config.seed) or ():
            treewright.prepare(config, setting)
        create_store(config)
        command_result = run_command("sweep", *case.config(*FULL_TRIAL_OVERRIDES), "--json")
        sweep_result = json.loads(command_result.output)
        trial_seconds, step_seconds, starts, ends = 0.0, 0.0, [], []
        for trial in sweep_result["trials"]:
            (result_file,) = Path(trial["models"]).glob("seed-*.json")  # written as the trial ends
            trial_seconds += trial["seconds"]
            step_seconds += compute_step_seconds(json.loads(result_file.read_bytes()), config)
            ends.append(result_file.stat().st_mtime)
            starts.append(ends[-1] - trial["seconds"])
    # The best trial is retrained alone. Trial time includes reporting, so the true time is between the two totals.
    retrain_seconds = compute_step_seconds(sweep_result["best"], config) if sweep_result["best"]["retrained"] else 0.0
    ideal_trial_seconds, ideal_step_seconds = (
        total / CONCURRENCY + retrain_seconds for total in (trial_seconds, step_seconds)
    )
    print_row(
        f"`sweep` {case.name}, {len(ends)} trials, {CONCURRENCY} at once",
        f"{command_result.seconds:.0f} s: {command_result.seconds / ideal_trial_seconds - 1:.0%} over the "
        f"trials' clocks ({ideal_trial_seconds:.0f} s), and "
        f"{command_result.seconds / ideal_step_seconds - 1:.0%} over their training steps alone "
        f"({ideal_step_seconds:.0f} s); "
        f"{command_result.seconds - retrain_seconds - (max(ends) - min(starts)):.0f} s went on starting and ending",
        "",
    )
