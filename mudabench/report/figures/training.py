"""How training went: accuracy, losses and pseudo-labels, each as a mean over seeds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean

from mudabench.analysis.boards import Board
from mudabench.analysis.grids import headline_rows
from mudabench.analysis.rows import Row, Task
from mudabench.core.grouping import group_by
from mudabench.core.spelling import look_up
from mudabench.report.document import Figure, Panel, Series
from mudabench.report.tables.wording import caption
from mudabench.store.record import Curves


def _drawn_rows(board: Board) -> list[Row]:
    """A search has no one curve: which trial counts depends on the rule."""
    return [row for row in headline_rows(board) if row.trials == 1]


def _curves(row: Row, task: Task) -> list[Curves]:
    """A shallow method has none. For single-best, those of one source: the best at the last step, if there is one."""
    return [run.curves for run in row.cell(task, "last").runs.values() if run.curves and run.curves.losses]


def _mean_line(points: Iterable[tuple[float, float | None]], label: str) -> Series:
    values = defaultdict(list)
    for x, y in points:
        if y is not None:
            values[x].append(y)
    xs = sorted(values)
    return Series(shape="line", x=xs, y=[fmean(values[x]) for x in xs], label=label)


def _panel(task: Task, x_label: str, y_label: str, lines: Iterable[Series]) -> Panel:
    return Panel(title=task.label, x_label=x_label, y_label=y_label, series=[line for line in lines if line.x])


def _figure(board: Board, kind: str, title: str, what: str, panels: Iterable[Panel]) -> Iterator[Figure]:
    if drawn := [panel for panel in panels if panel.series]:
        text = caption([board], f"{what}, mean over seeds", "none")
        yield Figure(kind=kind, title=title, caption=text, panels=drawn)


def _accuracy(row: Row, task: Task, label: str) -> Series:
    return _mean_line(((c.step, c.accuracy) for curves in _curves(row, task) for c in curves.checkpoints), label)


def convergence(board: Board) -> Iterator[Figure]:
    for standard, rows in group_by(_drawn_rows(board), lambda row: row.standard).items():
        panels = (
            _panel(task, "step", "accuracy (%)", (_accuracy(row, task, row.label) for row in rows))
            for task in board.tasks
        )
        yield from _figure(board, "convergence", f"Convergence: {standard}", "Target accuracy in training", panels)


def head_convergence(board: Board) -> Iterator[Figure]:
    def lines(row: Row, task: Task) -> list[Series]:
        checkpoints = [checkpoint for curves in _curves(row, task) for checkpoint in curves.checkpoints]
        heads = [
            _mean_line(((c.step, look_up(c.head_accuracy, head)) for c in checkpoints), f"{head} head")
            for head in task.sources
        ]
        return [_accuracy(row, task, "combined"), *heads] if any(head.x for head in heads) else []

    for row in _drawn_rows(board):
        panels = (_panel(task, "step", "accuracy (%)", lines(row, task)) for task in board.tasks)
        yield from _figure(
            board, "heads", f"Heads: {row.label}", f"Target accuracy of each head of {row.label}", panels
        )


def losses(board: Board) -> Iterator[Figure]:
    def lines(row: Row, task: Task) -> Iterator[Series]:
        runs = [
            curves.losses | {f"{name} (logged)": line for name, line in curves.logged.items()}
            for curves in _curves(row, task)
        ]
        for term in dict.fromkeys(term for run in runs for term in run):
            yield _mean_line((point for run in runs for point in run.get(term, [])), term)

    for row in _drawn_rows(board):
        panels = (_panel(task, "step", "loss", lines(row, task)) for task in board.tasks)
        name = f"{row.label}, {row.protocol}"
        yield from _figure(board, "losses", f"Losses: {name}", f"Each weighted loss term of {name}", panels)


def pseudo_labels(board: Board) -> Iterator[Figure]:
    def line(row: Row, task: Task, measure: str) -> Series:
        rounds = (pair for curves in _curves(row, task) for pair in enumerate(curves.pseudo_labels, start=1))
        return _mean_line(((number, getattr(outcome, measure)) for number, outcome in rounds), row.label)

    panels = (
        _panel(task, "round", y_label, (line(row, task, measure) for row in _drawn_rows(board)))
        for measure, y_label in {"accuracy": "pseudo-label accuracy (%)", "kept": "images pseudo-labelled"}.items()
        for task in board.tasks
    )
    return _figure(board, "pseudo-labels", "Pseudo-labels", "Pseudo-labels in each round", panels)
