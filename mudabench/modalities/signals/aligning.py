"""Giving all signals one shape: the same channels, and one length."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mudabench.core.errors import MudabenchError
from mudabench.core.text import counted, some_of
from mudabench.data.arrays.array_files import MOST_ARRAY_BYTES
from mudabench.data.layouts.found import FoundSplit
from mudabench.data.recordings.recording import LEAST_STEPS, Signal
from mudabench.data.settings import SETTINGS_FILE

_SHARE_KEPT_WHOLE = 0.95  # The longest few are cut, so that one of them does not make all the others mostly padding.


def signals_of(split: FoundSplit) -> list[Signal]:
    return list(np.asarray(split.content))


def commonest_channel_count(splits: Sequence[FoundSplit]) -> int:
    counts = Counter(len(signal) for split in splits for signal in signals_of(split))
    return counts.most_common(1)[0][0]


def refuse_other_channels(splits: Sequence[FoundSplit], channels: int, *, whose: str) -> None:
    """Refuse the signals that lack this number of channels. `whose` starts the message, as in "This model takes"."""
    others = []
    is_exchanged = False
    for split in splits:
        for name, signal in zip(split.names, signals_of(split), strict=True):
            if len(signal) != channels:
                others.append(f"{name} has {len(signal):,}")
                is_exchanged |= signal.shape[1] == channels
    if others:
        advice = "Give all signals the same channels."
        if is_exchanged:
            advice = "Channels and time seem to be exchanged there. Transpose those signals."
        raise MudabenchError(f"{whose} {counted(channels, 'channel')}, but {some_of(others, 3)}. {advice}")


def common_length(lengths: Sequence[int], channels: int, stated: int | None) -> int:
    """Return the length that all signals get: the one in the settings, or one that leaves nearly all of them whole."""
    length = stated or int(np.quantile(lengths, _SHARE_KEPT_WHOLE, method="higher"))
    if length < LEAST_STEPS:
        raise MudabenchError(
            f"The signals have {counted(channels, 'channel')} of {counted(length, 'step')}, and need at least "
            f"{LEAST_STEPS} steps. If channels and time are exchanged, transpose them. For arrays that are no signals, "
            f'write arrays = "features" in {SETTINGS_FILE}.'
        )
    if 4 * len(lengths) * channels * length > MOST_ARRAY_BYTES:
        raise MudabenchError(
            f"{len(lengths):,} signals of {channels}×{length:,} take more than {MOST_ARRAY_BYTES // 2**30} GB, the "
            f"limit for a data set. Use fewer, or write a smaller length in {SETTINGS_FILE}."
        )
    return length


def at_length(signals: Sequence[Signal], length: int) -> NDArray[np.float32]:
    """Return the signals in one array. A longer one loses its end, and a shorter one repeats its last step.

    Zeros would put a jump at the end of any signal whose level is not 0.
    """
    array = np.empty((len(signals), len(signals[0]), length), np.float32)
    for row, signal in zip(array, signals, strict=True):
        kept = min(length, signal.shape[1])
        row[:, :kept] = signal[:, :kept]
        row[:, kept:] = signal[:, -1:]
    return array
