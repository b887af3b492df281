"""A description of a pretrained network's architecture, from which it can be rebuilt without its folder or the hub."""

from pydantic import BaseModel, ConfigDict, JsonValue


class Blueprint(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str  # a timm model's name, or alexnet
    arguments: dict[str, JsonValue] = {}  # passed to timm's constructor
    config: dict[str, JsonValue] = {}  # the model's mean, std and input_size, where they differ from timm's
