import re
from typing import Annotated

import typer

import treewright
from treewright.cli.common import AnySyntaxOption, PluginsOption, split_beam_overrides
from treewright.utils.errors import TreewrightError


def show(
    source: Annotated[str, typer.Argument(metavar="CONFIG|MODEL", help="A YAML file, a preset or a trained model.")],
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar='["sentence"] [key=value]...', help="A sentence; changes such as graph.cut=2."),
    ] = None,
    example: Annotated[int | None, typer.Option("--example", "-n", help="Which example of the split; 1 first.")] = None,
    split: Annotated[str | None, typer.Option(help="train (the default) or dev.")] = None,
    target: Annotated[str | None, typer.Option(metavar="PROGRAM", help="The sentence's program.")] = None,
    table: Annotated[str | None, typer.Option(metavar="FILE", help="The table that the question is about.")] = None,
    table_name: Annotated[str | None, typer.Option(metavar="NAME", help="Which table of a database.")] = None,
    svg: Annotated[str | None, typer.Option(metavar="FILE.svg", help="Write a picture; - is standard output.")] = None,
    plugins: PluginsOption = False,
    any_syntax: AnySyntaxOption = False,
) -> None:
    """Draw an example's graph, tree and oracle actions."""
    positional_arguments, beam = split_beam_overrides(arguments)
    overrides = [argument for argument in positional_arguments if re.match(r"(seed|[a-z_]+(\.\w+)+)=", argument)]
    sentences = [argument for argument in positional_arguments if argument not in overrides]
    if len(sentences) > 1:
        raise TreewrightError(f"give one sentence, in quotes, not {len(sentences)}")
    if svg and svg != "-" and not svg.lower().endswith(".svg"):
        raise TreewrightError(f"--svg {svg}: name a file that ends in .svg, or - for standard output")
    drawing = treewright.show(
        source,
        sentences[0] if sentences else None,
        target=target,
        example=example,
        split=split,
        overrides=overrides,
        table=table,
        table_name=table_name,
        svg=None if svg == "-" else svg,
        beam=beam,
        plugins=plugins,
        any_syntax=any_syntax,
    )
    if svg in (None, "-"):
        print(drawing.svg() if svg else drawing)
