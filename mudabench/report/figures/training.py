"""How training went: accuracy, losses, logged values and pseudo-labels."""

from collections.abc import Iterable, Iterator

from mudabench.analysis.measures.curves import Curve, accuracy_curve, logged_curves, loss_curves, pseudo_label_curve
from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.grids import headline_rows
from mudabench.analysis.ranking.rows import Row, Task
from mudabench.core.grouping import group_by
from mudabench.core.text import printable
from mudabench.report.document import Figure, Panel, Series
from mudabench.report.tables.wording import caption

_LONGEST_AXIS_LABEL = 32


def _drawn_rows(board: Board) -> list[Row]:
    """A search has no one curve: which trial counts depends on the rule."""
    return [row for row in headline_rows(board) if row.trials == 1]


def _panel(task: Task, x_label: str, y_label: str, curves: Iterable[tuple[str, Curve]]) -> Panel:
    lines = [Series(shape="line", x=list(c), y=list(c.values()), label=label) for label, c in curves if c]
    return Panel(title=task.label, x_label=x_label, y_label=y_label, series=lines)


def _figure(board: Board, kind: str, title: str, what: str, panels: Iterable[Panel]) -> Iterator[Figure]:
    if drawn := [panel for panel in panels if panel.series]:
        text = caption([board], f"{what}, mean over seeds", "none")
        yield Figure(kind=kind, title=title, caption=text, panels=drawn)


def convergence(board: Board) -> Iterator[Figure]:
    for standard, rows in group_by(_drawn_rows(board), lambda row: row.standard).items():
        panels = (
            _panel(task, "step", "accuracy (%)", ((row.label, accuracy_curve(row, task)) for row in rows))
            for task in board.tasks
        )
        yield from _figure(board, "convergence", f"Convergence: {standard}", "Target accuracy in training", panels)


def head_convergence(board: Board) -> Iterator[Figure]:
    def curves(row: Row, task: Task) -> list[tuple[str, Curve]]:
        heads = {f"{head} head": accuracy_curve(row, task, head) for head in task.sources}
        return [("combined", accuracy_curve(row, task)), *heads.items()] if any(heads.values()) else []

    for row in _drawn_rows(board):
        panels = (_panel(task, "step", "accuracy (%)", curves(row, task)) for task in board.tasks)
        what = f"Target accuracy of each head of {row.label}"
        yield from _figure(board, "heads", f"Heads: {row.label}", what, panels)


def losses(board: Board) -> Iterator[Figure]:
    for row in _drawn_rows(board):
        panels = (_panel(task, "step", "loss", loss_curves(row, task).items()) for task in board.tasks)
        name = f"{row.label}, {row.protocol}"
        yield from _figure(board, "losses", f"Losses: {name}", f"Each weighted loss term of {name}", panels)
        yield from _logged(board, row)


def _logged(board: Board, row: Row) -> Iterator[Figure]:
    """A figure for each logged value, since it shares its scale with no loss and no other value."""
    by_task = {task: logged_curves(row, task) for task in board.tasks}
    name = f"{row.label}, {row.protocol}"
    for value in dict.fromkeys(value for curves in by_task.values() for value in curves):
        y_label = printable(value if len(value) <= _LONGEST_AXIS_LABEL else f"{value[: _LONGEST_AXIS_LABEL - 1]}…")
        panels = (_panel(task, "step", y_label, curves.get(value, {}).items()) for task, curves in by_task.items())
        yield from _figure(board, "losses", f"Logged {value}: {name}", f"What {name} logged as “{value}”", panels)


def pseudo_labels(board: Board) -> Iterator[Figure]:
    rows = _drawn_rows(board)
    panels = (
        _panel(task, "round", y_label, ((row.label, pseudo_label_curve(row, task, measure)) for row in rows))
        for measure, y_label in {"accuracy": "pseudo-label accuracy (%)", "kept": "images pseudo-labelled"}.items()
        for task in board.tasks
    )
    return _figure(board, "pseudo-labels", "Pseudo-labels", "Pseudo-labels in each round", panels)
