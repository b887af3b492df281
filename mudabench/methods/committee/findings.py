"""What a committee learnt in rehearsal. Sources are known by their positions, and accuracies are in percent."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal["sound", "mislabelled", "useless", "disputed", "unchecked", "trusted"]


@dataclass(frozen=True, kw_only=True)
class MemberFinding:
    name: str
    accuracy: float | None  # its mean over the rehearsals, if there were any
    weight: float  # from that accuracy, and from how well its scaling fits the target. The weights sum to 1


@dataclass(frozen=True, kw_only=True)
class HeldOutFinding:
    """One source, predicted from the others: as it is, and thinned to a long tail of classes."""

    source: int
    accuracy: float
    unadapted: float  # of the member that is logistic regression on the pooled sources
    accuracy_under_tail: float
    unadapted_under_tail: float


@dataclass(frozen=True, kw_only=True)
class SourceFinding:
    """The three agreements are means over the classes that it shares with other sources."""

    verdict: Verdict  # `disputed`: the sources contradict each other, and no majority tells which is right
    used: bool  # false if it is mislabelled or useless
    agreement: float | None  # how often the other sources predict its labels
    agreement_if_renamed: float | None  # the same, under the best renaming of its classes
    chance: float | None  # what guessing would score
    distance: float | None  # from the other sources, in standard deviations for each column, and at most 2


@dataclass(frozen=True, kw_only=True)
class Findings:
    members: tuple[MemberFinding, ...]
    held_out: tuple[HeldOutFinding, ...]  # empty if nothing could be rehearsed across sites
    sources: tuple[SourceFinding, ...]
    target_distance: float  # from the sources, as theirs are measured

    @property
    def across_sites(self) -> bool:
        """If false, there was one usable source, and the members were rehearsed on a part of it, or not at all."""
        return bool(self.held_out)

    @property
    def expected_range(self) -> tuple[float, float] | None:
        """The committee's lowest and highest accuracy on a held-out source."""
        accuracies = [value for each in self.held_out for value in (each.accuracy, each.accuracy_under_tail)]
        return (min(accuracies), max(accuracies)) if accuracies else None

    @property
    def target_is_furthest(self) -> bool | None:
        """Whether the target is further from the sources than any of them is from the others."""
        distances = [source.distance for source in self.sources if source.used and source.distance is not None]
        return self.target_distance > max(distances) if distances else None
