"""`run` and `predict` say when predictions have collapsed."""

from pathlib import Path

import numpy as np

import mudabench
from making import cli, mentions, store_run

RUN = ("run", "--dataset", "sites", "--protocol", "source-combine", "--method", "logistic", "--seed", 0, "--save-model")


def sites(offset, target_labels=None):
    """Three classes along one column, on which the target lies `offset` away."""
    random, y = np.random.default_rng(0), np.arange(60) % 3
    Path("sites").mkdir(exist_ok=True)
    for name in ("a", "b"):
        np.savez(f"sites/{name}.npz", x=random.normal(4 * y[:, None], size=(60, 2)), y=y)
    labels = {} if target_labels is None else {"y": target_labels}
    np.savez("sites/new.npz", x=random.normal(4 * y[:, None] + offset, size=(60, 2)), **labels)


def test_a_collapse_is_named_by_run_and_by_predict(results, caplog):
    sites(offset=50)
    for _ in ("trained", "stored"):
        assert mentions(cli(*RUN).stderr, "collapsed", "100%", "'2'", "1 of the 3")
    [run] = results.glob("runs/*")
    for given, warned in ((None, True), ("sites/new.npz", True), ("sites/a.npz", False), (np.zeros((3, 2)), False)):
        caplog.clear()
        mudabench.predict(run, given)
        assert ("collapsed" in caplog.text) == warned


def test_sound_predictions_get_no_warning():
    sites(offset=0)
    assert "collapsed" not in cli(*RUN).stderr


def test_labels_that_are_as_uneven_clear_the_predictions(results, caplog):
    uneven = store_run(results, correct=[95], labels=np.array([0] * 90 + [1] * 5 + [2] * 5))
    mudabench.predict(uneven.path)
    assert "collapsed" not in caplog.text
    mudabench.predict(store_run(results, "mcc", [5], labels=np.array([0] * 90 + [1] * 5 + [2] * 5)).path)
    assert "collapsed" in caplog.text  # onto another class
    sites(offset=50, target_labels=np.arange(60) % 3)
    assert "collapsed" in cli(*RUN, "--target", "new").stderr
