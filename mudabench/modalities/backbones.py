"""Turning the `--backbone` option into a pretrained network with known weights."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path

import torch
from pydantic import BaseModel, ConfigDict

from mudabench.core.errors import MudabenchError, UsageError
from mudabench.core.names import HUB_PREFIX
from mudabench.data.cache import cached_text, forget
from mudabench.interface.registry import RegisteredBackbone, find_backbone
from mudabench.modalities.own_networks import (
    OwnNetwork,
    failure,
    first_line,
    pretrained_instance,
    registered_as_it_was,
)
from mudabench.modalities.pools import image_layout
from mudabench.modalities.weight_files import local_weights
from mudabench.nn.backbone import PretrainedBackbone, measured
from mudabench.nn.blueprint import Blueprint
from mudabench.store.version import version_of


class Origin(BaseModel):
    """Where a pretrained network comes from."""

    model_config = ConfigDict(frozen=True)

    name: str
    blueprint: Blueprint | None = None  # A plug-in's network has none.
    plugin_digest: str | None = None
    file: Path | None = None

    def build(self, side: int | None, *, with_weights: bool = True) -> PretrainedBackbone:
        """Build the network for images of `side` pixels, or for its own size if `side` is None."""
        # A run's random numbers must not depend on whether it was the one to fill a cache.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            if self.blueprint is None:
                return self._of_plugin(side)
            from mudabench.nn import pretrained  # timm takes seconds to import.

            if with_weights:
                hub = self.name if self.name.startswith(HUB_PREFIX) else None
                return _at_side(functools.partial(pretrained.load, self.blueprint, self.file or hub), side, self.name)
            return _at_side(functools.partial(pretrained.untrained, self.blueprint), side, self.name)

    def _of_plugin(self, side: int | None) -> PretrainedBackbone:
        entry = registered_as_it_was(self.name, self.plugin_digest)
        try:
            return measured(pretrained_instance(entry), side)
        except MudabenchError:
            raise
        except Exception as error:
            raise failure(entry, self.name, error) from error


def _at_side(build: Callable[[int | None], PretrainedBackbone], side: int | None, name: str) -> PretrainedBackbone:
    """Build a network that takes images of this side.

    Most networks take any size as they are. A transformer is built anew, and timm resamples its positions.
    """
    network = build(None)
    if side in (None, network.side):
        return network
    try:
        return measured(network, side)
    except (AssertionError, RuntimeError, ValueError) as error:
        try:
            return build(side)
        except Exception:
            raise UsageError(
                f"{name} cannot take images of {side} pixels ({first_line(error)}). "
                f"Set another crop; its own is {network.side}."
            ) from error


class BackboneChoice(BaseModel):
    """All that a run needs to know of its backbone without loading it."""

    model_config = ConfigDict(frozen=True)

    name: str
    modality: str = "images"
    side: int = 0
    mean: tuple[float, ...] = (0.5, 0.5, 0.5)
    std: tuple[float, ...] = (0.5, 0.5, 0.5)
    width: int = 0  # The length of a pretrained network's pooled vector.
    digest: str | None = None
    origin: Origin | None = None
    own: OwnNetwork | None = None
    folder: Path | None = None  # Of a sentence encoder that was given by its path.

    @property
    def pretrained(self) -> bool:
        return self.own.pretrained if self.own else self.digest is not None

    def load(self, side: int) -> PretrainedBackbone:
        """Return the pretrained network for images of that side. It is shared, so copy it before training it."""
        assert self.origin is not None
        if _digest(*_key(self.origin)) != self.digest:
            forget(_published(self.name))
            raise MudabenchError(f"The weights of {self.name} changed after this run was planned. Repeat the command.")
        return _network(*_key(self.origin), None if side == self.side else side)

    def require_side(self, side: int) -> None:
        """Refuse a size that the network cannot take."""
        if self.pretrained and side != self.side:
            cached_text(_published(f"{self.name} {self.digest} at {side}"), lambda: type(self.load(side)).__name__)


def resolve_pretrained(option: str) -> BackboneChoice:
    """Resolve a name, `NAME=PATH`, or a path alone. Weights are loaded here, so a failure comes before training."""
    name = option.lower()
    if find_backbone(option) or ":" in option or local_weights(option):
        return _choice(_origin(option))
    # What a published name stands for is remembered, so a command whose runs or features are stored needs no timm.
    origin = Origin.model_validate_json(
        cached_text(_published(f"name {name}"), lambda: _origin(name).model_dump_json())
    )
    return BackboneChoice.model_validate_json(
        cached_text(_published(origin.name), lambda: _choice(origin).model_dump_json())
    )


def _published(what: str) -> str:
    """Return the cache's key for a fact about a published backbone. A new version of a library changes it."""
    return f"backbone {what} {[version_of(library) for library in ('mudabench', 'timm', 'torchvision')]}"


def _choice(origin: Origin) -> BackboneChoice:
    """Load a network, and return what a run needs to know of it."""
    network = _network(*_key(origin), None)
    return BackboneChoice(
        name=origin.name,
        side=network.side,
        mean=network.mean,
        std=network.std,
        width=network.width,
        digest=_digest(*_key(origin)),
        origin=origin,
    )


def _origin(option: str) -> Origin:
    """Return where the network that `--backbone` names comes from: a plug-in, the hub, a file or timm."""
    if entry := find_backbone(option):
        return Origin(name=option.lower(), plugin_digest=entry.source_digest)
    from mudabench.nn import pretrained

    prefix, colon, repository = option.partition(":")
    if prefix.lower().replace("_", "-") + colon == HUB_PREFIX:
        return Origin(name=HUB_PREFIX + repository, blueprint=pretrained.hub_blueprint(repository))
    if local := local_weights(option):
        # Local weights need not be those of timm's default tag, so they do not borrow its name.
        return Origin(name=local.name, blueprint=pretrained.blueprint_of(local.name, local.config), file=local.file)
    blueprint = pretrained.blueprint_of(option.lower(), None)
    return Origin(name=blueprint.name, blueprint=blueprint)


def place(network: torch.nn.Module, device: torch.device) -> torch.nn.Module:
    """Move a network to the device, with its convolutions stored channels-last where that is safe."""
    network.to(device)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.weight.data = layer.weight.data.to(memory_format=image_layout(device))
    return network


def _key(origin: Origin) -> tuple[str, int]:
    """Return what a loaded network is remembered by: its origin, and when its file last changed."""
    return origin.model_dump_json(), origin.file.stat().st_mtime_ns if origin.file else 0


@functools.lru_cache(maxsize=2)
def _network(origin: str, _modified: int, side: int | None) -> PretrainedBackbone:
    return Origin.model_validate_json(origin).build(side)


@functools.cache
def _digest(origin: str, modified: int) -> str:
    """Return the hash of a network's weights, and of whatever else decides its features."""
    source = Origin.model_validate_json(origin)
    digest = hash_weights(_network(origin, modified, None), source.file or source.name)
    # The same tensors give other features under other code, or another mean.
    if source.blueprint is None:
        digest.update(str(source.plugin_digest).encode())
    elif source.blueprint.arguments or source.blueprint.config:
        digest.update(source.blueprint.model_dump_json(exclude={"name"}).encode())
    return digest.hexdigest()


def hash_weights(network: torch.nn.Module, name: object) -> "hashlib._Hash":
    """Start a hash with a network's weights, or refuse weights that hold NaN.

    It hashes the tensors and not the file, so the same weights match in any format and at any image size.
    """
    digest = hashlib.sha256()
    for key, tensor in sorted(network.state_dict().items()):
        if tensor.is_floating_point():
            if tensor.isnan().any():
                raise MudabenchError(f"The weights of {name} hold NaN, in {key.removeprefix('network.')}.")
            digest.update(key.encode())
            digest.update(tensor.float().contiguous().numpy().tobytes())
    return digest


def resolve_own(name: str, entry: RegisteredBackbone) -> BackboneChoice:
    """Return the choice of a plug-in's backbone. Its code is part of a run's identity, and so are any weights."""
    declared = entry.backbone
    if declared.modality == "images" and declared.pretrained:
        return resolve_pretrained(name)
    if declared.modality == "images" and not hasattr(declared, "side"):
        raise MudabenchError(
            f"{entry.file}: the backbone {name} must declare the side of its images, or another modality."
        )
    own = OwnNetwork(name=name, source_digest=entry.source_digest, pretrained=declared.pretrained)
    digest = hashlib.sha256()
    if own.pretrained:
        try:
            digest = hash_weights(pretrained_instance(entry), name)
        except MudabenchError:
            raise
        except Exception as error:
            raise failure(entry, name, error) from error
    digest.update(entry.source_digest.encode())
    of_images = {key: getattr(declared, key) for key in ("side", "mean", "std") if hasattr(declared, key)}
    return BackboneChoice(name=name, digest=digest.hexdigest(), own=own, **of_images)
