"""What a dry run times, with a clock that counts the work done; and the advice when memory runs out."""

import pytest
import torch

import mudabench
from mudabench.execution.job import Execution
from mudabench.launch import estimate
from mudabench.planning.plan import make_plan
from mudabench.planning.request import Request
from mudabench.training.crashes import explain_crash
from mudabench.training.trainer import Trainer


@pytest.fixture
def timings(monkeypatch):
    """A step takes a second for each image and each update, and predicting takes none."""
    drawn, calls, step = [], [], Trainer.step

    def counting_step(trainer):
        before = trainer.history.images + trainer.history.updates
        step(trainer)
        drawn.append(trainer.history.images + trainer.history.updates - before)

    def seconds_per_call(call, device):
        drawn.clear()
        calls.append(call())
        return sum(drawn)

    monkeypatch.setattr(Trainer, "step", counting_step)
    monkeypatch.setattr(estimate, "_seconds_per_call", seconds_per_call)
    return calls


def estimates(features, method, **settings):
    options = {"dataset": features, "protocol": "multi-source", "target": "c", "seed": 0, "dry_run": True}
    return list(mudabench.run(method=method, settings=settings, **options).seconds)


def test_a_grid_of_weights_rates_and_budgets_is_timed_once(features, timings):
    seconds = estimates(features, "mfsan", weight=[0.1, 0.2], lr=[0.01, 0.02], steps=[10, 30])
    assert len(timings) == 2  # a step, and a prediction
    assert sorted(seconds) == [min(seconds)] * 4 + [3 * min(seconds)] * 4


def test_each_phase_of_a_model_per_source_is_timed(features, timings):
    estimates(features, "shot")
    assert len(timings) == 3


@pytest.mark.parametrize(
    ("method", "name", "values"),
    [
        ("dctn", "pretraining", [1.0, 0.5, 0.1]),
        ("dctn", "batch_size", [4, 8]),
        ("dctn", "steps", [1, 10, 3000]),
        ("dctn", "rounds", [1, 8]),
    ],
)
def test_a_setting_that_changes_the_cost_gets_the_estimate_that_it_would_alone(features, timings, method, name, values):
    alone = [estimates(features, method, **{name: value})[0] for value in values]
    assert estimates(features, method, **{name: values}) == alone
    assert len(set(alone)) == len(values)


@pytest.mark.parametrize(
    ("options", "workers", "named"),
    [
        ({"method": "tca"}, 1, set()),
        ({"method": "tca", "dataset": "digits-mini", "track": "frozen"}, 2, {"--workers", "--backbone"}),
        ({"method": "dan"}, 1, {"--set"}),
        ({"method": "dan", "dataset": "digits-mini"}, 1, {"--set", "--backbone", "--track"}),
        ({"method": "fixmatch", "dataset": "digits-mini"}, 1, {"--set", "--backbone"}),
    ],
)
def test_advice_on_memory_names_only_options_that_apply(features, options, workers, named):
    request = Request.parse({"dataset": features, "protocol": "source-combine"} | options)
    spec = make_plan([request], Execution(), torch.device("cpu")).jobs[0].spec
    advice = explain_crash(MemoryError(), spec.method.name, spec, workers)
    assert {word.strip(",") for word in advice.split() if word.startswith("--")} == named
