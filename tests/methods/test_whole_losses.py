"""Each method's terms against its paper's equation, and where their gradients go."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import expit, logsumexp, softmax

import formulas
from formulas import array
from mudabench import Optimizer, Phase
from trainers import halfway_batch, small_trainer

THREE, OVERLAP, DISJOINT = [range(4)] * 3, [range(3), range(1, 4)], [range(2), range(2, 4)]
RAMP = formulas.ramp(0.5)


def linear(layer, x):
    return array(x) @ array(layer.weight).T + array(layer.bias)


def head_probabilities(method, j, features):
    owned = list(method.context.source_classes[j])
    probabilities = np.zeros((len(features), 4))
    probabilities[:, owned] = softmax(linear(method.heads.layers[j], features)[:, owned], axis=1)
    return probabilities


def values(terms):
    return {name: term.item() for name, term in terms.items()}


@pytest.mark.parametrize(
    ("name", "term", "formula"), [("dan", "mmd", formulas.mmd), ("d-coral", "coral", formulas.coral)]
)
def test_dan_and_coral(name, term, formula):
    trainer = small_trainer(name, weight=0.7)
    method, batch = trainer.method, halfway_batch(trainer, trainer.phases[0].updates[0])
    source, target = method.embed(batch.source.x), method.embed(batch.target.x)
    expected = {
        "classification": formulas.cross_entropy(linear(method.head, source), batch.source.y),
        term: 0.7 * RAMP * formula(array(source), array(target)),
    }
    assert values(method.loss(batch)) == pytest.approx(expected, rel=1e-4)


def test_revgrad_ramps_the_reversed_gradient_and_not_the_discriminators_loss():
    trainer = small_trainer("revgrad")
    method, batch = trainer.method, halfway_batch(trainer, trainer.phases[0].updates[0])
    logits = method.discriminator(torch.cat([method.embed(batch.source.x), method.embed(batch.target.x)]))
    plain = torch.nn.functional.binary_cross_entropy_with_logits(logits, (torch.arange(16) < 8).float())
    ours = method.loss(batch)["domain"]
    parameters = [method.backbone.layers[0].weight, method.discriminator[0][0].weight]
    features, discriminator = torch.autograd.grad(plain, parameters)
    assert ours.item() == pytest.approx(plain.item())
    torch.testing.assert_close(torch.autograd.grad(ours, parameters), (-RAMP * features, discriminator))


@pytest.mark.parametrize("classes", [THREE, OVERLAP, DISJOINT])
def test_mfsan(classes):
    trainer = small_trainer("mfsan", classes)
    method, update = trainer.method, trainer.phases[0].updates[1]
    batch = halfway_batch(trainer, update)
    source = method.necks[1](method.backbone(batch.source.x).map)
    targets = [neck(method.backbone(batch.target.x).map) for neck in method.necks]
    p = [head_probabilities(method, k, rows) for k, rows in enumerate(targets)]
    shared = {k: sorted(set(classes[1]) & set(classes[k])) for k in range(len(classes)) if k != 1}
    expected = {
        "classification": -np.log(head_probabilities(method, 1, source)[range(8), batch.source.y]).mean(),
        "mmd": RAMP * formulas.mmd(array(source), array(targets[1])),
        "disc": RAMP * np.mean([np.abs(p[1] - p[k])[:, both].mean() if both else 0 for k, both in shared.items()]),
    }
    assert values(update.loss(batch)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("classes", [THREE, OVERLAP, DISJOINT])
def test_dctn_predicts_by_perplexity_scores_and_pseudo_labels_by_that(classes):
    trainer = small_trainer("dctn", classes, steps=60, rounds=2, threshold=0.8)
    trainer.train()
    method, data = trainer.method, trainer.training_data()
    with trainer.predicting():
        method.start_round(data)
        [x] = data.target_batches()
        features = method.embed(x)
        scores = np.array([-np.log(1 - expit(array(judge(features)))) for judge in method.discriminators])
        predicted = array(method.predict(x).probabilities)
        heads = np.array([head_probabilities(method, j, features) for j in range(len(classes))])
        for j, judge in enumerate(method.discriminators):
            [source] = data.source_batches(j)
            norm = method.backbone.layers[1]
            hidden = method.backbone.layers[0](source)
            norm.running_mean, norm.running_var = hidden.mean(dim=0), hidden.var(dim=0)
            scores[j] += -np.log(expit(array(judge(method.embed(source))))).mean()
    expected = formulas.target_operator(heads, scores, classes)
    assert predicted == pytest.approx(expected, abs=1e-5)
    assert method.labels.tolist() == np.where(expected.max(axis=1) >= 0.8, expected.argmax(axis=1), -1).tolist()
    assert (method.labels >= 0).any()


@pytest.mark.parametrize("mining", ["argmax", "argmin", "none"])
def test_dctn_confuses_the_mined_discriminator(mining):
    trainer = small_trainer("dctn", THREE, mining=mining)
    method, batch = trainer.method.eval(), halfway_batch(trainer, trainer.method.adversarial_updates()[0])
    outputs = [
        [expit(array(judge(method.embed(x)))) for x in (source.x, batch.target.x)]
        for judge, source in zip(method.discriminators, batch.sources, strict=True)
    ]
    d = np.array([-np.log(s).mean() - np.log(1 - t).mean() for s, t in outputs])
    c = np.array([sum(-np.log(each * (1 - each)).mean() / 2 for each in pair) for pair in outputs])
    expected = {"argmax": c[d.argmax()], "argmin": c[d.argmin()], "none": c.mean()}
    assert len({round(value, 5) for value in expected.values()}) == 3
    assert method.extractor_loss(batch)["confusion"].item() == pytest.approx(expected[mining], abs=1e-6)
    assert method.discriminator_loss(batch)["discriminator"].item() == pytest.approx(d.sum())


def test_a_pseudo_label_trains_only_the_heads_that_own_its_class():
    trainer = small_trainer("dctn", OVERLAP)
    method, batch = trainer.method, halfway_batch(trainer, trainer.method.adversarial_updates()[0])
    assert method.classification_loss(batch)["pseudo-label"] == 0
    labels = [0, 1, 3, -1, -1, 2, 0, -1]
    method.labels[batch.target.index] = torch.tensor(labels)
    p = [head_probabilities(method, j, method.embed(batch.target.x)) for j in range(2)]
    expected = sum(np.mean([-np.log(p[j][i, c]) for i, c in enumerate(labels) if c in OVERLAP[j]]) for j in range(2))
    assert method.classification_loss(batch)["pseudo-label"].item() == pytest.approx(expected, rel=1e-5)


def test_mdan():
    trainer = small_trainer("mdan", THREE)
    method, batch = trainer.method, halfway_batch(trainer, trainer.phases[0].updates[0])
    errors = []
    for head, source in zip(method.domain_heads, batch.sources, strict=True):
        s, t = (expit(linear(head, method.embed(x))) for x in (source.x, batch.target.x))
        supervised = formulas.cross_entropy(linear(method.head, method.embed(source.x)), source.y)
        errors.append(supervised + 0.01 * (-np.log(s).mean() - np.log(1 - t).mean()))
    assert method.loss(batch)["worst source"].item() == pytest.approx(logsumexp(10 * np.array(errors)) / 10, rel=1e-5)


def parts_of(method, names):
    """Such as "backbone" or "necks.1"."""
    found = set()
    for name in names:
        top, *rest = name.replace("heads.layers", "heads").split(".")
        found.add(f"{top}.{rest[0]}" if top in ("necks", "heads", "discriminators", "domain_heads") else top)
    return found


@pytest.mark.parametrize(
    ("name", "sources", "settings", "term", "expected"),
    [
        ("dan", 1, {}, "mmd", "backbone"),
        ("d-coral", 1, {}, "coral", "backbone"),
        ("ddc", 1, {}, "mmd", "backbone"),
        ("revgrad", 1, {}, "domain", "backbone discriminator"),
        ("cdan", 1, {"entropy": True}, "domain", "backbone discriminator"),
        ("rtn", 1, {}, "mmd", "backbone head"),
        ("rtn", 1, {}, "entropy", "backbone head"),
        ("drcn", 1, {}, "reconstruction", "backbone decoder"),
        ("mcc", 1, {}, "class confusion", "backbone head"),
        ("mcd", 1, {}, "disc (heads)", "heads.0 heads.1"),
        ("mcd", 1, {}, "disc", "backbone"),
        ("m3sda", 2, {}, "moments", "backbone"),
        ("m3sda", 2, {"beta": True}, "disc (heads)", "heads.0 heads.1 twins"),
        ("m3sda", 2, {"beta": True}, "disc", "backbone"),
        ("mdan", 2, {}, "worst source", "backbone head domain_heads.0 domain_heads.1"),
        ("mfsan", 2, {}, "mmd", "backbone necks.0"),
        ("mfsan", 2, {"alignment": "coral"}, "coral", "backbone necks.0"),
        ("mfsan", 2, {"alignment": "adversarial"}, "adversarial", "backbone necks.0 discriminators.0"),
        ("mfsan", 2, {}, "disc", "backbone necks.0 necks.1 heads.0 heads.1"),
        ("mfsan", 2, {"disc_on": "features"}, "disc", "backbone necks.0 necks.1"),
        ("dctn", 2, {}, "confusion", "backbone"),
        ("dctn", 2, {}, "discriminator", "discriminators.0 discriminators.1"),
        ("dctn", 2, {}, "pseudo-label", "backbone heads.0 heads.1"),
        ("dctn-released", 2, {}, "confusion", "backbone"),
        ("dctn-released", 2, {}, "discriminator", "discriminators.0 discriminators.1"),
    ],
)
def test_each_adaptation_term_trains_what_it_should_and_nothing_else(name, sources, settings, term, expected):
    """One step of the trainer itself, with every other term taken out of the update."""
    trainer = small_trainer(name, [range(4)] * sources, steps=100, **settings)
    method = trainer.method
    if hasattr(method, "labels"):
        method.labels.fill_(1)
    updates = (replace(update, same_batch=False) for phase in trainer.phases for update in phase.updates)
    update = next(update for update in updates if term in update.loss(halfway_batch(trainer, update)))
    alone = replace(update, loss=lambda batch: {term: update.loss(batch)[term]})
    without_decay = Optimizer(kind="sgd", trains=[method], lr=1e3, weight_decay=0)
    trainer.phases = [Phase(steps=100, updates=[alone], optimizers=[without_decay])]
    trainer.enter_phase_at(0)
    before = {key: parameter.detach().clone() for key, parameter in method.named_parameters()}
    trainer.step()
    reached = [key for key, parameter in method.named_parameters() if not parameter.equal(before[key])]
    assert parts_of(method, reached) == set(expected.split())


@pytest.mark.parametrize(
    ("name", "settings", "terms"),
    [
        ("mfsan-mmd", {}, {"mmd"}),
        ("mfsan-disc", {}, {"disc"}),
        ("dctn", {"adversarial": False}, {"pseudo-label"}),
        ("dctn", {"pseudo_labels": False}, {"discriminator", "confusion"}),
    ],
)
def test_an_ablation_keeps_only_its_terms(name, settings, terms):
    trainer = small_trainer(name, OVERLAP, steps=40, **settings)
    trainer.train()
    assert set(trainer.history.losses) == {"classification", *terms}


def test_dctns_paper_schedule_has_the_released_codes_steps():
    phases = small_trainer("dctn", THREE, schedule="paper").phases
    assert [phase.steps for phase in phases] == [400] * 3 + [10 * 3, 5 * 3] * 7 + [10 * 3]
