"""The warning that `run`, `predict` and `adapt` give when predictions have collapsed onto few classes."""

from mudabench.analysis.unlabelled.collapse import Collapse
from mudabench.core.text import printable


def collapse_warning(collapse: Collapse, whose: str = "the predictions") -> str:
    return printable(
        f"Warning: {whose} have collapsed onto few classes: {collapse.largest_share:.0f}% are "
        f"'{collapse.largest_class}', and {collapse.classes_used} of the {collapse.known_classes} classes occur. "
        "Unless the data is really that uneven, do not use them."
    )
