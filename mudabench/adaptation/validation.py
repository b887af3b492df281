"""What the committee found on the labelled sites, with each site and class known by its name."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from mudabench.methods.committee.findings import Findings, MemberFinding, SourceFinding, Verdict

_FEW_ERRORS_SAVED = 0.1  # a model shows skill if it saves this share of a constant answer's errors


class Outcome(NamedTuple):
    """Three scores in percent on the same held-out samples, in the metric that was aimed at."""

    answer: float
    unadapted: float
    constant: float


@dataclass(frozen=True)
class ValidationSummary:
    """The committee's findings, with each source known by its name."""

    findings: Findings
    classes: Mapping[str, Sequence[str]]  # each source's classes, in the run's order of sources
    model_classes: Sequence[str]  # in the order of the model's probabilities

    @property
    def members(self) -> list[MemberFinding]:
        """Return the members that have a say in the vote, with the largest weight first."""
        voting = [member for member in self.findings.members if member.weight > 0]
        return sorted(voting, key=lambda member: -member.weight)

    @property
    def sources(self) -> dict[str, SourceFinding]:
        return dict(zip(self.classes, self.findings.sources, strict=True))

    @property
    def held_out(self) -> dict[str, Outcome]:
        """Return each held-out source's outcome. There is none if only one source is usable."""
        names = list(self.classes)
        outcomes = {}
        for finding in sorted(self.findings.held_out, key=lambda finding: finding.source):
            assert finding.constant is not None  # only models of earlier versions lack it
            outcomes[names[finding.source]] = Outcome(finding.accuracy, finding.unadapted, finding.constant)
        return outcomes

    @property
    def mean(self) -> Outcome:
        """Return the mean outcome of the held-out sources."""
        return Outcome(*map(fmean, zip(*self.held_out.values(), strict=True)))

    @property
    def shows_skill(self) -> bool:
        """Return whether sources were held out, and the answer clearly beat a constant one on them."""
        if not self.held_out:
            return False
        return self.mean.answer >= self.mean.constant + _FEW_ERRORS_SAVED * (100 - self.mean.constant)

    @property
    def confusion(self) -> Counter[tuple[str, str]]:
        """Count the held-out samples by their true class and their predicted class."""
        counts: Counter[tuple[str, str]] = Counter()
        for true, row in zip(self.model_classes, self.findings.confusion or (), strict=False):
            counts.update({(true, name): count for name, count in zip(self.model_classes, row, strict=True) if count})
        return counts

    @property
    def used(self) -> list[str]:
        """Return the sources that were learnt from, not counting the target's own labelled samples."""
        return [name for name, source in self.sources.items() if source.used and source.verdict != "trusted"]

    def fewest_classes_scored(self, learnt: Container[str]) -> int:
        """Return the fewest of the learnt classes that a held-out source was scored on. Another must have them too."""
        holders = Counter(each for name in self.used for each in self.classes[name])
        shared = {each for each, count in holders.items() if count > 1 and each in learnt}
        return min(len(shared.intersection(self.classes[name])) for name in self.held_out)

    def with_verdict(self, verdict: Verdict) -> dict[str, SourceFinding]:
        return {name: source for name, source in self.sources.items() if source.verdict == verdict}
