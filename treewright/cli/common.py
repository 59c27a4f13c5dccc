"""Arguments that several commands share, and result formatting."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer

from treewright.utils.errors import TreewrightError
from treewright.utils.output import escape_control_characters, format_json_line

_TRAINING_KEY_PATTERN = r"(seed|(corpus|language|text|syntax|graph|model|train|prepare|sweep|ray|tracking)(\.\w+)+)=\S*"

ConfigArgument = Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML file, or a preset such as geo/tranx.")]
OverrideArguments = Annotated[
    list[str] | None, typer.Argument(metavar="[key=value]...", help="Changes to the config, such as train.epochs=10.")
]
ModelArgument = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model folder, or an MLflow URI such as models:/geo@champion.")
]
PairArguments = Annotated[
    list[str] | None,
    typer.Argument(metavar="[FILE] [beam.key=value]...", help="A file of pairs; changes to the search."),
]
TextOption = Annotated[str | None, typer.Option(metavar="COLUMN", help="The file's sentences, by name or number.")]
TargetOption = Annotated[str | None, typer.Option(metavar="COLUMN", help="The file's programs, by name or number.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
RegisterOption = Annotated[str | None, typer.Option(metavar="NAME", help="Register the model in MLflow as NAME.")]
ResultsOption = Annotated[
    str | None, typer.Option(metavar="FILE", help="A table's results; by default results.jsonl in the home.")
]
DeviceOption = Annotated[str, typer.Option(help="cpu, cuda or auto.")]
PluginsOption = Annotated[bool, typer.Option("--plugins", help="Import the plug-in files that the model names.")]
AnySyntaxOption = Annotated[
    bool, typer.Option("--any-syntax", help="Accept parses from another source than in training.")
]


def split_beam_overrides(arguments: Sequence[str] | None) -> tuple[list[str], dict[str, Any]]:
    """Split `arguments` into positional arguments and `beam.key=value` overrides."""
    beam_arguments = [argument for argument in arguments or () if re.match(r"beam\.\w+=", argument)]
    beam = dict(argument.removeprefix("beam.").split("=", 1) for argument in beam_arguments)
    return [argument for argument in arguments or () if argument not in beam_arguments], beam


def reject_training_keys(arguments: Sequence[str]) -> None:
    """Reject training overrides, which would otherwise be read as a sentence or a file name."""
    for argument in arguments:
        if re.fullmatch(_TRAINING_KEY_PATTERN, argument):
            raise TreewrightError(
                f"'{argument}': a trained model takes only the keys of its search, such as beam.width"
            )


def get_single_file(arguments: Sequence[str]) -> str | None:
    reject_training_keys(arguments)
    if len(arguments) > 1:
        raise TreewrightError(f"give one file of pairs, or a quoted glob, not {len(arguments)} files")
    return arguments[0] if arguments else None


def print_json(result: Any) -> None:
    print(format_json_line(result if isinstance(result, Mapping) else dataclasses.asdict(result)))


def print_table(rows: Sequence[Sequence[Any]]) -> None:
    cells = [[format_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def format_cell(value: Any) -> str:
    """Format `value` on one line, with control characters escaped so that user text cannot move the cursor."""
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    return "-" if value is None else escape_control_characters(str(value))
