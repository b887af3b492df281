"""The comparison of sites names a spoiled column and its site, and leaves ordinary shifts alone."""

import re

import numpy as np
import pandas as pd
import pytest

import mudabench
from making import mentions
from mudabench.data.in_memory import InMemory

TABLES = 100


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


# Each makes a column from a latent score, which carries the class and the site's shift.
KINDS = {
    "normal": lambda z, scale, random: (scale * (8 + z)).round(3),
    "centred": lambda z, scale, random: (scale * z).round(3),
    "skewed": lambda z, scale, random: (scale * np.exp(0.5 * z)).round(3),
    "whole": lambda z, scale, random: (60 + 9 * z).round(),
    "count": lambda z, scale, random: random.poisson(np.exp(0.3 * z) * (1 + scale % 4)).astype(float),
    "binary": lambda z, scale, random: (random.random(len(z)) < sigmoid(0.6 * z)).astype(float),
    "rare": lambda z, scale, random: (random.random(len(z)) < sigmoid(0.6 * z - 3)).astype(float),
    "rating": lambda z, scale, random: (3 + 0.8 * z).round().clip(1, 5),
    "dose": lambda z, scale, random: np.where(z > 0, scale * (1 + z), 0).round(2),
    "category": lambda z, scale, random: np.array(["low", "mid", "high"], object)[
        (1 + 0.7 * z).round().clip(0, 2).astype(int)
    ],
}


def random_sites(random, first_kind):
    """Sites that differ in size, class mix, means, spreads and gaps. The first column is of the given kind."""
    kinds = [first_kind, *random.choice(list(KINDS), random.integers(3, 10))]
    scales, effects = 10 ** random.uniform(-0.5, 2, len(kinds)), random.normal(0, 0.7, len(kinds))
    sites = {}
    for site in range(random.integers(2, 7)):
        y = (random.random(random.integers(60, 400)) < random.uniform(0.25, 0.75)).astype(int)
        table = {}
        for at, kind in enumerate(kinds):
            z = effects[at] * (y - 0.5) + random.normal(random.normal(0, 0.5), random.uniform(0.75, 1.35), len(y))
            is_gap = random.random(len(y)) < random.choice([0, 0, 0.05, 0.25])
            table[f"column_{at}"] = np.where(is_gap, np.nan, KINDS[kind](z, scales[at], random))
        sites[f"site{site}"] = pd.DataFrame(table).assign(label=y)
    return sites


def with_code(code):
    return lambda values, random: values.mask(random.random(len(values)) < random.uniform(0.1, 0.4), code)


POSITIVE = ["normal", "skewed", "whole"]
SPOILS = {
    "empty": (list(KINDS), lambda values, random: pd.Series(np.nan, values.index)),
    "stuck at 0": ([*POSITIVE, "centred", "rating"], lambda values, random: pd.Series(0, values.index)),
    "stuck at its own value": ([*POSITIVE, "binary", "category"], lambda values, random: values.dropna().iloc[0]),
    "2 for no": (["binary"], lambda values, random: 2 - values),
    "counted from 1": (["binary"], lambda values, random: values + 1),
    "-999.25": ([kind for kind in KINDS if kind != "category"], with_code(-999.25)),
    "-200": ([*POSITIVE, "count", "binary"], with_code(-200)),
    "-1": ([*POSITIVE, "count", "dose"], with_code(-1)),
    "a thousand times": (POSITIVE, lambda values, random: 1000 * values),
}


def findings(sites):
    """What is said of the columns, as a refusal or as findings."""
    try:
        return [finding.sentence for finding in InMemory(sites).load().findings]
    except mudabench.MudabenchError as error:
        return [str(error)]


def is_named(spoil, seed):
    kinds, change = SPOILS[spoil]
    random = np.random.default_rng([seed, 1])
    sites = random_sites(random, random.choice(kinds))
    site = random.choice(list(sites))
    sites[site]["column_0"] = change(sites[site]["column_0"], random)
    # Of two sites, nothing says which has the right units or codes, so both are named or either.
    named = "|".join(sites) if len(sites) == 2 and spoil in ("2 for no", "counted from 1", "a thousand times") else site
    return any(re.match(rf"(At )?({named})\b.*column_0", sentence) for sentence in findings(sites))


def false_alarms(seed):
    random = np.random.default_rng([seed, 2])
    return findings(random_sites(random, "normal"))


@pytest.mark.parametrize("spoil", SPOILS)
def test_a_spoiled_column_is_named_with_its_site(spoil):
    assert sum(is_named(spoil, seed) for seed in range(TABLES)) >= 0.95 * TABLES


def test_ordinary_shifts_are_not_named():
    assert len(list(filter(None, map(false_alarms, range(TABLES))))) <= 0.02 * TABLES


def measurements(change):
    random = np.random.default_rng(0)
    sites = {site: np.c_[random.normal(5, 1, (200, 3)), random.integers(0, 2, 200)] for site in "abcd"}
    change(sites)
    return {site: (x, np.arange(200) % 2) for site, x in sites.items()}


def test_arrays_are_compared_and_recoded_by_their_columns_numbers():
    def recoded(sites):
        for site in "cd":
            sites[site][:, 3] += 1

    data = measurements(recoded)
    assert [warning[:34] for warning in mudabench.check_data(data).warnings] == [
        f"{site} has other values in column 4 tha" for site in "cd"
    ]
    recode = {site: {"4": {"1": 0, "2": 1}} for site in "cd"}
    mended = mudabench.check_data(data, data_settings={"recode": recode})
    assert (mended.warnings, mended.fingerprint) == ([], mudabench.check_data(measurements(id)).fingerprint)


def test_gaps_that_one_site_filled_with_its_mean_are_named():
    def filled(sites):
        sites["b"][:80, 1] = 5.25

    [warning] = mudabench.check_data(measurements(filled)).warnings
    assert mentions(warning, "b", "repeating", "column 2")
    assert not mudabench.check_data(measurements(filled), data_settings={"columns": {"real": [5.25]}}).warnings


def test_a_row_of_totals_is_named():
    def summed(sites):
        sites["d"][-1] = sites["d"][:-1].sum(axis=0)

    [warning] = mudabench.check_data(measurements(summed)).warnings
    assert mentions(warning, "d:199", "sum")


def test_a_table_of_results_notes_a_finding_without_its_values():
    def stuck(sites):
        sites["a"][:, 0] = 7.125

    mudabench.run(dataset=measurements(stuck), protocol="source-combine", method="logistic", seeds=1, quiet=True)
    report = mudabench.write_report(format="markdown")
    assert mentions(report, "a", "stuck", "column 1")
    assert "7.125" not in report


def test_a_cell_without_its_point_is_named_and_a_long_tail_is_not():
    random = np.random.default_rng(0)
    y = np.arange(200) % 2
    sites = {name: (np.c_[random.normal(12, 2, 200), random.lognormal(0, 1.5, 200)], y) for name in "abc"}
    assert mudabench.check_data(sites).warnings == []
    sites["b"][0][17, 0] = 1234
    [warning] = mudabench.check_data(sites).warnings
    assert mentions(warning, "b", "b:017", "1234")
