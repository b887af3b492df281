import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

import mudabench
from making import DOMAINS, cli, store_row
from mudabench.analysis.statistics import Sample, best_and_tied, holm, welch
from mudabench.store.folder import RunFolder

accuracies = st.lists(st.integers(0, 1000).map(lambda tenths: tenths / 10), min_size=2, max_size=8)


@pytest.mark.filterwarnings("ignore:Precision loss")
@given(accuracies, accuracies)
def test_welch_agrees_with_scipy(a, b):
    assume(len(set(a)) > 1 or len(set(b)) > 1)
    ours, theirs = welch(Sample.of(a), Sample.of(b)), stats.ttest_ind(a, b, equal_var=False)
    assert (ours.p, ours.low, ours.high) == pytest.approx((theirs.pvalue, *theirs.confidence_interval()), abs=1e-8)


@pytest.mark.parametrize("seeds", [3, 5])
@pytest.mark.parametrize("spread", [1, 2])
def test_no_true_difference_is_called_one_about_one_time_in_twenty(seeds, spread):
    pairs = 80 + np.random.default_rng(0).standard_normal((10_000, 2, seeds)) * [[1], [spread]]
    alarms = np.mean([welch(Sample.of(a), Sample.of(b)).p < 0.05 for a, b in pairs.tolist()])
    assert 0.025 <= alarms <= 0.06


def test_holm_on_a_worked_example():
    assert holm([0.01, None, 0.04, 0.03, 0.005]) == pytest.approx([0.03, None, 0.06, 0.06, 0.02])
    assert holm([0.9, 0.8]) == [1, 1]


@given(st.lists(accuracies.filter(lambda values: len(set(values)) > 1), min_size=2, max_size=5))
def test_the_underlining_corrects_over_all_pairs(rows):
    pairs = [(i, j) for i in range(len(rows)) for j in range(i)]
    p_values = holm([stats.ttest_ind(rows[i], rows[j], equal_var=False).pvalue for i, j in pairs])
    best, tied = best_and_tied([Sample.of(row) for row in rows])
    assert all(np.mean(rows[i]) == pytest.approx(max(map(np.mean, rows))) for i in best)
    assert (
        tied
        == {i for pair, p in zip(pairs, p_values, strict=True) if p >= 0.05 and best & {*pair} for i in pair} - best
    )


def test_compare_gives_both_intervals_and_corrects_over_the_rows_named(results):
    scores = {"mfsan": [80, 83, 81], "dan": [75, 74, 78], "source-only": [60, 62, 61]}
    for method, correct in scores.items():
        store_row(results, method, correct)
    shown = cli("compare", "MFSAN", "--against", "dan,multi-source/source-only", "--format", "csv").stdout
    dan, baseline = pd.read_csv(io.StringIO(shown)).itertuples()
    test = stats.ttest_ind(scores["mfsan"], scores["dan"], equal_var=False)
    assert (dan.gain, dan.gain_images, dan.p) == pytest.approx((17 / 3, 17, test.pvalue))
    assert (dan.ci_low, dan.ci_high) == pytest.approx(test.confidence_interval())
    assert (dan.p_holm, baseline.p_holm) == pytest.approx((dan.p, 2 * baseline.p))

    runs = mudabench.load_results().drop_duplicates("run_id")

    def right(method, target):
        ids = runs.run_id[(runs.method == method) & (runs.target == target)]
        folders = [RunFolder.of(results, run_id) for run_id in ids]
        return 100 * np.mean([folder.predictions()["last"][0] == folder.labels() for folder in folders], axis=0)

    terms = [np.var(scores[method], ddof=1) / 3 for method in ("mfsan", "dan")]
    terms += [np.var(right("mfsan", target) - right("dan", target), ddof=1) / 100 / 3**2 for target in DOMAINS]
    freedom = sum(terms) ** 2 / sum(np.square(terms) / [2, 2, 99, 99, 99])
    expected = stats.t.interval(0.95, freedom, 17 / 3, np.sqrt(sum(terms)))
    assert (dan.ci_images_low, dan.ci_images_high) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [
        ([90, 91, 92], [60, 61, 62], "is better than multi-source/dan by 30.0 points, beyond seed noise."),
        ([60, 61, 62], [90, 91, 92], "is worse than"),
        ([70, 80, 90], [75, 76, 77], "cannot be told apart"),
        ([70], [60, 61], "one seed allows no test"),
        ([70, 70], [60, 60], "neither varies"),
    ],
)
def test_the_verdict(results, ours, theirs, verdict):
    store_row(results, "mfsan", ours)
    store_row(results, "dan", theirs)
    shown = cli("compare", "mfsan", "--against", "dan").output
    assert verdict in shown
    assert "nan" not in shown.lower()


def test_a_row_is_named_by_protocol_and_variant_and_an_ambiguous_one_lists_the_candidates(results):
    store_row(results, "dan", [70, 71], defaults={"weight": 1.0})
    store_row(results, "dan", [72, 73], defaults={"weight": 1.0}, variant={"weight": 0.5})
    store_row(results, "dan", [75, 76], defaults={"weight": 1.0}, protocol="source-combine")
    result = cli("compare", "dan", "--against", "dan:weight=0.5")
    assert result.exit_code == 2
    assert "source-combine/dan, multi-source/dan" in result.stderr
    assert list(mudabench.compare("source-combine/dan", against="dan:weight=0.50,multi-source/dan").gain) == [3, 5]
