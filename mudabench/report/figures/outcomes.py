"""What came out: gains, sensitivity to a setting, and results by class."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from mudabench.analysis.ranking.baselines import board_gains
from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.grids import grids, headline_rows
from mudabench.analysis.ranking.rows import Row, Task, setting_order
from mudabench.analysis.significance.statistics import Interval
from mudabench.analysis.unlabelled.answers import accuracy_by_class, candidates, predicted_shares
from mudabench.core.grouping import group_by
from mudabench.core.names import RuleName, setting_text
from mudabench.report.document import Figure, Panel, Series
from mudabench.report.tables.wording import caption, with_metric

_MOST_CLASSES = 65


def forest(board: Board, rule: RuleName) -> Iterator[Figure]:
    gains = board_gains(board, rule)
    if not gains:
        return

    def spans(intervals: Sequence[Interval | None]) -> dict[str, list[float]]:
        ends = [(end, place) for place, interval in enumerate(intervals) if interval for end in interval]
        return {"x": [end for end, _ in ends], "y": [place for _, place in ends]}

    tests = list(gains.values())
    series = [
        Series(shape="faint spans", label="seeds and images", **spans([gain.over_images for gain in tests])),
        Series(shape="spans", label="seeds", **spans([gain.difference.interval for gain in tests])),
        Series(shape="dots", label="gain", x=[gain.gain for gain in tests], y=list(range(len(tests)))),
    ]
    names = [f"{row.label}, {row.protocol}" for row in gains]
    intervals = "Bars: Welch's 95% intervals, not corrected for the number of rows. One seed gives none."
    yield Figure(
        kind="forest",
        title="Gains over source-only",
        caption=caption([board], f"Gain in average accuracy over {tests[0].against.name}", rule, intervals),
        panels=[Panel(title="", x_label="points", series=series, y_names=names, zero_line=True)],
        rule=rule,
        scored_rows=list(gains),
    )


def sensitivity(board: Board, rule: RuleName) -> Iterator[Figure]:
    """A figure for each setting that was varied while the others stayed as they were."""
    for grid in grids(board):
        for setting in dict.fromkeys(name for row in grid for name in row.variant):
            sweeps = group_by(grid, lambda row, name=setting: _label_without(row, name))  # type: ignore[misc]
            sweeps = {label: rows for label, rows in sweeps.items() if len(rows) > 1}
            panels = [_sweep_panel(board, sweeps, setting, task, rule) for task in board.tasks]
            if panels := [panel for panel in panels if panel.series]:
                name = f"{grid[0].title}, {grid[0].protocol}"
                what = f"Target accuracy of {name}, for each value of {setting}, mean ± SD"
                yield Figure(
                    kind="sensitivity",
                    title=f"Sensitivity to {setting}: {name}",
                    caption=caption([board], what, rule),
                    panels=panels,
                    rule=rule,
                    scored_rows=grid,
                )


def _label_without(row: Row, setting: str) -> str:
    others = [f"{name}={setting_text(value)}" for name, value in sorted(row.variant.items()) if name != setting]
    return " ".join([row.title, *others])


def _sweep_panel(board: Board, sweeps: dict[str, list[Row]], setting: str, task: Task, rule: RuleName) -> Panel:
    lines = {
        label: {
            row.method.config.get(setting, "default"): sample for row in rows if (sample := row.cell(task, rule).sample)
        }
        for label, rows in sweeps.items()
    }
    lines = {label: line for label, line in lines.items() if len(line) > 1}
    values = sorted({value for line in lines.values() for value in line}, key=setting_order)
    series = []
    for label, line in lines.items():
        points = [(place, line[value]) for place, value in enumerate(values) if value in line]
        ends = [(place, sample.mean + sign * (sample.sd or 0)) for place, sample in points for sign in (-1, 1)]
        series += [
            Series(shape="line", label=label, x=[place for place, _ in points], y=[s.mean for _, s in points]),
            Series(shape="spans", label=label, x=[place for place, _ in ends], y=[end for _, end in ends]),
        ]
    names = list(map(setting_text, values))
    y_label = with_metric("accuracy (%)", board)
    return Panel(title=task.label, x_label=setting, y_label=y_label, series=series, x_names=names)


def per_class_accuracy(board: Board, rule: RuleName) -> Iterator[Figure]:
    for standard, rows in group_by(headline_rows(board), lambda row: row.standard).items():
        panels = [
            _class_panel(board, task, "accuracy (%)", by_row, largest=False)
            for task in board.tasks
            if (
                by_row := {
                    row.label: values
                    for row in rows
                    if (values := accuracy_by_class(board, row, task, rule)) is not None
                }
            )
        ]
        if panels:
            what = f"The share of each class that is right (at most the {_MOST_CLASSES} hardest), mean over seeds"
            title = f"Accuracy by class: {standard}"
            text = caption([board], what, rule)
            yield Figure(kind="classes", title=title, caption=text, panels=panels, rule=rule, scored_rows=rows)


def predicted_classes(board: Board, rule: RuleName) -> Iterator[Figure]:
    panels = []
    for task in board.tasks:
        shares = {
            f"{candidate.label}, {candidate.row.protocol}": predicted_shares(board, candidate)
            for candidate in candidates(board, task, rule)
            if candidate.answers
        }
        if shares:
            panels.append(_class_panel(board, task, "share of the target (%)", shares, largest=True))
    if panels:
        what = f"How often each class (at most the {_MOST_CLASSES} commonest) is predicted, over all seeds"
        yield Figure(
            kind="spread", title="Predicted classes", caption=caption([board], what, rule), panels=panels, rule=rule
        )


def _class_panel(
    board: Board, task: Task, x_label: str, values: Mapping[str, NDArray[np.floating]], *, largest: bool
) -> Panel:
    means = np.mean(list(values.values()), axis=0)
    ranked = np.argsort(-means if largest else means)[:_MOST_CLASSES]
    shown = sorted(label for label in ranked.tolist() if np.isfinite(means[label]))
    series = [
        Series(shape="dots", label=label, x=of_row[shown].tolist(), y=list(range(len(shown))))
        for label, of_row in values.items()
    ]
    return Panel(
        title=task.label, x_label=x_label, series=series, y_names=[board.description.classes[i] for i in shown]
    )
