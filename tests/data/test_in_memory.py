import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch

import mudabench
from making import cli
from mudabench.store.results import read_results

QUICK = {"protocol": "source-combine", "method": "logistic", "seed": 0, "quiet": True}


def sites(shape=(4,)):
    random = np.random.default_rng(0)
    draw = (lambda: random.random((12, *shape))) if len(shape) == 1 else lambda: random.integers(256, size=(12, *shape))
    y = np.array(["ill", "well"] * 6)
    return {"north": (draw(), y), "south": (draw(), y), "new": draw()}


def saved(data):
    Path("sites").mkdir()
    for name, value in data.items():
        np.savez(f"sites/{name}.npz", **dict(zip("xy", value if isinstance(value, tuple) else [value], strict=False)))
    return "sites"


def fingerprint(data):
    return mudabench.check_data(data).fingerprint


@pytest.mark.parametrize(
    ("samples", "labels"),
    [
        (np.asarray, np.asarray),
        (np.ndarray.tolist, np.ndarray.tolist),
        (lambda x: torch.tensor(x, requires_grad=True), pd.Series),
        (scipy.sparse.coo_array, pd.Categorical),
    ],
)
def test_arrays_have_the_fingerprint_of_their_files(samples, labels):
    data = sites()
    given = {name: (samples(data[name][0]), labels(data[name][1])) for name in ("north", "south")}
    assert fingerprint(given | {"new": samples(data["new"])}) == fingerprint(saved(data))


@pytest.mark.parametrize("gap", [None, float("nan"), ""])
def test_empty_labels_are_no_class(gap):
    data = sites()
    assert fingerprint(data | {"new": (data["new"], [gap] * 12)}) == fingerprint(data)
    with pytest.raises(mudabench.MudabenchError, match="not for new:11"):
        fingerprint(data | {"new": (data["new"], ["ill"] * 11 + [gap])})


def framed(data):
    pairs = {name: value if isinstance(value, tuple) else (value, None) for name, value in data.items()}
    return pd.concat(pd.DataFrame(x).add_prefix("f").assign(domain=name, label=y) for name, (x, y) in pairs.items())


@pytest.mark.parametrize("classes", [["ill", "well"], [0, 1]])
def test_a_dataframe_has_the_fingerprint_of_array_files(classes):
    data = sites()
    data |= {name: (data[name][0], np.array(classes * 6)) for name in ("north", "south")}
    assert fingerprint(framed(data).infer_objects()) == fingerprint(saved(data))


def test_a_dataframe_is_read_as_its_table_is_and_is_not_changed(results):
    frame = framed(sites()).assign(smokes=[True, False, False] * 12, ward=["east", "west", None, "east"] * 9)
    frame.iloc[3, 0] = np.nan
    before = frame.copy()
    Path("sites").mkdir()
    frame.to_csv("sites/all.csv", index=False)
    by_domain = {name: rows.drop(columns="domain") for name, rows in frame.groupby("domain")}
    by_domain["north"] = by_domain["north"].drop(columns="label"), by_domain["north"].label
    by_domain["new"] = by_domain["new"].drop(columns="label").iloc[:, ::-1]
    by_domain = {name: by_domain[name] for name in ("north", "south", "new")}
    assert fingerprint(frame) == fingerprint("sites") == fingerprint(by_domain)

    folder = results / "runs" / mudabench.run(dataset=frame, save_model=True, **QUICK).run_id[0]
    stored = mudabench.predict(folder).sort_values("path")
    assert list(stored.path) == [f"DataFrame:{row}" for row in range(24, 36)]
    assert list(mudabench.load_model(folder).predict(by_domain["new"]).predicted) == list(stored.predicted)
    assert frame.equals(before)


def test_a_run_is_that_of_the_files_and_its_command_names_no_path(results):
    data = sites()
    [run_id] = set(mudabench.run(dataset=data, save_model=True, **QUICK).run_id)
    [run] = read_results(results).runs
    assert run.record.environment.data_path is None
    assert "given in memory" in cli(*shlex.split(run.record.description.command)[1:]).stderr
    folder = results / "runs" / run_id
    again = mudabench.load_model(folder).predict(data["new"])
    assert list(mudabench.predict(folder).sort_values("path").predicted) == list(again.predicted)
    assert set(mudabench.run(dataset=saved(data), workers=2, **QUICK).run_id) == {run_id}


def test_no_image_is_left_in_the_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("MUDABENCH_CACHE", str(tmp_path / "cache"))
    data = sites((6, 6, 3))
    runs = mudabench.run(dataset=data, track="frozen", **QUICK)
    checked = mudabench.check_data(data, contact_sheet="sheet.png")
    assert set(runs.status) == {"done"}
    assert not list((tmp_path / "cache").iterdir())
    assert checked.fingerprint == fingerprint(saved(data))


def test_workers_are_refused_before_anything_is_stored(results):
    with pytest.raises(mudabench.UsageError, match="one local worker"):
        mudabench.run(dataset=sites(), workers=2, **QUICK)
    assert not results.exists()


TENSORS = torch.utils.data.TensorDataset(torch.ones(4, 2), torch.ones(4))
X, Y = sites()["north"]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (TENSORS, "type TensorDataset. Pass .* a dict of arrays"),
        (X, "type ndarray. Pass .* DataFrame"),
        ({"a": TENSORS, "b": X}, "a holds the type TensorDataset, which is no array. Pass a dict"),
        ({"a": [X, Y], "b": X}, r"a cannot be made an array .* \(x, y\)"),
        ({"a": (X, Y, Y), "b": X}, "a is a tuple of 3"),
        ({"a": (X, Y[1:]), "b": X}, "12 samples but 11 labels"),
        ({"a": (X, Y), "b": X[:, 1:]}, "features of one width"),
        ({"a": (X, Y)}, "a source and a target"),
        (pd.DataFrame({"site": ["a", "b"], "label": [0, 1]}), "no column `domain`, only site, label"),
        ({"a": (pd.DataFrame(X), Y), "b": X}, "b is no DataFrame"),
        ({"a": (pd.DataFrame(X), Y[1:]), "b": pd.DataFrame(X)}, "a label for each"),
        ({"a": (X, Y), "A": X}, "same domain"),
        ({}, "a source and a target"),
        ({"a": X, "b": X}, "Give labels"),
        ({"a": (X, [0, 1, 2] * 4), "b": (X, [1, 2, 3] * 4)}, "(?s)shift by one.* data_settings"),
    ],
)
def test_anything_else_is_told_what_to_pass(given, words):
    for call in (mudabench.check_data, lambda data: mudabench.run(dataset=data, **QUICK)):
        with pytest.raises(mudabench.MudabenchError, match=words):
            call(given)
