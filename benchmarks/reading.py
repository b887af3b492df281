"""The memory that reading a CSV file takes. `python -m benchmarks.reading FOLDER` measures one data set."""

import json
import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import Figures, peak_gigabytes, python, take_turns

_BLOCK = 1000


def table(scratch: Path, rounds: int) -> None:
    """Measure the reading of four shapes of table. TABLE_MB sets their size, by default just under the limit."""
    size = int(os.environ.get("TABLE_MB", 1020)) * 2**20
    rng = np.random.default_rng(0)
    blocks = {
        "256 measurements a row": rng.normal(size=(_BLOCK, 256)).round(4),
        "32 measurements a row": rng.normal(size=(_BLOCK, 32)).round(4),
        "8 measurements a row": rng.normal(size=(_BLOCK, 8)).round(4),
        "1,000 counts a row": rng.poisson(0.3, size=(_BLOCK, 1000)),
    }
    contestants = {
        name: partial(python, "-m", "benchmarks.reading", _write(scratch / str(number), block, size))
        for number, (name, block) in enumerate(blocks.items())
    }
    take_turns("Reading one CSV file of three domains", contestants, rounds)


def _write(folder: Path, block: np.ndarray, size: int) -> Path:
    """Write a file of `size` bytes by repeating the block, with a first column that makes each row differ."""
    folder.mkdir()
    frame = pd.DataFrame(block).add_prefix("f").assign(label=np.arange(_BLOCK) % 5, domain=np.arange(_BLOCK) % 3)
    header, *rows = frame.to_csv(index=False).splitlines()
    with (folder / "all.csv").open("w", encoding="utf-8") as file:
        file.write(f"offset,{header}\n")
        while (offset := file.tell()) < size:
            file.write("".join(f"{offset / size:.5f},{row}\n" for row in rows))
    return folder


def _measure(folder: Path) -> Figures:
    from mudabench.data.load import load_dataset

    before = peak_gigabytes()
    started = time.perf_counter()
    load_dataset(folder)
    size = (folder / "all.csv").stat().st_size / 1e9
    return {
        "seconds": time.perf_counter() - started,
        "GB": peak_gigabytes(),
        "× its size": (peak_gigabytes() - before) / size,
    }


if __name__ == "__main__":
    print(json.dumps(_measure(Path(sys.argv[1]))))
