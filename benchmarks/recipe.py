"""End-to-end CLI time, from the corpus and an empty TREEWRIGHT_HOME to a test score."""

import json

from benchmarks.case import BenchmarkCase, use_temporary_home
from benchmarks.inputs import load_case_config
from benchmarks.processes import print_row, run_command
from benchmarks.runs import compute_step_seconds


def measure(case: BenchmarkCase) -> None:
    with use_temporary_home():
        training = run_command("train", *case.config(), "--json")
        result = json.loads(training.output)
        evaluation = run_command("evaluate", result["model"], "--device", case.device, "--json")
    print_row(
        f"{case.name}, corpus to scored model",
        f"{training.seconds + evaluation.seconds:.1f} s: `train` {training.seconds:.1f}, of which its steps "
        f"{compute_step_seconds(result, load_case_config(case)):.1f}, and `evaluate` {evaluation.seconds:.1f}; "
        f"exact match {json.loads(evaluation.output)['exact_match']:.1%}",
        max(training.megabytes, evaluation.megabytes),
    )
