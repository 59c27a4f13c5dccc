import os
import sys
from typing import Annotated, Any

import typer

import treewright
from treewright.cli.common import (
    AnySyntaxOption,
    DeviceOption,
    JsonOption,
    ModelArgument,
    PluginsOption,
    format_cell,
    print_json,
    reject_training_keys,
    split_beam_overrides,
)
from treewright.orchestration.tracking.model_loading import resolve_model_directory
from treewright.utils.errors import TreewrightError
from treewright.utils.output import escape_control_characters, format_json_line, open_jsonl_writer
from treewright.utils.progress import track_progress


def predict(
    model: ModelArgument,
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar='["sentence"]... [beam.key=value]...', help="Sentences; changes to the search."),
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="FILE", help="Read sentences from a file; - is standard input. Repeatable."),
    ] = None,
    output: Annotated[str | None, typer.Option(metavar="FILE", help="Write JSON lines; - is standard output.")] = None,
    text: Annotated[str | None, typer.Option(metavar="COLUMN", help="The input's column of sentences.")] = None,
    k: Annotated[int, typer.Option("-k", "--top-k", min=1, help="Programs for each sentence.")] = 1,
    table: Annotated[str | None, typer.Option(metavar="FILE", help="The table that the questions are about.")] = None,
    table_name: Annotated[str | None, typer.Option(metavar="NAME", help="Which table of a database.")] = None,
    reference_time: Annotated[
        str | None,
        typer.Option(metavar="ISO", help="What relative dates count from; now by default."),
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Run as a Beam job, in this many processes.")] = None,
    beam_option: Annotated[
        list[str] | None, typer.Option(metavar="OPTION", help="Run as a Beam job, with this option. Repeatable.")
    ] = None,
    device: DeviceOption = "cpu",
    plugins: PluginsOption = False,
    any_syntax: AnySyntaxOption = False,
    as_json: JsonOption = False,
) -> None:
    """Parse sentences, or a file of them."""
    sentences, beam = split_beam_overrides(arguments)
    reject_training_keys(sentences)
    if output == "-":
        output, as_json = None, True
    options: dict[str, Any] = {"text_column": text, "k": k, "table": table, "table_name": table_name}
    options["reference_time"] = reference_time
    options |= {"beam": beam, "device": device, "plugins": plugins, "any_syntax": any_syntax}
    if workers or beam_option or _has_multiple_files(inputs or []) or "://" in (output or ""):
        if sentences or not (inputs and output):
            raise TreewrightError("a Beam job, as many files need, takes --input and --output FILE, and no sentences")
        result = treewright.predict_in_bulk(
            model, inputs, output, workers=workers or 1, beam_options=beam_option or (), **options
        )
        print(f"{result.records} lines, {result.errors} of them errors, are in {result.output}", file=sys.stderr)
        return
    source = None if not inputs else "/dev/stdin" if inputs == ["-"] else inputs[0]
    model_directory = resolve_model_directory(model)
    if output:
        from treewright.config.output_checks import check_model_output

        check_model_output(output, model_directory, [source, table])
    lines = treewright.predict(model_directory, sentences or None, file=source, **options)
    if output:
        with open_jsonl_writer(output) as write_line, track_progress("Predicting", None) as update_progress:
            for line in lines:
                write_line(line)
                update_progress(1)
    elif as_json or source:
        for line in lines:
            print_json(line)
    elif sum(not _print_as_text(line) for line in lines):
        raise typer.Exit(1)


def _has_multiple_files(inputs: list[str]) -> bool:
    return len(inputs) > 1 or any("*" in name and not os.path.exists(name) for name in inputs)


def _print_as_text(line: dict[str, Any]) -> bool:
    if "error" in line:
        print(f"error: {line['text'][:80]!r}: {format_cell(line['error'])}", file=sys.stderr)
        print()  # keeps the output lines aligned with the input sentences
        return False
    for candidate in line.get("candidates", [line]):
        score = f"{candidate['score']:.3f}\t" if "candidates" in line else ""
        print(score + escape_control_characters(candidate["output"], keep="\n\t"))
        if "answer" in candidate:
            print(f"answer: {escape_control_characters(format_json_line(candidate['answer']))}")
    return True
