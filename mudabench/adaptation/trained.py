"""One finished run of `adapt`: its stored predictions, and what only its saved model can tell."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from mudabench.adaptation.scores import Comparison
from mudabench.adaptation.validation import ValidationSummary
from mudabench.data.dataset import Domain
from mudabench.execution.job import Job
from mudabench.execution.saved_model import restore_model
from mudabench.execution.stored_predictions import own_target
from mudabench.interface.base import Matrix
from mudabench.methods.committee.method import Committee
from mudabench.modalities.pools import RowSource
from mudabench.store.folder import MODEL

_CELLS_AT_ONCE = 2**21


class TrainedRun:
    """A finished run of the committee, with its model restored."""

    def __init__(self, job: Job, site: Domain, device: torch.device) -> None:
        model = restore_model(job.folder.file(MODEL), device)
        assert isinstance(model.method, Committee)
        self.job = job
        self.classes = model.card.classes
        self._committee = model.method
        self._inputs = model.inputs
        self._site = site

        source_classes = {source.name: source.classes for source in job.spec.sources}
        self.validation = ValidationSummary(self._committee.findings(), source_classes, self.classes)
        table = own_target(job.folder)
        # The rows are in the order of the site's samples.
        self.answers = table.assign(
            novelty=job.folder.strangeness(), trained_on=table.index.isin(job.folder.in_sources())
        )

    def probabilities(self) -> NDArray[np.float32]:
        """Return every sample's probability of each of `classes`. A run stores only the largest."""
        return self._in_blocks(self._committee.predict, np.arange(len(self.answers)))

    def compare(self, labels: Mapping[int, str]) -> Comparison:
        """Pair these labels, which go by position, with the answers. Samples that were trained on are left out."""
        labelled = self.answers.iloc[list(labels)].assign(label=list(labels.values()))
        unseen = labelled[~labelled.trained_on]
        chosen = self._in_blocks(self._committee.predict_unadapted, unseen.index.to_numpy()).argmax(axis=1)
        unadapted = np.array(self.classes, object)[chosen]
        return Comparison(unseen[["label"]].assign(answer=unseen.predicted, unadapted=unadapted))

    @cached_property
    def _features(self) -> RowSource:
        """Return the site's samples as the committee takes them. A backbone's features come from the cache."""
        return self._inputs.prediction_array(self._site.scored.samples)

    def _in_blocks(self, predict: Callable[[Matrix], Matrix], rows: NDArray[np.intp]) -> NDArray[np.float32]:
        probabilities = np.empty((len(rows), len(self.classes)), np.float32)
        step = max(1, _CELLS_AT_ONCE // max(self._features.shape[1], len(self.classes)))
        for start in range(0, len(rows), step):
            block = slice(start, start + step)
            probabilities[block] = predict(self._features[rows[block]].astype(np.float64))
        return probabilities
