"""The table for a paper: the rows that its author names, in that order and under those labels."""

from collections import Counter
from dataclasses import replace

from mudabench.analysis.baselines import find_baseline, gains_over
from mudabench.analysis.boards import Board
from mudabench.analysis.contrasts import family_size
from mudabench.analysis.published import Printed
from mudabench.analysis.rows import Row
from mudabench.core.grouping import group_by
from mudabench.core.names import RuleName
from mudabench.core.text import counted
from mudabench.protocols.conditions import orders_sources
from mudabench.report.document import Entry, Table
from mudabench.report.tables.leaderboard import WELCH
from mudabench.report.tables.published import quotation_note
from mudabench.report.tables.wording import (
    MARKS,
    MISSING,
    NO_TEST,
    advantage_notes,
    budget,
    marked_entries,
    selection_note,
    words,
)


def chosen_table(whole: Board, chosen: dict[Row | Printed, str | None], rule: RuleName) -> Table:
    """`chosen` gives each row's label, or None for its usual one. The columns are the tasks that any of them ran."""
    rows = [row for row in chosen if isinstance(row, Row)]
    tasks = [task for task in whole.tasks if any(task in row.runs for row in rows)]
    board, labels = replace(whole, tasks=tasks, rows=rows), _labels(chosen)
    figures = marked_entries(board, rows, rule)

    baseline = find_baseline(whole.rows, tasks, rule)  # even if it is not named
    gains = gains_over(baseline, rows, tasks, rule)
    significant = [row for row, gain in gains.items() if gain.gain > 0 and gain.significant]
    for row in significant:
        figures[row][-1].mark = "†"

    columns = [*([task] for task in tasks), tasks]
    seeds = {row: [len(row.common_seeds(column, rule)) for column in columns] for row in rows}
    counts = {count for line in seeds.values() for count in line if count}
    for row in rows:
        failures = [*(row.cell(task, rule).failed for task in tasks), 0]
        for entry, count, failed in zip(figures[row], seeds[row], failures, strict=True):
            asides = [f"n={count}"] if len(counts) > 1 else []
            if failed:
                asides.append(f"{failed} failed")
            entry.aside = ", ".join(asides) if count else ""

    tests = family_size(gains.values())
    notes = [MARKS] if len(rows) > 1 else []
    if baseline and tests:
        outcome = "† Significant gain" if significant else "No significant gain"
        notes.append(f"{outcome} over {baseline.name} ({WELCH} over {counted(tests, 'row')}, at the 5% level).")
    else:
        notes.append(NO_TEST)
    notes += [
        *(
            f"{standard}: {'; '.join(labels[row] for row in members)}."
            for standard, members in group_by(rows, lambda row: row.standard).items()
        ),
        *advantage_notes(rows),
        budget([board]),
        *(f"Unequal budget: {row.own_budget}." for row in rows if row.own_budget),
        *(quotation_note(row, labels[row]) for row in chosen if isinstance(row, Printed)),
    ]
    over = "one seed" if counts <= {1} else f"mean ± SD over {min(counts) if len(counts) == 1 else 'n'} seeds"
    return Table(
        kind="chosen",
        title=board.title,
        caption=f"Target accuracy (%), {over}: {board.title}. {selection_note(board, rule)}",
        header=["Method", *(task.label for task in tasks), "Avg"],
        rows=[
            [words(labels[row]), *figures[row]] if isinstance(row, Row) else _quoted(row, labels[row], board)
            for row in chosen
        ],
        text_columns=1,
        notes=notes,
        rule=rule,
    )


def _labels(chosen: dict[Row | Printed, str | None]) -> dict[Row | Printed, str]:
    """Two rows that would read the same also say their protocol."""
    usual = Counter((type(row), row.label) for row, label in chosen.items() if label is None)
    return {
        row: label or (row.label if usual[type(row), row.label] == 1 else f"{row.label} ({row.protocol})")
        for row, label in chosen.items()
    }


def _quoted(row: Printed, label: str, board: Board) -> list[Entry]:
    values = row.figures([task.label for task in board.tasks], any_order=not orders_sources(board.conditions))
    return [
        Entry(text=label, aside="quoted"),
        *(words(MISSING) if v is None else Entry(text=f"{v:.1f}", value=v, emphasis="quoted") for v in values),
    ]
