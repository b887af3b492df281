"""`mudabench table`."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import ttest_ind

import mudabench
from making import cli, mentions, store_row, store_run
from typesetting import typeset

ONE_TASK = {"targets": ["webcam"]}


def lines(*arguments):
    """The Markdown's rows as lists of cells. There may be nothing else."""
    result = cli("table", *arguments, "--format", "markdown")
    assert result.exit_code == 0, result.stderr
    header, _, *rows = result.stdout.splitlines()
    assert all(line.startswith("| ") and line.endswith(" |") for line in (header, *rows))
    return [line[2:-2].split(" | ") for line in rows]


@pytest.fixture
def office(results):
    options = {"dataset": "office31", "targets": ["webcam", "amazon"]}
    store_row(results, "source-only", [60, 61, 62], **options)
    store_row(results, "dan", [20, 50, 80], defaults={"weight": 1}, **options)
    store_row(results, "dan", [70, 71, 72], variant={"weight": 0.1}, **options)
    store_row(results, "mfsan", [80, 81, 82], **options)


def test_the_rows_come_in_order_under_their_labels_with_best_second_and_dagger(office):
    assert lines("dan:weight=0.1", "mfsan=Ours (λ=2)", "dan=DAN/plain", "source-only") == [
        ["dan (weight=0.1)", *["<ins>71.0 ± 1.0</ins>"] * 2, "<ins>71.0 ± 1.0</ins>†"],
        ["Ours (λ=2)", *["**81.0 ± 1.0**"] * 2, "**81.0 ± 1.0**†"],
        ["DAN/plain", *["50.0 ± 30.0"] * 3],
        ["source-only", *["61.0 ± 1.0"] * 3],
    ]
    assert [row[0] for row in lines("dan:weight=0.1=Weak", "mfsan==1+1")] == ["Weak", "=1+1"]
    assert cli("table", "mfsan=Ours", "dan", "-o", "out/table.md").stdout == ""
    written = mudabench.write_table(["mfsan=Ours", "dan"], format="markdown")
    assert Path("out/table.md").read_text(encoding="utf-8") == written


def test_holms_family_is_the_rows_named_and_a_loss_gets_no_dagger(results):
    baseline, ours = [60, 62, 64], [65, 67, 69]
    assert 0.025 < ttest_ind(ours, baseline, equal_var=False).pvalue < 0.05
    for method, by_seed in {"source-only": baseline, "ours": ours, "level": [61, 62, 63], "bad": [9, 10, 11]}.items():
        store_row(results, method, by_seed, **ONE_TASK)

    def daggered(*rows):
        return [row[0] for row in lines(*rows) if "†" in row[-1]]

    assert daggered("ours") == daggered("ours", "source-only") == daggered("ours", "bad") == ["ours"]
    assert daggered("ours", "level") == []


def test_figures_that_read_the_same_are_marked_the_same(results):
    for method, correct in {"a": 9001, "b": 9004, "c": 8000, "d": 7000}.items():
        store_row(results, method, [correct], images=10_000, **ONE_TASK)
    assert [row[-1] for row in lines(*"abcd")] == ["**90.0**", "**90.0**", "<ins>80.0</ins>", "70.0"]


def test_quoted_rows_stay_marked_and_are_never_ranked(office):
    ours, theirs, other = lines("mfsan", "quoted/mfsan=Theirs", "quoted/dctn@dctn")
    assert theirs == ["Theirs (quoted)", "*72.7*", "*98.5*", "*85.6*"]
    assert other[:3] == ["DCTN (quoted)", "*54.9*", "*96.9*"]
    assert "**" not in ours[1]
    assert mentions(mudabench.write_table(["mfsan", "quoted/mfsan=Theirs"]), "Theirs", "Table 1", "Zhu")


def test_the_filters_the_rule_and_the_metric_choose_the_figures(results):
    store_row(results, "dan", [(90, 50)], **ONE_TASK)
    store_row(results, "dan", [30], label_shift="tail", labels=np.repeat([0, 1], [90, 10]), **ONE_TASK)
    assert "--label-shift" in cli("table", "dan").stderr
    assert lines("dan", "--label-shift", "none", "--selection", "oracle")[0][-1] == "90.0"
    [expected] = mudabench.load_results(label_shift="tail").query("selection == 'last'").class_accuracy
    assert lines("dan", "--label-shift", "tail", "--metric", "class-mean")[0][-1] == f"{expected:.1f}" != "30.0"


def test_unequal_seeds_failures_protocols_and_budgets_are_said(results, caplog):
    store_row(results, "dan", [50, 52], **ONE_TASK)
    store_row(results, "dan", [60], protocol="source-combine", **ONE_TASK)
    store_run(results, seed=1, protocol="source-combine", status="diverged")
    assert [row[:2] for row in lines("source-combine/dan", "multi-source/dan")] == [
        ["dan (source-combine)", "**60.0** (n=1, 1 failed)"],
        ["dan (multi-source)", "<ins>51.0 ± 1.4</ins> (n=2)"],
    ]
    store_row(results, "dan", [9], steps=7, **ONE_TASK)
    assert lines("multi-source/dan")[0][-1] == "51.0 ± 1.4"
    assert "steps=100" in caplog.text


def test_a_mistake_is_named(office):
    for rows, cause in {
        "mfsam=Ours": "Unknown row 'mfsam'",
        "dan:weight=3": "Unknown row 'dan:weight=3'",
        "dan=": "no label",
        "dan dan=Again": "named twice",
        "quoted/mfsan": "at least one row of your stored runs",
        "dan quoted/dctn": "quoted/multi-source/dctn@mfsan, quoted/multi-source/dctn@dctn",
        "dan quoted/mcc": "Unknown quoted row",
        "dan quoted/mfsan --metric class-mean": "neither paper prints",
        "dan --selection source-val": "holdout",
    }.items():
        result = cli("table", *rows.split())
        assert (result.exit_code, result.stdout, cause in result.stderr) == (2, "", True), result.stderr


def test_it_compiles_in_a_two_column_article_whatever_the_labels(office):
    labels = ["dan=(a) <b>&_%", "dan:weight=0.1==1+1", 'mfsan=[b] "x" ę 名', "quoted/mfsan"]
    latex = cli("table", *labels).stdout
    assert latex.startswith(r"\begin{table}") and latex.endswith("\\end{table}\n")
    assert latex.count(r"\begin{tabular}") == 1
    text = typeset(latex)
    assert all(words in text for words in ("(a) <b>&", "=1+1", '[b] "x"', "[U+540D]", "81.0", "(quoted)", "†"))


def test_your_own_short_runs_win_over_published_rows_of_the_same_name(results):
    runs = mudabench.run(protocol="source-combine", method="mcc", target="mfeat", steps=2, seed=0, quiet=True)
    table = mudabench.write_table(["mcc"], dataset="digits-mini", label_shift="none", published=True)
    assert f"{runs[runs.selection == 'last'].accuracy.item():.1f}" in table
    assert "Budget: 2 steps" in table
