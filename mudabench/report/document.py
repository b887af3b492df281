"""A report in a form that knows no format. Every string in it is plain text, which each renderer escapes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.rows import Row, Task
from mudabench.analysis.significance.statistics import Interval
from mudabench.core.names import RuleName
from mudabench.store.stored_run import StoredRun


@dataclass(kw_only=True)
class Entry:
    text: str
    aside: str = ""  # small print after the text, such as the number of seeds
    value: float | None = None  # unrounded
    sd: float | None = None
    n: int | None = None
    interval: Interval | None = None
    emphasis: Literal["best", "second", "quoted", "warning"] | None = None
    mark: str = ""  # points to one of the table's notes
    opens: tuple[Row, *tuple[Task, ...]] | None = None  # the cells whose runs stand behind the figure
    also_opens: list[tuple[Row, *tuple[Task, ...]]] = field(default_factory=list)  # those of further draws
    rule: RuleName | None = None  # that the figure was read under, which need not be its table's
    names: Row | None = None  # the row whose method it names
    only_sorts: bool = False  # the value orders the rows, and is not what the text says
    is_gain: bool = False  # over its table's baseline

    def open_onto(self, rows: Mapping[Board, Row]) -> None:
        """Every task of one row, in each of these boards."""
        cells: list[tuple[Row, *tuple[Task, ...]]] = [(row, *board.tasks) for board, row in rows.items()]
        self.opens, self.also_opens = cells[0], cells[1:]

    def aside_without(self, said: str) -> str:
        return ", ".join(part for part in self.aside.split(", ") if part != said)


class Place(NamedTuple):
    """How a reader finds a section."""

    address: str
    dataset: str
    backbone: str = ""
    condition: str = ""
    draw: str = ""  # where its condition has several
    detail: str = ""  # the few words that tell it from the data set's other sections

    @property
    def name(self) -> str:
        return f"{self.dataset} {self.detail}".strip()


class SectionColumn(NamedTuple):
    """A column that stands for a whole section."""

    place: Place
    leader: str
    level: int  # how many other methods have the leader's gain
    lead: str


class Highlight(NamedTuple):
    question: str
    answer: str
    detail: str


@dataclass(kw_only=True)
class Table:
    kind: str
    title: str
    caption: str
    header: list[str]
    rows: list[list[Entry]]
    text_columns: int = 2  # how many, from the left, hold names. The first one groups the rows
    short_title: str = ""  # for a tab of the page
    headline: str = ""  # stands above the table
    remarks: list[str] = field(default_factory=list)  # on the page, these stand with the headline
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    rule: RuleName | None = None  # None if it is the same under every rule
    conditions: list[SectionColumn] = field(default_factory=list)  # the last columns
    highlights: list[Highlight] = field(default_factory=list)

    @property
    def named_rows(self) -> list[Row]:
        return list(dict.fromkeys(entry.names for line in self.rows for entry in line if entry.names))

    @property
    def runs(self) -> list[StoredRun]:
        """The runs of every row that it names or has a figure of, in whichever boards."""
        entries = [entry for line in self.rows for entry in line]
        opened = [cells[0] for entry in entries for cells in (entry.opens, *entry.also_opens) if cells]
        return [run for row in dict.fromkeys([*self.named_rows, *opened]) for run in row.all_runs]

    @property
    def footnotes(self) -> list[str]:
        """For a format that gives warnings and remarks no place of their own."""
        return [*self.warnings, *self.remarks, *self.notes]

    @property
    def common_aside(self) -> str:
        """Such as `n=5`, where the whole table has one number of seeds, so that it can be said once."""
        counts = {entry.n for row in self.rows for entry in row if entry.aside.startswith("n=")}
        return f"n={counts.pop()}" if len(counts) == 1 and None not in counts else ""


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
    rule: RuleName | None = None  # None if it is the same under every rule
    scored_rows: list[Row] = field(default_factory=list)  # those whose accuracy it shows
    looks: dict[str, int] = field(default_factory=dict)  # by label, where figures share them
    saved_as: str = ""  # the path of its PDF and PNG, from the report's folder and without a suffix


@dataclass(kw_only=True)
class Section:
    title: str
    place: Place
    tables: list[Table]
    board: Board | None = None  # None where it joins several
    figures: list[Figure] = field(default_factory=list)
    absent: dict[RuleName, str] = field(default_factory=dict)  # why a rule has nothing to show here


@dataclass(kw_only=True)
class Document:
    sections: list[Section]
    selection: RuleName
    rules: list[RuleName]  # those that it holds tables for
    run_count: int
    problems: list[str]
