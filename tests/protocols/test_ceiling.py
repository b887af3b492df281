"""The ceiling, which learns from the target's own labels."""

import json
from collections import Counter

import numpy as np
import pytest

import mudabench
from making import cli, feature_files, store_row, stored_predictions
from mudabench.store.folder import RunFolder
from mudabench.training.trainer import Trainer

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.standard_normal((60, 5)).astype(np.float32), RANDOM.integers(3, size=60)


@pytest.fixture
def lessons(own_registry):
    """For each model of the method `spy`: the rows that it was given in training, and those that it predicted."""
    seen = []

    @mudabench.register("spy")
    class Spy(mudabench.ShallowMethod):
        def fit(self, sources, target):
            seen.append(({tuple(row) for row in (*sources[0].x, *target)}, []))

        def predict(self, x):
            seen[-1][1].extend(map(tuple, x))
            return np.eye(self.context.num_classes)[(x[:, 0] > 0).astype(int)]

    return seen


def run_spy(folder, **options):
    np.savez(folder / "a.npz", x=X + 100, y=Y)
    settings = {"normalize": "none"}
    return mudabench.run(
        dataset=folder, protocol="ceiling", method="spy", target="b", seeds=1, settings=settings, quiet=True, **options
    )


def test_no_sample_is_scored_by_a_model_that_trained_on_it_or_on_a_copy(tmp_path, lessons, results):
    x, y = np.concatenate([X, X[:20]]), np.concatenate([Y, Y[:10], (Y[10:20] + 1) % 3])
    np.savez(tmp_path / "b.npz", x=x, y=y)
    runs = run_spy(tmp_path)
    assert len(lessons) == 5
    for trained, predicted in lessons:
        assert trained == set(map(tuple, X)) - set(predicted) and len(set(predicted)) == 12
    assert Counter(row for _, predicted in lessons for row in predicted) == Counter(map(tuple, x))
    assert runs.accuracy[0] == pytest.approx(100 * np.mean((x[:, 0] > 0) == y))  # so each answer is in its place


def test_with_a_test_part_it_leaves_out_what_the_parts_share(tmp_path, lessons):
    np.savez(tmp_path / "b_train.npz", x=X[:40], y=Y[:40])
    np.savez(tmp_path / "b_test.npz", x=X[30:], y=Y[30:])
    run_spy(tmp_path)
    [(trained, predicted)] = lessons
    assert trained == set(map(tuple, X[:30])) and sorted(predicted) == sorted(map(tuple, X[30:]))


def test_under_conditions_it_is_scored_on_the_same_labels_as_the_other_rows(tmp_path, results):
    features = feature_files(tmp_path / "data", sizes=(40, 33, 400))  # so that a thinned class can still be learnt
    options = {"dataset": features, "target": "c", "steps": 20, "seeds": 1, "quiet": True}
    conditions = {"label_shift": "tail", "unknown": 1}
    ceiling = mudabench.run(protocol="ceiling", checkpoint_every=0.05, **options, **conditions)
    other = mudabench.run(protocol="source-combine", method="source-only", **options, **conditions)
    folders = [RunFolder.of(results, runs.run_id[0]) for runs in (ceiling, other)]
    assert np.array_equal(*(folder.labels() for folder in folders))
    assert np.mean(folders[0].predictions()["last"][0, folders[0].labels() == 4] == 4) > 0.8
    assert not list(results.rglob("*checkpoint*"))
    assert folders[0].record().effort.images == 5 * folders[1].record().effort.images
    cli("bundle", "-o", "runs.zip")
    assert cli("verify", "runs.zip").exit_code == 0


def test_its_row_is_apart_and_shows_how_much_of_the_gap_is_closed(results):
    def main_table():
        return next(
            t for t in json.loads(mudabench.write_report(format="json"))["tables"] if t["kind"] == "leaderboard"
        )

    store_row(results, "source-only", [89, 90, 91], protocol="ceiling")
    assert "Ceiling" in mudabench.write_report() and len(main_table()["rows"]) == 1
    store_row(results, "source-only", [49, 50, 51], protocol="source-combine")
    store_row(results, "dan", [59, 60, 61], protocol="source-combine")
    table = main_table()
    baseline, dan, ceiling = table["rows"]
    assert table["header"][-1] == "Gap closed (%)" and [line[-1]["text"] for line in table["rows"]] == ["0", "25", "–"]
    assert [entry["text"] for entry in ceiling[-3:-1]] == ["+40.0", "–"]
    assert [line[2].get("emphasis") for line in (baseline, dan, ceiling)] == ["second", "best", None]
    assert table["headline"].startswith("dan") and "corrected over 1 such test" in " ".join(table["notes"])

    *_, ours, apart = mudabench.write_table(["source-only", "dan", "ceiling"], format="markdown").splitlines()
    assert "**60.0" in ours and "†" in ours and "90.0" in apart and not set("*†") & set(apart)
    for command in (("compare", "dan", "--against", "ceiling"), ("table", "dan", "--against", "ceiling")):
        assert "never tested" in cli(*command).stderr


def test_its_other_tasks_take_away_no_average(results):
    store_row(results, "source-only", [89, 90, 91], protocol="ceiling")
    for method, correct in (("source-only", [49, 50, 51]), ("dan", [59, 60, 61])):
        store_row(results, method, correct, ["webcam"], protocol="source-combine")
    table = json.loads(mudabench.write_report(format="json"))["tables"][0]
    assert table["header"][2:4] == ["A,D→W", "Avg"] and [line[3]["value"] for line in table["rows"]] == [50, 60, 90]
    assert table["rows"][1][-1]["value"] == 25 and "the ceiling on D,W→A, A,W→D" in " ".join(table["notes"])
    assert "five folds" in mudabench.write_table(["dan", "ceiling"], cost=True)


def test_a_fold_that_was_interrupted_is_taken_up_again(features, results, monkeypatch):
    def interrupt_the_second_fold(trainer):
        steps.append(None)
        if len(steps) == 7:
            raise KeyboardInterrupt
        step(trainer)

    steps, step = [], Trainer.step
    options = {"dataset": features, "protocol": "ceiling", "target": "c", "steps": 4, "seeds": 1}
    mudabench.run(quiet=True, **options)
    unbroken = stored_predictions(results)
    monkeypatch.setattr(Trainer, "step", interrupt_the_second_fold)
    with pytest.raises(KeyboardInterrupt):
        mudabench.run(quiet=True, force=True, checkpoint_every=0, **options)
    mudabench.run(quiet=True, **options)
    assert 20 < len(steps) < 27 and stored_predictions(results) == unbroken


def test_it_needs_a_target_with_enough_labels(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, y=Y)
    np.savez(tmp_path / "b.npz", x=X + 1)
    np.savez(tmp_path / "c.npz", x=X[:4] + 2, y=Y[:4])
    for target, message in (("b", "b has none"), ("c", "too few")):
        assert message in cli("run", "--dataset", tmp_path, "--protocol", "ceiling", "--target", target).stderr
    assert "--method" in cli("run", "--dataset", tmp_path, "--protocol", "multi-source").stderr
