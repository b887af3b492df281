"""What a run is: everything that decides its result, apart from the seed."""

import hashlib
import json
from typing import Literal, Self

from pydantic import Field, ValidationInfo, field_validator

from mudabench.core.errors import UsageError
from mudabench.core.names import (
    NO_BACKBONE,
    RECIPE_PREFIX,
    LrSchedule,
    OptimizerKind,
    Precision,
    Protocol,
    Setting,
    Track,
)
from mudabench.protocols.conditions import CONDITIONS, NONE
from mudabench.store.formats import Stored
from mudabench.store.trials import Trial


class Recipe(Stored):
    """The settings that all methods in one table share."""

    steps: int = Field(ge=1, description="the training budget T")
    batch_size: int = Field(ge=2, description="images per domain in a batch")
    lr: float = Field(gt=0, description="the starting rate for new layers")
    backbone_lr_scale: float = Field(ge=0, description="the backbone's rate as a multiple of lr")
    momentum: float = Field(ge=0, lt=1, description="SGD's momentum, or Adam's first beta")
    weight_decay: float = Field(ge=0, description="weight decay, on every parameter")
    eval_points: int = Field(ge=1, description="evenly spaced steps at which the target is predicted")
    holdout: float = Field(ge=0, le=0.5, description="the share of each source kept back for the source-val rule")
    resize: int = Field(ge=0, le=1024, description="the side of the square that images are resized to")
    crop: int = Field(ge=0, le=1024, description="the side of the square that the network sees")
    augment: bool = Field(description="random crop and horizontal flip in training")
    eval_view: Literal["crop", "resize"] = Field(description="predict on the centre crop, or on the whole image")
    normalize: Literal["auto", "backbone", "none", "standard", "counts", "histogram", "log", "zscore"] = Field(
        description="how pixels or feature files are scaled; a run stores what auto became"
    )
    optimizer: OptimizerKind = Field(default="sgd", description="the optimiser, unless a method has its own")
    lr_schedule: LrSchedule = Field(default="anneal", description="how the rate falls")
    warmup: float = Field(default=0.0, ge=0, description="in steps, or below 1 as a share of them")
    clip_norm: float = Field(default=0.0, ge=0, description="the gradient's largest norm; 0 is off")
    resample: bool = Field(default=False, description="draw batches with all classes alike")
    reweight: bool = Field(default=False, description="weigh classes by an estimate of the target's class mix")


class SourceSpec(Stored):
    name: str
    classes: tuple[str, ...]


class MethodSpec(Stored):
    name: str
    version: int
    config: dict[str, Setting]
    source_digest: str | None = Field(description="SHA-256 of a plug-in's source; None for a built-in method")


def implied_modality(backbone: str) -> str:
    """Return the modality of a run that stores none. Leaving these two out keeps the ids of runs from every format."""
    return {NO_BACKBONE: "features"}.get(backbone, "images")


class RunSpec(Stored):
    """The hashed identity of a run. An added field at its default is not hashed, so stored runs keep their ids."""

    data: str = Field(description="fingerprint of the data set's bytes and labels")
    sources: tuple[SourceSpec, ...] = Field(min_length=1)
    target: str
    protocol: Protocol
    shift: str
    track: Track
    backbone: str
    weights: str | None = Field(description="SHA-256 of the pretrained tensors; None when there are none")
    recipe: Recipe
    precision: Precision
    method: MethodSpec
    label_shift: str = "none"
    unknown: str = "none"
    source_count: str = "none"
    label_noise: str = "none"
    trial: Trial | None = Field(default=None, description="it draws over `recipe` and `method`")
    modality: str | None = Field(default=None, description="None where `implied_modality` gives it")

    @field_validator(*CONDITIONS)
    @classmethod
    def _is_known(cls, value: str, field: ValidationInfo) -> str:
        try:
            return CONDITIONS[str(field.field_name)].spelled(value)
        except UsageError as error:
            raise ValueError("no such condition is known") from error

    @property
    def has_backbone(self) -> bool:
        """Whether a backbone reads the samples. A run on features has none, unless a plug-in gives one."""
        return self.backbone != NO_BACKBONE

    @property
    def modality_name(self) -> str:
        """The kind of the samples: images, features, signals or text."""
        return self.modality or implied_modality(self.backbone)

    @property
    def is_open_set(self) -> bool:
        """Return whether the classes that no source has are scored as one class, which a method may predict."""
        return self.unknown != NONE

    @property
    def trial_number(self) -> int:
        return self.trial.number if self.trial else 0

    def drawn(self, seed: int) -> dict[str, Setting]:
        """Return the settings that the search's trial draws for this seed. A plain run draws none."""
        return self.trial.draw(seed) if self.trial else {}

    def as_trained(self, seed: int) -> Self:
        """Return the spec with the trial's drawn values filled in. That has another hash, and identifies no run."""
        drawn = self.drawn(seed)
        if not drawn:
            return self
        recipe_values = {}
        config = dict(self.method.config)
        for name, value in drawn.items():
            if name.startswith(RECIPE_PREFIX):
                recipe_values[name.removeprefix(RECIPE_PREFIX)] = value
            else:
                config[name] = value
        recipe = self.recipe.model_copy(update=recipe_values)
        method = self.method.model_copy(update={"config": config})
        return self.model_copy(update={"recipe": recipe, "method": method})

    def digest(self) -> str:
        canonical = json.dumps(self.model_dump(mode="json", exclude_defaults=True), sort_keys=True)
        return hashlib.sha256(canonical.encode()).hexdigest()

    def run_id(self, seed: int) -> str:
        return f"{self.digest()[:16]}-{seed}"
