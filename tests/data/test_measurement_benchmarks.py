import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import mudabench
from making import feature_files
from mudabench.data.load import load_dataset
from mudabench.store.results import read_results

HEART = Path(mudabench.__file__).parent / "data/heart"


def batches(folder, numbers, label="{}"):
    folder.mkdir(parents=True)
    for number in numbers:
        rows = np.random.default_rng(number).random((12, 3))
        lines = (f"{label.format(i % 6 + 1)} 1:{a:f} 2:{b:f} 3:{c:f} \n" for i, (a, b, c) in enumerate(rows))
        (folder / f"batch{number}.dat").write_text("".join(lines))
    return folder


def test_heart_has_its_hospitals_two_classes_and_gaps():
    heart = load_dataset("heart")
    assert (heart.classes, heart.root) == (("disease", "healthy"), None)
    assert [len(domain.train.samples) for domain in heart.domains] == [303, 294, 123, 200]
    assert [round(100 * np.mean(domain.train.labels == 0), 1) for domain in heart.domains] == [45.9, 36.1, 93.5, 74.5]
    for domain in heart.domains:
        rows = list(csv.reader((HEART / f"processed.{domain.name}.data").read_text().splitlines()))
        gaps = [sum(row[at] == "?" or (at == 4 and row[at] == "0") for row in rows) for at in range(13)]
        assert np.isnan(domain.train.samples.array()).sum(axis=0).tolist() == gaps
        assert domain.feature_names[4] == "chol"


def test_heart_runs_with_no_data_folder():
    runs = mudabench.run(dataset="heart", protocol="source-combine", method="logistic", target="S", seed=0, quiet=True)
    assert set(runs.status) == {"done"}


def test_a_copy_of_heart_is_heart_and_a_damaged_one_is_named():
    shutil.copytree(HEART, "uci")
    assert load_dataset("uci").fingerprint == load_dataset("heart").fingerprint
    Path("uci/processed.va.data").write_text("1,2,3\n")
    with pytest.raises(mudabench.MudabenchError, match=r"processed\.va\.data.*UCI"):
        load_dataset("uci")


def test_the_name_heart_means_the_benchmark_and_a_folder_of_that_name_is_read_by_its_path(caplog):
    ours = load_dataset("heart").fingerprint
    feature_files(Path("heart"))
    assert load_dataset("heart").fingerprint == load_dataset("heart", data_dir=".").fingerprint == ours
    assert str(Path("heart").resolve()) in caplog.text
    assert load_dataset("./heart").fingerprint == load_dataset(Path("heart")).fingerprint != ours


def test_a_run_on_a_path_called_heart_stores_a_command_that_reads_that_path(results):
    theirs = load_dataset(feature_files(Path("heart"))).fingerprint
    mudabench.run(dataset=Path("heart"), protocol="source-combine", method="logistic", target="a", seed=0, quiet=True)
    [run] = read_results(results).runs
    assert run.record.spec.data == theirs
    assert "--dataset ./heart " in run.record.command


def test_your_own_heart_is_imported_only_under_another_name(tmp_path):
    theirs = feature_files(tmp_path / "heart")
    with pytest.raises(mudabench.UsageError, match="another --name"):
        mudabench.import_data(theirs)
    mudabench.import_data(theirs, name="my-heart")
    assert load_dataset("my-heart").fingerprint == load_dataset(theirs).fingerprint


@pytest.mark.parametrize(("numbers", "lacking"), [(range(1, 11), None), ((1, 2, 3, 4, 5, 6, 8, 9), "batch7, batch10")])
def test_gas_drift_has_the_batches_that_are_there(numbers, lacking, tmp_path):
    folder = mudabench.import_data(batches(tmp_path / "Dataset", numbers), name="gas-drift")
    for gas in (load_dataset("gas-drift"), load_dataset(folder)):
        assert gas.targets == tuple(f"batch{number}" for number in numbers)
        assert gas.domains[-1].abbreviation == f"B{numbers[-1]}"
        said = [warning for warning in gas.warnings if " lacks " in warning]
        assert [lacking in warning for warning in said] == ([True] if lacking else [])


def test_other_batches_are_not_imported_as_gas_drift(tmp_path):
    assert mudabench.import_data(batches(tmp_path / "lots", (1, 2, 3))).name == "lots"


def test_a_concentration_after_the_label_is_no_part_of_it(tmp_path):
    plain, with_amounts = batches(tmp_path / "a", (1, 2)), batches(tmp_path / "b", (1, 2), "{};10.000000")
    assert load_dataset(with_amounts).fingerprint == load_dataset(plain).fingerprint
    assert set(load_dataset(with_amounts).warnings) - set(load_dataset(plain).warnings) == {
        "Labels are written as CLASS;NUMBER. The number after the semicolon is not used."
    }


@pytest.mark.slow
def test_the_real_gas_drift_has_the_published_counts(real_data):
    if not (real_data / "gas-drift").is_dir():
        pytest.skip("gas-drift is not in MUDABENCH_DATA")
    gas = mudabench.check_data("gas-drift", data_dir=real_data)
    assert len(gas.counts) == 6
    assert "128 features" in gas.summary
    assert not [warning for warning in gas.warnings if "and this copy" in warning]
