"""`prepare`, and one epoch of `train`, on a corpus and on one ten times as large."""

import json

from benchmarks.case import BenchmarkCase, use_temporary_home
from benchmarks.inputs import load_case_config, read_shuffled_pairs, write_distinct_pairs
from benchmarks.processes import print_row, print_scaling_row, run_command
from benchmarks.runs import compute_step_seconds


def measure(case: BenchmarkCase) -> None:
    config = load_case_config(case, "train.epochs=1")
    pairs = read_shuffled_pairs(config.corpus, "train")
    prepare_results, train_results = {}, {}
    for size in case.sizes:
        with use_temporary_home() as home_directory:
            file = write_distinct_pairs(home_directory / "pairs.csv", pairs, size)
            arguments = case.config("train.epochs=1", "corpus.name=null", f"corpus.train={file}")
            prepare_results[size], train_results[size] = (
                run_command("prepare", *arguments),
                run_command("train", *arguments, "--json"),
            )
    print_scaling_row(f"`prepare` {case.name}", prepare_results)
    print_scaling_row(f"`train`, {config.train.epochs} epoch(s)", train_results)
    small, large = (compute_step_seconds(json.loads(result.output), config) for result in train_results.values())
    print_row("its steps alone", f"{small:.1f} s and {large:.1f} s: {large / small:.1f} times", "")
