"""Chooses a device and a precision, and sets the device up."""

import contextlib
import functools
import shutil
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import torch

from mudabench.core.errors import UsageError
from mudabench.core.names import Precision
from mudabench.core.text import counted


def choose_device(name: str | None, *, here: bool = True) -> torch.device:
    """Return the named device, or the best one present if none is named.

    Pass `here=False` if the job will run on another machine. The device then need not be present on this one.
    """
    if name is None or name.lower() == "auto":
        name = "mps" if torch.backends.mps.is_available() else "cpu"
        if _cuda_fault() == "":
            name = "cuda"
    try:
        device = torch.device(name.lower())
    except RuntimeError:
        device = torch.device("meta")  # which is refused below, as any other unknown type is
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if device.type not in present:
        raise UsageError(f"Unknown device {name!r}. Choose from: cpu, cuda, cuda:N, mps.")
    if here and device.type == "cuda" and (fault := _cuda_fault()):
        raise UsageError(f"This machine's GPU cannot be used: {fault}. Or pass --device cpu.")
    if here and (device.index or 0) >= present[device.type]:
        raise UsageError(f"This machine has no device {name!r} that torch can use. Leave out --device, or pass cpu.")
    return device


@functools.cache
def _cuda_fault() -> str | None:
    """Return why this machine's GPU cannot be used. Return "" if it can be, and None if there is no GPU."""
    remedy = "install the build of torch for this GPU and driver, from https://pytorch.org/get-started/"
    with warnings.catch_warnings(record=True) as complaints:  # torch says why only in a warning, and only once
        warnings.simplefilter("always")
        if not torch.cuda.is_available():
            if complaints:
                return f"{str(complaints[0].message).partition('. ')[0]}. Update the driver, or {remedy}"
            if torch.cuda.device_count():  # this asks the driver, so it works without CUDA
                return f"CUDA does not start. Update the driver, or {remedy}"
            built_for_gpus = torch.version.cuda or torch.version.hip
            if not built_for_gpus and shutil.which("nvidia-smi"):
                return f"this torch has no CUDA; {remedy}"
            return None
        try:
            torch.ones(1, device="cuda").add_(1).item()
        except RuntimeError as error:
            # Other errors, such as a full GPU, are either temporary or get their own message later.
            if "no kernel image" in str(error):
                return f"this torch has no kernels for the {torch.cuda.get_device_name()}; {remedy}"
    return ""


def describe_device(device: torch.device) -> str:
    """Return the line that names the device at the start of a command, and says why a GPU is not used."""
    name = device_name(device)
    line = f"Device: {device}"
    if name != device.type:
        line += f" ({name})"
    if device.type == "cpu":
        line += f", {counted(torch.get_num_threads(), 'thread')}"
        if fault := _cuda_fault():
            return f"{line}. A GPU is present and not used: {fault}"
        if fault == "" or torch.backends.mps.is_available():
            return f"{line}. A GPU is present, but --device asks for the CPU"
    return line


def default_precisions(
    device: torch.device, *, trains_backbone: bool, pretrained: bool, here: bool = True
) -> tuple[Precision, ...]:
    """Return the default precision, followed by any that a different CPU would have had as its default.

    Pass `here=False` if the device is on another machine.
    """
    if not trains_backbone:  # features may have a large mean and a small spread, which bf16's 8 bits would erase
        return ("fp32",)
    if device.type == "cuda":
        # Before Ampere bf16 is only emulated. A GPU on another machine is taken to be newer.
        emulated = torch.cuda.is_available() and not torch.cuda.is_bf16_supported(False)
        return ("fp32",) if emulated else ("bf16",)
    if device.type == "cpu" and pretrained:
        # Emulated bf16 is far slower than fp32, so a processor that cannot be asked is taken to have none.
        capabilities = torch.cpu.get_capabilities()
        has_bf16 = here and (capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
        return ("bf16", "fp32") if has_bf16 else ("fp32", "bf16")
    return ("fp32",)


def autocast(device: torch.device, precision: Precision) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, dtype=torch.bfloat16) if precision == "bf16" else contextlib.nullcontext()


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def set_up(device: torch.device) -> None:
    """Make a numbered CUDA device the current one. Other devices need nothing."""
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)


@contextlib.contextmanager
def tuned_convolutions() -> Iterator[None]:
    """Let cuDNN search for its quickest kernels. It does so anew for each shape, so use this only for fixed shapes."""
    before = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before
