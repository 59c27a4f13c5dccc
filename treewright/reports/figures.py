"""Report figures: learning curves, the heat map, accuracy by group, and diffs."""

import difflib
import io
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from treewright.evaluation.statistics import Interval, compute_wilson_interval
from treewright.orchestration.tuning.search_space import Trial
from treewright.utils.errors import TreewrightError

CURVE_COLORS = ("#17795e", "#e07b1f", "#4c63c7", "#c2417a", "#8a6d1c", "#2a9fbf", "#8250c4", "#66717f")
DEFAULT_AXES = ("model.hops", "graph.cut")
MAX_AXIS_VALUES, BIN_COUNT = 12, 5  # a numeric key with more distinct values is binned
MAX_DIFF_TOKENS = 1000  # matching takes quadratic time


class AccuracyGroup(NamedTuple):
    label: str
    examples: int
    share: float  # fraction of correct examples
    interval: Interval


def compute_group_accuracy(label: str, is_correct: Sequence[bool]) -> AccuracyGroup:
    return AccuracyGroup(
        label, len(is_correct), fmean(is_correct), compute_wilson_interval(fmean(is_correct), len(is_correct))
    )


def compute_accuracy_by_length(lengths: Sequence[int], is_correct: Sequence[bool]) -> list[AccuracyGroup]:
    return [
        compute_group_accuracy(label, [is_correct[index] for index in indices])
        for label, indices in _bin_by_quantile(lengths, 6).items()
    ]


def compute_accuracy_by_name(names: Sequence[str], is_correct: Sequence[bool], most: int = 15) -> list[AccuracyGroup]:
    """Return the accuracy for each of the `most` most frequent `names`, followed by one group for all other names."""
    results_by_name = defaultdict(list)
    for name, correct in zip(names, is_correct, strict=True):
        results_by_name[name].append(correct)
    ranked = sorted(results_by_name.items(), key=lambda item: (-len(item[1]), item[0]))
    if len(ranked) > most + 1:
        ranked[most:] = [
            (f"{len(ranked) - most} others", [correct for _, results in ranked[most:] for correct in results])
        ]
    return [compute_group_accuracy(*item) for item in ranked]


def _bin_by_quantile(values: Sequence[float], bin_count: int) -> dict[str, list[int]]:
    """Group the indices of `values` into ascending bins of about equal size. Equal values share a bin."""
    sorted_indices = sorted(range(len(values)), key=values.__getitem__)
    bin_by_value: dict[float, int] = {}
    indices_by_bin = defaultdict(list)
    for rank, index in enumerate(sorted_indices):
        indices_by_bin[bin_by_value.setdefault(values[index], rank * bin_count // len(sorted_indices))].append(index)
    bins: dict[str, list[int]] = defaultdict(list)
    for indices in indices_by_bin.values():
        bins["\N{EN DASH}".join(dict.fromkeys(format_value(values[index]) for index in (indices[0], indices[-1])))] += (
            indices
        )
    return bins


def format_value(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


class HeatMapCell(NamedTuple):
    trial: Trial  # the best trial in this cell
    trials: int
    interval: Interval | None
    heat: float  # min-max normalized score, in [0, 1]


class HeatMap(NamedTuple):
    row_key: str | None
    column_key: str
    columns: list[str]
    rows: dict[str, list[HeatMapCell | None]]


def select_heat_map_axes(
    trials: Sequence[Trial], rows: str | None, columns: str | None
) -> tuple[str | None, str | None]:
    """Return the row and column keys: `rows` and `columns` if set, else `DEFAULT_AXES`, else the first swept keys."""
    swept_keys = list(trials[0].setting) if trials else []
    for key in (rows, columns):
        if key is not None and key not in swept_keys:
            raise TreewrightError(f"'{key}' was not swept; the keys that were: {', '.join(swept_keys) or 'none'}")
    if rows and rows == columns:
        raise TreewrightError(f"'{rows}' cannot be both the rows and the columns; name two swept keys")
    unassigned_keys = [
        key for key in dict.fromkeys([*DEFAULT_AXES, *swept_keys]) if key in swept_keys and key not in (rows, columns)
    ]
    rows = rows or next(iter(unassigned_keys), None)
    columns = columns or next((key for key in unassigned_keys if key != rows), None)
    return (rows, columns) if columns else (None, rows)


def build_heat_map(
    trials: Sequence[Trial], row_key: str | None, column_key: str, compute_interval: Callable[[Trial], Interval | None]
) -> HeatMap:
    """Build the heat map of `trials`, which must be sorted best first."""
    rows, columns = _group_trials_by_value(trials, row_key), _group_trials_by_value(trials, column_key)
    scores = [trial.score for trial in trials if trial.score is not None]

    def build_cell(trial_indices: list[int]) -> HeatMapCell | None:
        if not trial_indices:
            return None
        best_trial = trials[trial_indices[0]]
        if best_trial.score is None:
            return HeatMapCell(best_trial, len(trial_indices), None, 0)
        score_range = max(scores) - min(scores)
        return HeatMapCell(
            best_trial,
            len(trial_indices),
            compute_interval(best_trial),
            (best_trial.score - min(scores)) / score_range if score_range else 1,
        )

    cells = {
        label: [build_cell(sorted(set(row) & set(column))) for column in columns.values()]
        for label, row in rows.items()
    }
    return HeatMap(row_key, column_key, list(columns), cells)


def _group_trials_by_value(trials: Sequence[Trial], key: str | None) -> dict[str, list[int]]:
    values: list[Any] = [trial.setting[key] if key else "" for trial in trials]
    is_numeric = all(isinstance(value, int | float) for value in values)
    if is_numeric and len(set(values)) > MAX_AXIS_VALUES:
        return _bin_by_quantile(values, BIN_COUNT)
    indices_by_label = defaultdict(list)
    for index in sorted(range(len(values)), key=lambda index: values[index] if is_numeric else str(values[index])):
        indices_by_label[format_value(values[index])].append(index)
    return indices_by_label


def plot_curves(curves: Sequence[Mapping[int, float]], log: bool = False) -> str:
    """Plot `curves` (value by epoch) as SVG, colored in `CURVE_COLORS` order. The HTML template adds the legend.

    The SVG contains no user text. `log` selects a logarithmic y axis if the values span more than a factor of 10.
    """
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

    style: Any = {"svg.fonttype": "none", "font.size": 9, "xtick.color": "#66717f", "ytick.color": "#66717f"}
    with matplotlib.rc_context(style), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(6.4, 2.8), layout="constrained")
        axes = figure.add_subplot()
        for rank, (curve, color) in enumerate(zip(curves, CURVE_COLORS, strict=False)):
            marker = "o" if len(curve) < 30 else None
            axes.plot(list(curve), list(curve.values()), color=color, marker=marker, markersize=3, zorder=20 - rank)
        values = [value for curve in curves for value in curve.values()]
        if log and 0 < 10 * min(values) < max(values):
            axes.set_yscale("log")
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter(NullFormatter())
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_xlabel("epoch", color="#66717f")
        axes.spines[:].set_visible(False)
        axes.tick_params(which="both", length=0)
        axes.grid(axis="y", color="#e1e5eb")
        stream = io.StringIO()
        figure.savefig(stream, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return "<svg" + stream.getvalue().partition("<svg")[2]


DiffSegments = list[tuple[str, bool]]  # consecutive (text, is_changed) segments


def diff_programs(gold: str, output: str) -> tuple[DiffSegments, DiffSegments]:
    """Split `gold` and `output` into changed and unchanged segments."""
    token_lists = [re.findall(r"\s*(?:[\w$]+|\S)|\s+", text) for text in (gold, output)]
    if max(map(len, token_lists)) > MAX_DIFF_TOKENS:
        return [(gold, True)], [(output, True)]
    stripped_tokens = [[token.strip() for token in tokens] for tokens in token_lists]
    results: tuple[DiffSegments, DiffSegments] = [], []
    for tag, *bounds in difflib.SequenceMatcher(
        None, stripped_tokens[0], stripped_tokens[1], autojunk=False
    ).get_opcodes():
        for result, tokens, (start, end) in zip(results, token_lists, (bounds[:2], bounds[2:]), strict=True):
            segment = "".join(tokens[start:end])
            changed_text = segment.lstrip() if tag != "equal" else ""
            result += [(segment.removesuffix(changed_text), False), (changed_text, True)]
    return [segment for segment in results[0] if segment[0]], [segment for segment in results[1] if segment[0]]
