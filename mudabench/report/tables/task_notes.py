"""The notes that say what a table's tasks are, where their names do not."""

from collections.abc import Mapping, Sequence

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.draws import Draws
from mudabench.analysis.ranking.rows import Task
from mudabench.core.grouping import group_by
from mudabench.core.names import are_called_rest
from mudabench.core.text import some_of

_MOST_LISTED = 40


def task_notes(board: Board) -> list[str]:
    """Return the notes on the sources that the tasks' names leave out, and on what the conditions do to them."""
    on_conditions = [condition.note.format(value) for condition, value in board.conditions.items() if condition.note]
    return [*rest_notes(board.tasks, board), *on_conditions]


def rest_notes(tasks: Sequence[Task], board: Board) -> list[str]:
    """Return a note on what `rest` stands for in the names of these tasks of a board, if they use it."""
    domains = board.description.domains
    if not are_called_rest(tasks[0].sources, domains):
        return []
    count = len(tasks[0].sources)
    used = {source for task in tasks for source in task.sources}
    pool = [name for name in domains if name in used]
    if all(list(task.sources) == [name for name in pool if name != task.target] for task in tasks):
        is_everything = count == len(domains) - 1
        listed = some_of(pool, _MOST_LISTED) if is_everything else ", ".join(pool)
        return [f"Rest: a task's {count} sources, which are all of these except its target: {listed}."]
    by_task = "; ".join(f"{task.label} has {', '.join(task.sources)}" for task in tasks)
    return [f"Rest: a task's {count} sources. Of these tasks, {by_task}."]


def thin_evidence(table: Draws) -> str:
    """Return `1 task`, `1 seed` or both, if that is all that a table's Avg rests on. Otherwise return nothing."""
    counts = {"task": len(table[0].tasks), "seed": max(len(board.seeds) for board in table)}
    return ", ".join(f"1 {noun}" for noun, count in counts.items() if count == 1)


def thin_evidence_notes(named: Mapping[str, Draws]) -> list[str]:
    """Return a note for the tables, given by name, that have only one task, only one seed, or both."""
    by_words = group_by(named, lambda name: thin_evidence(named[name]))
    return [f"Only {words.replace(',', ' and')}: {'; '.join(names)}." for words, names in by_words.items() if words]
