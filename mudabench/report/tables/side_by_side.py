"""Each row followed across the values of one condition."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from mudabench.analysis.measures.selection import gap
from mudabench.analysis.ranking.baselines import find_baseline
from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.draws import Draws, follow_rows, group_draws, without_draw
from mudabench.analysis.ranking.grids import headline_rows
from mudabench.analysis.ranking.rows import Row
from mudabench.core.names import RuleName
from mudabench.protocols.conditions import NONE, Condition
from mudabench.report.document import Entry, Table
from mudabench.report.tables.draws import over_draws
from mudabench.report.tables.wording import MISSING, average_entry, baseline_notes, caption, gain_entry, names, words


def side_by_side_table(boards: Sequence[Board], condition: Condition, rule: RuleName) -> Table | None:
    """The boards differ only in that condition. Averages cover the tasks that all of them have."""
    labels = [task.label for task in boards[0].tasks if all(task.label in {t.label for t in b.tasks} for b in boards)]
    columns = group_draws(boards)
    if not labels or len(columns) < 2:
        return None
    values = {board: board.conditions.get(condition, NONE) for board in boards}
    headings = [without_draw(d[0]).get(condition, NONE) if len(d) > 1 else values[d[0]] for d in columns]
    tasks = {board: [task for task in board.tasks if task.label in labels] for board in boards}
    baselines = {board: find_baseline(board.rows, tasks[board], rule) for board in boards}
    rows = {board: {row.identity: row for row in headline_rows(board)} for board in boards}
    under_condition = {identity for board in boards if values[board] != NONE for identity in rows[board]}
    shown = {identity: row for board in boards for identity, row in rows[board].items() if identity in under_condition}

    def entries(board: Board, row: Row | None) -> list[Entry]:
        if row is None:
            return [words("not run"), words(MISSING)]
        average, baseline = row.average(tasks[board], rule), baselines[board]
        if row is baseline:
            gain = words("baseline")
        elif baseline and (points := gap(average, baseline.average(tasks[board], rule))) is not None:
            gain = gain_entry(points)
        else:
            gain = words("no source-only run" if average else MISSING)
        return [average_entry(row, tasks[board], rule), gain]

    followed = {
        draws: {line.row.identity: line for line in follow_rows([replace(b, tasks=tasks[b]) for b in draws], rule)}
        for draws in columns
        if len(draws) > 1
    }

    def column(draws: Draws, identity: Hashable) -> Sequence[Entry]:
        if len(draws) == 1:
            return entries(draws[0], rows[draws[0]].get(identity))
        line = followed[draws].get(identity)
        return over_draws(line, draws) if line else entries(draws[0], None)

    noun = condition.noun
    return Table(
        kind=noun.replace(" ", "-"),
        title=f"{noun.capitalize()}s side by side",
        caption=caption(boards, f"Average target accuracy (%) under each {noun}, mean ± SD over n seeds", rule),
        header=["Protocol", "Method", *(text for value in headings for text in (value, f"Gain ({value})"))],
        rows=[
            [*names(row), *(entry for draws in columns for entry in column(draws, identity))]
            for identity, row in shown.items()
        ],
        notes=[
            f"Averages are over {'; '.join(labels)}. Gain: points over the baseline under the same {noun}. "
            f"{condition.remark}".strip(),
            *(
                f"Under {heading}, the mean and SD are over {len(draws)} draws."
                for heading, draws in zip(headings, columns, strict=True)
                if len(draws) > 1
            ),
            *baseline_notes({values[board]: baseline for board, baseline in baselines.items()}),
        ],
        rule=rule,
    )
