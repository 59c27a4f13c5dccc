from typing import TYPE_CHECKING, Annotated

import typer

import treewright
from treewright.cli.common import (
    JsonOption,
    OverrideArguments,
    RegisterOption,
    ResultsOption,
    format_cell,
    print_json,
    print_table,
)
from treewright.cli.train import summarize_training
from treewright.utils.errors import TreewrightError

if TYPE_CHECKING:
    from treewright.studies.runner import TableRun


def sweep(
    config: Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML file, a preset, or a table: tables/main.")],
    overrides: OverrideArguments = None,
    register: RegisterOption = None,
    results: ResultsOption = None,
    row: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Run this row of a table; * is any text.")
    ] = None,
    column: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Run this column of a table.")] = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", min=1, help="Run a table's first N seeds.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the runs that a table still needs.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Search the config's sweep.space, or run a table of experiments, with Ray Tune."""
    from treewright.studies.specification import is_table

    if is_table(config):
        if register:
            raise TreewrightError("a table has no winner to register; use `treewright train PRESET --register NAME`")
        table_run = treewright.run_table(
            config, overrides or (), results=results, rows=row or (), columns=column or (), seeds=seeds, dry_run=dry_run
        )
        _print_table_run(table_run, dry_run, as_json)
        return
    if results or row or column or seeds or dry_run:
        raise TreewrightError(f"--results, --row, --column, --seeds and --dry-run are for tables; {config} is none")
    result = treewright.sweep(config, overrides or (), register=register)
    if as_json:
        print_json(result)
        return
    rows = [["trial", *result.best.setting, "dev score", "each seed", "status"]]
    for trial in result.trials:
        status = f"{trial.status}: {trial.error}" if trial.error else trial.status
        if trial.status == "stopped" and trial.curve:
            status = "stopped after {:.2g} runs, at {:.4g}".format(*trial.curve[-1])
        scores = " ".join(map(format_cell, trial.seed_scores)) or None
        rows.append(
            [format_cell(cell) for cell in (trial.number, *trial.setting.values(), trial.score, scores, status)]
        )
    print_table(rows)
    print()
    origin = ", trained again on all of train; its dev scores are the trial's" if result.best.retrained else ""
    print_table([("best", f"trial {result.best.trial}{origin}"), *summarize_training(result.best)])


def _print_table_run(table_run: "TableRun", dry_run: bool, as_json: bool) -> None:
    if as_json:
        print_json(table_run)
    else:
        summary_rows = [
            ("results", table_run.results),
            ("runs", table_run.runs),
            ("trained", table_run.trained),
            ("left", len(table_run.left)),
        ]
        print_table([*summary_rows, *(("to run", name) for name in table_run.left if dry_run)])
    if table_run.failed:
        name, error = next(iter(table_run.failed.items()))
        raise TreewrightError(
            f"{len(table_run.failed)} run(s) failed, and the same command tries them again. {name}: {error}"
        )
