"""ImageNet backbones, from timm and torchvision."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
from torch import Tensor

from mudabench.core.errors import MudabenchError, UsageError
from mudabench.core.names import HUB_PREFIX
from mudabench.core.text import some_of
from mudabench.nn.backbone import Features, PretrainedBackbone, measured
from mudabench.nn.blueprint import Blueprint
from mudabench.nn.weights import WrongWeights, recording_key_mismatch

ALEXNET = "alexnet"

_IMAGE_SETTINGS = ("input_size", "mean", "std")


class TimmBackbone(PretrainedBackbone):
    """A timm model without its classifier."""

    def __init__(self, network: Any, side: int | None) -> None:
        super().__init__()
        self.network = network
        config = network.pretrained_cfg
        self.side = side or config["input_size"][-1]
        self.mean = config["mean"]
        self.std = config["std"]
        # timm's attributes for these shapes vary by family, so ask the network itself.
        with torch.no_grad():
            output = network.eval().forward_features(torch.zeros(1, 3, self.side, self.side))
        self.spatial = output.ndim == 4
        self.channels_last = self.spatial and output.shape[1] != network.num_features

    def forward(self, x: Tensor) -> Features:
        output = self.network.forward_features(x)
        pooled = self.network.forward_head(output, pre_logits=True)
        if not self.spatial:  # a transformer's tokens
            return Features(map=pooled[:, :, None, None], pooled=pooled)
        return Features(map=output.permute(0, 3, 1, 2) if self.channels_last else output, pooled=pooled)


class AlexNet(PretrainedBackbone):
    """torchvision's AlexNet, with pool5 as the feature map and fc7 as the pooled vector."""

    side = 224
    mean = (0.485, 0.456, 0.406)
    std = (0.229, 0.224, 0.225)

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.convolutions = network.features
        self.pool = network.avgpool
        self.dense = network.classifier[:-1]

    def forward(self, x: Tensor) -> Features:
        pool5 = self.pool(self.convolutions(x))
        return Features(map=pool5, pooled=self.dense(pool5.flatten(1)))


def blueprint_of(name: str, model_config: Mapping[str, Any] | None) -> Blueprint:
    """Return the blueprint of a backbone's name, and of the model's config.json if it has one.

    A name with no tag gets timm's default tag.
    """
    if name == ALEXNET:
        return Blueprint(name=name)
    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture):
        raise UsageError(
            f"Unknown backbone {name!r}. Give a timm name such as resnet50.a1_in1k, hf-hub:OWNER/NAME, alexnet, "
            "cnn-mini, cnn-small, cnn-digits5, or ARCHITECTURE=PATH for local weights. A plug-in's needs --plugin."
        )
    if tag:
        tagged = timm.list_pretrained(f"{architecture}.*")
        if name not in tagged:
            if model_config is None:
                raise UsageError(f"timm has no weights named {name!r}. Choose from: {', '.join(tagged)}.")
            name = architecture
    usual = timm.get_pretrained_cfg(name)
    model_config = model_config or {}
    given = model_config.get("pretrained_cfg", model_config)  # older files have no inner table
    unusual = {}
    for key in _IMAGE_SETTINGS:
        value = _as_list(given.get(key))
        if value is not None and value != _as_list(getattr(usual, key, None)):
            unusual[key] = value
    return Blueprint(
        name=f"{architecture}.{usual.tag}" if usual and usual.tag else name,
        arguments=_architecture_arguments(model_config.get("model_args", {})),
        config=unusual,
    )


def _as_list(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


def hub_blueprint(repository: str) -> Blueprint:
    """Download the configuration of a timm model on the Hugging Face hub, and return its blueprint."""
    try:
        config, architecture, arguments = timm.models.load_model_config_from_hf(repository)
    except KeyError as error:
        raise UsageError(f"{repository} is not a timm model. Register it as a backbone in a plug-in.") from error
    except Exception as error:
        raise _not_downloaded(HUB_PREFIX + repository, error, "FOLDER") from error
    tag = config.get("tag")
    name = f"{architecture}.{tag}" if tag else architecture
    return blueprint_of(name, {"pretrained_cfg": config, "model_args": arguments})


def untrained(blueprint: Blueprint, side: int | None = None) -> PretrainedBackbone:
    """Build the architecture with random weights, for a saved model to fill. `side` overrides its image size."""
    if blueprint.name == ALEXNET:
        return measured(AlexNet(torchvision.models.alexnet()), side)
    network = _create(blueprint, side, blueprint.name, pretrained_cfg_overlay=blueprint.config)
    return measured(TimmBackbone(network, side))


def load(blueprint: Blueprint, weights: Path | str | None, side: int | None = None) -> PretrainedBackbone:
    """Build a backbone with pretrained weights.

    `weights` is a file, or `hf-hub:OWNER/NAME`, or None for the published weights of the blueprint's name.
    """
    try:
        return _load(blueprint, weights, side)
    except Exception as error:  # the hub clients and the file readers have no error type in common
        if isinstance(weights, Path) or isinstance(error, WrongWeights):
            raise MudabenchError(f"{weights} does not hold weights for {blueprint.name}: {_cause(error)}") from error
        raise _not_downloaded(weights or blueprint.name, error, f"{blueprint.name}=FILE") from error


def _load(blueprint: Blueprint, weights: Path | str | None, side: int | None) -> PretrainedBackbone:
    with recording_key_mismatch() as mismatch:
        if blueprint.name == ALEXNET:
            network = torchvision.models.alexnet(weights=None if weights else "IMAGENET1K_V1")
            network.classifier[-1] = torch.nn.Identity()
            if weights:
                network.load_state_dict(timm.models.load_state_dict(str(weights)))
        elif isinstance(weights, Path):
            # Some names expect JAX's .npz, which timm loads another way.
            overlay = blueprint.config | {"file": str(weights), "custom_load": weights.suffix == ".npz"}
            network = _create(blueprint, side, blueprint.name, pretrained=True, pretrained_cfg_overlay=overlay)
            _refuse_other_patches(network, weights)
        else:
            network = _create(blueprint, side, weights or blueprint.name, pretrained=True)
    if weights:
        classifiers = getattr(network, "pretrained_cfg", {}).get("classifier") or "classifier"
        if isinstance(classifiers, str):
            classifiers = [classifiers]
        mismatch.check(network, classifiers, str(weights))
    backbone = AlexNet(network) if blueprint.name == ALEXNET else TimmBackbone(network, side)
    return measured(backbone, side)


def _refuse_other_patches(network: Any, file: Path) -> None:
    """Raise `WrongWeights` if the file is of a transformer with another patch size.

    A /16 and a /32 transformer share all their other shapes, and timm would silently resample the patch embedding.
    """
    shapes = {
        key: tensor.shape
        for key, tensor in network.state_dict().items()
        if key.startswith("patch_embed.") and tensor.ndim == 4
    }
    if not shapes or file.suffix == ".npz":
        return
    for key, tensor in timm.models.load_state_dict(str(file)).items():
        if key in shapes and tensor.ndim == 4 and tensor.shape[2:] != shapes[key][2:]:
            raise WrongWeights(f"its patches are {tensor.shape[-1]} pixels wide, not {shapes[key][-1]}")


def _architecture_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return only the arguments that shape the network.

    They come from a file, which must not be able to make timm download weights or read another file.
    """
    reserved = {*inspect.signature(timm.create_model).parameters, "num_classes"}
    return {key: value for key, value in arguments.items() if key not in reserved}


def _create(blueprint: Blueprint, side: int | None, name: str, **options: Any) -> Any:
    arguments = _architecture_arguments(blueprint.arguments)
    if side:
        arguments["img_size"] = side
    return timm.create_model(name, num_classes=0, **options, **arguments)


def _cause(error: Exception) -> str:
    """Return the reason for a failed load or download, in one line."""
    lines = (str(error).strip() or type(error).__name__).splitlines()
    misshapen = [line.split()[3].rstrip(":") for line in lines if line.lstrip().startswith("size mismatch for")]
    if misshapen:
        return f"these tensors have other shapes: {some_of(misshapen, 3)}"
    return lines[0][:400]


def _not_downloaded(name: str, error: Exception, instead: str) -> MudabenchError:
    return MudabenchError(
        f"The weights of {name} could not be downloaded: {_cause(error)}\n"
        f"Fetch them where there is a network and pass --backbone {instead}, or choose another --backbone."
    )
