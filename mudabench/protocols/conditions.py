"""Conditions, which are changes that make a task harder. Runs under different conditions never share a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from mudabench.core.names import Protocol
from mudabench.protocols import category_shift, label_shift, unknown_classes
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
    remark: str = ""  # shown under the table that sets its values side by side
    is_count: bool = False  # whether its value may be given as a number, and is a number in the CSV
    metric: str | None = None  # the default metric of its tables, if that is not accuracy
    # Takes the classes, and returns those that no source keeps.
    withhold_classes: Callable[[str, Sequence[str]], Sequence[str]] | None = None
    # Takes the protocol, the sources' names and the classes, and returns the classes that each source keeps.
    divide_classes: Callable[[str, Protocol, Sequence[str], Sequence[str]], Sequence[Sequence[str]]] | None = None
    # Takes the target, and returns the rows that each of its parts keeps.
    thin_target: Callable[[str, Target], list[RowIndices]] | None = None

    @property
    def metavar(self) -> str:
        return "N" if self.is_count else "NAME"

    @property
    def option(self) -> str:
        return f"--{self.name.replace('_', '-')}"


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
            thin_target=label_shift.thin_target,
        ),
        UNKNOWN_CLASSES,
    )
}


class ConditionOptions(TypedDict, total=False):
    """The conditions as keyword arguments of the public calls."""

    shift: str | None
    label_shift: str | None
    unknown: int | str | None


InForce = dict[Condition, str]


def in_force(settled: object) -> InForce:
    """Return the conditions of a request or a spec that are not `none`, with their values."""
    values = {condition: getattr(settled, name) for name, condition in CONDITIONS.items()}
    return {condition: value for condition, value in values.items() if value != NONE}


def titles(conditions: InForce) -> list[str]:
    """Return the words that each condition adds to a table's title."""
    return [condition.title.format(value) for condition, value in conditions.items()]


def orders_sources(conditions: InForce) -> bool:
    """Return whether the order of the sources matters. If it does not, D,A and A,D are one task."""
    return any(condition.divide_classes for condition in conditions)
