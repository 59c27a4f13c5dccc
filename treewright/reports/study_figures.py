"""Plots a table with numeric rows as SVG, with one line per column."""

import io
import itertools
import warnings
from typing import Any

from treewright.reports.figures import CURVE_COLORS
from treewright.studies.summary import StudySummary
from treewright.utils.output import escape_control_characters

# A fixed hash salt makes the SVG output deterministic.
STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9, "text.parse_math": False}


def render_plot(summary: StudySummary) -> bytes:
    """Return an SVG with a line through each column's means, and one point per seed."""
    import matplotlib.style
    from matplotlib.figure import Figure

    study, lines = summary.study, {}
    row_positions = sorted((float(row), row) for row in study.rows)
    column_spacing = (row_positions[-1][0] - row_positions[0][0]) / 100  # keeps points from overlapping
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(6.4, 3.2), layout="constrained")
        axes = figure.add_subplot()
        for column_index, (column, color) in enumerate(zip(study.columns, itertools.cycle(CURVE_COLORS))):
            x_offset = column_spacing * (column_index - (len(study.columns) - 1) / 2)
            cells = {
                x + x_offset: cell
                for x, row in row_positions
                if (cell := summary.cells.get((row, column))) and cell.mean is not None
            }
            if cells:
                means: Any = [cell.mean for cell in cells.values()]
                (lines[escape_control_characters(column)],) = axes.plot(
                    list(cells), means, color=color, marker="o", markersize=4
                )
                seed_points: Any = [(x, score) for x, cell in cells.items() for score in cell.scores]
                axes.plot(*zip(*seed_points, strict=True), ".", color=color, alpha=0.4, markersize=5)
        metrics = dict.fromkeys(cell.measure.replace("_", " ") for cell in study.cells.values())
        axes.set_xticks([x for x, _ in row_positions], [row for _, row in row_positions])
        axes.set(
            xlabel=escape_control_characters(str(study.plot)),
            ylabel=escape_control_characters(f"test {', '.join(metrics)}, %"),
        )
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        axes.grid(axis="y", color="#e1e5eb")
        figure.legend(lines.values(), lines, loc="outside upper center", ncols=4, frameon=False)
        stream = io.BytesIO()
        figure.savefig(stream, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return stream.getvalue()
