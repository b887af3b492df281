"""Painting a figure's layout on the page: marks as SVG paths that stretch, and all text as HTML.

So a plot fits any width with readable labels, takes the theme's colours, and is far quicker than matplotlib.
"""

import math

from mudabench.report.formats.plot_layout import Axis, Mark, Plot

SIDE = 1000  # of the square in which marks are placed


def place(axis: Axis, value: float) -> int:
    return round(SIDE * (value - axis.start) / (axis.end - axis.start))


def grid(axis: Axis) -> list[int]:
    return [round(SIDE * tick) for tick in axis.ticks]


def css_classes(mark: Mark) -> str:
    classes = f"{mark.series.shape} hue{mark.hue}"
    return f"{classes} turn{mark.pattern}" if mark.pattern else classes


def path(plot: Plot, mark: Mark) -> str:
    shape, pairs = mark.series.shape, zip(mark.series.x, mark.series.y, strict=True)
    points = [f"{place(plot.x, x)} {place(plot.y, y)}" for x, y in pairs if math.isfinite(x) and math.isfinite(y)]
    if shape == "line" and len(points) > 1:
        return f"M{' '.join(points)}"
    if shape in ("line", "dots"):  # a dot is the round end of a very short line
        return "".join(f"M{point}h.1" for point in points)
    return "".join(f"M{start} {end}" for start, end in zip(points[::2], points[1::2], strict=False))
