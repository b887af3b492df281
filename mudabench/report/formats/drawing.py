"""Painting a figure's layout with matplotlib, without touching pyplot's global state."""

import io
import math
import warnings
from typing import Any, Literal

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D

from mudabench.core.text import printable
from mudabench.report.document import Figure
from mudabench.report.formats.plot_layout import Axis, Layout, Mark, Plot, lay_out

# Okabe and Ito's colours, which colour-blind readers can tell apart, and three more.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222", "#8c564b", "#7b52ab", "#999")
_DASHES, _MARKERS = ("-", "--", ":", "-."), ("o", "s", "^", "x")
_LONGEST_NAME = 60
_MARGIN = 0.03  # of an axis of numbers, so that a mark at its end is whole
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "xtick.labelsize": 8,  # so that six steps up to 100,000 fit under a panel
    "ytick.labelsize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}
_DPI = 200
_UNDATED: dict[str, dict[str, Any]] = {"pdf": {"CreationDate": None}, "png": {}}  # so that a figure repeats to the byte


def draw(figure: Figure, kind: Literal["png", "pdf"]) -> bytes:
    file = io.BytesIO()
    # Warnings would be of glyphs that the font lacks; those are drawn as boxes.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        _paint(lay_out(figure)).savefig(file, format=kind, dpi=_DPI, metadata=_UNDATED[kind])
    return file.getvalue()


def _paint(layout: Layout) -> Any:
    handles = [Line2D([], [], **_style(mark)) for mark in layout.legend]
    names = [_name(mark.series.label) for mark in layout.legend]
    if layout.unlisted:
        handles.append(Line2D([], [], linestyle=""))
        names.append(f"and {layout.unlisted} more")

    columns = 2 if len(layout.plots) == 4 else min(3, len(layout.plots))
    rows = math.ceil(len(layout.plots) / columns)
    width = max(6.0, 3.2 * columns)  # in inches
    legend_columns = max(1, min(len(names), int(width / (0.7 + 0.07 * max(map(len, names), default=0)))))
    height = rows * max(2.6, 1 + 0.17 * max(len(plot.y.labels) for plot in layout.plots))
    height += 0.2 * math.ceil(len(names) / legend_columns)

    canvas: Any = Canvas((width, height), layout="constrained")  # its stubs lack the "outside" legends
    for place, plot in enumerate(layout.plots, start=1):
        _paint_plot(canvas.add_subplot(rows, columns, place), plot)
    # The names are set afterwards, since matplotlib 3.9 drops one that starts with an underscore.
    legend = canvas.legend(handles, ["x"] * len(names), loc="outside lower center", ncols=legend_columns, frameon=False)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)
    return canvas


def _paint_plot(axes: Axes, plot: Plot) -> None:
    panel = plot.panel
    for mark in plot.marks:
        x, y = mark.series.x, mark.series.y
        if mark.series.shape in ("spans", "faint spans"):  # NaN lifts the pen after each pair
            x, y = ([v for i in range(0, len(ends), 2) for v in (*ends[i : i + 2], math.nan)] for ends in (x, y))
        axes.plot(x, y, **_style(mark, crowded=panel.bare))
    axes.set(title=_name(panel.title), xlabel=_name(panel.x_label), ylabel=panel.y_label)
    for ruler, axis in ((axes.xaxis, plot.x), (axes.yaxis, plot.y)):
        ruler.set_ticks([_value_at(axis, tick) for tick in axis.ticks], list(map(_name, axis.labels)))
    axes.set(xlim=_limits(plot.x), ylim=_limits(plot.y)[::-1])
    if panel.zero_line:
        axes.axvline(0, color="#555", linewidth=0.8)
    if panel.bare:
        axes.set_axis_off()
    axes.grid(alpha=0.2)


def _style(mark: Mark, *, crowded: bool = False) -> dict[str, Any]:
    style = {"color": _COLOURS[mark.hue], "linestyle": _DASHES[mark.pattern], "linewidth": 1.4}
    if mark.series.shape == "dots":
        style |= {"linestyle": "", "marker": _MARKERS[mark.pattern], "markersize": 2.5 if crowded else 5, "alpha": 0.8}
    elif mark.series.shape == "faint spans":
        style |= {"linewidth": 6, "alpha": 0.25, "solid_capstyle": "butt"}
    elif mark.series.shape == "line" and len(mark.series.x) <= 10:
        style |= {"marker": "o", "markersize": 3}
    return style


def _limits(axis: Axis) -> tuple[float, float]:
    margin = 0 if axis.named else _MARGIN
    return _value_at(axis, -margin), _value_at(axis, 1 + margin)


def _value_at(axis: Axis, share: float) -> float:
    return axis.start + share * (axis.end - axis.start)


def _name(text: str) -> str:
    return printable(text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…")
