"""Latency of the short commands, including startup."""

import statistics
import sys

from benchmarks.case import BenchmarkCase, use_temporary_home
from benchmarks.inputs import read_shuffled_pairs
from benchmarks.processes import TREEWRIGHT_COMMAND, print_row, run_command
from treewright.models.serialization.model_card import read_card


def _report_median_time(label: str, *arguments: str, program: list[str] = TREEWRIGHT_COMMAND) -> None:
    runs = [run_command(*arguments, program=program) for _ in range(3)]
    print_row(label, f"{statistics.median(result.seconds for result in runs):.2f} s", runs[-1].megabytes)


def measure(case: BenchmarkCase) -> None:
    sentence = read_shuffled_pairs(read_card(case.model).recipe.corpus, "test")[0].text
    with use_temporary_home():
        _report_median_time("`--help`", "--help")
        _report_median_time("`import torch`, for comparison", "-c", "import torch", program=[sys.executable])
        _report_median_time("`predict`, one sentence, cold", "predict", case.model, sentence, "--device", case.device)
        run_command("prepare", *case.config())
        _report_median_time("`prepare` with nothing to do", "prepare", *case.config())
