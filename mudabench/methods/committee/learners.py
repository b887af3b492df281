"""The ways in which the committee's members learn.

Those that are linear return coefficients: a column for each class, with the biases in the last row.
"""

import numpy as np

from mudabench.interface.base import Context, Matrix
from mudabench.methods.committee.members import Linear, Trees
from mudabench.methods.committee.views import FEWEST, ClassMoments, FeatureMatrix, class_mix
from mudabench.methods.graph_ridge import GraphRidge, Labels, class_balanced, normal_equations
from mudabench.nn.logistic_solver import LogisticModel

_ROWS_PER_SPLIT = 1500  # a node is split only if it holds one row in this many, which bounds a model's size
_MOST_TRIED_COLUMNS = 12  # the columns tried at a split, which bounds the cost on wide features
_SHRINKAGE = 0.1  # of a covariance, toward a sphere
_EVIDENCE = 100  # a site counts as at most this many rows, since its classes are not really Gaussian
_PRIOR_ROWS = 5  # the sources' class mix counts as this many rows
_OFFSET_ROUNDS = 30
_TARGET_SHARE = 0.9  # of the weight, in the last fit to a site's pseudo-labels
_PENALTY = 0.1  # of that fit, as a multiple of a direction's mean variance
_TEMPERATURE = 0.2


def logistic_member(model: LogisticModel, classes: int) -> Linear:
    """Return a fitted logistic regression as a member."""
    weights = np.zeros((len(model.mean), classes))
    weights[:, model.classes] = model.weights.T
    biases = np.full(classes, -np.inf)
    biases[model.classes] = model.biases
    return Linear(centre=model.mean, spread=model.spread, weights=weights, biases=biases)


def extra_trees(x: FeatureMatrix, y: Labels, weights: Matrix, classes: int, count: int) -> Trees:
    """Grow extremely randomised trees (Geurts et al., 2006). A threshold is drawn at random, and is no row's value."""
    from sklearn.ensemble import ExtraTreesClassifier  # slow to import

    forest = ExtraTreesClassifier(
        count,
        max_features=min(round(x.shape[1] ** 0.5), _MOST_TRIED_COLUMNS),
        min_samples_split=max(2, len(y) // _ROWS_PER_SPLIT),
        min_samples_leaf=FEWEST,
    )
    forest.fit(np.asfortranarray(x), y, weights)  # it draws from NumPy's global generator, which the run seeds
    trees = [estimator.tree_ for estimator in forest.estimators_]
    return Trees(
        roots=np.cumsum([0, *(tree.node_count for tree in trees[:-1])]),
        features=np.concatenate([tree.feature for tree in trees], dtype=np.int32),
        thresholds=np.concatenate([tree.threshold for tree in trees]),
        children=np.concatenate([np.c_[tree.children_left, tree.children_right] for tree in trees], dtype=np.int32),
        votes=np.concatenate([forest.classes_[tree.value[:, 0].argmax(axis=1)] for tree in trees], dtype=np.int32),
        class_weights=np.ones(classes),
    )


class OffsetDiscriminant:
    """Linear discriminant analysis for a site that has an offset of its own, and a class mix of its own.

    Either could explain why a site's mean differs from the sources'. The shape of its rows tells them apart.
    """

    def __init__(self, x: Matrix, y: Labels, offsets: Matrix, classes: int) -> None:
        """Learn the classes from the sources' rows. `offsets` has, for each row, the offset of its source."""
        x = x - offsets
        means = ClassMoments.of(x, y, classes).means
        variances, axes = np.linalg.eigh((x - means[y]).T @ (x - means[y]) / len(y))
        self._whitening = axes / np.sqrt((1 - _SHRINKAGE) * variances + _SHRINKAGE * variances.mean() + 1e-12)
        self._means = means @ self._whitening
        self._prior = class_mix(y, classes) + 1e-9
        self._offset_variance = 2 * np.square(offsets @ self._whitening).mean() + 1e-3

    def coefficients_for(self, site: Matrix) -> Matrix:
        """Fit the site's offset and class mix by EM, starting from each explanation, and keep the likelier result."""
        site = site @ self._whitening
        mean = site.mean(axis=0)
        products = site @ self._means.T
        starts = (np.zeros(len(mean)), mean - self._prior @ self._means)
        _, biases = max((self._fit(products, mean, offset) for offset in starts), key=lambda fit: fit[0])
        return np.vstack([self._whitening @ self._means.T, biases])

    def _fit(self, products: Matrix, mean: Matrix, offset: Matrix) -> tuple[float, Matrix]:
        """Return the log-posterior, up to a constant, and the biases that EM reaches from this offset."""
        from scipy.special import logsumexp, softmax  # slow to import

        rows = min(len(products), _EVIDENCE)
        lengths = np.square(self._means).sum(axis=1) / 2
        mix = self._prior
        for _ in range(_OFFSET_ROUNDS):
            found = softmax(products + np.log(mix) - self._means @ offset - lengths, axis=1).mean(axis=0)
            mix = (rows * found + _PRIOR_ROWS * self._prior) / (rows + _PRIOR_ROWS)
            variance = max(self._offset_variance, np.square(offset).mean())  # a site may lie further than any source
            offset = (mean - found @ self._means) * rows * variance / (rows * variance + 1)
        biases = np.log(mix) - self._means @ offset - lengths
        likelihood = logsumexp(products + biases, axis=1).mean() + mean @ offset - offset @ offset / 2
        prior = _PRIOR_ROWS * self._prior @ np.log(mix) - offset @ offset / (2 * variance)
        return float(rows * likelihood + prior), biases


def self_trained(x: Matrix, y: Labels, weights: Matrix, site: Matrix, context: Context) -> tuple[Matrix, Matrix]:
    """Label the site by graph-ridge, and return a ridge regression that is fitted to those labels and the sources'.

    The graph itself is not kept, since its nodes are the site's samples.
    """
    classes = context.num_classes
    graph_ridge = GraphRidge(GraphRidge.Config(), context)
    graph_ridge.fit_reduced(x, y, weights, site)
    labels = graph_ridge.beliefs.argmax(axis=1)
    site_weights = _TARGET_SHARE * class_balanced(graph_ridge.beliefs.max(axis=1), labels, 0.5)
    source_weights = class_balanced(weights, y, 1)

    # A class's coefficients would resemble its few samples at the site, so the sources' samples take their weight.
    is_few = np.bincount(labels, minlength=classes) < FEWEST
    handed_over = is_few * np.bincount(labels, site_weights, classes) * len(np.unique(y))
    source_weights *= 1 - _TARGET_SHARE + handed_over[y]
    site_weights[is_few[labels]] = 0

    both = np.concatenate([x, site])
    gram, moments = normal_equations(both, np.r_[y, labels], np.r_[source_weights, site_weights], classes)
    penalties = np.append(np.full(x.shape[1], _PENALTY * site.var(axis=0).mean() + 1e-9), 0)
    ridge = np.linalg.solve(gram + np.diag(penalties), moments)
    return _tempered(ridge, site), _tempered(_gaussian_em(x, y, site, graph_ridge.beliefs), site)


def _gaussian_em(x: Matrix, y: Labels, site: Matrix, beliefs: Matrix) -> Matrix:
    from scipy.special import softmax

    source_means = ClassMoments.of(x, y, beliefs.shape[1]).means
    source_covariance = (x - source_means[y]).T @ (x - source_means[y]) / len(x)
    squares = site.T @ site
    members = beliefs
    for _ in range(5):
        sizes = members.sum(axis=0)
        sums = members.T @ site
        means = (sums + 2 * source_means) / (sizes + 2)[:, None]
        covariance = (squares - sums.T @ means - means.T @ sums + (means.T * sizes) @ means + 20 * source_covariance) / (len(site) + 20)
        covariance = 0.9 * covariance + (0.1 * np.trace(covariance) / len(covariance) + 1e-12) * np.eye(len(covariance))
        weights = np.linalg.solve(covariance, means.T)
        biases = -(means.T * weights).sum(axis=0) / 2
        members = softmax(site @ weights + biases + np.log(beliefs + 1e-9), axis=1)
    return np.vstack([weights, biases + np.log(sizes + 1)])


def _tempered(coefficients: Matrix, site: Matrix) -> Matrix:
    """Scale the coefficients so that their scores on the site serve as logits, by graph-ridge's rule."""
    scores = site @ coefficients[:-1] + coefficients[-1]
    spread = (scores - scores.mean(axis=1, keepdims=True)).std()
    return np.asarray(coefficients / (_TEMPERATURE * np.sqrt(scores.shape[1]) * spread + 1e-12))
