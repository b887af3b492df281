"""Conditions, which are changes that make a task harder. Runs under different conditions never share a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from mudabench.core.names import Protocol
from mudabench.protocols import category_shift, label_noise, label_shift, source_count, unknown_classes
from mudabench.protocols.label_shift import LabelShift, RowIndices, Target

NONE = "none"


@dataclass(frozen=True, kw_only=True, eq=False)
class Condition:
    """One kind of condition, such as label shift: its names, and what it does to a task.

    The first argument of each callable is the condition's value, such as `tail:2`.
    """

    name: str  # names its option, its filter, its CSV column, and its field in `Request` and `RunSpec`
    noun: str
    help: str
    title: str  # its part of a table's title, with {} for the value
    spelled: Callable[[str], str]  # returns the value as it is stored, or raises UsageError for a bad one
    order: Callable[[str], Any]  # returns the key by which its tables are sorted
    metavar: str = "NAME"
    short_title: str = "{}"  # its part of a progress line, and of a table's short name
    note: str = ""  # shown under each of its tables, with {} for the value
    remark: str = ""  # shown under the table that sets its values side by side
    drawn: str = ""  # what differs between its draws, if a value may end in `:DRAW`
    number: Callable[[str], float | None] | None = None  # returns the value for the CSV, if that is a number
    is_count: bool = False  # whether that number is whole
    axis: str = ""  # names that number, if accuracy is to be drawn against it
    metric: str | None = None  # the default metric of its tables, if that is not accuracy
    # Takes the names of the target and of its sources, and returns the sources that the task keeps.
    choose_sources: Callable[[str, str, Sequence[str]], Sequence[str]] | None = None
    # Takes the classes, and returns those that no source keeps.
    withhold_classes: Callable[[str, Sequence[str]], Sequence[str]] | None = None
    # Takes the protocol, the sources' names and the classes, and returns the classes that each source keeps.
    divide_classes: Callable[[str, Protocol, Sequence[str], Sequence[str]], Sequence[Sequence[str]]] | None = None
    # Takes the target, and returns the rows that each of its parts keeps.
    thin_target: Callable[[str, Target], list[RowIndices]] | None = None
    # Takes the first source's name and labels, and returns the labels that a method is given.
    relabel_first_source: Callable[[str, str, NDArray[np.int64]], NDArray[np.int64]] | None = None

    @property
    def option(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    def split_draw(self, value: str) -> tuple[str, int]:
        """Return a value without the number of its draw, and that number."""
        if not self.drawn:
            return value, 0
        plain, _, draw = value.partition(":")
        return plain, int(draw or 0)


CATEGORY_SHIFT = Condition(
    name="shift",
    noun="category shift",
    help="Give the sources different classes: overlap or disjoint.",
    title="{} shift",
    spelled=category_shift.spelled,
    order=category_shift.SHIFTS.index,
    divide_classes=category_shift.divide_classes,
)
UNKNOWN_CLASSES = Condition(
    name="unknown",
    noun="unknown-class count",
    help="Keep the last N classes from the sources, and score those that no source has as one class, unknown.",
    title="unknown classes (last {} withheld)",
    spelled=unknown_classes.spelled,
    order=lambda text: -1 if text == NONE else int(text),
    remark="Each column has other classes, so compare gains across the columns, and not scores.",
    metavar="N",
    short_title="unknown {}",
    number=lambda text: None if text == NONE else int(text),
    is_count=True,
    metric="h-score",
    withhold_classes=unknown_classes.withheld_classes,
)
CONDITIONS = {
    condition.name: condition
    for condition in (
        CATEGORY_SHIFT,
        Condition(
            name="label_shift",
            noun="label shift",
            help="Thin the target: tail, half or dirichlet-ALPHA.",
            title="label shift {}",
            spelled=lambda text: str(LabelShift.parse(text)),
            order=lambda text: LabelShift.parse(text).order,
            remark="Each shift keeps other images, so compare gains across the columns, and not accuracies. "
            "The tests are in each shift's own table.",
            drawn="images",
            thin_target=label_shift.thin_target,
        ),
        UNKNOWN_CLASSES,
        Condition(
            name="source_count",
            noun="source count",
            help="Keep K of each task's sources, by a fixed draw.",
            title="source count {}",
            spelled=source_count.spelled,
            order=source_count.parse,
            metavar="K[:DRAW]",
            short_title="source count {}",
            remark="Every count has the same steps, so a row that draws a batch from each source sees more samples "
            "with more sources. The tests are in each count's own table.",
            drawn="sources",
            number=lambda text: source_count.parse(text)[0] or None,
            is_count=True,
            axis="sources",
            choose_sources=source_count.choose_sources,
        ),
        Condition(
            name="label_noise",
            noun="label-noise level",
            help="Give this share of the first source's samples another class, by a fixed draw.",
            title="label noise {}",
            spelled=label_noise.spelled,
            order=label_noise.parse,
            metavar="SHARE",
            short_title="label noise {}",
            note="Label noise: in the first source of each task, a share of {} of the samples has a wrong class.",
            remark="A level is the share of wrong labels in each task's first source. "
            "The tests are in each level's own table.",
            number=label_noise.parse,
            axis="share of wrong labels in the first source",
            relabel_first_source=label_noise.relabel,
        ),
    )
}


class ConditionOptions(TypedDict, total=False):
    """The conditions as keyword arguments of the public calls."""

    shift: str | None
    label_shift: str | None
    unknown: int | str | None
    source_count: int | str | None
    label_noise: float | str | None


InForce = dict[Condition, str]


def in_force(settled: object) -> InForce:
    """Return the conditions of a request or a spec that are not `none`, with their values."""
    values = {condition: getattr(settled, name) for name, condition in CONDITIONS.items()}
    return {condition: value for condition, value in values.items() if value != NONE}


def titles(conditions: InForce) -> list[str]:
    """Return the words that each condition adds to a table's title."""
    return [condition.title.format(value) for condition, value in conditions.items()]


def short_titles(conditions: InForce) -> list[str]:
    """Return the words that each condition adds to a progress line or to a table's short name."""
    return [condition.short_title.format(value) for condition, value in conditions.items()]


def chooses_sources(conditions: InForce) -> bool:
    """Return whether a task keeps only some of its sources."""
    return any(condition.choose_sources for condition in conditions)


def orders_sources(conditions: InForce) -> bool:
    """Return whether the order of the sources matters. If it does not, D,A and A,D are one task."""
    return any(condition.divide_classes or condition.relabel_first_source for condition in conditions)
