"""Makes a split of a list of signals, such as those of unequal length that a Python call passes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mudabench.core.errors import UsageError
from mudabench.data.layouts.found import FoundSplit, Reading
from mudabench.data.recordings.recording import SIGNALS, Signal, checked_signal, extremes_of, ragged
from mudabench.data.settings import for_domain


def is_ragged(samples: Any) -> bool:
    """Return whether the samples are a list of arrays that differ in shape."""
    is_list = isinstance(samples, list | tuple) or (isinstance(samples, np.ndarray) and samples.dtype == object)
    if not is_list or not all(isinstance(sample, np.ndarray) for sample in samples):
        return False
    return len({sample.shape for sample in samples}) > 1


def ragged_split(reading: Reading, domain: str, samples: Sequence[Any], labels: list[str]) -> FoundSplit:
    """Return arrays of (channels, length), or of (length,) for one channel, as a split."""
    if len(labels) != len(samples):
        raise UsageError(f"{domain} has {len(samples):,} samples but {len(labels):,} labels.")
    stated = for_domain(reading.settings.channels, domain)
    channels_last = stated == "last" if stated else bool(reading.recording and reading.recording.channels_last)
    signals = []
    for row, sample in enumerate(samples):
        name = f"{domain}: sample {row}"
        if sample.ndim not in (1, 2):
            raise UsageError(f"{name} has the shape {sample.shape}, and a signal has only channels and time.")
        signals.append(checked_signal(name, np.atleast_2d(sample.T if channels_last else sample)))
    return numbered_split(domain, signals, labels)


def numbered_split(origin: str, signals: Sequence[Signal], labels: list[str]) -> FoundSplit:
    """Return checked signals as a split, each named by its origin and its position from 0."""
    digits = len(str(len(signals)))
    return FoundSplit(
        content=ragged(signals),
        names=[f"{origin}:{row:0{digits}}" for row in range(len(signals))],
        labels=labels,
        modality=SIGNALS,
        extremes=extremes_of(signals),
    )
