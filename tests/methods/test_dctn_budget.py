"""DCTN's adversarial part stops growing at 2,000 steps, and only longer runs have other ids for it."""

from itertools import product

import pytest
import torch

import mudabench
from making import store_run
from mudabench.execution.job import Execution
from mudabench.methods.dctn.method import DCTN
from mudabench.methods.dctn.schedule import ADVERSARIAL_BUDGET
from mudabench.planning.plan import make_plan
from mudabench.planning.request import Request
from reading import tables
from trainers import small_trainer

METHODS = ("dctn", "dctn-released")


def adversarial_steps(name, steps, **settings):
    trainer = small_trainer(name, (range(4), range(4)), steps=steps, **settings)
    assert trainer.total_steps == steps
    return [phase.steps for phase in trainer.phases if phase.before == trainer.method.start_adversarial]


def test_up_to_2000_steps_the_adversarial_part_has_the_released_codes_share():
    for steps in (400, 2000):
        assert adversarial_steps("dctn", steps) == pytest.approx([0.7 * steps * 5 / 115] * 7, abs=1)


@pytest.mark.parametrize("name", METHODS)
def test_a_longer_budget_adds_no_adversarial_steps(name):
    for steps, settings in product((2001, 6000, 200_000), ({}, {"rounds": 2}, {"pretraining": 0.0, "rounds": 20})):
        expected = adversarial_steps(name, 2000, **settings)
        assert adversarial_steps(name, steps, **settings) == pytest.approx(expected, abs=1)


@pytest.mark.parametrize(("steps", "version"), [(2000, 1), (2001, 2)])
def test_only_a_longer_run_is_of_the_second_version(features, steps, version):
    request = Request.parse({"dataset": features, "protocol": "multi-source", "method": METHODS, "steps": steps})
    assert {job.spec.method.version for job in make_plan([request], Execution(), torch.device("cpu")).jobs} == {version}


@pytest.mark.usefixtures("own_registry")
@pytest.mark.parametrize(("name", "base", "version"), [("mine", DCTN, 1), ("dctn", mudabench.DeepMethod, 2)])
def test_a_plugin_shares_the_correction_by_its_base_class_and_not_by_its_name(features, name, base, version):
    mudabench.register(name)(type("Mine", (base,), {"version": 2, "__module__": "typed_in"}))
    request = Request.parse({"dataset": features, "protocol": "multi-source", "method": name, "steps": 2000})
    assert {job.spec.method.version for job in make_plan([request], Execution(), torch.device("cpu")).jobs} == {version}


def test_a_model_of_a_short_budget_is_not_called_outdated(features, caplog):
    options = {"protocol": "multi-source", "target": "c", "seed": 0, "steps": 4, "quiet": True}
    runs = mudabench.run(dataset=features, method="dctn", save_model=True, **options)
    mudabench.load_model(f"results/runs/{runs.run_id[0]}")
    assert "corrected" not in caplog.text


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize(("version", "ranked"), [(2, True), (1, False)])
def test_a_long_budget_is_one_row_with_a_short_one_only_if_it_was_corrected(results, name, version, ranked):
    for steps, recorded in ((ADVERSARIAL_BUDGET, 1), (ADVERSARIAL_BUDGET + 1, version)):
        store_run(results, name, steps=steps, version=recorded)
        for other in ("source-only", "dan"):
            store_run(results, other, steps=steps)
    assert (("Multi-source", name) in tables("overall")[0]) == ranked
