"""The claims that are tested over data sets, on the tables that the page's cards rest on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from mudabench.analysis.ranking.advice import Candidate, dataset_means, find_candidates
from mudabench.analysis.ranking.draws import Draws
from mudabench.analysis.ranking.entrants import Entrant
from mudabench.analysis.ranking.kinds import by_dataset
from mudabench.analysis.significance.statistics import ROUNDING, Difference
from mudabench.catalog.benchmarks import dataset_title
from mudabench.report.cards import left_out_sentence
from scripts.published import SOURCE_ONLY, Published, grid
from scripts.verdicts import Evidence, Finding, corrected

ALL_SETS = "All data sets"
_LOGISTIC = "source-combine/logistic"
_FIRST_TUNED_VERSION = 2  # Version 1 of `logistic` did not choose its penalty.
_TEST_HEADER = ("Gain", "95% over data sets", "p (Holm)", "Verdict")
_UNIT = "data sets"
# Each row that keeps the sources apart, with the most similar one that pools them.
POOLED_TWINS = {
    "multi-source/source-only": SOURCE_ONLY,
    "multi-source/mfsan": "source-combine/dan",
    "multi-source/codats": "source-combine/revgrad",
    "multi-source/decision": "source-combine/shot",
}


@dataclass(frozen=True)
class _Test:
    group: str
    candidate: Candidate
    finding: Finding


def beyond_logistic(runs: Published) -> Evidence:
    """Test each method against the better of tuned logistic regression and source-only, over all the data sets."""
    return _against_logistic(runs, {ALL_SETS: runs.card_tables})


def beyond_logistic_by_kind(runs: Published) -> Evidence:
    """Make the same test within each kind of data."""
    return _against_logistic(runs, {advice.kind.title: list(advice.baselines) for advice in runs.advice})


def logistic_rivals(runs: Published, tables: Iterable[Draws]) -> dict[Draws, Entrant]:
    """Return the better of tuned logistic regression and source-only, for each table that has both."""
    rivals = {}
    for table in tables:
        logistic = _entrant(runs, _LOGISTIC, table)
        source_only = _entrant(runs, SOURCE_ONLY, table)
        if logistic and source_only and logistic.row.method.version >= _FIRST_TUNED_VERSION:
            rivals[table] = max(logistic, source_only, key=lambda entrant: entrant.gain_in(table))
    return rivals


def _against_logistic(runs: Published, groups: Mapping[str, Sequence[Draws]]) -> Evidence:
    """Test every method in every group as one family. Show each group's best method, and our own ones."""
    rivals = logistic_rivals(runs, runs.card_tables)
    pairs = []
    for group, tables in groups.items():
        own_rivals = {table: rivals[table] for table in tables if table in rivals}
        pairs += [(group, candidate) for candidate in find_candidates(runs.entrants, own_rivals)]
    findings = corrected([Finding(group, candidate.difference) for group, candidate in pairs])
    tests = [_Test(group, candidate, finding) for (group, candidate), finding in zip(pairs, findings, strict=True)]

    lines = []
    for group in groups:
        ranked = sorted((test for test in tests if test.group == group), key=lambda test: -test.finding.gain)
        ours = [test for test in ranked if test.candidate.entrant.row.is_own_method]
        others = [test for test in ranked if test not in ours]
        holding = [test for test in others[1:] if test.finding.verdict == "holds"]
        for test in (*others[:1], *holding, *ours):
            shown = (group, test.candidate.entrant.row.with_credit, _record(test.candidate.by_dataset))
            lines.append([*shown, *test.finding.cells()[: len(_TEST_HEADER)]])
    table = grid(("Data", "Method", "Data sets won", *_TEST_HEADER), lines)
    counted = by_dataset(list(rivals))
    notes = [f"The data sets tested: {', '.join(map(dataset_title, counted))}."]
    if lacking := [name for name in by_dataset(runs.card_tables) if name not in counted]:
        notes.append(f"These have no tuned `logistic`, and are left out: {', '.join(map(dataset_title, lacking))}.")
    notes += _off_the_cards(runs)
    return Evidence(findings, f"{table}\n\n{' '.join(notes)}", _UNIT)


def apart(runs: Published) -> Evidence:
    """Test each row that keeps the sources apart against its twin that pools them."""
    tests, cells = [], []
    for name, twin in POOLED_TWINS.items():
        gains = {}
        for table in runs.card_tables:
            kept_apart = _entrant(runs, name, table)
            pooled = _entrant(runs, twin, table)
            if kept_apart and pooled:
                gains[table] = kept_apart.gain_in(table) - pooled.gain_in(table)
        if gains:
            means = dataset_means(gains)
            tests.append(Finding(ALL_SETS, Difference.of_gains(list(means.values()))))
            cells.append([f"`{name}`", f"`{twin}`", _record(means)])
    findings = corrected(tests)
    lines = ([*shown, *found.cells()[: len(_TEST_HEADER)]] for shown, found in zip(cells, findings, strict=True))
    shown_table = grid(("Apart", "Pooled", "Data sets won", *_TEST_HEADER), lines)
    return Evidence(findings, "\n\n".join([shown_table, *_off_the_cards(runs)]), _UNIT)


def _off_the_cards(runs: Published) -> list[str]:
    """Return a sentence on the data sets that no card rests on, if there are any."""
    return left_out_sentence([table for advice in runs.advice for table in advice.left_out])


def _entrant(runs: Published, name: str, table: Draws) -> Entrant | None:
    """Return the latest version of a built-in row with default settings that has finished a table, or None."""
    versions = []
    for entrant in runs.entrants:
        row = entrant.row
        is_named = "/".join(row.family) == name and not row.variant and not row.method.source_digest
        if is_named and entrant.finished(table):
            versions.append(entrant)
    return max(versions, key=lambda entrant: entrant.row.method.version, default=None)


def _record(gains: Mapping[str, float]) -> str:
    return f"{sum(gain > ROUNDING for gain in gains.values())} of {len(gains)}"
