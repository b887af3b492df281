"""A trainer on made-up data, for tests that look inside a method."""

import torch

from mudabench.engine.backbones import NO_BACKBONE, BackboneChoice
from mudabench.engine.inputs import Inputs
from mudabench.engine.synthetic import synthetic_problem
from mudabench.engine.trainer import Trainer
from mudabench.methods.registry import find_method
from mudabench.protocols.recipes import resolve_recipe


def small_trainer(name, classes=(range(4),), *, track="frozen", steps=20, device="cpu", options=None, **settings):
    images = track == "full"
    backbone = BackboneChoice(name="cnn-mini", side=16) if images else BackboneChoice(name=NO_BACKBONE, side=0)
    kind, overrides = "digits" if images else "features", {"steps": steps, "batch_size": 8}
    recipe = resolve_recipe(
        overrides, track=track, kind=kind, backbone=backbone.name, side=backbone.side, pretrained=False
    )
    inputs = Inputs(track=track, recipe=recipe, backbone=backbone, device=torch.device(device), network=backbone.load)
    method, problem = find_method(name).method, synthetic_problem(inputs, classes, rows=24, width=10)
    return Trainer(method, method.Config(**settings), problem, recipe, seed=0, **(options or {}))


def halfway_batch(trainer, update):
    trainer.history.steps = trainer.total_steps // 2 - 1  # so that progress is one half
    return trainer.draw(update)
