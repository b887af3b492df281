"""What was read reaches training, stored commands and saved models as it was meant."""

import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch

import mudabench
from data_making import (
    array_sites,
    clusters,
    configure,
    fingerprint,
    load_unlabelled,
    picture_files,
    save_npz,
    stretched,
    svmlight_lines,
    word_counts,
    write_sites,
)
from making import cli, image_tree, mentions, stored_predictions
from mudabench.execution.saved_model import restore_model

QUICK = {"protocol": "source-combine", "method": "source-only", "target": "west", "seed": 0, "steps": 3, "quiet": True}
PIXELS = {"track": "frozen", "backbone": "pixels"}


def trained(root, results, **options):
    return results / "runs" / mudabench.run(dataset=root, results_dir=results, **QUICK | options).run_id[0]


def assert_predicts_as_stored(run, inputs):
    stored, fresh = mudabench.predict(run), mudabench.predict(run, inputs)
    assert list(fresh.predicted) == list(stored.predicted)
    np.testing.assert_allclose(fresh.confidence, stored.confidence, atol=1e-3)


def test_a_name_that_ends_in_a_space_gives_a_command_that_runs(tmp_path, results):
    root = image_tree(tmp_path / "sites ", [" east", "north", "west "])
    options = (
        "--protocol",
        "source-combine",
        "--method",
        "nearest-neighbor",
        "--track",
        "frozen",
        "--backbone",
        "pixels",
    )
    first = cli("run", "--dataset", root, *options, "--seed", 0)
    assert mentions(first.stderr, "sites", "class folders", "27 samples", "12×12")
    runs = sorted(results.glob("runs/*/run.json"))
    for command in [json.loads(run.read_text())["description"]["command"] for run in runs]:
        assert cli(*shlex.split(command)[1:]).exit_code == 0
    assert (len(runs), sorted(results.glob("runs/*/run.json"))) == (3, runs)


def test_a_model_reads_new_images_on_the_scale_that_it_was_trained_on(tmp_path, results):
    root = configure(picture_files(tmp_path / "deep", stretched(0, 4095, np.uint16)), "pixel_range = [0, 4095]")
    run = trained(root, results, save_model=True, **PIXELS)
    assert_predicts_as_stored(run, shutil.copytree(root / "west", tmp_path / "elsewhere"))


def test_a_model_of_signals_flattens_new_ones(tmp_path, results):
    root = configure(array_sites(tmp_path / "eeg", shape=(14, 5)), 'arrays = "features"')
    run = trained(root, results, save_model=True)
    assert_predicts_as_stored(run, tmp_path / shutil.copy(root / "west.npz", tmp_path))


def test_a_model_of_tables_finds_its_columns_by_name(tmp_path, results):
    def frame(x, y):
        return pd.DataFrame(x, columns=list("abcdef")).assign(label=y)

    root = write_sites(tmp_path / "data", lambda path, x, y: frame(x, y).to_csv(f"{path}.csv", index=False))
    run, new = trained(root, results, save_model=True), tmp_path / "new.csv"
    frame(*clusters("west"))[list("fedcba")].assign(note="new").to_csv(new, index=False)
    assert_predicts_as_stored(run, new)
    frame(*clusters("west")).drop(columns="c").to_csv(new, index=False)
    with pytest.raises(mudabench.MudabenchError, match=r"lacks columns.*: c"):
        mudabench.predict(run, new)


@pytest.mark.parametrize(
    ("normalize", "by_hand"),
    [("none", lambda x: x), ("log", np.log1p), ("zscore", lambda x: (x - x.mean(0)) / x.std(0).clip(1e-9))],
)
def test_scaling_is_as_documented_whether_features_are_sparse_or_dense(tmp_path, normalize, by_hand):
    dense = write_sites(tmp_path / "dense", save_npz, word_counts)
    sparse = write_sites(
        tmp_path / "sparse", lambda p, x, y: p.write_text("\n".join(svmlight_lines(x, y))), word_counts
    )
    options = {"settings": {"normalize": normalize}, "save_model": True}
    run = trained(sparse, tmp_path / "a", **options)
    trained(dense, tmp_path / "b", **options)
    assert stored_predictions(tmp_path / "a") == stored_predictions(tmp_path / "b")
    assert_predicts_as_stored(run, sparse / "west")

    x, y = word_counts("west")
    save_npz(tmp_path / "raw", x, y)
    model = restore_model(run / "model.safetensors", torch.device("cpu"))
    samples = load_unlabelled(tmp_path / "raw.npz", model_width=9)
    scaled = model.inputs.prediction_array(samples)
    np.testing.assert_allclose(scaled[np.argsort(samples.names)], by_hand(x), atol=1e-5)


def test_what_needs_a_dense_copy_of_enormous_sparse_features_is_refused_before_training(tmp_path, results):
    def save(path, x, y):
        matrix = ord(path.name[0]) * scipy.sparse.eye_array(1100, 2_000_000, format="csr")
        scipy.sparse.save_npz(path, matrix, compressed=False)
        np.save(f"{path}_y", np.arange(1100) % 2)

    with pytest.raises(mudabench.MudabenchError, match=r"tca.*1,100 samples.*2,000,000 features"):
        trained(write_sites(tmp_path / "data", save), results, method="tca")


def test_what_format_1_read_keeps_its_fingerprint(tmp_path):
    """As commit 46b57f1 computed. The images are PPM and PGM, whose bytes do not depend on Pillow's version."""
    made = {
        "features": array_sites(tmp_path / "a"),
        "float images": array_sites(tmp_path / "b", lambda s, x, y: (np.abs(x) / np.abs(x).max(), y), shape=(8, 8, 3)),
        "uneven classes": array_sites(tmp_path / "c", lambda s, x, y: (x, y.clip(int(s == "west")))),
        "folders": picture_files(tmp_path / "d", np.uint8, "ppm"),
        "16 bits": picture_files(tmp_path / "e", stretched(0, 65535, np.uint16), "pgm"),
    }
    assert {name: fingerprint(root)[:16] for name, root in made.items()} == {
        "features": "0637d50f353c63a2",
        "float images": "368f7220133178be",
        "uneven classes": "4c5ee50fef4b14da",
        "folders": "76f41669bba2f788",
        "16 bits": "f372b1706a7b0eeb",
    }
