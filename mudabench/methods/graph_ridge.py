"""Graph-ridge: ridge regression with label spreading and self-training on the target.

The predictions are smoothed over a graph of the target's nearest neighbours, and the regression is then refitted on
them. They are never forced toward a class mix. docs/methods/graph-ridge.md lists the steps.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field

from mudabench.core.names import PROTOCOLS
from mudabench.interface.base import Matrix, MethodConfig, Search, ShallowMethod, SourceFeatures
from mudabench.interface.registry import register
from mudabench.nn.grassmann import unit_rows

Labels = NDArray[np.int64]

# The graph's largest size. Further target samples are attached to it as new ones are, so time grows linearly.
MOST_NODES = 10_000
_BLOCK = 512
_SMOOTHING_ROUNDS = 30
_TEMPERATURE = 0.2
# Cosines this close count as equal. Rounding on another device or in another batch changes them by far less.
_TOLERANCE = 1e-4


@register("graph-ridge")
class GraphRidge(ShallowMethod):
    """A classifier for a target whose class mix is unknown."""

    title = "Graph-ridge"
    citation = "This project's own, after Zhou et al., 2004. Learning with Local and Global Consistency"
    protocols = PROTOCOLS

    class Config(MethodConfig):
        components: Annotated[int, Search(128, 512, log=True)] = Field(default=256, ge=1, description="directions kept")
        power: float = Field(default=0.5, gt=0, le=1, description="each feature's size is raised to it")
        offsets: bool = Field(default=True, description="subtract each source's offset")
        penalty: Annotated[float, Search(0.03, 3, log=True)] = Field(default=0.3, gt=0, description="the ridge's")
        neighbors: Annotated[int, Search(5, 20, log=True)] = Field(default=10, ge=1, description="of a target sample")
        smoothing: Annotated[float, Search(0.5, 0.9)] = Field(default=0.8, ge=0, le=0.95, description="the graph's say")
        rounds: Annotated[int, Search(3, 12, log=True)] = Field(default=6, ge=0, description="refits on pseudo-labels")
        target_share: Annotated[float, Search(0.2, 0.6)] = Field(default=0.4, ge=0, lt=1, description="in a refit")
        balance: Annotated[float, Search(0.5, 1)] = Field(
            default=0.75, ge=0, le=1, description="1 weighs all predicted classes alike, and 0 all samples"
        )

    def fit(self, sources: Sequence[SourceFeatures], target: Matrix) -> None:
        target = _subsample(target, MOST_NODES)
        self._fit_components([*(_subsample(source.x, MOST_NODES) for source in sources), target])
        x = np.concatenate([self._reduced(source.x) for source in sources])
        z = self._reduced(target)
        y = np.concatenate([source.y for source in sources])
        sizes = np.array([len(source.y) for source in sources])
        domains = np.repeat(np.arange(len(sources)), sizes)
        if self.config.offsets:
            x -= domain_offsets(x, y, domains, self.context.num_classes)[domains]
        self.fit_reduced(x, y, 1 / sizes[domains], z)

    def fit_reduced(self, x: Matrix, y: Labels, source_weights: Matrix, z: Matrix) -> None:
        """Fit the classifier and the graph to source rows `x` and target rows `z`, both already reduced by PCA."""
        config = self.config
        classes = self.context.num_classes
        if len(z) == 1:  # a graph needs two nodes
            z = z.repeat(2, axis=0)
        gram, moments = _normal_equations(x, y, _class_balanced(source_weights, y, 1), classes)
        mean_variance = (np.trace(gram[:-1, :-1]) - np.square(gram[-1, :-1]).sum()) / x.shape[1]
        penalty = config.penalty * max(mean_variance, 1e-12)
        penalties = [penalty] * x.shape[1] + [0]  # the intercept comes last, and is not penalised
        ridge = np.diag(penalties)

        graph = self._fit_graph(z)
        self._set_coefficients(z, graph, np.linalg.solve(gram + ridge, moments))
        for _ in range(config.rounds):
            pseudo_labels = self.beliefs.argmax(axis=1)
            share = config.target_share
            weights = _class_balanced(self.beliefs.max(axis=1), pseudo_labels, config.balance)
            target_gram, target_moments = _normal_equations(z, pseudo_labels, weights, classes)
            mixed_gram = (1 - share) * gram + share * target_gram + ridge
            mixed_moments = (1 - share) * moments + share * target_moments
            self._set_coefficients(z, graph, np.linalg.solve(mixed_gram, mixed_moments))

    def predict(self, x: Matrix) -> Matrix:
        return self.predict_reduced(self._reduced(x))

    def predict_reduced(self, z: Matrix) -> Matrix:
        """Return the probabilities of rows that are already reduced by PCA.

        Each sample is joined to the graph on its own, and takes the value that a node in its place would have.
        """
        smoothing = self.config.smoothing
        cosines, nearest = self._nearest(self._whitened(z))
        edges = _edge_weights(cosines) * (cosines >= self.reach[nearest] - _TOLERANCE)
        own_part = (1 - smoothing) * (1 + edges.sum(axis=1, keepdims=True)) * self._probabilities(z)
        mixed = own_part + smoothing * np.einsum("nk,nkc->nc", edges, self.beliefs[nearest])
        return np.asarray(mixed / mixed.sum(axis=1, keepdims=True))

    def _power_normalised(self, x: Matrix) -> Matrix:
        """Return each feature's signed root, with rows scaled to unit length.

        The root keeps a few large features from deciding every distance.
        """
        return unit_rows(np.sign(x) * np.abs(x) ** self.config.power)

    def _fit_components(self, domains: Sequence[Matrix]) -> None:
        """Find the mean and the principal directions of all domains together."""
        from sklearn.utils.extmath import randomized_svd  # slow to import

        blocks = [block for x in domains for block in _blocks(x)]
        rows = np.concatenate([self._power_normalised(block).astype(np.float32) for block in blocks])
        self.centre = rows.mean(axis=0, dtype=np.float64)
        rows -= self.centre
        components = min(self.config.components, *rows.shape)
        _, _, directions = randomized_svd(rows, components, n_iter=4, random_state=0)
        self.directions = np.ascontiguousarray(directions.T, np.float64)

    def _reduced(self, x: Matrix) -> Matrix:
        """Return the rows' coordinates in the principal directions."""
        return np.concatenate([(self._power_normalised(block) - self.centre) @ self.directions for block in _blocks(x)])

    def _fit_graph(self, z: Matrix) -> Any:
        """Return the sparse graph that joins mutual nearest neighbours, with each row scaled to sum to 1."""
        from scipy import sparse

        self.target_centre = z.mean(axis=0)
        variances, axes = np.linalg.eigh((z - self.target_centre).T @ (z - self.target_centre) / len(z))
        # The whitening goes halfway. Without it, the few directions that separate the commonest classes would hide
        # the rare ones.
        self.whitening = axes * (variances + max(variances.mean(), 1e-12)) ** -0.25
        self.nodes = self._whitened(z)
        cosines, nearest = self._nearest(self.nodes)
        # A node's reach is the cosine of its farthest neighbour. An edge within that reach is mutual.
        self.reach = cosines[:, -1].copy()
        edges = _edge_weights(cosines) * (cosines >= self.reach[nearest] - _TOLERANCE)
        rows = np.repeat(np.arange(len(z)), nearest.shape[1])
        adjacency = sparse.csr_array((edges.ravel(), (rows, nearest.ravel())), (len(z), len(z)))
        joined = adjacency + sparse.eye_array(len(z))
        return sparse.diags_array(1 / joined.sum(axis=1)) @ joined

    def _whitened(self, z: Matrix) -> NDArray[np.float32]:
        """Return the rows as the graph compares them: centred, partly whitened, and of unit length."""
        return unit_rows((z - self.target_centre) @ self.whitening).astype(np.float32)

    def _nearest(self, points: NDArray[np.float32]) -> tuple[Matrix, Labels]:
        """Return the cosines and positions of each point's nearest nodes. A node is not its own neighbour."""
        count = min(self.config.neighbors + 1, len(self.nodes))
        by_block = [torch.from_numpy(block @ self.nodes.T).topk(count) for block in _blocks(points)]
        cosines = torch.cat([block.values for block in by_block]).numpy()
        nearest = torch.cat([block.indices for block in by_block]).numpy()
        # One node too many was found. Drop the first if it is the point itself, and otherwise the last.
        is_node = cosines[:, :1] > 1 - _TOLERANCE
        kept = np.arange(count - 1) + is_node.astype(int)
        return np.take_along_axis(cosines, kept, axis=1).astype(np.float64), np.take_along_axis(nearest, kept, axis=1)

    def _set_coefficients(self, z: Matrix, graph: Any, coefficients: Matrix) -> None:
        """Store the regression's coefficients, and set `beliefs` to its probabilities smoothed over the graph."""
        self.coefficients = coefficients
        smoothing = self.config.smoothing
        self.temperature = np.array([_TEMPERATURE * np.sqrt(self.context.num_classes) * self._scores(z).std() + 1e-12])
        unsmoothed = self._probabilities(z)
        self.beliefs = unsmoothed
        for _ in range(_SMOOTHING_ROUNDS):
            self.beliefs = smoothing * (graph @ self.beliefs) + (1 - smoothing) * unsmoothed

    def _scores(self, z: Matrix) -> Matrix:
        scores: Matrix = z @ self.coefficients[:-1] + self.coefficients[-1]
        return scores

    def _probabilities(self, z: Matrix) -> Matrix:
        return torch.from_numpy(self._scores(z) / self.temperature).softmax(dim=1).numpy()


def domain_offsets(x: Matrix, y: Labels, domains: Labels, classes: int) -> Matrix:
    """Return each domain's offset in the least-squares fit of sample = class mean + domain offset.

    Only the classes that domains share carry information about their offsets.
    """
    membership = np.eye(domains.max() + 1)[domains]
    class_sizes = np.bincount(y, minlength=classes).clip(1)
    mean_membership = _class_sums(membership, y, classes) / class_sizes[:, None]
    within = membership - mean_membership[y]
    return np.asarray(np.linalg.pinv(within.T @ within, rcond=1e-9) @ (within.T @ x))


def _class_balanced(weights: Matrix, y: Labels, balance: float) -> Matrix:
    """Divide each weight by its class's total to the power `balance`, and return them scaled to sum to 1."""
    evened = weights / np.bincount(y, weights)[y] ** balance
    return np.asarray(evened / evened.sum())


def _normal_equations(x: Matrix, y: Labels, weights: Matrix, classes: int) -> tuple[Matrix, Matrix]:
    """Return XᵀWX and XᵀWY for a weighted regression onto one-hot labels Y, where X is `x` with a column of ones."""
    design = np.column_stack([x, np.ones(len(x))])
    weighted = design * weights[:, None]
    return weighted.T @ design, _class_sums(weighted, y, classes).T


def _class_sums(x: Matrix, y: Labels, classes: int) -> Matrix:
    sums = torch.zeros(classes, x.shape[1], dtype=torch.float64)
    return sums.index_add_(0, torch.from_numpy(y), torch.from_numpy(x)).numpy()


def _edge_weights(cosines: Matrix) -> Matrix:
    """Return the squared cosines, with 0 for negative ones.

    A sample's edge to itself weighs 1, so a sample that is like no other keeps its own prediction.
    """
    return np.asarray(cosines.clip(min=0) ** 2)


def _subsample(x: Matrix, most: int) -> Matrix:
    """Return at most `most` rows, evenly spaced."""
    return x if len(x) <= most else x[np.linspace(0, len(x) - 1, most).astype(int)]


def _blocks(x: NDArray[Any]) -> list[NDArray[Any]]:
    return [x[start : start + _BLOCK] for start in range(0, len(x), _BLOCK)]
