"""All the numbers that `adapt` reports: the held-out validation, the predictions, and their score on any labels."""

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
_FEW_ERRORS_SAVED = 0.1  # a model shows skill if it saves this share of the majority-class baseline's errors


class Outcome(NamedTuple):
    """The accuracies in percent of the ensemble, and of the baseline that does not adapt."""

    adapted: float
    unadapted: float


@dataclass(frozen=True)
class ValidationSummary:
    """The committee's findings, with each source known by its name."""

    findings: Findings
    classes: Mapping[str, Sequence[str]]  # each source's classes, in the run's order of sources

    @property
    def names(self) -> list[str]:
        return list(self.classes)

    @property
    def members(self) -> list[MemberFinding]:
        """Return the ensemble's members, with the largest weight first."""
        return sorted(self.findings.members, key=lambda member: -member.weight)

    @property
    def sources(self) -> dict[str, SourceFinding]:
        return dict(zip(self.names, self.findings.sources, strict=True))

    @property
    def held_out(self) -> dict[str, tuple[Outcome, Outcome]]:
        """Return each held-out source's outcome as it is, and with some classes made rare.

        The result is empty if no source could be held out, as when only one is usable.
        """
        outcomes = {}
        for finding in sorted(self.findings.held_out, key=lambda finding: finding.source):
            plain = Outcome(finding.accuracy, finding.unadapted)
            under_tail = Outcome(finding.accuracy_under_tail, finding.unadapted_under_tail)
            outcomes[self.names[finding.source]] = (plain, under_tail)
        return outcomes

    @property
    def used(self) -> list[str]:
        """Return the sources that were learnt from, not counting the target's own labelled samples."""
        return [name for name, source in self.sources.items() if source.used and source.verdict != "trusted"]

    @property
    def learnt_classes(self) -> set[str]:
        """Return the classes that the model was trained on."""
        learnt: set[str] = set()
        for name, source in self.sources.items():
            if source.used:
                learnt.update(self.classes[name])
        return learnt

    @property
    def fewest_classes_scored(self) -> int:
        """Return the fewest classes that a held-out source was scored on. Only those that another has too count."""
        holders = Counter(each for name in self.used for each in self.classes[name])
        shared = {each for each, count in holders.items() if count > 1}
        return min(len(shared.intersection(self.classes[name])) for name in self.held_out)

    @property
    def mean_as_they_are(self) -> float:
        """Return the ensemble's mean accuracy on the held-out sources, with no class made rare."""
        return fmean(plain.adapted for plain, _ in self.held_out.values())

    @property
    def mean(self) -> Outcome:
        """Return the mean over all held-out sources, both as they are and with some classes made rare."""
        return _mean([outcome for outcomes in self.held_out.values() for outcome in outcomes])

    @property
    def worse_on(self) -> list[str]:
        """Return the held-out sources on which adapting lost a point or more."""
        means = {name: _mean(outcomes) for name, outcomes in self.held_out.items()}
        return [name for name, mean in means.items() if mean.adapted <= mean.unadapted - 1]

    @property
    def distances(self) -> dict[str, float]:
        """Return the distance of each source that was used from the others."""
        return {name: each.distance for name, each in self.sources.items() if each.used and each.distance is not None}

    def with_verdict(self, verdict: Verdict) -> dict[str, SourceFinding]:
        return {name: source for name, source in self.sources.items() if source.verdict == verdict}


def _mean(outcomes: Sequence[Outcome]) -> Outcome:
    return Outcome(fmean(each.adapted for each in outcomes), fmean(each.unadapted for each in outcomes))


@dataclass(frozen=True, kw_only=True)
class LabelledAccuracy:
    """The model's score on labelled samples that it was not trained on."""

    right: int
    total: int
    sure_right: int  # these two count only the answers with a confidence of `SURE` or more
    sure_total: int
    left_out: int  # samples that have a label, but were trained on

    @property
    def accuracy(self) -> float:
        return 100 * self.right / self.total

    @property
    def interval(self) -> tuple[float, float]:
        """Return the accuracy's 95% interval, in percent."""
        low, high = share_interval(self.right, self.total)
        return 100 * low, 100 * high


def score_answers(answers: pd.DataFrame, truth: Mapping[int, str]) -> LabelledAccuracy:
    """Score the answers on `truth`, which gives the classes of some samples by position."""
    labelled = answers.iloc[list(truth)].assign(label=list(truth.values()))
    unseen = labelled[~labelled.trained_on]
    right = unseen.predicted == unseen.label
    sure = unseen.confidence >= SURE
    return LabelledAccuracy(
        right=int(right.sum()),
        total=len(unseen),
        sure_right=int((right & sure).sum()),
        sure_total=int(sure.sum()),
        left_out=len(labelled) - len(unseen),
    )


@dataclass(frozen=True, kw_only=True)
class SheetAudit:
    """The score on one sheet of the answers that the model gave before it learnt from that sheet."""

    sheet: str
    score: LabelledAccuracy
    blank: int  # lines with no label
    is_random: bool  # whether its samples are those that were drawn
    has_moved: bool  # whether an earlier run knew other samples by its names


class ClassShare(NamedTuple):
    """One class's share of the predictions and of the sources, in percent."""

    name: str
    predicted: float
    in_sources: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Adaptation:
    """The results of `adapt` for one site, from which the closing sentences and the report are made."""

    dataset: str
    target: str
    backbone: str | None  # None for feature files
    source_mix: dict[str, float]  # each class's share in percent, with all sources counting alike
    validation: ValidationSummary
    answers: pd.DataFrame  # the model's own, with path, predicted, confidence, unfamiliar, novelty and trained_on
    audits: list[SheetAudit]
    user_labels: dict[int, str]  # the sheets' labels, by position in `answers`
    score: LabelledAccuracy | None  # on the target's own labels, if it has them

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """Return the model's answers, replaced by the user's label where there is one."""
        table = self.answers.copy()
        table.loc[list(self.user_labels), "predicted"] = list(self.user_labels.values())
        table.loc[list(self.user_labels), "confidence"] = 1
        return table

    @cached_property
    def class_shares(self) -> list[ClassShare]:
        """Return each class's shares, with the most predicted class first."""
        predicted = 100 * self.predictions.predicted.value_counts(normalize=True)
        shares = [ClassShare(name, float(predicted.get(name, 0)), share) for name, share in self.source_mix.items()]
        return sorted(shares, key=lambda share: -share.predicted)

    @property
    def collapse(self) -> Collapse | None:
        """Describe how the predictions have collapsed onto too few classes, or return None."""
        if len(self.answers) < FEWEST_TO_COLLAPSE:
            return None
        return find_collapse(self.predictions.predicted, self.source_mix)

    @property
    def unbeaten_baseline(self) -> ClassShare | None:
        """Return the sources' commonest class, if always answering it does about as well as the ensemble did."""
        commonest = max(self.class_shares, key=lambda share: share.in_sources)
        to_beat = commonest.in_sources + _FEW_ERRORS_SAVED * (100 - commonest.in_sources)
        return commonest if self.validation.held_out and self.validation.mean_as_they_are < to_beat else None

    @cached_property
    def own_answers(self) -> pd.DataFrame:
        """Return the answers for the samples that the user has not labelled."""
        return self.answers.drop(list(self.user_labels))

    @property
    def sure_share(self) -> float | None:
        """Return the percentage of the model's own answers that are sure, or None if it gave none."""
        if not len(self.own_answers):
            return None
        return 100 * float((self.own_answers.confidence >= SURE).mean())

    @property
    def unfamiliar_count(self) -> int:
        return int(self.predictions.unfamiliar.sum())

    @property
    def unfamiliar_share(self) -> float:
        return 100 * self.unfamiliar_count / len(self.answers)

    @property
    def confidence_counts(self) -> list[int]:
        """Count the model's own answers in equal bins of confidence from 0 to 1."""
        edges = np.arange(_CONFIDENCE_BINS + 1, dtype=np.float32) / _CONFIDENCE_BINS
        return list(map(int, np.histogram(self.own_answers.confidence.clip(0, 1), edges)[0]))

    def least_sure(self, count: int) -> pd.DataFrame:
        return self.own_answers.nsmallest(count, "confidence")

    def most_unfamiliar(self, count: int) -> pd.DataFrame:
        """Return the samples with the highest novelty scores, whether or not those are above the limit."""
        return self.predictions.nlargest(count, "novelty")
