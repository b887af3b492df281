"""ImageNet backbones, from timm and torchvision."""

from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
from torch import Tensor

from mudabench.errors import MudabenchError, UsageError
from mudabench.nn.backbone import Backbone, Features

ALEXNET = "alexnet"


class PretrainedBackbone(Backbone):
    side: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    pretrained = True


class TimmBackbone(PretrainedBackbone):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        config = network.pretrained_cfg
        self.side, self.mean, self.std = config["input_size"][-1], tuple(config["mean"]), tuple(config["std"])
        # timm's attributes for these shapes vary by family, so ask the network itself.
        with torch.no_grad():
            output = network.eval().forward_features(torch.zeros(1, 3, self.side, self.side))
            self.width = network.forward_head(output, pre_logits=True).shape[1]
        self.spatial = output.ndim == 4
        self.channels_last = self.spatial and output.shape[1] != network.num_features
        self.channels = output.shape[-1 if self.channels_last else 1] if self.spatial else self.width

    def forward(self, x: Tensor) -> Features:
        output = self.network.forward_features(x)
        pooled = self.network.forward_head(output, pre_logits=True)
        if not self.spatial:  # a transformer's tokens
            return Features(map=pooled[:, :, None, None], pooled=pooled)
        return Features(map=output.permute(0, 3, 1, 2) if self.channels_last else output, pooled=pooled)


class AlexNet(PretrainedBackbone):
    """The map is pool5 and the pooled vector is fc7."""

    side, mean, std = 224, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    width, channels, spatial = 4096, 256, True

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.convolutions = network.features
        self.pool = network.avgpool
        self.dense = network.classifier[:-1]

    def forward(self, x: Tensor) -> Features:
        pool5 = self.pool(self.convolutions(x))
        return Features(map=pool5, pooled=self.dense(pool5.flatten(1)))


def tagged_name(name: str) -> str:
    """Return timm's `architecture.tag` for a name, adding the default tag if it has none."""
    if name == ALEXNET:
        return name
    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture):
        raise UsageError(
            f"Unknown backbone {name!r}. Give a timm name such as resnet50.a1_in1k, alexnet, cnn-mini, cnn-small, "
            "cnn-digits5, or ARCHITECTURE=PATH for local weights."
        )
    tagged = timm.list_pretrained(f"{architecture}.*")
    if tag and name not in tagged:
        raise UsageError(f"timm has no weights named {name!r}. Choose from: {', '.join(tagged)}.")
    config = timm.get_pretrained_cfg(name)
    return f"{architecture}.{config.tag}" if config and config.tag else name


def untrained(name: str) -> PretrainedBackbone:
    """The architecture alone, for weights that come from a saved model."""
    if name == ALEXNET:
        return AlexNet(torchvision.models.alexnet())
    return TimmBackbone(timm.create_model(name, num_classes=0))


def load_pretrained(name: str, weights: Path | None) -> PretrainedBackbone:
    """Load the published weights of a tagged name, or those in a local file."""
    try:
        return _load(name, weights)
    except Exception as error:  # the hub clients and the file readers have no error type in common
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        if weights is not None:
            raise MudabenchError(f"{weights} does not hold weights for {name}: {cause}") from error
        raise MudabenchError(
            f"The weights of {name} could not be downloaded: {cause}\n"
            f"Fetch them where there is a network and pass --backbone {name}=FILE, or choose another --backbone."
        ) from error


def _load(name: str, weights: Path | None) -> PretrainedBackbone:
    if name == ALEXNET:
        network = torchvision.models.alexnet(weights=None if weights else "IMAGENET1K_V1")
        if weights:
            network.load_state_dict(timm.models.load_state_dict(str(weights)))
        return AlexNet(network)
    overlay = {"file": str(weights)} if weights else None
    return TimmBackbone(timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0))
