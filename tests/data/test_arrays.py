import numpy as np
import pytest
from scipy.io import savemat

import mudabench
from mudabench.data.arrays import array_files as arrays
from mudabench.data.layouts import digit_five
from mudabench.data.load import load_dataset
from mudabench.modalities.features.modality import FeatureModality
from mudabench.modalities.images.modality import ImageModality
from mudabench.modalities.images.samples import resized_pixels

IMAGES = np.random.default_rng(0).integers(256, size=(2, 6, 8, 8), dtype=np.uint8)
LABELS = np.arange(6) % 3


def dataset_of(folder, convert=lambda x, y: {"x": x, "y": y}, suffix=".npz", content=IMAGES):
    folder.mkdir()
    for name, x in zip(("left", "right"), content, strict=True):
        saved = convert(x, LABELS)
        savemat(folder / f"{name}_L10.mat", saved) if suffix == ".mat" else np.savez(folder / name, **saved)
    return load_dataset(folder)


@pytest.mark.parametrize(
    ("convert", "suffix"),
    [
        (lambda x, y: {"X": x[..., None], "Y": y[:, None].astype(float)}, ".npz"),
        (lambda x, y: {"images": x[:, None] / 255, "labels": np.eye(3)[y]}, ".npz"),
        (lambda x, y: {"x_train": x[::-1].astype(int), "y_train": y[::-1].astype(str)}, ".npz"),
        (lambda x, y: {"data": x, "label": y}, ".mat"),
        (lambda x, y: {"x": x / 255 * 1.0001, "target": y}, ".npz"),
    ],
)
def test_arrays_give_the_same_data_in_any_usual_layout(tmp_path, convert, suffix):
    assert dataset_of(tmp_path / "other", convert, suffix).fingerprint == dataset_of(tmp_path / "clean").fingerprint


def test_feature_files_keep_their_values_whichever_way_round(tmp_path):
    rows = IMAGES.reshape(2, 6, 64) / 7
    dataset = dataset_of(tmp_path / "columns", lambda x, y: {"fts": x.T, "labels": y + 1}, ".mat", rows)
    split = dataset.domains[0].train
    order = [int(name.rpartition(":")[2]) for name in split.samples.names]
    assert (dataset.modality, dataset.classes, dataset.targets) == (
        FeatureModality(),
        ("1", "2", "3"),
        ("left", "right"),
    )
    assert split.samples.array() == pytest.approx(rows[0][order])
    assert split.labels.tolist() == LABELS[order].tolist()


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda x, y: {"x": x, "y": y[1:]}, "6 samples but 5 labels"),
        (lambda x, y: {"x": x * np.nan, "y": y}, "sample 0 holds NaN"),
        (lambda x, y: {"x": x / 128 - 1, "y": y}, "pixels run from -1"),
        (lambda x, y: {"x": x, "y": x.mean(axis=(1, 2))}, "labels look like measurements"),
        (lambda x, y: {"pictures": x}, "holds pictures. Name the samples x"),
        (lambda x, y: {"x": x, "y": y.astype(object)}, "cannot be read: Object arrays"),
        (lambda x, y: {"x": x.reshape(6, 64)[:, : x[0, 0, 0] % 50 + 2], "y": y}, "features of one width"),
    ],
)
def test_a_bad_array_file_is_named_with_its_cause(tmp_path, convert, message):
    with pytest.raises(mudabench.MudabenchError, match=message):
        dataset_of(tmp_path / "bad", convert)


def test_an_array_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "MOST_ARRAY_BYTES", 300)
    with pytest.raises(mudabench.MudabenchError, match=r"limit.*array file"):
        dataset_of(tmp_path / "large")


def test_digits_mini_never_changes():
    dataset = load_dataset()
    assert [(domain.name, len(domain.train.samples)) for domain in dataset.domains] == [
        ("mfeat", 2000),
        ("optdigits", 1797),
        ("printed", 2000),
    ]
    assert (dataset.fingerprint[:16], dataset.warnings) == ("6f866bb6b48db544", ())


@pytest.mark.parametrize("syn_like_svhn", [False, True])
def test_the_digit_five_archive(tmp_path, monkeypatch, syn_like_svhn):
    """Each image's brightness is 20 times its digit, and its first pixel is its row."""
    monkeypatch.setattr(digit_five, "DRAWN", {"train": 30, "test": 10})
    digits = np.arange(60) % 10
    one_hot, column = np.eye(10)[digits], digits[:, None]

    def images(*shape):
        x = np.repeat(20 * digits, np.prod(shape)).reshape(60, -1).astype(np.uint8)
        x[:, :3] = np.arange(60)[:, None]
        return x.reshape(60, *shape)

    labels = {"label_train": one_hot, "label_test": one_hot}
    savemat(tmp_path / "mnist_data.mat", {"train_32": images(32, 32), "test_32": images(32, 32), **labels})
    savemat(tmp_path / "mnistm_with_label.mat", {"train": images(28, 28, 3), "test": images(28, 28, 3), **labels})
    cell = np.empty((2, 2), object)
    for row, part in enumerate(("train", "test")):
        cell[row] = [None, None]
        cell[row, 0], cell[row, 1] = images(1, 28, 28) / 255, column
        for prefix in ("", "synth_") if syn_like_svhn else ("svhn_",):
            svhn = {"X": images(32, 32, 3).transpose(1, 2, 3, 0), "y": np.where(column == 0, 10, column)}
            savemat(tmp_path / f"{prefix}{part}_32x32.mat", svhn)
    savemat(tmp_path / "usps_28x28.mat", {"dataset": cell})
    if not syn_like_svhn:
        syn = {
            "train_data": images(32, 32, 3),
            "test_data": images(32, 32, 3),
            "train_label": column,
            "test_label": column,
        }
        savemat(tmp_path / "syn_number.mat", syn)

    dataset = load_dataset("digits5", data_dir=tmp_path)
    assert (dataset.modality, dataset.targets, dataset.classes) == (
        ImageModality(are_digits=True),
        ("mnist_m", "svhn"),
        tuple("0123456789"),
    )
    for domain in dataset.domains:
        assert [len(split.samples) for split in domain.splits] == [30, 10]
        assert (resized_pixels(domain.train.samples, 32)[:, 16, 16, 0] == 20 * domain.train.labels).all()
    mnist, mnist_m = ({name[-2:] for name in domain.train.samples.names} for domain in dataset.domains[:2])
    assert mnist != mnist_m


@pytest.mark.parametrize(
    ("convert", "warning"),
    [
        (lambda x, y: {"x": x, "y": y, "x_extra": x}, "left.npz: x_extra not used"),
        (lambda x, y: {"x": x, "y": y - 1}, "-1 is trained as a class"),
    ],
)
def test_arrays_that_may_be_misread_get_a_warning(tmp_path, convert, warning):
    assert warning in dataset_of(tmp_path / "odd", convert).warnings[0]


def test_val_arrays_serve_as_the_test_part(tmp_path):
    dataset = dataset_of(tmp_path / "val", lambda x, y: {"x": x[:4], "y": y[:4], "x_val": x[4:], "y_val": y[4:]})
    assert [len(split.samples) for split in dataset.domains[0].splits] == [4, 2]
