"""The page's key figures and headlines, worked out again from the CSV with pandas alone."""

import html
import re
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment

from formulas import per_task_p
from making import cli
from mudabench.catalog.methods import DEVELOPED_ON, built_in_methods
from reading import unpacked
from recomputing import NEED_FEATURES, WITH_TWO_VERSIONS

pytestmark = pytest.mark.slow  # it reads every published run
ROOT = Path(__file__).parents[2]
TABLE = ["dataset", "track", "backbone", "shift", "label_shift", "recipe", "unknown", "source_count", "label_noise"]
ROW = ["protocol", "method", "variant", "version"]
BASELINE = ("source-combine", "source-only", "", "")
PAGE = (ROOT / "reports/leaderboard.html").read_text(encoding="utf-8")
TITLES = {name: method.title for name, method in built_in_methods().items()}


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    """By table and row, the accuracies at the last step as tasks × seeds, for the rows that have every task."""
    file = tmp_path_factory.mktemp("csv") / "runs.csv"
    cli("report", "--results-dir", ROOT / "results/published", "--selection", "last", "-o", file)
    runs = pd.read_csv(file, keep_default_na=False)
    runs = runs.query("trial == 0 and dataset != 'digits4' and protocol != 'ceiling'")
    if "h_score" in runs:  # the metric of a table with unknown classes
        runs = runs.assign(accuracy=pd.to_numeric(runs.h_score).fillna(runs.accuracy))
    runs = runs.assign(
        accuracy=runs.accuracy.mask(runs.dataset == "landmine", runs.class_accuracy),
        version=runs.code.str.removeprefix("built-in ").where(runs.method.isin(WITH_TWO_VERSIONS), ""),
    )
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


def label(row, beside=()):
    """An earlier version is always marked, and today's only beside an earlier one."""
    _, method, variant, version = row
    remark = variant or (version if version == "v1" or (*row[:3], "v1") in beside else "")
    return f"{TITLES[method]} ({remark})" if remark else TITLES[method]


@pytest.fixture(scope="module")
def gains(averages):
    """Rows × tables, with the draws of a label shift as one. A row that lacks a draw has no figure."""
    by_draw = (averages - averages.loc[BASELINE]).T.rename(lambda shift: shift.partition(":")[0], level=4)
    return by_draw.groupby(level=list(range(len(TABLE)))).agg(lambda draws: draws.mean(skipna=False)).T


def was_developed_on(row, table):
    return table[0] in DEVELOPED_ON.get(row[1], ())


def ranked_gains(gains, draws):
    """The rows and tables that docs/page.md says are ranked together. `draws` counts each table's draws."""
    gains = gains.drop(list(DEVELOPED_ON), level=1, errors="ignore")
    cannot_run = np.outer(gains.index.isin(NEED_FEATURES, level=1), gains.columns.isin(["full"], level=1))
    filled = gains.mask(cannot_run, 0)
    covered = {frozenset(row.dropna().index) for each in (gains, filled) for _, row in each.iterrows()}
    choices = []
    for shared in {first & second for first, second in product(covered, repeat=2)}:
        block = filled[sorted(shared)].dropna()
        block = block.drop([row for row in block.index if row[3] == "v1" and (*row[:3], "v2") in block.index])
        results = gains.loc[block.index, block.columns].count()
        if len(shared) > 1 and results.min() > 1:
            choices.append((sum(count * draws[table] for table, count in results.items()), block))
    _, fullest = max(choices, key=lambda choice: choice[0])
    full_enough = [choice for choice in choices if len(choice[1]) >= 0.75 * len(fullest)]
    _, block = max(full_enough, key=lambda choice: (len(choice[1].columns.unique(0)), choice[0]))
    return block


def test_the_key_figures_of_the_ranking(gains, averages):
    draws = Counter((*table[:4], table[4].partition(":")[0], *table[5:]) for table in averages)
    ranked = ranked_gains(gains, draws)
    mean_rank, mean_gain = (x.T.groupby(level=0).mean().mean() for x in (ranked.round(9).rank(ascending=False), ranked))
    worst = ranked.min(axis=1)
    adapting = worst.drop("source-only", level=1)
    highlights = re.search(r'(?s)<dl class="highlights">.+?</dl>', PAGE)[0].replace(" (v2)", "")
    cards = dict(re.findall(r"<dt>([^<]+)</dt><dd><strong>(.+?)</dd>", highlights))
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
    articles = re.findall(r'(?s)<article data-kind="(?:overall|other-tables)".+?</article>', unpacked(PAGE))
    under_last = "".join(article for article in articles if "rule: last<" in article)
    shown = re.findall(r'title="Open the table[^>]*>(.+?)</a> <small>([^,<]+)', under_last)
    tables = [table for table in gains if gains[table].drop("source-only", level=1).count()]

    def fits(table, leader, gain):
        column = gains[table][[not was_developed_on(row, table) for row in gains.index]].round(1)
        return gain == signed(column.max()) and leader in {
            TITLES[row[1]] for row in column.index[column == column.max()]
        }

    fitting = np.array([[fits(table, leader, gain) for table in tables] for leader, gain in shown])
    assert len(shown) == len(tables) == fitting[linear_sum_assignment(fitting, maximize=True)].sum()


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
        if lead < 1e-9:
            level = [row for row in rows if rows[best].mean() - rows[row].mean() < 1e-9]
            *others, last = sorted(f"{label(row, rows)} ({row[0]})" for row in level)
            expected.append(f"{', '.join(others)} and {last} share the best Avg.")
            continue
        verdict = "one seed allows no test"
        if min(rows[best].shape[1], rows[second].shape[1]) > 1:
            verdict = f"{'the gap never' if best[:2] == second[:2] else 'neither'} varies, so no test is possible"
        if second in (family := p_values(rows, best)):
            p = holm_p(p_values(rows, BASELINE), best) if second == BASELINE else holm_p(family, second)
            outcome = "that is beyond seed noise" if p < 0.05 else "these seeds cannot tell the two apart"
            verdict = f"{outcome} (Holm's p: {'<0.001' if p < 0.001 else f'{p:.3f}'})"
        expected.append(
            f"{label(best, rows)} ({best[0]}) has the best Avg, {lead:.{1 if lead >= 0.1 else 2}f} points above "
            f"{label(second, rows)} ({second[0]}); {verdict}."
        )
    sentences = re.findall(r'data-kind="leaderboard".*\n<p class="headline">(.+?)</p>', PAGE)
    assert sorted(map(html.unescape, sentences)) == sorted(expected)
