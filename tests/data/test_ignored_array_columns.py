"""`columns.ignore` on arrays, sparse matrices and svmlight, in a data set and for its saved model."""

import numpy as np
import pytest
import scipy.sparse

import mudabench
from data_making import (
    array_sites,
    configure,
    fingerprint,
    refusal,
    save_npz,
    svmlight_lines,
    word_counts,
    write_sites,
)
from mudabench.data.load import load_dataset
from mudabench.modalities.features.modality import FeatureModality
from mudabench.modalities.features.new_samples import NewRows
from mudabench.modalities.new_samples import InputFormat

IGNORE_FIRST = "columns.ignore = [1]"


def with_ward(site):
    x, y = word_counts(site)
    return np.c_[np.arange(12) % 4 + 1, x], y


def save_sparse(path, x, y):
    scipy.sparse.save_npz(path, scipy.sparse.csr_matrix(x))
    np.save(f"{path}_y", y)


def save_svmlight(path, x, y):
    path.with_suffix(".svm").write_text("\n".join(svmlight_lines(x, y, first=1)))


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return fingerprint(write_sites(tmp_path_factory.mktemp("clean"), save_npz, word_counts))


def as_the_model_reads(dataset, given):
    domain = dataset.domains[0]
    wanted = InputFormat(FeatureModality(), domain.train.samples.shape, domain.feature_names, codes=domain.codes)
    return np.concatenate(list(NewRows(wanted).batches(given)))


@pytest.mark.parametrize(("save", "suffix"), [(save_npz, "npz"), (save_sparse, "npz"), (save_svmlight, "svm")])
def test_a_column_is_ignored_by_its_number(tmp_path, clean, save, suffix):
    root = configure(write_sites(tmp_path / "data", save, with_ward), IGNORE_FIRST)
    dataset = load_dataset(root)
    assert dataset.fingerprint == clean
    np.testing.assert_array_equal(as_the_model_reads(dataset, root / f"west.{suffix}"), word_counts("west")[0])
    (root / "dataset.toml").unlink()
    with pytest.raises(mudabench.MudabenchError, match=r"10 features.*columns\.ig"):
        as_the_model_reads(dataset, root / f"west.{suffix}")


def test_svmlight_that_lacks_its_last_feature_is_not_shifted(tmp_path):
    root = configure(write_sites(tmp_path, save_svmlight, with_ward), IGNORE_FIRST, "first_index = 1")
    dataset = load_dataset(root)
    (root / "new.svm").write_text("0 1:4 2:7\n1 1:3 3:8")
    assert as_the_model_reads(dataset, root / "new.svm")[:, :2].tolist() == [[7, 0], [0, 8]]


def test_the_label_s_column_counts_too(tmp_path, clean):
    root = write_sites(tmp_path, lambda path, x, y: np.savez(path, x=np.c_[y, x]), with_ward)
    assert fingerprint(configure(root, "columns.label = 1", "columns.ignore = [2]")) == clean


def test_codes_keep_their_columns_numbers(tmp_path):
    def coded(site):
        x, y = with_ward(site)
        x[0, 2] = -9999
        return x, y

    root = configure(write_sites(tmp_path, save_npz, coded), IGNORE_FIRST)
    line = refusal(root).splitlines()[1]
    assert "3 = [-9999]" in line
    dataset = load_dataset(configure(root, IGNORE_FIRST, line))
    for given in (root / "west.npz", coded("west")[0][:, 1:]):
        assert np.argwhere(np.isnan(as_the_model_reads(dataset, given))).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("shape", "columns", "message"),
    [((2,), '["ward"]', "has 2 columns"), ((2,), "[1, 2]", "leaves no feature"), ((8, 8), "[1]", "only for features")],
)
def test_what_cannot_be_ignored_is_refused(tmp_path, shape, columns, message):
    assert message in refusal(configure(array_sites(tmp_path, shape=shape), f"columns.ignore = {columns}"))


def test_a_saved_model_takes_the_files_that_it_was_trained_on(tmp_path):
    root = configure(write_sites(tmp_path / "data", save_npz, with_ward), IGNORE_FIRST)
    options = {"method": "logistic", "protocol": "source-combine", "target": "west", "seed": 0, "quiet": True}
    mudabench.run(dataset=root, results_dir=tmp_path / "results", save_model=True, **options)
    run = next((tmp_path / "results").rglob("model.safetensors")).parent
    stored = mudabench.predict(run).confidence
    for given in (root / "west.npz", word_counts("west")[0]):
        np.testing.assert_allclose(mudabench.predict(run, given).confidence, stored, atol=1e-3)
