"""What a shallow method saves: its array attributes, or a nested state of its own."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import mudabench
from mudabench import ShallowMethod
from mudabench.store.folder import RunFolder
from mudabench.training.shallow import restore_from_tensors, state_tensors


class Holder(ShallowMethod):
    def __init__(self, state=None):
        self.state = state

    def saved_state(self):
        return self.state

    def restore_state(self, state):
        self.state = state


def test_by_default_the_array_attributes_are_saved_under_their_own_names_and_nothing_else():
    method, loaded = ShallowMethod(None, None), ShallowMethod(None, None)
    method.centres, method.scale, method.cache = np.eye(2), 2.0, {"rows": np.ones(3)}
    tensors = state_tensors(method)
    assert tensors.keys() == {"centres"}
    restore_from_tensors(loaded, tensors)
    np.testing.assert_array_equal(loaded.centres, np.eye(2))


def test_a_nested_state_comes_back_whole():
    plain = {"none": None, "third": 1 / 3, "count": np.int64(7), "names": ["é", {"a": True}], "empty": {}}
    rows = np.arange(6, dtype=np.float32).reshape(2, 3).T
    loaded = Holder()
    restore_from_tensors(loaded, state_tensors(Holder({"outer": {"in.ner": {"rows": rows}, **plain}})))
    restored = loaded.state["outer"].pop("in.ner")["rows"]
    np.testing.assert_array_equal(restored, rows, strict=True)
    assert loaded.state == {"outer": plain}


@pytest.mark.parametrize(
    "state",
    [
        {"a": object()},
        {"a": np.array(["x"])},
        {"a": [np.ones(2)]},
        {"a": {0: np.ones(2)}},
        {"a/b": np.ones(2)},
        {"plain values": 1},
    ],
)
def test_a_state_that_would_not_come_back_is_refused(state):
    with pytest.raises((TypeError, ValueError)):
        state_tensors(Holder(state))


class Nested(ShallowMethod):
    """The nearest source sample's class."""

    def fit(self, sources, target):
        self.parts = {"source": {"x": sources[0].x, "y": sources[0].y}, "temperature": 0.5}

    def predict(self, x):
        source = self.parts["source"]
        distances = np.square(x[:, None] - source["x"]).sum(axis=2)
        return softmax(np.eye(2)[source["y"][distances.argmin(axis=1)]] / self.parts["temperature"], axis=1)

    def saved_state(self):
        return self.parts

    def restore_state(self, state):
        self.parts = state


@pytest.mark.usefixtures("own_registry")
def test_a_plug_ins_nested_state_predicts_from_its_file_and_its_data_is_named():
    random, y = np.random.default_rng(0), np.arange(30) % 2
    new = random.normal(size=(17, 3))
    data = {"north": (random.normal(size=(30, 3)) + y[:, None], y), "new": new}
    runs = mudabench.run(
        dataset=data, method=Nested, protocol="source-combine", track="frozen", seed=0, save_model=True, quiet=True
    )
    folder = RunFolder(Path("results/runs", runs.run_id.iloc[0]))
    stored, loaded = mudabench.predict(folder.path), mudabench.predict(folder.path, new)
    pd.testing.assert_frame_equal(loaded[["predicted", "confidence"]], stored[["predicted", "confidence"]])
    holds = folder.record().model_holds
    assert "each source sample (source/x, source/y)" in holds
    assert "may hold samples: its lists and single values" in holds
