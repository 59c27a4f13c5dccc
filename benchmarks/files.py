"""`init` and `predict` on a small file and on one ten times as large, including startup."""

import json

from benchmarks.case import BenchmarkCase, use_temporary_home
from benchmarks.inputs import read_shuffled_pairs, write_csv, write_distinct_pairs
from benchmarks.processes import print_scaling_row, run_command
from treewright.models.serialization.model_card import read_card


def _make_tool_call_pair(index: int) -> tuple[str, str]:
    arguments = {"place": f"site{index}", f"count{index % 3}": index % 97}
    return f"task {index % 40} for {index % 97} at site{index}", json.dumps({f"tool{index % 40}": arguments})


def measure(case: BenchmarkCase) -> None:
    pairs = read_shuffled_pairs(read_card(case.model).recipe.corpus, "test")
    with use_temporary_home() as home_directory:
        calls = {
            size: write_csv(home_directory / f"calls{size}.csv", map(_make_tool_call_pair, range(size)))
            for size in case.sizes
        }
        runs = {size: run_command("init", file, "--output", file.with_suffix("")) for size, file in calls.items()}
        print_scaling_row("`init` on JSON tool calls", runs)
        files = {size: write_distinct_pairs(home_directory / f"pairs{size}.csv", pairs, size) for size in case.sizes}
        for name, options in (("`predict --input`", []), ("with `--workers 2`, a Beam job", ["--workers", "2"])):
            command = ["predict", case.model, "--device", case.device, *options]
            runs = {
                size: run_command(*command, "--input", file, "--output", file.with_suffix(f".{len(options)}.jsonl"))
                for size, file in files.items()
            }
            print_scaling_row(name, runs)
