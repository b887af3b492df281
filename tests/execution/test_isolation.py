"""What may and may not decide a run's predictions."""

import shutil

import numpy as np
import pytest

import mudabench
from making import CLASSES, feature_files, picture, stored_predictions

SIX = "source-only,dan,d-coral,revgrad,mfsan,dctn"


def predictions(data, results, method=SIX, **options):
    options = {"protocol": "multi-source", "target": "c", "seed": 0, "steps": 24, "quiet": True} | options
    runs = mudabench.run(method=method, dataset=data, results_dir=results, **options).drop_duplicates("run_id")
    assert set(runs.status) == {"done"}
    return {run.method: mudabench.predict(results / "runs" / run.run_id) for run in runs.itertuples()}


def with_target(features, copy, change):
    shutil.copytree(features, copy)
    np.savez(copy / "c.npz", **change(dict(np.load(features / "c.npz"))))
    return copy


def equal(first, second):
    return {method for method in first if first[method].equals(second[method])}


@pytest.mark.parametrize(
    "change",
    [
        lambda arrays: arrays | {"y": np.random.default_rng(0).permutation(arrays["y"])},
        lambda arrays: {"x": arrays["x"]},
    ],
    ids=["permuted", "removed"],
)
def test_the_targets_labels_change_no_prediction(features, tmp_path, results, change):
    changed = with_target(features, tmp_path / "changed", change)
    assert equal(predictions(features, results), predictions(changed, results)) == set(SIX.split(","))


def test_moving_target_images_between_class_folders_changes_no_prediction(tree, results):
    options = {"method": "dctn", "target": "webcam", "backbone": "cnn-mini"}
    before = predictions(tree, results, **options)["dctn"]
    first, second = (tree / "webcam" / name for name in CLASSES[:2])
    first.rename(tree / "swap"), second.rename(first), (tree / "swap").rename(second)
    after = predictions(tree, results, **options)["dctn"]
    assert len(stored_predictions(results)) == 2
    assert sorted(zip(before.confidence, before.predicted, strict=True)) == sorted(
        zip(after.confidence, after.predicted, strict=True)
    )


def test_a_seed_gives_one_result_in_any_company_and_another_seed_another(features, tmp_path, results):
    first = predictions(features, results)
    backwards = ",".join(reversed(SIX.split(",")))
    assert equal(first, predictions(features, tmp_path / "again", backwards)) == set(first)
    assert equal(first, predictions(features, results, seed=1)) == set()


def test_other_target_images_change_every_model_but_source_only(features, tmp_path, results):
    other = with_target(
        features, tmp_path / "other", lambda arrays: arrays | {"x": arrays["x"][::2] + 3, "y": arrays["y"][::2]}
    )

    def on_the_first_target(data):
        options = {"protocol": "multi-source", "target": "c", "seed": 0, "steps": 24, "quiet": True}
        runs = mudabench.run(method=f"{SIX},bn-only", dataset=data, save_model=True, **options)
        return {
            run.method: mudabench.predict(results / "runs" / run.run_id, features / "c.npz")
            for run in runs.itertuples()
        }

    assert equal(on_the_first_target(features), on_the_first_target(other)) == {"source-only"}


@pytest.mark.parametrize("sizes", [(5, 33), (33, 64, 5), (5, 33, 40, 9, 65, 33)])
def test_small_and_unequal_domains_train_with_any_number_of_sources(tmp_path, results, sizes):
    data = feature_files(tmp_path / "uneven", sizes)
    for table in predictions(data, results, target="abcdef"[len(sizes) - 1]).values():
        assert len(table) == sizes[-1]
        assert table.confidence.between(0, 1).all()


def test_a_head_never_predicts_a_class_that_its_source_lacks(tree, results):
    shutil.rmtree(tree / "dslr" / CLASSES[0])
    picture(tree / "webcam" / "unknown" / "one.png")
    predictions(tree, results, "source-only,dan,mfsan,dctn", target="webcam", backbone="cnn-mini")
    for folder in results.glob("runs/*"):
        answer, _, dslr = np.load(folder / "predictions.npz")["last"]
        assert set(dslr) <= {1, 2}
        assert set(answer) <= {0, 1, 2}
    assert mudabench.load_results().accuracy.max() <= 90  # the tenth image is of a class that no source has
