"""The speed of starting, of a training step on each track, and of a sweep."""

import itertools
from functools import partial
from pathlib import Path

from benchmarks import generated
from benchmarks.measuring import ONE_THREAD, Figures, python, take_turns

_SKADA = ("skada==0.6.0", "skorch", "POT", "tabulate")


def startup(_scratch: Path, rounds: int) -> None:
    contestants = {
        "import torch": partial(python, "-c", "import torch"),
        "mudabench --help": partial(python, "-m", "mudabench", "--help"),
    }
    take_turns("Starting", contestants, rounds)


def frozen(scratch: Path, rounds: int) -> None:
    # Into a folder of its own, without its dependencies: it stays apart from mudabench, yet runs on the same torch.
    python("-m", "pip", "install", "--quiet", "--no-deps", "--target", scratch / "skada", *_SKADA)
    data = generated.features(scratch / "features")
    skada = partial(python, "-m", "benchmarks.skada_dan", data, PYTHONPATH=str(scratch / "skada"), **ONE_THREAD)
    contestants = {
        "mudabench": partial(python, "-m", "benchmarks.ours", "frozen", data, "source-combine/dan", **ONE_THREAD),
        "skada": skada,
        "skada, cut to five kernels": partial(skada, "--five-kernels"),
    }
    take_turns("DAN on frozen features, one thread", contestants, rounds)


def sharing(scratch: Path, rounds: int) -> None:
    data = generated.features(scratch / "features")
    for row in ("source-combine/dan", "multi-source/dctn"):
        ours = partial(python, "-m", "benchmarks.ours", "frozen", data, row, **ONE_THREAD)
        contestants = {"one product for an update": ours, "one for each batch": partial(ours, "--unshared")}
        take_turns(f"The stand-in's first layer in {row}, one thread", contestants, rounds)


def full(scratch: Path, rounds: int) -> None:
    import torch

    gpu = torch.cuda.is_available()
    data = generated.photographs(scratch / "photographs", scale=1 if gpu else 0.25)
    arguments = (data, generated.resnet_weights(scratch / "resnet50.safetensors"), 100 if gpu else 2)
    ours = partial(python, "-m", "benchmarks.ours", "full", *arguments, MUDABENCH_CACHE=str(scratch / "cache"))
    baseline = partial(python, "-m", "benchmarks.baseline_mfsan", *arguments)
    contestants = {"mudabench": ours, "baseline": partial(baseline, 1)}
    if gpu:
        contestants |= {"mudabench --compile": partial(ours, "--compile"), "baseline, 8 workers": partial(baseline, 8)}
    take_turns(f"MFSAN on ResNet-50, {torch.cuda.get_device_name() if gpu else 'CPU'}", contestants, rounds)


def repeat(scratch: Path, rounds: int) -> None:
    """Time a command whose runs are all stored.

    It uses the published weights, since local ones are read and hashed each time.
    """
    data = generated.photographs(scratch / "photographs", side=300)
    options = ["--dataset", data, "--track=frozen", "--backbone=resnet18.a1_in1k", "--set=resize=32", "--set=crop=32"]
    options += ["--protocol=source-combine", "--method=dan", "--steps=1", "--results-dir", scratch / "results"]
    command = partial(python, "-m", "mudabench", "run", *options, MUDABENCH_CACHE=str(scratch / "cache"))
    command()
    contestants = {"import torch": partial(python, "-c", "import torch"), "the command again": command}
    take_turns("Repeating a finished command on data of Office-31's size", contestants, rounds)


def workers(scratch: Path, rounds: int) -> None:
    data, folders = generated.features(scratch / "features"), (scratch / f"results{i}" for i in itertools.count())

    def sweep(count: int, **environment: str) -> Figures:
        options = dict(dataset=str(data), seeds=2, workers=count, results_dir=str(next(folders)), device="cpu")  # noqa: C408
        call = (
            f"mudabench.run(protocol='source-combine', method='bn-only,dan,d-coral,revgrad', quiet=True, **{options})"
        )
        return python("-c", f"import mudabench; assert set({call}.status) == {{'done'}}", **environment)

    contestants = {"two workers": partial(sweep, 2, **ONE_THREAD), "one worker": partial(sweep, 1, **ONE_THREAD)}
    take_turns("24 frozen runs, start-up included, one thread a worker", contestants, rounds)
