"""Problems made of noise, for trying a method or timing it without touching real data."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mudabench.data.pools import Part, Pool
from mudabench.engine.inputs import Inputs
from mudabench.engine.problem import DomainData, Problem
from mudabench.methods.base import Context


def synthetic_problem(
    inputs: Inputs, source_classes: Sequence[Sequence[int]], *, rows: int, width: int, seed: int = 0
) -> Problem:
    """Each domain has `rows` noisy images, or features of `width`, around a pattern per class and one per domain."""
    recipe, random = inputs.recipe, np.random.default_rng(seed)
    num_classes = 1 + max(map(max, source_classes))
    shape = (recipe.resize, recipe.resize, 3) if inputs.track == "full" else (width,)
    patterns = random.standard_normal((num_classes, *shape), np.float32)

    def domain(name: str, classes: Sequence[int], *, labelled: bool) -> DomainData:
        labels = np.resize(np.array(classes), rows)
        array: NDArray[Any] = patterns[labels] + random.standard_normal((rows, *shape), np.float32)
        array += random.standard_normal(shape, np.float32) / 2
        if inputs.track == "full":
            array = (128 + 40 * array).clip(0, 255).astype(np.uint8)
        pool = Pool([Part(array, np.arange(rows))], inputs.device, resident=True)
        return DomainData(name=name, training=pool, prediction=pool, labels=labels if labelled else None)

    target = domain("target", range(num_classes), labelled=False)
    input_shape = (3, recipe.crop, recipe.crop) if inputs.track == "full" else shape
    return Problem(
        context=Context(
            num_classes=num_classes,
            source_classes=tuple(map(tuple, source_classes)),
            target_size=rows,
            input_shape=input_shape,
            steps=recipe.steps,
            batch_size=recipe.batch_size,
            new_backbone=functools.partial(inputs.new_backbone, input_shape),
        ),
        sources=tuple(domain(f"source {j}", owned, labelled=True) for j, owned in enumerate(source_classes)),
        held_out=(),
        target=target,
        scored=target.prediction,
        view=inputs.view(),
        device=inputs.device,
    )
