"""The figures of results: gains, sensitivity to a setting, and results by class."""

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
    """Yield a forest plot of the rows' gains over the baseline with their intervals, if there are any gains."""
    gains = board_gains(board, rule)
    if not gains:
        return

    def spans(intervals: Sequence[Interval | None]) -> dict[str, list[float]]:
        """Return the two ends of each interval as points, at the height of its row."""
        x: list[float] = []
        y: list[float] = []
        for place, interval in enumerate(intervals):
            if interval:
                x += [interval.low, interval.high]
                y += [place, place]
        return {"x": x, "y": y}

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
        under_table="leaderboard",
    )


def sensitivity(board: Board, rule: RuleName) -> Iterator[Figure]:
    """Yield a figure for each setting that was varied while the others stayed as they were."""
    for grid in grids(board):
        for setting in dict.fromkeys(name for row in grid for name in row.variant):
            sweeps = group_by(grid, lambda row, name=setting: _label_without(row, name))  # type: ignore[misc]
            sweeps = {label: rows for label, rows in sweeps.items() if len(rows) > 1}
            panels = [_sweep_panel(board, sweeps, setting, task, rule) for task in board.tasks]
            panels = [panel for panel in panels if panel.series]
            if panels:
                name = f"{grid[0].title}, {grid[0].protocol}"
                what = f"Target accuracy of {name}, for each value of {setting}, mean ± SD"
                yield Figure(
                    kind="sensitivity",
                    title=f"Sensitivity to {setting}: {name}",
                    caption=caption([board], what, rule),
                    panels=panels,
                    rule=rule,
                    scored_rows=grid,
                    under_table="ablation",
                )


def _label_without(row: Row, setting: str) -> str:
    """Return the row's title with all its changed settings but one."""
    others = [f"{name}={setting_text(value)}" for name, value in sorted(row.variant.items()) if name != setting]
    return " ".join([row.title, *others])


def _sweep_panel(board: Board, sweeps: dict[str, list[Row]], setting: str, task: Task, rule: RuleName) -> Panel:
    """Return one task's panel of accuracy against a setting, with a line and bars of ± SD for each sweep."""
    lines = {}
    for label, rows in sweeps.items():
        line = {}
        for row in rows:
            if sample := row.cell(task, rule).sample:
                line[row.method.config.get(setting, "default")] = sample
        if len(line) > 1:
            lines[label] = line
    values = sorted({value for line in lines.values() for value in line}, key=setting_order)
    series = []
    for label, line in lines.items():
        places = [place for place, value in enumerate(values) if value in line]
        samples = [line[values[place]] for place in places]
        bar_x: list[float] = []
        bar_y: list[float] = []
        for place, sample in zip(places, samples, strict=True):
            sd = sample.sd or 0
            bar_x += [place, place]
            bar_y += [sample.mean - sd, sample.mean + sd]
        series.append(Series(shape="line", label=label, x=[*places], y=[sample.mean for sample in samples]))
        series.append(Series(shape="spans", label=label, x=bar_x, y=bar_y))
    names = list(map(setting_text, values))
    y_label = with_metric("accuracy (%)", board)
    return Panel(title=task.label, x_label=setting, y_label=y_label, series=series, x_names=names)


def per_class_accuracy(board: Board, rule: RuleName) -> Iterator[Figure]:
    """Yield a figure for each protocol, with its rows' accuracy on each class."""
    for standard, rows in group_by(headline_rows(board), lambda row: row.standard).items():
        panels = []
        for task in board.tasks:
            by_row = {}
            for row in rows:
                accuracies = accuracy_by_class(board, row, task, rule)
                if accuracies is not None:
                    by_row[row.label] = accuracies
            if by_row:
                panels.append(_class_panel(board, task, "accuracy (%)", by_row, largest=False))
        if panels:
            what = f"The share of each class that is right (at most the {_MOST_CLASSES} hardest), mean over seeds"
            title = f"Accuracy by class: {standard}"
            text = caption([board], what, rule)
            yield Figure(kind="classes", title=title, caption=text, panels=panels, rule=rule, scored_rows=rows)


def predicted_classes(board: Board, rule: RuleName) -> Iterator[Figure]:
    """Yield a figure of how often each row predicts each class, if any row has predictions."""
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
    """Return a panel with a dot for each row and class.

    If there are too many classes, it shows those with the largest or the smallest mean, as `largest` says.
    """
    means = np.mean(list(values.values()), axis=0)
    ranked = np.argsort(-means if largest else means)[:_MOST_CLASSES]
    shown = sorted(label for label in ranked.tolist() if np.isfinite(means[label]))
    series = [
        Series(shape="dots", label=label, x=of_row[shown].tolist(), y=list(range(len(shown))))
        for label, of_row in values.items()
    ]
    names = [board.description.classes[label] for label in shown]
    return Panel(title=task.label, x_label=x_label, series=series, y_names=names)
