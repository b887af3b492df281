"""The t-SNE figures of the final features, before adaptation (source-only) and after it."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from mudabench.analysis.measures.projection import project
from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.grids import headline_rows
from mudabench.analysis.ranking.rows import Row, Task
from mudabench.core.names import BASELINE
from mudabench.protocols.rules import LAST
from mudabench.report.document import Figure, Panel, Series
from mudabench.report.tables.wording import caption
from mudabench.store.stored_run import StoredRun

log = logging.getLogger(__name__)


def embeddings(board: Board) -> Iterator[Figure]:
    """Yield the t-SNE figures of each row that saved its features, beside source-only's if it saved them too."""
    for task in board.tasks:
        saved = {}
        for row in headline_rows(board):
            if run := _first_with_embeddings(row, task):
                saved[row] = run
        panels = {row: _panels(board, run) for row, run in saved.items()}
        baselines = [row for row in saved if row.method.name == BASELINE]
        adapted = [row for row in saved if row not in baselines]
        for row in adapted or baselines:
            # Prefer source-only under the row's own protocol.
            before = min(baselines, key=lambda other: other.protocol != row.protocol, default=row)
            what = f"t-SNE of a sample of the features on {task.label}, from seed {saved[row].record.seed}"
            if before is not row:
                what += f", before ({before.label}) and after ({row.label}) adaptation"
            elif row not in baselines:
                what += " (run source-only with --save-embeddings to see them before adaptation)"
            for view in panels[row]:  # a figure has one legend, so its colours can mean only one thing
                yield Figure(
                    kind="t-sne",
                    title=f"t-SNE by {view}: {row.label}, {row.protocol}, {task.label}",
                    caption=caption([board], f"{what}, coloured by {view}", LAST),
                    panels=[panels[shown][view] for shown in dict.fromkeys((before, row))],
                )


def _first_with_embeddings(row: Row, task: Task) -> StoredRun | None:
    return next((run for run in row.cell(task, LAST).runs.values() if run.embeddings), None)


def _panels(board: Board, run: StoredRun) -> dict[str, Panel]:
    """Project a run's features, and return one panel coloured by domain and one by class."""
    assert run.embeddings is not None
    spec = run.record.spec
    title = run.record.description.title
    log.info("t-SNE of %s on %s", title, spec.target)
    kept, points = project(run.embeddings)

    def panel(view: str, groups: NDArray[np.integer], names: Sequence[str]) -> Panel:
        series = []
        for group, name in enumerate(names):
            members = points[groups == group]
            if len(members):
                series.append(Series(shape="dots", label=name, x=members[:, 0].tolist(), y=members[:, 1].tolist()))
        return Panel(title=f"{title}, by {view}", series=series, bare=True)

    domains = [*(source.name for source in spec.sources), f"{spec.target} (target)"]
    classes = board.description.classes
    labels = run.embeddings.labels[kept]
    return {
        "domain": panel("domain", run.embeddings.domains[kept], domains),
        "class": panel("class", np.where(labels < 0, len(classes), labels), [*classes, "no label"]),
    }
