"""sFRAME: templates of wavelets for each class, whose scores are the features of a linear SVM."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import softmax
from torch.nn.functional import adaptive_max_pool2d

from mudabench.interface.base import Matrix, MethodConfig, Search
from mudabench.interface.pixel_method import PixelMethod, SourceImages
from mudabench.interface.registry import register
from mudabench.methods.sframe.svm import one_against_rest
from mudabench.methods.sframe.templates import learn_templates, score
from mudabench.methods.sframe.wavelets import Maps, deformed, grey_images, normalised, respond

_GRIDS = (1, 2, 4)
_IMAGES_AT_ONCE = 16
_CONSTANT = 1e-6  # a feature with a smaller spread is ignored
_NEVER = -1e30  # the score of a class whose images were all held out


@register("sframe")
class SparseFrame(PixelMethod):
    """Learn templates of Gabor wavelets for each class, and classify an image by how well and where they match."""

    title = "sFRAME"
    citation = "Xie et al., 2015. Learning Sparse FRAME Models for Natural Image Patterns"
    protocols = ("single-best", "source-combine", "multi-source")
    photograph_side = 100

    class Config(MethodConfig):
        templates: int = Field(default=3, ge=1, description="for each class")
        wavelets: Annotated[int, Search(20, 80, log=True)] = Field(
            default=40, ge=1, description="cosine and sine pairs in a template"
        )
        rounds: int = Field(default=3, ge=1, description="of hard EM")
        examples: int = Field(default=20, ge=1, description="the most images of a class and source behind templates")
        cost: Annotated[float, Search(0.005, 50, log=True)] = Field(default=5.0, gt=0, description="the SVM's C")

    def fit_images(self, sources: Sequence[SourceImages]) -> None:
        """Learn each class's templates, and then the SVM on all the sources' images."""
        config = self.config
        labels = np.concatenate([source.y for source in sources])
        codebook = [
            learn_templates(
                self._examples(sources, label), templates=config.templates, pairs=config.wavelets, rounds=config.rounds
            )
            for label in np.unique(labels)
        ]
        self.places = np.concatenate([places for places, _ in codebook])
        self.weights = np.concatenate([weights for _, weights in codebook])
        features = []
        for source in sources:
            features += [self.embed(source.read(rows)) for rows in _chunks(len(source.y))]
        self._fit_classifier(np.concatenate(features), labels)

    def _examples(self, sources: Sequence[SourceImages], label: int) -> Maps:
        """Draw from each source the grey images that one class's templates are learnt from."""
        images = []
        for source in sources:
            rows = np.flatnonzero(source.y == label)
            if len(rows):
                chosen = torch.randperm(len(rows))[: self.config.examples].numpy()
                images.append(grey_images(source.read(rows[chosen])))
        return np.concatenate(images)

    def _fit_classifier(self, features: Matrix, labels: NDArray[np.int64]) -> None:
        """Fit the SVM to standardised features, and fold the standardisation into its slopes and intercepts."""
        mean = features.mean(axis=0)
        spread = features.std(axis=0)
        spread[spread < _CONSTANT] = np.inf
        with_ones = np.column_stack([(features - mean) / spread, np.ones(len(features))])
        solution = one_against_rest(with_ones, labels, self.config.cost)
        seen = np.unique(labels)
        classes = self.context.num_classes
        self.slopes = np.zeros((len(mean), classes))
        self.intercepts = np.full(classes, _NEVER)
        self.slopes[:, seen] = solution[:-1] / spread[:, None]
        self.intercepts[seen] = solution[-1] - mean @ self.slopes[:, seen]

    def embed(self, x: Matrix) -> Matrix:
        """Return the SVM's features: each template's best score in each cell of each grid, or 0 if that is more."""
        evidence = deformed(normalised(respond(grey_images(x))))
        scores = torch.from_numpy(score(evidence, self.places, self.weights)).permute(3, 0, 1, 2).relu()
        return torch.cat([adaptive_max_pool2d(scores, cells).flatten(1) for cells in _GRIDS], dim=1).numpy()

    def predict(self, x: Matrix) -> Matrix:
        features = np.concatenate([self.embed(x[rows]) for rows in _chunks(len(x))])
        return np.asarray(softmax(features @ self.slopes + self.intercepts, axis=1))


def _chunks(rows: int) -> list[NDArray[np.int64]]:
    """Split the positions below `rows` into batches."""
    return np.split(np.arange(rows), range(_IMAGES_AT_ONCE, rows, _IMAGES_AT_ONCE))
