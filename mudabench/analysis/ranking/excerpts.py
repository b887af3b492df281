"""The rows that are chosen for `mudabench table`, with their gains over a reference row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mudabench.analysis.ranking.baselines import find_baseline, gains_over
from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.rows import Row
from mudabench.analysis.significance.contrasts import Contrast
from mudabench.core.errors import MudabenchError, UsageError
from mudabench.core.names import RuleName
from mudabench.core.text import printable


@dataclass(frozen=True, eq=False)
class Excerpt:
    """The rows chosen from a board, with their gains over a reference row."""

    board: Board  # has only the chosen rows, and the tasks that any of them ran
    rule: RuleName
    reference: Row | None  # the row that they are tested against, which need not be among them
    gains: dict[Row, Contrast]
    shows_losses: bool = False  # if the author chose the reference, as for an ablation, a loss is a finding too

    @property
    def winners(self) -> list[Row]:
        """Return the rows that are significantly better than the reference."""
        return [row for row, gain in self.gains.items() if gain.gain > 0 and gain.significant]

    @property
    def losers(self) -> list[Row]:
        """Return the rows that are significantly worse than the reference, if losses are shown."""
        return [row for row, gain in self.gains.items() if self.shows_losses and gain.gain < 0 and gain.significant]


def excerpt_of(whole: Board, rows: Sequence[Row], rule: RuleName, against: Row | None = None) -> Excerpt:
    """Cut a board down to some rows, and test them against `against`, or by default against the baseline."""
    tasks = [task for task in whole.tasks if any(task in row.runs for row in rows)]
    if against in whole.ceilings:
        raise UsageError(
            "The ceiling learns from the target's labels, so it is never tested, and nothing is tested against it."
        )
    if against and not against.common_seeds(tasks, rule):
        raise MudabenchError(
            printable(f"{against.name} has no seed that finished all of {'; '.join(task.label for task in tasks)} ")
            + printable(f"in {whole.title}, so no Avg can be tested against it. Run the missing ones.")
        )
    reference = against or find_baseline(whole.rows, tasks, rule)
    ranked = [row for row in rows if row not in whole.ceilings]
    ceilings = [row for row in rows if row in whole.ceilings]
    board = replace(whole, tasks=tasks, rows=ranked, ceilings=ceilings)
    return Excerpt(board, rule, reference, gains_over(reference, ranked, tasks, rule), shows_losses=against is not None)
