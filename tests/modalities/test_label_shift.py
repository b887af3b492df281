"""Which images a label shift keeps, and that a run sees nothing else."""

import contextlib
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import mudabench
from making import cli, feature_files, image_tree
from mudabench.core.errors import UsageError
from mudabench.data.arrays.sparse import SparseRows
from mudabench.data.dataset import Domain, Split
from mudabench.data.samples import ArrayRows
from mudabench.modalities import thinning
from mudabench.protocols.conditions import CONDITIONS

SIZES = st.lists(st.integers(1, 300), min_size=2, max_size=12)


def thinned(target, shift):
    return thinning.thinned(target, {CONDITIONS["label_shift"]: shift})


def domain(sizes, test_sizes=None, name="site"):
    def split(counts):
        labels = np.random.default_rng(0).permutation(np.repeat(2 * np.arange(len(counts)), counts))
        names = list(map(str, range(len(labels))))
        return Split(samples=ArrayRows(names, [name.encode() for name in names], labels[:, None]), labels=labels)

    return Domain(name=name, abbreviation="S", train=split(sizes), test=test_sizes and split(test_sizes))


def counts(split, classes):
    assert list(split.samples.array()[:, 0]) == list(split.labels)
    return np.bincount(split.labels, minlength=2 * classes)[::2]


@given(st.integers(2, 12), st.integers(0, 9))
def test_tail_keeps_each_ranks_share_and_thins_the_test_part_alike(classes, draw):
    kept = thinned(domain([2000] * classes, [400] * classes), f"tail:{draw}")
    train, test = counts(kept.train, classes), counts(kept.test, classes)
    shares = [0.05 ** (rank / (classes - 1)) for rank in range(classes)]
    assert list(train[np.argsort(-train)]) == [round(2000 * share) for share in shares]
    assert list(test[np.argsort(-train)]) == [round(400 * share) for share in shares]


@given(SIZES.filter(lambda sizes: len(sizes) > 2), st.integers(0, 9))
def test_half_keeps_whole_classes_and_tail_loses_none(sizes, draw):
    whole = domain(sizes, sizes)
    half = thinned(whole, f"half:{draw}")
    kept = counts(half.train, len(sizes))
    assert np.count_nonzero(kept) == math.ceil(len(sizes) / 2)
    assert all(count in (0, size) for count, size in zip(kept, sizes, strict=True))
    assert list(counts(half.test, len(sizes))) == list(kept)
    assert counts(thinned(whole, f"tail:{draw}").train, len(sizes)).all()


@pytest.mark.parametrize("alpha", [1, 10])
def test_dirichlet_mixes_have_its_mean_and_variance_and_are_as_large_as_can_be(alpha):
    sizes = np.array([1000, 600, 400])
    whole, shares, mixes = domain(list(sizes), list(sizes // 2)), sizes / sizes.sum(), []
    for draw in range(150):
        try:
            kept = thinned(whole, f"dirichlet-{alpha}:{draw}")
        except UsageError:  # it left a single class
            continue
        train, test = counts(kept.train, 3), counts(kept.test, 3)
        assert (sizes - train).min() in (0, 1)
        assert test / test.sum() == pytest.approx(train / train.sum(), abs=0.02)
        mixes.append(train / train.sum())
    assert len(mixes) >= 148
    assert np.mean(mixes, axis=0) == pytest.approx(shares, abs=0.05)
    assert np.var(mixes, axis=0) == pytest.approx(shares * (1 - shares) / (3 * alpha + 1), rel=0.35)


def test_half_of_two_classes_is_refused_before_anything_runs(tmp_path, results):
    data = feature_files(tmp_path / "data", classes=2)
    result = cli("run", "--dataset", data, "--protocol", "source-combine", "--method", "gfk", "--label-shift", "half")
    assert (result.exit_code, "a single class" in result.stderr, results.exists()) == (2, True, False)


@given(SIZES, st.sampled_from(["half", "dirichlet-0.01", "dirichlet-0.5"]), st.integers(0, 9))
def test_no_shift_leaves_a_single_class_to_score(sizes, shift, draw):
    with contextlib.suppress(UsageError):
        assert len(set(thinned(domain([300] * len(sizes), sizes), f"{shift}:{draw}").scored.labels)) > 1


def test_the_draw_and_the_targets_name_choose_the_images():
    def kept(shift, name="site"):
        return thinned(domain([50] * 6, name=name), shift).train.samples.names

    assert kept("tail") == kept("tail:0") == kept("tail", "Site")
    assert len({kept("tail"), kept("tail:1"), kept("tail", "other")}) == 3


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("TAIL:0", "tail"),
        (" half : 02", "half:2"),
        ("Dirichlet-1.0", "dirichlet-1"),
        ("dirichlet-.50", "dirichlet-0.5"),
    ],
)
def test_a_shift_has_one_stored_name(typed, stored):
    assert CONDITIONS["label_shift"].spelled(typed) == stored


def predictions(data, **options):
    options = {"protocol": "multi-source", "seed": 0, "steps": 6, "quiet": True} | options
    runs = mudabench.run(dataset=data, **options).drop_duplicates("run_id")
    assert set(runs.status) == {"done"}
    return [mudabench.predict(Path("results/runs", run_id)) for run_id in runs.run_id]


@pytest.mark.parametrize("shift", ["tail", "half:1", "dirichlet-1"])
@pytest.mark.parametrize(
    "track", [{"backbone": "cnn-mini"}, {"backbone": "pixels", "track": "frozen"}], ids=["full", "frozen"]
)
def test_a_run_predicts_as_on_a_copy_with_only_the_kept_images(tmp_path, shift, track):
    tree = image_tree(tmp_path / "sites", each=8)
    options = {"method": "dan,dctn", "target": "dslr", "save_embeddings": True} | track
    first, second = predictions(tree, label_shift=shift, **options)
    [other_seed] = predictions(tree, label_shift=shift, **options | {"method": "source-only", "seed": 1})
    assert list(first.path) == list(second.path) == list(other_seed.path)
    assert 1 < len(first) < 24

    copy = shutil.copytree(tree, tmp_path / "copy")
    for image in set(copy.glob("dslr/*/*")) - {copy / path for path in first.path}:
        image.unlink()
    assert all(map(lambda ours, theirs: ours.equals(theirs), (first, second), predictions(copy, **options)))


def test_a_thinned_target_is_scaled_by_its_own_statistics(tmp_path):
    data = feature_files(tmp_path / "data")
    options = {"protocol": "source-combine", "method": "dan,tca", "target": "c", "settings": {"normalize": "histogram"}}
    shifted = predictions(data, label_shift="tail", **options)
    rows = [int(path.rpartition(":")[2]) for path in shifted[0].path]
    np.savez(data / "c.npz", **{name: array[rows] for name, array in np.load(data / "c.npz").items()})
    for ours, theirs in zip(shifted, predictions(data, **options), strict=True):
        assert ours.drop(columns="path").equals(theirs.drop(columns="path"))


def test_a_target_with_no_labels_cannot_be_thinned(tmp_path):
    data = feature_files(tmp_path / "data")
    np.savez(data / "c.npz", x=np.load(data / "c.npz")["x"])
    result = cli("run", "--dataset", data, "--protocol", "source-combine", "--method", "dan", "--label-shift", "tail")
    assert (result.exit_code, "c has none" in result.stderr) == (2, True)


def test_three_sources_run_under_both_kinds_of_shift_at_once(tmp_path):
    data = feature_files(tmp_path / "data", sizes=(60,) * 4, classes=6)
    [table] = predictions(data, method="dctn", target="d", shift="disjoint", label_shift="half")
    heads = np.load(next(Path("results").glob("runs/*/predictions.npz")))["last"][1:]
    assert len(table) == 30
    assert [set(head // 2) for head in heads] == [{0}, {1}, {2}]


def test_sparse_features_stay_sparse():
    names = list("abcdefgh")
    samples = ArrayRows(names, [name.encode() for name in names], SparseRows(scipy.sparse.eye(8, 10**9, format="csr")))
    kept = thinned(Domain(name="a", abbreviation="A", train=Split(samples=samples, labels=np.arange(8) % 4)), "half")
    assert list(kept.train.samples.array().matrix.indices) == list(map(names.index, kept.train.samples.names))
