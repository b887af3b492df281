"""Three methods against POT, and against their released losses written out again with plain torch."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import mudabench
from mudabench.interface.base import SourceFeatures
from mudabench.methods.monge import Monge, transport
from trainers import small_trainer

THREE = [range(4)] * 3


def two_clouds(rows=40, width=5):
    random = np.random.default_rng(0)
    return [random.standard_normal((n, width)) @ random.standard_normal((width, width)) + n for n in (rows, rows + 9)]


def test_the_map_is_pots():
    import ot  # slow to import

    source, target = two_clouds()
    expected = ot.da.LinearTransport(reg=0).fit(Xs=source, Xt=target).transform(Xs=source)
    np.testing.assert_allclose(transport(source, target, shrinkage=0), expected, atol=1e-6)


@pytest.mark.parametrize(("rows", "width"), [(40, 5), (6, 20)])
def test_the_shrunk_map_is_pots_between_the_shrunk_gaussians(rows, width):
    import ot  # slow to import

    source, target = two_clouds(rows, width)
    covariances = [np.cov(x.T, bias=True) for x in (source, target)]
    shrunk = [0.9 * c + 0.1 * c.diagonal().mean() * np.eye(width) for c in covariances]
    matrix, shift = ot.gaussian.bures_wasserstein_mapping(source.mean(axis=0), target.mean(axis=0), *shrunk)
    np.testing.assert_allclose(transport(source, target, shrinkage=0.1), source @ matrix + shift, atol=1e-6)


def test_a_target_of_one_row_moves_only_the_mean():
    source, target = two_clouds()
    np.testing.assert_allclose(transport(source, target[:1], 0.1), source - source.mean(axis=0) + target[0])


@pytest.mark.parametrize("dimensions", [256, 4], ids=["narrow", "reduced"])
def test_monge_undoes_each_sites_own_gain_and_offset(dimensions):
    random = np.random.default_rng(0)
    y = np.arange(60) % 3
    sites = [
        (4 * np.eye(3, 12)[y] + 0.3 * random.standard_normal((60, 12))) * gain + offset * np.eye(12)[0]
        for gain, offset in ((1, 0), (3, -20), (0.5, 30))
    ]
    method = Monge(Monge.Config(dimensions=dimensions), SimpleNamespace(num_classes=3))
    method.fit([SourceFeatures(x=x, y=y) for x in sites[:2]], sites[2])
    assert (method.predict(sites[2]).argmax(axis=1) == y).all()


def test_monge_keeps_both_answers_where_the_sources_class_mixes_differ():
    """Cleveland's sources have from 36% to 93% sick patients, and one answer for all would score 54 or 46."""
    runs = mudabench.run(dataset="heart", protocol="multi-source", method="monge", target="cleveland", seeds=1)
    assert runs["accuracy"].min() > 65


def batch_at(trainer, step):
    trainer.history.steps = step
    return trainer.draw(trainer.phases[0].updates[0])


def nll(logits, y):
    return (logits.logsumexp(dim=1) - logits[range(len(y)), y]).mean()


def gradients(loss, module):
    return torch.autograd.grad(loss, list(module.parameters()), retain_graph=True)


def test_codats_has_the_released_losses_and_gradients():
    trainer = small_trainer("codats", THREE)
    method = trainer.method
    batch = batch_at(trainer, 3)
    features = method.backbone(torch.cat([*(source.x for source in batch.sources), batch.target.x])).pooled
    task = nll(method.head(features)[:24], torch.cat([source.y for source in batch.sources]))
    domain = nll(method.discriminator(features), torch.tensor([1, 2, 3, 0]).repeat_interleave(8))
    reversal = 2 / (1 + math.exp(-10 * 4 / 20)) - 1

    terms = method.loss(batch)
    torch.testing.assert_close(terms, {"classification": task, "domain": domain})
    expected = {method.backbone: task - reversal * domain, method.head: task, method.discriminator: domain}
    for module, loss in expected.items():
        torch.testing.assert_close(gradients(sum(terms.values()), module), gradients(loss, module))


def test_codats_steps_its_discriminator_as_two_optimisers_would():
    trainer = small_trainer("codats", THREE)
    method = trainer.method
    recipe = trainer.recipe
    layers = {method.head: 1, method.discriminator[-1]: 2}
    expected = {}
    loss = sum(method.loss(batch_at(small_trainer("codats", THREE), 0)).values())
    for layer, optimisers in layers.items():
        gradient = gradients(loss, layer)[0] + recipe.weight_decay * layer.weight
        expected[layer] = layer.weight - optimisers * recipe.lr * gradient
    trainer.enter_phase_at(0)
    trainer.step()
    for layer in layers:
        torch.testing.assert_close(layer.weight, expected[layer], atol=1e-7, rtol=0)


@pytest.mark.parametrize(("step", "weight"), [(0, 1), (1, 1), (2, 10), (19, 10)])
def test_v_rex_has_the_released_loss_and_gradient(step, weight):
    trainer = small_trainer("v-rex", THREE)
    method = trainer.method
    batch = batch_at(trainer, step)
    logits = method.head(method.backbone(torch.cat([source.x for source in batch.sources])).pooled)
    risks = [nll(logits[8 * j : 8 * j + 8], source.y) for j, source in enumerate(batch.sources)]
    mean = sum(risks) / 3
    expected = mean + weight * sum((risk - mean) ** 2 for risk in risks) / 3

    ours = sum(method.loss(batch).values())
    assert expected - mean > 1e-3
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(gradients(ours, method), gradients(expected, method))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["monge", "codats", "v-rex"])
def test_they_pass_the_check(name):
    assert mudabench.check_method(name).passed.all()
