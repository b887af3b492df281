"""Tables across label shifts, metrics, searches and data sets, on runs whose right figures are known."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import rankdata, ttest_ind, ttest_rel
from sklearn.metrics import balanced_accuracy_score

import mudabench
from making import cli, mentions, store_row, store_run
from mudabench.analysis.significance.statistics import ALPHA, Difference
from mudabench.protocols.metrics import within_classes
from mudabench.store.results import read_results
from reading import leaderboard, tables

PUBLISHED = Path(__file__).parents[2] / "results/published"
SKEWED = np.repeat([0, 2], [90, 10])


def values(row, *headings):
    return [row[heading].get("value", row[heading]["text"]) for heading in headings]


def test_each_row_is_followed_across_the_label_shifts_on_the_tasks_that_they_share(results):
    for shift, (base, dan) in {"none": (60, 70), "half": (50, 30), "tail": (55, 54)}.items():
        targets = ["amazon", "dslr"] + ["webcam"] * (shift == "none")
        store_row(results, "source-only", [base, base + 2], targets, label_shift=shift)
        store_row(results, "dan", [dan, dan + 2], targets[:2], label_shift=shift)
    store_row(results, "mcc", [80], ["amazon", "dslr"], label_shift="tail")
    [table] = tables("label-shift")
    assert list(table["Multi-source", "dan"])[2:] == [
        "none",
        "Gain (none)",
        "tail",
        "Gain (tail)",
        "half",
        "Gain (half)",
    ]
    assert values(table["Multi-source", "dan"], *list(table["Multi-source", "dan"])[2:]) == [71, 10, 55, -1, 31, -20]
    assert values(table["Multi-source", "mcc"], "none", "Gain (tail)") == ["not run", 24]

    assert "--label-shift" in cli("compare", "dan", "--against", "source-only").stderr
    assert list(mudabench.compare("dan", against="source-only", label_shift="HALF:0").gain) == [-20]
    assert mudabench.write_bundle("tail.zip", label_shift="tail") == 10
    assert set(mudabench.load_results("tail.zip").label_shift) == {"tail"}


def test_a_bundle_with_several_label_shifts_verifies(results):
    store_row(results, "dan", [60, 61])
    store_row(results, "dan", [30, 31], label_shift="half", images=50)
    mudabench.write_bundle("runs.zip")
    assert list(mudabench.verify_bundle("runs.zip").level) == ["ok"]


def class_means(results, method):
    runs = sorted(
        (run for run in read_results(results).runs if run.record.spec.method.name == method),
        key=lambda run: run.record.seed,
    )
    return [100 * balanced_accuracy_score(run.labels, run.predictions["last"][0]) for run in runs]


@pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")
def test_the_class_mean_reaches_tables_tests_compare_and_the_csv(results):
    store_row(results, "source-only", [60, 62, 63], ["dslr"], labels=SKEWED, heads=True)
    store_row(results, "dan", [80, 83, 81], ["dslr"], labels=SKEWED)
    ours, theirs = class_means(results, "dan"), class_means(results, "source-only")
    expected = [np.mean(ours), np.mean(ours) - np.mean(theirs), ttest_ind(ours, theirs, equal_var=False).pvalue]
    assert expected[0] != pytest.approx(np.mean([80, 83, 81]), abs=0.1)
    assert values(leaderboard(metric="class-mean")["dan"], "Avg", "Gain", "p (Holm)") == pytest.approx(expected)
    [line] = mudabench.compare("dan", against="source-only", metric="class-mean").itertuples()
    assert [line.gain, line.p] == pytest.approx(expected[1:])
    assert "the mean of each class's accuracy" in cli("report", "--format", "latex", "--metric", "class-mean").output
    for metric, is_warned in {"class-mean": True, "accuracy": False}.items():
        assert ("rare classes more often" in mudabench.write_report(metric=metric)) == is_warned

    frame = mudabench.load_results().query("method == 'dan' and selection == 'last'")
    assert list(frame.class_accuracy) == pytest.approx(ours)
    assert (list(frame.accuracy), set(frame.target_size), set(frame.trial)) == ([80, 83, 81], {100}, {0})


def test_the_published_bundles_give_class_means_with_no_rerun():
    bundle = PUBLISHED / "office31-frozen.zip"
    frame = mudabench.load_results(bundle, dataset="office31", shift="disjoint").query("selection == 'last'")
    runs = {run.record.run_id: run for run in read_results(bundle).runs}
    expected = [100 * balanced_accuracy_score(runs[i].labels, runs[i].predictions["last"][0]) for i in frame.run_id]
    assert list(frame.class_accuracy) == pytest.approx(expected)
    assert len(expected) > 10


def test_the_variance_of_a_class_mean_over_images_is_the_stratified_one():
    differences = np.random.default_rng(0).normal(10 * SKEWED, 1 + SKEWED)
    expected = sum(differences[label == SKEWED].var(ddof=1) / (label == SKEWED).sum() for label in (0, 2)) / 4
    assert within_classes(differences, SKEWED).var(ddof=1) / 100 == pytest.approx(expected)


@pytest.fixture
def searched(results):
    """Label-free scores prefer trial 1 at its first point, which is better on dslr and worse on webcam."""
    for seed in range(2):
        for target, picked in {"dslr": 76, "webcam": 58}.items():
            shared = {"seed": seed, "target": target}
            store_run(results, "source-only", [50], **shared)
            store_run(results, "dan", [55, 60 + seed], scores=[0, 1], **shared)
            store_run(results, "dan", [picked + seed, 40], scores=[5, 2], trial=1, **shared)
            store_run(results, "dan", [90 + seed, 30], scores=[3, 3], trial=2, **shared)
            store_run(results, "dan", [99], scores=[9], trial=3, status="diverged", **shared)


@pytest.mark.usefixtures("searched")
@pytest.mark.parametrize(("rule", "expected"), [("last", 60.5), ("im", 67.5), ("oracle", 90.5)])
def test_a_rule_picks_a_trial_and_a_checkpoint_and_never_a_diverged_trial(rule, expected):
    table = leaderboard(selection=rule)
    assert list(table) == ["source-only", "dan", "dan (search=4)"]
    assert values(table["dan (search=4)"], "Avg", "Gain") == [expected, expected - 50]
    assert table["dan (search=4)"]["A,W→D"]["aside"] == "n=2, 2 failed"
    assert table["dan"]["Avg"]["value"] == 60.5
    [line] = mudabench.compare("dan:search=4", against="dan", selection=rule).itertuples()
    assert (line.gain, line.test) == (expected - 60.5, "paired")


@pytest.mark.usefixtures("searched")
def test_the_report_says_what_each_rule_recovers_and_where_it_loses():
    [table] = tables("search")
    row = table["Multi-source", "dan (search=4)"]
    assert values(row, "Defaults", "oracle", "im") == [60.5, 30, 7]
    assert row["im"]["aside"] == "from 60.5, 23% recovered, worse on A,D→W"
    assert sorted(set(mudabench.load_results().query("method == 'dan'").trial)) == [0, 1, 2, 3]


@pytest.mark.usefixtures("searched")
def test_a_seed_that_lacks_a_trial_does_not_count_and_verify_flags_it_with_unequal_budgets(results):
    store_run(results, "dan", [99], seed=2, target="dslr")
    store_run(results, "dan", [99], seed=2, target="dslr", trial=1)
    assert leaderboard(selection="oracle")["dan (search=4)"]["A,W→D"]["n"] == 2
    mudabench.write_bundle("runs.zip")
    assert leaderboard(selection="im", results_dir="runs.zip") == leaderboard(selection="im")
    result = cli("verify", "runs.zip")
    assert result.exit_code == 0
    assert "4 trials for multi-source/dan; 1 trial for multi-source/source-only" in result.output
    assert "multi-source/dan:search=4 on A,W→D, seed 2" in result.output


def test_a_search_changes_no_plain_rows_p_under_last_and_a_larger_one_under_way_does_not_hide_it(results):
    store_row(results, "source-only", [50, 52])
    store_row(results, "dan", [55, 58])
    before = leaderboard()["dan"]["p (Holm)"]
    store_row(results, "dan", [60, 61], trial=1)
    assert leaderboard()["dan"]["p (Holm)"] == leaderboard()["dan (search=2)"]["p (Holm)"] == before
    store_run(results, "dan", [99], trial=2)
    table = leaderboard(selection="oracle")
    assert [table[f"dan (search={n})"]["Avg"]["text"] for n in (2, 3)] == ["60.5 ± 0.7", "incomplete"]


def test_a_trial_that_claims_other_draws_or_a_score_that_its_curves_lack_is_caught(results):
    store_run(results, "dan")
    record = store_run(results, "dan", trial=1).path / "run.json"
    honest = json.loads(record.read_bytes())
    record.write_text(json.dumps(honest | {"drawn": {"recipe.lr": 0.123}}))
    assert "seed and trial" in read_results(results).left_out[0]
    honest["selections"]["im"]["scores"]["im"] = 9
    record.write_text(json.dumps(honest))
    mudabench.write_bundle("runs.zip")
    assert mentions(cli("verify", "runs.zip").output, "rules", "curves")


def test_the_overall_table_ranks_and_averages_gains_over_the_tables_that_its_rows_share(results):
    accuracies = {"source-only": [50, 90, 20], "dan": [60, 85, 20], "mcc": [55, 95, 10]}
    conditions = [{}, {"dataset": "other", "data": "e" * 64}, {"label_shift": "tail"}]
    for method, each in accuracies.items():
        for correct, condition in zip(each, conditions, strict=True):
            store_row(results, method, [correct], ["dslr"], **condition)
    store_row(results, "mine", [99], ["dslr"])
    for method in ("source-only", "dan"):
        store_row(results, method, [1], ["dslr"], label_shift="half")
    store_row(results, "mcc", [1], ["dslr"], steps=7)

    [table] = [
        each
        for each in json.loads(mudabench.write_report(format="json", selection="last"))["tables"]
        if each["kind"] == "overall"
    ]
    weights = [0.25, 0.5, 0.25]  # two of the tables are of one data set
    ranks = rankdata(-np.array(list(accuracies.values())), axis=0) @ weights
    gains = np.array(list(accuracies.values())) - accuracies["source-only"]
    expected = {
        method: pytest.approx([ranks[i], gains[i] @ weights, gains[i].min(), 0]) for i, method in enumerate(accuracies)
    }
    assert {row[1]["text"]: [entry["value"] for entry in row[2:]] for row in table["rows"]} == expected
    counted, other_tables, other_rows, _, shifted, *_, unadapted = table["notes"]
    assert mentions(shifted, "Shifted", "toy tail")
    assert mentions(unadapted, "target", "source-only")
    assert counted == "These tables count. Images: other; toy; toy tail."
    assert other_tables.endswith("toy recipe 2; toy half.")
    assert "multi-source/mine" in other_rows
    assert tables("overall", dataset="other") == []


def test_the_overall_table_names_unequal_searches_and_a_baseline_of_another_standard(results):
    for shift, protocol in {"none": "multi-source", "tail": "source-combine"}.items():
        store_row(results, "source-only", [50], ["dslr"], label_shift=shift, protocol=protocol)
        for method, trial in (("mcc", 0), ("dan", 0), ("dan", 1)):
            store_row(results, method, [60], ["dslr"], label_shift=shift, trial=trial)
    overall = mudabench.write_report(format="markdown", selection="im").split("\n## ")[1]
    assert mentions(overall, "2 trials", "multi-source/dan:search=2", "no search")
    assert mentions(overall, "baseline", "multi-source/source-only", "source-combine/source-only", "toy tail")


def test_variants_of_one_method_are_tested_as_pairs_and_other_rows_are_not(results):
    whole, changed = [60, 70, 80], [62, 71, 83]
    store_row(results, "dan", whole, ["dslr"], defaults={"weight": 1})
    store_row(results, "dan", changed, ["dslr"], variant={"weight": 2})
    store_row(results, "mcc", whole, ["dslr"])
    pair, other = mudabench.compare("dan:weight=2", against="dan,mcc").itertuples()
    reference = ttest_rel(changed, whole)
    assert [pair.p, pair.ci_low, pair.ci_high] == pytest.approx([reference.pvalue, *reference.confidence_interval()])
    assert other.p == pytest.approx(ttest_ind(changed, whole, equal_var=False).pvalue)


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_with_shared_streams_the_paired_test_keeps_its_level_and_welchs_is_only_cautious(correlation):
    covariance = [[1, correlation], [correlation, 1]]
    experiments = np.random.default_rng(0).multivariate_normal([0, 0], covariance, (3000, 3)).transpose(0, 2, 1)
    pairs = [([dict(enumerate(a))], [dict(enumerate(b))]) for a, b in experiments.tolist()]
    assert np.mean([Difference.of_pairs(*pair).p < ALPHA for pair in pairs]) == pytest.approx(0.05, abs=0.012)
    assert np.mean([Difference.between(*pair).p < ALPHA for pair in pairs]) < 0.05


def publish(results, tmp_path, **condition):
    """DAN loses 5 points in a table that lies in `results` only as a bundle."""
    theirs = tmp_path / "-".join(["theirs", *condition.values()])
    store_row(theirs, "source-only", [50, 52], **condition)
    store_row(theirs, "dan", [45, 47], **condition)
    mudabench.write_bundle(results / "published" / f"{theirs.name}.zip", results_dir=theirs)


@pytest.mark.parametrize("condition", [{"label_shift": "tail"}, {"backbone": "resnet18"}, {"shift": "overlap"}])
def test_rows_in_your_own_table_and_a_published_one_need_a_filter(results, tmp_path, condition):
    store_row(results, "source-only", [60, 62])
    store_row(results, "dan", [70, 72])
    before = mudabench.write_table(["source-only", "dan"])
    publish(results, tmp_path, **condition)
    with pytest.raises(mudabench.UsageError, match="several tables"):
        mudabench.write_table(["source-only", "dan"])
    own = {name: "pixels" if name == "backbone" else "none" for name in condition}
    assert mudabench.write_table(["source-only", "dan"], **own) == before
    assert list(mudabench.compare("dan", against="source-only", **own).gain) == [10]
    assert list(mudabench.compare("dan", against="source-only", **condition).gain) == [-5]


def test_a_row_that_only_one_table_has_needs_no_filter(results, tmp_path):
    store_row(results, "dan", [70, 72])
    store_row(results, "mine", [73, 75])
    publish(results, tmp_path, label_shift="tail")
    assert list(mudabench.compare("mine", against="dan").gain) == [3]


def test_rows_in_two_published_tables_need_a_filter(results, tmp_path):
    publish(results, tmp_path, label_shift="tail")
    publish(results, tmp_path, label_shift="half")
    with pytest.raises(mudabench.UsageError, match="several tables"):
        mudabench.compare("dan", against="source-only")


@pytest.mark.parametrize(
    ("filters", "missing"),
    [
        ({"dataset": "office31", "shift": "none"}, {"backbone": "resnet50.a1_in1k"}),
        ({"dataset": "digits-mini"}, {"label_shift": "none"}),
    ],
)
def test_among_published_tables_a_missing_filter_is_asked_for(tmp_path, filters, missing):
    for name in ("office31-frozen", "office31-tv", "digits-mini", "digits-mini-tail"):  # all of them are slow to read
        shutil.copy(PUBLISHED / f"{name}.zip", tmp_path)
    rows = {"row": "mfsan", "against": "source-combine/dan", "results_dir": tmp_path}
    with pytest.raises(mudabench.UsageError, match="several tables"):
        mudabench.compare(**rows, **filters)
    assert len(mudabench.compare(**rows, **filters, **missing)) == 1
