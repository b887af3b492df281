"""What commit 82ba236 stored when it ran `format2/script.py`, less the data's path. Never regenerate or edit it."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mudabench
from mudabench.store.results import read_results

pytestmark = pytest.mark.usefixtures("own_registry")

RELEASE = Path(__file__).with_name("format2")
REPORT = pd.read_csv(RELEASE / "report.csv")


@pytest.mark.parametrize("stored", ["results", "bundle.zip"])
def test_what_it_stored_opens_whole_and_gives_the_same_report(stored):
    results = read_results(RELEASE / stored)
    assert results.left_out == []
    assert [run.find_damage() for run in results.runs] == [[]] * 6
    assert sum(bool(run.curves.logged) for run in results.runs) == 1
    mudabench.write_report("now.csv", format="csv", results_dir=RELEASE / stored)
    pd.testing.assert_frame_equal(pd.read_csv("now.csv")[list(REPORT)], REPORT)
    assert "error" not in set(mudabench.verify_bundle(RELEASE / "bundle.zip").level)


def test_its_script_finds_every_run_already_stored():
    shutil.copytree(RELEASE, Path.cwd(), dirs_exist_ok=True, ignore=shutil.ignore_patterns("bundle.zip", "report.csv"))
    runpy.run_path("script.py")
    records = {path.relative_to(RELEASE): path.read_bytes() for path in RELEASE.glob("results/runs/*/run.json")}
    assert {path: path.read_bytes() for path in Path().glob("results/runs/*/run.json")} == records


def test_its_models_predict_as_they_did_and_find_their_columns_by_name():
    shutil.copy(RELEASE / "plugin.py", "plugin.py")
    pd.read_csv(RELEASE / "sites/c.csv")[["age", "mass", "height", "width"]].to_csv("c.csv", index=False)
    models = list(RELEASE.glob("results/runs/*/model.safetensors"))
    assert len(models) == 2
    for model in models:
        then = mudabench.predict(model.parent)
        now = mudabench.predict(model, "c.csv", plugins=["plugin.py"], device="cpu")
        pd.testing.assert_frame_equal(now, then, atol=1e-4)


def test_a_new_bundle_of_its_folder_has_the_sources_mix_that_its_own_bundle_lacks():
    assert [run.source_mix for run in read_results(RELEASE / "bundle.zip").runs] == [None] * 6
    mudabench.write_bundle("now.zip", results_dir=RELEASE / "results")
    labels = pd.concat([pd.read_csv(RELEASE / f"sites/{name}.csv").label for name in "ab"])
    shares = labels.value_counts(normalize=True).sort_index()
    np.testing.assert_allclose([run.source_mix for run in read_results("now.zip").runs], [shares] * 6)
