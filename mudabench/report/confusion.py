"""A confusion matrix as a table for a paper, as a DataFrame, and as a picture."""

import math

import pandas as pd

from mudabench.analysis.measures.confusion import Confusion
from mudabench.analysis.ranking.data_notes import data_notes
from mudabench.core.text import counted
from mudabench.protocols.rules import rule_named
from mudabench.report.document import Entry, Heatmap, Table
from mudabench.report.tables.task_notes import rest_notes
from mudabench.report.tables.wording import MISSING, advantage_notes, seeds_text, words

_MOST_NAMED_COLUMNS = 10  # More columns are numbered and have no decimals, so that they fit on a page.
_MOST_HEADING_CHARACTERS = 80
_MOST_CLASSES_WITH_FIGURES = 16  # A picture of more classes has no room for a figure in each square.


def confusion_frame(confusion: Confusion, *, counts: bool) -> pd.DataFrame:
    """Return the matrix unrounded, with the true classes as its index and the predicted ones as its columns."""
    return pd.DataFrame(
        confusion.counts if counts else confusion.percentages,
        index=pd.Index(confusion.classes, name="true", dtype=object),
        columns=pd.Index(confusion.classes, name="predicted", dtype=object),
    )


def confusion_table(confusion: Confusion, label: str, *, counts: bool) -> Table:
    """Return the matrix as a table, whose last column gives each class's size."""
    classes = confusion.classes
    is_numbered = len(classes) > _MOST_NAMED_COLUMNS or sum(map(len, classes)) > _MOST_HEADING_CHARACTERS
    headings = [str(number) for number in range(1, len(classes) + 1)] if is_numbered else classes
    texts = _texts(confusion, counts=counts)
    rows = []
    for true, (name, size) in enumerate(zip(classes, confusion.class_sizes, strict=True)):
        entries = [Entry(text=text) for text in texts[true]]
        if size:
            entries[true].emphasis = "best"
        rows.append([words(f"({headings[true]}) {name}" if is_numbered else name), *entries, words(f"{size:,}")])
    notes = ["Bold: the right class. An empty cell means that no sample was predicted so."]
    if not counts:
        notes.append("A zero may be a small share, rounded.")
    if is_numbered:
        notes.append("The columns are numbered as the rows are.")
    return Table(
        kind="confusion",
        title="Confusion matrix",
        caption=_caption(confusion, label, counts=counts),
        header=["True class", *headings, "Samples"],
        rows=rows,
        text_columns=1,
        warnings=data_notes(confusion.cell.runs.values()),
        notes=notes,
        rule=confusion.rule,
    )


def confusion_heatmap(confusion: Confusion, label: str, *, counts: bool) -> Heatmap:
    """Return the matrix as a picture."""
    has_room = len(confusion.classes) <= _MOST_CLASSES_WITH_FIGURES
    return Heatmap(
        caption=" ".join([_caption(confusion, label, counts=counts), *data_notes(confusion.cell.runs.values())]),
        x_label="Predicted class",
        y_label="True class",
        names=confusion.classes,
        values=confusion_frame(confusion, counts=counts).to_numpy().tolist(),
        texts=_texts(confusion, counts=counts) if has_room else None,
        unit="predictions" if counts else "% of the true class",
        highest=int(confusion.counts.max()) if counts else 100,
    )


def _texts(confusion: Confusion, *, counts: bool) -> list[list[str]]:
    """Return what each cell shows. A mistake that was never made is left empty, so that the others stand out."""
    decimals = 0 if counts or len(confusion.classes) > _MOST_NAMED_COLUMNS else 1
    percentages = confusion.percentages

    def text(true: int, predicted: int) -> str:
        count = confusion.counts[true, predicted]
        percentage = percentages[true, predicted]
        if math.isnan(percentage):
            return MISSING if true == predicted else ""
        if count == 0 and true != predicted:
            return ""
        return f"{count if counts else percentage:.{decimals}f}"

    labels = range(len(confusion.classes))
    return [[text(true, predicted) for predicted in labels] for true in labels]


def _caption(confusion: Confusion, label: str, *, counts: bool) -> str:
    cell = confusion.cell
    seeds = f"{counted(len(cell.runs), 'seed')} ({seeds_text(sorted(cell.runs))})"
    figures = f"Counts, summed over {seeds}" if counts else f"Percent of each true class, over {seeds}"
    sentences = [
        f"Confusion matrix of {label} on {confusion.task.label}: {confusion.board.title}.",
        "Each row is a true class, and each column a predicted one.",
        f"{figures}.",
        f"Selection: {confusion.rule} ({rule_named(confusion.rule).meaning}).",
    ]
    if confusion.board.spec.is_open_set:
        sentences.append("The classes that no source has count as one, unknown.")
    if cell.source:
        sentences.append(f"The source is {cell.source}.")
    if cell.failed:
        sentences.append(f"This leaves out {counted(cell.failed, 'failed run')}.")
    return " ".join([*sentences, *rest_notes([confusion.task], confusion.board), *advantage_notes([confusion.row])])
