"""The figures that the two papers print. They are quoted beside ours, and never ranked or tested."""

import csv
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from mudabench.analysis.boards import Board
from mudabench.analysis.rows import STANDARDS
from mudabench.core.errors import UsageError, unknown_name
from mudabench.core.grouping import group_by
from mudabench.core.names import METHOD_ALIASES
from mudabench.report.document import Entry, Table
from mudabench.report.tables.wording import MISSING, difference_entry, words

QUOTED_PREFIX = "quoted/"

_PAPERS = {"MFSAN": "Zhu, Zhuang and Wang, 2019", "DCTN": "Xu et al., 2018"}
_BACKBONES = {"resnet50": "ResNet-50", "alexnet": "AlexNet"}
_SUMMARIES = ("avg", "degraded", "gain")
_ROUNDING = 0.1  # the most by which rounding the cells and their mean to one decimal can part them
_SHIFT_TABLES = ("4", "5")

_QUOTED = (
    "Quoted, not measured here, and never ranked or tested. Weights and budgets differ from ours, and both papers' "
    "released code keeps the best target accuracy seen in training, as our oracle rule does."
)
_NOTES = {
    (
        "MFSAN",
        "1",
    ): "Single-best ResNet, DDC, DAN and RevGrad are MFSAN's quotations of the MADA paper. The DCTN row is "
    "MFSAN's authors' run, for which there is no code.",
    ("MFSAN", "2"): "The DCTN row is MFSAN's authors' run, for which there is no code.",
    ("MFSAN", "3"): "The released three-source code computes the disc loss on features, not on class probabilities.",
    ("MFSAN", "4"): "The paper does not say which sources S1 and S2 are.",
    ("DCTN", "1"): "SGF and sFRAME seem to come from work on hand-crafted features under another protocol.",
    (
        "DCTN",
        "3",
    ): "Multi-source RevGrad and DAN may be a mean of four accuracies or an ensemble; the paper is unclear.",
}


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

    def figure(self, task: str, *, any_order: bool) -> float | None:
        def key(label: str) -> tuple[list[str], str]:
            sources, _, target = label.partition("→")
            return sorted(sources.split(",")) if any_order else [sources], target

        return next((value for label, value in self.tasks.items() if key(label) == key(task)), None)

    @property
    def tasks(self) -> dict[str, float]:
        return {task: value for task, value in self.cells.items() if task not in _SUMMARIES}

    @property
    def average_is_off(self) -> bool:
        return "avg" in self.cells and abs(self.cells["avg"] - fmean(self.tasks.values())) > _ROUNDING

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
    with Path(__file__).parents[1].joinpath("published.csv").open(encoding="utf-8") as file:
        groups = group_by(csv.DictReader(file), lambda cell: tuple(cell.values())[:7])

    def column(cell: dict[str, str]) -> str:
        target = cell["target"]
        return target if target in _SUMMARIES else f"{cell['sources'].replace('+', ',')}→{target}"

    return [Printed({column(cell): float(cell["accuracy"]) for cell in cells}, *key) for key, cells in groups.items()]


def _printed_for(board: Board) -> list[Printed]:
    """The papers' rows for the board's benchmark and shift. They have no label shift, and give plain accuracy."""
    ours = {board.description.domains[task.target] for task in board.tasks}
    return [
        row
        for row in printed_rows()
        if (row.dataset, row.shift) == (board.description.dataset, board.spec.shift)
        and (board.labelled, board.spec.label_shift, board.metric) == (True, "none", "accuracy")
        and any(task.partition("→")[2] in ours for task in row.tasks)
    ]


def published_tables(board: Board) -> list[Table]:
    return [_table(group) for group in group_by(_printed_for(board), lambda row: (row.paper, row.table)).values()]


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
    if not (printed := _printed_for(board)):
        raise UsageError(f"{name!r} cannot be shown: neither paper prints this table's figures ({board.title}).")
    if not (found := matching_quotations(name, printed)):
        raise unknown_name("quoted row", name, sorted({row.name for row in printed}))
    if len(found) > 1:
        raise UsageError(f"{name!r} is ambiguous. Choose from: {', '.join(row.name for row in found)}.")
    return found[0]


def quotation_note(row: Printed, label: str) -> str:
    backbone = _BACKBONES.get(row.backbone, "backbone not stated")
    return (
        f"{label} is quoted from Table {row.table} of {_PAPERS[row.paper]} ({backbone}), with that paper's budget and "
        "selection, and is neither ranked nor tested. Its Avg is recomputed."
    )


def _table(rows: list[Printed]) -> Table:
    first = rows[0]
    tasks, notes = list(first.tasks), [_QUOTED, *filter(None, [_NOTES.get((first.paper, first.table))])]
    if first.paper == "DCTN" and first.table in _SHIFT_TABLES:
        summaries, summarise = ["Degraded Accuracy", "Transfer Gain"], _shift_summary
        if any(row.degraded_is_off for row in rows):
            notes.append("† As printed, but it implies an unshifted accuracy that no table of the paper has.")
    else:
        summaries, summarise = ["Avg", "Printed Avg"], _averages
        if any(row.average_is_off for row in rows):
            notes.append(
                "† The printed Avg is not the mean of its row. It seems to be the method's own paper's mean over all "
                "six single-source tasks. Avg is recomputed from the row."
            )
    shift = "" if first.shift == "none" else f", {first.shift} shift"
    return Table(
        kind="published",
        title=f"Quoted from {first.paper}'s Table {first.table}{shift}",
        caption=(
            f"Target accuracy (%) on {first.dataset}{shift}, as quoted from Table {first.table} of "
            f"{_PAPERS[first.paper]}. Seeds, budget and selection are the paper's. No test is made."
        ),
        header=["Standards", "Method", "Backbone", *tasks, *summaries],
        rows=[
            [
                words(next((name for key, name in STANDARDS.items() if key == row.protocol), "Not stated")),
                words(row.method),
                words(_BACKBONES.get(row.backbone, "not stated")),
                *(_figure(row.cells.get(task)) for task in tasks),
                *summarise(row),
            ]
            for row in rows
        ],
        text_columns=3,
        notes=notes,
    )


def _figure(value: float | None) -> Entry:
    return words(MISSING) if value is None else Entry(text=f"{value:.1f}", value=value)


def _averages(row: Printed) -> list[Entry]:
    printed = _figure(row.cells.get("avg"))
    printed.mark = "†" * row.average_is_off
    return [_figure(fmean(row.tasks.values())), printed]


def _shift_summary(row: Printed) -> list[Entry]:
    degraded = difference_entry(row.cells["degraded"])
    degraded.mark = "†" * row.degraded_is_off
    return [degraded, difference_entry(row.cells["gain"])]
