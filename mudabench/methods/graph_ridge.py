"""Ridge regression, smoothed over the target's neighbours and refitted on its own answers. No class mix is forced."""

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

MOST_NODES = 10_000  # of the graph. Other target samples are attached as new ones are, so time grows linearly
_BLOCK = 512
_SMOOTHING_ROUNDS = 30
_TEMPERATURE = 0.2
_TOLERANCE = 1e-4  # of a cosine, well above what rounding does to features on another device or in another batch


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
        target = _evenly(target, MOST_NODES)
        self._fit_components([*(_evenly(source.x, MOST_NODES) for source in sources), target])
        x, z = np.concatenate([self._reduced(source.x) for source in sources]), self._reduced(target)
        y, sizes = np.concatenate([source.y for source in sources]), np.array([len(source.y) for source in sources])
        domains = np.repeat(np.arange(len(sources)), sizes)
        if self.config.offsets:
            x -= domain_offsets(x, y, domains, self.context.num_classes)[domains]
        self.fit_reduced(x, y, 1 / sizes[domains], z)

    def fit_reduced(self, x: Matrix, y: Labels, source_weights: Matrix, z: Matrix) -> None:
        """The rest of the fit, on the sources' rows `x` and the target's `z` in a few principal directions."""
        config, classes = self.config, self.context.num_classes
        if len(z) == 1:  # a graph needs two nodes
            z = z.repeat(2, axis=0)
        gram, moments = _normal_equations(x, y, _balanced(source_weights, y, 1), classes)
        spread = (np.trace(gram[:-1, :-1]) - np.square(gram[-1, :-1]).sum()) / x.shape[1]
        ridge = np.diag([*[config.penalty * max(spread, 1e-12)] * x.shape[1], 0])  # the intercept is free

        graph = self._fit_graph(z)
        self._classify(z, graph, np.linalg.solve(gram + ridge, moments))
        for _ in range(config.rounds):
            guessed, share = self.beliefs.argmax(axis=1), config.target_share
            weights = _balanced(self.beliefs.max(axis=1), guessed, config.balance)
            target_gram, target_moments = _normal_equations(z, guessed, weights, classes)
            mixed = (1 - share) * gram + share * target_gram + ridge, (1 - share) * moments + share * target_moments
            self._classify(z, graph, np.linalg.solve(*mixed))

    def predict(self, x: Matrix) -> Matrix:
        return self.predict_reduced(self._reduced(x))

    def predict_reduced(self, z: Matrix) -> Matrix:
        """Each sample is joined to the graph on its own, and takes the value that a node in its place would have."""
        say = self.config.smoothing
        cosines, nearest = self._nearest(self._placed(z))
        edges = _edge_weights(cosines) * (cosines >= self.reach[nearest] - _TOLERANCE)
        alone = (1 - say) * (1 + edges.sum(axis=1, keepdims=True)) * self._probabilities(z)
        mixed = alone + say * np.einsum("nk,nkc->nc", edges, self.beliefs[nearest])
        return np.asarray(mixed / mixed.sum(axis=1, keepdims=True))

    def _tamed(self, x: Matrix) -> Matrix:
        """A root keeps a few large features from deciding every distance."""
        return unit_rows(np.sign(x) * np.abs(x) ** self.config.power)

    def _fit_components(self, domains: Sequence[Matrix]) -> None:
        from sklearn.utils.extmath import randomized_svd  # slow to import

        rows = np.concatenate([self._tamed(block).astype(np.float32) for x in domains for block in _blocks(x)])
        self.centre = rows.mean(axis=0, dtype=np.float64)
        rows -= self.centre
        directions = randomized_svd(rows, min(self.config.components, *rows.shape), n_iter=4, random_state=0)[2]
        self.directions = np.ascontiguousarray(directions.T, np.float64)

    def _reduced(self, x: Matrix) -> Matrix:
        return np.concatenate([(self._tamed(block) - self.centre) @ self.directions for block in _blocks(x)])

    def _fit_graph(self, z: Matrix) -> Any:
        """Join the samples that are among each other's nearest. Each row of the sparse result sums to 1."""
        from scipy import sparse

        self.target_centre = z.mean(axis=0)
        variances, axes = np.linalg.eigh((z - self.target_centre).T @ (z - self.target_centre) / len(z))
        # Halfway to white: else the few directions that part the commonest classes would hide the rare ones.
        self.whitening = axes * (variances + max(variances.mean(), 1e-12)) ** -0.25
        self.nodes = self._placed(z)
        cosines, nearest = self._nearest(self.nodes)
        self.reach = cosines[:, -1].copy()
        edges = _edge_weights(cosines) * (cosines >= self.reach[nearest] - _TOLERANCE)
        rows = np.repeat(np.arange(len(z)), nearest.shape[1])
        joined = sparse.csr_array((edges.ravel(), (rows, nearest.ravel())), (len(z), len(z))) + sparse.eye_array(len(z))
        return sparse.diags_array(1 / joined.sum(axis=1)) @ joined

    def _placed(self, z: Matrix) -> NDArray[np.float32]:
        return unit_rows((z - self.target_centre) @ self.whitening).astype(np.float32)

    def _nearest(self, points: NDArray[np.float32]) -> tuple[Matrix, Labels]:
        """The cosines and positions of each point's nearest nodes. A point that is a node is not its own neighbour."""
        count = min(self.config.neighbors + 1, len(self.nodes))
        by_block = [torch.from_numpy(block @ self.nodes.T).topk(count) for block in _blocks(points)]
        cosines, nearest = (torch.cat(parts).numpy() for parts in zip(*by_block, strict=True))
        kept = np.arange(count - 1) + (cosines[:, :1] > 1 - _TOLERANCE)
        return np.take_along_axis(cosines, kept, axis=1).astype(np.float64), np.take_along_axis(nearest, kept, axis=1)

    def _classify(self, z: Matrix, graph: Any, coefficients: Matrix) -> None:
        """Adopt a fit, and spread its probabilities over the graph."""
        self.coefficients, say = coefficients, self.config.smoothing
        self.temperature = np.array([_TEMPERATURE * np.sqrt(self.context.num_classes) * self._scores(z).std() + 1e-12])
        self.beliefs = unsmoothed = self._probabilities(z)
        for _ in range(_SMOOTHING_ROUNDS):
            self.beliefs = say * (graph @ self.beliefs) + (1 - say) * unsmoothed

    def _scores(self, z: Matrix) -> Matrix:
        scores: Matrix = z @ self.coefficients[:-1] + self.coefficients[-1]
        return scores

    def _probabilities(self, z: Matrix) -> Matrix:
        return torch.from_numpy(self._scores(z) / self.temperature).softmax(dim=1).numpy()


def domain_offsets(x: Matrix, y: Labels, domains: Labels, classes: int) -> Matrix:
    """Fit sample = class mean + domain offset. Only classes that domains share say anything of their offsets."""
    membership = np.eye(domains.max() + 1)[domains]
    within = membership - (_class_sums(membership, y, classes) / np.bincount(y, minlength=classes).clip(1)[:, None])[y]
    return np.asarray(np.linalg.pinv(within.T @ within, rcond=1e-9) @ (within.T @ x))


def _balanced(weights: Matrix, y: Labels, balance: float) -> Matrix:
    evened = weights / np.bincount(y, weights)[y] ** balance
    return np.asarray(evened / evened.sum())


def _normal_equations(x: Matrix, y: Labels, weights: Matrix, classes: int) -> tuple[Matrix, Matrix]:
    """Of weighted least squares from x, and a last column of ones, to one-hot labels."""
    design = np.column_stack([x, np.ones(len(x))])
    weighted = design * weights[:, None]
    return weighted.T @ design, _class_sums(weighted, y, classes).T


def _class_sums(x: Matrix, y: Labels, classes: int) -> Matrix:
    sums = torch.zeros(classes, x.shape[1], dtype=torch.float64)
    return sums.index_add_(0, torch.from_numpy(y), torch.from_numpy(x)).numpy()


def _edge_weights(cosines: Matrix) -> Matrix:
    """Beside a sample's own weight of 1, so one that is like no other keeps its own answer."""
    return np.asarray(cosines.clip(min=0) ** 2)


def _evenly(x: Matrix, most: int) -> Matrix:
    return x if len(x) <= most else x[np.linspace(0, len(x) - 1, most).astype(int)]


def _blocks(x: NDArray[Any]) -> list[NDArray[Any]]:
    return [x[start : start + _BLOCK] for start in range(0, len(x), _BLOCK)]
