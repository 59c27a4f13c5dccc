import numpy as np
import pytest
from scipy.stats import ttest_rel

import treewright
from treewright.evaluation.statistics import run_paired_test


def test_paired_test_matches_paired_t_test():
    a, b = np.random.default_rng(0).random((2, 1, 200)) < [[[0.6]], [[0.8]]]
    difference, interval, p = run_paired_test(a, b)
    assert difference == pytest.approx(b.mean() - a.mean())
    assert interval == pytest.approx(tuple(ttest_rel(b[0] * 1.0, a[0] * 1.0).confidence_interval()))
    assert p == pytest.approx(ttest_rel(b[0] * 1.0, a[0] * 1.0).pvalue)


def test_paired_test_interval_covers_true_difference_across_seeds():
    random = np.random.default_rng(0)

    def interval_covers_difference():
        difficulty = random.normal(0, 0.15, 500)
        a, b = (random.random((3, 500)) < mean + difficulty + random.normal(0, 0.04, (3, 1)) for mean in (0.5, 0.55))
        low, high = run_paired_test(a, b)[1]
        return low <= 0.05 <= high

    assert 0.92 <= np.mean([interval_covers_difference() for _ in range(300)]) < 1


def test_compare_fixed_and_broken_examples_sum_to_difference(weak, strong):
    result = treewright.compare(weak.model, strong.model)
    assert (result.a, result.b) == ([weak.dev_scores["exact_match"]], [strong.dev_scores["exact_match"]])
    assert (len(result.fixed) - len(result.broken)) / result.examples == pytest.approx(result.difference)
    assert result.interval[0] > 0
    assert all(example["a"] != example["b"] for example in result.fixed)
    groups = treewright.compare(f"{strong.model},{strong.model}", [weak.model])
    assert (len(groups.a), len(groups.broken)) == (2, len(result.fixed))
