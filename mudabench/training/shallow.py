"""Fitting a shallow method, with the same history as training gives."""

import time
from collections.abc import Iterable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mudabench.interface.base import Matrix, ShallowMethod, SourceFeatures
from mudabench.interface.pixel_method import PixelMethod, SourceImages
from mudabench.interface.wary_method import WaryMethod
from mudabench.modalities.pools import Pool
from mudabench.modalities.problem import Problem
from mudabench.training.contract import BrokenMethod
from mudabench.training.evaluation import Predict, take_snapshot
from mudabench.training.history import History
from mudabench.training.unknown import own_answer, with_unknowns


def _matrix(rows: Tensor) -> Matrix:
    return rows.cpu().double().numpy()


def on_tensors(method: ShallowMethod) -> Predict:
    return lambda x: method.predict(_matrix(x))


def strangeness_of(method: WaryMethod, batches: Iterable[Tensor]) -> NDArray[np.float64]:
    return np.concatenate([method.strangeness(_matrix(x)) for x in batches])


def fit_shallow(method: ShallowMethod, problem: Problem, seed: int) -> History:
    def read(pool: Pool, rows: NDArray[np.int64]) -> Matrix:
        return _matrix(pool.fetch(rows))

    def whole(pool: Pool) -> Matrix:
        return read(pool, np.arange(len(pool)))

    started = time.perf_counter()
    torch.manual_seed(seed)
    np.random.seed(seed % 2**32)  # scikit-learn draws from NumPy's global generator unless told otherwise
    sources = [(source.prediction, source.labels) for source in problem.sources if source.labels is not None]
    images = sum(len(pool) for pool, _ in sources)
    if isinstance(method, PixelMethod):
        method.fit_images([SourceImages(read=partial(read, pool), y=y) for pool, y in sources])
    else:
        method.fit([SourceFeatures(x=whole(pool), y=y) for pool, y in sources], whole(problem.target.prediction))
        images += len(problem.target.prediction)
    snapshot = take_snapshot(on_tensors(method), lambda x: x, problem, step=0)
    snapshot, rule = with_unknowns(snapshot, method, on_tensors(method), problem)
    return History(images=images, snapshots=[snapshot], distance_rule=rule, seconds=time.perf_counter() - started)


def fitted_arrays(method: ShallowMethod) -> dict[str, Tensor]:
    """All that is saved of a shallow method."""
    return {name: torch.tensor(value.copy()) for name, value in vars(method).items() if isinstance(value, np.ndarray)}


def restore_arrays(method: ShallowMethod, state: dict[str, Tensor]) -> None:
    vars(method).update({name: tensor.numpy() for name, tensor in state.items()})


def require_restorable(fitted: ShallowMethod, problem: Problem) -> None:
    """Only a shallow method's arrays are saved, so try whether they are enough."""
    loaded, x = type(fitted)(fitted.config, fitted.context), next(problem.batches(problem.scored))
    needing = "predict and is_unknown need" if problem.open_set else "predict needs"
    advice = f"a saved model would not predict the same; keep all that {needing} in NumPy array attributes"
    try:
        restore_arrays(loaded, fitted_arrays(fitted))
        same = np.array_equal(np.asarray(on_tensors(fitted)(x)), np.asarray(on_tensors(loaded)(x)))
        if problem.open_set:
            same &= np.array_equal(np.asarray(own_answer(fitted, x)), np.asarray(own_answer(loaded, x)))
    except Exception as error:
        raise BrokenMethod(f"{advice} ({error})") from error
    if not same:
        raise BrokenMethod(advice)
