"""One look for each label, in every figure of a report."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import count

from mudabench.report.document import Figure


def share_looks(figures: Sequence[Figure]) -> None:
    """Labels that meet in a figure get different numbers. The commonest get the lowest, which are solid lines."""
    coloured = [figure for figure in figures if figure.kind != "forest"]
    groups = [{series.label for panel in figure.panels for series in panel.series} for figure in coloured]
    uses = Counter(label for group in groups for label in group)
    neighbours: dict[str, set[str]] = defaultdict(set)
    for group in groups:
        for label in group:
            neighbours[label] |= group
    looks: dict[str, int] = {}
    for label in sorted(uses, key=lambda label: (-uses[label], label)):
        taken = {looks[other] for other in neighbours[label] if other in looks}
        looks[label] = next(number for number in count() if number not in taken)
    for figure in coloured:
        figure.looks = looks
