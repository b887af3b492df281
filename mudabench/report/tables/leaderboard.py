"""A board's main table of accuracies, laid out as in the papers, and its table of ablations."""

from collections import Counter
from collections.abc import Iterable, Sequence

from mudabench.analysis.measures.ceiling import Gap, find_gap
from mudabench.analysis.ranking.baselines import board_gains, find_baseline
from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.grids import ablation_changes, ablations, headline_rows
from mudabench.analysis.ranking.own_methods import was_developed_on
from mudabench.analysis.ranking.rows import Row
from mudabench.analysis.significance.contrasts import Contrast, family_size
from mudabench.analysis.significance.leader import Leader, find_leader
from mudabench.analysis.significance.statistics import ROUNDING
from mudabench.core.names import RuleName
from mudabench.core.text import counted, joined_with_and, some_of
from mudabench.protocols.metrics import METRICS
from mudabench.protocols.rules import LAST
from mudabench.report.document import Entry, Table
from mudabench.report.tables.unrecorded import no_verdict_warnings, unrecorded_note
from mudabench.report.tables.wording import (
    CEILING_NOTE,
    MARKS,
    MISSING,
    accuracy_entries,
    caption,
    difference_entry,
    gain_entry,
    marked_entries,
    names,
    p_entry,
    p_text,
    points,
    sample_notes,
    search_notes,
    signed,
    unanswerable_warnings,
    why_untested,
    words,
)

WELCH = "Welch's t-test, with the seeds' variance taken within each task, and Holm's correction"
PAIRS = "Variants of one method share their random streams, so with the same seeds they are tested as pairs."


def leaderboard(board: Board, rule: RuleName) -> Table:
    """Return the board's main table: each row's accuracy on each task, its average, and its gain over the baseline."""
    rows = headline_rows(board)
    gains = board_gains(board, rule)
    no_verdict = no_verdict_warnings((board,), rule)
    leader = None if no_verdict else find_leader(board, rule)
    baseline = find_baseline(board.rows, board.tasks, rule)
    if no_verdict:
        figures = {row: accuracy_entries(board, row, rule) for row in rows}
    else:
        figures = marked_entries(board, rows, rule)

    def gain(row: Row) -> list[Entry]:
        if row not in gains:
            return [words("baseline" if row is baseline else MISSING), words(MISSING)]
        entry = gain_entry(gains[row].gain)
        entry.open_onto({board: row})
        return [entry, p_entry(gains[row])]

    notes = [f"{MARKS} Neither is a test."] if rows and not no_verdict else []
    if leader:
        notes += _tie_notes(leader)
    remarks = _developed_here(board, leader) if leader else []
    if caveat := METRICS[board.metric].caveat:
        remarks.append(caveat)
    if baseline is None and find_baseline(board.rows, board.tasks, LAST):
        notes.append(f"There are no gains, because source-only does not record the selection rule {rule}.")
    elif baseline is None:
        if leader:
            remarks.append(f"That is among {len(rows)} rows, and does not show that any of them beats not adapting.")
        notes.append("There are no gains, because source-only has not finished these tasks: run --method source-only.")
    elif gains:
        notes.append(f"Gain: points of Avg over the baseline, {baseline.name}. {_family_note(gains.values())}")
    header = ["Protocol", "Method", *(task.label for task in board.tasks), "Avg", "Gain", "p (Holm)"]
    lines = {row: [*names(row), *figures[row], *gain(row)] for row in rows}
    gap = find_gap(board, rule)
    for row in board.ceilings:
        above = difference_entry(gap.points if gap and row is gap.ceiling else None)
        lines[row] = [*names(row), *accuracy_entries(board, row, rule), above, words(MISSING)]
    if gap and gap.closed:
        header.append("Gap closed (%)")
        for row, line in lines.items():
            line.append(_share_entry(gap.closed.get(row)))
    return Table(
        kind="leaderboard",
        title=METRICS[board.metric].heading,
        headline=_headline(leader) if leader else "",
        remarks=remarks,
        caption=caption([board], "Target accuracy (%), mean ± SD over n seeds", rule, f"Test: {WELCH}."),
        header=header,
        rows=list(lines.values()),
        warnings=[*no_verdict, *unanswerable_warnings(board)],
        notes=[*notes, *_ceiling_notes(board, gap), *_notes_on_rows(board, rows, rule)],
        rule=rule,
    )


def _share_entry(share: float | None) -> Entry:
    if share is None:
        return words(MISSING)
    return Entry(text=signed(share, 0).lstrip("+"), value=share)


def _ceiling_notes(board: Board, gap: Gap | None) -> list[str]:
    if not board.ceilings:
        return []
    if gap is None:
        return [CEILING_NOTE]
    if not gap.closed:
        return [f"{CEILING_NOTE} It is not a point above the baseline, so there is no gap to close."]
    return [f"{CEILING_NOTE} Gap closed: a row's gain, as a share of the ceiling's."]


def _headline(leader: Leader) -> str:
    """Return the sentence that names the best row, and says whether its lead is significant."""
    if level := [lead.against for lead in leader.leads if lead.gain < ROUNDING]:
        names = sorted(row.with_protocol for row in (leader.row, *level))
        return f"{joined_with_and(names)} share the best Avg."
    lead = leader.leads[0]
    if lead.p_holm is None:
        verdict = why_untested(lead)
    else:
        outcome = "that is beyond seed noise" if lead.significant else "these seeds cannot tell the two apart"
        verdict = f"{outcome} (Holm's p: {p_text(lead.p_holm)})"
    runner_up = lead.against.with_protocol
    return f"{leader.row.with_protocol} has the best Avg, {points(lead.gain)} above {runner_up}; {verdict}."


def _developed_here(board: Board, leader: Leader) -> list[str]:
    """Return a remark if the best row is one of our own methods, and was developed on this data set."""

    def was_developed_here(row: Row) -> bool:
        return row.is_own_method and was_developed_on(row.method.name, board.description)

    if not was_developed_here(leader.row):
        return []
    remark = f"{leader.row.title} was developed on this data set, which favours it."
    others = [lead.against for lead in leader.leads if not was_developed_here(lead.against)]
    if others:
        remark += f" Of the rows that were not, {others[0].with_protocol} has the best Avg."
    return [remark]


def _tie_notes(leader: Leader) -> list[str]:
    """Return notes on the rows that are not significantly behind the best, or could not be tested against it.

    The rows are named in words and get no mark in the table, since noise alone can put a low row among them.
    """

    def listed(rows: Sequence[Row]) -> str:
        return some_of([row.with_protocol for row in rows], 10)

    notes = []
    if leader.tied:
        notes.append(
            f"These seeds cannot tell the best Avg from that of {listed(leader.tied)}, at the 5% level with Holm's "
            "correction. That is no ranking: a low row is among them if it is noisy."
        )
    if 0 < len(leader.untested) < len(leader.leads):
        notes.append(f"One seed, or no variance, allows no test of the best Avg against {listed(leader.untested)}.")
    return notes


def _has_uneven_seeds(board: Board, row: Row, rule: RuleName) -> bool:
    """Return whether the row has other seeds on one of the board's tasks than on another."""
    seed_sets = {frozenset(row.cell(task, rule).accuracies) for task in board.tasks}
    return len(seed_sets) > 1


def _notes_on_rows(board: Board, rows: list[Row], rule: RuleName) -> list[str]:
    """Return notes on what is unusual in the rows, such as controls, unequal budgets, searches and failed runs."""
    notes = []
    if any(row.method.name == "bn-only" for row in rows):
        notes.append("BN only is a control: target batches reach the batch-norm statistics, but no loss.")
    notes += [f"Unequal budget: {row.own_budget}." for row in board.rows if row.own_budget]
    notes += sample_notes(rows)
    if any(_has_uneven_seeds(board, row, rule) for row in rows):
        notes.append("Avg counts only the seeds that finished every task. A row that lacks a task has none.")
    if any(row.trials > 1 for row in rows):
        notes.append(
            "search=N: within each seed, the rule picks one of N trials and its evaluation point, and never a failed "
            "trial. The rule last has no score, so it keeps the defaults. A seed counts once it has all N."
        )
    if unrecorded := unrecorded_note([*rows, *board.ceilings], rule):
        notes.append(unrecorded)
    notes += search_notes(rows)
    if len(rows) < len(board.rows):
        notes.append("Settings that were tried on only some tasks are with the ablations.")
    if board.ceiling_alone:
        notes.append(f"Not shown: the ceiling on {some_of(board.ceiling_alone)}, where no method has run.")
    failed = Counter(run.record.status for run in board.runs if not run.done)
    if failed:
        outcomes = " and ".join(f"{counted(count, 'run')} {status}" for status, count in failed.items())
        notes.append(f"{outcomes}. A mean covers the seeds that finished, which may flatter it.")
    return notes


def _family_note(family: Iterable[Contrast]) -> str:
    """Say how many tests Holm's correction covers."""
    tests = family_size(family)
    return f"p is corrected over {counted(tests, 'such test')}." if tests else "No test was possible."


def ablation_table(board: Board, rule: RuleName) -> Table | None:
    """Return the table of each method's variants against its defaults, or None if there are no variants."""
    families = ablations(board)
    changes = ablation_changes(board, rule)
    rows = [row for whole, changed in families.items() for row in (whole, *changed)]
    if not rows:
        return None

    def change(row: Row) -> list[Entry]:
        if row not in changes:
            return [words("reference" if row in families else MISSING), words(MISSING)]
        entry = difference_entry(changes[row].gain)
        if len(changes[row].tasks) < len(board.tasks):
            entry.aside = f"on {'; '.join(task.label for task in changes[row].tasks)}"
        return [entry, p_entry(changes[row])]

    return Table(
        kind="ablation",
        short_title="Ablations",
        title="Ablations and variants",
        caption=caption(
            [board], "Target accuracy (%) with a part or a setting changed", rule, f"Test: {WELCH}. {PAIRS}"
        ),
        header=["Protocol", "Method", *(task.label for task in board.tasks), "Avg", "Change", "p (Holm)"],
        rows=[[*names(row), *accuracy_entries(board, row, rule), *change(row)] for row in rows],
        notes=[
            f"Change: points over the reference above it, on the tasks that both have. {_family_note(changes.values())}"
        ],
        rule=rule,
    )
