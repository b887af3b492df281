"""How the page is divided: sections that a reader picks by place, and within each the views shown one at a time."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

from mudabench.core.grouping import group_by
from mudabench.core.names import RuleName
from mudabench.protocols.rules import not_recorded
from mudabench.report.document import Figure, Place, Section, Table

# A plot stands under the table that it draws. The others have views of their own.
_UNDER_TABLE = {"forest": "leaderboard", "sensitivity": "ablation"}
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
_MOST_SOURCES_NAMED = 5
_GAIN_STEPS = (0.45, 0.95, 1.95, 4.95, 9.95)  # the gains that are printed as 0.5, 1, 2, 5 and 10 points


@dataclass
class Content:
    table: Table | None = None
    figures: list[Figure] = field(default_factory=list)
    absent: str = ""  # why there is nothing


@dataclass
class PageView:
    title: str
    by_rule: dict[RuleName | None, Content]

    @property
    def follows_rule(self) -> bool:
        return None not in self.by_rule


def views(section: Section, rules: Sequence[RuleName]) -> list[PageView]:
    by_title: dict[str, dict[RuleName | None, Content]] = {}
    titles = {}
    for table in section.tables:
        titles[table.kind] = table.short_title or table.title
        by_title.setdefault(titles[table.kind], {})[table.rule] = Content(table)
    for figure in section.figures:
        title = titles.get(_UNDER_TABLE.get(figure.kind, "")) or _PLOT_VIEWS[figure.kind]
        by_title.setdefault(title, {}).setdefault(figure.rule, Content()).figures.append(figure)
    made = [PageView(title, contents) for title, contents in (by_title or {"Accuracy": {}}).items()]
    for view in (view for view in made if view.follows_rule):
        for rule in rules:
            view.by_rule.setdefault(rule, Content(absent=section.absent.get(rule) or str(not_recorded(rule))))
    return sorted(made, key=lambda view: view.title.startswith("Quoted:"))


def navigation(sections: Sequence[Section]) -> dict[str, dict[str, list[Place]]]:
    """By data set and backbone."""
    by_dataset = group_by((section.place for section in sections), lambda place: place.dataset)
    return {dataset: group_by(places, lambda place: place.backbone) for dataset, places in by_dataset.items()}


def short_heading(heading: str, header: Sequence[str]) -> str:
    """A task with many sources is headed by their number, if its target alone tells it from the others."""
    sources, arrow, target = heading.partition("→")
    if sources.count(",") < _MOST_SOURCES_NAMED or sum(other.endswith(f"→{target}") for other in header) != 1:
        return heading
    return f"{sources.count(',') + 1} sources {arrow}{target}"


def plotted_rows(section: Section) -> list[tuple[str, list[tuple[str, str]]]]:
    """Each text by which a plot may name a row, with the labels and full names of the rows that it fits."""
    rows = section.board.rows if section.board and section.figures else []
    texts = [(text, row) for row in rows for text in (row.label, f"{row.label}, {row.protocol}")]
    return [
        (text, [(row.label, row.name) for _, row in fitting])
        for text, fitting in group_by(texts, lambda pair: pair[0]).items()
    ]


def gain_shade(gain: float) -> str:
    """One scale for every table, so that a colour means the same wherever it stands."""
    return f"{'up' if gain > 0 else 'down'}{bisect_right(_GAIN_STEPS, abs(gain))}"
