"""SHOT, DECISION, AaD, FixMatch, DAEL, IWDAN, IWCDAN and MDD against their formulas, written out one image at a time.

Each reference takes the outputs of the method's layers, and goes on from there in float64.
"""

from dataclasses import replace
from itertools import combinations
from math import tanh

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cosine
from scipy.special import expit, softmax

from formulas import array
from mudabench import Logged
from mudabench.methods import decision
from mudabench.methods.aad import attraction, dispersion
from mudabench.methods.iwdan import solve_class_weights
from mudabench.methods.mdd import agreement_loss
from mudabench.nn import centroids
from mudabench.nn.digits import DIGITS_NETWORKS
from mudabench.nn.losses import information_loss, smoothed_cross_entropy
from mudabench.training.checkpoint import restore_checkpoint, save_checkpoint
from trainers import halfway_batch, small_trainer

ONE, THREE = [range(4)], [range(4)] * 3
OVERLAP, DISJOINT = [range(3), range(1, 4)], [range(2), range(2, 4)]
RAMP = tanh(5 * 0.5)
seeds = st.integers(0, 2**32)


def mean(values):
    values = list(values)
    return sum(values) / len(values)


def probabilities(logits):
    powers = logits.double().exp()
    return powers / powers.sum(dim=-1, keepdim=True)


def smoothed_loss(p, labels):
    classes = p.shape[1]
    return mean(
        -sum((0.9 * (c == y) + 0.1 / classes) * row[c].log() for c in range(classes))
        for row, y in zip(p, labels, strict=True)
    )


def plain_loss(p, labels):
    return mean(-row[y].log() for row, y in zip(p, labels, strict=True))


def information(p):
    def entropy(row):
        return -sum(value * value.log() for value in row)

    return mean(map(entropy, p)) - entropy(mean(p))


def attract(p, neighbors):
    return mean(-sum(row @ other for other in near) for row, near in zip(p, neighbors, strict=True))


def disperse(p):
    return mean(sum(p[i] @ p[b] for b in range(len(p)) if b != i) for i in range(len(p)))


def agree(p, labels):
    return mean(-min(p.new_ones(()), 1 - row[y] + 1e-6).log() for row, y in zip(p, labels, strict=True))


def reversed_by(features, scale):
    """The same values, whose gradient is multiplied by −scale."""
    copy = features.clone()
    copy.register_hook(lambda gradient: -scale * gradient)
    return copy


def assert_same_terms(found, expected, inputs):
    """In value, and in the gradient of each term by each input."""
    found, inputs = {name: term for name, term in found.items() if not isinstance(term, Logged)}, list(inputs)
    assert set(found) == set(expected)
    for name in found:
        assert found[name].item() == pytest.approx(expected[name].item(), rel=1e-4, abs=1e-6), name
        ours, theirs = (
            torch.autograd.grad(terms[name], inputs, retain_graph=True, materialize_grads=True)
            for terms in (found, expected)
        )
        largest = max(gradient.abs().max().item() for gradient in theirs)
        torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-4 * largest + 1e-12)


@given(seeds, st.integers(2, 7), st.integers(2, 6), st.sampled_from([0.1, 1, 8]))
def test_the_losses_on_logits(seed, images, classes, scale):
    random = np.random.default_rng(seed)
    logits = torch.tensor(scale * random.standard_normal((images, classes)), requires_grad=True)
    labels = torch.tensor(random.integers(classes, size=images))
    near, p = torch.tensor(random.dirichlet(np.ones(classes), (images, 3))), probabilities(logits)
    pairs = {
        "smoothed": (smoothed_cross_entropy(logits, labels), smoothed_loss(p, labels.tolist())),
        "information": (information_loss(logits), information(p)),
        "attraction": (attraction(logits.softmax(dim=1), near), attract(p, near)),
        "dispersion": (dispersion(logits.softmax(dim=1)), disperse(p)),
        "agreement": (agreement_loss(logits, labels), agree(p, labels)),
    }
    assert_same_terms(*({name: pair[side] for name, pair in pairs.items()} for side in (0, 1)), [logits])


def test_the_losses_stay_finite_when_every_image_is_surely_of_one_class():
    logits = torch.tensor([[500.0, -500, 0]] * 4, requires_grad=True)
    loss = information_loss(logits) + agreement_loss(logits, torch.zeros(4, dtype=torch.long))
    assert loss.item() == pytest.approx(-np.log(1e-6))
    assert torch.autograd.grad(loss, logits)[0].isfinite().all()


# The source-free methods


def head(classifier, features):
    rows = [length * row / row.norm() for length, row in zip(classifier.lengths, classifier.directions, strict=True)]
    return features.double() @ torch.stack(rows).double().T + classifier.bias


def target_view(trainer, backbone, classifier):
    """Each target image's (z, 1) at unit length, and its probabilities."""
    with trainer.predicting():
        features = backbone(torch.cat(list(trainer.training_data().target_batches()))).pooled
        points = np.array([np.append(z, 1) / np.linalg.norm(np.append(z, 1)) for z in array(features)])
        return points, array(probabilities(head(classifier, features)))


def centres(points, memberships):
    return [sum(m * v for m, v in zip(column, points, strict=True)) / (column.sum() or 1) for column in memberships.T]


def nearest(points, centroids, classes):
    return [min(classes, key=lambda c: cosine(v, centroids[c])) for v in points]


@pytest.fixture
def small_pieces(monkeypatch):
    for module in (centroids, decision):
        monkeypatch.setattr(module, "ROWS_AT_ONCE", 7)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("handicap", [0, 6])
def test_shot(handicap):
    """The head is untrained, so that each pass changes labels. With a handicap, no image holds the last class."""
    trainer = small_trainer("shot", weight=0.7)
    method, (first, second) = trainer.method, trainer.phases
    with torch.no_grad():
        method.classifier.lengths *= 3
        method.classifier.bias[3] -= handicap
    points, p = target_view(trainer, method.backbone, method.classifier)
    passes = [p.argmax(axis=1).tolist()]
    for _ in range(2):
        passes.append(nearest(points, centres(points, p), set(passes[-1])))
        p = np.eye(4)[passes[-1]]
    assert passes[0] != passes[1] != passes[2]
    assert (3 in passes[0]) == (handicap == 0)
    with trainer.predicting():
        second.before(trainer.training_data())
    assert trainer.history.pseudo_labels[-1][1].tolist() == passes[2]

    batch = trainer.draw(first.updates[0])
    p = probabilities(head(method.classifier, method.embed(batch.source.x)))
    expected = {"classification": smoothed_loss(p, batch.source.y.tolist())}
    assert_same_terms(first.updates[0].loss(batch), expected, method.parameters())

    batch = trainer.draw(second.updates[0])
    p = probabilities(head(method.classifier, method.embed(batch.target.x)))
    labels = [passes[2][i] for i in batch.target.index]
    expected = {"information": information(p), "pseudo-label": 0.7 * plain_loss(p, labels)}
    assert_same_terms(second.updates[0].loss(batch), expected, method.parameters())


def test_shot_im_never_labels_the_target():
    trainer = small_trainer("shot", weight=0)
    trainer.train()
    assert set(trainer.history.losses) == {"classification", "information"}
    assert trainer.history.pseudo_labels == []


def test_after_a_pretrained_backbone_shots_bottleneck_has_batch_norm_and_no_relu():
    backbone = DIGITS_NETWORKS["cnn-mini"].build()
    backbone.pretrained = True
    features = centroids.Classifier(backbone, 4).bottleneck(torch.randn(16, backbone.width))
    torch.testing.assert_close(features.mean(dim=0), torch.zeros(256))


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("classes", [ONE, THREE, OVERLAP, DISJOINT])
def test_decision(classes):
    trainer = small_trainer("decision", classes, weight=0.7)
    method, (first, second) = trainer.method, trainer.phases
    models = list(zip([method.backbone, *method.other_backbones], method.classifiers, strict=True))
    owners = [[j for j, owned in enumerate(classes) if c in owned] for c in range(4)]
    v, mu = [], []
    for model, owned in zip(models, classes, strict=True):
        points, p = target_view(trainer, *model)
        labels = nearest(points, centres(points, p), range(len(owned)))
        v.append(points)
        mu.append(dict(zip(owned, centres(points, np.eye(len(owned))[labels]), strict=True)))

    def label(i):
        a = expit(array(method.trust))
        gaps = [sum(a[j] * (v[j][i] - mu[j][c]) for j in owners[c]) / a[owners[c]].sum() for c in range(4)]
        return np.linalg.norm(gaps, axis=1).argmin()

    def own_logits(j, x):
        return head(models[j][1], models[j][0](x).pooled)

    def mixture(x):
        a, logits = 1 / (1 + (-method.trust.double()).exp()), [own_logits(j, x) for j in range(len(classes))]
        columns = [
            sum(a[j] * logits[j][:, classes[j].index(c)] for j in js) / a[js].sum() for c, js in enumerate(owners)
        ]
        return probabilities(torch.stack(columns, dim=1))

    with trainer.predicting():
        second.before(trainer.training_data())
        assert trainer.history.pseudo_labels[-1][1].tolist() == [label(i) for i in range(24)]
        method.trust.copy_(torch.tensor([3.0, -2, 0])[: len(classes)] * -method.trust[0].sign())
    batch = trainer.draw(second.updates[0])
    p, labels = mixture(batch.target.x), [label(i) for i in batch.target.index]  # by the weights as they now are
    expected = {"information": information(p), "pseudo-label": 0.7 * plain_loss(p, labels)}
    assert_same_terms(second.updates[0].loss(batch), expected, method.parameters())

    answer = method.predict(batch.target.x)
    assert array(answer.probabilities) == pytest.approx(array(p), abs=1e-5)
    for j, update in enumerate(first.updates):
        alone = array(probabilities(own_logits(j, batch.target.x)))
        assert array(answer.heads[j])[:, classes[j]] == pytest.approx(alone, abs=1e-5)
        drawn = trainer.draw(update)
        labels = [classes[j].index(y) for y in drawn.source.y.tolist()]
        expected = {"classification": smoothed_loss(probabilities(own_logits(j, drawn.source.x)), labels)}
        assert_same_terms(update.loss(drawn), expected, method.parameters())


@given(seeds, st.integers(1, 4))
def test_decisions_labels_are_the_nearest_mixed_centroid(seed, sources):
    random = np.random.default_rng(seed)
    v, mu = random.standard_normal((sources, 9, 3)), random.standard_normal((sources, 5, 3))
    a = random.dirichlet(np.ones(sources), 5).T
    expected = [np.argmin([np.linalg.norm(a[:, c] @ (v[:, i] - mu[:, c])) for c in range(5)]) for i in range(9)]
    assert decision.mixed_labels(*map(torch.tensor, (v, mu, a))).tolist() == expected


@pytest.mark.parametrize(("neighbors", "step"), [(3, 10), (2, 16), (99, 19)])
def test_aad(neighbors, step):
    trainer = small_trainer("aad", neighbors=neighbors, beta=2)
    method, phase = trainer.method, trainer.phases[1]
    with trainer.predicting():
        x = torch.cat(list(trainer.training_data().target_batches()))
        phase.before(replace(trainer.training_data(), target_batches=lambda: x.split(7)))
        features, bank = array(method.embed(x)), probabilities(head(method.classifier, method.embed(x)))

    trainer.history.steps = step
    batch = trainer.draw(phase.updates[0])
    index, z = batch.target.index.tolist(), method.embed(batch.target.x)
    p = probabilities(head(method.classifier, z))
    features[index], bank[index] = array(z), p.detach()
    near = [sorted(set(range(24)) - {i}, key=lambda n: cosine(features[i], features[n]))[:neighbors] for i in index]
    expected = {"attraction": attract(p, bank[torch.tensor(near)]), "dispersion": (1 + step - 10) ** -2 * disperse(p)}
    assert_same_terms(phase.updates[0].loss(batch), expected, method.parameters())
    assert array(method.probability_bank) == pytest.approx(array(bank), abs=1e-5)
    assert array(method.feature_bank) == pytest.approx(features / np.linalg.norm(features, axis=1)[:, None], abs=1e-5)


@pytest.mark.parametrize("classes", [ONE, OVERLAP])
@pytest.mark.parametrize("name", ["shot", "decision", "aad"])
def test_the_source_free_see_one_side_in_each_phase_and_only_aad_moves_its_head(name, classes):
    trainer, before = small_trainer(name, classes, pretraining=0.3), {}

    def take_the_sources_away():
        if trainer.history.steps == 6:
            assert [stream.drawn for stream in trainer.streams] == [6] * len(classes) + [0]
            for source in trainer.problem.sources:
                source.training.resident.fill_(torch.nan)
            before.update({key: value.clone() for key, value in trainer.method.named_parameters()})

    trainer.train(take_the_sources_away)
    assert [stream.drawn for stream in trainer.streams[:-1]] == [6] * len(classes)
    assert all(value.isfinite().all() for value in trainer.method.state_dict().values())
    still = {key for key, value in trainer.method.named_parameters() if value.equal(before[key])}
    assert still == {key for key in before if "classifier" in key and name != "aad"}


# The methods with two views


def middle(confidences):
    """A threshold that keeps half."""
    return float(np.median(array(confidences)))


def test_fixmatch():
    trainer = small_trainer("fixmatch", track="full")
    method, batch = trainer.method, trainer.draw(trainer.phases[0].updates[0])
    source, weak, strong = (
        probabilities(method.head(method.embed(x))) for x in (batch.source.x, batch.target.x, batch.target.strong)
    )
    threshold = middle(weak.amax(dim=1))
    method.config = method.Config(weight=0.7, threshold=threshold)
    pseudo = sum(-q[p.argmax()].log() for p, q in zip(weak, strong, strict=True) if p.max() > threshold) / 8
    found = method.loss(batch)
    expected = {"classification": plain_loss(source, batch.source.y), "pseudo-label": 0.7 * pseudo}
    assert_same_terms(found, expected, method.parameters())
    assert found["share kept"].value == 0.5


@pytest.mark.parametrize("classes", [ONE, THREE, OVERLAP, DISJOINT])
def test_dael(classes):
    trainer = small_trainer("dael", classes, track="full")
    method, [update] = trainer.method, trainer.phases[0].updates
    batch, sources = trainer.draw(update), range(len(classes))

    def experts(x):
        """For each image and expert, the probability of each class that the expert has."""
        z = method.embed(x)
        p = [probabilities(method.heads.layers[k](z)[:, list(classes[k])]) for k in sources]
        return [[dict(zip(classes[k], p[k][i], strict=True)) for k in sources] for i in range(8)]

    supervised, taught = [], []
    for j, source in enumerate(batch.sources):
        labels, weak = source.y.tolist(), experts(source.x)
        supervised.append(mean(-image[j][y].log() for image, y in zip(weak, labels, strict=True)))
        peers = {c: [k for k in sources if k != j and c in classes[k]] for c in classes[j]}
        strong = experts(source.strong) if len(classes) > 1 else None
        gaps = [
            (mean(strong[i][k][c] for k in peers[c]) - weak[i][j][c].detach()) ** 2
            for i in range(8)
            for c in classes[j]
            if peers[c] and peers[labels[i]]
        ]
        taught.append(sum(gaps, 0 * supervised[j]) / 8)

    guesses = [max((p.item(), c) for expert in image for c, p in expert.items()) for image in experts(batch.target.x)]
    threshold = middle(torch.tensor([confidence for confidence, _ in guesses]))
    method.config = method.Config(weight=0.7, threshold=threshold)
    pseudo = sum(
        -mean(expert[c] for expert in image if c in expert).log()
        for image, (confidence, c) in zip(experts(batch.target.strong), guesses, strict=True)
        if confidence >= threshold
    )
    expected = {"classification": mean(supervised), "pseudo-label": 0.7 * pseudo / 8}
    expected |= {"collaboration": mean(taught)} if len(classes) > 1 else {}
    assert_same_terms(update.loss(batch), expected, method.parameters())


# The adversarial methods


def best_weights(confusion, predicted, shares):
    """Try every set of classes as those with a weight, by Lagrange's equations, and keep the best that is allowed."""
    classes, candidates = len(shares), []
    for support in (list(each) for size in range(classes) for each in combinations(range(classes), size + 1)):
        c, pi = confusion[:, support], shares[support]
        system = np.block([[c.T @ c, pi[:, None]], [pi, 0]])
        weights = np.zeros(classes)
        weights[support] = np.linalg.solve(system, np.append(c.T @ predicted, 1))[:-1]
        if weights.min() >= 0:
            candidates.append(weights)
    return min(candidates, key=lambda weights: np.linalg.norm(confusion @ weights - predicted))


@given(seeds, st.integers(2, 6), st.sampled_from([0, 2, 6]))
def test_the_class_weights_are_the_best_allowed_and_recover_a_true_label_shift(seed, classes, skill):
    random = np.random.default_rng(seed)
    shares, predicted, true = random.dirichlet(np.full(classes, 2), 3)
    confusion = softmax(random.standard_normal((classes, classes)) + skill * np.eye(classes), axis=0) * shares
    expected = best_weights(confusion, predicted, shares)
    assert solve_class_weights(confusion, predicted, shares) == pytest.approx(expected, abs=1e-6)
    true[0] = 0
    true /= true @ shares
    assert solve_class_weights(confusion, confusion @ true, shares) == pytest.approx(true, abs=1e-6)


def test_the_class_weights_stay_allowed_for_a_useless_classifier_and_a_class_with_no_images():
    shares = np.array([0.75, 0.25, 0])
    weights = solve_class_weights(np.outer([0.2, 0.3, 0.5], shares), np.array([0.2, 0.3, 0.5]), shares)
    assert weights @ shares == pytest.approx(1)
    assert weights.min() == weights[2] == 0


@pytest.mark.parametrize("name", ["iwdan", "iwcdan"])
def test_importance_weighting(name):
    trainer = small_trainer(name, [range(5)], weight=0.7)
    method, [phase] = trainer.method, trainer.phases
    shares, w = np.array([5, 5, 5, 5, 4]) / 24, np.array([0.2, 1.8, 0.5, 1.5, 1])
    method.class_weights.copy_(torch.tensor(w))
    confusion, predicted = np.zeros((5, 5)), np.zeros(5)
    for _ in range(3):
        batch = halfway_batch(trainer, phase.updates[0])
        z, labels = torch.cat([method.embed(batch.source.x), method.embed(batch.target.x)]), batch.source.y.tolist()
        p = probabilities(method.head(z))
        judged = z if name == "iwdan" else torch.stack([z[i].outer(p[i].detach().float()).flatten() for i in range(16)])
        d = method.discriminator(reversed_by(judged, 0.7 * RAMP)).double().sigmoid()
        expected = {
            "classification": mean(-w[y] * p[i, y].log() / (5 * shares[y]) for i, y in enumerate(labels)),
            "domain": mean(-w[y] * d[i].log() for i, y in enumerate(labels)) / 2 + mean(-(1 - d[8:]).log()) / 2,
        }
        assert_same_terms(method.loss(batch), expected, method.parameters())
        confusion += sum(np.outer(array(p[i]), np.eye(5)[y]) for i, y in enumerate(labels)) / 24
        predicted += array(p[8:]).sum(axis=0) / 24

    for _ in range(2):  # the second time there is nothing new to learn from
        with trainer.predicting():
            phase.before(trainer.training_data())
        halfway = (w + best_weights(confusion, predicted, shares)) / 2
        assert array(method.class_weights) == pytest.approx(halfway, abs=1e-3)


def test_mdd():
    trainer = small_trainer("mdd", weight=0.7, margin=3)
    method, batch = trainer.method.eval(), halfway_batch(trainer, trainer.phases[0].updates[0])
    source, target = method.embed(batch.source.x), method.embed(batch.target.x)
    main = [probabilities(method.head(z)) for z in (source, target)]
    rival = [probabilities(method.rival(reversed_by(z, 0.7 * RAMP))) for z in (source, target)]
    expected = {
        "classification": plain_loss(main[0], batch.source.y),
        "disparity (source)": 3 * plain_loss(rival[0], main[0].argmax(dim=1)),
        "disparity (target)": agree(rival[1], main[1].argmax(dim=1)),
    }
    assert_same_terms(method.loss(batch), expected, method.parameters())


@pytest.mark.parametrize(
    ("name", "settings", "labelled_at"),
    [
        ("shot", {"rounds": 2}, [6, 6, 9, 9]),
        ("decision", {"rounds": 2}, [6, 9]),
        ("aad", {}, []),
        ("iwdan", {"rounds": 4}, []),
    ],
)
def test_a_run_resumes_exactly_on_either_side_of_a_hook(name, settings, labelled_at, tmp_path):
    def start():
        return small_trainer(name, OVERLAP, steps=12, **settings)

    unbroken = start()
    unbroken.train(lambda: save_checkpoint(unbroken, tmp_path / str(unbroken.history.steps)))
    for step in (5, 6, 8, 9, 10):
        resumed = start()
        restore_checkpoint(resumed, tmp_path / str(step))
        resumed.train()
        torch.testing.assert_close(resumed.method.state_dict(), unbroken.method.state_dict(), rtol=0, atol=0)
        assert [at for at, _ in resumed.history.pseudo_labels] == labelled_at
