import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

import mudabench
from formulas import per_task_p, per_task_test
from making import DOMAINS, cli, store_row, store_tasks
from mudabench.analysis.significance.statistics import Difference, Noise, holm, ranks
from mudabench.store.folder import RunFolder

PACS = Path(__file__).parents[2] / "results/published/pacs.zip"
accuracies = st.lists(st.integers(0, 1000).map(lambda tenths: tenths / 10), min_size=2, max_size=8)


def scores(by_task):
    return [dict(enumerate(task)) for task in np.asarray(by_task, float).tolist()]


def false_positives(spreads, seeds):
    """`spreads` has each cell's SD, as experiments × 2 rows × tasks. No row is truly better."""
    experiments = np.random.default_rng(0).standard_normal((*spreads.shape, seeds)) * spreads[..., None]
    return np.mean([Difference.between(scores(a), scores(b)).p < 0.05 for a, b in experiments])


@pytest.mark.filterwarnings("ignore:Precision loss")
@given(accuracies, accuracies)
def test_with_one_task_the_test_is_scipys_welch(a, b):
    assume(len(set(a)) > 1 or len(set(b)) > 1)
    ours, theirs = Difference.between(scores([a]), scores([b])), stats.ttest_ind(a, b, equal_var=False)
    assert (ours.p, *ours.interval) == pytest.approx((theirs.pvalue, *theirs.confidence_interval()), abs=1e-8)


@given(st.integers(0, 999), st.integers(1, 6), st.integers(2, 5))
def test_each_task_gives_its_own_variance(seed, tasks, seeds):
    a, b = np.random.default_rng(seed).normal(70, 3, (2, tasks, seeds))
    assert Difference.between(scores(a), scores(b)).p == pytest.approx(per_task_p(a, b))
    assert Difference.of_pairs(scores(a), scores(b)).p == pytest.approx(per_task_p(a - b))


@pytest.fixture(scope="module")
def pacs_noise():
    """The SD of each cell, as rows × tasks."""
    runs = mudabench.load_results(PACS).query("selection == 'last' and trial == 0 and protocol != 'single-best'")
    return runs.groupby(["protocol", "method", "variant", "target"]).accuracy.std().unstack().to_numpy()


@pytest.mark.parametrize("seeds", [3, 5])
@pytest.mark.parametrize("tasks", [1, 2, 3, 4])
def test_with_the_noise_of_pacs_no_true_difference_is_called_one_about_one_time_in_twenty(pacs_noise, seeds, tasks):
    random = np.random.default_rng(0)
    rows, columns = (random.random((12_000, size)).argsort(axis=1) for size in pacs_noise.shape)
    assert 0.04 <= false_positives(pacs_noise[rows[:, :2, None], columns[:, None, :tasks]], seeds) <= 0.055


@pytest.mark.parametrize(("seeds", "others", "documented"), [(2, 0.07, 0.102), (3, 0.1, 0.072), (5, 0.14, 0.057)])
def test_where_one_cells_noise_dominates_false_positives_are_as_the_docs_say(seeds, others, documented):
    spreads = np.full((8000, 2, 4), others)
    spreads[:, 0, 0] = 1
    assert false_positives(spreads, seeds) == pytest.approx(documented, abs=0.007)


@given(st.floats(1e-3, 100), st.integers(2, 5), st.floats(1e-3, 1e4), st.integers(2, 5000))
def test_the_interval_over_images_is_always_the_wider(of_seeds, seeds, of_images, images):
    difference = Difference(3, (Noise(of_seeds, seeds),))
    wider = difference.interval_with([Noise(of_images, images)])
    assert wider.low < difference.interval.low < difference.interval.high < wider.high


def test_the_smallest_findable_gain_is_found_four_times_in_five_and_so_is_the_gain_seen_with_the_seeds_needed():
    def power(gain, seeds):
        a, b = np.random.default_rng(0).standard_normal((2, 20_000, seeds))
        return np.mean(stats.ttest_ind(a + gain, b, axis=1, equal_var=False).pvalue < 0.05)

    difference = Difference(0.9, (Noise(1, 5), Noise(1, 5)))
    assert power(difference.smallest_findable, 5) == pytest.approx(0.8, abs=0.03)
    assert power(0.9, difference.seeds_needed - 2) < 0.79 < power(0.9, difference.seeds_needed)
    assert Difference(0, difference.noise).seeds_needed is None


@pytest.mark.parametrize("gain", [0.3, 1, 3])
def test_the_planning_figures_agree_with_the_noncentral_t_on_several_unlike_tasks(gain):
    variances = np.array([0.2, 4, 1, 0.5, 9, 0.1]) / 3**2

    def power(gain, seeds):
        terms = variances / seeds
        freedom = terms.sum() ** 2 / (terms**2 / (seeds - 1)).sum()
        return stats.nct.sf(stats.t.ppf(0.975, freedom), freedom, gain / np.sqrt(terms.sum()))

    difference = Difference(gain, tuple(Noise(variance, 3) for variance in variances))
    assert power(difference.smallest_findable, 3) == pytest.approx(0.8, abs=0.02)
    assert difference.seeds_needed == next(seeds for seeds in range(2, 1000) if power(gain, seeds) >= 0.8)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=9))
def test_ranks_agree_with_scipy(values):
    expected = zip(*(stats.rankdata(np.negative(values), method) for method in ("min", "max")), strict=True)
    assert ranks(values) == list(expected)


def test_holm_on_a_worked_example():
    assert holm([0.01, None, 0.04, 0.03, 0.005]) == pytest.approx([0.03, None, 0.06, 0.06, 0.02])
    assert holm([0.9, 0.8]) == [1, 1]


def test_compare_gives_both_intervals_and_corrects_over_the_rows_named(results):
    correct = {
        "mfsan": [[80, 83, 81], [70, 71, 75], [90, 91, 90]],
        "dan": [[75, 74, 78], [69, 65, 66], [85, 88, 80]],
        "source-only": [[60, 62, 61]] * 3,
    }
    for method, by_task in correct.items():
        store_tasks(results, method, by_task)
    shown = cli("compare", "MFSAN", "--against", "dan,multi-source/source-only", "--format", "csv").stdout
    dan, baseline = pd.read_csv(io.StringIO(shown)).itertuples()
    gain, error, freedom = per_task_test(correct["mfsan"], correct["dan"])
    assert (dan.gain, dan.gain_images, dan.p) == pytest.approx((gain, 17, per_task_p(correct["mfsan"], correct["dan"])))
    assert (dan.ci_low, dan.ci_high) == pytest.approx(stats.t.interval(0.95, freedom, gain, error))
    assert (dan.p_holm, baseline.p_holm) == pytest.approx((dan.p, 2 * baseline.p))

    runs = mudabench.load_results().drop_duplicates("run_id")

    def right(method, target):
        ids = runs.run_id[(runs.method == method) & (runs.target == target)]
        folders = [RunFolder.of(results, run_id) for run_id in ids]
        return 100 * np.mean([folder.predictions()["last"][0] == folder.labels() for folder in folders], axis=0)

    _, error, freedom = per_task_test([right("mfsan", target) - right("dan", target) for target in DOMAINS])
    margin = np.hypot(dan.ci_high - gain, stats.t.ppf(0.975, freedom) * error)
    assert (dan.ci_images_low, dan.ci_images_high) == pytest.approx((gain - margin, gain + margin))


def test_on_pacs_mfsan_beats_dan_and_the_images_widen_mccs_interval():
    [lead] = mudabench.compare("mfsan", against="source-combine/dan", results_dir=PACS).itertuples()
    assert (round(lead.gain, 1), lead.p < 0.001) == (10.2, True)
    [mcc] = mudabench.compare("mcc", against="source-combine/source-only", results_dir=PACS).itertuples()
    assert mcc.ci_images_low < mcc.ci_low < mcc.ci_high < mcc.ci_images_high


def test_a_gain_that_is_not_shown_comes_with_what_the_seeds_could_find(results):
    store_row(results, "mfsan", [70, 80, 90], ["dslr"])
    store_row(results, "dan", [65, 75, 85], ["dslr"])
    findable = (stats.t.ppf(0.975, 4) + stats.t.ppf(0.8, 4)) * np.sqrt(200 / 3)
    shown = cli("compare", "mfsan", "--against", "dan").output
    assert f"a gain of {findable:.2f} or more" in shown
    assert "64 of each row" in shown  # the textbook's figure for half an SD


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
