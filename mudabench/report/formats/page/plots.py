"""A `Figure` laid out for the page: marks as SVG paths that stretch, and all text as HTML.

So a plot fits any width with readable labels, takes the theme's colours, and is far quicker than matplotlib.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mudabench.report.document import Figure, Panel, Series

SIDE = 1000  # of the square in which marks are placed
_HUES, _PATTERNS, _MOST_IN_LEGEND = 10, 4, 40


class Axis(NamedTuple):
    start: float
    end: float
    labels: list[str]  # evenly spaced: from end to end, or for names in the middle of equal bands
    named: bool = False

    def place(self, value: float) -> int:
        return round(SIDE * (value - self.start) / (self.end - self.start))

    @property
    def grid(self) -> list[int]:
        count = len(self.labels)
        return [round(SIDE * ((i + 0.5) / count if self.named else i / (count - 1))) for i in range(count)]


class Mark(NamedTuple):
    label: str
    look: str  # its CSS classes
    path: str


class Plot(NamedTuple):
    panel: Panel
    x: Axis
    y: Axis
    marks: list[Mark]


class Drawing(NamedTuple):
    plots: list[Plot]
    legend: list[Mark]
    unlisted: int


def lay_out(figure: Figure) -> Drawing:
    """A label keeps its look in every panel."""
    every_series = [series for panel in figure.panels for series in panel.series if series.x]
    labels = dict.fromkeys(series.label for series in every_series)
    numbers = {label: 0 if figure.kind == "forest" else number for number, label in enumerate(labels)}

    def look(series: Series) -> str:
        turn, hue = divmod(numbers[series.label], _HUES)
        return f"{series.shape} hue{hue}" + f" turn{turn % _PATTERNS}" * bool(turn % _PATTERNS)

    plots = []
    for panel in figure.panels:
        xs = [value for series in panel.series for value in series.x] + [0.0] * panel.zero_line
        x = _axis(xs, panel.x_names, whole=panel.x_label in ("step", "round"))
        y = _axis([value for series in panel.series for value in series.y], panel.y_names)
        y = y if y.named else Axis(y.end, y.start, y.labels[::-1])  # SVG counts downward
        plots.append(Plot(panel, x, y, [Mark(s.label, look(s), _path(s, x, y)) for s in panel.series if s.x]))
    first = {series.label: series for series in reversed(every_series)}
    legend = [
        Mark(label, look(first[label]), "M14 6h.1" if first[label].shape == "dots" else "M2 6H26") for label in labels
    ]
    return Drawing(plots, legend[:_MOST_IN_LEGEND], len(legend[_MOST_IN_LEGEND:]))


def _axis(values: Sequence[float], names: list[str], *, whole: bool = False) -> Axis:
    if names:
        return Axis(-0.5, len(names) - 0.5, names, named=True)
    finite = [value for value in values if math.isfinite(value)] or [0.0]
    low, high = min(finite), max(finite)
    rough = max((high - low) / 5, abs(high) * 1e-4, 1 if whole else 1e-9) if high > low else max(abs(high) / 100, 1)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= rough)
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    return Axis(
        first * step, last * step, [f"{tick * step:z,.6g}".replace("-", "−") for tick in range(first, last + 1)]
    )


def _path(series: Series, x: Axis, y: Axis) -> str:
    pairs = zip(series.x, series.y, strict=True)
    points = [f"{x.place(a)} {y.place(b)}" for a, b in pairs if math.isfinite(a) and math.isfinite(b)]
    if series.shape == "line" and len(points) > 1:
        return f"M{' '.join(points)}"
    if series.shape in ("line", "dots"):  # a dot is the round end of a very short line
        return "".join(f"M{point}h.1" for point in points)
    return "".join(f"M{start} {end}" for start, end in zip(points[::2], points[1::2], strict=False))
