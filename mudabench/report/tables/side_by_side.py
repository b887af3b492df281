"""The table that shows each row under each value of one condition, side by side."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from mudabench.analysis.measures.selection import gap
from mudabench.analysis.ranking.baselines import find_baseline
from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.draws import Draws, follow_rows
from mudabench.analysis.ranking.grids import headline_rows
from mudabench.analysis.ranking.line_up import LineUp
from mudabench.analysis.ranking.rows import Row
from mudabench.core.names import RuleName
from mudabench.protocols.conditions import NONE
from mudabench.report.document import Entry, Table
from mudabench.report.tables.draws import over_draws
from mudabench.report.tables.task_notes import rest_notes
from mudabench.report.tables.wording import MISSING, average_entry, baseline_notes, caption, gain_entry, names, words


def side_by_side_table(lined_up: LineUp, rule: RuleName) -> Table:
    """Return the table of each row's average and gain under each value of a condition."""
    condition = lined_up.condition
    columns = lined_up.columns
    tasks = lined_up.tasks
    boards = list(tasks)
    values = {board: board.conditions.get(condition, NONE) for board in boards}
    headings = [lined_up.heading(draws) for draws in columns]
    rows = {board: {row.identity: row for row in headline_rows(board)} for board in boards}
    # A row that was only run without the condition is not shown.
    under_condition = {identity for board in boards if values[board] != NONE for identity in rows[board]}
    shown = {identity: row for board in boards for identity, row in rows[board].items() if identity in under_condition}

    def baseline_of(board: Board) -> Row | None:
        # A shown row comes first, so that the plain column's gains are over the same row as the other columns'.
        candidates = [row for row in board.rows if values[board] != NONE or row.identity in shown]
        return find_baseline(candidates, tasks[board], rule) or find_baseline(board.rows, tasks[board], rule)

    baselines = {board: baseline_of(board) for board in boards}

    def entries(board: Board, row: Row | None) -> list[Entry]:
        if row is None:
            return [words("not run"), words(MISSING)]
        average = row.average(tasks[board], rule)
        baseline = baselines[board]
        points = gap(average, baseline.average(tasks[board], rule)) if baseline else None
        if row is baseline:
            gain = words("baseline")
        elif points is not None:
            gain = gain_entry(points)
        else:
            gain = words("no source-only run" if average else MISSING)
        return [average_entry(row, tasks[board], rule), gain]

    followed = {}
    for draws in columns:
        if len(draws) > 1:
            on_shared_tasks = [replace(board, tasks=tasks[board]) for board in draws]
            followed[draws] = {line.row.identity: line for line in follow_rows(on_shared_tasks, rule)}

    def column(draws: Draws, identity: Hashable) -> Sequence[Entry]:
        if len(draws) == 1:
            return entries(draws[0], rows[draws[0]].get(identity))
        line = followed[draws].get(identity)
        return over_draws(line, draws) if line else entries(draws[0], None)

    lines = []
    for identity, row in shown.items():
        figures = [entry for draws in columns for entry in column(draws, identity)]
        lines.append([*names(row), *figures])

    noun = condition.noun
    header = ["Protocol", "Method"]
    notes = [
        f"Averages are over {_tasks_text(lined_up)}. Gain: points over the baseline under the same {noun}. "
        f"{condition.remark}".strip()
    ]
    if not condition.choose_sources:
        notes += rest_notes(tasks[boards[-1]], boards[-1])
    for heading, draws in zip(headings, columns, strict=True):
        header += [heading, f"Gain ({heading})"]
        if len(draws) > 1:
            notes.append(f"Under {heading}, the mean and SD are over {len(draws)} draws.")
    notes += baseline_notes({lined_up.heading((board,)): baseline for board, baseline in baselines.items()})
    return Table(
        kind=noun.replace(" ", "-"),
        title=f"{noun.capitalize()}s side by side",
        caption=caption(boards, f"Average target accuracy (%) under each {noun}, mean ± SD over n seeds", rule),
        header=header,
        rows=lines,
        notes=notes,
        rule=rule,
    )


def _tasks_text(lined_up: LineUp) -> str:
    """List the tasks that the averages cover, or only their targets if the sources differ between the columns."""
    *_, tasks = lined_up.tasks.values()
    if lined_up.condition.choose_sources:
        return f"the target{'s' if len(tasks) > 1 else ''} {', '.join(task.target for task in tasks)}"
    return "; ".join(task.label for task in tasks)
