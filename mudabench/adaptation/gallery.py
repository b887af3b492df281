"""Choosing the samples that the report shows, and preparing them for the page."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from mudabench.adaptation.answer import Adaptation
from mudabench.data.dataset import Dataset, Domain
from mudabench.modalities.problem import find_domain
from mudabench.modalities.showing import Differences, ShownSample

_SMALL_PICTURE = 128
_LARGE_PICTURE = 256
_DOUBTFUL_SAMPLES = 6
_CLASSES_SIDE_BY_SIDE = 6
_EXAMPLES = 3


class Exhibit(NamedTuple):
    """A sample on the page."""

    sample: ShownSample
    name: str  # of the sample, or of the site for an example from a source
    id: str = ""
    answer: str = ""
    confidence: float = 0


class ClassExamples(NamedTuple):
    """Samples of one class at the sources, beside samples of the target that were predicted as that class."""

    name: str
    at_sources: list[Exhibit]
    at_target: list[Exhibit]


@dataclass(frozen=True)
class Gallery:
    """The samples of a report. No answer is shown for those on the next sheet, since that would bias its labels."""

    adaptation: Adaptation
    dataset: Dataset
    sheet_rows: Sequence[int]

    def to_label(self) -> list[Exhibit]:
        return self._of_target(self.adaptation.answers.loc[list(self.sheet_rows)], _LARGE_PICTURE)

    def least_sure(self) -> list[Exhibit]:
        return self._with_answers(self._showable.nsmallest(_DOUBTFUL_SAMPLES, "confidence"))

    def most_unfamiliar(self) -> list[Exhibit]:
        unfamiliar = self._showable[self._showable.unfamiliar]
        return self._with_answers(unfamiliar.nlargest(_DOUBTFUL_SAMPLES, "novelty"))

    def differences(self) -> Differences | None:
        return self.dataset.modality.differences(self._sources, self._target)

    def side_by_side(self) -> list[ClassExamples]:
        """Return examples of the most predicted classes, if samples can be told apart by eye."""
        if not self.dataset.modality.has_pictures:
            return []
        examples = []
        for share in self.adaptation.class_shares[:_CLASSES_SIDE_BY_SIDE]:
            # Samples are in the order of a hash, so the first ones are random.
            predicted = self._showable[self._showable.predicted == share.name].head(_EXAMPLES)
            at_target = self._of_target(predicted, _SMALL_PICTURE)
            examples.append(ClassExamples(share.name, self._of_sources(share.name), at_target))
        return examples

    @property
    def _target(self) -> Domain:
        return find_domain(self.dataset, self.adaptation.target)

    @property
    def _sources(self) -> list[Domain]:
        return [find_domain(self.dataset, name) for name in self.adaptation.validation.used]

    @cached_property
    def _showable(self) -> pd.DataFrame:
        """Return the answers that may be shown: not those for the sheet's samples, or for copies of them."""
        digests = self._target.train.samples.digests
        on_sheet = {digests[row] for row in self.sheet_rows}
        answers = self.adaptation.own_answers
        return answers[np.array([digests[row] not in on_sheet for row in answers.index], bool)]

    def _show(self, domain: Domain, rows: Sequence[int], size: int) -> list[ShownSample]:
        return self.dataset.modality.show(domain, rows, size) if rows else []

    def _of_target(self, answers: pd.DataFrame, size: int) -> list[Exhibit]:
        samples = self._show(self._target, answers.index.tolist(), size)
        ids = answers["id"] if "id" in answers else [""] * len(answers)
        return [Exhibit(*fields) for fields in zip(samples, answers.path, ids, strict=True)]

    def _with_answers(self, answers: pd.DataFrame) -> list[Exhibit]:
        exhibits = self._of_target(answers, _SMALL_PICTURE)
        return [
            exhibit._replace(answer=row.predicted, confidence=row.confidence)
            for exhibit, row in zip(exhibits, answers.itertuples(), strict=True)
        ]

    def _of_sources(self, class_name: str) -> list[Exhibit]:
        """Return examples of a class, from as many different sources as have it."""
        if class_name not in self.dataset.classes:  # It is known only from a sheet.
            return []
        label = self.dataset.classes.index(class_name)
        candidates = []
        for source in self._sources:
            rows = np.flatnonzero(source.train.labels == label)[:_EXAMPLES]
            candidates += [(turn, source, int(row)) for turn, row in enumerate(rows)]
        candidates.sort(key=lambda candidate: candidate[0])
        return [
            Exhibit(self._show(source, [row], _SMALL_PICTURE)[0], source.name)
            for _, source, row in candidates[:_EXAMPLES]
        ]


def data_url(sample: ShownSample) -> str:
    """Return a sample's picture as a URL that holds it."""
    assert sample.picture is not None
    kind = "jpeg" if sample.is_photograph else "png"
    content = io.BytesIO()
    sample.picture.save(content, kind)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
