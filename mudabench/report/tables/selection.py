"""What each selection rule gives, over checkpoints and over a grid, and how much the oracle flatters."""

from collections import Counter
from collections.abc import Sequence

from mudabench.analysis.boards import Board
from mudabench.analysis.grids import choose_settings, grids
from mudabench.analysis.rows import Row, Task, make_cell
from mudabench.analysis.statistics import ranks
from mudabench.core.names import Rule, settings_text
from mudabench.report.document import Entry, Table
from mudabench.report.tables.wording import (
    MISSING,
    average_entry,
    caption,
    difference_entry,
    names,
    sample_entry,
    words,
)

FLATTERY = "Oracle − last"


def selection_table(board: Board) -> Table | None:
    averages = {
        row: (last.mean, oracle.mean)
        for row in board.rows
        if (last := row.average(board.tasks, "last")) and (oracle := row.average(board.tasks, "oracle"))
    }
    if not averages:
        return None
    by_last, by_oracle = (_ranks({row: means[i] for row, means in averages.items()}) for i in range(2))
    return Table(
        kind="selection",
        title="Selection rules",
        caption=caption([board], "Average target accuracy (%) under each selection rule", "each"),
        header=["Standards", "Method", *board.rules, FLATTERY, "Rank, last → oracle"],
        rows=[
            [
                *names(row),
                *(average_entry(row, board.tasks, rule) for rule in board.rules),
                difference_entry(oracle - last),
                Entry(text=f"{by_last[row]} → {by_oracle[row]}", value=by_last[row]),
            ]
            for row, (last, oracle) in averages.items()
        ],
        notes=[
            f"{FLATTERY}: the points that come from looking at target labels. {_ranking_change(by_last, by_oracle)}",
        ],
    )


def _ranks(means: dict[Row, float]) -> dict[Row, int]:
    """Equal means share the first of their places."""
    return {row: first for row, (first, _) in zip(means, ranks(list(means.values())), strict=True)}


def _ranking_change(by_last: dict[Row, int], by_oracle: dict[Row, int]) -> str:
    moved = sum(by_last[row] != by_oracle[row] for row in by_last)
    if not moved:
        return "The oracle leaves the ranking as it is."
    before, after = (
        " and ".join(f"{row.label} ({row.protocol})" for row, rank in places.items() if rank == 1)
        for places in (by_last, by_oracle)
    )
    first = f"{before} stays first" if before == after else f"first place goes from {before} to {after}"
    return f"The oracle changes the rank of {moved} of {len(by_last)} rows; {first}."


def grid_table(board: Board) -> Table | None:
    lines = []
    for grid in grids(board):
        for task in board.tasks:
            size = sum(task in row.runs for row in grid)
            if size < 2:
                continue
            entries = {rule: _choice(grid, task, rule) for rule in board.rules}
            method = Entry(text=grid[0].title, aside=f"{size} settings", names=grid[0])
            line = [words(grid[0].standard), method, words(task.label), *entries.values()]
            if board.labelled:
                last, oracle = entries["last"].value, entries.get("oracle", words(MISSING)).value
                line.append(difference_entry(None if last is None or oracle is None else oracle - last))
            lines.append(line)
    if not lines:
        return None
    what = "Target accuracy (%) when a rule also chooses the setting" if board.labelled else "Each rule's setting"
    return Table(
        kind="grid",
        title="Settings chosen by each rule",
        caption=caption([board], what, "each"),
        header=["Standards", "Method", "Task", *board.rules, *([FLATTERY] if board.labelled else [])],
        rows=lines,
        text_columns=3,
        notes=[
            "Within each seed that every setting has tried, a rule takes the setting and checkpoint that it scores "
            "highest. Shown is its commonest choice, and in how many seeds. The rule last has no score, so it keeps "
            "the defaults.",
        ],
    )


def _choice(grid: Sequence[Row], task: Task, rule: Rule) -> Entry:
    chosen = choose_settings(grid, task, rule)
    cell = make_cell(chosen, rule)
    runs = list(cell.runs.values()) if cell.sample else [run for run in chosen if run.done]
    if not runs:
        return words("failed" if chosen else "defaults not run" if rule == "last" else "no common seed")
    [(setting, times)] = Counter(settings_text(run.record.description.variant) for run in runs).most_common(1)
    choice = (setting or "defaults") + (f" in {times}" if times < len(runs) else "")
    return sample_entry(cell.sample, choice) if cell.sample else Entry(text=choice, aside=f"n={len(runs)}")
