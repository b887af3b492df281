"""A logistic regression baseline."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mudabench.core.names import PROTOCOLS
from mudabench.interface.base import Matrix, ShallowMethod, SourceFeatures
from mudabench.interface.registry import register
from mudabench.nn.logistic_regression import class_probabilities, fit_tuned
from mudabench.nn.logistic_solver import LogisticModel


@register("logistic")
class Logistic(ShallowMethod):
    """Logistic regression on the pooled sources, with its penalty chosen on held-out sources."""

    title = "Logistic regression"
    citation = "Pedregosa et al., 2011. Scikit-learn: Machine Learning in Python"
    version = 2
    protocols = PROTOCOLS
    model_holds = "each feature's mean and spread over the sources and its weights, and no sample."

    def fit(self, sources: Sequence[SourceFeatures], target: Matrix) -> None:
        x = sources[0].x if len(sources) == 1 else np.concatenate([source.x for source in sources])
        y = np.concatenate([source.y for source in sources])
        self.keep(fit_tuned(x, y, domain_of_rows(sources)))

    def keep(self, model: LogisticModel) -> None:
        """Hold the model's arrays as attributes, which is how a saved model stores them."""
        self.classes = model.classes
        self.mean = model.mean
        self.spread = model.spread
        self.weights = model.weights
        self.biases = model.biases

    def predict(self, x: Matrix) -> Matrix:
        model = LogisticModel(
            classes=self.classes, mean=self.mean, spread=self.spread, weights=self.weights, biases=self.biases
        )
        return class_probabilities(model, x, self.context.num_classes)


def domain_of_rows(sources: Sequence[SourceFeatures]) -> NDArray[np.int64]:
    """Number the domain that each row came from, whether or not the protocol has pooled the sources."""
    sizes = [size for source in sources for size in source.domain_sizes or [len(source.y)]]
    return np.repeat(np.arange(len(sizes)), sizes)
