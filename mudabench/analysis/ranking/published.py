"""The figures that the two papers print, and finding those that go with a board."""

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
_ROUNDING = 0.1  # the most by which rounding the cells and their mean to one decimal can part them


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
        """As `table` takes it."""
        return f"{QUOTED_PREFIX}{self.protocol}/{re.sub('[ _]', '-', self.method.lower())}@{self.paper.lower()}"

    @property
    def label(self) -> str:
        return self.method

    def figures(self, tasks: Sequence[str], *, any_order: bool) -> list[float | None]:
        """For each task, and then their mean if none is missing."""

        def key(label: str) -> tuple[list[str], str]:
            sources, _, target = label.partition("→")
            return sorted(sources.split(",")) if any_order else [sources], target

        values = [next((v for label, v in self.tasks.items() if key(label) == key(task)), None) for task in tasks]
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
        return "avg" in self.cells and abs(self.cells["avg"] - self.average) > _ROUNDING

    @property
    def degraded_is_off(self) -> bool:
        """Whether the printed cost of a shift implies an unshifted accuracy that the paper gives nowhere."""
        [(task, accuracy)] = self.tasks.items()
        return not any(
            abs(accuracy - self.cells["degraded"] - other.cells[task]) < _ROUNDING / 2
            for other in printed_rows()
            if (other.paper, other.method, other.shift) == (self.paper, self.method, "none") and task in other.cells
        )


@functools.cache
def printed_rows() -> list[Printed]:
    with Path(__file__).with_name("published.csv").open(encoding="utf-8") as file:
        groups = group_by(csv.DictReader(file), lambda cell: tuple(cell.values())[:7])

    def column(cell: dict[str, str]) -> str:
        target = cell["target"]
        return target if target in _SUMMARIES else f"{cell['sources'].replace('+', ',')}→{target}"

    return [Printed({column(cell): float(cell["accuracy"]) for cell in cells}, *key) for key, cells in groups.items()]


def printed_for(board: Board) -> list[Printed]:
    """The papers' rows for the board's benchmark and shift. They have no other condition, and give plain accuracy."""
    ours = {board.description.domains[task.target] for task in board.tasks}
    return [
        row
        for row in printed_rows()
        if (row.dataset, row.shift) == (board.description.dataset, board.spec.shift)
        and board.labelled
        and board.conditions.keys() <= {CATEGORY_SHIFT}
        and board.metric == ACCURACY
        and any(task.partition("→")[2] in ours for task in row.tasks)
    ]


def matching_quotations(name: str, rows: Sequence[Printed]) -> list[Printed]:
    """For `quoted/[PROTOCOL/]METHOD[@PAPER]`. A row that a paper prints twice is taken from its first table."""
    head, _, paper = name.strip().lower().removeprefix(QUOTED_PREFIX).partition("@")
    protocol, _, method = re.sub("[ _]", "-", head).rpartition("/")
    method = METHOD_ALIASES.get(method, method)
    return [
        row
        for row, *_ in group_by(rows, lambda row: row.name).values()
        if row.name == f"{QUOTED_PREFIX}{protocol or row.protocol}/{method}@{paper or row.paper.lower()}"
    ]


def one_quotation(name: str, board: Board) -> Printed:
    if not (printed := printed_for(board)):
        raise UsageError(f"{name!r} cannot be shown: neither paper prints this table's figures ({board.title}).")
    if not (matching := matching_quotations(name, printed)):
        raise unknown_name("quoted row", name, sorted({row.name for row in printed}))
    if len(matching) > 1:
        raise UsageError(f"{name!r} is ambiguous. Choose from: {', '.join(row.name for row in matching)}.")
    return matching[0]
