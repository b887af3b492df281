"""What it takes to build a pretrained network again without its folder or the hub."""

from pydantic import BaseModel, ConfigDict, JsonValue


class Blueprint(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str  # timm's, or alexnet
    arguments: dict[str, JsonValue] = {}  # for timm's constructor
    config: dict[str, JsonValue] = {}  # where the model's own mean, std and input_size are not timm's for that name
