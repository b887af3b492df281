"""Lining up the boards that differ only in one condition, on the tasks that all of them have."""

from collections.abc import Sequence
from dataclasses import dataclass

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.draws import Draws, group_draws
from mudabench.analysis.ranking.rows import Task
from mudabench.core.spelling import name_key
from mudabench.protocols.conditions import NONE, Condition, orders_sources


@dataclass(frozen=True)
class LineUp:
    """The values of one condition, each with its boards."""

    condition: Condition
    columns: list[Draws]
    tasks: dict[Board, list[Task]]  # each board's own, which correspond by position

    def heading(self, column: Draws) -> str:
        """Return the condition's value in a column. A column of several draws leaves out their numbers."""
        value = column[0].conditions.get(self.condition, NONE)
        if value == NONE and self.condition.choose_sources:
            return f"all {len(column[0].tasks[0].sources)}"
        if value == NONE and self.condition.axis:
            return f"{self.position(column):g}"
        return self.condition.split_draw(value)[0] if len(column) > 1 else value

    def position(self, column: Draws) -> float:
        """Return a column's place on the axis of the condition's curve."""
        board = column[0]
        if self.condition.choose_sources:
            return len(board.tasks[0].sources)
        assert self.condition.number is not None
        return self.condition.number(board.conditions.get(self.condition, NONE)) or 0


def line_up(boards: Sequence[Board], condition: Condition) -> LineUp | None:
    """Line up boards that differ only in a condition. Return None if it has one value, or if they share no task."""
    changed = [board for board in boards if condition in board.conditions]
    if condition.choose_sources:
        boards = [*changed, *_with_all_sources(boards, changed)]
    first = changed[0]
    tasks: dict[Board, list[Task]] = {board: [] for board in boards}
    for task in first.tasks:
        matches = {board: _matching_tasks(task, first, board, condition) for board in boards}
        if all(len(found) == 1 for found in matches.values()):
            for board, found in matches.items():
                tasks[board] += found
    columns = group_draws(boards)
    if not tasks[first] or len(columns) < 2:
        return None
    return LineUp(condition, columns, tasks)


def _matching_tasks(task: Task, own: Board, other: Board, condition: Condition) -> list[Task]:
    """Return the tasks of another board that are this one, apart from what the condition changes."""
    same_target = [each for each in other.tasks if name_key(each.target) == name_key(task.target)]
    if condition.choose_sources:
        return same_target
    if other is own:
        return [task]
    arrange = list if orders_sources(own.conditions) and orders_sources(other.conditions) else sorted
    sources = arrange(map(name_key, task.sources))
    return [each for each in same_target if arrange(map(name_key, each.sources)) == sources]


def _with_all_sources(boards: Sequence[Board], chosen: Sequence[Board]) -> list[Board]:
    """Return the largest plain board that has all the sources that were chosen for its targets, or no board."""
    most_chosen = max(len(board.tasks[0].sources) for board in chosen)
    chosen_tasks = [task for board in chosen for task in board.tasks]

    def holds_them(board: Board) -> bool:
        pairs = [(whole, part) for whole in board.tasks for part in chosen_tasks if whole.target == part.target]
        return bool(pairs) and all(set(part.sources) <= set(whole.sources) for whole, part in pairs)

    plain = [board for board in boards if board not in chosen and len(board.tasks[0].sources) >= most_chosen]
    return sorted(filter(holds_them, plain), key=lambda board: len(board.tasks[0].sources))[-1:]
