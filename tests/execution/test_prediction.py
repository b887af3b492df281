"""Unlabelled targets, and saved models on new images."""

import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import timm
from safetensors.torch import save_file

import mudabench
from making import CLASSES, cli, picture

TRACKS = {
    "a CNN": {"backbone": "cnn-mini"},
    "pixels": {"backbone": "pixels", "track": "frozen"},
    "fine-tuning": {"backbone": "test_resnet=weights.safetensors", "settings": {"resize": 36, "crop": 32}},
    "frozen": {"backbone": "test_resnet=weights.safetensors", "track": "frozen"},
}


def flattened(data, copy, domain):
    """The data with one domain's images directly in its folder, and each image's new name by its old."""
    shutil.copytree(data, copy, ignore=lambda folder, _: [domain] if Path(folder) == data else [])
    (copy / domain).mkdir()
    images = sorted(path for path in (data / domain).rglob("*") if path.suffix in (".png", ".jpg"))
    names = {path.relative_to(data).as_posix(): f"{len(images) - i}{path.suffix}" for i, path in enumerate(images)}
    for old, new in names.items():
        shutil.copy(data / old, copy / domain / new)
    return names


def assert_labels_make_no_difference(data, tmp_path, results, **options):
    def run(dataset, **more):
        runs = mudabench.run(protocol="multi-source", dataset=dataset, seed=0, quiet=True, **options, **more)
        return results / "runs" / runs.run_id[0], runs

    def by_name(table, rename=lambda path: Path(path).name):
        return table.set_index(table.path.map(rename)).drop(columns="path").sort_index()

    names = flattened(data, tmp_path / "flat", "dslr")
    labelled, scored = run(data, target="dslr")
    flat, unscored = run(tmp_path / "flat", save_model=True)
    assert scored.accuracy.notna().all()
    assert unscored.accuracy.isna().all()

    expected = by_name(mudabench.predict(labelled), names.get)
    assert len(expected) == len(names)
    pd.testing.assert_frame_equal(by_name(mudabench.predict(flat)), expected, check_exact=True)
    Path("weights.safetensors").unlink(missing_ok=True)  # the model's file is all that it needs
    model = shutil.copy(flat / "model.safetensors", tmp_path)
    pd.testing.assert_frame_equal(by_name(mudabench.predict(model, tmp_path / "flat" / "dslr")), expected, atol=1e-5)


@pytest.mark.parametrize("options", TRACKS.values(), ids=TRACKS)
def test_a_flat_folder_and_a_saved_model_give_the_labelled_runs_predictions(tree, tmp_path, results, options):
    save_file(timm.create_model("test_resnet").state_dict(), "weights.safetensors")
    assert_labels_make_no_difference(tree, tmp_path, results, method="dctn", steps=12, **options)


@pytest.mark.parametrize("method", ["tca", "gfk", "sgf", "dan", "mfsan"])
def test_a_model_of_feature_files_keeps_the_targets_normalisation(features, results, method):
    protocol = "multi-source" if method in ("dan", "mfsan") else "source-combine"
    options = {"target": "c", "seed": 0, "steps": 5, "settings": {"normalize": "histogram"}, "save_model": True}
    run = results / "runs" / mudabench.run(protocol=protocol, method=method, dataset=features, **options).run_id[0]
    stored, fresh = mudabench.predict(run), mudabench.predict(run, features / "c.npz")
    assert list(fresh.predicted) == list(stored.predicted)


def test_the_command_writes_csv_and_asks_for_what_is_missing(tree, results):
    command = ("run", "--dataset", tree, "--protocol", "source-combine", "--method", "dan", "--backbone", "cnn-mini")
    command += ("--target", "dslr", "--seed", 0, "--steps", 30)
    cli(*command)
    [run] = results.glob("runs/*")
    image = tree / "dslr" / CLASSES[1] / "frame 0.png"
    assert "--save-model" in cli("predict", run, image).stderr
    assert "not a finished run" in cli("predict", results).stderr

    cli(*command, "--save-model")
    assert cli("predict", run, image, "-o", "one.csv").exit_code == 0
    table = pd.read_csv("one.csv")
    assert list(table) == ["path", "predicted", "confidence"]
    assert list(table.predicted) == [CLASSES[1]]

    (run / "model.safetensors").write_bytes((run / "model.safetensors").read_bytes()[:-100])
    assert "is damaged" in cli("predict", run, image).stderr


def test_stored_predictions_follow_renamed_images_and_folders(tree, tmp_path, results):
    def run(data):
        options = {"backbone": "cnn-mini", "target": "dslr", "seed": 0, "steps": 30}
        runs = mudabench.run(protocol="source-combine", method="dan", dataset=data, **options)
        return runs, mudabench.predict(results / "runs" / runs.run_id[0]).set_index("path")

    first, before = run(tree)
    folder = tree.rename(tmp_path / "plants") / "dslr" / CLASSES[0]
    (folder / "frame 0.png").rename(folder / "z.png")
    second, after = run(tmp_path / "plants")
    assert (second.run_id[0], second.dataset[0]) == (first.run_id[0], "plants")
    assert after.equals(before.rename({"dslr/bike/frame 0.png": "dslr/bike/z.png"}).sort_index())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_name_that_is_not_utf8_keeps_its_bytes_but_such_a_class_is_refused(tree, results):
    picture(tree / "dslr" / "mug" / "caf\udce9.png", seed=1)
    command = ("run", "--dataset", tree, "--protocol", "source-combine", "--method", "dan", "--backbone", "cnn-mini")
    assert cli(*command, "--target", "dslr", "--seed", 0, "--steps", 1).exit_code == 0
    assert b"dslr/mug/caf\xe9.png," in cli("predict", *results.glob("runs/*")).stdout_bytes
    picture(tree / "dslr" / "th\udce9" / "one.png", seed=2)
    assert "is not UTF-8" in cli(*command).stderr
