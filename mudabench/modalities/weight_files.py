"""Finding what `--backbone` names on disk: a file of weights, or a model's folder from Hugging Face."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mudabench.core.errors import UsageError

_WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")


@dataclass(frozen=True)
class LocalWeights:
    name: str
    file: Path
    config: dict[str, Any] | None  # The content of timm's config.json.


def local_weights(option: str) -> LocalWeights | None:
    """Return the weights that `NAME=PATH` or a path alone names, or None if the option is a bare name."""
    name, equals, location = option.partition("=")
    if not equals or Path(option).exists():
        if _is_bare_name(option):
            return None
        name = ""
        location = option
    name = name.lower()
    # The path is not resolved. In the hub's cache each file is a link to a blob, whose name tells neither its format
    # nor its model.
    path = Path(location).expanduser().absolute()
    if not path.exists():
        raise UsageError(f"There are no weights at {location}. Give a file, or a model's folder from Hugging Face.")
    if path.is_file():
        file = path
        in_model_folder = path.stem in ("model", "pytorch_model") and not name
        config = _timm_config(path.parent) if in_model_folder else None
        if config is None:
            return LocalWeights(name or path.stem, file, None)
    else:
        folder = snapshot_folder(path)
        files = [file for suffix in _WEIGHT_SUFFIXES for file in sorted(folder.glob(f"*{suffix}"))]
        if not files:
            raise UsageError(f"{location} holds no weights file ({', '.join(_WEIGHT_SUFFIXES)}).")
        file = files[0]
        config = _timm_config(folder)
    if name:
        return LocalWeights(name, file, config)
    if config is None:
        raise UsageError(
            f"{location} has no timm config.json. Pass --backbone ARCHITECTURE={location}, or, for a model of "
            "another library, register it in a plug-in."
        )
    tag = config.get("pretrained_cfg", {}).get("tag")
    return LocalWeights(".".join(filter(None, [config["architecture"], tag])), file, config)


def _is_bare_name(option: str) -> bool:
    path = Path(option)
    return path.name == option and not option.endswith(_WEIGHT_SUFFIXES) and not _has_config(snapshot_folder(path))


def snapshot_folder(folder: Path) -> Path:
    """Return the folder with a model's files. The hub's cache has them in snapshots/COMMIT, as refs/main says."""
    reference = folder / "refs" / "main"
    return folder / "snapshots" / reference.read_text(encoding="utf-8").strip() if reference.is_file() else folder


def _has_config(folder: Path) -> bool:
    return (folder / "config.json").is_file()


def _timm_config(folder: Path) -> dict[str, Any] | None:
    """Return the folder's config.json, or None if it has none that timm wrote."""
    if not _has_config(folder):
        return None
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{folder / 'config.json'} is not JSON: {error}") from error
    if not isinstance(config, dict) or not isinstance(config.get("architecture"), str):
        return None
    if not all(isinstance(config.get(key, {}), dict) for key in ("pretrained_cfg", "model_args")):
        raise UsageError(f"In {folder / 'config.json'}, pretrained_cfg and model_args must be tables of settings.")
    return config
