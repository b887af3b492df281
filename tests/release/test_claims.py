"""The claims page's tests and verdicts, on made-up runs whose answers are known."""

import pytest
from scipy.stats import ttest_1samp, ttest_ind, ttest_rel

from making import mentions, store_methods, store_row
from mudabench.analysis.significance.statistics import Difference
from mudabench.catalog.leaderboards import read_leaderboard
from mudabench.planning.leaderboard_runs import LeaderboardRuns
from mudabench.store.results import read_results
from scripts import claims
from scripts.findings import findings
from scripts.leaderboard import LEADERBOARD
from scripts.overview import inventory, precisions
from scripts.published import DIGITS, DIGITS_TAIL, PACS, PACS_DRAWS, PACS_HALF, PACS_TAIL, SKETCH, TABLES, Published
from scripts.verdicts import Finding, summary

ON_PACS = {"dataset": TABLES[PACS].dataset, "backbone": TABLES[PACS].backbone}


def test_a_claim_is_tested_on_the_tables_that_have_its_rows(results):
    store_row(results, "mfsan", [60, 62, 61], ["dslr"], **ON_PACS)
    store_row(results, "dan", [70, 73, 71], ["dslr"], protocol="source-combine", **ON_PACS)
    runs = Published(read_results(results))
    [found] = claims.mfsan(runs).findings
    assert found.p_holm == pytest.approx(ttest_ind([60, 62, 61], [70, 73, 71], equal_var=False).pvalue)
    assert summary([found]) == ["The reverse in 1 of 1 test", "–", "PACS"]
    assert summary(claims.mining(runs).findings)[0] == "Not yet run"


def test_batch_norm_is_the_control_in_every_table_without_a_shift(results):
    rows = {"source-only": [50, 51, 52], "bn-only": [60, 62, 61], "dan": [70, 73, 71]}
    store_methods(results, "a", rows)
    store_methods(results, "a", rows | {"dan": [1, 2, 3]}, label_noise="0.4")
    [found] = claims.batch_norm(Published(read_results(results))).findings
    assert found.p_holm == pytest.approx(ttest_ind(rows["dan"], rows["bn-only"], equal_var=False).pvalue)


def test_a_series_of_source_counts_is_counted_once_by_its_fullest_table(results):
    domains = ("webcam", *"abcd")
    small = {"source-only": 40, "bn-only": 50, "dan": 10}
    fullest = {"source-only": 40, "bn-only": [60, 62, 61], "dan": [70, 73, 71], "mcc": 75}
    for count, methods in {1: small, 2: fullest, 4: small}.items():
        store_methods(results, "a", methods, source_count=str(count), sources=domains[1 : 1 + count], domains=domains)
    [found] = claims.batch_norm(Published(read_results(results))).findings
    assert found.gain == pytest.approx(31 / 3)


def test_our_own_methods_have_no_say_in_the_verdict_on_the_class_mix(results):
    for table in (PACS, PACS_TAIL, PACS_HALF, DIGITS, DIGITS_TAIL):
        where = {name: getattr(TABLES[table], name) for name in ("dataset", "backbone", "track", "label_shift")}
        for method, accuracy in {"source-only": 60, "dan": 40, "graph-ridge": 80}.items():
            store_row(results, method, [accuracy, accuracy + 1, accuracy + 2], ["dslr"], **where)
    found = claims.class_mix(Published(read_results(results)))
    assert summary(found.findings)[0] == "Holds in 3 of 3 tests"
    assert "(ours) | **+20.0**" in found.table


def test_the_losses_over_draws_are_one_test_of_the_published_methods_mean(results):
    gains = {"dan": [-4, -5, -9], "mcc": [-6, 1, -3], "graph-ridge": [20, 10, 15]}
    for draw, table in enumerate(PACS_DRAWS):
        where = ON_PACS | {"label_shift": TABLES[table].label_shift, "protocol": "source-combine"}
        for method, by_draw in (gains | {"source-only": [0, 0, 0]}).items():
            store_row(results, method, [60 + by_draw[draw], 62 + by_draw[draw]], ["dslr"], **where)
    found = claims.draws(Published(read_results(results)))
    [loss] = found.findings
    assert (loss.gain, loss.p_holm) == pytest.approx((13 / 3, ttest_1samp([-5, -2, -6], 0).pvalue))
    assert "| mcc | −6.0 | +1.0 | −3.0 | −2.7 | 2 |" in found.table and "| −4.33 |" in found.table


def test_a_search_is_paired_with_its_own_seeds_defaults(results):
    defaults, chosen = [50, 70, 60], [58, 79, 68]
    store_row(results, "dan", defaults, scores=[0.0], **ON_PACS)
    store_row(results, "dan", chosen, scores=[1.0], trial=1, **ON_PACS)
    found = claims.search(Published(read_results(results))).findings
    assert [each.gain for each in found] == pytest.approx([25 / 3] * 3)
    assert [each.p_holm for each in found] == pytest.approx([3 * ttest_rel(chosen, defaults).pvalue] * 3)


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        ([("a", 1, 0.01), ("a", 1, 0.05), ("b", -1, 0.2)], ["Holds in 1 of 3 tests", "a (1 of 2)", "–"]),
        ([("a", 1, 0.01), ("b", -1, 0.01)], ["Mixed: holds in 1 and the reverse in 1, of 2 tests", "a", "b"]),
        ([("a", 9, 0.3), ("b", 9, None)], ["Not shown in 1 test", "–", "–"]),
        ([("a", 9, 0.01), ("a", 9, None)], ["Holds in 1 of 1 test", "a", "–"]),
        ([("a", 9, None)], ["Too few seeds to test", "–", "–"]),
    ],
)
def test_a_verdict_counts_only_significant_findings(outcomes, expected):
    assert summary([Finding(table, Difference(gain, ()), p) for table, gain, p in outcomes]) == expected


def test_the_precisions_are_compared_seed_for_seed(tmp_path, monkeypatch):
    monkeypatch.setitem(TABLES, SKETCH, TABLES[PACS])  # made-up runs are all frozen
    fp32, bf16 = [40, 60, 80], [38, 59, 77]
    for name, by_seed in {"fp32": fp32, "bf16": bf16}.items():
        store_row(tmp_path / name, "mfsan", by_seed, ["dslr"], **ON_PACS)
        store_row(tmp_path / name, "dan", [50, 51, 52] if name == "fp32" else [51, 50, 52], ["dslr"], **ON_PACS)
    table = precisions(*(Published(read_results(tmp_path / name)) for name in ("fp32", "bf16")))
    paired = ttest_rel(bf16, fp32)
    low, high = paired.confidence_interval()
    line = f"| 60.0 ± 20.0 | 58.0 ± 19.5 | -2.00 | {low:+.2f} to {high:+.2f} | {2 * paired.pvalue:.3f} |"
    assert line in table.replace("−", "-")


def test_only_the_tuned_logistic_is_a_rival_over_data_sets(results):
    for dataset, (tuned, dan) in {"a": (60, 70), "b": (40, 61), "c": (55, 67)}.items():
        modality = "text" if dataset == "c" else None
        store_methods(results, dataset, {"source-only": 50, "logistic": 99, "dan": dan}, modality=modality)
        store_methods(results, dataset, {"logistic": tuned}, version=2, modality=modality)
    store_methods(results, "untuned", {"source-only": 50, "logistic": 50, "dan": 10})
    store_methods(results, "landmine", {"source-only": 50, "logistic": 50, "dan": 10})
    runs = Published(read_results(results).scored_by(None))
    found = claims.beyond_logistic(runs)
    [overall] = found.findings
    assert (overall.gain, overall.p_holm) == pytest.approx((11, ttest_1samp([10, 11, 12], 0).pvalue))
    assert mentions(found.table, "left out", "untuned", "Not counted", "landmine", "class-mean")
    assert mentions(findings(runs), "can beat", "dan on 3")
    images, text = claims.beyond_logistic_by_kind(runs).findings
    assert (images.p_holm, text.gain, text.p_holm) == (pytest.approx(ttest_1samp([10, 11], 0).pvalue), 12, None)
    assert runs.average("a", "logistic").mean == 60


def test_sources_kept_apart_are_compared_with_their_pooled_twin_over_data_sets(results):
    for dataset, gain in {"a": -4, "b": -5, "c": -7}.items():
        store_methods(results, dataset, {"source-only": 50, "dan": 70})
        store_methods(results, dataset, {"mfsan": 70 + gain}, "multi-source")
    runs = Published(read_results(results))
    [found] = claims.apart(runs).findings
    assert (found.verdict, found.p_holm) == ("the reverse", pytest.approx(ttest_1samp([-4, -5, -7], 0).pvalue))
    for test in (claims.beyond_logistic, claims.more_sources, claims.noisy_source, claims.whole_on_signals):
        assert summary(test(runs).findings)[0] == "Not yet run"
    assert "logistic" not in findings(runs)


def test_a_table_of_source_counts_needs_only_its_heading(results):
    domains = ("webcam", *"abcd")
    on_myo = {"domains": domains, "modality": "signals"}
    for count, by_seed in {4: [70, 73, 71], 1: [50, 54, 51], 2: [90, 90, 90]}.items():
        sources = domains[1 : 1 + count]
        store_methods(results, "myo-emg", {"dan": by_seed}, source_count=str(count), sources=sources, **on_myo)
    shown, arrangement = LeaderboardRuns(read_leaderboard(LEADERBOARD)).select(read_results(results))
    runs = Published(shown, arrangement)
    [found] = claims.more_sources(runs).findings
    assert (found.table, found.gain) == ("Myo EMG 4 sources", pytest.approx(59 / 3))
    assert found.p_holm == pytest.approx(ttest_ind([70, 73, 71], [50, 54, 51], equal_var=False).pvalue)
    listed = inventory(runs, arrangement)
    assert mentions(listed, "Myo EMG 2 sources", "dan, 90.0") and mentions(listed, "Myo EMG 8 sources", "Not yet run")


def test_protection_from_noise_is_a_smaller_loss_than_the_pooled_rows(results):
    for noise, (pooled, apart) in {"none": ([80, 90, 70], [60, 70, 50]), "0.8": ([60, 69, 52], [58, 67, 49])}.items():
        store_methods(results, "a", {"source-only": pooled}, label_noise=noise)
        store_methods(results, "a", {"decision": apart}, "multi-source", label_noise=noise)
    [found] = claims.noisy_source(Published(read_results(results))).findings
    expected = ttest_ind([-2, -3, -1], [-20, -21, -18], equal_var=False)
    assert (found.gain, found.p_holm) == pytest.approx((53 / 3, expected.pvalue))


def test_only_networks_trained_whole_on_signals_are_set_against_bn_only(results):
    for track, by_seed in {"full": [70, 73, 71], "frozen": [10, 11, 12]}.items():
        where = {"modality": "signals", "track": track}
        store_methods(results, "a", {"bn-only": [60, 62, 61]}, **where)
        store_methods(results, "a", {"dctn": by_seed}, "multi-source", **where)
    [found] = claims.whole_on_signals(Published(read_results(results))).findings
    assert found.p_holm == pytest.approx(ttest_ind([70, 73, 71], [60, 62, 61], equal_var=False).pvalue)
