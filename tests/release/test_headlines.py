"""The page's cards and headlines and the README's findings, worked out again from the CSV with pandas alone."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from formulas import per_task_p
from making import cli

pytestmark = pytest.mark.slow  # it reads every published run
ROOT = Path(__file__).parents[2]
TABLE = ["dataset", "track", "backbone", "shift", "label_shift", "recipe", "unknown"]
ROW = ["protocol", "method", "variant"]
SHALLOW = ["logistic", "forest"]
DEVELOPED_ON = {
    "graph-ridge": ("pacs", "office31", "digits-mini", "amazon-reviews"),
    "committee": ("pacs", "office31", "digits-mini", "gas-drift", "heart"),
}
BASELINE = ("source-combine", "source-only", "")
PAGE = (ROOT / "reports/leaderboard.html").read_text(encoding="utf-8")
TITLES = {name: html.unescape(title) for name, title in re.findall(r'href="#method-([\w-]+)">([^<(]+?)(?: \(|<)', PAGE)}


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    """By table and row, the accuracies at the last step as tasks × seeds, for the rows that have every task."""
    file = tmp_path_factory.mktemp("csv") / "runs.csv"
    cli("report", "--results-dir", ROOT / "results/published", "--selection", "last", "-o", file)
    runs = pd.read_csv(file, keep_default_na=False)
    runs = runs.query("trial == 0 and dataset != 'digits4' and protocol != 'ceiling'")
    if "h_score" in runs:  # the metric of a table with unknown classes
        runs = runs.assign(accuracy=pd.to_numeric(runs.h_score).fillna(runs.accuracy))
    tables = {}
    for table, of_table in runs.groupby(TABLE):
        tables[table] = {}
        for row, of_row in of_table.groupby(ROW):
            by_source = of_row.pivot(index=["target", "sources"], columns="seed", values="accuracy")
            by_task = by_source.loc[by_source.mean(axis=1).groupby("target").idxmax()].dropna(axis=1)
            if len(by_task) == of_table.target.nunique():
                tables[table][row] = by_task.to_numpy()
    return tables


@pytest.fixture(scope="module")
def averages(cells):
    """Rows × tables."""
    return pd.DataFrame({table: {row: x.mean() for row, x in rows.items()} for table, rows in cells.items()})


def signed(value):
    return f"{value:+z.1f}".replace("-", "−")


def label(row):
    _, method, variant = row
    remark = variant or ("v1" if method in ("logistic", "committee") else "")  # Their published runs are of version 1.
    return f"{TITLES[method]} ({remark})" if remark else TITLES[method]


@pytest.fixture(scope="module")
def gains(averages):
    """Rows × tables, with the draws of a label shift as one. A row that lacks a draw has no figure."""
    by_draw = (averages - averages.loc[BASELINE]).T.rename(lambda shift: shift.partition(":")[0], level=4)
    return by_draw.groupby(level=list(range(len(TABLE)))).agg(lambda draws: draws.mean(skipna=False)).T


def was_developed_on(row, table):
    return table[0] in DEVELOPED_ON.get(row[1], ())


def test_the_cards(gains):
    counted = gains.loc[:, gains.count() >= 16].drop(list(DEVELOPED_ON), level=1, errors="ignore")
    cannot_run = np.outer(counted.index.isin(SHALLOW, level=1), counted.columns.isin(["full"], level=1))
    ranked = counted.mask(cannot_run, 0).dropna()
    mean_rank, mean_gain = (x.T.groupby(level=0).mean().mean() for x in (ranked.round(9).rank(ascending=False), ranked))
    worst = ranked.min(axis=1)
    adapting = worst.drop("source-only", level=1)
    cards = dict(re.findall(r"<dt>([^<]+)</dt><dd><strong>(.+?)</dd>", PAGE))
    expected = {
        "Best mean rank": (
            f"{label(mean_rank.idxmin())}</strong> {mean_rank.min():.1f} on a scale from 1, the best, to {len(ranked)}"
        ),
        "Largest mean gain": f"{label(mean_gain.idxmax())}</strong> {signed(mean_gain.max())} points",
        "Best worst case": f"{label(worst.idxmax())}</strong> {signed(worst.max())} points",
        "Below source-only": (
            f"{(adapting.round(1) < 0).sum()} of {len(adapting)} rows</strong> "
            f"in at least one of the {ranked.shape[1]} ranked tables"
        ),
    }
    assert {question: card[: len(expected[question])] for question, card in cards.items()} == expected
    assert f"{label(adapting.idxmax())}" in cards["Best worst case"]
    assert f"{signed(adapting.max())} points" in cards["Best worst case"]


def test_the_largest_gain_of_each_table(gains):
    shown = re.findall(r'title="Open the table[^>]*>(.+?)</a> <small>([^,<]+)', PAGE)
    unmatched = [table for table in gains if gains[table].drop("source-only", level=1).count()]

    def fits(table, leader, gain):
        column = gains[table][[not was_developed_on(row, table) for row in gains.index]].round(1)
        return gain == signed(column.max()) and leader in {
            TITLES[row[1]] for row in column.index[column == column.max()]
        }

    for leader, gain in shown:
        unmatched.remove(next(table for table in unmatched if fits(table, leader, gain)))
    assert unmatched == []


def holm_p(family, member):
    """`family` holds raw p-values by name."""
    ascending = np.sort(list(family.values()))
    return min(1, max((len(ascending) - place) * p for place, p in enumerate(ascending) if p <= family[member]))


def p_values(rows, reference):
    def p(row):
        paired = row[:2] == reference[:2] and rows[row].shape == rows[reference].shape
        compared = [rows[row] - rows[reference]] if paired else [rows[row], rows[reference]]
        testable = min(x.shape[1] for x in compared) > 1 and any(np.ptp(x, axis=1).any() for x in compared)
        return per_task_p(*compared) if testable else None

    return {row: value for row in rows if row != reference and (value := p(row)) is not None}


def test_the_sentence_above_each_table(cells):
    expected = []
    for rows in (rows for rows in cells.values() if len(rows) > 1):
        best, second, *_ = sorted(rows, key=lambda row: -rows[row].mean())
        lead = rows[best].mean() - rows[second].mean()
        verdict = "one seed allows no test"
        if second in (family := p_values(rows, best)):
            p = holm_p(p_values(rows, BASELINE), best) if second == BASELINE else holm_p(family, second)
            outcome = "that is beyond seed noise" if p < 0.05 else "these seeds cannot tell the two apart"
            verdict = f"{outcome} (Holm's p: {'<0.001' if p < 0.001 else f'{p:.3f}'})"
        expected.append(
            f"{label(best)} ({best[0]}) has the best Avg, {lead:.{1 if lead >= 0.1 else 2}f} points above "
            f"{label(second)} ({second[0]}); {verdict}."
        )
    sentences = re.findall(r'data-kind="leaderboard".*\n<p class="headline">(.+?)</p>', PAGE)
    assert sorted(map(html.unescape, sentences)) == sorted(expected)


def test_the_findings_of_the_readme(averages):
    def column(dataset, backbone, label_shift="none", track="frozen"):
        alike = averages[dataset, track, backbone, "none", label_shift]
        return alike[alike.count().idxmax()].dropna()

    pacs = column("pacs", "resnet18.tv_in1k")
    shifts = {table[4] for table in averages if table[0] == "pacs" and table[4].startswith("tail")}
    tail = pd.concat([column("pacs", "resnet18.tv_in1k", shift) for shift in shifts], axis=1).dropna().mean(axis=1)
    heart, gas = (column(dataset, "none") for dataset in ("heart", "gas-drift"))
    digits = column("digits-mini", "cnn-mini", "tail", "full")
    methods = tail.drop(["source-only", "bn-only", *SHALLOW, *DEVELOPED_ON], level=1).index
    on_pacs, on_tail, on_digits = (table[methods] - table[BASELINE] for table in (pacs, tail, digits))
    best, worst = on_pacs.idxmax(), on_pacs.idxmin()
    backbones = ("vit_small_patch14_dinov2.lvd142m", "resnet50.tv_in1k", "resnet50.a1_in1k")
    dino, original, newer = (column("office31", backbone) for backbone in backbones)

    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    findings = re.findall(r"^\d\. \*\*.+?\*\* (.+)", readme, re.MULTILINE)
    assert [re.findall(r"(?<= )[−+]?\d+(?:\.\d)?\b", finding) for finding in findings] == [
        [f"{on_pacs[best]:.1f}", f"{-on_pacs[worst]:.1f}"],
        [signed(on_tail[best]), *map(str, (len(shifts), (on_tail < 0).sum(), len(methods), (on_digits < 0).sum()))],
        [
            *(str((site[methods] < site[BASELINE]).sum()) for site in (heart, gas)),
            *(f"{value:.1f}" for value in (heart["source-combine", "logistic", ""], heart[methods].max())),
        ],
        [f"{value:.1f}" for value in (dino[BASELINE], original[BASELINE], original.max(), newer.max())],
    ]
    assert f"{label(best)} gains" in findings[0] and f"{label(worst)} loses" in findings[0]
    assert f"its best method, {label(original.idxmax())}." in findings[3]
