"""Fitting a shallow method, with the same history as training gives."""

import time

import numpy as np
import torch
from torch import Tensor

from mudabench.data.pools import Pool
from mudabench.engine.evaluation import Predict, take_snapshot
from mudabench.engine.history import History
from mudabench.engine.problem import Problem
from mudabench.methods.base import Matrix, ShallowMethod, SourceFeatures


def _matrix(rows: Tensor) -> Matrix:
    return rows.cpu().double().numpy()


def on_tensors(method: ShallowMethod) -> Predict:
    return lambda x: method.predict(_matrix(x))


def fit_shallow(method: ShallowMethod, problem: Problem, seed: int) -> History:
    def whole(pool: Pool) -> Matrix:
        return _matrix(pool.fetch(np.arange(len(pool))))

    started = time.perf_counter()
    torch.manual_seed(seed)
    np.random.seed(seed % 2**32)  # scikit-learn draws from NumPy's global generator unless told otherwise
    sources = [SourceFeatures(x=whole(s.prediction), y=s.labels) for s in problem.sources if s.labels is not None]
    target = whole(problem.target.prediction)
    method.fit(sources, target)
    return History(
        images=len(target) + sum(len(source.y) for source in sources),
        snapshots=[take_snapshot(on_tensors(method), problem, step=0)],
        seconds=time.perf_counter() - started,
    )
