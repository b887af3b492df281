"""Reads a WAV file, and turns its sound into log-mel bands."""

import functools
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from mudabench.core.errors import MudabenchError
from mudabench.data.layouts.text import refuse_large
from mudabench.data.recordings.recording import MOST_STEPS, Recording, digest_of, refuse_large_signal

MEL_BANDS = 40
FRAMES_PER_SECOND = 100
MOST_WAV_BYTES = 256 * 2**20

_WINDOW_SECONDS = 0.025
_LOWEST_RATE_OF_SOUND = 4000  # A slower file holds a sensor's readings, and a window would have too few of them.
_SILENCE = 1e-10  # the least power in a band, so that its logarithm is finite


def read_wav(file: Path) -> Recording:
    """Return the mel bands of each of a file's channels in turn, or the channels themselves if they are not sound."""
    from scipy.io import wavfile  # slow to import

    refuse_large(file, MOST_WAV_BYTES)
    try:
        with warnings.catch_warnings(action="ignore"):  # SciPy warns of chunks that it skips, such as a title.
            warnings.filterwarnings("error", "Reached EOF prematurely")
            rate, stored = wavfile.read(file)
    except Exception as error:  # SciPy has no one error type for a bad file.
        cause = str(error).rstrip(".") or type(error).__name__
        raise MudabenchError(f"{file} is damaged, or is not a WAV file of PCM or floats ({cause}).") from error
    if not stored.size or not rate:
        raise MudabenchError(f"{file} holds no sound. Remove it.")
    if not np.isfinite(stored).all():
        raise MudabenchError(f"{file} has a gap: some of its values are not numbers. Fill them, or remove the file.")
    channels = stored.reshape(len(stored), -1).T
    if rate < _LOWEST_RATE_OF_SOUND:
        return Recording(_full_scale(channels), rate)
    seconds = len(stored) / rate
    if seconds > MOST_STEPS / FRAMES_PER_SECOND:
        raise MudabenchError(
            f"{file} lasts {seconds:,.0f} seconds, and the limit is {MOST_STEPS // FRAMES_PER_SECOND}. "
            "Cut it into shorter recordings."
        )
    refuse_large_signal(file, MEL_BANDS * len(channels), round(seconds * FRAMES_PER_SECOND))
    waves = _full_scale(channels)
    bands = np.concatenate([log_mel(wave, rate) for wave in waves])
    return Recording(bands, rate, is_sound=True, wave_digest=digest_of(np.append(waves, np.float32(rate))))


def _full_scale(stored: NDArray[Any]) -> NDArray[np.float32]:
    """Return a wave on the scale from −1 to 1, so that its depth in bits does not matter."""
    wave = stored.astype(np.float32)
    if stored.dtype.kind == "f":
        return wave
    half_range = 2 ** (8 * stored.dtype.itemsize - 1)
    centre = half_range if stored.dtype.kind == "u" else 0  # Only files of 8 bits are unsigned.
    return np.asarray((wave - centre) / half_range, np.float32)


def log_mel(wave: NDArray[np.float32], rate: int) -> NDArray[np.float32]:
    """Return the natural logarithm of the power in each mel band, as (bands, frames)."""
    width = round(_WINDOW_SECONDS * rate)
    wave = np.pad(wave, (0, max(0, width - len(wave))))
    frames = sliding_window_view(wave, width)[:: round(rate / FRAMES_PER_SECOND)]
    fft_size = 1 << (width - 1).bit_length()
    hann = np.hanning(width + 1)[:-1]
    power = np.square(np.abs(np.fft.rfft(frames * hann, fft_size)))
    return np.asarray(np.log(np.maximum(_mel_filters(rate, fft_size) @ power.T, _SILENCE)), np.float32)


@functools.cache
def _mel_filters(rate: int, fft_size: int) -> NDArray[np.float64]:
    """Return triangular filters that are evenly spaced on HTK's mel scale, from 0 to half the rate."""
    highest_mel = 2595 * np.log10(1 + rate / 2 / 700)
    edges = 700 * (10 ** (np.linspace(0, highest_mel, MEL_BANDS + 2) / 2595) - 1)
    frequencies = np.fft.rfftfreq(fft_size, 1 / rate)
    return np.array([np.interp(frequencies, edges[band : band + 3], [0, 1, 0]) for band in range(MEL_BANDS)])
