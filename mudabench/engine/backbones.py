"""From the `--backbone` option to a network with known weights."""

import functools
import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from pydantic import BaseModel, ConfigDict

from mudabench.data.dataset import Dataset
from mudabench.errors import MudabenchError, UsageError
from mudabench.names import Track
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


def choose_backbone(option: str | Path | None, dataset: Dataset, track: Track) -> BackboneChoice:
    """Resolve a name, `NAME=PATH`, or a path alone. Weights are loaded here, so a failure comes before training."""
    if dataset.kind == "features":
        if track == "full" or option not in (None, NO_BACKBONE):
            raise UsageError(f"{dataset.name} holds features, not images. Leave out --backbone and --track.")
        return BackboneChoice(name=NO_BACKBONE, side=0)

    digits_network = {"digits-mini": "cnn-mini", "digits5": "cnn-digits5"}.get(dataset.name, "cnn-small")
    defaults = {
        ("digits", "full"): digits_network,
        ("digits", "frozen"): PIXELS,
        ("objects", "full"): "resnet50.tv_in1k",
        ("objects", "frozen"): "resnet50.a1_in1k",
    }
    name, file = _name_and_file(str(option or defaults[dataset.kind, track]))
    if name == PIXELS and file is None:
        if track == "full":
            raise UsageError("--backbone pixels has nothing to train. Add --track frozen, or choose a network.")
        return BackboneChoice(name=name, side=DIGITS_NETWORKS[digits_network].side)
    if name in DIGITS_NETWORKS and file is None:
        if track == "frozen":
            raise UsageError(f"{name} has no pretrained weights to freeze. Use --track full, or --backbone pixels.")
        return BackboneChoice(name=name, side=DIGITS_NETWORKS[name].side)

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
