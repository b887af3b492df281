"""Whether adaptation has pulled the predicted classes toward the sources' mix, which the target need not have."""

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.rows import Row, Task
from mudabench.analysis.unlabelled.answers import FAR_PULL, NoPull, Pull, baseline_among, candidates, pull_of
from mudabench.core.names import BASELINE, RuleName
from mudabench.report.document import Entry, Table
from mudabench.report.tables.wording import MISSING, caption, signed, words

# Any other built-in method aligns whole domains, if only by giving each its own batch-norm statistics.
_ASSUMPTIONS = {
    **dict.fromkeys((BASELINE, "logistic", "forest", "nearest-neighbor", "graph-ridge", "sframe"), "no"),
    **dict.fromkeys(("iwdan", "iwcdan", "committee"), "in part"),
}


def class_mix_table(board: Board, rule: RuleName) -> Table | None:
    """None where no run records its sources' mix. Where labels give the accuracy, it is shown only to warn."""
    if all(run.source_mix is None for run in board.runs):
        return None
    pulls: dict[tuple[Row, str], dict[Task, Pull | NoPull]] = {}
    baselines = []
    for task in board.tasks:
        rivals = list(candidates(board, task, rule))
        for candidate in rivals:
            pulls.setdefault((candidate.row, candidate.label), {})[task] = pull_of(board, rivals, candidate)
        if baseline := baseline_among(rivals):
            baselines.append(baseline.name)
    warnings = _warnings(pulls)
    if board.labelled and not warnings:
        return None

    notes = []
    if assuming := dict.fromkeys(row.title for row in board.rows if _assumption(row) in ("yes", "in part")):
        notes.append(f"These methods assume that the target has the sources' class mix: {', '.join(assuming)}.")
    notes.append(
        "A figure is how much closer to the sources' mix a row's predictions are than the baseline's, in total "
        f"variation. It warns from {FAR_PULL} points, or from 100/√n on fewer than 100 images."
    )
    if board.spec.is_open_set:
        notes.append("The samples that a row calls unknown are left out of its mix.")
    if baselines:
        notes.append(f"The baseline is {' or '.join(dict.fromkeys(baselines))}.")
    if any(row.protocol == "single-best" for row in board.rows):
        notes.append("A row that has one source is set against source-only on that source.")
    return Table(
        kind="class-mix",
        title="Pull toward the sources' class mix",
        caption=caption([board], "Points of the target's images, mean over seeds", rule),
        header=["Protocol", "Method", "Assumes the sources' mix", *(task.label for task in board.tasks)],
        rows=[
            [*map(words, (row.standard, label, _assumption(row))), *(_entry(by_task.get(t)) for t in board.tasks)]
            for (row, label), by_task in pulls.items()
        ],
        text_columns=3,
        warnings=warnings,
        notes=notes,
        rule=rule,
    )


def _warnings(pulls: dict[tuple[Row, str], dict[Task, Pull | NoPull]]) -> list[str]:
    warned = []
    for (row, label), by_task in pulls.items():
        if tasks := [task.label for task, pull in by_task.items() if isinstance(pull, Pull) and pull.far]:
            warned.append(f"{label} ({row.protocol}) on {' and '.join(tasks)}")
    if not warned:
        return []
    return [
        f"Warning: the predicted class mix has moved far from source-only's toward the sources' own, for "
        f"{'; '.join(warned)}. If the target's mix is not the sources', that costs accuracy, whatever the label-free "
        "scores say. It may also have mended a bias of source-only. `mudabench audit` can tell which."
    ]


def _assumption(row: Row) -> str:
    return "not known" if row.method.source_digest else _ASSUMPTIONS.get(row.method.name, "yes")


def _entry(pull: Pull | NoPull | None) -> Entry:
    if isinstance(pull, Pull):
        return Entry(text=signed(pull.points), value=pull.points, emphasis="warning" if pull.far else None)
    return words(MISSING if pull == "unknown" else pull or "not run")
