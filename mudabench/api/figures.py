"""The Python call behind `figure`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Unpack

from mudabench.analysis.ranking.row_names import filter_lines_of_groups
from mudabench.api.scoring import load_scoring, report_inputs
from mudabench.core.errors import UsageError
from mudabench.core.names import MetricName, RuleName
from mudabench.core.outputs import Output, claim_output
from mudabench.core.text import printable, some_of
from mudabench.report.composition import compose
from mudabench.report.document import Document, Figure, Section
from mudabench.report.formats.splitting import short_figures
from mudabench.store.results import Filters, read_results

log = logging.getLogger(__name__)

_FORMAT_BY_SUFFIX: dict[str, Literal["pdf", "png"]] = {".pdf": "pdf", ".png": "png"}
_MOST_LISTED = 30


def write_figure(
    words: str | Sequence[str],
    output: str | Path,
    *,
    results_dir: str | Path = "results",
    published: bool = False,
    selection: RuleName = "last",
    metric: MetricName | None = None,
    plugins: Sequence[str | Path] = (),
    force: bool = False,
    **filters: Unpack[Filters],
) -> str:
    """Save one of the report's figures as PDF or PNG, and return its caption.

    words: enough words of the figure's title to tell it from the others. If they fit none or several, the error lists
        the titles.
    output, force: a file that ends in .pdf or .png, and whether to replace one that is not an unchanged figure.
        A figure of over twelve panels goes on in further files, as `gains-2.pdf` follows `gains.pdf`.
    results_dir, published, selection, metric, plugins, filters: as for `compare`.

    >>> mudabench.write_figure("gains", "gains.pdf", dataset="digits-mini", label_shift="none")
    """
    format = _FORMAT_BY_SUFFIX.get(Path(output).suffix.lower())
    if format is None:
        raise UsageError(f"A figure is saved as PDF or PNG, and {output} ends in neither .pdf nor .png.")
    load_scoring(plugins, metric)

    def claim(path: str | Path) -> Output:
        return claim_output(path, "figure", inputs=report_inputs(results_dir, plugins), force=force)

    first_file = claim(output)
    results = read_results(results_dir, published=published).only(**filters)
    document = compose(results.scored_by(metric), selection, every_rule=False, with_figures=True)
    figure = _one_figure(document, words if isinstance(words, str) else " ".join(words))
    parts = short_figures(figure)
    path = Path(output)
    further_paths = [path.with_stem(f"{path.stem}-{number}") for number in range(2, len(parts) + 1)]
    files = [first_file, *map(claim, further_paths)]

    from mudabench.report.formats.drawing import draw  # matplotlib is slow to import

    for file, part in zip(files, parts, strict=True):
        file.write(draw(part, format))
    if further_paths:
        further_names = printable(", ".join(map(str, further_paths)))
        log.warning("The figure has %d panels, so it goes on in %s.", len(figure.panels), further_names)
    return f"{printable(figure.caption)}\n"


def _one_figure(document: Document, words: str) -> Figure:
    """Return the figure with this title, or else the one whose title has all these words, in any case."""
    shown = [
        (figure, section)
        for section in document.sections
        for figure in section.figures
        if figure.rule in (None, document.selection)
    ]
    wanted = words.casefold().split()
    exact = [(figure, section) for figure, section in shown if figure.title.casefold().split() == wanted]
    matching = exact or [
        (figure, section) for figure, section in shown if all(word in figure.title.casefold() for word in wanted)
    ]
    if not matching:
        titles = list(dict.fromkeys(figure.title for figure, _ in shown))
        raise UsageError(f"No figure's title has {words!r}. These runs give:{_lines(titles or ['no figure'])}")
    if len(matching) > 1:
        raise _several(words, matching)
    return matching[0][0]


def _several(words: str, matching: Sequence[tuple[Figure, Section]]) -> UsageError:
    """Build the error for words that fit several figures. It asks for more words, or else for a filter."""
    titles = list(dict.fromkeys(figure.title for figure, _ in matching))
    if len(titles) > 1:
        return UsageError(f"Several figures' titles have {words!r}. Give more words of one:{_lines(titles)}")
    tables = filter_lines_of_groups([(section.title, section.boards) for _, section in matching])
    return UsageError(
        f"Several tables have this figure. Choose one with a filter:{_lines(tables)}\n"
        "To save them all, use `mudabench report --figures-dir`."
    )


def _lines(items: Sequence[str]) -> str:
    return "\n  " + some_of([printable(item) for item in items], _MOST_LISTED, separator="\n  ")
