"""What a method is fed on each track: pixels, or cached features."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from mudabench.data.cache import cached_array
from mudabench.data.dataset import Samples
from mudabench.data.pools import Part, PixelView, Pool
from mudabench.engine.backbones import NO_BACKBONE, PIXELS, BackboneChoice
from mudabench.names import Track
from mudabench.nn.backbone import Backbone
from mudabench.nn.digits import DIGITS_NETWORKS
from mudabench.nn.stand_in import stand_in
from mudabench.store.spec import Recipe

if TYPE_CHECKING:
    from mudabench.nn.pretrained import PretrainedBackbone

_EXTRACTION_BATCH = 16


@dataclass(frozen=True, kw_only=True)
class Inputs:
    track: Track
    recipe: Recipe
    backbone: BackboneChoice
    device: torch.device
    network: Callable[[], "PretrainedBackbone"]  # called only when its weights are needed

    def view(self) -> PixelView | None:
        """How a batch of `training_array` or `prediction_array` becomes an input; None if it already is one."""
        return self._pixel_view() if self.track == "full" else None

    def training_array(self, samples: Samples, statistics: NDArray[Any] | None) -> NDArray[Any]:
        return samples.array(self.recipe.resize) if self.track == "full" else self.prediction_array(samples, statistics)

    def prediction_array(
        self,
        samples: Samples,
        statistics: NDArray[Any] | None,
        on_progress: Callable[[int], object] = lambda done: None,
    ) -> NDArray[Any]:
        if self.track == "full":
            return samples.array(self._prediction_side)
        if self.backbone.name == NO_BACKBONE:
            features = samples.array(0)
            if statistics is None:
                return features
            scaled: NDArray[Any] = (_as_histograms(features) - statistics[0]) / statistics[1]
            return scaled.astype(np.float32)
        recipe, backbone = self.recipe, self.backbone
        width = 3 * recipe.crop**2 if backbone.name == PIXELS else backbone.width
        key = ("features", samples.fingerprint, backbone.name, backbone.digest, self._prediction_side, recipe.crop)
        return cached_array(
            repr((*key, self._mean_and_std)),
            (len(samples), width),
            np.float32,
            lambda: self._extract(samples, on_progress),
        )

    def statistics(self, samples: Samples) -> NDArray[Any] | None:
        """A domain's mean and spread, as two rows, if the recipe z-scores each domain."""
        if self.recipe.normalize != "histogram":
            return None
        histograms = _as_histograms(samples.array(0))
        spread = histograms.std(axis=0)
        return np.stack([histograms.mean(axis=0), np.where(spread > 0, spread, 1)])

    def new_backbone(self, input_shape: tuple[int, ...]) -> Backbone:
        if self.track == "frozen":
            return stand_in(input_shape[0])
        if self.backbone.pretrained:
            return copy.deepcopy(self.network())
        return DIGITS_NETWORKS[self.backbone.name].build()

    def input_shape(self, array: NDArray[Any]) -> tuple[int, ...]:
        return (3, self.recipe.crop, self.recipe.crop) if self.track == "full" else array.shape[1:]

    @property
    def _prediction_side(self) -> int:
        return self.recipe.resize if self.recipe.eval_view == "crop" else self.recipe.crop

    @property
    def _mean_and_std(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return ((0, 0, 0), (1, 1, 1)) if self.recipe.normalize == "none" else (self.backbone.mean, self.backbone.std)

    def _pixel_view(self) -> PixelView:
        return PixelView(self.recipe.crop, *self._mean_and_std, self.device)

    def _extract(self, samples: Samples, on_progress: Callable[[int], object]) -> Iterator[NDArray[np.float32]]:
        """Always in fp32, so that runs of any precision can share the cache."""
        pool = Pool([Part(samples.array(self._prediction_side), np.arange(len(samples)))], self.device, resident=False)
        view, network, done = self._pixel_view(), None, 0
        if self.backbone.pretrained:
            network = place(copy.deepcopy(self.network()), self.device).eval().requires_grad_(False)
        for images in pool.chunks(_EXTRACTION_BATCH):
            x = view.centred(images)
            yield (x.flatten(1) if network is None else network(x).pooled).cpu().numpy()
            on_progress(done := done + len(images))


def place(network: torch.nn.Module, device: torch.device) -> torch.nn.Module:
    """Move a network to the device, with its convolutions stored channels-last."""
    network.to(device)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)
    return network


def _as_histograms(features: NDArray[Any]) -> NDArray[np.float64]:
    totals = features.sum(axis=1, keepdims=True, dtype=np.float64)
    histograms: NDArray[np.float64] = features / np.where(totals == 0, 1, totals)
    return histograms
