from typing import Annotated

import typer

import treewright
from treewright.cli.common import AnySyntaxOption, DeviceOption, ModelArgument, PluginsOption, split_beam_overrides
from treewright.utils.errors import TreewrightError


def serve(
    model: ModelArgument,
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[beam.key=value]...", help="Changes to the search.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on; 0.0.0.0 opens it to the network.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Answer under this name too, as behind a proxy. Repeatable."),
    ] = None,
    table: Annotated[str | None, typer.Option(metavar="FILE", help="The table for requests that bring none.")] = None,
    table_name: Annotated[str | None, typer.Option(metavar="NAME", help="Which table of a database.")] = None,
    max_bytes: Annotated[int | None, typer.Option(min=1, help="Largest body of a request; 1 MiB by default.")] = None,
    max_sentences: Annotated[int | None, typer.Option(min=1, help="Most in a request; 256 by default.")] = None,
    max_k: Annotated[int | None, typer.Option(min=1, help="Most programs for a sentence; 20 by default.")] = None,
    device: DeviceOption = "cpu",
    plugins: PluginsOption = False,
    any_syntax: AnySyntaxOption = False,
) -> None:
    """Serve a model: a JSON API, and a page to try it on."""
    unexpected_arguments, beam = split_beam_overrides(arguments)
    if unexpected_arguments:
        raise TreewrightError(
            f"'{unexpected_arguments[0]}': after the model come only keys of its search, such as beam.width=5"
        )
    limits = {"max_bytes": max_bytes, "max_sentences": max_sentences, "max_k": max_k}
    treewright.serve(
        model,
        host=host,
        port=port,
        allow_hosts=allow_host or (),
        table=table,
        table_name=table_name,
        beam=beam,
        device=device,
        plugins=plugins,
        any_syntax=any_syntax,
        **{name: limit for name, limit in limits.items() if limit},
    )
