"""The table of what a search gains under each selection rule."""

from mudabench.analysis.measures.search import search_worth, share_recovered, tasks_made_worse
from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.rows import Row
from mudabench.analysis.significance.contrasts import Contrast
from mudabench.core.names import RuleName
from mudabench.protocols.rules import LAST, ORACLE, scoring
from mudabench.report.document import Entry, Table
from mudabench.report.tables.wording import MISSING, caption, difference_entry, names, sample_entry, words


def search_table(board: Board) -> Table | None:
    """Return the table of the searched rows' gains over their defaults, or None if no row had a search."""
    rows = [row for row in board.rows if row.trials > 1]
    if not rows:
        return None
    rules = [ORACLE, *scoring(board.rules)]
    return Table(
        kind="search",
        short_title="Search",
        title="What the search is worth",
        caption=caption([board], "Average target accuracy (%) of the defaults, and the gain from searching", "each"),
        header=["Protocol", "Method", "Defaults", *rules],
        rows=[[*names(row), *_entries(board, row, rules)] for row in rows],
        notes=[
            "Defaults is trial 0 at its last step. Within each seed, a rule picks a trial and an evaluation point. "
            "Its gain is over trial 0 at the point that the same rule picks, whose figure follows “from”. Then come "
            "the share of the oracle's gain that it recovers, and the tasks on which the search does harm. Only the "
            "seeds that have both count. Bold: a loss."
        ],
    )


def _entries(board: Board, row: Row, rules: list[RuleName]) -> list[Entry]:
    """Return a searched row's entries: the accuracy of its defaults, and then the search's gain under each rule."""
    tasks = list(row.runs)
    average = row.average(tasks, LAST)
    if average is None:
        return [words("incomplete"), *(words(MISSING) for _ in rules)]
    defaults = sample_entry(average)
    if len(tasks) < len(board.tasks):
        defaults.aside += f", on {'; '.join(task.label for task in tasks)}"
    worth = {rule: search_worth(row, rule) for rule in rules}
    return [defaults, *(_worth_entry(worth[rule], worth[ORACLE]) for rule in rules)]


def _worth_entry(worth: Contrast | None, with_labels: Contrast | None) -> Entry:
    """Return the entry for the search's gain under one rule. `with_labels` is its gain under the oracle."""
    unsearched = worth.against.average(worth.tasks, worth.rule) if worth else None
    if worth is None or unsearched is None:
        return words(MISSING)
    asides = [f"from {unsearched.mean:.1f}"]
    share = share_recovered(worth, with_labels)
    if worth is not with_labels and share is not None:
        asides.append(f"{share:z.0%} recovered".replace("-", "−"))
    if worse := tasks_made_worse(worth):
        asides.append(f"worse on {'; '.join(task.label for task in worse)}")
    entry = difference_entry(worth.gain)
    entry.aside = ", ".join(asides)
    if round(worth.gain, 1) < 0:
        entry.emphasis = "warning"
    return entry
