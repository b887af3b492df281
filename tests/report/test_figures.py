"""The figures plot the numbers that the runs hold."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import ttest_ind

import mudabench
from making import CLASSES, cli, mentions, store_row, store_run
from mudabench.report.composition import compose
from mudabench.report.document import Figure, Panel, Series
from mudabench.report.formats import drawing
from mudabench.report.formats.plot_layout import lay_out
from mudabench.store.results import read_results


def panel(results, kind):
    [section] = compose(read_results(results), "last", every_rule=False, with_figures=True).sections
    return next(figure for figure in section.figures if figure.kind == kind).panels[0]


def points(panel):
    return {(series.shape, series.label): (series.x, series.y) for series in panel.series}


def test_the_forest_plot_has_welchs_interval(results):
    store_row(results, "source-only", [60, 62, 64], ["dslr"])
    store_row(results, "dan", [70, 71, 75], ["dslr"])
    found = points(panel(results, "forest"))
    assert found["dots", "gain"][0] == [10]
    expected = ttest_ind([70, 71, 75], [60, 62, 64], equal_var=False).confidence_interval()
    assert found["spans", "seeds"][0] == pytest.approx(list(expected))


def test_convergence_is_the_mean_over_seeds_for_the_row_and_each_head(results):
    store_row(results, "dan", [(50, 70), (54, 80)], heads=True)
    assert points(panel(results, "convergence")) == {("line", "dan"): ([50, 100], [52, 75])}
    assert points(panel(results, "heads"))["line", "webcam head"] == ([50, 100], [48, 71])


def test_sensitivity_orders_the_values_by_size(results):
    for weight, by_seed in {10: [50, 52, 54], 2: [70, 71, 72]}.items():
        store_row(results, "dan", by_seed, variant={"weight": weight})
    found = panel(results, "sensitivity")
    assert found.x_names == ["2", "10"]
    assert points(found) == {("line", "dan"): ([0, 1], [71, 52]), ("spans", "dan"): ([0, 0, 1, 1], [70, 72, 50, 54])}


def test_accuracy_by_class(results):
    predicted, labels = store_run(results).predictions()["last"][0], np.arange(100) % 3
    found = panel(results, "classes")
    assert found.y_names == list(CLASSES)
    assert found.series[0].x == pytest.approx([100 * np.mean(predicted[labels == c] == c) for c in range(3)])


def test_a_t_sne_legend_names_either_domains_or_classes(features, results):
    task = {"protocol": "source-combine", "dataset": features, "target": "c", "seed": 0, "steps": 2, "quiet": True}
    mudabench.run(method="source-only", save_embeddings=True, **task)
    stored = read_results(results)
    [section] = compose(stored, "last", every_rule=False, with_figures=True).sections
    legends = [lay_out(figure).legend for figure in section.figures if figure.kind == "t-sne"]
    assert [[mark.series.label for mark in legend] for legend in legends] == [
        ["a", "b", "c (target)"],
        list(stored.runs[0].record.description.classes),
    ]


def painted(*panels):
    return drawing._paint(lay_out(Figure(kind="losses", title="", caption="", panels=list(panels))))


@pytest.mark.parametrize("seed", range(5))
def test_a_saved_figure_shows_every_point_and_its_ticks_say_where_they_are(seed):
    random = np.random.default_rng(seed)
    x, y = random.normal(size=(2, 9)) * 10.0 ** random.integers(-3, 5, size=(2, 1))
    [axes] = painted(Panel(title="", series=[Series(shape="line", x=list(x), y=list(y), label="a")])).axes
    for axis, values in ((axes.xaxis, x), (axes.yaxis, y)):
        low, high = axis.get_view_interval()
        assert low < values.min() and values.max() < high
        written = [float(label.get_text().replace("−", "-").replace(",", "")) for label in axis.get_ticklabels()]
        assert written == pytest.approx(list(axis.get_ticklocs()), abs=1e-9 * (high - low))


def test_a_saved_figure_lists_names_from_the_top_and_counts_what_its_legend_leaves_out():
    series = [Series(shape="dots", x=[1.0], y=[0.0], label=f"_{number}") for number in range(43)]
    canvas = painted(Panel(title="", series=series, y_names=["top", "bottom"]), Panel(title="", series=series[5:6]))
    first, second = canvas.axes
    assert first.get_ylim() == (1.5, -0.5)
    assert [label.get_text() for label in first.get_yticklabels()] == ["top", "bottom"]
    assert second.lines[0].get_color() == first.lines[5].get_color() != first.lines[0].get_color()
    assert [text.get_text() for text in canvas.legends[0].get_texts()][-2:] == ["_39", "and 3 more"]


def test_one_figure_is_saved_by_words_of_its_title(results):
    for weight in (0.1, 1.0):
        store_row(results, "dan", [60, 62], targets=["webcam"], variant={"weight": weight})
    assert "Sensitivity to weight" in cli("figure", "nothing", "-o", "weight.pdf").stderr
    assert mentions(cli("figure", "sensitivity", "-o", "weight.svg").stderr, "pdf", "png")
    assert not list(Path().glob("weight.*"))
    saved = cli("figure", "WEIGHT", "sensitivity", "-o", "weight.pdf")
    assert Path("weight.pdf").read_bytes().startswith(b"%PDF")
    assert mentions(saved.stdout, "each value of weight", "2 seeds")

    for weight in (0.1, 1.0):
        store_row(results, "dan", [50], targets=["webcam"], variant={"weight": weight}, label_shift="tail")
    assert "--label-shift tail" in cli("figure", "sensitivity", "-o", "weight.pdf").stderr


def test_a_saved_figure_of_many_panels_goes_on_in_a_second_file(results, monkeypatch, caplog):
    sites = tuple(f"site{number}" for number in range(13))
    store_row(results, "dan", [(50, 70)], targets=sites, domains=sites)
    monkeypatch.setattr(drawing, "draw", lambda figure, _: b"%PDF" + b" panel" * len(figure.panels))
    cli("figure", "accuracy", "by", "class", "-o", "classes.pdf")
    panels = {file.name: file.read_text().count("panel") for file in Path().glob("*.pdf")}
    assert panels == {"classes.pdf": 12, "classes-2.pdf": 1}
    assert mentions(caplog.text, "13", "classes-2.pdf")
