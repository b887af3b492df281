"""Reads data that a Python call passes in memory: arrays by domain, or one DataFrame."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mudabench.core.errors import MudabenchError, UsageError
from mudabench.core.spelling import name_key
from mudabench.core.text import some_of
from mudabench.data.arrays.rows import ArrayPlace, array_split, label_texts
from mudabench.data.assemble import assemble
from mudabench.data.dataset import Dataset
from mudabench.data.layouts.found import Found, FoundDomain, FoundSplit, Reading
from mudabench.data.recordings.in_memory import is_ragged, ragged_split
from mudabench.data.recordings.recording import SIGNALS
from mudabench.data.settings import SETTINGS_FILE, DatasetSettings, parse_settings
from mudabench.data.tables.cells import InputTable
from mudabench.data.tables.domains import table_domains

DataArgument: TypeAlias = str | Path | Mapping[str, Any] | pd.DataFrame
DataSettings: TypeAlias = Mapping[str, Any] | None  # what `dataset.toml` would hold

IN_MEMORY = "<data in memory>"  # where a stored command would have the path
AS_FILES = (
    'save it in a folder and give that, as with numpy.savez("sites/north.npz", x=x, y=y) for each domain or '
    'frame.to_csv("sites/all.csv", index=False)'
)

_NAME = "in-memory"
_PLACE = Path("The data")  # for messages that name a folder
_ARRAYS = 'a dict of arrays, such as {"north": (x, y), "south": (x, y), "new": x}'
_TOO_FEW = "The data needs two domains or more: a source and a target."
_NO_SETTINGS = f"Data in memory has no {SETTINGS_FILE}. Give such lines as data_settings=tomllib.loads(lines)."


@dataclass(frozen=True, eq=False, repr=False)
class InMemory:
    """A data set in memory. It can be passed wherever a data set's name or path can."""

    data: Mapping[str, Any] | pd.DataFrame
    settings: DatasetSettings = field(default_factory=DatasetSettings)

    def __str__(self) -> str:
        return IN_MEMORY

    def load(self, new_site: str | None = None) -> Dataset:
        try:
            dataset = assemble(_NAME, _PLACE, self._read(new_site), None, skip_bad_images=False)
        except MudabenchError as error:
            raise type(error)(with_usable_advice(str(error))) from error
        findings = tuple(replace(each, advice=with_usable_advice(each.advice)) for each in dataset.findings)
        return replace(dataset, root=None, warnings=tuple(map(with_usable_advice, dataset.warnings)), findings=findings)

    def _read(self, new_site: str | None) -> Found:
        reading = Reading(root=_PLACE, settings=self.settings, new_site=new_site)
        if isinstance(self.data, pd.DataFrame):
            layout = "a DataFrame"
            domains = _frame_domains(reading, self.data)
        elif len(self.data) < 2:
            raise UsageError(_TOO_FEW)
        else:
            layout = "arrays in memory"
            domains = _array_domains(reading, self.data)
        if len(domains) < 2:
            raise UsageError(_TOO_FEW)
        splits = [split for parts in domains.values() for split in parts.values()]
        if len({label for split in splits for label in split.labels} - {""}) < 2:
            raise UsageError("The data needs two classes or more. Give labels: as (x, y), or in the column `label`.")
        return Found(reading=reading, layout=layout, domains=domains)


def name_or_data(dataset: object, data_settings: DataSettings = None) -> str | Path | InMemory:
    """Return what a Python call was given as `dataset`, with its `data_settings` if it is in memory."""
    can_take_settings = isinstance(dataset, Mapping | pd.DataFrame) and isinstance(data_settings, Mapping)
    if data_settings is not None and not can_take_settings:
        raise UsageError(f"data_settings takes a dict, for data in memory. A folder has its own {SETTINGS_FILE}.")
    if isinstance(dataset, str | InMemory):
        return dataset
    if isinstance(dataset, os.PathLike):
        return Path(dataset)
    if isinstance(dataset, Mapping | pd.DataFrame):
        return InMemory(dataset, parse_settings(data_settings or {}))
    raise UsageError(
        f"dataset cannot be of type {type(dataset).__name__}. Pass a benchmark's name, a folder's path, {_ARRAYS}, "
        "or one pandas DataFrame with the columns `domain` and `label`."
    )


def with_usable_advice(message: str) -> str:
    """Add how to give settings for data in memory to a message that advises editing the settings file."""
    return f"{message}\n{_NO_SETTINGS}" if SETTINGS_FILE in message else message


def _array_domains(reading: Reading, data: Mapping[str, Any]) -> dict[str, FoundDomain]:
    """Read a dict with each domain's (x, y) or x, where all x are arrays or all are DataFrames."""
    pairs = {str(name): _pair(name, value) for name, value in data.items()}
    if len(set(map(name_key, pairs))) < len(data):
        raise UsageError(f"Two of {list(data)} count as the same domain. Merge or rename them.")
    if any(isinstance(x, pd.DataFrame) for x, _ in pairs.values()):
        tables = [_labelled_frame(name, x, y, reading) for name, (x, y) in pairs.items()]
        by_table = table_domains(reading, tables, list(pairs))
        divided = [name for name, domains in zip(pairs, by_table, strict=True) if len(domains) > 1]
        if divided:
            raise UsageError(f"{divided[0]} has a column `domain` with several values. Drop it, or pass one DataFrame.")
        return {name: parts for domains in by_table for name, parts in domains.items()}
    return {name: {"train": _array_split(reading, name, x, _labels(name, y))} for name, (x, y) in pairs.items()}


def _array_split(reading: Reading, name: str, x: Any, y: Any) -> FoundSplit:
    place = ArrayPlace(Path(name), name)
    if not is_ragged(x):
        return array_split(reading, place, _samples(name, x), y)
    if reading.settings.arrays != SIGNALS:
        raise UsageError(
            f"{name} cannot be made an array (its samples differ in shape). Pass {_ARRAYS}. For signals of unequal "
            'length, add data_settings={"arrays": "signals"}.'
        )
    return ragged_split(reading, name, x, [""] * len(x) if y is None else label_texts(place, y))


def _pair(name: str, value: Any) -> tuple[Any, Any]:
    """Return a domain's samples and its labels, which are None if it has none."""
    if not isinstance(value, tuple):
        return value, None
    if len(value) != 2:
        raise UsageError(f"{name} is a tuple of {len(value)}. Pass (x, y), or x alone if it has no labels.")
    return value[0], value[1]


def _array(name: str, values: Any) -> Any:
    """Convert a tensor, or whatever NumPy takes for an array, to an array. A sparse matrix stays sparse."""
    if hasattr(values, "tocsr"):
        return values.tocsr()
    if hasattr(values, "detach"):  # a tensor, which may have a gradient or be on a GPU
        values = values.detach().cpu()
    advice = f"Pass {_ARRAYS}, where x has a row, an image or a string for each sample."
    if not (isinstance(values, list | tuple | range) or hasattr(values, "__array__")):
        raise UsageError(f"{name} holds the type {type(values).__name__}, which is no array. {advice}")
    try:
        if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "biuf" and np.ma.is_masked(values):
            return np.ma.filled(values.astype(float), np.nan)
        return np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise UsageError(f"{name} cannot be made an array ({str(error).rstrip('.')}). {advice}") from error


def _samples(name: str, x: Any) -> Any:
    """Return samples as an array of numbers, or of strings.

    Objects are converted, since `frame.values` holds objects if the frame mixes numbers and booleans, or once had text.
    """
    if isinstance(x, list | tuple) and any(isinstance(item, str) for item in x):
        return np.fromiter(x, object)  # NumPy's own strings would each take the room of the longest
    samples = _array(name, x)
    if samples.dtype != object or (samples.ndim == 1 and any(isinstance(item, str) for item in samples)):
        return samples
    try:
        return np.where(pd.isna(samples), np.nan, samples).astype(float)
    except (ValueError, TypeError) as error:
        raise UsageError(f"{name} holds more than numbers ({error}). Pass columns of text in a DataFrame.") from error


def _labels(name: str, y: Any) -> Any:
    """Return labels as an array of numbers or of text, as an array file would hold them.

    pandas keeps text and missing values as objects, so those are converted.
    """
    if y is None:
        return None
    if isinstance(y, list | tuple) and all(isinstance(label, str | float | None) for label in y):
        y = np.array(y, object)  # among texts, NumPy would make a class of NaN
    labels = _array(name, y)
    if labels.dtype != object:
        return labels
    present = ~pd.isna(labels)
    values = np.array(labels[present].tolist())
    filled = np.full(labels.shape, np.nan) if values.dtype.kind in "biuf" else np.full(labels.shape, "", object)
    filled[present] = values
    return filled if filled.dtype != object else filled.astype(str)


def _labelled_frame(name: str, x: Any, y: Any, reading: Reading) -> InputTable:
    """Return a domain's DataFrame as a table, with `y` as its column `label`."""
    if not isinstance(x, pd.DataFrame):
        raise UsageError(f"{name} is no DataFrame, as other domains are. Pass all as DataFrames, or all as arrays.")
    if y is not None:
        labels = _labels(name, y).ravel()
        if _has_column(x, "label") or len(labels) != len(x):
            raise UsageError(f"{name}: y needs a label for each of x's {len(x):,} rows, and x no column `label`.")
        x = x.assign(label=labels)
    elif not (reading.settings.columns.label or _has_column(x, "label")):
        x = x.assign(label="")
    return InputTable.of_frame(x, Path(name))


def _has_column(frame: pd.DataFrame, name: str) -> bool:
    return any(str(title).strip().casefold() == name for title in (*frame.columns, *frame.index.names))


def _frame_domains(reading: Reading, frame: pd.DataFrame) -> dict[str, FoundDomain]:
    """Divide one DataFrame into domains by its domain column."""
    stated = reading.settings.columns
    absent = [name for name in ("domain", "label") if not (getattr(stated, name) or _has_column(frame, name))]
    if absent:
        raise UsageError(
            f"The DataFrame has no column `{'` or `'.join(absent)}`, only {some_of(list(map(str, frame)), 20)}. "
            f'Name it so, as in frame.rename(columns={{"COLUMN": "{absent[0]}"}}).'
        )
    return table_domains(reading, [InputTable.of_frame(frame, Path("DataFrame"))], [_NAME])[0]
