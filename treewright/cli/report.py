import re
from typing import Annotated, Any

import typer

import treewright
from treewright.cli.common import (
    AnySyntaxOption,
    DeviceOption,
    JsonOption,
    PairArguments,
    PluginsOption,
    ResultsOption,
    TargetOption,
    TextOption,
    get_single_file,
    print_json,
    print_table,
    split_beam_overrides,
)
from treewright.utils.errors import TreewrightError


def report(
    run: Annotated[
        str,
        typer.Argument(
            metavar="RUN",
            help="The run_id of a run or sweep, its folder or its model; or tables, then any key=value they ran with.",
        ),
    ],
    arguments: PairArguments = None,
    split: Annotated[str | None, typer.Option(help="train, dev (the default) or test.")] = None,
    text: TextOption = None,
    target: TargetOption = None,
    output: Annotated[str | None, typer.Option(metavar="FILE", help="By default, a file in the home.")] = None,
    rows: Annotated[str | None, typer.Option(metavar="KEY", help="The swept key down the heat map.")] = None,
    columns: Annotated[str | None, typer.Option(metavar="KEY", help="The swept key across it.")] = None,
    results: ResultsOption = None,
    notes: Annotated[str | None, typer.Option(metavar="FILE.md", help="More notes on the method of tables.")] = None,
    device: DeviceOption = "cpu",
    plugins: PluginsOption = False,
    any_syntax: AnySyntaxOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write one HTML page about a run or sweep, and log it to MLflow; or a Markdown page about tables."""
    from treewright.config.option_checks import reject_load_options
    from treewright.studies.specification import is_table

    load_options: dict[str, Any] = {"device": device, "plugins": plugins, "any_syntax": any_syntax}
    if is_table(run):
        if split or text or target or rows or columns:
            raise TreewrightError(
                "--split, --text, --target, --rows and --columns are for a run or sweep; a table is reported whole"
            )
        reject_load_options(load_options, "a table is reported from its results, without a model")
        overrides = [argument for argument in arguments or () if re.match(r"[\w.]+=", argument)]
        tables = [run, *(argument for argument in arguments or () if argument not in overrides)]
        study_report = treewright.report_tables(tables, overrides, results=results, notes=notes, output=output)
        if as_json:
            print_json(study_report)
        else:
            print_table([("report", study_report.report), *(("plot", plot) for plot in study_report.plots)])
        return
    if results or notes:
        raise TreewrightError(f"--results and --notes are for tables; {run} is none")
    files, beam = split_beam_overrides(arguments)
    load_options["beam"] = beam
    run_report = treewright.report(
        run,
        get_single_file(files),
        split=split,
        text_column=text,
        target_column=target,
        output=output,
        rows=rows,
        columns=columns,
        **load_options,
    )
    if as_json:
        print_json(run_report)
    else:
        print_table([("report", run_report.report), ("logged as", run_report.artifact)])
