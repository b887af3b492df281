"""`load_model`, and what it predicts from."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import mudabench
from making import CLASSES, cli, image_tree, picture


@pytest.fixture(scope="module", params=["graph-ridge", "source-only"])
def run(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("model")
    options = {"track": "frozen", "backbone": "pixels"} if request.param == "graph-ridge" else {"backbone": "cnn-mini"}
    options |= {"dataset": image_tree(root / "sites"), "target": "dslr", "seed": 0, "steps": 3, "save_model": True}
    runs = mudabench.run(protocol="multi-source", method=request.param, results_dir=root, quiet=True, **options)
    return root / "runs" / runs.run_id[0]


def test_paths_pil_images_and_arrays_give_the_stored_predictions(run):
    stored = mudabench.predict(run)[::-1].reset_index(drop=True)
    paths = [run.parents[1] / "sites" / path for path in stored.path]
    images = [Image.open(path).convert("RGB") for path in paths]
    pixels, model = np.array(images), mudabench.load_model(run / "model.safetensors")
    forms = [paths, map(str, paths), images, pixels, list(pixels), pixels / 255, pixels.transpose(0, 3, 1, 2)]
    tables = [model.predict(form) for form in (*forms, np.array([image.convert("RGBA") for image in images]))]
    tables += [pd.concat(map(model.predict, form), ignore_index=True) for form in (paths, images, pixels)]
    for table in tables:
        pd.testing.assert_frame_equal(table.drop(columns="path"), stored.drop(columns="path"), atol=1e-5)
    assert (list(tables[0].path), list(tables[2].path)) == (list(map(str, paths)), list("012345678"))

    every = model.predict(images, probabilities=True)[[f"p({name})" for name in model.classes]].to_numpy()
    assert [CLASSES[i] for i in every.argmax(axis=1)] == list(stored.predicted)
    np.testing.assert_allclose([every.max(axis=1), every.sum(axis=1)], [stored.confidence, np.ones(9)], atol=1e-5)
    assert list(model.predict([])) == list(stored)


def test_nothing_is_written(run, monkeypatch, tmp_path):
    image = picture(tmp_path / "new" / "unseen.png")
    monkeypatch.setenv("MUDABENCH_CACHE", os.fspath(tmp_path / "cache"))
    before = set(tmp_path.rglob("*")), set(run.rglob("*"))
    for given in (image, image.parent, np.asarray(Image.open(image))):
        assert len(mudabench.load_model(run).predict(given)) == 1
    assert (set(tmp_path.rglob("*")), set(run.rglob("*"))) == before


def test_unreadable_images_are_named_and_the_rest_predicted(run):
    good = [picture(Path("new") / f"{label}.png", label) for label in range(3)]
    expected = cli("predict", run, "new").stdout
    Path("new/0 empty.jpg").touch()
    Path("new/1 cut.png").write_bytes(good[0].read_bytes()[:100])
    result = cli("predict", run, "new", "-o", "out.csv")
    assert (result.exit_code, Path("out.csv").read_text()) == (1, expected)
    assert "0 empty.jpg: it is empty" in result.stderr
    assert "1 cut.png: it is cut short" in result.stderr
    assert cli("predict", run, "new/1 cut.png", "-o", "out.csv").exit_code == 1
    assert Path("out.csv").read_text() == expected

    with pytest.raises(mudabench.MudabenchError, match="cannot be read"):
        mudabench.predict(run, "new")
    table = mudabench.predict(run, ["gone.png", good[1]], skip_bad_images=True)
    assert list(table.path) == [str(good[1])]


@pytest.mark.parametrize(
    ("given", "message"),
    [(7, "not int"), (np.ones((3, 12, 12), np.uint8), "three grey"), (np.full((12, 12, 3), np.nan), "NaN")],
)
def test_what_is_no_image_is_refused(run, given, message):
    with pytest.raises(mudabench.MudabenchError, match=message):
        mudabench.load_model(run).predict(given)


def test_the_advice_for_pixels_off_the_scale_can_be_followed_in_memory(run):
    model, standardised = mudabench.load_model(run), np.random.default_rng(0).uniform(-1, 1, (12, 12, 3))
    with pytest.raises(mudabench.MudabenchError, match=r"scale of 0 to 1 .* Bring them to that scale") as refusal:
        model.predict(standardised)
    assert "features" not in str(refusal.value)
    assert len(model.predict((standardised + 1) / 2)) == 1


def test_a_model_of_features_takes_rows(features, results):
    options = {"target": "c", "seed": 0, "settings": {"normalize": "zscore"}, "save_model": True, "quiet": True}
    runs = mudabench.run(protocol="multi-source", method="graph-ridge", dataset=features, **options)
    run, x = results / "runs" / runs.run_id[0], np.load(features / "c.npz")["x"]
    model, stored = mudabench.load_model(run), mudabench.predict(run)
    for table in (model.predict(x), pd.concat(map(model.predict, x.tolist()))):
        np.testing.assert_allclose(table.confidence, stored.confidence, atol=1e-5)
    with pytest.raises(mudabench.UsageError, match=r"12 features.*rows of 5"):
        model.predict(x[:, :5])
