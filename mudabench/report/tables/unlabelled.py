"""The table for a target that has no labels: label-free scores, and how the predictions spread over the classes."""

from statistics import fmean

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.rows import Task
from mudabench.analysis.unlabelled.answers import Candidate, Spread, candidates, spread_of
from mudabench.core.names import RuleName
from mudabench.core.text import some_of
from mudabench.protocols.rules import scoring
from mudabench.report.document import Entry, Table
from mudabench.report.tables.wording import MISSING, caption, sample_entry, words

_SPREAD_HEADER = ("Classes used", "Largest class (%)", "Seeds agree (%)", "Collapse")


def unlabelled_table(board: Board, task: Task, rule: RuleName) -> Table:
    """Return the table of each row's label-free scores on one task, with a warning if any row has collapsed."""
    scores = scoring(board.rules)
    lines = []
    collapsed = []
    for candidate in candidates(board, task, rule):
        method = Entry(text=candidate.label, aside=f"{candidate.failed} failed" if candidate.failed else "")
        method.opens = (candidate.row, task)
        spread = spread_of(board, candidate)
        figures = [_score(candidate, name) for name in scores]
        lines.append([words(candidate.row.standard), method, *figures, *_spread(spread)])
        if spread and spread.collapsed_seeds:
            collapsed.append(f"{candidate.label} ({candidate.row.protocol})")
    warnings = []
    if collapsed:
        warnings.append(
            f"Warning: the predictions of {'; '.join(collapsed)} have collapsed onto few classes. Unless the target is "
            "really that uneven, do not use them, whatever their scores."
        )
    return Table(
        kind="unlabelled",
        title=f"Label-free scores on {task.label}",
        caption=caption([board], f"Label-free scores on {task.target}, mean ± SD over n seeds", rule),
        header=["Protocol", "Method", *scores, *_SPREAD_HEADER],
        rows=lines,
        warnings=warnings,
        notes=[
            "Scores are higher for better; entropy is negated. They reward confident predictions, which need not be "
            "right ones, so choose a method by holding out each labelled domain in turn. Seeds agree: the share of "
            "images that two seeds give the same class."
        ],
        rule=rule,
    )


def _score(candidate: Candidate, name: RuleName) -> Entry:
    score = candidate.score(name)
    return sample_entry(score, digits=3) if score else words(MISSING)


def _spread(spread: Spread | None) -> list[Entry]:
    """Return the entries under the headings in `_SPREAD_HEADER`."""
    if spread is None:
        return [words(MISSING) for _ in _SPREAD_HEADER]
    used = spread.classes_used
    agreement = spread.agreement
    collapsed = spread.collapsed_seeds
    extent = str(min(used)) if min(used) == max(used) else f"{min(used)} to {max(used)}"
    return [
        Entry(text=f"{extent} of {spread.known_classes}", value=fmean(used)),
        Entry(text=f"{spread.largest_share:.1f}", aside=some_of(spread.largest_classes, 3), value=spread.largest_share),
        words("one seed") if agreement is None else Entry(text=f"{agreement:.1f}", value=agreement),
        Entry(
            text=f"in {collapsed} of {len(used)} seeds" if collapsed else "no",
            value=collapsed,
            emphasis="warning" if collapsed else None,
        ),
    ]
