"""A report in a form that knows no format. Every string in it is plain text, which each renderer escapes."""

from dataclasses import dataclass, field
from typing import Literal

from mudabench.names import Rule
from mudabench.report.rows import Row, Task


@dataclass(kw_only=True)
class Entry:
    text: str
    aside: str = ""  # small print after the text, such as the number of seeds
    value: float | None = None  # unrounded
    sd: float | None = None
    n: int | None = None
    emphasis: Literal["best", "tied", "warning"] | None = None
    mark: str = ""  # points to one of the table's notes
    opens: tuple[Row, Task] | None = None  # the cell whose runs stand behind the figure


@dataclass(kw_only=True)
class Table:
    kind: str
    title: str
    caption: str
    header: list[str]
    rows: list[list[Entry]]
    text_columns: int = 2  # how many, from the left, hold names. The first one groups the rows
    notes: list[str] = field(default_factory=list)
    rule: Rule | None = None  # None if it is the same under every rule


@dataclass(kw_only=True)
class Series:
    """A `line` joins its points and `dots` does not. `spans` joins them in pairs, and `faint spans` in a pale band."""

    shape: Literal["line", "dots", "spans", "faint spans"]
    x: list[float]
    y: list[float]
    label: str  # series with one label look alike


@dataclass(kw_only=True)
class Panel:
    title: str
    x_label: str = ""
    y_label: str = ""
    series: list[Series]
    x_names: list[str] = field(default_factory=list)  # for an axis of categories at 0, 1, 2...
    y_names: list[str] = field(default_factory=list)  # the same, from the top down
    zero_line: bool = False
    bare: bool = False  # the axes mean nothing, so they get no ticks


@dataclass(kw_only=True)
class Figure:
    kind: str
    title: str
    caption: str
    panels: list[Panel]
    saved_as: str = ""  # the path of its PDF and PNG, from the report's folder and without a suffix


@dataclass(kw_only=True)
class Section:
    title: str
    tables: list[Table]
    figures: list[Figure] = field(default_factory=list)
    absent: dict[Rule, str] = field(default_factory=dict)  # why a rule has nothing to show here


@dataclass(kw_only=True)
class Document:
    sections: list[Section]
    selection: Rule
    rules: list[Rule]  # those that it holds tables for
    run_count: int
    problems: list[str]
