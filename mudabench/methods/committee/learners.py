"""The ensemble's two learners that do not look at the target. Its third learner is graph-ridge."""

import numpy as np

from mudabench.interface.base import Matrix
from mudabench.methods.committee.views import FeatureMatrix
from mudabench.methods.forest import Forest
from mudabench.methods.graph_ridge import Labels
from mudabench.methods.logistic import Logistic

_MOST_ITERATIONS = 60
_ROWS_PER_SPLIT = 1500  # a node is split only if it holds one row in this many, which bounds a model's size
_MOST_TRIED_COLUMNS = 12  # the columns tried at a split, which bounds the cost on wide features


class QuickLogistic(Logistic):
    """Logistic regression with scikit-learn's penalty, solved in whitened coordinates, where few steps are enough."""

    def fit_rows(self, x: Matrix, y: Labels, weights: Matrix) -> None:
        """Fit to weighted rows by L-BFGS."""
        from scipy.optimize import minimize  # slow to import

        self.classes, y = np.unique(y, return_inverse=True)
        self.mean = x.mean(axis=0)
        self.spread = np.ones(x.shape[1])
        penalty = 1 / weights.sum()
        shares = (weights / weights.sum()).astype(np.float32)
        samples = np.arange(len(x))

        centred = x - self.mean
        variances, axes = np.linalg.eigh(centred.T @ centred / len(x))
        stretch = (variances.clip(min=0) + 100 * penalty) ** -0.5
        design = np.vstack([(centred @ (axes * stretch)).T, np.ones(len(x))]).astype(np.float32)
        penalties = penalty * np.append(stretch**2, 0)  # the intercept is free

        def loss_and_gradient(flat: Matrix) -> tuple[float, Matrix]:
            coefficients = flat.reshape(len(self.classes), -1)
            scores = coefficients.astype(np.float32) @ design
            scores -= scores.max(axis=0)
            errors = np.exp(scores.clip(min=-30))  # smaller numbers become denormal, and slow
            totals = errors.sum(axis=0)
            loss = shares @ (np.log(totals) - scores[y, samples]) + (penalties * coefficients**2).sum() / 2
            errors /= totals
            errors[y, samples] -= 1
            return float(loss), ((errors * shares) @ design.T + penalties * coefficients).ravel()

        start = np.zeros(len(self.classes) * len(design))
        options = {"maxiter": _MOST_ITERATIONS, "gtol": 1e-4}
        solved = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options).x
        solved = solved.reshape(len(self.classes), -1)
        self.weights = solved[:, :-1] @ (axes * stretch).T
        self.biases = solved[:, -1]


class ExtraTrees(Forest):
    """Extremely randomised trees (Geurts et al., 2006), each of which votes for one class."""

    def fit_rows(self, x: FeatureMatrix, y: Labels, weights: Matrix, count: int) -> None:
        """Grow `count` trees on weighted rows, and keep their nodes in the arrays that `Forest` predicts from."""
        from sklearn.ensemble import ExtraTreesClassifier  # slow to import

        tried = min(round(x.shape[1] ** 0.5), _MOST_TRIED_COLUMNS)
        forest = ExtraTreesClassifier(count, max_features=tried, min_samples_split=max(2, len(y) // _ROWS_PER_SPLIT))
        forest.fit(np.asfortranarray(x), y, weights)  # it draws from NumPy's global generator, which the run seeds
        trees = [estimator.tree_ for estimator in forest.estimators_]
        self.classes = forest.classes_
        self.shares = np.eye(len(forest.classes_))
        self.roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        self.features = np.concatenate([tree.feature for tree in trees], dtype=np.int32)
        self.thresholds = np.concatenate([tree.threshold for tree in trees])
        self.children = np.concatenate(
            [np.c_[tree.children_left, tree.children_right] for tree in trees], dtype=np.int32
        )
        self.share_rows = np.concatenate([tree.value[:, 0].argmax(axis=1) for tree in trees], dtype=np.int32)
