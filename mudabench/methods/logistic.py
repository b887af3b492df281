"""A logistic regression baseline."""

from collections.abc import Sequence

import numpy as np

from mudabench.core.names import PROTOCOLS
from mudabench.interface.base import Matrix, ShallowMethod, SourceFeatures
from mudabench.interface.registry import register

_MOST_ITERATIONS = 10_000  # scikit-learn's 100 often stop short of the minimum


@register("logistic")
class Logistic(ShallowMethod):
    """scikit-learn's logistic regression on the pooled sources, standardised. It uses nothing of the target."""

    title = "Logistic regression"
    citation = "Pedregosa et al., 2011. Scikit-learn: Machine Learning in Python"
    protocols = PROTOCOLS
    model_holds = "each feature's mean and spread over the sources and its weights, and no sample."

    def fit(self, sources: Sequence[SourceFeatures], target: Matrix) -> None:
        from sklearn.linear_model import LogisticRegression  # slow to import
        from sklearn.preprocessing import StandardScaler

        x = np.concatenate([source.x for source in sources])
        y = np.concatenate([source.y for source in sources])
        scaler = StandardScaler().fit(x)
        self.mean = scaler.mean_
        self.spread = scaler.scale_
        self.classes = np.unique(y)
        self.weights = np.zeros((len(self.classes), x.shape[1]))
        self.biases = np.zeros(len(self.classes))
        if len(self.classes) > 1:  # scikit-learn refuses a single class, which needs no weights
            model = LogisticRegression(max_iter=_MOST_ITERATIONS).fit(scaler.transform(x, copy=False), y)
            # With two classes, scikit-learn scores only the second. The first keeps a score of 0.
            scored = len(model.coef_)
            self.weights[-scored:] = model.coef_
            self.biases[-scored:] = model.intercept_

    def predict(self, x: Matrix) -> Matrix:
        from scipy.special import softmax  # slow to import

        scores = ((x - self.mean) / self.spread) @ self.weights.T + self.biases
        probabilities = np.zeros((len(x), self.context.num_classes))
        probabilities[:, self.classes] = softmax(scores, axis=1)
        return probabilities
