"""The audit's intervals and test, against SciPy and by simulation."""

import numpy as np
import pytest
from scipy.stats import binomtest

from mudabench.analysis.significance.proportions import paired_difference, share_interval

DRAWS = 2000


@pytest.mark.parametrize(("right", "total"), [(0, 1), (0, 20), (1, 20), (13, 20), (49, 50), (50, 50)])
def test_the_interval_is_clopper_and_pearsons(right, total):
    assert share_interval(right, total) == pytest.approx(tuple(binomtest(right, total).proportion_ci()), abs=1e-9)


@pytest.mark.parametrize(("wins", "losses"), [(6, 0), (5, 0), (2, 9), (4, 4), (0, 20)])
def test_the_test_is_mcnemars(wins, losses):
    found = paired_difference(np.repeat([1.0, -1.0, 0.0], [wins, losses, 20 - wins - losses]))
    assert found.p == pytest.approx(binomtest(wins, wins + losses).pvalue)
    assert found.low <= (wins - losses) / 20 <= found.high


def coverage(population, labels, interval):
    """The share of random sheets whose interval holds the whole target's mean."""
    random, known = np.random.default_rng(labels), {}
    covered = 0
    for _ in range(DRAWS):
        sheet = random.choice(population, labels, replace=False)
        if (key := (sheet.sum().round(6), np.abs(sheet).sum().round(6))) not in known:
            known[key] = interval(sheet)
        covered += known[key][0] <= population.mean() <= known[key][1]
    return covered / DRAWS


@pytest.mark.parametrize("labels", [20, 50])
@pytest.mark.parametrize("seeds", [1, 3])
def test_intervals_cover_the_true_accuracy(labels, seeds):
    random, found = np.random.default_rng(0), []
    for accuracy in (0.1, 0.5, 0.7, 0.85, 0.95, 0.99):
        ease = random.beta(accuracy, 1 - accuracy, 2000)  # seeds mostly fail on the same images
        scores = random.binomial(seeds, ease) / seeds
        found.append(coverage(scores, labels, lambda sheet: share_interval(sheet.sum(), labels)))
    print(f"coverage: {found}")
    assert min(found) >= 0.93
    assert min(found) < 0.995  # as an interval from 0 to 100 would not be


@pytest.mark.parametrize("labels", [20, 50])
def test_intervals_cover_the_true_gain(labels):
    def interval(sheet):
        found = paired_difference(sheet)
        return found.low, found.high

    pairs = [(40, 0), (100, 100), (300, 20), (100, 600), (900, 900)]
    found = [coverage(np.repeat([1.0, -1.0, 0.0], [*pair, 2000 - sum(pair)]), labels, interval) for pair in pairs]
    print(f"coverage: {found}")
    assert min(found) >= 0.93
