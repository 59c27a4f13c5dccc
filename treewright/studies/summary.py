"""Summarizes a table's results: each cell's scores, and a significance test per claim."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median, stdev

import numpy as np

from treewright.evaluation.statistics import Interval, apply_holm_correction, compute_t_interval, run_paired_test
from treewright.studies.results import EvaluationRecord, make_scoring_key
from treewright.studies.specification import Contrast, Study, StudyCell
from treewright.utils.errors import TreewrightError

SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class CellSummary:
    """A cell's current results. Scores are in percent."""

    cell: StudyCell
    results: list[EvaluationRecord]  # by seed
    sentence_ms: float | None = None

    @property
    def scores(self) -> list[float]:
        scale = 1 if self.cell.measure == "bleu" else 100
        return [scale * result.test.get(self.cell.measure, 0) for result in self.results]

    @property
    def mean(self) -> float | None:
        return fmean(self.scores) if self.results else None

    @property
    def spread(self) -> float | None:
        return stdev(self.scores) if len(self.results) > 1 else None

    @property
    def interval(self) -> Interval | None:
        return compute_t_interval(self.scores, 100) if len(self.results) > 1 else None

    @property
    def whole(self) -> bool:
        return len(self.results) == len(self.cell.seeds)

    @property
    def marks(self) -> np.ndarray | None:
        """Return per-example correctness, (seed_count, example_count); None for a corpus-level metric."""
        if not self.results or any(self.cell.measure not in result.marks for result in self.results):
            return None
        return np.array([result.unpack_flags(self.cell.measure) for result in self.results])

    @property
    def unseen(self) -> float | None:
        """Return the mean score on test pairs that are not in train, or None if it is undefined."""
        if (is_correct := self.marks) is None or (in_train := self.results[0].unpack_flags("in_train")).all():
            return None
        return 100 * float(is_correct[:, ~in_train].mean())

    @property
    def verdict(self) -> str | None:
        if self.mean is None or self.cell.published is None:
            return None
        # Compare at the printed precision: 130 of 140 equals a published 92.9.
        shortfall = round(round(self.cell.published, 1) - round(self.mean, 1), 1)
        return "at or above" if shortfall <= 0 else "reproduced" if shortfall <= self.cell.margin else "short"


@dataclass(frozen=True)
class ClaimResult:
    says: str
    higher: CellSummary
    lower: CellSummary
    difference: float | None = None
    interval: Interval | None = None
    p: float | None = None  # corrected for the table's other comparisons
    skip_reason: str | None = None  # why no test was run

    @property
    def verdict(self) -> str:
        if self.p is None or self.difference is None:
            return str(self.skip_reason)
        return "not shown" if self.p >= SIGNIFICANCE_LEVEL else "holds" if self.difference > 0 else "reversed"


@dataclass(frozen=True)
class StudySummary:
    study: Study
    cells: dict[tuple[str, str], CellSummary]
    claims: list[ClaimResult]

    @property
    def results(self) -> list[EvaluationRecord]:
        return [
            *{result.key: result for cell_summary in self.cells.values() for result in cell_summary.results}.values()
        ]


def summarize_study(study: Study, results: Sequence[EvaluationRecord]) -> StudySummary:
    """Aggregate `results` into the cells and claims of `study`.

    Each corpus uses the data fingerprints of its newest result. A repeated run uses its first score and last latency.
    """
    corpora_by_recipe = defaultdict(set)
    for cell in study.cells.values():
        corpora_by_recipe[cell.recipe].add(cell.config.corpus)
    fingerprints = {corpus: result.data for result in results for corpus in corpora_by_recipe.get(result.recipe, ())}
    first_results = {result.key: result for result in reversed(results)}
    latencies = {(entry.key, entry.processor): entry.sentence_ms for entry in results if entry.sentence_ms is not None}
    cells = {}
    for cell_key, cell in study.cells.items():
        keys = [
            make_scoring_key(cell.recipe, fingerprints.get(cell.config.corpus, {}), seed, cell.beam)
            for seed in cell.seeds
        ]
        matches = [first_results[key] for key in keys if key in first_results]
        if matches and not any(cell.measure in result.test for result in matches):
            raise TreewrightError(
                f"{study.name}: {cell.preset} has no measure '{cell.measure}'; use one of {', '.join(matches[0].test)}"
            )
        cell_latencies = [
            latencies[entry.key, entry.processor] for entry in matches if (entry.key, entry.processor) in latencies
        ]
        cells[cell_key] = CellSummary(cell, matches, median(cell_latencies) if cell_latencies else None)
    claims = [_test_contrast(contrast, cells) for contrast in study.contrasts]
    corrected_p_values = apply_holm_correction([1 if claim.p is None else claim.p for claim in claims])
    return StudySummary(
        study,
        cells,
        [
            entry if entry.p is None else replace(entry, p=p)
            for entry, p in zip(claims, corrected_p_values, strict=True)
        ],
    )


def _test_contrast(contrast: Contrast, cells: Mapping[tuple[str, str], CellSummary]) -> ClaimResult:
    higher, lower = (cells[cell.row, cell.column] for cell in (contrast.higher, contrast.lower))
    if higher.mean is None or lower.mean is None:
        return ClaimResult(contrast.says, higher, lower, skip_reason="not run")
    claim, lower_correct, higher_correct = (
        ClaimResult(contrast.says, higher, lower, higher.mean - lower.mean),
        lower.marks,
        higher.marks,
    )
    if (
        lower_correct is None
        or higher_correct is None
        or higher.results[0].data["test"] != lower.results[0].data["test"]
    ):
        return replace(claim, skip_reason="cannot be paired")
    if min(len(lower_correct), len(higher_correct)) < 2:
        return replace(claim, skip_reason="needs two seeds")
    _, (low, high), p = run_paired_test(lower_correct, higher_correct)
    return replace(claim, interval=(100 * low, 100 * high), p=p)
