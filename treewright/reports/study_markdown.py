"""Renders the results page as Markdown."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple
from urllib.parse import quote

from treewright.evaluation.statistics import Interval
from treewright.studies.results import EvaluationRecord
from treewright.studies.summary import SIGNIFICANCE_LEVEL, CellSummary, ClaimResult, StudySummary
from treewright.utils.output import escape_control_characters

LEGEND = """\
A cell gives the **mean** test score over seeds ± their standard deviation, in percent. Under it is any published
figure. The mean is *at or above* that figure, below it within the table's margin (*reproduced*), or *short*."""

METHOD_NOTES = f"""\
- Each cell and seed trains as `treewright train` would, and is scored once on test. A run that several tables share is
  trained once. A run is not shown if its preset has changed since, or if later runs had another copy of the corpus.
- A cell's interval is Student's, for the mean over seeds **on this test set**. It leaves out the luck of the test set.
  *Unseen* is the mean on the test pairs that are not in train.
- A claim's interval and p allow for both kinds of luck: Welch's t, on the sum of the variance of the paired differences
  over test pairs and each side's variance over seeds. The sum counts some noise twice, so the test is cautious.
- p is two-sided, and has Holm's correction for all the comparisons of its table, run or not; the intervals have none.
  A claim *holds*, or is *reversed*, if p < {SIGNIFICANCE_LEVEL}. *Not shown* does not mean that there is no difference.
- CPU time is that of training, dev scoring and test scoring. It leaves out preparing the shards and starting Ray.
  *One sentence* is the median CPU time, on one thread, from a test sentence's words and any graph to its program."""


class PageSection(NamedTuple):
    summary: StudySummary
    command: str
    plot: str | None  # URL relative to the page


def render_page(sections: Sequence[PageSection], results: Sequence[EvaluationRecord], notes: str, command: str) -> str:
    """Return the page's Markdown. `notes` is the user's Markdown, and `command` regenerates the page."""
    blocks = [
        "# Results",
        LEGEND,
        _render_table(
            ["table", "cells", "against the published figures", "CPU time"], map(_format_overview_row, sections)
        ),
    ]
    for section in sections:
        blocks += _render_section(section)
    user_methods, *user_sections = re.split(r"^(?=## )", notes, maxsplit=1, flags=re.MULTILINE)
    blocks += map(str.strip, user_sections)
    blocks += [
        "## Method",
        "\n".join(filter(None, [METHOD_NOTES, user_methods.strip()])),
        *_render_provenance(sections, results),
    ]
    return "\n\n".join([*blocks, "This page is written by:", _render_code_block(command)]) + "\n"


def _format_overview_row(section: PageSection) -> list[str]:
    cells, title = section.summary.cells.values(), section.summary.study.title
    partial_count = sum(bool(cell_summary.results) and not cell_summary.whole for cell_summary in cells)
    progress_text = f"{sum(cell_summary.whole for cell_summary in cells)} of {len(cells)} done" + (
        f", {partial_count} begun" if partial_count else ""
    )
    verdict_counts = Counter(cell_summary.verdict for cell_summary in cells)
    verdict_text = ", ".join(
        f"{verdict_counts[name]} {name}" for name in ("at or above", "reproduced", "short") if verdict_counts[name]
    )
    anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
    return [
        f"[{_escape_markdown(title)}](#{anchor})",
        progress_text,
        verdict_text,
        _format_cpu_time(section.summary.results),
    ]


def _render_section(section: PageSection) -> Iterator[str]:
    summary, study = section.summary, section.summary.study
    yield f"## {_escape_markdown(study.title)}"
    yield _render_code_block(section.command)
    if section.plot:
        yield f"![Test score against {_escape_markdown(str(study.plot))}; each dot is a seed]({quote(section.plot)})"
    published_cells = [cell for cell in study.cells.values() if cell.published is not None]
    if not summary.results and not published_cells:
        yield "Not run."
        return
    yield _render_table(
        [_escape_markdown(study.plot or ""), *map(_escape_markdown, study.columns)],
        (
            [_escape_markdown(row), *(_format_cell(summary.cells.get((row, column))) for column in study.columns)]
            for row in study.rows
        ),
    )
    remarks = [study.notes.strip()]
    if sources := dict.fromkeys(cell.source for cell in published_cells if cell.source):
        remarks.append(f"Published figures: {'; '.join(map(_escape_markdown, sources))}.")
    if published_cells:
        remarks.append(_format_margins(summary))
    if remark := "\n".join(filter(None, remarks)):
        yield remark
    if study.costs and summary.results:
        cell_summaries = (summary.cells.get((row, column)) for column in study.columns for row in study.rows)
        headers = ["column", "row", "parameters", "training, CPU time a run", "one sentence"]
        yield _render_table(
            headers,
            (
                _format_costs_row(cell_summary)
                for cell_summary in cell_summaries
                if cell_summary and cell_summary.results
            ),
        )
    yield from _render_claims(summary.claims)
    if summary.results:
        headers = ["row", "column", "mean", "95% interval", "each seed", "unseen", "parameters", "CPU time"]
        yield "<details><summary>Every seed, intervals and unseen pairs</summary>"
        yield _render_table(
            headers,
            (_format_details_row(cell_summary) for cell_summary in summary.cells.values() if cell_summary.results),
        )
        yield "</details>"


def _format_margins(summary: StudySummary) -> str:
    cells = [cell for cell in summary.study.cells.values() if cell.published is not None]
    default = Counter({cell.column: cell.margin for cell in cells}.values()).most_common(1)[0][0]
    exceptions = dict.fromkeys(
        f"{cell.margin:g} for {_escape_markdown(cell.column)}" for cell in cells if cell.margin != default
    )
    return f"Margin, in points: {', '.join([*exceptions, f'otherwise {default:g}']) if exceptions else f'{default:g}'}."


def _format_cell(cell_summary: CellSummary | None) -> str:
    if cell_summary is None:
        return ""
    lines = ["not run" if cell_summary.mean is None else f"**{cell_summary.mean:.1f}**"]
    if cell_summary.spread is not None:
        lines[0] += f" ± {cell_summary.spread:.1f}"
    if cell_summary.cell.published is not None:
        lines.append(f"{cell_summary.cell.published:.1f} {cell_summary.verdict or 'published'}")
    if cell_summary.results and not cell_summary.whole:
        lines.append(f"{len(cell_summary.results)} of {len(cell_summary.cell.seeds)} seeds")
    return "<br>".join(lines)


def _format_details_row(cell_summary: CellSummary) -> list[str]:
    scores = {
        result.seed: f"{score:.1f}" for result, score in zip(cell_summary.results, cell_summary.scores, strict=True)
    }
    return [
        _escape_markdown(cell_summary.cell.row),
        _escape_markdown(cell_summary.cell.column),
        _format_number(cell_summary.mean),
        _format_interval(cell_summary.interval),
        ", ".join(scores.get(seed, "-") for seed in cell_summary.cell.seeds),
        _format_number(cell_summary.unseen),
        _format_parameter_count(cell_summary),
        _format_cpu_time(cell_summary.results),
    ]


def _format_costs_row(cell_summary: CellSummary) -> list[str]:
    train_times = [result.train_seconds for result in cell_summary.results if result.train_seconds is not None]
    return [
        _escape_markdown(cell_summary.cell.column),
        _escape_markdown(cell_summary.cell.row),
        _format_parameter_count(cell_summary),
        _format_duration(fmean(train_times)) if train_times else "",
        "" if cell_summary.sentence_ms is None else f"{cell_summary.sentence_ms:.1f} ms",
    ]


def _format_parameter_count(cell_summary: CellSummary) -> str:
    return f"{cell_summary.results[0].parameters / 1e6:.1f} M"


def _render_claims(claims: Sequence[ClaimResult]) -> Iterator[str]:
    """Render a table of the evaluated claims, and one sentence listing those with no results."""
    evaluated_descriptions = {claim.says for claim in claims if claim.difference is not None}
    if evaluated_claims := [claim for claim in claims if claim.says in evaluated_descriptions]:
        rows = [_format_claim_row(claim) for claim in evaluated_claims]
        for row, previous_claim, claim in zip(rows[1:], evaluated_claims, evaluated_claims[1:], strict=False):
            row[0] = "" if claim.says == previous_claim.says else row[0]
        yield _render_table(["claim", "comparison", "published", "difference", "95% interval", "p", "verdict"], rows)
    if pending := dict.fromkeys(
        _escape_markdown(claim.says) for claim in claims if claim.says not in evaluated_descriptions
    ):
        yield f"Claims whose cells have not been run: {'; '.join(f'*{description}*' for description in pending)}."


def _format_claim_row(claim: ClaimResult) -> list[str]:
    higher_cell, lower_cell = claim.higher.cell, claim.lower.cell
    shared_label, names = (
        (higher_cell.row, (higher_cell.column, lower_cell.column))
        if higher_cell.row == lower_cell.row
        else (higher_cell.column, (higher_cell.row, lower_cell.row))
    )
    published = (
        None
        if higher_cell.published is None or lower_cell.published is None
        else higher_cell.published - lower_cell.published
    )
    is_partial = claim.p is not None and not (claim.higher.whole and claim.lower.whole)
    return [
        _escape_markdown(claim.says),
        f"{_escape_markdown(shared_label)}: {_escape_markdown(names[0])} vs {_escape_markdown(names[1])}",
        _format_number(published, "+"),
        _format_number(claim.difference, "+"),
        _format_interval(claim.interval, "+"),
        "" if claim.p is None else "< 0.001" if claim.p < 0.001 else f"{claim.p:.3f}",
        (f"**{claim.verdict}**" if claim.verdict in ("holds", "reversed") else claim.verdict)
        + (", so far" * is_partial),
    ]


def _render_provenance(sections: Sequence[PageSection], results: Sequence[EvaluationRecord]) -> Iterator[str]:
    cells = [
        cell_summary for section in sections for cell_summary in section.summary.cells.values() if cell_summary.results
    ]
    page_results = [*{result.key: result for cell_summary in cells for result in cell_summary.results}.values()]
    if page_results:
        machines = {result.processor + (f" with {result.device}" * (result.device != "cpu")) for result in page_results}
        stanza_fingerprints = sorted({result.stanza for result in page_results if result.stanza})
        yield _escape_markdown(
            f"The runs shown were made by treewright {', '.join(sorted({result.version for result in page_results}))} "
            f"on {', '.join(sorted(machines))}"
            + (f", in {total} of CPU time." if (total := _format_cpu_time(page_results)) else ".")
            + (f" Fingerprints of the stanza models: {', '.join(stanza_fingerprints)}." if stanza_fingerprints else "")
        )
    if results:
        corpus_names = {result.data["test"]: result.preset for result in reversed(results)}
        corpus_names |= {
            cell_summary.results[0].data["test"]: cell_summary.cell.config.corpus.name or cell_summary.cell.preset
            for cell_summary in cells
        }
        example_counts = {result.data["test"]: int(result.test["examples"]) for result in results}
        total_counts, reported_counts = (
            Counter(result.data["test"] for result in subset) for subset in (results, page_results)
        )
        yield "The results file keeps every scoring, those of earlier settings included:"
        yield _render_table(
            ["test set", "fingerprint", "pairs", "scorings", "shown here"],
            (
                [
                    _escape_markdown(corpus_names[fingerprint]),
                    _escape_markdown(fingerprint),
                    f"{example_counts[fingerprint]:,}",
                    str(count),
                    str(reported_counts[fingerprint]),
                ]
                for fingerprint, count in sorted(total_counts.items(), key=lambda item: corpus_names[item[0]])
            ),
        )


def _format_cpu_time(results: Sequence[EvaluationRecord]) -> str:
    train_times = {(result.recipe, result.seed): result.train_seconds for result in results}
    if not results or None in train_times.values():
        return ""
    return _format_duration(sum(filter(None, train_times.values())) + sum(result.score_seconds for result in results))


def _format_duration(seconds: float) -> str:
    return (
        f"{seconds:.0f} s"
        if seconds < 120
        else f"{seconds / 60:.0f} min"
        if seconds < 7200
        else f"{seconds / 3600:.1f} h"
    )


def _format_number(value: float | None, sign: str = "") -> str:
    return "" if value is None else f"{value:{sign}z.1f}"


def _format_interval(interval: Interval | None, sign: str = "") -> str:
    return " to ".join(_format_number(bound, sign) for bound in interval or ())


def _render_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headers, ["---"] * len(headers), *rows])


def _render_code_block(command: str) -> str:
    return f"    {escape_control_characters(command)}"


def _escape_markdown(text: str) -> str:
    """Escape Markdown syntax and control characters in `text`, which comes from a table or results file."""
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", escape_control_characters(text))
