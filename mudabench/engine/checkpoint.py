"""Saving a trainer between two steps, and carrying on from there as if it had never stopped."""

import json
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from mudabench.engine.evaluation import Snapshot
from mudabench.engine.trainer import Trainer
from mudabench.files import atomic_path

_COUNTERS = ("steps", "updates", "images", "seconds", "losses", "open_losses")


def on_host(tensors: dict[str, Tensor], prefix: str = "") -> dict[str, Tensor]:
    """Separate contiguous copies, as safetensors requires."""
    return {
        prefix + name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }


def with_prefix(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def read_safetensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    with safe_open(path, "pt") as file:
        return {name: file.get_tensor(name).clone() for name in file.keys()}, file.metadata() or {}  # noqa: SIM118


def save_checkpoint(trainer: Trainer, path: Path) -> None:
    history, device = trainer.history, trainer.problem.device
    history.collect_losses()
    tensors = {f"optimizer.{i}": tensor for i, tensor in enumerate(trainer.optimizers.state())}
    tensors["random.cpu"] = torch.get_rng_state()
    if device.type != "cpu":
        tensors[f"random.{device.type}"] = torch.get_device_module(device).get_rng_state(device)
    for i, snapshot in enumerate(history.snapshots):
        tensors[f"classes.{i}"] = torch.from_numpy(snapshot.classes)
        tensors[f"confidence.{i}"] = torch.from_numpy(snapshot.confidence)
    for i, (_, labels) in enumerate(history.pseudo_labels):
        tensors[f"pseudo_labels.{i}"] = torch.from_numpy(labels)
    state = {name: getattr(history, name) for name in _COUNTERS} | {
        "drawn": [stream.drawn for stream in trainer.streams],
        "snapshots": [(snapshot.step, snapshot.scores) for snapshot in history.snapshots],
        "pseudo_labels": [step for step, _ in history.pseudo_labels],
    }
    tensors = on_host(tensors) | on_host(trainer.method.state_dict(), "method.")
    with atomic_path(path) as scratch:  # not save_file, whose own temporary file a kill would leave for good
        scratch.write_bytes(save(tensors, {"state": json.dumps(state)}))


def restore_checkpoint(trainer: Trainer, path: Path) -> None:
    tensors, metadata = read_safetensors(path)
    state, history, device = json.loads(metadata["state"]), trainer.history, trainer.problem.device
    for name in _COUNTERS:
        setattr(history, name, state[name])
    history.losses = {name: [(step, mean) for step, mean in points] for name, points in history.losses.items()}
    history.snapshots = [
        Snapshot(
            step=step,
            classes=tensors[f"classes.{i}"].numpy(),
            confidence=tensors[f"confidence.{i}"].numpy(),
            scores=scores,
        )
        for i, (step, scores) in enumerate(state["snapshots"])
    ]
    history.pseudo_labels = [
        (step, tensors[f"pseudo_labels.{i}"].numpy()) for i, step in enumerate(state["pseudo_labels"])
    ]
    for stream, drawn in zip(trainer.streams, state["drawn"], strict=True):
        stream.drawn = drawn

    trainer.method.load_state_dict(with_prefix(tensors, "method."))
    trainer.enter_phase_at(history.steps - 1)  # the phase of the last step taken, whose optimisers were saved
    for i, tensor in enumerate(trainer.optimizers.state()):
        tensor.copy_(tensors[f"optimizer.{i}"])
    torch.set_rng_state(tensors["random.cpu"])
    if device.type != "cpu" and f"random.{device.type}" in tensors:
        torch.get_device_module(device).set_rng_state(tensors[f"random.{device.type}"], device)
