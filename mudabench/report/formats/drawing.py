"""The code that paints a figure's layout with matplotlib, without touching pyplot's global state."""

import io
import math
import warnings
from typing import Any, Literal

import matplotlib
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D

from mudabench.core.text import printable
from mudabench.report.document import Figure, Heatmap
from mudabench.report.formats.plot_layout import Axis, Layout, Mark, Plot, lay_out

# Okabe and Ito's colours, which colour-blind readers can tell apart, and three more.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222", "#8c564b", "#7b52ab", "#999")
_DASHES = ("-", "--", ":", "-.")
_MARKERS = ("o", "s", "^", "x")
_LONGEST_NAME = 60
_MOST_NAMED_SQUARES = 130  # along one side of a heatmap
_MARGIN = 0.03  # the share added at each end of an axis of numbers, so that a mark there is not cut off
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


def draw(figure: Figure | Heatmap, kind: Literal["png", "pdf"]) -> bytes:
    """Return the figure as the bytes of a PNG or PDF file."""
    file = io.BytesIO()
    # matplotlib would warn of glyphs that the font lacks. Those are drawn as boxes.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        canvas = _paint_heatmap(figure) if isinstance(figure, Heatmap) else _paint(lay_out(figure))
        canvas.savefig(file, format=kind, dpi=_DPI, metadata=_UNDATED[kind])
    return file.getvalue()


def _paint(layout: Layout) -> Any:
    """Return a matplotlib figure with the plots in a grid, and one legend under them."""
    handles = [Line2D([], [], **_style(mark)) for mark in layout.legend]
    names = [_shortened(mark.series.label) for mark in layout.legend]
    if layout.unlisted:
        handles.append(Line2D([], [], linestyle=""))
        names.append(f"and {layout.unlisted} more")

    columns = 2 if len(layout.plots) == 4 else min(3, len(layout.plots))
    rows = math.ceil(len(layout.plots) / columns)
    width = max(6.0, 3.2 * columns)  # in inches
    longest_name = max(map(len, names), default=0)
    legend_entry_width = 0.7 + 0.07 * longest_name
    legend_columns = max(1, min(len(names), int(width / legend_entry_width)))
    most_y_labels = max(len(plot.y.labels) for plot in layout.plots)
    height = rows * max(2.6, 1 + 0.17 * most_y_labels)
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
        if mark.series.shape in ("spans", "faint spans"):
            x = _separate_pairs(x)
            y = _separate_pairs(y)
        axes.plot(x, y, **_style(mark, crowded=panel.bare))
    axes.set(title=_shortened(panel.title), xlabel=_shortened(panel.x_label), ylabel=panel.y_label)
    for ruler, axis in ((axes.xaxis, plot.x), (axes.yaxis, plot.y)):
        ruler.set_ticks([_value_at(axis, tick) for tick in axis.ticks], list(map(_shortened, axis.labels)))
    axes.set(xlim=_limits(plot.x), ylim=_limits(plot.y)[::-1])
    if panel.zero_line:
        axes.axvline(0, color="#555", linewidth=0.8)
    if panel.bare:
        axes.set_axis_off()
    axes.grid(alpha=0.2)


def _paint_heatmap(heatmap: Heatmap) -> Canvas:
    """Return a matplotlib figure that grows with the matrix and with its names, so that the names stay legible."""
    count = len(heatmap.names)
    names = list(map(_shortened, heatmap.names)) if count <= _MOST_NAMED_SQUARES else []
    square = 0.4 if heatmap.texts else 0.125  # in inches
    side = max(2.2, square * count) if names else 8
    margin = 0.5 + 0.07 * max(map(len, names), default=4)
    canvas = Canvas((side + margin + 1, side + margin), layout="compressed")
    axes = canvas.add_subplot()
    colours = matplotlib.colormaps["Blues"].with_extremes(bad="#ddd")
    # The square root keeps rare mistakes visible beside a dark diagonal.
    scale = PowerNorm(0.5, vmin=0, vmax=heatmap.highest)
    image = axes.imshow(heatmap.values, cmap=colours, norm=scale, interpolation="none")
    canvas.colorbar(image, label=heatmap.unit, aspect=8 * side)
    axes.set(xlabel=heatmap.x_label, ylabel=heatmap.y_label)
    axes.spines[:].set_visible(True)
    if names:
        axes.set_xticks(range(count), names, rotation=90 if max(map(len, names)) > 2 or count > 16 else 0)
        axes.set_yticks(range(count), names)
    for row, texts in enumerate(heatmap.texts or []):
        for column, text in enumerate(texts):
            colour = "white" if heatmap.values[row][column] > 0.4 * heatmap.highest else "black"
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=8)
    return canvas


def _separate_pairs(ends: list[float]) -> list[float]:
    """Put NaN after each pair of values, so that matplotlib draws the pairs as separate lines."""
    separated = []
    for start in range(0, len(ends), 2):
        separated += [*ends[start : start + 2], math.nan]
    return separated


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
    """Return the value at a share of the way along the axis."""
    return axis.start + share * (axis.end - axis.start)


def _shortened(text: str) -> str:
    """Return the text in printable characters, cut short if it is too long."""
    return printable(text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…")
