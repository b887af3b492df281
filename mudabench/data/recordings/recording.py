"""One signal as a reader returns it, and the checks that every signal passes, whatever file it came from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from mudabench.core.errors import MudabenchError

SIGNALS = "signals"  # the modality's name
LEAST_STEPS = 8
MOST_STEPS = 20_000
MOST_CHANNELS = 512
LARGEST_VALUE = 1e15  # float32 ends at 3e38, and training sums the squares of sums

Signal = NDArray[np.float32]  # (channels, length)


class RecordingFormat(BaseModel):
    """What all signals of a data set share, apart from their shape. A saved model holds new ones to it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    rate: float | None = None  # in Hz for WAV files, and otherwise in steps for each unit of the time column
    channel_names: tuple[str, ...] = ()
    is_sound: bool = False  # whether the channels are mel bands
    channels_last: bool = False  # whether arrays are stored as (samples, length, channels)
    lengths: tuple[int, int] = (0, 0)  # the shortest and the longest, before they were padded or cut
    # The settings that CSV recordings were read by.
    ignored_columns: tuple[str | int, ...] = ()
    kept_columns: tuple[str | int, ...] = ()
    header: bool | None = None


@dataclass(frozen=True)
class Recording:
    """The signal in one file, with what the file says of it."""

    signal: NDArray[Any]
    rate: float | None = None
    channel_names: tuple[str, ...] = ()
    # For each channel of a CSV file: its column's name or number, or None if `columns.keep` vouches for it.
    unconfirmed_columns: tuple[str | int | None, ...] = ()
    is_sound: bool = False
    wave_digest: bytes = b""  # of a sound, whose mel bands another processor may round otherwise
    axes_known: bool = True  # A NumPy array may have its channels first or last.


def refuse_large_signal(name: object, channels: int, steps: int) -> None:
    if steps > MOST_STEPS:
        raise MudabenchError(
            f"{name} has {steps:,} steps, and the limit for a signal is {MOST_STEPS:,}. Cut it into windows, or lower "
            "its sampling rate."
        )
    if channels > MOST_CHANNELS:
        raise MudabenchError(
            f"{name} has {channels:,} channels of {steps:,} steps, and the limit is {MOST_CHANNELS} channels. "
            "If channels and time are exchanged, transpose it."
        )


def checked_signal(name: object, values: NDArray[Any]) -> Signal:
    """Return an array of (channels, length) as float32, or refuse it. `name` says which sample it is.

    Steps at the end that are missing in every channel are dropped, since that is how shorter signals are stored in one
    array with longer ones.
    """
    refuse_large_signal(name, *values.shape)
    if values.dtype.kind not in "biuf":
        raise MudabenchError(f"{name} holds values of the type {values.dtype}, and a signal needs real numbers.")
    is_missing = np.isnan(values)
    if is_missing.any() or not values.size:
        filled_steps = np.flatnonzero(~is_missing.all(axis=0))
        if not len(filled_steps):
            raise MudabenchError(f"{name} has no values. Remove it.")
        length = filled_steps[-1] + 1
        values = values[:, :length]
        gaps = np.argwhere(is_missing[:, :length].T)
        if len(gaps):
            step, channel = gaps[0] + 1
            raise MudabenchError(
                f"{name} has a gap: step {step:,} of channel {channel} is missing. Fill its gaps, as by "
                "interpolation, or remove the sample."
            )
    largest = max(float(values.max()), -float(values.min()))
    if largest > LARGEST_VALUE:
        raise MudabenchError(
            f"{name} holds a value of size {largest:g}, and values beyond {LARGEST_VALUE:g} overflow in float32 "
            "training. If it marks a gap, fill it; otherwise scale the values down."
        )
    return values.astype(np.float32, copy=False)


def digest_of(values: NDArray[np.float32]) -> bytes:
    return hashlib.sha256(repr(values.shape).encode() + values.tobytes()).digest()


def ragged(signals: Sequence[Signal]) -> NDArray[np.object_]:
    """Return signals as a one-dimensional array of objects, which is how they are held until they have one length."""
    return np.fromiter(signals, object, len(signals))


def extremes_of(signals: Sequence[Signal]) -> tuple[float, float]:
    return float(min(signal.min() for signal in signals)), float(max(signal.max() for signal in signals))
