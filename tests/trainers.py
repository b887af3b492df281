"""A trainer on made-up data, for tests that look inside a method."""

import torch

from mudabench.checking.synthetic import synthetic_problem
from mudabench.interface.registry import find_method
from mudabench.modalities.choices import toy_inputs
from mudabench.training.trainer import Trainer


def small_trainer(name, classes=(range(4),), *, track="frozen", steps=20, device="cpu", options=None, **settings):
    inputs = toy_inputs(track, {"steps": steps, "batch_size": 8}, torch.device(device))
    method, problem = find_method(name).method, synthetic_problem(inputs, classes, rows=24, shape=(10,))
    return Trainer(method, method.Config(**settings), problem, inputs.recipe, seed=0, **(options or {}))


def halfway_batch(trainer, update):
    trainer.history.steps = trainer.total_steps // 2 - 1  # so that progress is one half
    return trainer.draw(update)
