"""The arrangement of the HTML report: its menu of sections, and each section's tabs, which are called views.

It also has the helpers that colour gains and let the search box filter plots.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mudabench.analysis.ranking.kinds import kind_of
from mudabench.core.grouping import group_by
from mudabench.core.names import RuleName
from mudabench.report.document import OURS, Figure, Place, Section, Table
from mudabench.report.tables.unrecorded import rows_lacking

# The view of each kind of plot that does not stand under a table.
_PLOT_VIEWS = {
    "convergence": "Training",
    "heads": "Training",
    "pseudo-labels": "Training",
    "sensitivity": "Sensitivity",
    "classes": "By class",
    "spread": "By class",
    "losses": "Losses",
    "t-sne": "t-SNE",
}
_GAIN_STEPS = (0.45, 0.95, 1.95, 4.95, 9.95)  # where shades deepen: gains that round to 0.5, 1, 2, 5 and 10 points


@dataclass
class Content:
    """The table and figures that a view shows under one selection rule."""

    table: Table | None = None
    figures: list[Figure] = field(default_factory=list)
    absent: str = ""  # why there is nothing


@dataclass
class PageView:
    """One view of a section. Its content is under the key None if it does not depend on the selection rule."""

    title: str
    by_rule: dict[RuleName | None, Content]

    @property
    def follows_rule(self) -> bool:
        return None not in self.by_rule


def views(section: Section, rules: Sequence[RuleName]) -> list[PageView]:
    """Sort a section's tables and figures into views, with the quoted tables last."""
    by_title: dict[str, dict[RuleName | None, Content]] = {}
    titles = {}
    for table in section.tables:
        titles[table.kind] = table.short_title or table.title
        by_title.setdefault(titles[table.kind], {})[table.rule] = Content(table)
    for figure in section.figures:
        title = titles.get(figure.under_table) or _PLOT_VIEWS[figure.kind]
        by_title.setdefault(title, {}).setdefault(figure.rule, Content()).figures.append(figure)
    if not by_title:
        by_title["Accuracy"] = {}
    made = [PageView(title, contents) for title, contents in by_title.items()]
    for view in made:
        if not view.follows_rule:
            continue
        for rule in rules:
            reason = section.absent.get(rule) or _nothing_under(rule, section)
            view.by_rule.setdefault(rule, Content(absent=reason))
    return sorted(made, key=lambda view: view.title.startswith("Quoted:"))


def _nothing_under(rule: RuleName, section: Section) -> str:
    """Say that one view is empty under a rule for which its section has other views."""
    reason = f"This view has nothing to show under the selection rule {rule}."
    if any(rows_lacking(board, rule) for board in section.boards):
        reason += " Some rows do not record that rule."
    return reason


class DatasetMenu(NamedTuple):
    """The ways to one data set's sections."""

    main: Place  # where its tab leads
    by_backbone: dict[str, list[Place]]
    kind: str  # of its data, or empty for the overall ranking


def navigation(sections: Sequence[Section]) -> dict[str, DatasetMenu]:
    """Return the menu of each data set."""
    menus = {}
    for dataset, own in group_by(sections, lambda section: section.place.dataset).items():
        by_backbone = group_by((section.place for section in own), lambda place: place.backbone)
        main = max(own, key=_prominence)
        menus[dataset] = DatasetMenu(main.place, by_backbone, kind_of(main.board).name if main.board else "")
    return menus


def menus_by_kind(menus: Mapping[str, DatasetMenu]) -> dict[str, list[DatasetMenu]]:
    """Group the data sets' tabs by their kind of data. If there is only one kind, it is left unnamed."""
    by_kind = group_by(menus.values(), lambda menu: menu.kind)
    return by_kind if len(by_kind.keys() - {""}) > 1 else {"": list(menus.values())}


def _prominence(section: Section) -> tuple[bool, int]:
    """Return a key by which a data set's main table is the highest: the unshifted one with the most filled cells."""
    board = section.board
    if board is None:
        return False, 0
    is_plain = board.labelled and all(condition.choose_sources for condition in board.conditions)
    return is_plain, sum(len(row.runs) for row in board.rows)


def plotted_rows(section: Section) -> list[tuple[str, list[tuple[str, str, str]]]]:
    """Return what the search box needs to filter the section's plots.

    A plot names a row as "LABEL" or "LABEL, PROTOCOL". Each such text is paired with the label, the full name and
    the mark of every row that it can mean.
    """
    rows = [row for board in section.boards for row in board.rows] if section.figures else []
    ours = {entry.names for table in section.tables for entry in table.entries if entry.aside == OURS}
    by_text: dict[str, list[tuple[str, str, str]]] = {}
    for row in rows:
        for text in (row.label, f"{row.label}, {row.protocol}"):
            by_text.setdefault(text, []).append((row.label, row.name, OURS if row in ours else ""))
    return list(by_text.items())


def gain_shade(gain: float) -> str:
    """Return the CSS class that colours a gain. All tables share one scale, so a colour means the same everywhere."""
    return f"{'up' if gain > 0 else 'down'}{bisect_right(_GAIN_STEPS, abs(gain))}"
