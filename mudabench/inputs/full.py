"""The full track: the whole network trains, on pixels."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from mudabench.catalog.benchmarks import digits_network
from mudabench.core.errors import UsageError
from mudabench.core.names import Setting
from mudabench.data.dataset import Kind, Samples
from mudabench.inputs.backbones import PIXELS, BackboneChoice
from mudabench.inputs.pools import PixelView, upload
from mudabench.inputs.recipes import FINE_TUNING, FROM_SCRATCH
from mudabench.inputs.scaling import Scaling
from mudabench.inputs.track import Inputs, OnProgress
from mudabench.nn.backbone import Backbone
from mudabench.nn.digits import DIGITS_NETWORKS
from mudabench.store.spec import Recipe


class FullTrack(Inputs):
    takes_features = False
    trains_backbone = True

    @classmethod
    def default_backbone(cls, kind: Kind, dataset: str) -> str:
        return digits_network(dataset) if kind == "digits" else "resnet50.tv_in1k"

    @classmethod
    def accepted(cls, backbone: BackboneChoice) -> BackboneChoice:
        if backbone.name == PIXELS:
            raise UsageError("--backbone pixels has nothing to train. Add --track frozen, or choose a network.")
        return backbone

    @classmethod
    def default_recipe(cls, backbone: BackboneChoice, photographs: bool) -> dict[str, Setting]:
        return FINE_TUNING | {"augment": photographs} if backbone.pretrained else FROM_SCRATCH[backbone.name]

    @classmethod
    def check_recipe(cls, recipe: Recipe, backbone: BackboneChoice) -> None:
        if not backbone.pretrained and recipe.crop != backbone.side:
            raise UsageError(f"This backbone takes images of {backbone.side} pixels, not crop={recipe.crop}.")

    def prediction_array(
        self, samples: Samples, scaling: Scaling | None, on_progress: OnProgress = lambda done: None
    ) -> NDArray[Any]:
        return samples.array(self.prediction_side)

    def feeder(self, scaling: Scaling | None) -> Callable[[NDArray[Any]], Tensor]:
        view = self.pixel_view()
        return lambda images: view.centred(upload(images, self.device))

    def training_array(self, samples: Samples, scaling: Scaling | None) -> NDArray[Any]:
        return samples.array(self.recipe.resize)

    @property
    def one_array(self) -> bool:
        return self.prediction_side == self.recipe.resize

    def view(self) -> PixelView:
        return self.pixel_view()

    def input_shape(self, array: NDArray[Any]) -> tuple[int, ...]:
        return 3, self.recipe.crop, self.recipe.crop

    def made_up_array(self, noise: Callable[[tuple[int, ...]], NDArray[Any]], width: int) -> NDArray[Any]:
        side = self.recipe.resize
        return np.asarray(128 + 40 * noise((side, side, 3))).clip(0, 255).astype(np.uint8)

    def new_backbone(self, input_shape: tuple[int, ...]) -> Backbone:
        if self.backbone.pretrained:
            return copy.deepcopy(self.network(self.recipe.crop)).train()
        return DIGITS_NETWORKS[self.backbone.name].build()
