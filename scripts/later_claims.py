"""The claims about data other than images, other draws, the ceiling and unknown classes."""

from collections.abc import Iterable
from dataclasses import replace
from statistics import fmean

import numpy as np

from mudabench.analysis.measures.ceiling import find_gap
from mudabench.analysis.ranking.baselines import board_gains
from mudabench.analysis.ranking.boards import build_boards
from mudabench.analysis.ranking.draws import follow_rows
from mudabench.analysis.ranking.own_methods import was_developed_on
from mudabench.analysis.ranking.rows import Row
from mudabench.analysis.significance.statistics import Difference
from mudabench.report.tables.wording import sample_entry, signed
from mudabench.store.stored_run import StoredRun
from scripts import published as on
from scripts.published import SOURCE_ONLY, Published, grid, is_published_method
from scripts.verdicts import TEST_HEADER, Evidence, Finding, corrected, evidence

_LOGISTIC = "source-combine/logistic"


def _shown(runs: Published, table: str, row: Row) -> str:
    """Return a row's label and its Avg, as one cell."""
    return f"{row.with_credit}, {sample_entry(runs.average(table, row.name)).text}"


def beyond_images(runs: Published) -> Evidence:
    """Test the published methods against the better of logistic regression and source-only, except on images.

    Only the best method is shown. All are tested and corrected together, so that choice flatters no p-value.
    """
    rivals = {
        table: runs.best(table, lambda row: row.name in (SOURCE_ONLY, _LOGISTIC))
        for table, board in runs.unshifted.items()
        if board.spec.modality_name != "images" and runs.has(table, SOURCE_ONLY, _LOGISTIC)
    }
    pairs = [(table, row) for table in rivals for row in runs.board(table).rows if is_published_method(row)]
    pairs = [(table, row) for table, row in pairs if runs.has(table, row.name)]
    tests = [Finding(table, runs.contrast(table, row.name, rivals[table].name).difference) for table, row in pairs]
    found = dict(zip(pairs, corrected(tests), strict=True))
    lines = []
    for table, rival in rivals.items():
        best = runs.best(table, is_published_method)
        lines.append([table, _shown(runs, table, best), _shown(runs, table, rival), *found[table, best].cells()])
    return Evidence(list(found.values()), grid(("Table", "Best published method", "Against", *TEST_HEADER), lines))


def gains_by_draw(runs: Published) -> dict[Row, list[float]]:
    """Return each row's gain in each published draw, for the rows of which one version has finished all of them."""
    boards = [runs.board(table) for table in on.PACS_DRAWS if runs.has(table, SOURCE_ONLY)]
    finished = (line for line in follow_rows(boards, "last") if len(line.gains) == len(boards))
    return {line.row: list(line.gains.values()) for line in finished if line.row.name != SOURCE_ONLY}


def draws(runs: Published) -> Evidence:
    """Test whether the published methods' mean loses to source-only, with the draw as the unit.

    There is only this one test, since three draws are too few for a test of each method.
    """
    numbers = [number for number, table in enumerate(on.PACS_DRAWS) if runs.has(table)]
    if len(numbers) < 2:
        return Evidence([], "")
    gains = gains_by_draw(runs)
    means = np.mean([by_draw for row, by_draw in gains.items() if is_published_method(row)], axis=0).tolist()
    mean = Difference.of_gains(means)
    # The claim is of a loss, so its finding has the opposite sign.
    [found] = corrected([Finding("PACS tail, over draws", replace(mean, gain=-mean.gain))])
    shown = {
        row.with_credit: by_draw for row, by_draw in gains.items() if is_published_method(row) or row.is_own_method
    }
    lines = [
        [name, *map(signed, by_draw), signed(fmean(by_draw)), str(sum(gain < 0 for gain in by_draw))]
        for name, by_draw in (shown | {"**The published methods' mean**": means}).items()
    ]
    table = grid(("Method", *(f"Draw {number}" for number in numbers), "Mean", "Draws lost"), lines)
    gain, interval, p, *_ = Finding(on.PACS_TAIL, mean, found.p_holm).cells()
    test = grid(("Mean gain", "95% over draws", "p", "Verdict"), [[gain, interval, p, found.emphasised(found.verdict)]])
    return Evidence([found], f"{table}\n\n{test}")


def unseen_data(runs: Published) -> Evidence:
    """Test graph-ridge against its best rival, on data that it was not developed on."""
    lines = []
    for table, board in runs.comparable.items():
        if was_developed_on("graph-ridge", board.description) or not runs.has(table, "graph-ridge", SOURCE_ONLY):
            continue
        lead = runs.contrast(table, "graph-ridge", runs.best(table, lambda row: not row.is_own_method).name)
        baseline = sample_entry(runs.average(table, SOURCE_ONLY)).text
        shown = (baseline, _shown(runs, table, lead.row), _shown(runs, table, lead.against))
        lines.append((Finding(table, lead.difference), shown))
    return evidence(("Source-only", "Row", "Against"), lines)


def ceiling(runs: Published) -> Evidence:
    """Test the best published method's gain in each table that has a ceiling.

    The p-value is the table's own, which is corrected for all the rows that the best was picked from.
    """
    findings, lines = [], []
    for table, board in runs.comparable.items():
        gap = find_gap(board, "last")
        if gap is None:
            continue
        best = runs.best(table, is_published_method)
        gain = board_gains(board, "last")[best]
        found = Finding(table, gain.difference, gain.p_holm)
        findings.append(found)
        ends = (f"{runs.average(table, name).mean:.1f}" for name in (SOURCE_ONLY, "ceiling"))
        share = f"{signed(gap.closed[best], 0).lstrip('+')}%" if gap.closed else "no gap"
        lines.append([table, *ends, best.with_credit, share, *found.cells()])
    header = ("Table", "Source-only", "Ceiling", "Best published method", "Closes", *TEST_HEADER)
    return Evidence(findings, grid(header, lines))


def unknown(runs: Published) -> Evidence:
    """Test each published method against source-only, when the target has unknown classes."""
    if not runs.has(on.OFFICE_UNKNOWN, SOURCE_ONLY):
        return Evidence([], "")
    gains = [
        runs.contrast(on.OFFICE_UNKNOWN, row.name, SOURCE_ONLY)
        for row in filter(is_published_method, runs.board(on.OFFICE_UNKNOWN).rows)
    ]
    shown = ((gain, _shown(runs, on.OFFICE_UNKNOWN, gain.row)) for gain in gains)
    return evidence(("H-score",), [(Finding(on.OFFICE_UNKNOWN, gain.difference), [cell]) for gain, cell in shown])


def onto_photo(stored: Iterable[StoredRun]) -> str:
    """Return the table of runs with Photo as the target, with and without Sketch among the sources."""
    lines = []
    for board in build_boards(stored):
        [task] = board.tasks
        person = board.description.classes.index("person")
        for row in board.rows:
            cell = row.cell(task, "last")
            answers = [run.predictions["last"][0] for run in cell.runs.values() if run.predictions]
            labels = row.runs[task][0].labels
            mix = row.runs[task][0].source_mix
            assert labels is not None and mix is not None and cell.sample is not None
            called = np.array(answers) == person
            shares = (mix[person], np.mean(labels == person), called.mean(), called[:, labels == person].mean())
            lines.append([task.label, row.label, sample_entry(cell.sample).text, *(f"{each:.0%}" for each in shares)])
    header = ("Task", "Method", "Accuracy", "`person` in the sources", "In Photo", "In the answers", "Its recall")
    return grid(header, lines)
