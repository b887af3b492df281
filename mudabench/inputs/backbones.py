"""From the `--backbone` option to a network with known weights."""

import functools
import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from pydantic import BaseModel, ConfigDict

from mudabench.errors import MudabenchError, UsageError
from mudabench.nn.digits import DIGITS_NETWORKS

if TYPE_CHECKING:
    from mudabench.nn.pretrained import PretrainedBackbone

PIXELS = "pixels"  # on the frozen track: the image itself is the feature vector
NO_BACKBONE = "none"  # for feature files

_WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")


class BackboneChoice(BaseModel):
    """All that a run needs to know of its backbone without loading it."""

    model_config = ConfigDict(frozen=True)

    name: str
    side: int
    mean: tuple[float, ...] = (0.5, 0.5, 0.5)
    std: tuple[float, ...] = (0.5, 0.5, 0.5)
    width: int = 0  # of a pretrained network's pooled vector
    digest: str | None = None
    file: Path | None = None

    @property
    def pretrained(self) -> bool:
        return self.digest is not None

    def load(self) -> "PretrainedBackbone":
        """The shared pretrained network: copy it before training it."""
        network, digest = _load(self.name, self.file)
        if digest != self.digest:
            raise MudabenchError(f"The weights of {self.name} changed after this run was planned. Repeat the command.")
        return network


def digits_network(dataset: str) -> str:
    return {"digits-mini": "cnn-mini", "digits5": "cnn-digits5"}.get(dataset, "cnn-small")


def resolve_backbone(option: str, dataset: str) -> BackboneChoice:
    """Resolve a name, `NAME=PATH`, or a path alone. Weights are loaded here, so a failure comes before training."""
    name, file = _name_and_file(option)
    if file is None and name in (PIXELS, *DIGITS_NETWORKS):
        return BackboneChoice(name=name, side=DIGITS_NETWORKS[digits_network(dataset) if name == PIXELS else name].side)

    from mudabench.nn.pretrained import tagged_name  # timm takes seconds to import

    tagged = tagged_name(name)
    network, digest = _load(tagged, file)
    # Local weights need not be those of timm's default tag, so they do not borrow its name.
    return BackboneChoice(
        name=tagged if file is None else name,
        side=network.side,
        mean=network.mean,
        std=network.std,
        width=network.width,
        digest=digest,
        file=file,
    )


def place(network: torch.nn.Module, device: torch.device) -> torch.nn.Module:
    """Move a network to the device, with its convolutions stored channels-last."""
    network.to(device)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)
    return network


def _name_and_file(option: str) -> tuple[str, Path | None]:
    name, equals, location = option.partition("=")
    if not equals or Path(option).exists():
        name, location = "", option
        if Path(option).name == option and not option.endswith(_WEIGHT_SUFFIXES) and not _has_config(Path(option)):
            return option.lower(), None
    path = Path(location).expanduser().resolve()
    if not path.exists():
        raise UsageError(f"There are no weights at {location}. Give a file, or a model's folder from Hugging Face.")
    if path.is_file():
        return name.lower() or path.stem, path
    files = [file for suffix in _WEIGHT_SUFFIXES for file in sorted(path.glob(f"*{suffix}"))]
    if not files:
        raise UsageError(f"{location} holds no weights file ({', '.join(_WEIGHT_SUFFIXES)}).")
    return name.lower() or _configured_name(path), files[0]


def _has_config(folder: Path) -> bool:
    return (folder / "config.json").is_file()


def _configured_name(folder: Path) -> str:
    try:
        config = json.loads((folder / "config.json").read_bytes())
        return ".".join(filter(None, [config["architecture"], config.get("pretrained_cfg", {}).get("tag")]))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{folder} has no timm config.json. Pass --backbone ARCHITECTURE={folder}.") from error


def _load(name: str, file: Path | None) -> tuple["PretrainedBackbone", str]:
    return _load_version(name, file, file.stat().st_mtime_ns if file else 0)


@functools.lru_cache(maxsize=2)
def _load_version(name: str, file: Path | None, _modified: int) -> tuple["PretrainedBackbone", str]:
    from mudabench.nn.pretrained import load_pretrained

    with torch.random.fork_rng(devices=[]):  # a run must not depend on whether it was the one to fill this cache
        network = load_pretrained(name, file)
    # The tensors are hashed, not the file, so the same weights match in any format.
    digest = hashlib.sha256()
    for key, tensor in sorted(network.state_dict().items()):
        if tensor.is_floating_point():
            digest.update(key.encode())
            digest.update(tensor.float().contiguous().numpy().tobytes())
    return network, digest.hexdigest()
