"""Turns an array of samples and an array of labels, from any kind of file, into a split."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mudabench.core.errors import MudabenchError
from mudabench.data.arrays.sparse import SparseRows
from mudabench.data.layouts.found import FoundSplit, Reading
from mudabench.data.modality_lookup import modality_of_array
from mudabench.data.recordings.recording import LARGEST_VALUE
from mudabench.data.settings import SETTINGS_FILE, find_column
from mudabench.data.tables.encoding import array_cells

MOST_SPARSE_FEATURES = 2_000_000

_NUMBERED_FEATURE = re.compile(r"feature ([1-9][0-9]*)")


class ArrayPlace(NamedTuple):
    """Where an array came from. Messages and the samples' names are made from it."""

    file: Path
    domain: str
    part: str = ""  # as the array's name has it
    lines: Sequence[int] = ()  # of each sample, in a text file
    rows: Sequence[int] = ()  # each sample's number in its file, if that is a table
    row_word: str = "line"  # what messages call an entry of `lines`

    def __str__(self) -> str:
        return f"{self.file} ({self.part})" if self.part else str(self.file)

    def sample(self, row: int) -> str:
        """Return what a message calls the sample in this row."""
        number = self.rows[row] if self.rows else row
        return f"sample {number}, on {self.row_word} {self.lines[row]}," if self.lines else f"sample {number}"


class ArrayContent(NamedTuple):
    """An array of samples, as its modality keeps it."""

    samples: NDArray[Any] | SparseRows
    extremes: NDArray[np.float64]  # Two rows: each sample's lowest and highest value, as it was stored.
    feature_names: tuple[str, ...] = ()


def array_split(reading: Reading, origin: ArrayPlace, x: Any, y: Any) -> FoundSplit:
    """Check the samples `x` and the labels `y`, and return them as a split.

    `x` is an array or a sparse matrix, and `y` is None if there are no labels.
    """
    are_numbers = x.dtype.kind in "biuf" and x.ndim > 1
    are_texts = x.dtype.kind in "OUT" and x.ndim == 1
    if not (are_numbers or are_texts) or 0 in x.shape:
        raise MudabenchError(f"{origin}: the samples must be images or rows of numbers, not {x.dtype} {x.shape}.")
    if not isinstance(x, np.ndarray) and max(x.shape) > MOST_SPARSE_FEATURES:
        raise MudabenchError(
            f"{origin} has the shape {x.shape}, and the limit for sparse features is {MOST_SPARSE_FEATURES:,} rows or "
            "columns. Keep fewer, such as the commonest words."
        )
    label_at = _label_column(reading, origin, x) if y is None else None
    if label_at is not None:
        y = _columns(x, [label_at])
        x = _columns(x, np.delete(np.arange(x.shape[1]), label_at))
    labels = [""] * x.shape[0] if y is None else label_texts(origin, y)
    if len(labels) != x.shape[0] and len(labels) == x.shape[-1]:  # MATLAB users keep the samples along the last axis
        x = x.T if x.ndim == 2 else np.moveaxis(x, -1, 0)
    if len(labels) != x.shape[0]:
        raise MudabenchError(f"{origin} has {x.shape[0]:,} samples but {len(labels):,} labels.")

    shape = tuple(map(int, x.shape[1:]))
    modality = modality_of_array(reading, shape)
    content = modality.read_array(reading, origin, x, label_at)
    lows, highs = content.extremes
    numbers = origin.rows or range(len(labels))
    prefix = f"{origin.file.name}:{origin.part}:" if origin.part else f"{origin.file.name}:"
    digits = len(str(numbers[-1] + 1))
    return FoundSplit(
        content=content.samples,
        names=[f"{prefix}{number:0{digits}}" for number in numbers],
        labels=labels,
        modality=modality.name,
        feature_names=content.feature_names,
        shape=shape,
        extremes=(float(lows.min()), float(highs.max())),
    )


def read_columns(reading: Reading, origin: ArrayPlace, x: Any, label_at: int | None) -> ArrayContent:
    """Return an array as float32 rows, with the settings on ignored columns, missing values and recoding applied."""
    is_table = bool(origin.rows)  # A table's columns and cells are settled already.
    kept = [] if is_table else _kept_columns(reading, origin, x.shape[1:], label_at)
    if kept:
        x = _columns(x, kept)
    given = x
    if isinstance(x, np.ndarray) and not is_table:
        x = x.reshape(len(x), -1)
        entries = _column_entries(reading, x.shape[1], kept)
        recodes = reading.recodes(origin.domain)
        if reading.feature_count:  # a model of tables may recode columns of text, which an array cannot have
            recodes = {entry: values for entry, values in recodes.items() if entry in entries}
        x = array_cells(x, entries, reading.settings.columns, recodes)
    elif not is_table:
        _refuse_recoding(reading, origin, "images")
    extremes = checked_extremes(origin, x, given)
    rows = np.ascontiguousarray(x, np.float32) if isinstance(x, np.ndarray) else SparseRows(x)
    return ArrayContent(rows, extremes, _numbered_features(kept))


def refuse_column_settings(reading: Reading, origin: ArrayPlace, held: str) -> None:
    """Refuse settings on columns for samples that have none. `held` says what the samples are."""
    if reading.settings.columns.ignore and reading.modality is None:  # A saved model passes over the setting.
        raise MudabenchError(
            f"{origin} holds {held}, and columns.ignore is only for features. Remove that line from {SETTINGS_FILE}, "
            'or write arrays = "features" there.'
        )
    _refuse_recoding(reading, origin, held)


def _refuse_recoding(reading: Reading, origin: ArrayPlace, held: str) -> None:
    if reading.recodes(origin.domain):
        raise MudabenchError(f"{origin} holds {held} or sparse features, and recode in {SETTINGS_FILE} is for neither.")


def checked_extremes(origin: ArrayPlace, x: Any, given: Any = None) -> NDArray[np.float64]:
    """Return each sample's lowest and highest value as two rows, or refuse values too large to train on.

    `given` is the array before it became float32, if it has. The refusal quotes that one.
    """
    extremes = _extremes(x)
    sizes = np.maximum(-extremes[0], extremes[1])
    if sizes.max() > LARGEST_VALUE:
        worst = int(sizes.argmax())
        value = max(_extremes(x if given is None else given)[:, worst], key=abs)
        raise MudabenchError(
            f"{origin}: {origin.sample(worst)} holds {value:g}, and values beyond {LARGEST_VALUE:g} overflow in "
            "float32 training. If it marks a missing value, replace it; otherwise scale the values down."
        )
    return extremes


def _column_entries(reading: Reading, width: int, kept: list[int]) -> Sequence[str]:
    """Return what the settings call each of an array's columns: its number in the file, or a saved model's name."""
    places = kept or model_columns(reading)
    if len(places) == width:
        return [str(at + 1) for at in places]
    return reading.feature_names if len(reading.feature_names) == width else [str(at + 1) for at in range(width)]


def _label_column(reading: Reading, origin: ArrayPlace, x: Any) -> int | None:
    """Return the position of the column that `columns.label` names, if this array has one."""
    column = reading.settings.columns.label
    if not column or x.ndim != 2 or origin.lines or x.shape[1] == reading.feature_count:
        return None
    return find_column(column, [""] * x.shape[1], origin.file)


def _columns(x: Any, positions: Any) -> Any:
    return x.reshape(len(x), -1)[:, positions] if isinstance(x, np.ndarray) else x.tocsc()[:, positions]


def _kept_columns(reading: Reading, origin: ArrayPlace, shape: tuple[int, ...], label_at: int | None) -> list[int]:
    """Return the positions of the features that `columns.ignore` leaves, or none if it does not apply."""
    ignored = reading.settings.columns.ignore
    width = math.prod(shape) + (label_at is not None)  # as the file has it, since the setting counts the label too
    model_has_no_columns = reading.modality is not None and reading.feature_count is None
    if not ignored or width == reading.feature_count or model_has_no_columns:
        return []
    names = [""] * width
    is_kept = np.ones(width, bool)
    is_kept[[find_column(column, names, origin.file) for column in ignored]] = False
    if label_at is not None:
        is_kept = np.delete(is_kept, label_at)
    if not is_kept.any():
        raise MudabenchError(f"columns.ignore in {SETTINGS_FILE} leaves no feature of {origin}. Ignore fewer columns.")
    return [int(at) for at in np.flatnonzero(is_kept)]


def _numbered_features(kept: list[int]) -> tuple[str, ...]:
    """Name features by their numbers in the file, if leaving others out has moved them. A saved model keeps these."""
    return () if kept == list(range(len(kept))) else tuple(f"feature {at + 1}" for at in kept)


def model_columns(reading: Reading) -> list[int]:
    """Return the positions that `_numbered_features` gave a saved model, or none if its names are of another kind."""
    matches = map(_NUMBERED_FEATURE.fullmatch, reading.feature_names)
    kept = [int(match[1]) - 1 for match in matches if match]
    is_numbered = kept == sorted(kept) and _numbered_features(kept) == tuple(reading.feature_names)
    return kept if is_numbered else []


def _extremes(x: Any) -> NDArray[np.float64]:
    """Return each sample's lowest and highest value, in two rows. Missing values do not count."""
    if isinstance(x, np.ndarray):
        ends = np.array([extreme.reduce(x, axis=tuple(range(1, x.ndim))) for extreme in (np.fmin, np.fmax)], float)
    else:
        rows = x.tocsr().astype(float)
        ends = np.array([extreme(axis=1).toarray().ravel() for extreme in (rows.nanmin, rows.nanmax)])
    return np.where(np.isnan(ends), 0, ends)


def label_texts(origin: ArrayPlace, y: Any) -> list[str]:
    """Return each sample's label as text, from numbers, texts or one-hot rows. A missing label is empty."""
    y = y if isinstance(y, np.ndarray) else y.toarray()
    if y.dtype.kind not in "biufOSU":
        raise MudabenchError(
            f"{origin}: the labels are of type {y.dtype}. Save them as numbers, or as a cell of texts."
        )
    if y.ndim == 2 and min(y.shape) > 1 and y.dtype.kind in "biuf" and (np.count_nonzero(y, axis=1) == 1).all():
        y = (y != 0).argmax(axis=1)  # one-hot
    if y.size != max(y.shape, default=1):
        raise MudabenchError(f"{origin}: the labels have shape {y.shape}. Give one class for each sample.")
    if y.dtype.kind == "O":  # a MATLAB cell of texts
        y = np.array([np.asarray(cell).ravel()[:1].tolist() or [""] for cell in y.ravel()])
    if y.dtype.kind in "SU":
        return [(label.decode(errors="replace") if isinstance(label, bytes) else label).strip() for label in y.flat]
    infinite = np.isinf(y.ravel())
    if infinite.any():
        raise MudabenchError(f"{origin}: the label of {origin.sample(int(infinite.argmax()))} is infinite. Mend it.")
    return [_number_as_label(label) for label in y.flat]


def _number_as_label(number: Any) -> str:
    if np.isnan(number):
        return ""
    return str(int(number)) if number == int(number) else str(number)
