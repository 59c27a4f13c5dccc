"""Confidence intervals and significance tests."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

import numpy as np
from numpy.typing import NDArray

Interval = tuple[float, float]


def compute_wilson_interval(proportion: float, sample_size: int) -> Interval:
    """Return the 95% Wilson confidence interval of `proportion`."""
    from scipy.stats import binomtest

    interval = binomtest(round(proportion * sample_size), sample_size).proportion_ci(method="wilson")
    return float(interval.low), float(interval.high)


def compute_t_interval(scores: Sequence[float], max_score: float) -> Interval:
    """Return the 95% Student's t interval of the mean of `scores`, clipped to [0, `max_score`]."""
    from scipy.stats import t

    margin = float(t.ppf(0.975, len(scores) - 1)) * stdev(scores) / math.sqrt(len(scores))
    return max(fmean(scores) - margin, 0), min(fmean(scores) + margin, max_score)


CorrectnessMatrix = NDArray[np.bool_]  # (model_count, example_count)


def run_paired_test(a: CorrectnessMatrix, b: CorrectnessMatrix) -> tuple[float, tuple[float, float], float]:
    """Return mean(`b`) - mean(`a`), Welch's 95% confidence interval and the p-value.

    `a` and `b` have shape (model_count, example_count). The variance covers the sampling of examples and of seeds.
    """
    from scipy.stats import t

    differences = b.mean(0) - a.mean(0)
    mean = float(differences.mean())
    if len(differences) < 2:
        return mean, (-1.0, 1.0), 1.0
    samples = [sample for sample in (differences, a.mean(1), b.mean(1)) if len(sample) > 1]
    variances = np.array([sample.var(ddof=1) / len(sample) for sample in samples])
    if not variances.any():
        return mean, (mean, mean), float(mean == 0)
    degrees_of_freedom = variances.sum() ** 2 / (variances**2 / [len(sample) - 1 for sample in samples]).sum()
    margin = float(t.ppf(0.975, degrees_of_freedom) * np.sqrt(variances.sum()))
    p_value = float(2 * t.sf(abs(mean) / np.sqrt(variances.sum()), degrees_of_freedom))
    return mean, (max(mean - margin, -1.0), min(mean + margin, 1.0)), p_value


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Apply the Holm-Bonferroni correction to `p_values`, which controls the family-wise error rate."""
    order = np.argsort(p_values)
    corrected = np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(p_values), 0, -1))
    return [min(float(value), 1.0) for value in corrected]
