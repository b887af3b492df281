"""The Python call behind `figure`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Unpack

from mudabench.analysis.ranking.row_names import filter_lines
from mudabench.api.scoring import load_scoring
from mudabench.core.errors import UsageError
from mudabench.core.names import MetricName, RuleName
from mudabench.core.outputs import claim_output
from mudabench.core.text import printable, some_of
from mudabench.report.composition import compose
from mudabench.report.document import Document, Figure, Section
from mudabench.store.results import Filters, files_read, read_results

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
    results_dir, published, selection, metric, plugins, filters: as for `compare`.

    >>> mudabench.write_figure("gains", "gains.pdf", dataset="digits-mini", label_shift="none")
    """
    format = _FORMAT_BY_SUFFIX.get(Path(output).suffix.lower())
    if format is None:
        raise UsageError(f"A figure is saved as PDF or PNG, and {output} ends in neither .pdf nor .png.")
    load_scoring(plugins, metric)
    file = claim_output(output, "figure", inputs=files_read(results_dir), force=force)
    results = read_results(results_dir, published=published).only(**filters)
    document = compose(results.scored_by(metric), selection, every_rule=False, with_figures=True)
    figure = _one_figure(document, words if isinstance(words, str) else " ".join(words))

    from mudabench.report.formats.drawing import draw  # matplotlib is slow to import

    file.write(draw(figure, format))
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
    boards = [section.board for _, section in matching if section.board]
    tables = filter_lines(boards) if len(boards) == len(matching) else [section.title for _, section in matching]
    return UsageError(f"Several tables have this figure. Choose one with a filter:{_lines(tables)}")


def _lines(items: Sequence[str]) -> str:
    return "\n  " + some_of([printable(item) for item in items], _MOST_LISTED, separator="\n  ")
