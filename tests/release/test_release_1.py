"""What a user of release 1 has: a plug-in, a script, and all that commit 46b57f1 stored when it ran them.

Never regenerate or edit `release1/`.
"""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mudabench
from mudabench.store.results import read_results

pytestmark = pytest.mark.usefixtures("own_registry")

RELEASE = Path(__file__).with_name("release1")
REPORT = pd.read_csv(RELEASE / "report.csv")


def as_report(results):
    mudabench.write_report("now.csv", format="csv", results_dir=results)
    return pd.read_csv("now.csv")[list(REPORT)]


def run_script(leaving_out=()):
    shutil.copytree(RELEASE, Path.cwd(), dirs_exist_ok=True, ignore=shutil.ignore_patterns(*leaving_out))
    runpy.run_path("script.py")


@pytest.mark.parametrize("stored", ["results", "bundle.zip"])
def test_what_it_stored_opens_whole_and_gives_the_same_report(stored):
    results = read_results(RELEASE / stored)
    assert results.left_out == []
    assert [run.find_damage() for run in results.runs] == [[]] * 12
    pd.testing.assert_frame_equal(as_report(RELEASE / stored), REPORT)
    assert mudabench.verify_bundle(RELEASE / "bundle.zip").level.iloc[-1] == "ok"


def test_its_script_finds_every_run_already_stored():
    run_script()
    records = {path.relative_to(RELEASE): path.read_bytes() for path in RELEASE.glob("results/runs/*/run.json")}
    assert {path: path.read_bytes() for path in Path().glob("results/runs/*/run.json")} == records


def test_its_script_makes_the_same_runs_afresh():
    run_script(leaving_out=["results"])
    then, now = (read_results(root / "results").runs for root in (RELEASE, Path()))
    assert [run.record.run_id for run in now] == [run.record.run_id for run in then]
    for old, new in zip(then, now, strict=True):
        assert (new.record.status, new.record.description) == (old.record.status, old.record.description)
        if old.done:
            before, after = mudabench.predict(old.origin), mudabench.predict(new.origin)
            assert list(after.predicted) == list(before.predicted)
            np.testing.assert_allclose(after.confidence, before.confidence, atol=1e-3)  # CPUs round differently


def test_its_models_predict_as_they_did():
    shutil.copy(RELEASE / "plugin.py", "plugin.py")
    models = list(RELEASE.glob("results/runs/*/model.safetensors"))
    assert len(models) == 6
    for model in models:
        then = mudabench.predict(model.parent)
        now = mudabench.predict(model, RELEASE / "features/c.npz", plugins=["plugin.py"], device="cpu")
        pd.testing.assert_frame_equal(now, then, atol=1e-4)
