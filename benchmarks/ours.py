"""mudabench's side of the step timings.

python -m benchmarks.ours frozen FEATURES PROTOCOL/METHOD [--unshared]
python -m benchmarks.ours full IMAGES WEIGHTS STEPS [--compile]
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import torch

import mudabench
from benchmarks.measuring import Figures, peak_gigabytes
from mudabench.core.allocator import keep_freed_memory
from mudabench.execution.job import Execution
from mudabench.methods.mfsan_released import ReleasedMFSAN
from mudabench.modalities.problem import build_problem
from mudabench.modalities.true_fp32 import true_fp32
from mudabench.nn.stand_in import SharedProduct
from mudabench.planning.plan import make_plan
from mudabench.planning.request import Request
from mudabench.training.devices import choose_device, set_up
from mudabench.training.trainer import Trainer


def frozen(features: str, row: str, shared: bool) -> Figures:
    """Time a whole run as its record does, with the loss log and the target's 20 predictions and their scores."""
    if not shared:
        SharedProduct.forward = torch.nn.Linear.forward  # type: ignore[method-assign, assignment]
    protocol, method = row.split("/")
    with tempfile.TemporaryDirectory() as results:
        options = {"dataset": features, "target": "webcam", "device": "cpu", "results_dir": results}
        mudabench.run(protocol=protocol, method=method, seed=0, quiet=True, **options)  # type: ignore[arg-type]
        effort = json.loads(next(Path(results).glob("runs/*/run.json")).read_bytes())["effort"]
    return {"ms a step": 1000 * effort["seconds"] / effort["steps"]}


@true_fp32()  # as Trainer.train is
def full(images: str, weights: str, steps: int, compile: bool, batch_size: int = 32) -> tuple[Figures, str]:
    """Time the first steps of `mfsan-released`, and return the figures and this machine's default precision."""
    device = choose_device(None)
    set_up(device)
    request = {"protocol": "multi-source", "method": "mfsan-released", "dataset": images, "target": "amazon"}
    network = {"backbone": f"resnet50={weights}", "settings": {"batch_size": batch_size}}
    plan = make_plan([Request.parse({**request, **network})], Execution(), device)
    spec = plan.jobs[0].spec
    problem = build_problem(spec, plan.datasets[images], plan.jobs[0].inputs(device))
    config = ReleasedMFSAN.Config()
    trainer = Trainer(ReleasedMFSAN, config, problem, spec.recipe, seed=0, precision=spec.precision, compile=compile)
    trainer.enter_phase_at(0)
    seconds = []
    for count in (max(len(problem.sources), steps // 5), steps):  # the first stretch warms up each source's step
        started = time.perf_counter()
        for _ in range(count):
            trainer.step()
        trainer.history.close_loss_point()  # which waits for the device
        seconds.append(time.perf_counter() - started)
    if compile and trainer.execution != "compiled":
        sys.exit(trainer.execution)
    memory = torch.cuda.max_memory_reserved() / 1e9 if device.type == "cuda" else peak_gigabytes()
    return {"ms a step": 1000 * seconds[1] / steps, "GB": memory, "seconds to warm up": seconds[0]}, spec.precision


if __name__ == "__main__":
    track, data, *rest = sys.argv[1:]
    keep_freed_memory()  # as the command line does
    if track == "frozen":
        print(json.dumps(frozen(data, rest[0], shared="--unshared" not in rest)))
    else:
        figures, precision = full(data, rest[0], int(rest[1]), "--compile" in rest)
        print(f"mudabench trains in {precision}.", file=sys.stderr)
        print(json.dumps(figures))
