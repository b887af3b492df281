"""All the numbers that `adapt` reports: the held-out validation, the predictions, and their score on any labels."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from mudabench.adaptation.audits import SheetAudit
from mudabench.adaptation.scores import FEWEST_TO_SCORE, Comparison
from mudabench.adaptation.validation import ValidationSummary
from mudabench.analysis.unlabelled.collapse import FEWEST_TO_COLLAPSE, Collapse, find_collapse
from mudabench.methods.committee.findings import Metric

SURE = 0.9  # the confidence from which an answer counts as sure


class Evidence(NamedTuple):
    """Labelled samples of the new site that are enough, and random enough, to give figures."""

    comparison: Comparison
    sheet: Path | None  # None for the site's own labels. A sheet scores the answer from before it was learnt.


class ClassShare(NamedTuple):
    """One class's share of the predictions and of the sources, in percent."""

    name: str
    predicted: float
    in_sources: float


class ConfusedPair(NamedTuple):
    """How often one class was taken for another."""

    true: str
    predicted: str
    mistakes: int
    class_size: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Adaptation:
    """The results of `adapt` for one site, from which the verdict and the report are made."""

    dataset: str
    target: str
    sources: list[str]
    backbone: str | None  # None for feature files
    metric_was_asked: bool
    source_mix: dict[str, float]  # each class's share in percent, with all sources counting alike
    learnt_classes: set[str]  # those with enough labelled samples; the model never gives another
    validation: ValidationSummary
    answers: pd.DataFrame  # the model's own, with path, predicted, confidence, unfamiliar, novelty and trained_on
    audits: list[SheetAudit]
    user_labels: dict[int, str]  # the sheets' labels, by position in `answers`
    learnt_label_count: int  # how many of those the model learnt from
    on_own_labels: Comparison | None  # if the target has labels

    @property
    def metric(self) -> Metric:
        return self.validation.findings.metric

    @property
    def learnt_sources(self) -> list[str]:
        """Return the sources that were used and have a class that was learnt."""
        validation = self.validation
        return [name for name in validation.used if self.learnt_classes.intersection(validation.classes[name])]

    @property
    def evidence(self) -> Evidence | None:
        """Return the site's own labels if there are enough, and otherwise the newest sheet that gives figures."""
        if self.on_own_labels and len(self.on_own_labels) >= FEWEST_TO_SCORE:
            return Evidence(self.on_own_labels, None)
        usable = [audit for audit in self.audits if audit.gives_figures]
        return Evidence(usable[-1].comparison, usable[-1].sheet) if usable else None

    @property
    def best_labels(self) -> Evidence | None:
        """Return the evidence, or failing that any labels of the site, from which mistakes can still be listed."""
        others = [Evidence(audit.comparison, audit.sheet) for audit in reversed(self.audits) if audit.comparison]
        if self.on_own_labels:
            others.insert(0, Evidence(self.on_own_labels, None))
        return self.evidence or next(iter(others), None)

    @cached_property
    def confused_pairs(self) -> list[ConfusedPair]:
        """Return the mistakes on `best_labels`, or else on the held-out sources, with the commonest first."""
        counts = self.best_labels.comparison.confusion if self.best_labels else self.validation.confusion
        class_sizes: Counter[str] = Counter()
        for (true, _), count in counts.items():
            class_sizes[true] += count
        pairs = [
            ConfusedPair(true, predicted, count, class_sizes[true])
            for (true, predicted), count in counts.items()
            if true != predicted
        ]
        return sorted(pairs, key=lambda pair: (-pair.mistakes, pair.true, pair.predicted))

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

    @cached_property
    def collapse(self) -> Collapse | None:
        """Describe how the predictions have collapsed onto too few classes, or return None."""
        if len(self.answers) < FEWEST_TO_COLLAPSE:
            return None
        return find_collapse(self.predictions.predicted.tolist(), self.source_mix)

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
        return int(self.answers.unfamiliar.sum())
