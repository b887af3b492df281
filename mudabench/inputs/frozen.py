"""The frozen track: the backbone runs once for each image, and a small stand-in trains on its features."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mudabench.core.errors import UsageError
from mudabench.core.names import FROZEN_BACKBONE, Setting
from mudabench.data.cache import cached_array
from mudabench.data.dataset import Kind, Samples
from mudabench.inputs.backbones import NO_BACKBONE, PIXELS, BackboneChoice, place
from mudabench.inputs.pools import Part, Pool, upload
from mudabench.inputs.scaling import Scaling
from mudabench.inputs.track import Inputs, OnProgress
from mudabench.inputs.true_fp32 import true_fp32
from mudabench.nn.backbone import Backbone
from mudabench.nn.stand_in import stand_in
from mudabench.store.spec import Recipe

_EXTRACTION_BATCH = 16
# One wild reading in the target would swamp batch norm's statistics, and so spoil every other sample's answer.
# Sources of up to 10,000 rows cannot reach this, since no value lies more than √n deviations from their mean.
_MOST_DEVIATIONS = 100.0


class FrozenTrack(Inputs):
    takes_features = True
    trains_backbone = False

    @classmethod
    def default_backbone(cls, kind: Kind, dataset: str) -> str:
        return PIXELS if kind == "digits" else FROZEN_BACKBONE

    @classmethod
    def accepted(cls, backbone: BackboneChoice) -> BackboneChoice:
        if backbone.name != PIXELS and not backbone.pretrained:
            raise UsageError(
                f"{backbone.name} has no pretrained weights to freeze. Use --track full, or --backbone pixels."
            )
        return backbone

    @classmethod
    def default_recipe(cls, backbone: BackboneChoice, photographs: bool) -> dict[str, Setting]:
        return {}

    @classmethod
    def check_recipe(cls, recipe: Recipe, backbone: BackboneChoice) -> None:
        if recipe.augment:
            raise UsageError("The frozen track sees each image once, so it cannot augment. Use --track full.")

    def prediction_array(
        self, samples: Samples, scaling: Scaling | None, on_progress: OnProgress = lambda done: None
    ) -> NDArray[Any]:
        recipe, backbone = self.recipe, self.backbone
        if backbone.name == NO_BACKBONE:
            return scaling.of_domain(samples.array(0)) if scaling else samples.array(0)
        key = ("features", samples.fingerprint, backbone.name, backbone.digest, self.prediction_side, recipe.crop)
        return cached_array(
            repr((*key, self.mean_and_std)),
            (len(samples), self.feature_width),
            np.float32,
            lambda: self._extract(samples, on_progress),
        )

    def made_up_array(self, noise: Callable[[tuple[int, ...]], NDArray[Any]], width: int) -> NDArray[Any]:
        return noise((width,))

    def new_backbone(self, input_shape: tuple[int, ...]) -> Backbone:
        return stand_in(input_shape[0], _MOST_DEVIATIONS if self.recipe.normalize == "standard" else None)

    def fixed_tensors(self) -> dict[str, Tensor]:
        return self.network(self.recipe.crop).state_dict() if self.backbone.pretrained else {}

    def feeder(self, scaling: Scaling | None) -> Callable[[NDArray[Any]], Tensor]:
        if scaling is not None:
            return lambda rows: upload(scaling.of_rows(rows), self.device)
        extract = self._extractor()
        return lambda images: torch.cat(list(map(extract, upload(images, self.device).split(_EXTRACTION_BATCH))))

    def _extract(self, samples: Samples, on_progress: OnProgress) -> Iterator[NDArray[np.float32]]:
        pool = Pool([Part(samples.array(self.prediction_side), np.arange(len(samples)))], self.device, resident=False)
        extract, done = self._extractor(), 0
        for images in pool.chunks(_EXTRACTION_BATCH):
            yield extract(images).cpu().numpy()
            on_progress(done := done + len(images))

    def _extractor(self) -> Callable[[Tensor], Tensor]:
        """Always in fp32, so that runs of any precision can share the cache."""
        view = self.pixel_view()
        if not self.backbone.pretrained:
            return lambda images: view.centred(images).flatten(1)
        network = place(copy.deepcopy(self.network(self.recipe.crop)), self.device).eval().requires_grad_(False)

        def extract(images: Tensor) -> Tensor:
            with true_fp32():
                pooled: Tensor = network(view.centred(images)).pooled
            return pooled

        return extract
