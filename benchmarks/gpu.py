"""Every GPU check and timing, with no download: python -m benchmarks.gpu"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from scipy.stats import ttest_ind

import mudabench
from benchmarks import training


def accuracy_by_precision(scratch: Path) -> None:
    """Five seeds of MFSAN on digits-mini, each averaged over the three tasks."""
    means = {}
    for name, options in {"eager fp32": {"precision": "fp32"}, "compiled bf16": {"compile": True}}.items():
        shared = {"seeds": 5, "device": "cuda", "quiet": True, "results_dir": scratch / name}
        runs = mudabench.run(protocol="multi-source", method="mfsan", **shared, **options)  # type: ignore[arg-type]
        means[name] = runs[runs.selection == "last"].groupby("seed").accuracy.mean()
        print(f"{name}: {means[name].mean():.1f} ± {means[name].std():.1f}, {set(runs.status)}")
    print(f"Welch's p = {ttest_ind(*means.values(), equal_var=False).pvalue:.3f}", flush=True)


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device here.")
    started = time.monotonic()
    tests = [sys.executable, "-m", "pytest", "-q", "-m", "", "tests/training/test_cuda.py"]
    status = subprocess.run(tests, cwd=Path(__file__).parents[1]).returncode
    with tempfile.TemporaryDirectory() as folder:
        accuracy_by_precision(Path(folder))
        training.full(Path(folder), rounds=1)
    print(f"\nAll that took {(time.monotonic() - started) / 60:.1f} minutes.")
    sys.exit(status)
