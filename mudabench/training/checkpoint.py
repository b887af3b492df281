"""Saves a trainer's state between two steps, and restores it so that training goes on as if it had never stopped."""

import json
from pathlib import Path

import torch

from mudabench.core.files import atomic_path
from mudabench.training.evaluation import Snapshot
from mudabench.training.tensor_files import encode_tensors, on_host, read_tensors, with_prefix
from mudabench.training.trainer import Trainer

_COUNTERS = ("steps", "updates", "images", "seconds", "losses", "open_losses", "logged")


def save_checkpoint(trainer: Trainer, path: Path) -> None:
    """Write the weights, the optimisers, the random generators, the streams' positions and the history to one file."""
    history = trainer.history
    device = trainer.problem.device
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
    target = trainer.streams[-1]
    if target.balanced_by is not None:
        tensors["balanced_by"] = torch.tensor(target.balanced_by)
        tensors["balanced_in"] = torch.tensor(target.balanced_in)
    state = {name: getattr(history, name) for name in _COUNTERS} | {
        "untrained": [name for name, parameter in trainer.method.named_parameters() if not parameter.requires_grad],
        "evaluating": [name for name, module in trainer.method.named_modules() if not module.training],
        "drawn": [stream.drawn for stream in trainer.streams],
        "snapshots": [(snapshot.step, snapshot.scores) for snapshot in history.snapshots],
        "rule_code": history.rule_code,
        "read_target": history.read_target,
        "machines": sorted(history.machines),
        "pseudo_labels": [step for step, _ in history.pseudo_labels],
    }
    tensors = on_host(tensors) | on_host(trainer.method.state_dict(), "method.")
    # safetensors' save_file is not used, since a killed process would leave its temporary file behind for good.
    with atomic_path(path) as scratch:
        scratch.write_bytes(encode_tensors(tensors, "state", json.dumps(state)))


def restore_checkpoint(trainer: Trainer, path: Path) -> None:
    """Put a new trainer into the saved state. A damaged file raises `DamagedFile` before anything is restored."""
    tensors, text = read_tensors(path, "state")
    state = json.loads(text)
    history = trainer.history
    device = trainer.problem.device
    for name in _COUNTERS:
        setattr(history, name, state[name])
    history.rule_code = state.get("rule_code", {})
    history.read_target = state.get("read_target", True)
    history.machines = set(state.get("machines", []))
    for name, points in history.losses.items():  # JSON has turned the tuples into lists
        history.losses[name] = [(step, mean) for step, mean in points]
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
    if "balanced_by" in tensors:
        trainer.streams[-1].balance(tensors["balanced_by"].numpy())
        trainer.streams[-1].balanced_in = int(tensors["balanced_in"])

    trainer.method.load_state_dict(with_prefix(tensors, "method."))
    for name, parameter in trainer.method.named_parameters():
        parameter.requires_grad_(name not in state["untrained"])
    for name, module in trainer.method.named_modules():
        module.training = name not in state["evaluating"]
    trainer.enter_phase_at(history.steps - 1)  # the phase of the last step taken, whose optimisers were saved
    for i, tensor in enumerate(trainer.optimizers.state()):
        tensor.copy_(tensors[f"optimizer.{i}"])
    torch.set_rng_state(tensors["random.cpu"])
    if device.type != "cpu" and f"random.{device.type}" in tensors:
        torch.get_device_module(device).set_rng_state(tensors[f"random.{device.type}"], device)
