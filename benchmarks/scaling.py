"""How the cost of a report, of preparing images and of scoring a target grows with ten times as much."""

import itertools
import json
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks import generated
from benchmarks.measuring import Figures, peak_gigabytes, python, take_turns


def report(scratch: Path, rounds: int) -> None:
    contestants = {}
    for runs in (500, 5000):
        _store_runs(scratch / str(runs), runs, scratch)
        contestants[f"{runs:,} runs"] = partial(python, "-m", "benchmarks.scaling", "report", scratch / str(runs))
    take_turns("The HTML report without figures, imports aside", contestants, rounds)


def page(scratch: Path, rounds: int) -> None:
    contestants = {}
    for rows in (20, 200):
        _store_runs(scratch / str(rows), 15 * rows, scratch)
        contestants[f"{rows} rows"] = partial(python, "-m", "benchmarks.scaling", "page", scratch / str(rows))
    take_turns("The HTML report with its plots, of three tasks and five seeds, imports aside", contestants, rounds)


def _store_runs(results: Path, runs: int, scratch: Path) -> None:
    """Store copies of three real runs under other names, seeds and accuracies, with five seeds to a row."""
    import numpy as np

    import mudabench
    from mudabench.store.folder import RunFolder

    options = {"seed": 0, "steps": 20, "results_dir": scratch / "real", "quiet": True}
    mudabench.run(protocol="multi-source", method="source-only", **options)  # type: ignore[arg-type]
    real = [RunFolder(path) for path in (scratch / "real").glob("runs/*")]
    random = np.random.default_rng(0)
    for row, seed, folder in itertools.islice(itertools.product(range(runs), range(5), real), runs):
        record = folder.record()
        name = f"method{row}" if row else "source-only"
        spec = record.spec.model_copy(update={"method": record.spec.method.model_copy(update={"name": name})})
        scored = {"accuracy": random.uniform(60, 70)}
        changes = {
            "spec": spec,
            "spec_hash": spec.digest(),
            "seed": seed,
            "description": record.description.model_copy(update={"title": name}),
            "selections": {rule: chosen.model_copy(update=scored) for rule, chosen in record.selections.items()},
        }
        copy = shutil.copytree(folder.path, results / "runs" / spec.run_id(seed))
        (copy / "run.json").write_text(record.model_copy(update=changes).model_dump_json(), encoding="utf-8")


def prepare(scratch: Path, rounds: int) -> None:
    def fresh(data: Path) -> Figures:
        shutil.rmtree(scratch / "cache", ignore_errors=True)
        return python("-m", "benchmarks.scaling", "prepare", data, MUDABENCH_CACHE=str(scratch / "cache"))

    contestants = {
        f"{scale * sum(generated.SIZES.values()):,} images": partial(
            fresh, generated.photographs(scratch / str(scale), scale, side=300)
        )
        for scale in (1, 10)
    }
    take_turns("Hashing, checking and decoding 300×300 JPEG files into the 256×256 cache", contestants, rounds)


def scoring(scratch: Path, rounds: int) -> None:
    contestants = {
        f"{rows:,} target rows": partial(
            python, "-m", "benchmarks.scaling", "scoring", generated.many_classes(scratch / str(rows), rows)
        )
        for rows in (10_000, 100_000)
    }
    take_turns("A whole command that trains DCTN for 20 steps on 1,000 classes", contestants, rounds)


def _measure(what: str, folder: Path) -> Figures:
    """Do one benchmark's work in this process, and return what it cost."""
    from mudabench import write_report
    from mudabench.cli import main
    from mudabench.data.load import load_dataset
    from mudabench.modalities.images.samples import resized_pixels

    started = time.perf_counter()
    cpu_started = time.process_time()
    if what in ("report", "page"):
        write_report(results_dir=folder, figures=what == "page")
        return {"seconds": time.perf_counter() - started, "CPU seconds": time.process_time() - cpu_started}
    if what == "scoring":
        with tempfile.TemporaryDirectory() as results:
            command = "run --protocol multi-source --method dctn --target target --seed 0 --steps 20 --device cpu"
            main([*command.split(), "--dataset", str(folder), "--results-dir", results], standalone_mode=False)
        return {"seconds": time.perf_counter() - started, "GB resident": peak_gigabytes()}
    pixels = sum(resized_pixels(domain.train.samples, 256).nbytes for domain in load_dataset(folder).domains)
    return {"seconds": time.perf_counter() - started, "GB resident": peak_gigabytes(), "GB of pixels": pixels / 1e9}


if __name__ == "__main__":
    print(json.dumps(_measure(sys.argv[1], Path(sys.argv[2]))))
