"""The trainer's updates against torch.optim, with the schedule written out."""

import copy

import pytest
import torch
from torch import nn

from mudabench import DeepMethod, MethodConfig, Optimizer, Phase, Update
from mudabench.inputs import FrozenTrack
from mudabench.inputs.synthetic import synthetic_problem
from mudabench.training.trainer import Trainer

STEPS = 12
RECIPE = {"steps": STEPS, "lr": 0.05, "backbone_lr_scale": 0.3, "momentum": 0.8, "weight_decay": 0.02}


class Bowl(DeepMethod):
    """A loss of the parameters alone, so that the reference needs no batches."""

    def __init__(self, config, context):
        super().__init__(config, context)
        self.head, self.late = nn.Linear(3, 2), nn.Linear(2, 2)

    def loss(self, _batch, parts=("backbone", "head")):
        return {part: sum((p.sin() - 0.3).square().sum() for p in getattr(self, part).parameters()) for part in parts}

    def predict(self, x):
        return x.new_full((len(x), 2), 0.5)


def trained(phases, **recipe):
    """The method after the trainer's steps, and a copy from before them."""
    inputs = FrozenTrack.toy(RECIPE | recipe, torch.device("cpu"))
    problem = synthetic_problem(inputs, [range(2)], rows=4, width=3)
    trainer = Trainer(type("Scheduled", (Bowl,), {"phases": phases}), MethodConfig(), problem, inputs.recipe, seed=0)
    reference = copy.deepcopy(trainer.method)
    trainer.train()
    return dict(trainer.method.named_parameters()), reference


def groups(method, lr, backbone_scale, parts=("backbone", "head", "late")):
    scales = {"backbone": backbone_scale}
    return [{"params": getattr(method, part).parameters(), "start": lr * scales.get(part, 1)} for part in parts]


def descend(method, optimizer, factor, parts=("backbone", "head")):
    optimizer.zero_grad()
    sum(method.loss(None, parts).values()).backward()
    for group in optimizer.param_groups:
        group["lr"] = group["start"] * factor
    optimizer.step()


def annealed(step):
    return (1 + 10 * step / STEPS) ** -0.75


def recipes_sgd(method):
    return torch.optim.SGD(groups(method, 0.05, 0.3), momentum=0.8, weight_decay=0.02)


def assert_same(found, reference):
    torch.testing.assert_close(found, dict(reference.named_parameters()), rtol=1e-5, atol=1e-6)


def test_the_recipes_sgd_keeps_its_momentum_across_phases_and_skips_what_has_no_gradient():
    everything = ("backbone", "head", "late")
    found, reference = trained(
        lambda self: [
            Phase(steps=5, updates=[Update(loss=self.loss)]),
            Phase(steps=7, updates=[Update(loss=lambda batch: self.loss(batch, everything))]),
        ]
    )
    optimizer = recipes_sgd(reference)
    for step in range(STEPS):
        descend(reference, optimizer, annealed(step), everything[: 2 + (step >= 5)])
    assert_same(found, reference)


@pytest.mark.parametrize("anneal", [True, False])
def test_a_declared_adam_starts_afresh_in_each_phase_and_leaves_the_rest_to_the_recipe(anneal):
    def phases(self):
        adam = Optimizer(kind="adam", trains=[self.backbone], lr=0.01, momentum=0.6, weight_decay=0.1, anneal=anneal)
        return [Phase(steps=6, updates=[Update(loss=self.loss)], optimizers=[adam])] * 2

    found, reference = trained(phases)
    sgd = recipes_sgd(reference)
    for step in range(STEPS):
        if step % 6 == 0:
            adam = torch.optim.Adam(groups(reference, 0.01, 0.3, ["backbone"]), betas=(0.6, 0.999), weight_decay=0.1)
        descend(reference, adam, annealed(step) if anneal else 1, ["backbone"])
        descend(reference, sgd, annealed(step), ["head"])
    assert_same(found, reference)


def test_an_optimiser_that_resets_forgets_its_momentum_at_each_pass():
    def phases(self):
        own = Optimizer(kind="sgd", trains=[self], reset_each_pass=True)
        return [Phase(steps=STEPS, updates=[Update(loss=self.loss)] * 3, updates_per_step=1, optimizers=[own])]

    found, reference = trained(phases)
    for step in range(STEPS):
        if step % 3 == 0:
            optimizer = recipes_sgd(reference)
        descend(reference, optimizer, annealed(step))
    assert_same(found, reference)
