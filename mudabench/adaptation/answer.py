"""All the numbers that `adapt` reports: its rehearsal, its answers, and their score on any labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np
import pandas as pd

from mudabench.analysis.significance.proportions import share_interval
from mudabench.analysis.unlabelled.collapse import FEWEST_TO_COLLAPSE, Collapse, find_collapse
from mudabench.methods.committee.findings import Findings, MemberFinding, SourceFinding, Verdict

SURE = 0.9  # the confidence from which an answer counts as sure
_CONFIDENCE_BINS = 10
_FEW_ERRORS_SAVED = 0.1  # as a share of those made by always giving one answer


class Outcome(NamedTuple):
    """Accuracies in percent."""

    adapted: float
    unadapted: float


@dataclass(frozen=True)
class ValidationSummary:
    """What the committee found, with the sources named."""

    findings: Findings
    classes: Mapping[str, Sequence[str]]  # of each source, in the run's order

    @property
    def names(self) -> list[str]:
        return list(self.classes)

    @property
    def voters(self) -> list[MemberFinding]:
        """The heaviest first."""
        return sorted(self.findings.members, key=lambda member: -member.weight)

    @property
    def sources(self) -> dict[str, SourceFinding]:
        return dict(zip(self.names, self.findings.sources, strict=True))

    @property
    def held_out(self) -> dict[str, tuple[Outcome, Outcome]]:
        """Each as it is, and with some classes made rare. Empty where there is only one usable source."""
        return {
            self.names[each.source]: (
                Outcome(each.accuracy, each.unadapted),
                Outcome(each.accuracy_under_tail, each.unadapted_under_tail),
            )
            for each in sorted(self.findings.held_out, key=lambda each: each.source)
        }

    @property
    def used(self) -> list[str]:
        """Without the target's own labelled samples."""
        return [name for name, source in self.sources.items() if source.used and source.verdict != "trusted"]

    @property
    def learnt_classes(self) -> set[str]:
        return {each for name, source in self.sources.items() if source.used for each in self.classes[name]}

    @property
    def fewest_classes_scored(self) -> int:
        """A held-out source is scored only on the classes that another has too."""
        holders = Counter(each for name in self.used for each in self.classes[name])
        return min(sum(holders[each] > 1 for each in self.classes[name]) for name in self.held_out)

    @property
    def mean_as_they_are(self) -> float:
        return fmean(plain.adapted for plain, _ in self.held_out.values())

    @property
    def mean(self) -> Outcome:
        return _mean([outcome for outcomes in self.held_out.values() for outcome in outcomes])

    @property
    def worse_on(self) -> list[str]:
        """Where adapting lost a point or more."""
        means = {name: _mean(outcomes) for name, outcomes in self.held_out.items()}
        return [name for name, mean in means.items() if mean.adapted <= mean.unadapted - 1]

    @property
    def distances(self) -> dict[str, float]:
        """Of each source that was used, from the others."""
        return {name: each.distance for name, each in self.sources.items() if each.used and each.distance is not None}

    def judged(self, verdict: Verdict) -> dict[str, SourceFinding]:
        return {name: source for name, source in self.sources.items() if source.verdict == verdict}


def _mean(outcomes: Sequence[Outcome]) -> Outcome:
    return Outcome(fmean(each.adapted for each in outcomes), fmean(each.unadapted for each in outcomes))


@dataclass(frozen=True, kw_only=True)
class LabelledAccuracy:
    """On labelled samples that the model was not trained on."""

    right: int
    total: int
    sure_right: int
    sure_total: int
    left_out: int  # labelled too, but trained on

    @property
    def accuracy(self) -> float:
        return 100 * self.right / self.total

    @property
    def interval(self) -> tuple[float, float]:
        low, high = share_interval(self.right, self.total)
        return 100 * low, 100 * high


def score_answers(answers: pd.DataFrame, truth: Mapping[int, str]) -> LabelledAccuracy:
    """`truth` has the classes of some of the answers, by position."""
    labelled = answers.iloc[list(truth)].assign(label=list(truth.values()))
    fair = labelled[~labelled.trained_on]
    right, sure = fair.predicted == fair.label, fair.confidence >= SURE
    return LabelledAccuracy(
        right=int(right.sum()),
        total=len(fair),
        sure_right=int((right & sure).sum()),
        sure_total=int(sure.sum()),
        left_out=len(labelled) - len(fair),
    )


@dataclass(frozen=True, kw_only=True)
class SheetAudit:
    """Of the answer that stood before this sheet was learnt from."""

    sheet: str
    score: LabelledAccuracy
    blank: int
    is_random: bool  # whether its samples are those that were drawn
    has_moved: bool  # whether an earlier run knew other samples by its names


class ClassShare(NamedTuple):
    name: str
    predicted: float  # in percent
    in_sources: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Adaptation:
    dataset: str
    target: str
    backbone: str | None  # None for feature files
    source_mix: dict[str, float]  # each class's share in percent, with all sources counting alike
    rehearsal: ValidationSummary
    answers: pd.DataFrame  # the model's: path, predicted, confidence, unfamiliar, strangeness and trained_on
    audits: list[SheetAudit]
    taught: dict[int, str]  # the sheets' labels, by position in `answers`
    score: LabelledAccuracy | None  # on the target's own labels, if it has them

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The model's answers, with the user's own where there is one."""
        table = self.answers.copy()
        table.loc[list(self.taught), "predicted"] = list(self.taught.values())
        table.loc[list(self.taught), "confidence"] = 1
        return table

    @cached_property
    def class_shares(self) -> list[ClassShare]:
        """The most predicted first."""
        predicted = 100 * self.predictions.predicted.value_counts(normalize=True)
        shares = [ClassShare(name, float(predicted.get(name, 0)), share) for name, share in self.source_mix.items()]
        return sorted(shares, key=lambda share: -share.predicted)

    @property
    def collapse(self) -> Collapse | None:
        if len(self.answers) < FEWEST_TO_COLLAPSE:
            return None
        return find_collapse(self.predictions.predicted, self.source_mix)

    @property
    def unbeaten_guess(self) -> ClassShare | None:
        """The sources' commonest class, if always answering it does about as well as the rehearsal did."""
        commonest = max(self.class_shares, key=lambda share: share.in_sources)
        to_beat = commonest.in_sources + _FEW_ERRORS_SAVED * (100 - commonest.in_sources)
        return commonest if self.rehearsal.held_out and self.rehearsal.mean_as_they_are < to_beat else None

    @cached_property
    def own_answers(self) -> pd.DataFrame:
        """For the samples that the user has not labelled."""
        return self.answers.drop(list(self.taught))

    @property
    def sure_share(self) -> float | None:
        return 100 * float((self.own_answers.confidence >= SURE).mean()) if len(self.own_answers) else None

    @property
    def unfamiliar_count(self) -> int:
        return int(self.predictions.unfamiliar.sum())

    @property
    def unfamiliar_share(self) -> float:
        return 100 * self.unfamiliar_count / len(self.answers)

    @property
    def confidence_counts(self) -> list[int]:
        """In equal bins from 0 to 1."""
        edges = np.arange(_CONFIDENCE_BINS + 1, dtype=np.float32) / _CONFIDENCE_BINS
        return list(map(int, np.histogram(self.own_answers.confidence.clip(0, 1), edges)[0]))

    def least_sure(self, count: int) -> pd.DataFrame:
        return self.own_answers.nsmallest(count, "confidence")

    def most_unfamiliar(self, count: int) -> pd.DataFrame:
        """Where too few are unfamiliar, those nearest to the limit follow."""
        return self.predictions.nlargest(count, "strangeness")
