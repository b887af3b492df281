"""The figures that the MFSAN and DCTN papers print, and the look-up of those to quote beside our results."""

import csv
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from mudabench.analysis.ranking.boards import Board
from mudabench.core.errors import UsageError, unknown_name
from mudabench.core.grouping import group_by
from mudabench.core.names import METHOD_ALIASES
from mudabench.protocols.conditions import CATEGORY_SHIFT
from mudabench.protocols.metrics import ACCURACY

QUOTED_PREFIX = "quoted/"

_SUMMARIES = ("avg", "degraded", "gain")
_ROUNDING = 0.1  # rounding to one decimal can put a printed mean this far from the mean of the printed cells


@dataclass(frozen=True, eq=False)
class Printed:
    """One row of a paper's table."""

    cells: dict[str, float]  # by task, such as "A,W→D", or by "avg", "degraded" or "gain"
    paper: str
    table: str
    dataset: str
    backbone: str
    shift: str
    protocol: str
    method: str

    @property
    def name(self) -> str:
        """Return the name by which the command `table` selects this row."""
        return f"{QUOTED_PREFIX}{self.protocol}/{re.sub('[ _]', '-', self.method.lower())}@{self.paper.lower()}"

    @property
    def label(self) -> str:
        return self.method

    def figures(self, tasks: Sequence[str], *, any_order: bool) -> list[float | None]:
        """Return the figure for each task, followed by their mean. The mean is None if any figure is missing.

        With `any_order`, the order of the sources is ignored, so "A,W→D" matches "W,A→D".
        """

        def key(label: str) -> tuple[list[str], str]:
            sources, _, target = label.partition("→")
            return sorted(sources.split(",")) if any_order else [sources], target

        def value_on(task: str) -> float | None:
            return next((value for label, value in self.tasks.items() if key(label) == key(task)), None)

        values = [value_on(task) for task in tasks]
        known = [value for value in values if value is not None]
        return [*values, fmean(known) if len(known) == len(values) else None]

    @property
    def average(self) -> float:
        return fmean(self.tasks.values())

    @property
    def tasks(self) -> dict[str, float]:
        return {task: value for task, value in self.cells.items() if task not in _SUMMARIES}

    @property
    def average_is_off(self) -> bool:
        """Return whether the printed average differs from the mean of the row by more than rounding."""
        return "avg" in self.cells and abs(self.cells["avg"] - self.average) > _ROUNDING

    @property
    def degraded_is_off(self) -> bool:
        """Return whether the printed Degraded Accuracy disagrees with the rest of the paper.

        That figure is the accuracy under a category shift minus the accuracy without one. It disagrees if the paper
        prints no accuracy without a shift that would give this difference.
        """
        [(task, accuracy)] = self.tasks.items()
        implied = accuracy - self.cells["degraded"]
        unshifted = [
            other.cells[task]
            for other in printed_rows()
            if (other.paper, other.method, other.shift) == (self.paper, self.method, "none") and task in other.cells
        ]
        return not any(abs(implied - printed) < _ROUNDING / 2 for printed in unshifted)


@functools.cache
def printed_rows() -> list[Printed]:
    """Read all the papers' rows from `published.csv`."""
    with Path(__file__).with_name("published.csv").open(encoding="utf-8") as file:
        # The file has a line for each cell. Its first seven columns say which row the cell is in.
        groups = group_by(csv.DictReader(file), lambda cell: tuple(cell.values())[:7])

    def column(cell: dict[str, str]) -> str:
        target = cell["target"]
        return target if target in _SUMMARIES else f"{cell['sources'].replace('+', ',')}→{target}"

    rows = []
    for key, cells in groups.items():
        accuracies = {column(cell): float(cell["accuracy"]) for cell in cells}
        rows.append(Printed(accuracies, *key))
    return rows


def printed_for(board: Board) -> list[Printed]:
    """Return the papers' rows for the board's benchmark and category shift.

    The papers report only plain accuracy, with no label shift and no unknown classes. Any other board gets no rows.
    """
    ours = {board.description.domains[task.target] for task in board.tasks}
    has_counterpart = board.labelled and board.conditions.keys() <= {CATEGORY_SHIFT} and board.metric == ACCURACY
    return [
        row
        for row in printed_rows()
        if (row.dataset, row.shift) == (board.description.dataset, board.spec.shift)
        and has_counterpart
        and any(task.partition("→")[2] in ours for task in row.tasks)
    ]


def matching_quotations(name: str, rows: Sequence[Printed]) -> list[Printed]:
    """Return the rows that match a name of the form `quoted/[PROTOCOL/]METHOD[@PAPER]`.

    A row that a paper prints twice is taken from its first table.
    """
    head, _, paper = name.strip().lower().removeprefix(QUOTED_PREFIX).partition("@")
    protocol, _, method = re.sub("[ _]", "-", head).rpartition("/")
    method = METHOD_ALIASES.get(method, method)
    firsts = [copies[0] for copies in group_by(rows, lambda row: row.name).values()]
    return [
        row
        for row in firsts
        if row.name == f"{QUOTED_PREFIX}{protocol or row.protocol}/{method}@{paper or row.paper.lower()}"
    ]


def one_quotation(name: str, board: Board) -> Printed:
    """Return the one row of the papers that `name` selects for this board, or raise a `UsageError`."""
    printed = printed_for(board)
    if not printed:
        raise UsageError(f"{name!r} cannot be shown: neither paper prints this table's figures ({board.title}).")
    matching = matching_quotations(name, printed)
    if not matching:
        raise unknown_name("quoted row", name, sorted({row.name for row in printed}))
    if len(matching) > 1:
        raise UsageError(f"{name!r} is ambiguous. Choose from: {', '.join(row.name for row in matching)}.")
    return matching[0]
