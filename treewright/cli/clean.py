from typing import Annotated

import typer

import treewright
from treewright.cli.common import JsonOption, print_json


def clean(
    days: Annotated[float, typer.Option(min=0, help="Spare what was used within this many days.")] = 7,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would go.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Delete old shards and checkpoints."""
    result = treewright.clean(days, dry_run=dry_run)
    if as_json:
        print_json(result)
        return
    for path in result.removed:
        print(path)
    print(f"{'would free' if dry_run else 'freed'} {result.bytes / 1e6:.1f} MB")
