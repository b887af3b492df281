"""The whole of `mudabench adapt`, from the start of Python to its report: on real data, and on up to a million rows."""

import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks import generated
from benchmarks.measuring import ONE_THREAD, Figures, peak_gigabytes, python, take_turns

_REAL = {
    "gas-drift": ("gas-drift", "--target", "batch9"),
    "PACS": ("pacs", "--target", "sketch", "--backbone", "resnet18.tv_in1k"),
}


def _adapt(*arguments: object) -> Figures:
    return python("-m", "benchmarks.adapting", *arguments, **ONE_THREAD)


def real_data(scratch: Path, rounds: int) -> None:
    """Time `adapt` on gas-drift and PACS. A data set that is not in `MUDABENCH_DATA` is skipped."""
    from mudabench import UsageError
    from mudabench.data.load import locate

    for name, arguments in _REAL.items():
        try:
            locate(arguments[0], None)
        except UsageError as error:
            print(f"\nadapt on {name} is skipped: {error}")
            continue
        if "--backbone" in arguments:
            _adapt(*arguments)  # fills the cache
        take_turns(f"adapt on {name}, with one thread", {name: partial(_adapt, *arguments)}, rounds)


def growth(scratch: Path, rounds: int) -> None:
    """Time `adapt` on generated sites of two sizes."""
    contestants = {
        f"{4 * rows:,} rows": partial(_adapt, generated.sites(scratch / str(rows), rows)) for rows in (3_500, 35_000)
    }
    take_turns("adapt on four equal sites of 128 features and 6 classes, with one thread", contestants, rounds)


def million(scratch: Path, rounds: int) -> None:
    """Time `adapt` on a million generated rows."""
    contestants = {"1,000,000 rows": partial(_adapt, generated.sites(scratch / "million", 250_000))}
    take_turns("adapt on four equal sites of 128 features and 6 classes, with one thread", contestants, rounds)


if __name__ == "__main__":
    from mudabench.cli import main

    with tempfile.TemporaryDirectory() as folder:
        main(["adapt", *sys.argv[1:], "-o", f"{folder}/out", "--results-dir", folder], standalone_mode=False)
    print(json.dumps({"CPU seconds": time.process_time(), "GB resident": peak_gigabytes()}))
