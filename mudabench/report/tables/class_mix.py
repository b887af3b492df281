"""Whether adaptation has pulled the predicted classes toward the sources' mix, which the target need not have."""

import contextlib
import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from mudabench.names import Rule
from mudabench.report.boards import Board
from mudabench.report.document import Entry, Table
from mudabench.report.rows import BASELINE, Row, Task
from mudabench.report.tables.unlabelled import Candidate, baseline_among, candidates, class_counts
from mudabench.report.tables.wording import MISSING, caption, signed, words
from mudabench.store.folder import RunFolder
from mudabench.store.runs import UNREADABLE, StoredRun

_FAR = 0.1  # of the target's images

# Any other built-in method aligns whole domains, if only by giving each its own batch-norm statistics.
_ASSUMPTIONS = {
    **dict.fromkeys((BASELINE, "nearest-neighbor", "graph-ridge"), "no"),
    **dict.fromkeys(("iwdan", "iwcdan"), "in part"),
}


def with_class_mix(tables: Sequence[Table | None], board: Board, rules: Sequence[Rule]) -> list[Table | None]:
    """Add its tables. A warning also goes under the label-free scores, which open the page and would mislead."""
    added = {rule: table for rule in rules if (table := class_mix_table(board, rule))}
    for table in tables:
        if table and table.kind == "unlabelled" and table.rule in added:
            table.notes[:0] = [note for note in added[table.rule].notes if note.startswith("Warning")]
    return [*tables, *added.values()]


def class_mix_table(board: Board, rule: Rule) -> Table | None:
    """Where labels give the accuracy, it is shown only to warn."""
    cells: dict[tuple[Row, str], dict[Task, Entry]] = {}
    for task in board.tasks:
        rivals = list(candidates(board, task, rule))
        for candidate in rivals:
            cells.setdefault((candidate.row, candidate.label), {})[task] = _pull(board, rivals, candidate, rule)
    warned = [
        f"{label} ({row.protocol}) on {' and '.join(tasks)}"
        for (row, label), own in cells.items()
        if (tasks := [task.label for task, entry in own.items() if entry.emphasis])
    ]
    if board.labelled and not warned:
        return None
    assuming = ", ".join(dict.fromkeys(row.title for row in board.rows if _assumption(row) in ("yes", "in part")))
    notes = [
        f"Warning: the predicted class mix has moved far from source-only's toward the sources' own, for "
        f"{'; '.join(warned)}. If the target's mix is not the sources', that costs accuracy, whatever the label-free "
        "scores say. It may also have mended a bias of source-only. `mudabench audit` can tell which." * bool(warned),
        f"These methods assume that the target has the sources' class mix: {assuming}." * bool(assuming),
        "A figure is how much closer to the sources' mix a row's predictions are than source-only's, in total "
        f"variation. It warns from {100 * _FAR:.0f} points, or from 100/√n on fewer than 100 images.",
    ]
    return Table(
        kind="class-mix",
        title="Pull toward the sources' class mix",
        caption=caption([board], "Points of the target's images, mean over seeds", rule),
        header=["Standards", "Method", "Assumes the sources' mix", *(task.label for task in board.tasks)],
        rows=[
            [*map(words, (row.standard, label, _assumption(row))), *(own.get(t, words("not run")) for t in board.tasks)]
            for (row, label), own in cells.items()
        ],
        text_columns=3,
        notes=list(filter(None, notes)),
        rule=rule,
    )


def _assumption(row: Row) -> str:
    return "not known" if row.method.source_digest else _ASSUMPTIONS.get(row.method.name, "yes")


def _pull(board: Board, rivals: list[Candidate], candidate: Candidate, rule: Rule) -> Entry:
    if candidate.row.method.name == BASELINE:
        return words("baseline")
    if not (ours := candidate.answers(rule)):
        return words(MISSING)
    if not (baseline := baseline_among(rivals, candidate)) or not (theirs := baseline.answers(rule)):
        return words("no source-only run")
    mix = _source_mix(candidate.runs[0])
    before, after = (
        fmean(np.abs(class_counts(board, seed) / len(seed) - mix).sum() / 2 for seed in seeds)
        for seeds in (theirs, ours)
    )
    pull = before - after
    far = pull >= max(_FAR, 1 / math.sqrt(len(ours[0])))  # a small target's mix moves by chance
    return Entry(text=signed(100 * pull), value=100 * pull, emphasis="warning" if far else None)


def _source_mix(run: StoredRun) -> NDArray[np.floating]:
    """Bundles and runs of release 1 do not record it, so there each source's classes count alike."""
    classes = run.record.description.classes
    with contextlib.suppress(*UNREADABLE):
        if isinstance(run.files, RunFolder) and (mix := run.files.source_mix()) is not None:
            return mix.reshape(len(classes))
    owned = np.array([np.isin(classes, source.classes) / len(source.classes) for source in run.record.spec.sources])
    return np.asarray(owned.mean(axis=0))
