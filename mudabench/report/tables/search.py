"""What a search is worth under each selection rule."""

from mudabench.names import Rule
from mudabench.report.boards import Board
from mudabench.report.document import Entry, Table
from mudabench.report.rows import Row
from mudabench.report.statistics import ROUNDING
from mudabench.report.tables.wording import (
    MISSING,
    advantage_notes,
    caption,
    difference_entry,
    names,
    sample_entry,
    words,
)


def search_table(board: Board) -> Table | None:
    rows = [row for row in board.rows if row.trials > 1]
    if not rows:
        return None
    label_free: list[Rule] = [rule for rule in board.rules if rule not in ("last", "oracle")]
    return Table(
        kind="search",
        title="What the search is worth",
        caption=caption([board], "Average target accuracy (%) of the defaults, and each rule's gain over them", "each"),
        header=["Standards", "Method", "Defaults", "oracle", *label_free],
        rows=[[*names(row), *_entries(board, row, label_free)] for row in rows],
        notes=[
            "Defaults is trial 0 at its last step. Within each seed, a rule picks a trial and a checkpoint. Beside its "
            "gain stand the share of the oracle's gain that it recovers, and the tasks on which it does worse than "
            "the defaults. Only the seeds that have both count.",
            *advantage_notes(rows),
        ],
    )


def _entries(board: Board, row: Row, label_free: list[Rule]) -> list[Entry]:
    tasks = [task for task in board.tasks if task in row.runs]
    seeds, defaults = row.common_seeds(tasks, "last"), row.average(tasks, "last")
    if defaults is None:
        return [words("incomplete"), *[words(MISSING)] * (1 + len(label_free))]

    def gains(rule: Rule) -> dict[str, float]:
        cells = {task.label: (row.cell(task, rule).accuracies, row.cell(task, "last").accuracies) for task in tasks}
        if not all(seed in ours for ours, _ in cells.values() for seed in seeds):
            return {}
        return {task: sum(ours[s] - last[s] for s in seeds) / len(seeds) for task, (ours, last) in cells.items()}

    def mean(by_task: dict[str, float]) -> float | None:
        return sum(by_task.values()) / len(by_task) if by_task else None

    possible = mean(gains("oracle"))

    def entry(rule: Rule) -> Entry:
        by_task = gains(rule)
        shown = difference_entry(gain := mean(by_task))
        if gain is not None:
            recovered = (
                [f"{gain / possible:z.0%} recovered".replace("-", "−")] if possible and possible > ROUNDING else []
            )
            worse = [task for task, each in by_task.items() if each < -ROUNDING]
            shown.aside = ", ".join([*recovered, *[f"worse on {'; '.join(worse)}"] * bool(worse)])
            shown.emphasis = "warning" if gain < -ROUNDING else None
        return shown

    partial = [f"on {'; '.join(task.label for task in tasks)}"] * (len(tasks) < len(board.tasks))
    return [sample_entry(defaults, *partial), difference_entry(possible), *map(entry, label_free)]
