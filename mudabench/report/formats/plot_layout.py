"""The axes, ticks, looks and legend of a `Figure`. The page and the saved files both paint what is decided here."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mudabench.report.document import Figure, Panel, Series

_HUES, _PATTERNS = 10, 4  # each painter has so many
_MOST_IN_LEGEND = _HUES * _PATTERNS


class Axis(NamedTuple):
    start: float
    end: float
    labels: list[str]
    named: bool = False

    @property
    def ticks(self) -> list[float]:
        """Where the labels are, from 0 at the start to 1 at the end. A name is in the middle of its band."""
        count = len(self.labels)
        return [(i + 0.5) / count if self.named else i / (count - 1) for i in range(count)]


class Mark(NamedTuple):
    series: Series
    hue: int
    pattern: int  # of dashes, or the shape of a dot


class Plot(NamedTuple):
    panel: Panel
    x: Axis  # from the left
    y: Axis  # from the top
    marks: list[Mark]


class Layout(NamedTuple):
    plots: list[Plot]
    legend: list[Mark]
    unlisted: int  # labels for which the legend has no room


def lay_out(figure: Figure) -> Layout:
    """A label keeps its look in every panel."""
    legend: dict[str, Mark] = {}
    plots = []
    for panel in figure.panels:
        marks = []
        for series in filter(lambda series: series.x, panel.series):
            look = 0 if figure.kind == "forest" else figure.looks.get(series.label, len(legend))
            first = legend.setdefault(series.label, Mark(series, *hue_and_pattern(look)))
            marks.append(first._replace(series=series))
        plots.append(Plot(panel, _x_axis(panel), _y_axis(panel), marks))
    listed = list(legend.values())[:_MOST_IN_LEGEND]
    return Layout(plots, listed, len(legend) - len(listed))


def hue_and_pattern(look: int) -> tuple[int, int]:
    return look % _HUES, look // _HUES % _PATTERNS


def _x_axis(panel: Panel) -> Axis:
    if panel.x_names:
        return _named_axis(panel.x_names)
    values = [value for series in panel.series for value in series.x]
    if panel.zero_line:
        values.append(0.0)
    return _number_axis(values, whole=panel.x_label in ("step", "round"))


def _y_axis(panel: Panel) -> Axis:
    if panel.y_names:
        return _named_axis(panel.y_names)
    rising = _number_axis([value for series in panel.series for value in series.y])
    return Axis(rising.end, rising.start, rising.labels[::-1])


def _named_axis(names: list[str]) -> Axis:
    return Axis(-0.5, len(names) - 0.5, names, named=True)


def _number_axis(values: Sequence[float], *, whole: bool = False) -> Axis:
    """About five round steps, which cover the values."""
    finite = [value for value in values if math.isfinite(value)] or [0.0]
    low, high = min(finite), max(finite)
    rough = max((high - low) / 5, abs(high) * 1e-4, 1 if whole else 1e-9) if high > low else max(abs(high) / 100, 1)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= rough)
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    labels = [f"{tick * step:z,.6g}".replace("-", "−") for tick in range(first, last + 1)]
    return Axis(first * step, last * step, labels)
