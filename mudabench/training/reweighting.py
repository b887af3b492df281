"""Re-weights a method's predictions by an estimate of the target's class mix."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mudabench.interface.base import Context
from mudabench.modalities.pools import Pool
from mudabench.modalities.problem import Problem
from mudabench.nn import Prediction
from mudabench.training.contract import checked_prediction
from mudabench.training.evaluation import Predict, predict_pool

_SMALLEST_WEIGHT = 1e-12  # so that an image whose only class is estimated to be absent still has an answer


def rlls(confusion: NDArray[Any], target_mean: NDArray[Any], samples: int) -> NDArray[np.float64]:
    """Estimate each class's share in the target over its share in the source, by a variant of RLLS.

    The result is 1 + θ, where θ ≥ −1 minimises

        ‖Cθ − (μ − C·1)‖ + ρ‖θ‖,  ρ = 0.03 (2ℓ / 3n + √(2ℓ / n)),  ℓ = ln 40K.

    P is a sample's probabilities of the K classes. C[p, y] is the mean of P_p·[label = y] over n held-out source
    samples, and μ is the target's mean P.
    """
    from scipy.optimize import minimize  # slow to import

    mean_shift = target_mean - confusion.sum(axis=1)
    log_term = math.log(40 * len(confusion))
    penalty = 0.03 * (2 * log_term / (3 * samples) + math.sqrt(2 * log_term / samples))

    def objective(theta: NDArray[Any], softness: float) -> tuple[float, NDArray[Any]]:
        residual = confusion @ theta - mean_shift
        residual_norm = math.sqrt(residual @ residual + softness**2)
        theta_norm = math.sqrt(theta @ theta + softness**2)
        value = residual_norm + penalty * theta_norm
        gradient = confusion.T @ residual / residual_norm + penalty * theta / theta_norm
        return value, gradient

    theta = np.zeros(len(confusion))
    bounds = [(-1, None)] * len(confusion)
    # A norm has a kink at 0, where the answer often lies. `softness` rounds the kink off, and less so in each pass.
    for softness in (1e-2, 1e-4, 1e-6):
        options = {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 2000}
        theta = minimize(objective, theta, (softness,), "L-BFGS-B", jac=True, bounds=bounds, options=options).x
    return 1 + theta


def class_weights(predict: Predict, problem: Problem) -> Tensor:
    """Return each class's estimated share of the target, divided by its share in the method's training."""
    classes = problem.context.num_classes

    def sums_by_label(pool: Pool, labels: NDArray[np.int64], label_count: int) -> NDArray[Any]:
        """Return the sum of the predicted probabilities of the samples with each label."""
        sums = torch.zeros(label_count, classes, dtype=torch.float64)
        seen = 0

        def add(probabilities: Tensor) -> None:
            nonlocal seen
            rows = probabilities.double()
            batch_labels = torch.from_numpy(labels[seen : seen + len(rows)])
            sums.index_add_(0, batch_labels, rows / rows.sum(dim=1, keepdim=True))
            seen += len(rows)

        predict_pool(predict, problem, pool, add)
        return sums.numpy()

    held_out = [(source.prediction, source.labels) for source in problem.held_out if source.labels is not None]
    samples = sum(len(pool) for pool, _ in held_out)
    target = problem.target.prediction
    confusion = np.sum([sums_by_label(pool, labels, classes) for pool, labels in held_out], axis=0).T / samples
    # The target has no labels here, so all its samples are summed under label 0.
    target_mean = sums_by_label(target, np.zeros(len(target), np.int64), 1)[0] / len(target)
    source_mix = confusion.sum(axis=0)
    target_mix = rlls(confusion, target_mean, samples) * source_mix

    trained_mix = np.mean(problem.context.source_shares, axis=0)
    known = (source_mix > 0) & (trained_mix > 0)  # a class with no held-out sample keeps a weight of 1
    weights = np.divide(target_mix, trained_mix, out=np.ones(classes), where=known)
    return torch.tensor(weights.clip(min=_SMALLEST_WEIGHT), dtype=torch.float32)


def reweighted(predict: Predict, weights: Tensor, context: Context) -> Predict:
    """Return a `predict` whose probabilities are multiplied by `weights` and rescaled. Each head's stay unchanged."""

    def answer(x: Tensor) -> object:
        prediction = predict(x)
        probabilities = checked_prediction(prediction, len(x), context)[0] * weights
        probabilities = probabilities / probabilities.sum(dim=1, keepdim=True)
        return replace(prediction, probabilities=probabilities) if isinstance(prediction, Prediction) else probabilities

    return answer
