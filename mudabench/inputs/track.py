"""What every track answers: which backbones and recipes it takes, and what a method is fed."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from numpy.typing import NDArray
from torch import Tensor

from mudabench.core.errors import UsageError
from mudabench.core.names import Setting
from mudabench.data.dataset import Kind, Samples
from mudabench.inputs.backbones import NO_BACKBONE, BackboneChoice, resolve_backbone
from mudabench.inputs.pools import PixelView
from mudabench.inputs.recipes import resolve_recipe
from mudabench.inputs.scaling import Scaling
from mudabench.interface.base import Context
from mudabench.nn.backbone import Backbone
from mudabench.store.spec import Recipe

OnProgress = Callable[[int], object]


@dataclass(frozen=True, kw_only=True)
class Inputs(ABC):
    """One run's inputs. Each track is a subclass, whose class methods also serve the planning of a run."""

    takes_features: ClassVar[bool]  # whether it can run on feature files
    trains_backbone: ClassVar[bool]

    recipe: Recipe
    backbone: BackboneChoice
    device: torch.device
    network: Callable[[int], Backbone]  # the pretrained one, for images of a side; called only when it is needed

    @classmethod
    def choose_backbone(cls, option: object, kind: Kind, dataset: str) -> BackboneChoice:
        """`option` is `--backbone`, if it was given."""
        if kind != "features":
            return cls.accepted(resolve_backbone(str(option or cls.default_backbone(kind, dataset)), dataset))
        if not cls.takes_features or option not in (None, NO_BACKBONE):
            raise UsageError(f"{dataset} holds features, not images. Leave out --backbone and --track.")
        return BackboneChoice(name=NO_BACKBONE, side=0)

    @classmethod
    def choose_recipe(cls, overrides: Mapping[str, Setting], kind: Kind, backbone: BackboneChoice) -> Recipe:
        photographs = backbone.pretrained and kind == "objects"  # a digit must be neither mirrored nor cropped
        sides = {"crop": backbone.side, "resize": round(backbone.side * 256 / 224) if photographs else backbone.side}
        recipe = resolve_recipe(sides | cls.default_recipe(backbone, photographs), overrides, kind)
        cls.check_recipe(recipe, backbone)
        backbone.require_side(recipe.crop)
        return recipe

    @classmethod
    def toy(cls, overrides: Mapping[str, Setting], device: torch.device, option: object = None) -> Self:
        """Inputs for trying a method on noise: the smallest of this track, unless `option` names a backbone."""
        smallest: Kind = "features" if cls.takes_features else "digits"
        kind: Kind = "objects" if option else smallest
        backbone = cls.choose_backbone(option, kind, "digits-mini")
        recipe = cls.choose_recipe(overrides, kind, backbone)
        return cls(recipe=recipe, backbone=backbone, device=device, network=backbone.load)

    @classmethod
    @abstractmethod
    def default_backbone(cls, kind: Kind, dataset: str) -> str: ...

    @classmethod
    @abstractmethod
    def accepted(cls, backbone: BackboneChoice) -> BackboneChoice:
        """Return a backbone for images, or refuse it."""

    @classmethod
    @abstractmethod
    def default_recipe(cls, backbone: BackboneChoice, photographs: bool) -> dict[str, Setting]:
        """Where this track departs from the common recipe."""

    @classmethod
    @abstractmethod
    def check_recipe(cls, recipe: Recipe, backbone: BackboneChoice) -> None:
        """Refuse what this track cannot do."""

    @abstractmethod
    def prediction_array(
        self, samples: Samples, scaling: Scaling | None, on_progress: OnProgress = lambda done: None
    ) -> NDArray[Any]: ...

    @abstractmethod
    def feeder(self, scaling: Scaling | None) -> Callable[[NDArray[Any]], Tensor]:
        """From a batch of uint8 images or rows of features to what a method predicts on, with no cache between."""

    def training_array(self, samples: Samples, scaling: Scaling | None) -> NDArray[Any]:
        return self.prediction_array(samples, scaling)

    @property
    def one_array(self) -> bool:
        """Whether training and prediction use the same array."""
        return True

    def view(self) -> PixelView | None:
        """How a batch of either array becomes an input; None if it already is one."""
        return None

    def input_shape(self, array: NDArray[Any]) -> tuple[int, ...]:
        return array.shape[1:]

    @property
    def feature_width(self) -> int:
        """Of one image's features, on a track that feeds features."""
        return self.backbone.width or 3 * self.recipe.crop**2

    @abstractmethod
    def made_up_array(self, noise: Callable[[tuple[int, ...]], NDArray[Any]], width: int) -> NDArray[Any]:
        """A training array from `noise`, which gives rows of any shape. A row of features has `width`."""

    @abstractmethod
    def new_backbone(self, input_shape: tuple[int, ...]) -> Backbone:
        """What a method trains as its backbone."""

    def fixed_tensors(self) -> dict[str, Tensor]:
        """The state of `network`, if a saved model needs it beside the method's own."""
        return {}

    def context(
        self,
        class_names: Sequence[str],
        source_classes: Sequence[Sequence[int]],
        source_counts: Iterable[NDArray[Any]],
        target_size: int,
        input_shape: tuple[int, ...],
    ) -> Context:
        """`source_counts` says how much of each class each source has."""
        if self.recipe.resample:
            source_counts = [counts > 0 for counts in source_counts]
        return Context(
            num_classes=len(class_names),
            class_names=tuple(class_names),
            source_classes=tuple(map(tuple, source_classes)),
            source_shares=tuple(tuple((counts / counts.sum()).tolist()) for counts in source_counts),
            target_size=target_size,
            input_shape=input_shape,
            steps=self.recipe.steps,
            batch_size=self.recipe.batch_size,
            new_backbone=functools.partial(self.new_backbone, input_shape),
        )

    @property
    def prediction_side(self) -> int:
        return self.recipe.resize if self.recipe.eval_view == "crop" else self.recipe.crop

    @property
    def mean_and_std(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return ((0, 0, 0), (1, 1, 1)) if self.recipe.normalize == "none" else (self.backbone.mean, self.backbone.std)

    def pixel_view(self) -> PixelView:
        return PixelView(self.recipe.crop, *self.mean_and_std, self.device)
