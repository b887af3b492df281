"""Reads and writes safetensors files that hold tensors and a text, with a checksum over both."""

import hashlib
import json
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

_CHECKSUM = "sha256"


class DamagedFile(Exception):
    """A file's bytes are not those that were written."""


def on_host(tensors: dict[str, Tensor], prefix: str = "") -> dict[str, Tensor]:
    """Return a contiguous copy of each tensor on the CPU, as safetensors requires, with `prefix` before its name."""
    return {
        prefix + name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }


def with_prefix(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Return the tensors whose names start with `prefix`, under their names without it."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def encode_tensors(tensors: dict[str, Tensor], key: str, text: str) -> bytes:
    """Return the bytes of a file that holds tensors from `on_host`, and `text` under `key` in its metadata."""
    return save(tensors, {key: text, _CHECKSUM: _checksum(tensors, text)})


def read_tensors(path: Path, key: str, *, needs_checksum: bool = True) -> tuple[dict[str, Tensor], str]:
    """Return a file's tensors and the text under `key`. Raise `DamagedFile` if it is unreadable or has changed."""
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            metadata = file.metadata() or {}
    except (SafetensorError, RuntimeError, TypeError) as error:  # torch raises the last two for a bad shape
        raise DamagedFile(str(error)) from error
    if needs_checksum and _CHECKSUM not in metadata:
        raise DamagedFile("it has no checksum")
    if key not in metadata or (_CHECKSUM in metadata and metadata[_CHECKSUM] != _checksum(tensors, metadata[key])):
        raise DamagedFile("its content does not match its checksum")
    return tensors, metadata[key]


def _checksum(tensors: dict[str, Tensor], text: str) -> str:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, str(tensor.dtype), tensor.shape]).encode())
        if tensor.numel():
            digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
