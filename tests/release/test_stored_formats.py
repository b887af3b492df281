"""What earlier versions stored: `format1/` by commit 46b57f1, `format2/` by 82ba236 and `format3/` by 0af2a0e.

Never regenerate it. In each, `script.py` made the runs, `bundle.zip` and `report.csv`, and each record's `data_path`
was then cleared. Format 1 also has three runs on digits-mini, with `digits.zip` and `digits.csv`. Format 3 has a
filled-in sheet, its audit, and each model's answers. A plug-in's bytes are hashed into its runs' ids, so not even its
docstring may change.
"""

import runpy
import shlex
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import mudabench
from making import cli
from mudabench.store.folder import RunFolder
from mudabench.store.results import read_results

pytestmark = pytest.mark.usefixtures("own_registry")

FORMAT_1, FORMAT_2, FORMAT_3 = (Path(__file__).with_name(f"format{number}") for number in (1, 2, 3))
MFEAT = Path(mudabench.__file__).parent / "data/digits_mini/mfeat.npz"

each_format = pytest.mark.parametrize("stored", [FORMAT_1, FORMAT_2], ids=["format 1", "format 2"])


def copy_here(stored, *leaving_out):
    ignored = shutil.ignore_patterns("bundle.zip", "report.csv", *leaving_out)
    shutil.copytree(stored, Path.cwd(), dirs_exist_ok=True, ignore=ignored)


def run_upgraded_script():
    """With the changelog's upgrade step: a run on feature files that names no scaling gains `normalize=backbone`."""
    run = mudabench.run

    def upgraded(settings=None, **options):
        return run(settings={"normalize": "backbone"} | (settings or {}), **options)

    with mock.patch.object(mudabench, "run", upgraded):
        runpy.run_path("script.py")


def records(root):
    return {path.relative_to(root): path.read_bytes() for path in root.glob("results/runs/*/run.json")}


@pytest.mark.parametrize(
    ("stored", "source", "reports", "runs", "with_logged_values", "with_embeddings"),
    [
        (FORMAT_1, "results", ["digits.csv", "report.csv"], 15, 0, 1),
        (FORMAT_1, "bundle.zip", ["report.csv"], 12, 0, 0),
        (FORMAT_1, "digits.zip", ["digits.csv"], 3, 0, 0),
        (FORMAT_2, "results", ["report.csv"], 6, 1, 0),
        (FORMAT_2, "bundle.zip", ["report.csv"], 6, 1, 0),
        (FORMAT_3, "results", ["report.csv"], 4, 0, 0),
        (FORMAT_3, "bundle.zip", ["report.csv"], 4, 0, 0),
    ],
)
def test_it_opens_whole_and_gives_the_same_report(stored, source, reports, runs, with_logged_values, with_embeddings):
    results = read_results(stored / source)
    assert results.left_out == []
    assert [run.find_damage() for run in results.runs] == [[]] * runs
    assert sum(bool(run.done and run.curves.logged) for run in results.runs) == with_logged_values
    assert sum(bool(run.embeddings) for run in results.runs) == with_embeddings
    then = pd.concat([pd.read_csv(stored / name) for name in reports], ignore_index=True)
    if stored == FORMAT_1:  # a report now gives only the kind of failure
        then.loc[then.status == "diverged", "error"] = "the loss stopped being finite"
    mudabench.write_report("now.csv", format="csv", results_dir=stored / source)
    pd.testing.assert_frame_equal(pd.read_csv("now.csv")[list(then)], then)


def test_the_bundles_verify():
    assert mudabench.verify_bundle(FORMAT_1 / "bundle.zip").level.iloc[-1] == "ok"
    for bundle in (FORMAT_1 / "digits.zip", FORMAT_2 / "bundle.zip", FORMAT_3 / "bundle.zip"):
        assert "error" not in set(mudabench.verify_bundle(bundle).level)


@each_format
def test_its_script_and_each_runs_command_find_the_runs_already_stored(stored):
    copy_here(stored)
    run_upgraded_script()
    for run in read_results("results").runs:
        assert "already stored" in cli(*shlex.split(run.record.command)[1:], "--device", "cpu").stderr
    assert records(Path()) == records(stored)


def test_the_script_of_format_1_makes_the_same_runs_afresh():
    copy_here(FORMAT_1, "results")
    run_upgraded_script()
    then = [run for run in read_results(FORMAT_1 / "results").runs if run.record.description.dataset != "digits-mini"]
    now = read_results("results").runs
    assert [run.record.run_id for run in now] == [run.record.run_id for run in then]
    for old, new in zip(then, now, strict=True):
        assert new.record.status == old.record.status
        assert new.record.description.model_copy(update={"command": old.record.description.command}) == (
            old.record.description
        )
        assert new.record.command.replace(" --set normalize=backbone", "") == old.record.description.command
        if old.done:
            before, after = mudabench.predict(old.origin), mudabench.predict(new.origin)
            assert list(after.predicted) == list(before.predicted)
            np.testing.assert_allclose(after.confidence, before.confidence, atol=1e-3)  # CPUs round differently


@pytest.mark.parametrize(("stored", "count"), [(FORMAT_1, 7), (FORMAT_2, 2)])
def test_its_models_predict_as_they_did(stored, count):
    shutil.copy(stored / "plugin.py", "plugin.py")
    # In another order, since a model finds its columns by name.
    pd.read_csv(FORMAT_2 / "sites/c.csv")[["age", "mass", "height", "width"]].to_csv("c.csv", index=False)
    targets = {"digits-mini": MFEAT, "features": FORMAT_1 / "features/c.npz", "sites": "c.csv"}
    runs = [run for run in read_results(stored / "results").runs if Path(run.origin, "model.safetensors").exists()]
    assert len(runs) == count
    for run in runs:
        model, target = Path(run.origin, "model.safetensors"), targets[run.record.description.dataset]
        now = mudabench.predict(model, target, plugins=["plugin.py"], device="cpu")
        pd.testing.assert_frame_equal(now, mudabench.predict(run.origin), atol=1e-4)


def test_a_new_bundle_of_format_2_runs_has_the_sources_mix_that_their_own_bundle_lacks():
    assert [run.source_mix for run in read_results(FORMAT_2 / "bundle.zip").runs] == [None] * 6
    mudabench.write_bundle("now.zip", results_dir=FORMAT_2 / "results")
    labels = pd.concat([pd.read_csv(FORMAT_2 / f"sites/{name}.csv").label for name in "ab"])
    shares = labels.value_counts(normalize=True).sort_index()
    np.testing.assert_allclose([run.source_mix for run in read_results("now.zip").runs], [shares] * 6)


def stored_answers(run):
    return pd.read_csv(FORMAT_3 / f"answers/{run.record.run_id}.csv")


def assert_alike(now, then):
    assert list(now.predicted) == list(then.predicted)
    assert list(now.path) == list(then.path)
    np.testing.assert_allclose(now.confidence, then.confidence, atol=1e-4)
    assert list(now.get("unfamiliar", [])) == list(then.get("unfamiliar", []))


def test_the_commands_of_format_3_find_their_runs_already_stored():
    copy_here(FORMAT_3)
    for run in read_results("results").runs:
        if run.record.spec.method.name == "dan":  # The others have new versions, as the next test shows.
            assert "already stored" in cli(*shlex.split(run.record.command)[1:], "--device", "cpu").stderr
    assert records(Path()).keys() == records(FORMAT_3).keys()
    for then, now in zip(read_results(FORMAT_3 / "results").runs, read_results("results").runs, strict=True):
        assert now.record.environment == then.record.environment
        assert now.files.in_sources() == then.files.in_sources()


@pytest.mark.parametrize("name", ["logistic", "committee"])
def test_a_first_version_is_kept_beside_the_second_and_its_model_needs_no_warning(name):
    copy_here(FORMAT_3)
    runs = [run for run in read_results("results").runs if run.record.spec.method.name == name]
    [old] = [run for run in runs if "--labels" not in run.record.command]
    cli(*shlex.split(old.record.command)[1:], "--device", "cpu")
    methods = [run.record.spec.method for run in read_results("results").runs]
    assert sorted(method.version for method in methods if method.name == name) == [1] * len(runs) + [2]
    assert "version" not in cli("predict", Path(old.origin, "model.safetensors"), "sites/c.csv").stderr


def test_the_models_of_format_3_answer_alike_on_tables_with_ids_a_category_and_gaps():
    runs = read_results(FORMAT_3 / "results").runs
    assert sorted(run.record.spec.method.name for run in runs) == ["committee", "committee", "dan", "logistic"]
    for run in runs:
        model = Path(run.origin, "model.safetensors")
        assert_alike(mudabench.predict(model, FORMAT_3 / "sites/c.csv", device="cpu"), stored_answers(run))
        assert_alike(mudabench.predict(run.origin), stored_answers(run))


def test_a_sheet_of_format_3_gives_the_same_audit():
    then = pd.read_csv(FORMAT_3 / "audit.csv")
    now = mudabench.audit(FORMAT_3 / "sheet.csv", results_dir=FORMAT_3 / "results")
    columns = ["method", "accuracy", "ci_low", "ci_high", "n"]
    pd.testing.assert_frame_equal(now[columns], then[columns], check_dtype=False)


@pytest.mark.parametrize("left_out", [[], ["results"]], ids=["with its runs", "without them"])
def test_adapt_learns_from_a_sheet_of_format_3(left_out):
    copy_here(FORMAT_3, *left_out)
    adapted = mudabench.adapt("sites", "out", target="c", labels="sheet.csv", device="cpu", quiet=True)
    sheet, folder = pd.read_csv("sheet.csv"), RunFolder(adapted.run_dir)
    assert {folder.names()[position] for position in folder.in_sources()} == set(sheet.path)
    assert list(adapted.predictions.set_index("path").predicted[sheet.path]) == list(sheet.label)
