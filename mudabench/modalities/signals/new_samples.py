"""Reading new signals for a saved model: from recordings, files of many signals, or arrays."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mudabench.core.errors import UsageError
from mudabench.core.text import counted
from mudabench.data.arrays.array_files import load_arrays
from mudabench.data.layouts.found import FoundSplit, Reading, image_split
from mudabench.data.layouts.recordings import unread_numbers, unread_sounds
from mudabench.data.layouts.tree import files_under
from mudabench.data.recordings.files import RECORDING_SUFFIXES, read_recordings
from mudabench.data.recordings.in_memory import is_ragged, ragged_split
from mudabench.data.recordings.recording import LEAST_STEPS
from mudabench.data.settings import DatasetSettings
from mudabench.modalities.new_samples import NewSamples, warn_once_each
from mudabench.modalities.signals.aligning import at_length, refuse_other_channels, signals_of


class NewSignals(NewSamples):
    """A reader that gives batches of float32 signals, padded or cut to the model's length."""

    def from_memory(self, given: Any) -> Iterator[NDArray[Any]]:
        if isinstance(given, pd.DataFrame):
            raise UsageError("Give signals as an array of (samples, channels, length), such as [frame.values.T].")
        if isinstance(given, list | tuple) and given and all(isinstance(each, str | os.PathLike) for each in given):
            return (batch for file in given for batch in self._listed_file(file))
        if is_ragged(given):
            split = ragged_split(self.reading(Path()), "The list", given, [""] * len(given))
            return self.from_split(replace(split, names=list(map(str, range(len(given))))), "the list")
        return super().from_memory(given)

    def _listed_file(self, file: str | os.PathLike[str]) -> Iterator[NDArray[Any]]:
        """Read one file of a list. A single recording is named as the list has it."""
        split = self.find(Path(file))
        return self.from_split(replace(split, names=[os.fspath(file)]) if len(split.names) == 1 else split, file)

    def as_batch(self, x: Any) -> Any:
        has_one_channel = self.expected.shape[0] == 1
        is_one_signal = x.ndim == 1 or (x.ndim == 2 and not has_one_channel)
        return x[None] if is_one_signal else x

    def from_split(self, split: FoundSplit, given: object) -> Iterator[NDArray[Any]]:
        self.require_match(split, given)
        channels, length = self.expected.shape
        refuse_other_channels([split], channels, whose="This model takes")
        signals = signals_of(split)
        others = sum(signal.shape[1] != length for signal in signals)
        recording = self.expected.recording
        fewest_steps = min(LEAST_STEPS, recording.lengths[0]) if recording else LEAST_STEPS
        for name, signal in zip(split.names, signals, strict=True):
            if signal.shape[1] < fewest_steps:
                raise UsageError(
                    f"The signal {name} in {given} has {counted(signal.shape[1], 'step')}, and this model needs at "
                    f"least {fewest_steps}. If its time runs down the rows, transpose it."
                )
        if others and recording and recording.lengths == (length, length):
            warn_once_each(
                [
                    f"This model was trained on signals of {length:,} steps, and {others:,} in {given} have another "
                    "length. They are padded or cut. If their sampling rate differs, resample them."
                ]
            )
        return super().from_split(replace(split, content=at_length(signals, length)), given)

    def holds_many_samples(self, file: Path) -> bool:
        suffix = file.suffix.lower()
        if suffix == ".npz":  # One recording has an axis fewer than many do.
            axes_of_one = 1 if self.expected.shape[0] == 1 else 2
            return any(np.squeeze(array).ndim > axes_of_one for array in load_arrays(file).values())
        if self.expected.schema:  # The model was trained on a table with a signal in each row.
            return super().holds_many_samples(file)
        return suffix not in RECORDING_SUFFIXES and super().holds_many_samples(file)

    def read_single_files(self, path: Path, reading: Reading, domain: str) -> FoundSplit:
        folder = path if path.is_dir() else path.parent
        files = list(files_under(path, RECORDING_SUFFIXES)) if path.is_dir() else [path]
        unread = [*unread_sounds(path), *unread_numbers(path)] if path.is_dir() else []
        if not files or files[0].suffix.lower() not in RECORDING_SUFFIXES:
            raise UsageError(" ".join([f"{path} holds no recording in CSV, NumPy or WAV.", *unread]))
        reading.warnings.extend(unread)
        split = image_split(folder, [(file, "") for file in files])
        read_recordings(replace(reading, root=folder), [(domain, split)])
        return split

    def reading(self, root: Path, settings: DatasetSettings | None = None, domain: str = "") -> Reading:
        reading = super().reading(root, settings, domain)
        return replace(reading, recording=self.expected.recording, channel_count=self.expected.shape[0])
