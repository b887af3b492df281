"""Notes on what a table's rows are: those that never saw the target, and those of a method's earlier version."""

from collections.abc import Iterable, Iterator, Mapping

from mudabench.analysis.ranking.rows import Row
from mudabench.core.grouping import group_by


def row_fact_notes(rows: Iterable[Row]) -> list[str]:
    """Return the notes for a table that shows these rows by their usual labels. They may come from several boards."""
    return labelled_row_fact_notes({row: row.label for row in rows})


def labelled_row_fact_notes(labels: Mapping[Row, str]) -> list[str]:
    """Return the notes for a table that shows each row by the given label."""
    notes = []
    if unadapted := list(_never_saw_target(labels)):
        notes.append(f"Trained without ever seeing the target: {'; '.join(unadapted)}.")
    outdated = [f"{label}, now version {row.newer_version}" for row, label in labels.items() if row.newer_version]
    if outdated:
        notes.append(f"Run with an earlier version: {'; '.join(dict.fromkeys(outdated))}.")
    return notes


def _never_saw_target(labels: Mapping[Row, str]) -> Iterator[str]:
    """Name the rows of which that holds wherever they stand. A label that is not enough gets its protocol."""
    for label, namesakes in group_by(labels, labels.__getitem__).items():
        if all(row.never_saw_target for row in namesakes):
            yield label
            continue
        for protocol, alike in group_by(namesakes, lambda row: row.protocol).items():
            if all(row.never_saw_target for row in alike):
                yield f"{label} ({protocol})"
