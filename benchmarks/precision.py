"""Compiled bf16 against eager fp32: five seeds of MFSAN on digits-mini, each averaged over the three tasks.

python -m benchmarks.precision RESULTS goes on from the runs that are in that folder.
"""

import sys
from pathlib import Path

import mudabench
from mudabench.store.folder import RunFolder


def precision(results: Path, _rounds: int = 1) -> None:
    from scipy.stats import ttest_rel

    means = {}
    for name, compiled in {"eager fp32": False, "compiled bf16": True}.items():
        runs = mudabench.run(
            protocol="multi-source",
            method="mfsan",
            seeds=5,
            precision="bf16" if compiled else "fp32",
            compile=compiled,
            results_dir=results,
            quiet=True,
        )
        if set(runs.status) != {"done"}:
            sys.exit(f"Some {name} runs failed. For the reasons: mudabench status --results-dir {results}")
        executions = {RunFolder.of(results, run_id).record().environment.execution for run_id in set(runs.run_id)}
        if compiled and (eager := executions - {"compiled"}):  # a run falls back without failing
            sys.exit(f"Some {name} runs in {results} were not compiled ({min(eager)}).")
        means[name] = runs[runs.selection == "last"].groupby("seed").accuracy.mean()
    figures = ", ".join(f"{name} {seeds.mean():.1f} ± {seeds.std():.1f}" for name, seeds in means.items())
    print(f"{figures}; paired p = {ttest_rel(*means.values()).pvalue:.3f}")


if __name__ == "__main__":
    precision(Path(sys.argv[1]))
