"""The Python call behind `compare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import pandas as pd

from mudabench.analysis.ranking.boards import Board, build_boards
from mudabench.analysis.ranking.row_names import boards_with, one_row, split_rows
from mudabench.analysis.ranking.rows import Row
from mudabench.analysis.significance.contrasts import Contrast, contrast, correct_together
from mudabench.analysis.verifying.verification import refuse_misstated
from mudabench.api.scoring import load_scoring
from mudabench.core.errors import MudabenchError, UsageError
from mudabench.core.names import MetricName, RuleName
from mudabench.core.text import printable
from mudabench.report.comparison import comparison_frame
from mudabench.report.tables.unrecorded import require_recorded, unrecorded_lines
from mudabench.store.results import Filters, read_results


def compare(
    row: str,
    *,
    against: str | Sequence[str],
    results_dir: str | Path = "results",
    published: bool = False,
    selection: RuleName = "last",
    metric: MetricName | None = None,
    plugins: Sequence[str | Path] = (),
    **filters: Unpack[Filters],
) -> pd.DataFrame:
    """Test one row of a table against others, and return a line for each, with its `gain` in points and its `verdict`.

    Where a published row has fewer seeds, `seeds_note` says so, and `seeds_command` trains the missing ones.

    row, against: rows, each as [PROTOCOL/]METHOD[:VARIANT]. Holm's correction covers all those in `against`.
    results_dir, published, filters: as for `load_results`.
    selection: the rule that picks each run's evaluation point.
    metric: such as "class-mean" or "macro-f1". By default accuracy, unless a benchmark or condition has its own.
    plugins: files, folders or modules with a metric or a rule of one's own.

    >>> mudabench.compare("mfsan", against="source-combine/dan", dataset="digits-mini", label_shift="none")
    """
    names = [row, *(split_rows(against) if isinstance(against, str) else against)]
    if len(names) < 2:
        raise UsageError("Name at least one row with --against.")
    load_scoring(plugins, metric)
    results = read_results(results_dir, published=published).only(**filters)

    tests = []
    for board in boards_with(names, build_boards(results.scored_by(metric).runs, newest_and=None)):
        ours, *others = (one_row(name, board) for name in names)
        require_recorded([board], [ours, *others], selection, results_dir)
        lacking = unrecorded_lines([ours, *others], selection, results_dir)
        if lacking:  # A test of only the runs that recorded the rule would mislead.
            raise UsageError("\n".join(map(printable, lacking)))
        refuse_misstated([ours, *others])
        family = [_contrast(ours, other, board, selection) for other in dict.fromkeys(others)]
        correct_together(family)
        tests += [(test, board) for test in family]
    return comparison_frame(tests, results_dir)


def _contrast(ours: Row, other: Row, board: Board, rule: RuleName) -> Contrast:
    """Test one row against another, or raise an error that says why they cannot be compared."""
    if ours is other:
        raise UsageError(f"{ours.name} cannot be compared with itself. Take it out of --against.")
    if test := contrast(ours, other, board.tasks, rule):
        return test
    raise MudabenchError(f"{ours.name} and {other.name} have not finished any task in common. Run the missing ones.")
