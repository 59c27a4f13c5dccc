from typing import Annotated, Any

import typer

import treewright
from treewright.cli.common import (
    AnySyntaxOption,
    DeviceOption,
    JsonOption,
    ModelArgument,
    PairArguments,
    PluginsOption,
    TargetOption,
    TextOption,
    get_single_file,
    print_json,
    print_table,
    split_beam_overrides,
)


def evaluate(
    model: ModelArgument,
    arguments: PairArguments = None,
    split: Annotated[str | None, typer.Option(help="train, dev or test (the default) of the model's corpus.")] = None,
    text: TextOption = None,
    target: TargetOption = None,
    raw: Annotated[bool, typer.Option("--raw", help="Score the split's raw questions (GEO, ATIS, JOBS).")] = False,
    table: Annotated[str | None, typer.Option(metavar="FILE", help="The table that the questions are about.")] = None,
    table_name: Annotated[str | None, typer.Option(metavar="NAME", help="Which table of a database.")] = None,
    predictions: Annotated[str | None, typer.Option(metavar="FILE", help="Write a JSON line an example.")] = None,
    top_k: Annotated[int, typer.Option(metavar="K", min=1, help="Also report accuracy within the K best.")] = 1,
    device: DeviceOption = "cpu",
    plugins: PluginsOption = False,
    any_syntax: AnySyntaxOption = False,
    as_json: JsonOption = False,
) -> None:
    """Score a model on a split or a file of pairs."""
    files, beam = split_beam_overrides(arguments)
    load_options: dict[str, Any] = {"beam": beam, "device": device, "plugins": plugins, "any_syntax": any_syntax}
    options: dict[str, Any] = {"split": split, "raw": raw, "table": table, "table_name": table_name, "top_k": top_k}
    options |= {"text_column": text, "target_column": target}
    scores = treewright.evaluate(
        model, get_single_file(files), predictions=predictions, **options, **load_options
    ).scores
    if as_json:
        print_json(scores)
    else:
        print_table(list(scores.items()))
