"""How graph-ridge grows with the target, and what a loaded model adds to its network's time."""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import generated
from benchmarks.measuring import ONE_THREAD, Figures, peak_gigabytes, python, take_turns

_ANSWERS_PER_TURN = 3


def graph_ridge(scratch: Path, rounds: int) -> None:
    """Time graph-ridge on a target of two sizes."""
    contestants = {}
    for rows in (10_000, 100_000):
        data = generated.many_classes(scratch / str(rows), rows, generated.CLASSES, width=512)
        contestants[f"{rows:,} target rows"] = partial(python, "-m", "benchmarks.new_site", data, **ONE_THREAD)
    take_turns("A run of graph-ridge on 512 features and 31 classes, with one thread", contestants, rounds)


def _fit(data: Path) -> Figures:
    import sklearn.utils.extmath  # noqa: F401  (imports are not timed)

    from mudabench import run

    started = time.process_time()
    with tempfile.TemporaryDirectory() as results:
        options = {"dataset": data, "target": "target", "seed": 0, "results_dir": results, "quiet": True}
        runs = run(protocol="multi-source", method="graph-ridge", **options)  # type: ignore[arg-type]
    assert set(runs.status) == {"done"}
    return {"CPU seconds": time.process_time() - started, "GB resident": peak_gigabytes()}


def one_image(scratch: Path, rounds: int) -> None:
    """Time a loaded model on one image, against the bare network. All share one process, as in real use."""
    import os

    import timm
    import torch
    from PIL import Image

    import mudabench

    os.environ["MUDABENCH_CACHE"] = str(scratch / "cache")
    torch.set_num_threads(1)
    data = generated.photographs(scratch / "data", 0.004, side=500)
    weights = scratch / "resnet50.safetensors"
    runs = mudabench.run(
        protocol="multi-source",
        method=["source-only", "graph-ridge"],
        dataset=data,
        target="dslr",
        track="frozen",
        backbone=f"resnet50={generated.resnet_weights(weights)}",
        seed=0,
        steps=20,
        device="cpu",
        save_model=True,
        results_dir=scratch,
        quiet=True,
    )
    # Channels-last, as ours is: otherwise the bare network would be the slower.
    network = timm.create_model("resnet50").eval().to(memory_format=torch.channels_last)
    x = torch.randn(1, 3, 224, 224).contiguous(memory_format=torch.channels_last)
    file = next(data.rglob("*.jpg"))
    answers: dict[str, Callable[[], object]] = {"the bare ResNet-50": partial(torch.no_grad()(network), x)}
    for method, run_id in dict(zip(runs.method, runs.run_id, strict=True)).items():
        model = mudabench.load_model(scratch / "runs" / run_id, device="cpu")
        answers[f"{method}, a JPEG file"] = partial(model.predict, file)
        answers[f"{method}, a PIL image"] = partial(model.predict, Image.open(file).convert("RGB"))

    def timed(answer: Callable[[], object]) -> Figures:
        seconds = []
        for _ in range(_ANSWERS_PER_TURN):
            started = time.process_time()
            answer()
            seconds.append(time.process_time() - started)
        return {"CPU ms": 1000 * median(seconds)}

    before = set(scratch.rglob("*"))
    contestants = {name: partial(timed, answer) for name, answer in answers.items()}
    take_turns("One 500×500 image through a loaded model, with one thread", contestants, rounds)
    print(f"  {len(set(scratch.rglob('*')) - before)} file(s) written to the cache or the results")


if __name__ == "__main__":
    print(json.dumps(_fit(Path(sys.argv[1]))))
