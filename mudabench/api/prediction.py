"""Predictions per image, from a stored run or its saved model."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from PIL import Image

from mudabench.analysis.unlabelled.collapse import FEWEST_TO_COLLAPSE, Collapse, find_collapse, run_collapse
from mudabench.core.errors import MudabenchError, UsageError
from mudabench.data.assemble import describe_bad_files
from mudabench.data.layouts.tree import files_under, images_under
from mudabench.data.modality_lookup import modality_named
from mudabench.data.sheet_lines import in_sample_order
from mudabench.execution.saved_model import RestoredModel, restore_model
from mudabench.execution.stored_predictions import by_path, own_target, prediction_table, require_run
from mudabench.interface.novelty_method import NoveltyMethod
from mudabench.modalities.new_samples import InputFormat, settings_near
from mudabench.modalities.true_fp32 import true_fp32
from mudabench.plugins.loading import load_plugins, plugin_files
from mudabench.protocols.unknown_classes import UNKNOWN
from mudabench.report.collapse import collapse_warning
from mudabench.report.formats.predictions import blank_sheet, with_ids
from mudabench.store.folder import MODEL, RECORD, RunFolder
from mudabench.store.formats import NewerFormat
from mudabench.store.results import run_files
from mudabench.store.stored_run import UNREADABLE, StoredRun
from mudabench.training.devices import autocast, choose_device, set_up
from mudabench.training.evaluation import predict_all
from mudabench.training.shallow import novelty_scores_of

Images = str | Path | Image.Image | ArrayLike | Iterable[str | Path | Image.Image | ArrayLike]


class UnreadableImages(MudabenchError):
    """Some images could not be read. It is raised after the others are predicted, and `table` has their predictions."""

    table: pd.DataFrame


class Model:
    """A saved model, ready to predict. `load_model` makes it."""

    def __init__(self, restored: RestoredModel) -> None:
        card = restored.card
        inputs = restored.inputs
        self.classes = card.classes
        self._answers = (*card.classes, UNKNOWN) if card.spec.is_open_set else card.classes
        self.is_open_set = card.spec.is_open_set  # whether "unknown" is an answer
        class_shares = np.mean(restored.context.source_shares, axis=0).tolist()
        self.source_mix = dict(zip(card.classes, class_shares, strict=True))
        self._restored = restored
        self._expected = InputFormat(
            modality=modality_named(card.spec.modality_name),
            shape=inputs.example(card.input_shape).shape[1:],
            feature_names=card.table_schema.feature_names if card.table_schema else card.feature_names,
            pixel_range=card.pixel_range,
            codes=card.codes,
            schema=card.columns,
            recording=card.recording,
            sites=[card.spec.target, *(source.name for source in card.spec.sources)],
        )
        self._feed = inputs.feeder()

    def predict(self, images: Images, *, probabilities: bool = False, skip_bad_images: bool = False) -> pd.DataFrame:
        """Return `path`, `predicted` and `confidence`, and with `probabilities` a column `p(CLASS)` for each class.

        A model from `adapt` also gives `unfamiliar`, for a sample that is like nothing in the sources. A table that has
        the model's id column gives `id`.

        `images` is a path, a PIL image or an array, or a list of images in those forms. A folder's or file's lines are
        sorted by path. Others keep their order, and what has no path is named by its position. A model of features
        also takes a DataFrame, and one row as a Series or a dict. Their columns are matched by name.

        A model of text takes a string, a list of strings or a DataFrame. It takes only a `Path` for a table's file.
        """
        model = self._restored
        reader = self._expected.modality.new_samples(self._expected)
        classes: list[int] = []
        confidence: list[float] = []
        unfamiliar: list[bool] = []
        probability_bytes = bytearray()

        def keep_probabilities(batch: torch.Tensor) -> None:
            if probabilities:
                probability_bytes.extend(batch.numpy().tobytes())

        batches = model.inputs.checked_batches(reader.batches(images), reader.names)
        for x in map(self._feed, batches):  # outside autocast, as features are extracted in training
            with torch.no_grad(), true_fp32(), autocast(model.inputs.device, model.card.spec.precision):
                chosen, certainty = predict_all(model.predict, [x], model.context, keep_probabilities)
                if model.is_unknown:
                    unknown = model.is_unknown(x, chosen[0])
                    chosen[0, unknown] = len(self.classes)
                    certainty[unknown] = np.nan
            classes += chosen[0].tolist()
            confidence += certainty.tolist()
            if isinstance(model.method, NoveltyMethod):
                unfamiliar += (novelty_scores_of(model.method, [x]) > 1).tolist()
        table = prediction_table(reader.names, self._answers, classes, np.array(confidence, np.float32))
        if isinstance(model.method, NoveltyMethod):
            table["unfamiliar"] = np.array(unfamiliar, bool)
        if probabilities:
            by_class = np.frombuffer(probability_bytes, np.float32).reshape(-1, len(self.classes))
            table = table.join(pd.DataFrame(by_class, columns=[f"p({name})" for name in self.classes]))
        table = with_ids(table, reader.ids)
        path = Path(images) if isinstance(images, str | os.PathLike) else None
        table = by_path(table) if path else table

        if reader.bad_files:
            folder = path if path is None or path.is_dir() else path.absolute().parent
            message = describe_bad_files(reader.bad_files, folder)
            if not skip_bad_images:
                error = UnreadableImages(f"{message}\nMend or remove them.")
                error.table = table
                raise error
            logging.getLogger(__name__).warning("Warning: %s\nThey are left out.", message)
        return table


def load_model(path: str | Path, *, plugins: Iterable[str | Path] = (), device: str | None = None) -> Model:
    """Load the model that `save_model` stored, from its run's folder or from its own file.

    plugins: the files, folders or modules that it was trained with.
    device: such as "cpu" or "cuda"; by default a GPU if there is one.

    >>> mudabench.load_model("results/runs/RUN_ID").predict("more-images/0001.jpg")
    """
    path = Path(path)
    file = path if path.is_file() else RunFolder(path).file(MODEL)
    if not file.is_file():
        require_run(RunFolder(path))
        raise UsageError(f"{path} has no saved model. Repeat its command with --save-model.")
    load_plugins(plugins)
    chosen = choose_device(device)
    set_up(chosen)
    return Model(restore_model(file, chosen, will_predict=True))


def predict(
    run_dir: str | Path,
    images: Images | None = None,
    *,
    plugins: Iterable[str | Path] = (),
    device: str | None = None,
    sample: int | None = None,
    skip_bad_images: bool = False,
) -> pd.DataFrame:
    """Return the columns `path`, `predicted` and `confidence`, as of the run's last step, sorted by path.

    A run of `adapt` or of `committee` also gives `unfamiliar`.

    images: what the saved model is to predict, as for `Model.predict`; by default the run's own target, as stored.
    plugins, device: as for `load_model`.
    sample: return a sheet for `audit` instead: that many of the target's paths, an empty `label`, and a `checksum`.
    skip_bad_images: leave out unreadable images with a warning, and not an error.

    >>> mudabench.predict("results/runs/RUN_ID", "more-images")
    """
    run_dir = Path(run_dir)
    if images is not None:
        if sample is not None:
            raise UsageError("--sample draws from the run's own target. Leave out the images.")
        return _predict_new_samples(load_model(run_dir, plugins=plugins, device=device), images, skip_bad_images)
    if run_dir.is_file():
        raise UsageError(f"{run_dir} is a file. Give images for a model to predict, or a run's folder.")
    folder = RunFolder(run_dir)
    table = own_target(folder)
    if sample is not None:
        return _sheet(folder, table.path, sample)
    _warn_of_collapse(run_collapse(StoredRun(folder.record(), str(run_dir), folder)))
    return by_path(table)


def _predict_new_samples(model: Model, images: Images, skip_bad_images: bool) -> pd.DataFrame:
    """Predict the samples, and warn if the predictions have collapsed onto too few classes."""

    def with_collapse_check(table: pd.DataFrame) -> pd.DataFrame:
        if len(table) >= FEWEST_TO_COLLAPSE:
            _warn_of_collapse(find_collapse(table.predicted, model.source_mix, open_set=model.is_open_set))
        return table

    try:
        return with_collapse_check(model.predict(images, skip_bad_images=skip_bad_images))
    except UnreadableImages as error:
        with_collapse_check(error.table)
        raise


def _warn_of_collapse(collapse: Collapse | None) -> None:
    if collapse is not None:
        logging.getLogger(__name__).warning("%s", collapse_warning(collapse))


def input_files(run_dir: Path, images: Path | None, plugins: Sequence[str | Path]) -> Iterator[Path]:
    """Yield the files that `predict` is given, and the rest of its run. No output may replace these."""
    yield run_dir
    folder = _folder_of(run_dir)
    if folder.has(RECORD) or run_dir.is_dir():
        yield from run_files(folder.path)
    load_plugins(plugins)  # Only then is it known which files they import.
    yield from plugin_files(plugins)
    if images is not None:
        yield from images_under(images) if images.is_dir() else [images]
        yield from settings_near(images.absolute())


def data_files(run_dir: Path, images: Path | None) -> Iterator[Path]:
    """Yield every file in the folder to predict, and in the folder of the data set that the run was trained on."""
    try:
        trained_on = _folder_of(run_dir).record().environment.data_path
    except (NewerFormat, *UNREADABLE):  # A model's file can predict without its run.
        trained_on = None
    for folder in (images, trained_on):
        if folder is not None and Path(folder).is_dir():
            yield from files_under(Path(folder))


def _folder_of(run_or_model: Path) -> RunFolder:
    return RunFolder(run_or_model.resolve().parent if run_or_model.is_file() else run_or_model)


def _sheet(folder: RunFolder, names: pd.Series, size: int) -> pd.DataFrame:
    """Return a blank sheet of random samples that the run was not trained on."""
    shuffled = in_sample_order(names.drop(folder.in_sources()))
    if not 1 <= size <= len(shuffled):
        raise UsageError(f"--sample must be from 1 to {len(shuffled):,}, the target's images that no source holds.")
    return blank_sheet(shuffled[:size], folder.samples())
