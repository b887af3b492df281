"""The Python calls behind `report`."""

import functools
import gc
import itertools
import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Unpack

import pandas as pd

from mudabench.analysis.ranking.frame import sorted_frame
from mudabench.api.scoring import load_scoring, report_inputs
from mudabench.catalog.leaderboards import read_leaderboard
from mudabench.core.errors import UsageError
from mudabench.core.names import FORMATS, Format, MetricName, RuleName
from mudabench.core.output_formats import output_format
from mudabench.core.outputs import Output, claim_output, write_together
from mudabench.planning.leaderboard_runs import LeaderboardRuns
from mudabench.protocols.rules import LAST
from mudabench.report.arrangement import Arrangement
from mudabench.report.composition import compose
from mudabench.report.document import Document
from mudabench.report.formats.csv import to_csv
from mudabench.report.formats.html import to_html
from mudabench.report.formats.json import to_json
from mudabench.report.formats.latex import to_latex
from mudabench.report.formats.markdown import to_markdown
from mudabench.report.formats.splitting import short_figures
from mudabench.store.results import Filters, Results, read_results

log = logging.getLogger("mudabench.report")


def load_results(
    results_dir: str | Path = "results", *, published: bool = False, **filters: Unpack[Filters]
) -> pd.DataFrame:
    """Return a row for each run and selection rule, as `report --format csv` gives them.

    results_dir: a results folder, with any bundles in it, or one bundle.
    published: add the leaderboard's runs, which come with the package.
    filters: `dataset`, `track`, `backbone`, `steps`, `recipe` (such as "lr=0.1") or a condition of `run`, to keep only
        the runs that match.

    >>> mudabench.load_results(dataset="digits-mini").query("selection == 'last'")
    """
    return sorted_frame(read_results(results_dir, published=published).only(**filters).with_newest_rules().runs)


def write_report(
    output: str | Path | None = None,
    *,
    format: Format | None = None,
    results_dir: str | Path = "results",
    published: bool = False,
    leaderboard: str | Path | None = None,
    selection: RuleName | None = None,
    figures: bool = True,
    figures_dir: str | Path | None = None,
    metric: MetricName | None = None,
    plugins: Sequence[str | Path] = (),
    force: bool = False,
    **filters: Unpack[Filters],
) -> str:
    """Return the report as text.

    output, force: a file to write it to, and whether to replace files that are not an unchanged report or figure.
    format: "html", "markdown", "latex", "csv" or "json". By default it follows the output's suffix, or else is HTML.
    results_dir, published, filters: as for `load_results`.
    leaderboard: a TOML file that gives the report its title, and chooses, names and orders its tables.
    selection: the rule, by default "last", except that CSV and JSON then hold every rule.
    figures, figures_dir: whether HTML holds figures; a folder to save them in, to which Markdown and LaTeX point.
    metric, plugins: as for `compare`. The CSV has a column for every metric.

    >>> mudabench.write_report("reports/index.html", dataset="digits-mini")
    """
    format = output_format(format, output, FORMATS)
    if figures_dir is not None and not figures:
        raise UsageError("--figures-dir saves figures and --no-figures draws none. Give one of them.")
    if figures_dir is not None and Path(figures_dir).is_file():
        raise UsageError(f"{figures_dir} is a file. Give --figures-dir a folder.")
    load_scoring(plugins, metric)
    chooser = None if leaderboard is None else LeaderboardRuns(read_leaderboard(leaderboard))

    def inputs() -> Iterator[Path]:
        return itertools.chain(chooser.files if chooser else [], report_inputs(results_dir, plugins))

    file = None if output is None else claim_output(output, "report", inputs=inputs(), force=force)
    contents: dict[Output, bytes] = {}
    draw_figures = None
    if figures_dir is not None:
        draw_figures = functools.partial(
            _draw_figures,
            contents=contents,
            folder=Path(figures_dir),
            beside=file.path.parent if file and not file.is_stream else Path(),
            claim=lambda path: claim_output(path, "figure", inputs=inputs(), force=force),
        )
    drawing = figures_dir is not None or (figures and format == "html")
    log.info("Reading %s", results_dir)
    # Saving figures needs the collector, since matplotlib leaves reference cycles behind.
    with _no_garbage_collection() if figures_dir is None else nullcontext():
        results = read_results(results_dir, published=published)
        arrangement = None
        if chooser:
            results, arrangement = chooser.select(results)
        text = _render(
            results.only(**filters),
            format,
            selection,
            metric,
            arrangement=arrangement,
            drawing=drawing,
            draw_figures=draw_figures,
        )
    if file is not None:
        contents[file] = text.encode()
    write_together(contents)
    return text


def _render(
    results: Results,
    format: Format,
    selection: RuleName | None,
    metric: MetricName | None,
    *,
    arrangement: Arrangement | None,
    drawing: bool,
    draw_figures: Callable[[Document], None] | None,
) -> str:
    """Return the report in one format. `draw_figures`, if given, is called once with the document."""
    scored = results.scored_by(metric)

    def document(*, every_rule: bool) -> Document:
        composed = compose(
            scored,
            selection or LAST,
            every_rule=every_rule,
            with_figures=drawing,
            by_condition=format == "html",
            arrangement=arrangement,
        )
        if draw_figures is not None:
            draw_figures(composed)
        return composed

    if format == "html":
        return to_html(document(every_rule=True))
    if format == "markdown":
        return to_markdown(document(every_rule=False))
    if format == "latex":
        return to_latex(document(every_rule=False))

    runs = sorted_frame(results.with_newest_rules().runs)
    if arrangement:
        runs = arrangement.with_names(runs, results.runs)
    if selection is not None:
        if selection != LAST and selection not in set(runs["selection"]):
            document(every_rule=False)  # This raises the error that says how to make the runs.
        runs = runs[(runs["selection"] == selection) | (runs["status"] != "done")]
    if format == "json":
        return to_json(document(every_rule=selection is None), runs)
    if draw_figures is not None:
        document(every_rule=False)  # A CSV needs the document only for its figures.
    return to_csv(runs)


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Pause the garbage collector.

    Records and tables all stay alive, and with thousands of runs, scanning them again takes a third of the time.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _draw_figures(
    document: Document, *, contents: dict[Output, bytes], folder: Path, beside: Path, claim: Callable[[Path], Output]
) -> None:
    """Add each figure's files to `contents`, and tell the figure where it will be saved."""
    from mudabench.report.formats.drawing import draw  # matplotlib is slow to import

    every_figure = []
    for section in document.sections:
        section.figures = [part for figure in section.figures for part in short_figures(figure)]
        rule = LAST if document.selection in section.absent else document.selection
        every_figure += [figure for figure in section.figures if figure.rule in (None, rule)]
    stems = [_file_stem(number, figure.title) for number, figure in enumerate(every_figure, start=1)]
    # Every file is claimed before the first is drawn, so that a refusal comes before the slow work.
    files = {(stem, kind): claim(folder / f"{stem}.{kind}") for stem in stems for kind in ("pdf", "png")}
    for number, (figure, stem) in enumerate(zip(every_figure, stems, strict=True), start=1):
        log.info("Saving figure %d of %d", number, len(every_figure))
        for kind in ("pdf", "png"):
            contents[files[stem, kind]] = draw(figure, kind)
        figure.saved_as = Path(os.path.relpath(folder / stem, beside)).as_posix()


def _file_stem(number: int, title: str) -> str:
    words = re.findall("[a-z0-9]+", title.lower())
    return f"{number:02}-{'-'.join(words)[:60]}"
