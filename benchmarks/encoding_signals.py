"""One contestant's turn at encoding signals. It imports only its own library, since aeon needs another NumPy.

python -m benchmarks.encoding_signals kernels|aeon SIGNALS.npz
"""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

FEATURES = 2016

Encoder = Callable[[NDArray[Any]], NDArray[Any]]


def fit_kernels(sources: NDArray[Any]) -> Encoder:
    import torch

    from mudabench.nn.signals import KERNEL_FEATURES, Kernels

    assert KERNEL_FEATURES == FEATURES
    kernels = Kernels.fitted_to(torch.from_numpy(sources))
    return lambda signals: kernels.features(torch.from_numpy(signals)).numpy()


def fit_aeon(sources: NDArray[Any]) -> Encoder:
    from aeon.transformations.collection.convolution_based import MiniRocket

    threads = int(os.environ["OMP_NUM_THREADS"])
    encode: Encoder = MiniRocket(n_kernels=FEATURES, n_jobs=threads, random_state=0).fit(sources).transform
    return encode


def main(contestant: str, file: str) -> None:
    """Print the speed of encoding, and the mean accuracy of ridge regression over the targets."""
    with np.load(file) as arrays:
        x, y, sites, targets = (arrays[name] for name in ("x", "y", "sites", "targets"))
    speeds = []
    accuracies = []
    for target in targets:
        is_source = sites != target
        mean = x[is_source].mean(axis=(0, 2), keepdims=True)
        spread = x[is_source].std(axis=(0, 2), keepdims=True)
        scaled = (x - mean) / spread
        encode = {"kernels": fit_kernels, "aeon": fit_aeon}[contestant](scaled[is_source])
        encode(scaled[:8])  # aeon compiles its loops at the first call.
        started = time.perf_counter()
        features = encode(scaled)
        speeds.append(len(x) / (time.perf_counter() - started))
        assert features.shape[1] == FEATURES
        ridge = make_pipeline(StandardScaler(), RidgeClassifier(alpha=FEATURES))
        ridge.fit(features[is_source], y[is_source])
        accuracies.append(100 * ridge.score(features[~is_source], y[~is_source]))
    print(json.dumps({"windows a second": float(np.median(speeds)), "% by ridge": float(np.mean(accuracies))}))


if __name__ == "__main__":
    main(*sys.argv[1:])
