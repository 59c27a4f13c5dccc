from statistics import fmean
from typing import Annotated

import typer

import treewright
from treewright.cli.common import (
    AnySyntaxOption,
    DeviceOption,
    JsonOption,
    PairArguments,
    PluginsOption,
    TargetOption,
    TextOption,
    format_cell,
    get_single_file,
    print_json,
    print_table,
    split_beam_overrides,
)
from treewright.utils.errors import TreewrightError

MODEL_GROUP_HELP = "A model; or seeds, as models joined by commas or a folder of models."


def compare(
    a: Annotated[str, typer.Argument(metavar="A", help=MODEL_GROUP_HELP)],
    b: Annotated[str, typer.Argument(metavar="B", help="The same, for the other side.")],
    arguments: PairArguments = None,
    split: Annotated[str | None, typer.Option(help="train, dev (the default) or test of A's corpus.")] = None,
    text: TextOption = None,
    target: TargetOption = None,
    measure: Annotated[str | None, typer.Option(help="By default the language's main one.")] = None,
    show: Annotated[int | None, typer.Option(min=0, help="Examples to list of each kind; 10 by default.")] = None,
    device: DeviceOption = "cpu",
    plugins: PluginsOption = False,
    any_syntax: AnySyntaxOption = False,
    as_json: JsonOption = False,
) -> None:
    """Show how B differs from A on the same pairs."""
    if as_json and show is not None:
        raise TreewrightError("--show does not apply with --json, which lists every example; remove one of them")
    files, beam = split_beam_overrides(arguments)
    load_options = {"beam": beam, "device": device, "plugins": plugins, "any_syntax": any_syntax}
    result = treewright.compare(
        a,
        b,
        get_single_file(files),
        split=split,
        text_column=text,
        target_column=target,
        measure=measure,
        **load_options,
    )
    if as_json:
        print_json(result)
        return
    low, high = result.interval
    print(f"{result.measure} on {result.examples} examples")
    rows = [
        (side, f"{fmean(scores):.4f}", f"mean of {' '.join(map(format_cell, scores))}" if len(scores) > 1 else "")
        for side, scores in (("A", result.a), ("B", result.b))
    ]
    print_table([*rows, ("B - A", f"{result.difference:+.4f}", f"95% interval {low:+.4f} to {high:+.4f}")])
    for kind, examples in (("fixed", result.fixed), ("broken", result.broken)):
        print(f"\n{len(examples)} {kind} by B")
        for example in examples[: 10 if show is None else show]:
            print_table([(" ", key if len(key) > 1 else key.upper(), value) for key, value in example.items()])
