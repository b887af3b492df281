"""Drawing a `Figure` with matplotlib, without touching pyplot's global state."""

import io
import math
import warnings
from typing import Any, Literal

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator

from mudabench.core.text import printable
from mudabench.report.document import Figure, Panel

# Okabe and Ito's colours, which colour-blind readers can tell apart, and three more.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222", "#8c564b", "#7b52ab", "#999")
_DASHES, _MARKERS = ("-", "--", ":", "-."), ("o", "s", "^", "x")
_MOST_IN_LEGEND, _LONGEST_NAME = 40, 60
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "text.usetex": False,
    "svg.hashsalt": "mudabench",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}
_UNDATED: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


def draw(figure: Figure, kind: Literal["svg", "png", "pdf"], dpi: int = 200) -> bytes:
    panels = figure.panels
    columns = 2 if len(panels) == 4 else min(3, len(panels))
    rows = math.ceil(len(panels) / columns)
    labels = list(dict.fromkeys(series.label for panel in panels for series in panel.series))
    legend = labels if len(labels) <= _MOST_IN_LEGEND else [series.label for series in panels[0].series]
    legend = legend[:_MOST_IN_LEGEND]
    width = max(6.0, 3.2 * columns)
    legend_columns = max(1, min(len(legend), int(width / (0.7 + 0.07 * max(len(_name(label)) for label in legend)))))
    height = rows * max(2.6, 1 + 0.17 * max(len(panel.y_names) for panel in panels))
    height += 0.2 * math.ceil(len(legend) / legend_columns)

    # Warnings would be of glyphs that the font lacks; those are drawn as boxes.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        canvas: Any = Canvas((width, height), layout="constrained")  # its stubs lack the "outside" legends
        handles: dict[str, Any] = {}
        for place, panel in enumerate(panels, start=1):
            handles |= _draw_panel(canvas.add_subplot(rows, columns, place), panel, labels, figure.kind == "forest")
        shown = [label for label in legend if label in handles]
        # The labels are set afterwards, since matplotlib 3.9 drops one that starts with an underscore.
        key = canvas.legend(
            [handles[label] for label in shown],
            ["x"] * len(shown),
            loc="outside lower center",
            ncols=legend_columns,
            frameon=False,
        )
        for text, label in zip(key.get_texts(), shown, strict=True):
            text.set_text(_name(label))
        file = io.BytesIO()
        canvas.savefig(file, format=kind, dpi=dpi, metadata=_UNDATED[kind])
    return file.getvalue()


def _name(text: str) -> str:
    return printable(text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…")


def _draw_panel(axes: Axes, panel: Panel, labels: list[str], one_colour: bool) -> dict[str, Any]:
    """Return what stands for each label in the legend. A label keeps its look in every panel."""
    handles: dict[str, Any] = {}
    for series in filter(lambda series: series.x, panel.series):
        turn, hue = divmod(0 if one_colour else labels.index(series.label), len(_COLOURS))
        style: dict[str, Any] = {"color": _COLOURS[hue], "linestyle": _DASHES[turn % 4], "linewidth": 1.4}
        x, y = series.x, series.y
        if series.shape == "dots":
            size = 2.5 if panel.bare else 5
            style |= {"linestyle": "", "marker": _MARKERS[turn % 4], "markersize": size, "alpha": 0.8}
        elif series.shape == "line":
            style |= {"marker": "o", "markersize": 3} if len(x) <= 10 else {}
        else:
            x, y = ([v for i in range(0, len(ends), 2) for v in (*ends[i : i + 2], math.nan)] for ends in (x, y))
            style |= {"linewidth": 6, "alpha": 0.25, "solid_capstyle": "butt"} if series.shape == "faint spans" else {}
        handles.setdefault(series.label, axes.plot(x, y, **style)[0])

    axes.set(title=_name(panel.title), xlabel=_name(panel.x_label), ylabel=panel.y_label)
    if panel.x_names:
        axes.set_xticks(range(len(panel.x_names)), map(_name, panel.x_names))
    elif panel.x_label in ("step", "round"):
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    if panel.y_names:
        axes.set_yticks(range(len(panel.y_names)), map(_name, panel.y_names))
        axes.set_ylim(len(panel.y_names) - 0.5, -0.5)
    if panel.zero_line:
        axes.axvline(0, color="#555", linewidth=0.8)
    if panel.bare:
        axes.set_axis_off()
    axes.grid(alpha=0.2)
    return handles
