"""The choice of a look for each label, which is the same in every figure of a report.

A look is a number that stands for a colour and a pattern of dashes or dots.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import count

from mudabench.report.document import Figure


def share_looks(figures: Sequence[Figure]) -> None:
    """Set each figure's `looks`, so that labels that appear in one figure get different numbers.

    The commonest labels get the lowest numbers, which are drawn as solid lines.
    """
    coloured = [figure for figure in figures if figure.kind != "forest"]
    groups = [_labels(figure) for figure in coloured]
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


def _labels(figure: Figure) -> set[str]:
    return {series.label for panel in figure.panels for series in panel.series}
