"""A board's best row, and the rows that its seeds cannot tell from it."""

from dataclasses import dataclass

from mudabench.analysis.ranking.baselines import board_gains
from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.grids import ablation_changes, headline_rows
from mudabench.analysis.ranking.rows import Row
from mudabench.analysis.significance.contrasts import Contrast, contrast, correct_together
from mudabench.core.grouping import group_by
from mudabench.core.names import RuleName


@dataclass(frozen=True)
class Leader:
    """A board's best row, with its test against each other row."""

    row: Row
    leads: list[Contrast]  # over each other row, the runner-up first

    @property
    def tied(self) -> list[Row]:
        """Return the rows that were tested, and are not significantly behind the best."""
        return [lead.against for lead in self.leads if lead.p_holm is not None and not lead.significant]

    @property
    def untested(self) -> list[Row]:
        return [lead.against for lead in self.leads if lead.p_holm is None]


def find_leader(board: Board, rule: RuleName) -> Leader | None:
    """Return the row with the best average, or None if fewer than two rows have an average.

    Rows that consist of the same runs count as one.
    """
    means = {}
    for row in headline_rows(board):
        if average := row.average(board.tasks, rule):
            means[row] = average.mean
    by_runs = group_by(means, lambda row: row.counted_runs(board.tasks, rule))
    distinct = [rows[0] for rows in by_runs.values()]
    if len(distinct) < 2:
        return None
    best, *others = sorted(distinct, key=lambda row: -means[row])
    leads = []
    for other in others:
        if lead := contrast(best, other, board.tasks, rule):
            leads.append(lead)
    correct_together(leads)

    # Holm's correction over another family of tests could put the same pair on the other side of 5%. So a pair whose
    # p-value is already printed in a table keeps that p-value.
    printed = [*ablation_changes(board, rule).values(), *board_gains(board, rule).values()]
    p_values = {frozenset((test.row, test.against)): test.p_holm for test in printed}
    for lead in leads:
        lead.p_holm = p_values.get(frozenset((best, lead.against)), lead.p_holm)
    return Leader(best, leads)
