"""A label sheet of version 0.2.0, on a table whose rows are now encoded and numbered differently.

Never regenerate `format3_dates`. Its `script.py` made it, and the record's `data_path` was then cleared.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import mudabench

STORED = Path(__file__).with_name("format3_dates")
[RUN] = STORED.glob("results/runs/*")
SHEET = pd.read_csv(STORED / "sheet.csv")
ROWS = [int(path.partition(":")[2]) for path in SHEET.path]  # 0.2.0 did not count the row of units


@pytest.fixture(autouse=True)
def stored_files():
    shutil.copytree(STORED, Path.cwd(), dirs_exist_ok=True)


def adapt(**options):
    return mudabench.adapt("sites", "out", target="c", device="cpu", quiet=True, **options)


def assert_labels_are_learnt(rows_above):
    predictions = adapt(labels="sheet.csv").predictions.set_index("path")
    labelled = predictions.loc[[f"c.csv:{row + rows_above:02}" for row in ROWS]]
    assert list(labelled.predicted) == list(SHEET.label)
    assert set(labelled.confidence) == {1}


def accuracy_of(predictions):
    return 100 * (predictions.predicted[ROWS].to_numpy() == SHEET.label).mean()


@pytest.mark.parametrize(
    "sheet", [SHEET, SHEET.assign(checksum=""), SHEET.drop(columns="checksum")], ids=["whole", "cleared", "bare"]
)
def test_the_sheet_scores_old_and_new_runs_and_is_learnt_from(sheet):
    sheet.to_csv("sheet.csv", index=False)
    expected = [accuracy_of(mudabench.predict(RUN)), accuracy_of(adapt().predictions)]
    assert min(expected) > 80
    assert sorted(mudabench.audit("sheet.csv").accuracy) == pytest.approx(sorted(expected))
    assert_labels_are_learnt(rows_above=1)


def test_the_sheet_survives_a_new_row_with_a_new_category():
    header, units, *rows = Path("sites/c.csv").read_text().splitlines(keepends=True)
    Path("sites/c.csv").write_text("".join([header, units, "8.5,38.5,partly,2020-03-01,worn\n", *rows]))
    assert_labels_are_learnt(rows_above=2)


def test_the_sheet_survives_a_new_code_for_missing_values():
    mass = pd.read_csv("sites/c.csv", skiprows=[1]).mass[ROWS[0]]
    Path("sites/dataset.toml").write_text(f"columns.missing = {{ mass = [{mass}] }}")
    assert_labels_are_learnt(rows_above=1)


def test_a_changed_row_is_still_refused():
    lines = Path("sites/c.csv").read_text().splitlines(keepends=True)
    lines[ROWS[0] + 2] = "8.5,38.5,Yes,2020-01-01,worn\n"
    Path("sites/c.csv").write_text("".join(lines))
    with pytest.raises(mudabench.MudabenchError, match=SHEET.path[0]):
        adapt(labels="sheet.csv")


def test_the_model_beside_the_sheet_serves_if_the_runs_are_gone():
    shutil.rmtree("results")
    shutil.copy(RUN / "model.safetensors", ".")
    assert_labels_are_learnt(rows_above=1)


def test_a_renumbered_run_still_knows_a_sheet_with_no_checksums():
    shutil.rmtree("results")
    shutil.copytree(STORED.with_name("format3"), Path.cwd(), dirs_exist_ok=True)
    pd.read_csv("sheet.csv").assign(checksum="").to_csv("sheet.csv", index=False)
    before = mudabench.audit("sheet.csv")
    Path("sites/c.csv").write_text(Path("sites/c.csv").read_text().replace("\n", "\n,mm,g,,,\n", 1))
    # This reuses a stored run, and gives its rows their new numbers.
    options = {"protocol": "source-combine", "method": "dan", "steps": 8, "seed": 0, "device": "cpu", "quiet": True}
    mudabench.run(dataset="sites", target="c", **options)
    pd.testing.assert_frame_equal(mudabench.audit("sheet.csv"), before)


def test_a_new_sheet_scores_the_old_runs():
    shutil.rmtree("results")
    shutil.copytree(STORED.with_name("format3"), Path.cwd(), dirs_exist_ok=True)
    options = {"protocol": "source-combine", "method": "logistic", "steps": 9, "seed": 0, "quiet": True}
    [run_id] = set(mudabench.run(dataset="sites", target="c", **options).run_id)
    sheet = mudabench.predict(Path("results/runs", run_id), sample=20)
    labels = pd.read_csv("sites/c.csv").set_index("id").label
    sheet.assign(label=sheet.id.map(labels)).to_csv("new.csv", index=False)
    assert set(mudabench.audit("new.csv").method) == {"logistic", "dan", "committee"}
