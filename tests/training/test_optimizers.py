"""The trainer's updates against torch.optim, with the schedule written out."""

import copy
import math

import pytest
import torch
from torch import nn

from mudabench import DeepMethod, MethodConfig, Optimizer, Phase, Update
from mudabench.checking.synthetic import synthetic_problem
from mudabench.modalities.choices import toy_inputs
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
    inputs = toy_inputs("frozen", RECIPE | recipe, torch.device("cpu"))
    problem = synthetic_problem(inputs, [range(2)], rows=4, shape=(3,))
    trainer = Trainer(type("Scheduled", (Bowl,), {"phases": phases}), MethodConfig(), problem, inputs.recipe, seed=0)
    reference = copy.deepcopy(trainer.method)
    trainer.train()
    return dict(trainer.method.named_parameters()), reference


def groups(method, lr, backbone_scale, parts=("backbone", "head", "late")):
    scales = {"backbone": backbone_scale}
    return [{"params": getattr(method, part).parameters(), "start": lr * scales.get(part, 1)} for part in parts]


def descend(method, optimizer, factor, parts=("backbone", "head"), clip=math.inf):
    optimizer.zero_grad()
    sum(method.loss(None, parts).values()).backward()
    nn.utils.clip_grad_norm_([p for part in parts for p in getattr(method, part).parameters()], clip)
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


def test_an_optimiser_of_no_kind_is_the_recipes_started_afresh():
    def phases(self):
        fresh = Optimizer(kind=None, trains=[self], restart=True)
        return [Phase(steps=STEPS // 2, updates=[Update(loss=self.loss)], optimizers=[fresh])] * 2

    found, reference = trained(phases, optimizer="adamw")
    for _ in range(2):
        optimizer = torch.optim.AdamW(groups(reference, 0.05, 0.3), betas=(0.8, 0.999), weight_decay=0.02)
        for step in range(0, STEPS, 2):
            descend(reference, optimizer, annealed(step))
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


def cosine(step, total=STEPS):
    return (1 + math.cos(math.pi * step / total)) / 2


@pytest.mark.parametrize("warmup", [3, 0.25])
def test_the_recipes_adamw_with_warm_up_cosine_decay_and_clipping(warmup):
    recipe = {"optimizer": "adamw", "lr_schedule": "cosine", "warmup": warmup, "clip_norm": 0.5}
    found, reference = trained(DeepMethod.phases, **recipe)
    optimizer = torch.optim.AdamW(groups(reference, 0.05, 0.3), betas=(0.8, 0.999), weight_decay=0.02)
    for step in range(STEPS):
        descend(reference, optimizer, min(1, (step + 1) / 3) * cosine(step), clip=0.5)
    assert_same(found, reference)


@pytest.mark.parametrize("restart", [True, False])
def test_a_declared_optimiser_warms_up_from_its_phases_start_and_clips_its_own_gradients(restart):
    def phases(self):
        own = Optimizer(kind="sgd", trains=[self.head], lr_schedule="cosine", warmup=2, clip_norm=0.1, restart=restart)
        updates = [Update(loss=self.loss)]
        return [Phase(steps=4, updates=updates), Phase(steps=8, updates=updates, optimizers=[own])]

    found, reference = trained(phases)
    sgd, own = recipes_sgd(reference), recipes_sgd(reference)
    for step in range(STEPS):
        descend(reference, sgd, annealed(step), ["backbone", "head"][: 1 + (step < 4)])
        if step >= 4:
            decay = cosine(step - 4, 8) if restart else cosine(step)
            descend(reference, own, min(1, (step - 3) / 2) * decay, ["head"], clip=0.1)
    assert_same(found, reference)
