"""Predictions per image, from a stored run or its saved model."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from mudabench.data.load import load_unlabelled
from mudabench.errors import MudabenchError, UsageError
from mudabench.inputs.backbones import NO_BACKBONE
from mudabench.inputs.pools import Part, Pool
from mudabench.inputs.problem import prediction_batches
from mudabench.methods.plugins import load_plugins
from mudabench.runs.saved_model import load_model
from mudabench.store.folder import MODEL, RECORD, RunFolder
from mudabench.store.formats import NewerFormat
from mudabench.store.runs import UNREADABLE, describe
from mudabench.training.devices import autocast, choose_device, set_up
from mudabench.training.evaluation import predict_all


def predict(
    run_dir: str | Path,
    images: str | Path | None = None,
    *,
    plugins: Iterable[str | Path] = (),
    device: str | None = None,
) -> pd.DataFrame:
    """Return the columns `path`, `predicted` and `confidence`, as of the run's last step, sorted by path.

    Without `images` these are the stored predictions for the run's own target. With an image, a folder or a feature
    file they come from the model that `save_model` stored; `run_dir` may then also be that model's file.
    """
    run_dir = Path(run_dir)
    if images is None and run_dir.is_file():
        raise UsageError(f"{run_dir} is a file. Give images for a model to predict, or a run's folder.")
    if images is None:
        return _own_target(RunFolder(run_dir))
    file = run_dir if run_dir.is_file() else RunFolder(run_dir).file(MODEL)
    if not file.is_file():
        _require_run(RunFolder(run_dir))
        raise UsageError(f"{run_dir} has no saved model. Repeat its command with --save-model.")
    load_plugins(plugins)
    chosen = choose_device(device)
    set_up(chosen)
    model = load_model(file, chosen)
    card = model.card
    width = card.input_shape[0] if card.spec.backbone == NO_BACKBONE else 0
    samples = load_unlabelled(
        Path(images), model_width=width, model_features=card.feature_names, pixel_range=card.pixel_range
    )

    raw = samples.array(card.spec.recipe.resize or 1)
    wanted = f"rows of {width} features" if width else "images"
    if (found := f"rows of {raw.shape[1]} features" if raw.ndim == 2 else "images") != wanted:
        raise UsageError(f"This model takes {wanted}, but {images} holds {found}.")
    array = model.inputs.prediction_array(samples, model.statistics)
    pool = Pool([Part(array, np.arange(len(samples)))], chosen, resident=False)
    with torch.no_grad(), autocast(chosen, card.spec.precision):
        batches = prediction_batches(pool, model.inputs.view(), card.spec.recipe.batch_size)
        classes, confidence = predict_all(model.predict, batches, model.context)
    return _table(samples.names, card.classes, classes[0], confidence)


def _require_run(folder: RunFolder) -> None:
    if not folder.has(RECORD):
        raise UsageError(f"{folder.path} is not a finished run. Give a folder such as results/runs/RUN_ID.")


def _own_target(folder: RunFolder) -> pd.DataFrame:
    _require_run(folder)
    try:
        if (record := folder.record()).status == "done":
            predicted, confidence = folder.predictions()["last"][0], folder.confidences()["last"]
            return _table(folder.names(), record.description.classes, predicted, confidence)
    except NewerFormat as error:
        raise NewerFormat(f"{folder.path} cannot be read: {error}.") from error
    except UNREADABLE as error:
        raise MudabenchError(
            f"{folder.path} cannot be read: {describe(error)}. Repeat its run with --force."
        ) from error
    raise MudabenchError(f"This run {record.status} and has no predictions: {record.error}")


def _table(
    names: Sequence[str], classes: Sequence[str], predicted: NDArray[Any], confidence: NDArray[Any]
) -> pd.DataFrame:
    table = pd.DataFrame({"path": names, "predicted": [classes[i] for i in predicted], "confidence": confidence})
    return table.sort_values("path", kind="stable", ignore_index=True)
