"""Each part of graph-ridge against an independent computation, and the whole on skewed targets."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import cosine_similarity

import mudabench
from mudabench.methods import graph_ridge
from mudabench.methods.graph_ridge import GraphRidge, domain_offsets

CLASSES, WIDTH = 4, 30
PATTERNS = np.random.default_rng(0).standard_normal((CLASSES, WIDTH))


def domain(counts, seed, noise=1.5):
    random, y = np.random.default_rng(seed), np.repeat(np.arange(CLASSES), counts)
    x = PATTERNS[y] + 0.7 * random.standard_normal(WIDTH) + noise * random.standard_normal((len(y), WIDTH))
    return mudabench.SourceFeatures(x=x, y=y)


SOURCES = [domain((40, 30, 20, 10), 1), domain((10, 15, 15, 20), 2)]
TARGET = domain((150, 40, 10, 0), 3)


def fitted(sources=SOURCES, target=TARGET.x, **settings):
    method = GraphRidge(GraphRidge.Config(**settings), SimpleNamespace(num_classes=CLASSES))
    method.fit(sources, target)
    return method


def test_without_its_other_parts_it_is_a_weighted_ridge():
    def unit(x):
        return x / np.linalg.norm(x, axis=1, keepdims=True)

    x, y = unit(np.concatenate([s.x for s in SOURCES])), np.concatenate([s.y for s in SOURCES])
    weights = np.concatenate([np.full(len(s.y), 1 / len(s.y)) for s in SOURCES])
    weights /= np.array([CLASSES * weights[y == label].sum() for label in y])
    penalty = 0.3 * np.diag(np.cov(x.T, aweights=weights, ddof=0)).mean()
    scores = Ridge(penalty).fit(x, np.eye(CLASSES)[y], weights).predict(unit(TARGET.x))
    expected = np.exp(scores / (0.2 * np.sqrt(CLASSES) * scores.std()))
    found = fitted(power=1, offsets=False, smoothing=0, rounds=0).predict(TARGET.x)
    np.testing.assert_allclose(found, expected / expected.sum(axis=1, keepdims=True), atol=1e-4)


def test_smoothing_solves_label_spreading_on_the_mutual_neighbours():
    method, own = fitted(rounds=0), fitted(rounds=0, smoothing=0).predict(TARGET.x)
    cosines = cosine_similarity(method.nodes.astype(float)) - 9 * np.eye(len(own))
    near = cosines >= np.sort(cosines)[:, [-10]] - 1e-4
    edges = (near & near.T) * cosines.clip(min=0) ** 2 + np.eye(len(own))
    expected = np.linalg.solve(np.eye(len(own)) - 0.8 * edges / edges.sum(axis=1, keepdims=True), 0.2 * own)
    assert np.mean(np.abs(method.predict(TARGET.x) - expected).max(axis=1) < 5e-3) > 0.98  # but for near ties
    assert np.abs(own - expected).max() > 0.3


def test_a_class_mix_is_not_taken_for_an_offset():
    shifts = np.array([[1.0], [-1.0]]) * np.ones(WIDTH)
    y, domains = np.array([0, 0, 0, 1, 0, 1, 1, 1]), np.repeat([0, 1], 4)
    np.testing.assert_allclose(domain_offsets(PATTERNS[y] + shifts[domains], y, domains, CLASSES), shifts)
    assert not domain_offsets(PATTERNS[domains], domains, domains, CLASSES).any()  # no class in common


@pytest.mark.parametrize("nodes", [10_000, 60])
def test_a_skewed_target_keeps_its_mix_and_new_samples_come_one_at_a_time(monkeypatch, nodes):
    monkeypatch.setattr(graph_ridge, "MOST_NODES", nodes)
    method, plain = fitted(target=TARGET.x[::2]), fitted(rounds=0, smoothing=0)
    x, y = TARGET.x[1::2], TARGET.y[1::2]
    answers = method.predict(x)
    np.testing.assert_allclose(np.concatenate([method.predict(row[None]) for row in x]), answers, atol=1e-4)
    assert np.mean(answers.argmax(axis=1) == y) >= np.mean(plain.predict(x).argmax(axis=1) == y)
    assert np.mean(answers.argmax(axis=1) == 0) > 0.6
    assert len(fitted().nodes) == min(nodes, len(TARGET.x))


@pytest.mark.parametrize(
    "target", [TARGET.x[:2], np.zeros((5, WIDTH)), TARGET.x[[0, 1] * 20]], ids=["two", "0", "twins"]
)
def test_a_degenerate_target_still_gets_probabilities(target):
    answers = fitted(target=target).predict(np.concatenate([target, TARGET.x]))
    assert answers.min() >= 0
    np.testing.assert_allclose(answers.sum(axis=1), 1)


@pytest.mark.slow
def test_it_reaches_78_on_pacs(real_data):
    options = {"dataset": "pacs", "data_dir": real_data, "track": "frozen", "backbone": "resnet18.tv_in1k"}
    if not any(folder.name.lower() == "pacs" for folder in real_data.iterdir()):
        pytest.skip("MUDABENCH_DATA lacks PACS")
    runs = mudabench.run(protocol="multi-source", method="graph-ridge", seed=0, **options)
    assert runs[runs.selection == "last"].accuracy.mean() >= 78
