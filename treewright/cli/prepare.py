from typing import Annotated, Any

import typer

import treewright
from treewright.cli.common import ConfigArgument, JsonOption, OverrideArguments, print_json, print_table


def prepare(
    config: ConfigArgument,
    overrides: OverrideArguments = None,
    split: Annotated[list[str] | None, typer.Option(help="Prepare this split, in place of train and dev.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Turn a corpus into shards."""
    splits: Any = split
    result = treewright.prepare(config, overrides or (), splits=splits)
    summary = {key: getattr(result, key) for key in ("shards", "kept", "rejected", "reused", "parsed")}
    if as_json:
        print_json(summary | {"columns": result.columns})
    else:
        print_table(list(summary.items()))
