"""What a committee found while it was fitted. Sources are known by their positions, and accuracies are in percent."""

from dataclasses import dataclass
from typing import Literal

Metric = Literal["accuracy", "class-mean"]
Verdict = Literal[
    "sound",  # it was not found to contradict the other sources
    "mislabelled",  # the other sources predict its labels far better if its classes are renamed
    "useless",  # nothing predicts its labels
    "disputed",  # the sources contradict each other, and no majority tells which is right
    "unchecked",  # it shares fewer than two classes with the other sources
    "trusted",  # it holds labelled samples of the target, which are not checked
]
LEFT_OUT: tuple[Verdict, ...] = ("mislabelled", "useless")


@dataclass(frozen=True, kw_only=True)
class MemberFinding:
    """One member's accuracy in held-out validation, and its weight in the vote."""

    name: str
    accuracy: float | None  # the mean over the folds, or None if nothing could be held out
    weight: float  # follows that accuracy, and how well its scaling fits the target; the weights sum to 1


@dataclass(frozen=True, kw_only=True)
class HeldOutFinding:
    """The scores on one source when it is predicted from the others: as it is, and with a long tail of classes.

    All are in the metric that was aimed at.
    """

    source: int
    accuracy: float  # the answer's score
    unadapted: float  # the score of the tuned logistic regression on the pooled sources
    constant: float | None = None  # the score of always giving its commonest class; earlier versions kept none
    accuracy_under_tail: float
    unadapted_under_tail: float


@dataclass(frozen=True, kw_only=True)
class SourceFinding:
    """How one source compares with the others. The three accuracies are means over the classes that it shares."""

    verdict: Verdict
    agreement: float | None = None  # how often the other sources predict its labels
    agreement_if_renamed: float | None = None  # the same, under the best renaming of its classes
    chance: float | None = None  # what guessing would score
    distance: float | None = None  # from the other sources, in standard deviations for each column, and at most 2

    @property
    def used(self) -> bool:
        """Return whether the ensemble learnt from this source."""
        return self.verdict not in LEFT_OUT


@dataclass(frozen=True, kw_only=True)
class Findings:
    """The results of checking the sources and of held-out validation. A saved model keeps them."""

    members: tuple[MemberFinding, ...]
    held_out: tuple[HeldOutFinding, ...]  # empty if no source could be held out
    sources: tuple[SourceFinding, ...]
    target_distance: float  # from the sources, measured as their distances are
    metric: Metric = "accuracy"  # the one that was aimed at
    adapts: bool = True  # whether the answer leaves the tuned logistic regression
    estimate: float | None = None  # of the target's score in that metric; None for a tiny target or no held-out source
    usual_error: float | None = None  # how many points such an estimate is off, on average
    confusion: tuple[tuple[int, ...], ...] | None = None  # counts of held-out rows, true class by predicted class

    @property
    def across_sites(self) -> bool:
        """Return whether whole sources were held out. If not, a random part of the rows was, or nothing."""
        return bool(self.held_out)

    @property
    def expected_range(self) -> tuple[float, float] | None:
        """Return the ensemble's lowest and highest accuracy on a held-out source."""
        accuracies = [each.accuracy for each in self.held_out] + [each.accuracy_under_tail for each in self.held_out]
        return (min(accuracies), max(accuracies)) if accuracies else None

    @property
    def target_is_furthest(self) -> bool | None:
        """Return whether the target is further from the sources than any of them is from the others."""
        distances = [source.distance for source in self.sources if source.used and source.distance is not None]
        return self.target_distance > max(distances) if distances else None
