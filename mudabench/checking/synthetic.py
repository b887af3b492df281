"""Problems made of noise, for trying a method or timing it without touching real data."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mudabench.modalities.inputs import Inputs
from mudabench.modalities.pools import Part, Pool
from mudabench.modalities.problem import DomainData, Problem, class_counts


def synthetic_problem(
    inputs: Inputs, source_classes: Sequence[Sequence[int]], *, rows: int, shape: tuple[int, ...], seed: int = 0
) -> Problem:
    """Return a problem in which each domain has `rows` noisy samples of this `shape`. Images take the recipe's.

    A sample is the sum of its class's pattern, its domain's pattern and noise.
    """
    random = np.random.default_rng(seed)
    num_classes = 1 + max(map(max, source_classes))

    arrays: dict[str, NDArray[Any]] = {}

    @functools.cache
    def patterns(shape: tuple[int, ...]) -> NDArray[Any]:
        return random.standard_normal((num_classes, *shape), np.float32)

    def domain(name: str, classes: Sequence[int], *, labelled: bool) -> DomainData:
        labels = np.resize(np.array(classes), rows)

        def noise(shape: tuple[int, ...]) -> NDArray[Any]:
            array: NDArray[Any] = patterns(shape)[labels] + random.standard_normal((rows, *shape), np.float32)
            array += random.standard_normal(shape, np.float32) / 2
            return array

        arrays[name] = inputs.made_up_array(noise, shape)
        pool = Pool([Part(arrays[name], np.arange(rows))], inputs.device, resident=True)
        return DomainData(name=name, training=pool, prediction=pool, labels=labels if labelled else None)

    target = domain("target", range(num_classes), labelled=False)
    sources = tuple(domain(f"source {j}", owned, labelled=True) for j, owned in enumerate(source_classes))
    names = [f"class {label}" for label in range(num_classes)]
    counts = class_counts(sources, num_classes)
    return Problem(
        context=inputs.context(names, source_classes, counts, rows, inputs.input_shape(arrays[target.name])),
        sources=sources,
        held_out=(),
        target=target,
        scored=target.prediction,
        view=inputs.view(),
        device=inputs.device,
    )
