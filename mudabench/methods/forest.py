"""A random forest baseline that can be saved without pickle."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mudabench.core.names import PROTOCOLS
from mudabench.interface.base import Matrix, ShallowMethod, SourceFeatures
from mudabench.interface.registry import register

_NO_CHILD = -1  # scikit-learn's mark of a leaf


@register("forest")
class Forest(ShallowMethod):
    """scikit-learn's random forest on the pooled sources. It uses nothing of the target."""

    title = "Random forest"
    citation = "Breiman, 2001. Random Forests"
    protocols = PROTOCOLS
    model_holds = (
        "trees whose thresholds lie halfway between two source samples' values, and whose leaves often give one "
        "sample's class. Share it only as you would share that data."
    )

    def fit(self, sources: Sequence[SourceFeatures], target: Matrix) -> None:
        """Fit the forest, and keep the nodes of all its trees end to end in arrays.

        Arrays can be saved safely, whereas scikit-learn's own object could only be pickled.
        """
        from sklearn.ensemble import RandomForestClassifier  # slow to import

        x = np.concatenate([source.x for source in sources])
        y = np.concatenate([source.y for source in sources])
        forest = RandomForestClassifier().fit(x, y)  # it draws from NumPy's global generator, which the run seeds
        trees = [estimator.tree_ for estimator in forest.estimators_]
        self.classes = forest.classes_
        self.roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        self.features = np.concatenate([tree.feature for tree in trees])
        self.thresholds = np.concatenate([tree.threshold for tree in trees])
        self.children = np.concatenate([np.c_[tree.children_left, tree.children_right] for tree in trees])
        # Most leaves hold one class, so each distinct row of class shares is stored only once.
        leaves = self.children[:, 0] == _NO_CHILD
        shares = np.concatenate([tree.value[tree.children_left == _NO_CHILD, 0] for tree in trees])
        self.shares, share_of_leaf = np.unique(shares, axis=0, return_inverse=True)
        self.share_rows = np.zeros(len(leaves), np.int64)
        self.share_rows[leaves] = share_of_leaf.ravel()  # NumPy 2.0.0 gives a column

    def predict(self, x: Matrix) -> Matrix:
        probabilities = np.zeros((len(x), self.context.num_classes))
        for leaves in tree_leaves(x, self.roots, self.features, self.thresholds, self.children):
            probabilities[:, self.classes] += self.shares[self.share_rows[leaves]]
        return probabilities / len(self.roots)


def tree_leaves(
    x: NDArray[Any], roots: NDArray[Any], features: NDArray[Any], thresholds: Matrix, children: NDArray[Any]
) -> NDArray[np.int64]:
    """Return the leaf that each sample reaches in each tree, with shape (trees, samples).

    The trees' nodes lie end to end from `roots`, and a node's `children` are counted from its own tree's root.
    """
    if features.max() >= x.shape[1]:
        raise ValueError("a tree asks for a feature that the samples lack")
    values = x.astype(np.float32).ravel()  # scikit-learn's trees compare in float32
    root_of = np.repeat(roots, len(x))
    row_start = np.tile(np.arange(len(x)) * x.shape[1], len(roots))
    nodes = root_of.copy()
    is_branch = children[:, 0] != _NO_CHILD
    descending = np.flatnonzero(is_branch[nodes])
    while len(descending):
        parents = nodes[descending]
        goes_right = values[row_start[descending] + features[parents]] > thresholds[parents]
        reached = root_of[descending] + children.ravel()[2 * parents + goes_right]
        if (reached <= parents).any():  # a damaged file could otherwise cause an endless loop
            raise ValueError("a tree's node comes before its parent")
        nodes[descending] = reached
        descending = descending[is_branch[reached]]
    return nodes.reshape(len(roots), len(x))
