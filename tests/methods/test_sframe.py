"""sFRAME against literal formulas, and how it gets its pixels."""

import itertools
import math

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from scipy.integrate import quad
from scipy.stats import norm
from sklearn.svm import LinearSVC

import mudabench
from making import mentions
from mudabench.core.errors import UsageError
from mudabench.execution.job import Execution
from mudabench.methods.sframe import svm as sframe_svm
from mudabench.methods.sframe.method import SparseFrame
from mudabench.methods.sframe.templates import fit_weights, learn_templates, log_normaliser, pursue, score
from mudabench.methods.sframe.wavelets import deformed, grey_images, normalised, respond, wavelets
from mudabench.planning.plan import make_plan
from mudabench.planning.request import Request


def literal_pair(orientation):
    angle, envelope, wave = math.pi * orientation / 16, np.zeros((17, 17)), np.zeros((17, 17))
    for y, x in itertools.product(range(-8, 9), repeat=2):
        u, v = (x * math.cos(angle) + y * math.sin(angle)) / 0.7, (y * math.cos(angle) - x * math.sin(angle)) / 0.7
        envelope[y + 8, x + 8] = math.exp(-(4 * u * u + v * v) / 100) if math.hypot(x, y) <= 8 else 0
        wave[y + 8, x + 8] = u
    cosine, sine = envelope * np.cos(wave), envelope * np.sin(wave)
    cosine -= envelope * cosine.sum() / envelope.sum()
    return np.stack([cosine / np.linalg.norm(cosine), sine / np.linalg.norm(sine)])


PAIRS = np.stack([literal_pair(orientation) for orientation in range(16)])


def literal_responses(padded):
    return np.einsum("yxij,opij->opyx", np.lib.stride_tricks.sliding_window_view(padded, (17, 17)), PAIRS)


def neighbours(orientation, y, x, side):
    angle = math.pi * orientation / 16
    for turn, step in itertools.product((-1, 0, 1), range(-3, 4)):
        row, column = y + round(step * math.sin(angle)), x + round(step * math.cos(angle))
        if 0 <= row < side and 0 <= column < side:
            yield (orientation + turn) % 16, row, column


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def test_the_wavelets_follow_their_formula_with_mean_0_and_norm_1():
    assert np.allclose(wavelets(), PAIRS, atol=1e-6)
    assert np.allclose(wavelets().sum(axis=(2, 3)), 0, atol=1e-5)
    assert np.allclose(np.square(wavelets()).sum(axis=(2, 3)), 1)


def test_a_grey_image_has_variance_10_and_a_blank_one_has_no_evidence():
    colour = noise(3, 9, 9).astype(float)
    grey = 0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2]
    images = grey_images(np.stack([colour.ravel(), np.full(243, 0.3)]))
    assert np.allclose(images[0], (grey - grey.mean()) / grey.std() * math.sqrt(10), atol=1e-5)
    assert not deformed(normalised(respond(images)))[..., 1].any()


def test_the_score_follows_its_formula_from_the_pixels_on():
    images = noise(2, 40, 40)
    images[1, :, 6:] *= 1e-3  # so faint that the floor matters
    random = np.random.default_rng(1)
    places, weights = random.integers(0, (16, 20, 20), (2, 5, 3)), random.uniform(-1, 3, (2, 5, 2))
    scores = score(deformed(normalised(respond(images))), places, weights)
    assert scores.shape == (2, 6, 6, 2)
    for index, image in enumerate(images):
        responses = literal_responses(np.pad(image, 8, mode="edge"))
        power = np.pad(np.square(responses).mean(axis=(0, 1)), 16, mode="symmetric")
        local = np.sqrt([[power[y : y + 33, x : x + 33].mean() for x in range(40)] for y in range(40)])
        relative = abs(responses) / np.maximum(local, local.max() / 100) * math.sqrt(10)
        for template, row, column in np.ndindex(2, 6, 6):
            expected = 0
            for pair, phase in np.ndindex(5, 2):
                (orientation, y, x), weight = places[template, pair], weights[template, pair, phase]
                near = neighbours(orientation, y + 4 * row, x + 4 * column, 40)
                expected += weight * max(relative[o, phase, i, j] for o, i, j in near)
                expected -= weight**2 / 2 + math.log(1 + math.erf(weight / math.sqrt(2)))
            assert scores[template, row, column, index] == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("mean", [0.1, math.sqrt(2 / math.pi), 2, 9])
def test_a_weight_gives_the_model_the_observed_mean(mean):
    weights = fit_weights(np.full((1, 1, 2), mean))
    weight = weights[0, 0, 0]
    total, moment = (quad(lambda r, k=k: 2 * r**k * math.exp(weight * r) * norm.pdf(r), 0, 30)[0] for k in (0, 1))
    assert moment / total == pytest.approx(mean)
    assert log_normaliser(weights)[0] == pytest.approx(2 * math.log(total), abs=1e-7)


def test_the_pursuit_equals_one_that_subtracts_from_the_pixels_and_filters_again():
    side, canvases = 19, noise(3, 35, 35).astype(float)
    crops = np.stack([literal_responses(canvas) for canvas in canvases], axis=-1).astype(np.float32)
    near = {place: tuple(zip(*neighbours(*place, side), strict=True)) for place in np.ndindex(16, side, side)}
    for chosen in map(tuple, pursue(crops, 6)):
        responses = np.stack([literal_responses(canvas) for canvas in canvases], axis=-1)
        energy = np.square(responses).sum(axis=1)
        totals = {place: energy[cells].max(axis=0).sum() for place, cells in near.items()}
        assert totals[chosen] == pytest.approx(max(totals.values()), rel=1e-5)  # neighbours may tie
        for index, canvas in enumerate(canvases):
            o, y, x = max(neighbours(*chosen, side), key=lambda place: energy[place][index])
            canvas[y : y + 17, x : x + 17] -= np.tensordot(responses[o, :, y, x, index], PAIRS[o], axes=1)


def planted(shapes, side=64):
    images = 0.02 * noise(len(shapes), side, side)
    for image, bars in zip(images, shapes, strict=True):
        for orientation, y, x in bars:
            image[y - 8 : y + 9, x - 8 : x + 9] += 10 * PAIRS[orientation, 0]
    return images


def test_a_template_recovers_planted_bars_and_its_peak_follows_a_shifted_image():
    bars = np.array([(0, 24, 24), (8, 40, 38)])
    torch.manual_seed(0)
    places, weights = learn_templates(planted([bars] * 4), templates=1, pairs=2, rounds=1)
    for orientation, y, x in bars:
        assert sum((orientation, y - 16, x - 16) in neighbours(*place, 32) for place in places[0]) == 1
    shifted = planted([bars, bars + np.array([0, 12, -8])])
    scores = score(deformed(normalised(respond(shifted))), places, weights)[0]
    first, second = (np.unravel_index(scores[..., index].argmax(), scores.shape[:2]) for index in (0, 1))
    assert (4 * np.subtract(second, first)).tolist() == [12, -8]


def test_later_rounds_align_the_images_and_so_raise_their_likelihood():
    bars = np.array([(0, 26, 26), (8, 38, 36), (4, 24, 40)])
    images = planted([bars + np.array([0, *move]) for move in [(0, 0), (0, 0), (0, 0), (8, -8), (-8, 8), (8, 8)]])
    evidence = deformed(normalised(respond(images)))
    once, thrice = (
        score(evidence, *learn_templates(images, templates=1, pairs=3, rounds=rounds)).max(axis=(0, 1, 2)).mean()
        for rounds in (1, 3)
    )
    assert thrice > 1.05 * once


@pytest.mark.parametrize("full_steps", [0, 30])
@pytest.mark.parametrize("shape", [(60, 5), (30, 50)])
def test_the_svm_is_liblinears(shape, full_steps, monkeypatch):
    monkeypatch.setattr(sframe_svm, "_FULL_STEPS", full_steps)
    labels = np.arange(shape[0]) % 3
    x = noise(*shape) + 2 * np.eye(3, shape[1])[labels]
    expected = LinearSVC(C=5, fit_intercept=False, dual=False, tol=1e-12).fit(x, labels).coef_.T
    assert np.allclose(sframe_svm.one_against_rest(x, labels, 5), expected, atol=1e-4)


SMALL = {"resize": 24, "crop": 24, "wavelets": 3, "rounds": 2}
REQUEST = {"protocol": "multi-source", "track": "frozen", "seed": 0}


def striped_sites(root):
    """The class is the direction of the stripes, and the site is their contrast."""
    random, (y, x) = np.random.default_rng(0), np.mgrid[:24, :24]
    for site, contrast in {"a": 40, "b": 70, "c": 100}.items():
        for name, across in {"upright": x, "level": y, "slanted": (x + y) / math.sqrt(2)}.items():
            (folder := root / site / name).mkdir(parents=True)
            for number in range(4):
                grey = 128 + contrast * np.cos(across / 0.7 + random.uniform(0, 6)) + random.uniform(-20, 20, x.shape)
                Image.fromarray(grey.astype(np.uint8)).save(folder / f"{number}.png")
    return root


def test_a_run_tells_stripes_apart_and_its_saved_model_predicts_the_same(tmp_path, results):
    sites = striped_sites(tmp_path / "sites")
    runs = mudabench.run(method="sframe", dataset=sites, target="c", settings=SMALL, save_model=True, **REQUEST)
    run = results / "runs" / runs.run_id[0]
    stored, fresh = mudabench.predict(run), mudabench.predict(run, sites / "c")
    assert sorted(stored.predicted) == list(fresh.predicted) == sorted(["upright", "level", "slanted"] * 4)
    assert sorted(fresh.confidence) == pytest.approx(sorted(stored.confidence), abs=1e-4)


def test_the_features_are_each_templates_best_score_in_each_cell():
    method = SparseFrame(SparseFrame.Config(), context=None)
    rows = noise(2, 3 * 56 * 56).astype(float)
    method.places, method.weights = learn_templates(grey_images(rows), templates=2, pairs=9, rounds=1)
    method.weights *= 1.7  # so that some cells score below 0
    scores = score(deformed(normalised(respond(grey_images(rows)))), method.places, method.weights)
    assert scores.shape == (2, 8, 8, 2)
    assert scores[:, :2, :2].max(axis=(1, 2)).min() < 0 < scores.max()
    expected = [
        scores[template, y : y + size, x : x + size].max(axis=(0, 1)).clip(min=0)
        for size in (8, 4, 2)
        for template, y, x in itertools.product(range(2), range(0, 8, size), range(0, 8, size))
    ]
    assert np.allclose(method.embed(rows), np.transpose(expected))


def plan(dataset, **options):
    return make_plan([Request(dataset=dataset, **REQUEST, **options)], Execution(), torch.device("cpu"))


def test_it_gets_pixels_whatever_backbone_the_other_methods_have(tree):
    save_file(timm.create_model("test_resnet").state_dict(), "weights.safetensors")
    planned = plan(tree, method="sgf,sframe", backbone="test_resnet=weights.safetensors")
    inputs = {job.spec.method.name: (job.spec.backbone, job.spec.recipe.crop) for job in planned.jobs}
    assert inputs == {"sgf": ("test_resnet", 160), "sframe": ("pixels", 100)}
    assert any("sframe works on pixels" in warning for warning in planned.warnings)


def test_on_feature_files_it_is_left_out_with_a_warning_or_refused_when_alone(features):
    planned = plan(features, method="sgf,sframe")
    assert {job.spec.method.name for job in planned.jobs} == {"sgf"}
    assert any(mentions(warning, "sframe", "needs images") for warning in planned.warnings)
    with pytest.raises(UsageError, match=r"sframe.*needs images"):
        plan(features, method="sframe")


def test_a_dry_run_estimates_its_time(tree):
    assert (mudabench.run(method="sframe", dataset=tree, settings=SMALL, dry_run=True, **REQUEST).seconds > 0).all()
