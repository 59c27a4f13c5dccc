"""The `report` command for tables: a Markdown page and its plots. It reads no built-in corpus and no model."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from treewright.config.output_checks import check_output, list_recipe_inputs
from treewright.reports.study_figures import render_plot
from treewright.reports.study_markdown import PageSection, render_page
from treewright.studies.results import ResultsFile
from treewright.studies.specification import TableSource, load_table
from treewright.studies.summary import StudySummary, summarize_study
from treewright.utils.atomic_files import write_atomically
from treewright.utils.errors import TreewrightError
from treewright.utils.output import FilePath, resolve_local_output
from treewright.utils.paths import get_home_directory
from treewright.utils.redaction import redact_secrets


@dataclass(frozen=True)
class TableReport:
    report: Path
    plots: list[Path]
    cells: list[dict[str, Any]]
    claims: list[dict[str, Any]]


def report_tables(
    tables: TableSource | Sequence[TableSource],
    overrides: Sequence[str] = (),
    *,
    results: FilePath | None = None,
    notes: FilePath | None = None,
    output: FilePath | None = None,
) -> TableReport:
    """Write a page of the entries in `results` for `tables`. `overrides` must be those they were run with.

    `notes` is a Markdown file that continues the page's list of methods, and whose `##` sections follow the tables.
    Plots are written to `images`, next to the page.
    """
    table_names = [os.fspath(table) for table in ([tables] if isinstance(tables, str | os.PathLike) else tables)]
    studies, results_file = [load_table(name, overrides) for name in table_names], ResultsFile(results)
    output_path = resolve_local_output(output) if output else get_home_directory() / "reports" / "results.md"
    configs = [cell.config for study in studies for cell in study.cells.values()]
    recipe_inputs = {path for config in configs for path in list_recipe_inputs(config.recipe)}
    check_output(output_path, [results_file.path, notes, *table_names, *recipe_inputs])
    if output_path.suffix != ".md":
        raise TreewrightError(f"{output_path}: the page of a table is Markdown; end its name with .md")
    if not results_file.path.is_file():
        raise TreewrightError(
            f"{results_file.path}: no such file; run the table with `treewright sweep`, or give --results"
        )
    stored_results = results_file.read()
    sections, plots = [], {}
    for study in studies:
        summary, image_path = summarize_study(study, stored_results), None
        if study.plot and summary.results:
            words = re.findall(r"\w+", study.name.removeprefix("tables/").removesuffix(".yaml"))
            image_path = f"images/{'-'.join([output_path.stem, *words])}.svg"
            plots[output_path.parent / image_path] = render_plot(summary)
        sections.append(
            PageSection(summary, _format_command("sweep", study.name, *overrides, results=results), image_path)
        )
    command = _format_command("report", *table_names, *overrides, results=results, notes=notes, output=output)
    text = render_page(sections, stored_results, _read_notes(notes) if notes else "", command)
    for path, content in (plots | {output_path: text.encode()}).items():
        write_atomically(path, content)
    summaries = [section.summary for section in sections]
    return TableReport(output_path, [*plots], _serialize_cells(summaries), _serialize_claims(summaries))


def _read_notes(notes: FilePath) -> str:
    try:
        return Path(notes).expanduser().read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise TreewrightError(f"{notes}: not UTF-8 text; save it as UTF-8") from None


def _format_command(*arguments: str, **options: FilePath | None) -> str:
    flags = [word for name, value in options.items() if value for word in (f"--{name}", os.fspath(value))]
    return shlex.join(redact_secrets(["treewright", *arguments, *flags]))


def _serialize_cells(summaries: Sequence[StudySummary]) -> list[dict[str, Any]]:
    return [
        {"table": summary.study.name, "row": row, "column": column, "published": cell_summary.cell.published}
        | {"seeds": [result.seed for result in cell_summary.results]}
        | {name: getattr(cell_summary, name) for name in ("scores", "mean", "spread", "interval", "unseen", "verdict")}
        for summary in summaries
        for (row, column), cell_summary in summary.cells.items()
    ]


def _serialize_claims(summaries: Sequence[StudySummary]) -> list[dict[str, Any]]:
    return [
        {"table": summary.study.name}
        | {side: [getattr(claim, side).cell.row, getattr(claim, side).cell.column] for side in ("higher", "lower")}
        | {name: getattr(claim, name) for name in ("says", "difference", "interval", "p", "verdict")}
        for summary in summaries
        for claim in summary.claims
    ]
