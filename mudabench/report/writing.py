"""The Python call behind `report`."""

import gc
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from mudabench.errors import UsageError, unknown_name
from mudabench.files import atomic_path, writable_file
from mudabench.names import FORMATS, RULES, Format, Metric, Rule, Shift, Track
from mudabench.report.composition import compose
from mudabench.report.document import Document
from mudabench.report.formats.csv import to_csv
from mudabench.report.formats.html import to_html
from mudabench.report.formats.json import to_json
from mudabench.report.formats.latex import to_latex
from mudabench.report.formats.markdown import to_markdown
from mudabench.report.frame import sorted_frame
from mudabench.report.tables.wording import why_absent
from mudabench.store.results import Results, read_results

log = logging.getLogger(__name__)


def write_report(
    output: str | Path | None = None,
    *,
    format: Format = "html",
    results_dir: str | Path = "results",
    selection: Rule | None = None,
    figures: bool = True,
    figures_dir: str | Path | None = None,
    dataset: str | None = None,
    track: Track | None = None,
    backbone: str | None = None,
    shift: Shift | None = None,
    label_shift: str | None = None,
    metric: Metric = "accuracy",
) -> str:
    """Return the report as text, and write it to `output` if that is given.

    `selection` is `last` by default, except that CSV and JSON then hold every rule. HTML holds its figures; with
    `figures_dir` they are also saved there as PDF and PNG, and Markdown and LaTeX point to those files. `metric` is
    that of the tables; the CSV has a column for each.
    """
    if format not in FORMATS:
        raise unknown_name("format", format, FORMATS)
    if selection not in (None, *RULES):
        raise unknown_name("selection rule", str(selection), RULES)
    if figures_dir is not None and not figures:
        raise UsageError("--figures-dir saves figures and --no-figures draws none. Give one of them.")
    file = None if output is None else writable_file(output)
    drawing = figures_dir is not None or (figures and format == "html")
    log.info("Reading %s", results_dir)
    with _no_garbage_collection() if figures_dir is None else nullcontext():  # matplotlib leaves cycles to collect
        text = _render(
            read_results(results_dir).only(
                dataset=dataset, track=track, backbone=backbone, shift=shift, label_shift=label_shift
            ),
            format,
            selection,
            metric,
            drawing=drawing,
            figures_dir=figures_dir,
            beside=file.parent if file else Path(),
        )
    if file is not None:
        with atomic_path(file) as scratch:
            scratch.write_bytes(text.encode())
    return text


def _render(
    results: Results,
    format: Format,
    selection: Rule | None,
    metric: Metric,
    *,
    drawing: bool,
    figures_dir: str | Path | None,
    beside: Path,
) -> str:
    scored = results.scored_by(metric)

    def document(*, every_rule: bool) -> Document:
        composed = compose(
            scored, selection or "last", every_rule=every_rule, with_figures=drawing, by_condition=format == "html"
        )
        if figures_dir is not None:
            _save_figures(composed, Path(figures_dir), beside=beside)
        return composed

    if format == "html":
        return to_html(document(every_rule=True))
    if format in ("markdown", "latex"):
        return (to_markdown if format == "markdown" else to_latex)(document(every_rule=False))
    runs = sorted_frame(results.runs)
    if selection is not None:
        if selection != "last" and selection not in set(runs["selection"]):
            raise UsageError(why_absent(selection))
        runs = runs[(runs["selection"] == selection) | (runs["status"] != "done")]
    if format == "csv" and figures_dir is not None:
        document(every_rule=False)
    return to_csv(runs) if format == "csv" else to_json(document(every_rule=selection is None), runs)


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Records and tables all stay alive. With thousands of runs, rescanning them takes a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _save_figures(document: Document, folder: Path, *, beside: Path) -> None:
    from mudabench.report.formats.drawing import draw  # matplotlib is slow to import

    every_figure = [
        figure
        for section in document.sections
        for figure in section.figures
        if figure.rule in (None, "last" if document.selection in section.absent else document.selection)
    ]
    for number, figure in enumerate(every_figure, start=1):
        log.info("Saving figure %d of %d", number, len(every_figure))
        stem = f"{number:02}-{'-'.join(re.findall('[a-z0-9]+', figure.title.lower()))[:60]}"
        for kind in ("pdf", "png"):
            with atomic_path(folder / f"{stem}.{kind}") as scratch:
                scratch.write_bytes(draw(figure, kind))
        figure.saved_as = Path(os.path.relpath(folder / stem, beside)).as_posix()
