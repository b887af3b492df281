"""Choosing a device and setting it up."""

import contextlib
from contextlib import AbstractContextManager
from typing import Any

import torch

from mudabench.errors import UsageError
from mudabench.names import Precision


def choose_device(name: str | None, *, here: bool = True) -> torch.device:
    """The named device, or the best one present. With `here` false it may be another machine's."""
    if name is None or name.lower() == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        device = torch.device(name.lower())
    except RuntimeError:
        device = torch.device("meta")
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if device.type not in present:
        raise UsageError(f"Unknown device {name!r}. Choose from: cpu, cuda, cuda:N, mps.")
    if here and (device.index or 0) >= present[device.type]:
        raise UsageError(f"This machine has no device {name!r} that torch can use. Leave out --device, or pass cpu.")
    return device


def default_precision(device: torch.device) -> Precision:
    if device.type != "cuda":
        return "fp32"
    # Before Ampere bf16 is only emulated. A GPU on another machine is taken to be newer.
    return "fp32" if torch.cuda.is_available() and not torch.cuda.is_bf16_supported(False) else "bf16"


def autocast(device: torch.device, precision: Precision) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, dtype=torch.bfloat16) if precision == "bf16" else contextlib.nullcontext()


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def set_up(device: torch.device) -> None:
    if device.type == "cuda":
        torch.backends.cudnn.benchmark = True  # shapes are fixed, so one search pays for the whole run
        if device.index is not None:
            torch.cuda.set_device(device)
