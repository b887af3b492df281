"""The backbone `kernels` beside aeon's MiniRocket, on the benchmarks of signals that are in the data folder."""

import os
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measuring import python, take_turns
from mudabench.core.errors import UsageError
from mudabench.data.load import load_dataset

_AEON = "aeon==1.6.0"
_TARGETS = 4


def kernels(scratch: Path, rounds: int) -> None:
    # It goes into a folder of its own, since it caps the versions of NumPy and pandas.
    python("-m", "pip", "install", "--quiet", "--target", scratch / "aeon", _AEON)
    for name in ("uci-har", "myo-emg"):
        try:
            file = _as_one_file(name, scratch / f"{name}.npz")
        except UsageError as error:
            print(f"{error} Generated signals stand in for it.")
            name = f"generated signals in place of {name}"
            file = _generated(scratch / "generated.npz")
        for threads in sorted({1, os.cpu_count() or 1}):
            variables = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
            encode = partial(python, "-m", "benchmarks.encoding_signals", **dict.fromkeys(variables, str(threads)))
            contestants = {
                "aeon's MiniRocket": partial(encode, "aeon", file, PYTHONPATH=str(scratch / "aeon")),
                "kernels": partial(encode, "kernels", file),
            }
            take_turns(f"Encoding {name}, {threads} thread(s)", contestants, rounds)


def _as_one_file(name: str, file: Path) -> Path:
    """Save a benchmark's signals for both contestants. The targets are the first site, the last and two between."""
    splits = [domain.train for domain in load_dataset(name).domains]
    np.savez(
        file,
        x=np.concatenate([split.samples.array() for split in splits]),
        y=np.concatenate([np.asarray(split.labels) for split in splits]),
        sites=np.repeat(np.arange(len(splits)), [len(split.samples) for split in splits]),
        targets=np.linspace(0, len(splits) - 1, _TARGETS).round(),
    )
    return file


def _generated(file: Path) -> Path:
    """Save noisy waves of nine channels, whose pace gives the class."""
    random = np.random.default_rng(0)
    y = random.integers(6, size=4000)
    waves = np.sin(0.1 * (2 + y[:, None, None]) * np.arange(128) + random.uniform(0, 7, (len(y), 9, 1)))
    x = (waves + random.normal(0, 3, waves.shape)).astype(np.float32)
    np.savez(file, x=x, y=y, sites=np.arange(len(y)) % _TARGETS, targets=np.arange(_TARGETS))
    return file
