"""The two corrections for label shift: balanced batches, and re-weighted predictions."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import differential_evolution

import mudabench
from mudabench.checking.synthetic import synthetic_problem
from mudabench.methods.dctn.method import DCTN
from mudabench.modalities.choices import toy_inputs
from mudabench.modalities.pools import Part, Pool
from mudabench.modalities.problem import DomainData, Problem
from mudabench.training.checkpoint import restore_checkpoint, save_checkpoint
from mudabench.training.reweighting import class_weights, rlls
from mudabench.training.trainer import Trainer

CPU = torch.device("cpu")


@given(st.integers(0, 10**6), st.integers(2, 4), st.sampled_from([0, 0.05, 1]))
def test_rlls_is_as_low_as_a_global_search_of_its_objective(seed, classes, shift):
    random = np.random.default_rng(seed)
    confusion = random.random((classes, classes)) + 4 * np.eye(classes)
    confusion /= confusion.sum()
    target = (1 - shift) * confusion.sum(axis=1) + shift * random.dirichlet(np.full(classes, 0.3))
    rho = 0.03 * (2 * math.log(40 * classes) / (3 * 200) + math.sqrt(2 * math.log(40 * classes) / 200))

    def objective(theta):
        residuals = confusion @ theta - (target - confusion.sum(axis=1))[:, None]
        return np.linalg.norm(residuals, axis=0) + rho * np.linalg.norm(theta, axis=0)

    weights = rlls(confusion, target, 200)
    best = differential_evolution(
        objective, [(-1, 9)] * classes, seed=0, vectorized=True, updating="deferred", polish=False, maxiter=100
    )
    assert weights.min() >= 0
    assert objective(weights[:, None] - 1) <= best.fun + 1e-5
    assert shift or weights == pytest.approx(1, abs=1e-4)


def domain(shares, rows, labelled=True):
    """One feature, drawn around the class's number."""
    labels = np.repeat(np.arange(len(shares)), np.rint(np.array(shares) * rows).astype(int))
    x = (labels + 0.6 * np.random.default_rng(rows).standard_normal(len(labels))).astype(np.float32)[:, None]
    pool = Pool([Part(x, np.arange(len(x)))], CPU, resident=True)
    return DomainData(name=str(rows), training=pool, prediction=pool, labels=labels if labelled else None)


def skewed(inputs, source_mix, target_mix):
    source, target = domain(source_mix, 3000), domain(target_mix, 4000, labelled=False)
    context = inputs.context("abc", [range(3)], [np.array(source_mix)], 4000, (1,))
    parts = {"sources": (source,), "held_out": (domain(source_mix, 5000),), "target": target}
    return Problem(context=context, scored=target.prediction, view=None, device=CPU, **parts)


@pytest.mark.parametrize("balanced", [False, True])
def test_the_weights_are_the_targets_mix_over_the_one_that_was_trained_on(balanced):
    source_mix, target_mix = np.array([0.5, 0.3, 0.2]), np.array([0.1, 0.2, 0.7])
    trained_mix = np.full(3, 1 / 3) if balanced else source_mix

    def bayes(x):
        return (torch.tensor(trained_mix).log() - (x - torch.arange(3)) ** 2 / (2 * 0.6**2)).softmax(dim=1)

    weights = class_weights(bayes, skewed(toy_inputs("frozen", {"resample": balanced}, CPU), source_mix, target_mix))
    assert weights.numpy() * trained_mix == pytest.approx(target_mix, abs=0.04)


def test_batches_are_balanced_by_label_and_after_one_epoch_by_pseudo_label():
    drawn = []

    class Watcher(mudabench.DeepMethod):
        def loss(self, batch):
            drawn.append((batch.source.y, batch.target.index))
            return {"nothing": self.backbone(batch.source.x).pooled.sum() * 0}

        def predict(self, x):
            return torch.cat([x < 0, x >= 0, x > 99], dim=1).float()

    inputs = toy_inputs("frozen", {"resample": True, "batch_size": 400, "steps": 30}, CPU)
    problem = skewed(inputs, [0.9, 0.08, 0.02], [0.1, 0.2, 0.7])
    Trainer(Watcher, mudabench.MethodConfig(), problem, inputs.recipe, seed=0).train()
    labels, index = map(torch.cat, zip(*drawn, strict=True))
    assert (labels.bincount() / len(labels)).tolist() == pytest.approx([1 / 3] * 3, abs=0.02)
    assert sorted(index[:4000].tolist()) == list(range(4000))
    negative = problem.target.training.resident[:, 0] < 0
    assert negative.float().mean() < 0.1
    assert negative[index[4000:]].float().mean() == pytest.approx(0.5, abs=0.02)


def test_a_balanced_run_resumes_exactly(tmp_path):
    def trainer():
        inputs = toy_inputs("frozen", {"resample": True, "batch_size": 8, "steps": 16}, CPU)
        problem = synthetic_problem(inputs, [range(3), range(1, 4)], rows=24, shape=(10,))
        return Trainer(DCTN, DCTN.Config(rounds=2), problem, inputs.recipe, seed=0)

    unbroken = trainer()
    unbroken.train(lambda: save_checkpoint(unbroken, tmp_path / str(unbroken.history.steps)))
    assert unbroken.streams[-1].balanced_in > 1
    for step in range(6, 16):
        resumed = trainer()
        restore_checkpoint(resumed, tmp_path / str(step))
        resumed.train()
        torch.testing.assert_close(resumed.method.state_dict(), unbroken.method.state_dict(), rtol=0, atol=0)


def test_re_weighting_helps_where_classes_overlap_and_is_kept_in_the_saved_model(tmp_path):
    (data := tmp_path / "data").mkdir()
    for name, mix, rows in (("a", [1 / 3] * 3, 3000), ("b", [1 / 3] * 3, 3003), ("c", [0.02, 0.9, 0.08], 1000)):
        made = domain(mix, rows)
        np.savez(data / f"{name}.npz", x=made.training.resident.repeat(1, 2).numpy(), y=made.labels)
    options = {"dataset": data, "target": "c", "seed": 0, "steps": 60, "save_model": True, "quiet": True}
    settings = {"reweight": [False, True], "holdout": 0.3}
    runs = mudabench.run(protocol="multi-source", method="source-only", settings=settings, **options)
    plain, corrected = runs[runs.selection == "last"].itertuples()
    assert corrected.accuracy > plain.accuracy + 15
    folder = Path("results/runs", corrected.run_id)
    assert mudabench.predict(folder, data / "c.npz").equals(mudabench.predict(folder))
