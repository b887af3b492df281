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
    row: Row
    leads: list[Contrast]  # over each other row, the runner-up first

    @property
    def tied(self) -> list[Row]:
        return [lead.against for lead in self.leads if lead.p_holm is not None and not lead.significant]

    @property
    def untested(self) -> list[Row]:
        return [lead.against for lead in self.leads if lead.p_holm is None]


def find_leader(board: Board, rule: RuleName) -> Leader | None:
    """None unless two rows have an average. A row that repeats another's runs is no rival of it."""
    means = {row: average.mean for row in headline_rows(board) if (average := row.average(board.tasks, rule))}
    distinct = [first for first, *_ in group_by(means, lambda row: row.counted_runs(board.tasks, rule)).values()]
    if len(distinct) < 2:
        return None
    best, *others = sorted(distinct, key=lambda row: -means[row])
    leads = [lead for other in others if (lead := contrast(best, other, board.tasks, rule))]
    correct_together(leads)

    # Two families can put one pair on either side of 5%. A pair whose p-value is printed keeps that one.
    printed = [*ablation_changes(board, rule).values(), *board_gains(board, rule).values()]
    p_values = {frozenset((test.row, test.against)): test.p_holm for test in printed}
    for lead in leads:
        lead.p_holm = p_values.get(frozenset((best, lead.against)), lead.p_holm)
    return Leader(best, leads)
