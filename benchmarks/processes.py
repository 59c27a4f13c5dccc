"""Timing of commands and calls, and printing of result rows."""

import json
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

TREEWRIGHT_COMMAND = [sys.executable, "-m", "treewright"]
_RSS_UNITS_PER_MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10


class CommandResult(NamedTuple):
    seconds: float
    megabytes: int  # peak RSS of its largest process; excludes Ray's processes, which are never waited for
    output: str


def run_command(*arguments: str | Path, program: list[str] = TREEWRIGHT_COMMAND) -> CommandResult:
    """Run a command through a small launcher process, because Linux counts a parent's peak RSS in its child's."""
    result = subprocess.run([sys.executable, "-P", __file__, *program, *arguments], stdout=subprocess.PIPE, check=False)
    if result.returncode:
        sys.exit(f"{' '.join(map(str, arguments))} failed")
    return CommandResult(*json.loads(result.stdout))


def time_call(call: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    call()
    return time.perf_counter() - start_time


def measure_median_seconds(call: Callable[[], object], budget_seconds: float) -> float:
    """Repeat `call` for `budget_seconds`, and return its median duration."""
    durations = [time_call(call)]
    while sum(durations) < budget_seconds:
        durations.append(time_call(call))
    return statistics.median(durations)


def print_row(label: str, result_text: str, megabytes: int | str | None = None) -> None:
    """Print one table row. `megabytes` defaults to this process's peak RSS so far."""
    print(
        f"| {label} | {result_text} | "
        f"{_get_peak_megabytes(resource.RUSAGE_SELF) if megabytes is None else megabytes} |",
        flush=True,
    )


def print_scaling_row(label: str, runs: Mapping[int, CommandResult]) -> None:
    """Print one command's results on a small and a large input. `runs` is keyed by row count."""
    small, large = runs.values()
    durations = " and ".join(f"{result.seconds:.1f} s for {row_count:,} rows" for row_count, result in runs.items())
    print_row(
        label, f"{durations}: {large.seconds / small.seconds:.1f} times", f"{small.megabytes} / {large.megabytes}"
    )


def _get_peak_megabytes(rusage_target: int) -> int:
    return resource.getrusage(rusage_target).ru_maxrss // _RSS_UNITS_PER_MEGABYTE


def _launch_and_measure(command: list[str]) -> None:
    start_time = time.perf_counter()
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    print(
        json.dumps(
            CommandResult(
                time.perf_counter() - start_time, _get_peak_megabytes(resource.RUSAGE_CHILDREN), result.stdout
            )
        )
    )
    sys.exit(result.returncode)


if __name__ == "__main__":
    _launch_and_measure(sys.argv[1:])
