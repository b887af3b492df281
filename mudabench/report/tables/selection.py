"""The tables that compare the selection rules, as they choose among evaluation points and among a grid's settings."""

from mudabench.analysis.measures.selection import Flattery, commonest_setting, flattery, gap, grid_cell
from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.grids import grids
from mudabench.analysis.ranking.rows import Cell, Row
from mudabench.core.names import RuleName
from mudabench.protocols.rules import LAST, ORACLE
from mudabench.report.document import Entry, Table
from mudabench.report.tables.wording import average_entry, caption, difference_entry, names, sample_entry, words

FLATTERY = "Oracle − last"


def selection_table(board: Board) -> Table | None:
    """Return the table of each row's average under each selection rule, or None if no row has an average."""
    by_row = flattery(board)
    if not by_row:
        return None
    rows = []
    for row, (points, by_last, by_oracle) in by_row.items():
        averages = [average_entry(row, board.tasks, rule) for rule in board.rules]
        ranks = Entry(text=f"{by_last} → {by_oracle}", value=by_last, only_sorts=True)
        rows.append([*names(row), *averages, difference_entry(points), ranks])
    return Table(
        kind="selection",
        title="Selection rules",
        caption=caption([board], "Average target accuracy (%) under each selection rule", "each"),
        header=["Protocol", "Method", *board.rules, FLATTERY, "Rank, last → oracle"],
        rows=rows,
        notes=[f"{FLATTERY}: the points that come from looking at target labels. {_ranking_change(by_row)}"],
    )


def _ranking_change(by_row: dict[Row, Flattery]) -> str:
    """Say how the ranking under the oracle differs from that at the last step."""
    moved = sum(each.rank_by_last != each.rank_by_oracle for each in by_row.values())
    if not moved:
        return "The oracle leaves the ranking as it is."
    before = " and ".join(row.with_protocol for row, each in by_row.items() if each.rank_by_last == 1)
    after = " and ".join(row.with_protocol for row, each in by_row.items() if each.rank_by_oracle == 1)
    first = f"{before} stays first" if before == after else f"first place goes from {before} to {after}"
    return f"The oracle changes the rank of {moved} of {len(by_row)} rows; {first}."


def grid_table(board: Board) -> Table | None:
    """Return the table of the setting that each rule picks in each grid, or None if there is no grid."""
    lines = []
    for grid in grids(board):
        for task in board.tasks:
            size = sum(task in row.runs for row in grid)
            if size < 2:
                continue
            method = Entry(text=grid[0].title, aside=f"{size} settings", names=grid[0])
            choices = [_choice(grid_cell(grid, task, rule), rule) for rule in board.rules]
            if board.labelled:
                by_oracle = grid_cell(grid, task, ORACLE).sample
                by_last = grid_cell(grid, task, LAST).sample
                choices.append(difference_entry(gap(by_oracle, by_last)))
            lines.append([words(grid[0].standard), method, words(task.label), *choices])
    if not lines:
        return None
    header = ["Protocol", "Method", "Task", *board.rules]
    if board.labelled:
        header.append(FLATTERY)
    what = "Target accuracy (%) when a rule also chooses the setting" if board.labelled else "Each rule's setting"
    return Table(
        kind="grid",
        short_title="Settings",
        title="Settings chosen by each rule",
        caption=caption([board], what, "each"),
        header=header,
        rows=lines,
        text_columns=3,
        notes=[
            "Within each seed that every setting has tried, a rule takes the setting and evaluation point that it "
            "scores highest. Shown is its commonest choice, and in how many seeds. The rule last has no score, so it "
            "keeps the defaults."
        ],
    )


def _choice(cell: Cell, rule: RuleName) -> Entry:
    """Return the entry for a rule's commonest choice in a grid, with its accuracy if the target has labels."""
    if not cell.runs:
        if cell.failed:
            return words("failed")
        return words("defaults not run" if rule == LAST else "no common seed")
    setting, seeds = commonest_setting(cell)
    choice = setting or "defaults"
    if seeds < len(cell.runs):
        choice += f" in {seeds}"
    return sample_entry(cell.sample, choice) if cell.sample else Entry(text=choice, aside=f"n={len(cell.runs)}")
