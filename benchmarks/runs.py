"""Helpers for the benchmarks that time `train` and `sweep`."""

from collections.abc import Mapping
from typing import Any

from treewright.config.schema import RunConfig


def compute_step_seconds(result: Mapping[str, Any], config: RunConfig) -> float:
    """Return the seconds in training steps, excluding startup, dev evaluation, checkpoints and reporting."""
    return float(config.train.epochs * result["examples"] / result["examples_per_second"])


def create_store(config: RunConfig) -> None:
    """Create MLflow's database in advance, so that the first timed run does not include it."""
    from treewright.orchestration.tracking.runs import Tracker

    Tracker(config.tracking)
