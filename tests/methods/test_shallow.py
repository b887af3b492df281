import tracemalloc

import numpy as np
import pytest
from scipy.integrate import quad_vec
from scipy.linalg import eig, orth, subspace_angles

import mudabench
from mudabench.interface.registry import find_method
from mudabench.methods.gfk import flow_kernel_root
from mudabench.nn.grassmann import Geodesic, karcher_mean


def subspaces(count):
    return [orth(rows) for rows in np.random.default_rng(0).standard_normal((count, 10, 3))]


def fitted(name, rows, width=16, **settings):
    random, method = np.random.default_rng(0), find_method(name).method
    source, target = random.standard_normal((rows, width)), random.standard_normal((rows + 7, width)) + 1
    context = mudabench.Context(
        num_classes=3,
        source_classes=((0, 1, 2),),
        target_size=0,
        input_shape=(),
        steps=0,
        batch_size=0,
        new_backbone=None,
    )
    model = method(method.Config(**settings), context)
    model.fit([mudabench.SourceFeatures(x=source, y=np.arange(rows) % 3)], target)
    return model, source, target


@pytest.mark.parametrize("shared", [0, 1, 3])
def test_gfks_closed_form_is_the_integral_along_the_geodesic(shared):
    first, second = subspaces(2)
    second = orth(np.hstack([first[:, :shared], second[:, shared:]]))
    path = Geodesic.between(first, second)
    assert subspace_angles(path.at(0), first) == pytest.approx(0, abs=1e-6)
    assert subspace_angles(path.at(1), second) == pytest.approx(0, abs=1e-6)
    assert subspace_angles(path.at(0.25), first) == pytest.approx(subspace_angles(first, second) / 4, abs=1e-6)
    root = flow_kernel_root(path)
    assert root @ root.T == pytest.approx(quad_vec(lambda t: path.at(t) @ path.at(t).T, 0, 1)[0], abs=1e-7)


def test_the_karcher_mean_of_two_subspaces_is_their_midpoint():
    pair = subspaces(2)
    assert subspace_angles(karcher_mean(pair), Geodesic.between(*pair).at(0.5)) == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("width", [16, 100])
def test_tca_spans_the_solution_with_the_full_matrices(width):
    model, source, target = fitted("tca", 30, width, components=4)
    x = np.concatenate([source, target])
    z, n = (x / np.linalg.norm(x, axis=1, keepdims=True)).T, len(x)
    e = np.concatenate([np.full(30, 1 / 30), np.full(37, -1 / 37)])
    gap = np.outer(e, e) / np.linalg.norm(np.outer(e, e))
    values, vectors = eig(z @ (np.eye(n) - 1 / n) @ z.T, penalty := z @ gap @ z.T + np.eye(width))
    assert model.directions.T @ penalty @ model.directions == pytest.approx(np.eye(4), abs=1e-9)
    assert subspace_angles(model.directions, vectors[:, np.argsort(-values.real)[:4]].real) == pytest.approx(
        0, abs=1e-6
    )


@pytest.mark.parametrize("name", ["nearest-neighbor", "tca", "gfk", "sgf"])
def test_memory_grows_linearly_with_the_samples(name):
    def peak(rows):
        tracemalloc.start()
        model, _, target = fitted(name, rows)
        model.predict(target)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(50)  # the imports
    assert peak(8000) < 5 * peak(2000)  # an n×n matrix would make it 16


@pytest.mark.parametrize("name", ["nearest-neighbor", "tca", "gfk", "sgf", "graph-ridge"])
def test_wide_features_need_no_matrix_of_all_their_pairs(name):
    fitted(name, 20)[0].predict(np.ones((1, 16)))  # the imports
    tracemalloc.start()
    model, _, target = fitted(name, 20, width=2000)
    model.predict(target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2000**2 / 2


@pytest.mark.slow
def test_the_published_means_on_office_caltech(real_data):
    runs = mudabench.run(
        dataset=real_data / "office-caltech-surf",
        protocol="single-best",
        method="nearest-neighbor,tca,gfk",
        settings={"normalize": "histogram"},
        seeds=1,
    )
    means = runs[runs.selection == "last"].groupby("method").accuracy.mean().to_dict()
    assert means == pytest.approx({"nearest-neighbor": 31.4, "tca": 46.2, "gfk": 43.1}, abs=2)
