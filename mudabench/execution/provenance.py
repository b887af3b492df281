"""Recording where a run was made: the device, the processor and the versions of the code."""

import functools
import importlib.metadata
import json
import platform
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import torch

import mudabench
from mudabench.store.record import Environment
from mudabench.store.version import version_of
from mudabench.training.devices import device_name

_LIBRARIES = ("mudabench", "torch", "torchvision", "timm", "numpy", "scikit-learn", "pillow")


def environment(device: torch.device, execution: str, data_path: Path | None, *, moved: bool = False) -> Environment:
    return Environment(
        device=device_name(device),
        threads=torch.get_num_threads(),
        execution=execution,
        versions=_versions(),
        commit=_commit(),
        data_path=None if data_path is None else str(data_path),
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        processor=_processor(),
        moved=moved,
    )


def current_machine(device: torch.device, execution: str) -> str:
    """Describe what sets a run's pace. The parts of a resumed run can differ in it."""
    if device.type == "cuda":
        return f"{device_name(device)}, {execution}"
    return f"{device.type}, {_processor()}, {torch.get_num_threads()}, {execution}"


def _processor() -> str | None:
    """Return the processor's name, with its instruction set and cache sizes.

    The name is not enough: a virtual machine may call every generation "AMD EPYC", though one is twice as fast as
    another.
    """
    capabilities = torch.cpu.get_capabilities()
    name = capabilities.get("cpu_name")
    if not name:
        return None
    sizes = {"L1": capabilities.get("l1d_cache_size"), "L2": capabilities.get("l2_cache_size")}
    caches = [f"{size // 1024} KiB {level}" for level, size in sizes.items() if size]
    return f"{name} ({', '.join([torch.backends.cpu.get_cpu_capability(), *caches])})"


@functools.cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version_of(name) for name in _LIBRARIES}


@functools.cache
def _commit() -> str | None:
    """Return mudabench's own commit: that of its checkout, or the one that pip installed from a git URL."""
    root = Path(mudabench.__file__).parents[1]
    if (root / ".git").exists() and shutil.which("git"):
        describe = ["git", "-C", str(root), "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=12"]
        return subprocess.run(describe, capture_output=True, text=True).stdout.strip() or None
    # Only the metadata that lies beside this code describes it, and not that of another installed copy.
    installed = next(iter(importlib.metadata.distributions(name="mudabench", path=[str(root)])), None)
    if installed is None:
        return None
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    commit: str | None = origin.get("vcs_info", {}).get("commit_id")
    return commit
