"""A trained model as one safetensors file, with its class names and preprocessing."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import save

from mudabench.engine.backbones import BackboneChoice
from mudabench.engine.checkpoint import on_host, read_safetensors, with_prefix
from mudabench.engine.contract import BrokenMethod
from mudabench.engine.evaluation import Predict
from mudabench.engine.inputs import Inputs, place
from mudabench.engine.per_source import build_deep
from mudabench.engine.problem import Problem
from mudabench.engine.settings import make_config
from mudabench.engine.shallow import on_tensors
from mudabench.errors import MudabenchError, UsageError
from mudabench.methods.base import Context, DeepMethod, ShallowMethod
from mudabench.methods.registry import find_method
from mudabench.store.spec import RunSpec, Stored

if TYPE_CHECKING:
    from mudabench.nn.pretrained import PretrainedBackbone


class ModelCard(Stored):
    schema_version: Literal[1]
    spec: RunSpec
    classes: tuple[str, ...]
    source_classes: tuple[tuple[int, ...], ...]
    target_size: int
    input_shape: tuple[int, ...]
    side: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    width: int


@dataclass(frozen=True, kw_only=True)
class LoadedModel:
    card: ModelCard
    context: Context
    inputs: Inputs
    statistics: NDArray[Any] | None  # the target's, if the recipe z-scores each domain
    predict: Predict


def method_state(method: DeepMethod | ShallowMethod) -> dict[str, torch.Tensor]:
    if isinstance(method, DeepMethod):
        return method.state_dict()
    return {name: torch.tensor(value.copy()) for name, value in vars(method).items() if isinstance(value, np.ndarray)}


def restore_arrays(method: ShallowMethod, state: dict[str, torch.Tensor]) -> None:
    vars(method).update({name: tensor.numpy() for name, tensor in state.items()})


def require_restorable(fitted: ShallowMethod, problem: Problem) -> None:
    """Only a shallow method's arrays are saved, so try whether they are enough."""
    loaded, x = type(fitted)(fitted.config, fitted.context), next(problem.batches(problem.scored))
    advice = "a saved model would not predict the same; keep all that predict needs in NumPy array attributes"
    try:
        restore_arrays(loaded, method_state(fitted))
        same = np.array_equal(np.asarray(on_tensors(fitted)(x)), np.asarray(on_tensors(loaded)(x)))
    except Exception as error:
        raise BrokenMethod(f"{advice} ({error})") from error
    if not same:
        raise BrokenMethod(advice)


def encode_model(
    method: DeepMethod | ShallowMethod,
    spec: RunSpec,
    classes: list[str],
    inputs: Inputs,
    statistics: NDArray[Any] | None,
) -> bytes:
    """A frozen backbone goes in too, so that the file predicts with no network and no cache."""
    context, backbone = method.context, inputs.backbone
    card = ModelCard(
        schema_version=1,
        spec=spec,
        classes=tuple(classes),
        source_classes=context.source_classes,
        target_size=context.target_size,
        input_shape=context.input_shape,
        **backbone.model_dump(include={"side", "mean", "std", "width"}),
    )
    tensors = on_host(method_state(method), "method.")
    if spec.track == "frozen" and backbone.pretrained:
        tensors |= on_host(inputs.network().state_dict(), "extractor.")
    if statistics is not None:
        tensors["statistics"] = torch.tensor(statistics)
    return save(tensors, {"mudabench": card.model_dump_json()})


def load_model(path: Path, device: torch.device) -> LoadedModel:
    try:
        tensors, metadata = read_safetensors(path)
        card = ModelCard.model_validate_json(metadata["mudabench"])
    except (SafetensorError, KeyError, ValidationError) as error:
        raise MudabenchError(
            f"{path} is damaged, or is not a model that this version of mudabench saved. Repeat its run with "
            "--save-model --force, or upgrade mudabench."
        ) from error
    spec = card.spec
    try:
        entry = find_method(spec.method.name)
    except UsageError as error:
        raise UsageError(
            f"This model was made by the plug-in method {spec.method.name}. Load it with --plugin."
        ) from error
    if entry.source_digest != spec.method.source_digest:
        raise MudabenchError(
            f"{entry.file} has changed since this model was trained, and may predict otherwise. "
            "Pass the plug-in as it was, or train again."
        )

    @functools.cache
    def network() -> "PretrainedBackbone":
        from mudabench.nn.pretrained import untrained

        architecture = untrained(spec.backbone)
        if spec.track == "frozen":
            architecture.load_state_dict(with_prefix(tensors, "extractor."))
        return architecture

    backbone = BackboneChoice(
        name=spec.backbone, digest=spec.weights, **card.model_dump(include={"side", "mean", "std", "width"})
    )
    inputs = Inputs(track=spec.track, recipe=spec.recipe, backbone=backbone, device=device, network=network)
    context = Context(
        num_classes=len(card.classes),
        source_classes=card.source_classes,
        target_size=card.target_size,
        input_shape=card.input_shape,
        steps=spec.recipe.steps,
        batch_size=spec.recipe.batch_size,
        new_backbone=functools.partial(inputs.new_backbone, card.input_shape),
    )
    config, state = make_config(entry, spec.method.config), with_prefix(tensors, "method.")
    if issubclass(entry.method, DeepMethod):
        deep = build_deep(entry.method, config, context)
        deep.load_state_dict(state)
        place(deep, device).eval()
        predict: Predict = deep.predict
    else:
        shallow = entry.method(config, context)
        restore_arrays(shallow, state)
        predict = on_tensors(shallow)
    statistics = tensors["statistics"].numpy() if "statistics" in tensors else None
    return LoadedModel(card=card, context=context, inputs=inputs, statistics=statistics, predict=predict)
