from typing import TYPE_CHECKING, Any

import treewright
from treewright.cli.common import ConfigArgument, JsonOption, OverrideArguments, RegisterOption, print_json, print_table

if TYPE_CHECKING:
    from treewright.orchestration.training import TrainResult


def train(
    config: ConfigArgument,
    overrides: OverrideArguments = None,
    register: RegisterOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a model, or resume an interrupted run."""
    result = treewright.train(config, overrides or (), register=register)
    if as_json:
        print_json(result)
    else:
        print_table(summarize_training(result))


def summarize_training(result: "TrainResult") -> list[tuple[str, Any]]:
    rows: list[tuple[str, Any]] = [("model", result.model), ("run_id", result.run_id)]
    rows.append(("examples_per_second", result.examples_per_second))
    rows += [(f"dev {name}", score) for name, score in result.dev_scores.items() if name != "examples_per_second"]
    if result.stored:
        rows.append(("stored", result.stored))
    if registration := result.registered:
        rows.append(("registered", f"{registration.uri} (version {registration.version}): {registration.reason}"))
    return rows
