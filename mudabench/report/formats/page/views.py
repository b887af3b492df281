"""The arrangement of the HTML report: its menu of sections, and each section's tabs, which are called views.

It also has the helpers that colour gains and let the search box filter plots.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

from mudabench.core.grouping import group_by
from mudabench.core.names import RuleName
from mudabench.protocols.rules import not_recorded
from mudabench.report.document import Figure, Place, Section, Table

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
            view.by_rule.setdefault(rule, Content(absent=section.absent.get(rule) or str(not_recorded(rule))))
    return sorted(made, key=lambda view: view.title.startswith("Quoted:"))


def navigation(sections: Sequence[Section]) -> dict[str, dict[str, list[Place]]]:
    """Return the menu: each section's address and name, grouped by data set and then by backbone."""
    by_dataset = group_by((section.place for section in sections), lambda place: place.dataset)
    return {dataset: group_by(places, lambda place: place.backbone) for dataset, places in by_dataset.items()}


def plotted_rows(section: Section) -> list[tuple[str, list[tuple[str, str]]]]:
    """Return what the search box needs to filter the section's plots.

    A plot names a row as "LABEL" or "LABEL, PROTOCOL". Each such text is paired with the (label, full name) of every
    row that it can mean.
    """
    rows = [row for board in section.boards for row in board.rows] if section.figures else []
    by_text: dict[str, list[tuple[str, str]]] = {}
    for row in rows:
        for text in (row.label, f"{row.label}, {row.protocol}"):
            by_text.setdefault(text, []).append((row.label, row.name))
    return list(by_text.items())


def gain_shade(gain: float) -> str:
    """Return the CSS class that colours a gain. All tables share one scale, so a colour means the same everywhere."""
    return f"{'up' if gain > 0 else 'down'}{bisect_right(_GAIN_STEPS, abs(gain))}"
