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
from mudabench.nn.weights import Misfitting, watching_loads

ALEXNET = "alexnet"

_IMAGE_SETTINGS = ("input_size", "mean", "std")


class TimmBackbone(PretrainedBackbone):
    def __init__(self, network: Any, side: int | None) -> None:
        super().__init__()
        self.network = network
        config = network.pretrained_cfg
        self.side, self.mean, self.std = side or config["input_size"][-1], config["mean"], config["std"]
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
    """The map is pool5 and the pooled vector is fc7."""

    side, mean, std = 224, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.convolutions = network.features
        self.pool = network.avgpool
        self.dense = network.classifier[:-1]

    def forward(self, x: Tensor) -> Features:
        pool5 = self.pool(self.convolutions(x))
        return Features(map=pool5, pooled=self.dense(pool5.flatten(1)))


def blueprint_of(name: str, model_config: Mapping[str, Any] | None) -> Blueprint:
    """For a name, which gains timm's default tag if it has none, and perhaps the model's config.json."""
    if name == ALEXNET:
        return Blueprint(name=name)
    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture):
        raise UsageError(
            f"Unknown backbone {name!r}. Give a timm name such as resnet50.a1_in1k, hf-hub:OWNER/NAME, alexnet, "
            "cnn-mini, cnn-small, cnn-digits5, or ARCHITECTURE=PATH for local weights. A plug-in's needs --plugin."
        )
    if tag and name not in (tagged := timm.list_pretrained(f"{architecture}.*")):
        if model_config is None:
            raise UsageError(f"timm has no weights named {name!r}. Choose from: {', '.join(tagged)}.")
        name = architecture
    usual = timm.get_pretrained_cfg(name)
    model_config = model_config or {}
    given = model_config.get("pretrained_cfg", model_config)  # older files have no inner table
    return Blueprint(
        name=f"{architecture}.{usual.tag}" if usual and usual.tag else name,
        arguments=_of_architecture(model_config.get("model_args", {})),
        config={
            key: value
            for key in _IMAGE_SETTINGS
            if (value := _as_list(given.get(key))) is not None and value != _as_list(getattr(usual, key, None))
        },
    )


def _as_list(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


def hub_blueprint(repository: str) -> Blueprint:
    try:
        config, architecture, arguments = timm.models.load_model_config_from_hf(repository)
    except KeyError as error:
        raise UsageError(f"{repository} is not a timm model. Register it as a backbone in a plug-in.") from error
    except Exception as error:
        raise _not_downloaded(HUB_PREFIX + repository, error, "FOLDER") from error
    name = ".".join(filter(None, [architecture, config.get("tag")]))
    return blueprint_of(name, {"pretrained_cfg": config, "model_args": arguments})


def untrained(blueprint: Blueprint, side: int | None = None) -> PretrainedBackbone:
    """The architecture alone, for weights that come from a saved model. `side` replaces its own size."""
    if blueprint.name == ALEXNET:
        return measured(AlexNet(torchvision.models.alexnet()), side)
    return measured(
        TimmBackbone(_create(blueprint, side, blueprint.name, pretrained_cfg_overlay=blueprint.config), side)
    )


def load(blueprint: Blueprint, weights: Path | str | None, side: int | None = None) -> PretrainedBackbone:
    """With the weights in a file, those of `hf-hub:OWNER/NAME`, or else the published ones of its name."""
    try:
        return _load(blueprint, weights, side)
    except Exception as error:  # the hub clients and the file readers have no error type in common
        if isinstance(weights, Path) or isinstance(error, Misfitting):
            raise MudabenchError(f"{weights} does not hold weights for {blueprint.name}: {_cause(error)}") from error
        raise _not_downloaded(weights or blueprint.name, error, f"{blueprint.name}=FILE") from error


def _load(blueprint: Blueprint, weights: Path | str | None, side: int | None) -> PretrainedBackbone:
    with watching_loads() as misfit:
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
        misfit.refuse(network, [classifiers] if isinstance(classifiers, str) else classifiers, str(weights))
    return measured(AlexNet(network) if blueprint.name == ALEXNET else TimmBackbone(network, side), side)


def _refuse_other_patches(network: Any, file: Path) -> None:
    """timm would resample the patch embedding of a /16 transformer for a /32 one, whose other shapes it shares."""
    shapes = {key: t.shape for key, t in network.state_dict().items() if key.startswith("patch_embed.") and t.ndim == 4}
    if not shapes or file.suffix == ".npz":
        return
    for key, tensor in timm.models.load_state_dict(str(file)).items():
        if key in shapes and tensor.ndim == 4 and tensor.shape[2:] != shapes[key][2:]:
            raise Misfitting(f"its patches are {tensor.shape[-1]} pixels wide, not {shapes[key][-1]}")


def _of_architecture(arguments: dict[str, Any]) -> dict[str, Any]:
    """A file may shape the network, but not tell timm to download weights or to read another file."""
    reserved = {*inspect.signature(timm.create_model).parameters, "num_classes"}
    return {key: value for key, value in arguments.items() if key not in reserved}


def _create(blueprint: Blueprint, side: int | None, name: str, **options: Any) -> Any:
    arguments: dict[str, Any] = _of_architecture(blueprint.arguments) | ({"img_size": side} if side else {})
    return timm.create_model(name, num_classes=0, **options, **arguments)


def _cause(error: Exception) -> str:
    lines = (str(error).strip() or type(error).__name__).splitlines()
    if misshapen := [line.split()[3].rstrip(":") for line in lines if line.lstrip().startswith("size mismatch for")]:
        return f"these tensors have other shapes: {some_of(misshapen, 3)}"
    return lines[0][:400]


def _not_downloaded(name: str, error: Exception, instead: str) -> MudabenchError:
    return MudabenchError(
        f"The weights of {name} could not be downloaded: {_cause(error)}\n"
        f"Fetch them where there is a network and pass --backbone {instead}, or choose another --backbone."
    )
