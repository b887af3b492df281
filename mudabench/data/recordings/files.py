"""Reads files that each hold one recording, and checks that the recordings fit together."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from mudabench.core.errors import MudabenchError
from mudabench.core.text import counted, some_of
from mudabench.data.arrays.array_files import SAMPLE_NAMES, load_arrays
from mudabench.data.layouts.found import FoundSplit, Reading
from mudabench.data.recordings.recording import (
    SIGNALS,
    Recording,
    RecordingFormat,
    checked_signal,
    extremes_of,
    ragged,
)
from mudabench.data.recordings.sound import MEL_BANDS, read_wav
from mudabench.data.recordings.tables import read_csv_recording, refuse_columns_that_measure_nothing
from mudabench.data.settings import DatasetSettings, for_domain

RECORDING_SUFFIXES = (".wav", ".csv", ".tsv", ".npy", ".npz")

_MOST_FAULTS_SHOWN = 20
_RATE_TOLERANCE = 0.1  # for a rate that is measured from a column of times
_RATE_NAMES = ("rate", "sampling_rate", "sample_rate", "fs", "sr")


def read_recordings(reading: Reading, splits: Sequence[tuple[str, FoundSplit]]) -> None:
    """Replace the paths in these splits by the files' signals. Each split comes with the name of its domain."""
    faults: list[str] = []
    by_split = [_read_split(reading, domain, split, faults) for domain, split in splits]
    if faults:
        listed = some_of(faults, _MOST_FAULTS_SHOWN, separator="\n")
        raise MudabenchError(listed if len(faults) == 1 else f"{len(faults):,} recordings cannot be used:\n{listed}")
    recordings = {name: recording for of_split in by_split for name, recording in of_split.items()}
    if reading.recording is None:
        refuse_columns_that_measure_nothing(recordings)
    shared = reading.recording or _commonest_format(list(recordings.values()), reading.settings)
    _refuse_other_rates(recordings, shared)
    _refuse_mono_beside_stereo(recordings)
    for (_, split), of_split in zip(splits, by_split, strict=True):
        signals = [_in_order(name, recording, shared.channel_names) for name, recording in of_split.items()]
        split.content = ragged(signals)
        split.digests = [recording.wave_digest for recording in of_split.values()]
        split.modality = SIGNALS
        split.recording = shared
        split.extremes = extremes_of(signals)


def _read_split(reading: Reading, domain: str, split: FoundSplit, faults: list[str]) -> dict[str, Recording]:
    """Return a split's usable recordings by name, and add a sentence to `faults` for each of the others."""
    assert isinstance(split.content, list)
    read = {}
    for name, file in zip(split.names, split.content, strict=True):
        assert isinstance(file, Path)
        try:
            read[name] = _read_file(file, reading)
        except MudabenchError as error:
            faults.append(str(error))
        except OSError as error:
            faults.append(f"{file} cannot be read: {error.strerror}.")
    transposes = _has_channels_last(reading, domain, [each for each in read.values() if not each.axes_known])
    checked = {}
    for name, recording in read.items():
        signal = recording.signal.T if transposes and not recording.axes_known else recording.signal
        try:
            checked[name] = replace(recording, signal=checked_signal(reading.root / name, signal))
        except MudabenchError as error:
            faults.append(str(error))
    return checked


def _read_file(file: Path, reading: Reading) -> Recording:
    suffix = file.suffix.lower()
    if suffix == ".wav":
        return read_wav(file)
    if suffix in (".npy", ".npz"):
        return _read_array(file)
    return read_csv_recording(file, reading.settings, reading.recording)


def _read_array(file: Path) -> Recording:
    """Return the array in a NumPy file: its only one, or the one called x. A number called `rate` is its rate."""
    arrays = load_arrays(file)
    signals = {name: array for name, array in arrays.items() if array.size > 1}
    named = [signals[name] for name in SAMPLE_NAMES if name in signals]
    if len(signals) != 1 and not named:
        raise MudabenchError(f"{file} holds {some_of(list(arrays)) or 'no arrays'}. Save its signal as x.")
    stored = named[0] if named else next(iter(signals.values()))
    values = np.squeeze(stored)
    if values.ndim > 2:
        raise MudabenchError(
            f"{file} has the shape {stored.shape}, and one recording has only channels and time. Save many signals as "
            "x in an .npz file, outside any folder of recordings."
        )
    rates = [arrays[name] for name in _RATE_NAMES if name in arrays and name not in signals]
    rate = float(rates[0].item()) if rates and rates[0].size and rates[0].dtype.kind in "iuf" else None
    return Recording(np.atleast_2d(values), rate, axes_known=values.ndim == 1)


def _has_channels_last(reading: Reading, domain: str, arrays: Sequence[Recording]) -> bool:
    """Return whether a site's arrays are (length, channels). Unless the settings say, time is the longer axis."""
    stated = for_domain(reading.settings.channels, domain)
    if stated or not arrays:
        return bool(stated == "last")
    rows, columns = zip(*(each.signal.shape for each in arrays), strict=True)
    if reading.channel_count and (median(rows) == reading.channel_count) != (median(columns) == reading.channel_count):
        return bool(median(columns) == reading.channel_count)
    return bool(median(rows) > median(columns))


def _commonest_format(recordings: Sequence[Recording], settings: DatasetSettings) -> RecordingFormat:
    rates = sorted(each.rate for each in recordings if each.rate)
    orders = Counter(each.channel_names for each in recordings if each.channel_names)
    return RecordingFormat(
        rate=rates[len(rates) // 2] if rates else None,
        channel_names=orders.most_common(1)[0][0] if orders else (),
        is_sound=any(each.is_sound for each in recordings),
        ignored_columns=settings.columns.ignore,
        kept_columns=settings.columns.keep,
        header=settings.header,
    )


def _refuse_other_rates(recordings: dict[str, Recording], shared: RecordingFormat) -> None:
    """Refuse recordings whose sampling rate is not the shared one. At another rate, the same motion looks different."""
    if shared.rate is None:
        return
    tolerance = 0 if shared.is_sound else _RATE_TOLERANCE
    others = [
        f"{name} has {each.rate:.6g}"
        for name, each in recordings.items()
        if each.rate and not math.isclose(each.rate, shared.rate, rel_tol=tolerance)
    ]
    if others:
        raise MudabenchError(
            f"All recordings need one sampling rate, which here is {shared.rate:.6g}, but {some_of(others)}. Resample "
            "those, or mend the unit of their times."
        )


def _refuse_mono_beside_stereo(recordings: dict[str, Recording]) -> None:
    """Refuse sounds with different numbers of channels, counted as their files have them and not in bands."""
    counts = {name: len(each.signal) // MEL_BANDS for name, each in recordings.items() if each.is_sound}
    if len(set(counts.values())) > 1:
        [(usual, _)] = Counter(counts.values()).most_common(1)
        others = [f"{name} has {count}" for name, count in counts.items() if count != usual]
        raise MudabenchError(
            f"Most recordings have {counted(usual, 'channel')}, but {some_of(others)}. Convert all to mono."
        )


def _in_order(name: str, recording: Recording, channel_names: Sequence[str]) -> np.ndarray:
    """Return a signal with its channels in the order of these names, if its own file names them."""
    own = [each.casefold() for each in recording.channel_names]
    wanted = [each.casefold() for each in channel_names]
    if not own or not wanted or own == wanted:
        return recording.signal
    if sorted(own) != sorted(wanted) or len(set(own)) < len(own):
        raise MudabenchError(
            f"{name} has {counted(len(own), 'channel')} ({some_of(recording.channel_names, 12)}), where {len(wanted)} "
            f"are expected ({some_of(channel_names, 12)}). Give all recordings the same channels."
        )
    return recording.signal[[own.index(each) for each in wanted]]
