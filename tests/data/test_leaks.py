"""Which equal samples are copies, and which are equal by chance."""

import hashlib

import numpy as np
import pytest
from scipy import sparse

from mudabench.data.arrays.sparse import SparseRows
from mudabench.data.samples import ArrayRows
from mudabench.modalities.features.modality import FeatureModality
from mudabench.modalities.images.modality import ImageModality

TRIALS = 200


def samples(rows, keep_sparse=False, ids=()):
    rows = np.asarray(rows, np.float32) + 0  # -0.0 has other bytes than 0.0
    digests = [hashlib.sha256(row.tobytes()).digest() for row in rows]
    return ArrayRows([""] * len(rows), digests, SparseRows(sparse.csr_matrix(rows)) if keep_sparse else rows, ids)


def is_copy(target, source, **options):
    ours = samples(target, **options)
    copied = FeatureModality().copied_digests(ours, samples(source, **options))
    return np.array([digest in copied for digest in ours.digests])


def answers(random, size, width, shift):
    return random.integers(2, size=(size, 1)) ^ (random.random((size, width)) < 0.3 - 0.15 * shift)


def symptoms(random, size, width, shift):
    return random.random((size, 2 * width)) < 0.15 - 0.1 * shift


def ratings(random, size, width, shift):
    return (random.normal(shift / 2, 1, (size, 1)) + random.normal(0, 0.8, (size, width // 2 + 1))).round().clip(-2, 2)


def counts(random, size, width, shift):
    return random.poisson(random.lognormal(shift / 2 - 0.7, 1, (size, 1)), (size, width))


def bodies(random, size, width, shift):
    """The last column follows from the others, so a row is far commoner than its values make it look."""
    height, weight = random.normal(170 + 5 * shift, 9, size).round(), random.normal(75, 12, size).round()
    return np.column_stack([height, weight, (1e4 * weight / height**2).round(1)])


def measurements(random, size, width, shift):
    values = random.normal(shift, 1, (size, width)).round(random.integers(2, 5))
    return np.where(random.random(values.shape) < 0.02, np.nan, values)


def random_sites(seed, kinds, widths, sizes):
    random = np.random.default_rng(seed)
    kind, width = kinds[seed % len(kinds)], random.integers(*widths)
    shifts = random.permutation([0, random.choice([0, 0.5, 1])])
    return [kind(random, random.integers(*sizes), width, shift) for shift in shifts]


DISCRETE = (answers, symptoms, ratings, counts, bodies)


def test_rows_that_are_equal_by_chance_are_seldom_called_a_leak():
    pairs = [random_sites(seed, DISCRETE, (3, 15), (30, 1000)) for seed in range(TRIALS)]
    overlapping = sum(not set(samples(ours).digests).isdisjoint(samples(theirs).digests) for ours, theirs in pairs)
    assert overlapping > 0.9 * TRIALS
    assert sum(is_copy(*pair).any() for pair in pairs) <= 0.02 * TRIALS


def test_half_a_target_of_few_values_is_found_in_a_source():
    found = 0
    for seed in range(TRIALS):
        target, source = random_sites(seed, DISCRETE, (10, 15), (400, 1000))
        half = len(target) // 2
        found += is_copy(target, np.concatenate([source, target[:half]]))[:half].all()
    assert found >= 0.95 * TRIALS


@pytest.mark.parametrize("logged", [1, 2], ids=["logged once", "logged twice"])
def test_one_copied_row_of_measurements_is_found_and_no_other(logged):
    found = 0
    for seed in range(TRIALS):
        target, source = (rows.repeat(logged, 0) for rows in random_sites(seed, [measurements], (4, 12), (30, 600)))
        found += np.flatnonzero(is_copy(target, np.concatenate([source, target[:1]]))).tolist() == [*range(logged)]
    assert found >= 0.98 * TRIALS


@pytest.mark.parametrize("share", [0.1, 0.5, 0.85, 1])
def test_any_share_of_a_sensor_that_is_logged_twice_is_found(share):
    target, source = np.random.default_rng(0).normal(size=(2, 300, 4)).round(3).repeat(2, axis=1)
    copied = round(share * len(target))
    assert np.flatnonzero(is_copy(target, np.concatenate([source, target[:copied]]))).tolist() == [*range(copied)]


@pytest.mark.parametrize("keep_sparse", [False, True])
def test_a_copied_document_is_found_and_an_empty_one_is_not(keep_sparse):
    target, source = np.random.default_rng(0).poisson(0.02, (2, 200, 2000))
    target[1] = source[1] = 0
    source[0] = target[0]
    assert np.flatnonzero(is_copy(target, source, keep_sparse=keep_sparse)).tolist() == [0]


def test_an_image_is_a_copy_however_often_images_repeat():
    images = np.arange(9, dtype=np.uint8).repeat(2).reshape(-1, 1, 1)
    target, source = samples(images[:10]), samples(images[9:])
    assert ImageModality().copied_digests(target, source) == {target.digests[-1]}


def test_sites_of_one_constant_row_are_equal_by_chance():
    assert not is_copy(np.ones((20, 3)), np.ones((30, 3))).any()


def test_a_site_of_three_rows_is_found_in_another():
    assert is_copy(np.eye(3), np.eye(3)).all()


def petals(random, size, narrow=False):
    return (random.integers(2, size=(size, 1)) + random.normal(0, 0.2 if narrow else 0.35, (size, 4))).round(1)


def vitals(random, size, narrow=False):
    age, sex = random.integers(60 if narrow else 20, 90, size), random.integers(2, size=size)
    return np.column_stack([age, sex, random.normal([12, 8], [1, 0.7] if narrow else [1.5, 1], (size, 2)).round()])


@pytest.mark.parametrize(("kind", "size", "source_size"), [(petals, 200, 5000), (vitals, 300, 3000)])
def test_half_a_target_is_found_in_a_much_larger_source_and_a_narrow_target_is_not(kind, size, source_size):
    for seed in range(10):
        random = np.random.default_rng(seed)
        target, source = kind(random, size), kind(random, source_size)
        assert is_copy(target, np.concatenate([source, target[: size // 2]]))[: size // 2].all()
        assert not is_copy(target, source).any()
        assert not is_copy(kind(random, size, narrow=True), source).any()


def test_an_equal_row_is_a_copy_if_its_id_is_equal_too():
    target, source = answers(np.random.default_rng(0), 600, 6, 0).reshape(2, 300, 6)
    source[:5] = target[:5]
    ours = samples(target, ids=[f"T{row}" for row in range(300)])
    ids = [f"S{row}" for row in range(300)]
    assert not FeatureModality().copied_digests(ours, samples(source, ids=ids))
    assert FeatureModality().copied_digests(ours, samples(source, ids=[*ours.ids[:5], *ids[5:]])) == set(
        ours.digests[:5]
    )


def test_ids_that_count_the_rows_of_sorted_tables_show_no_leak():
    random = np.random.default_rng(0)
    sites = [sorted(answers(random, size, 2, 0).tolist()) for size in (300, 310)]
    ours, theirs = (samples(rows, ids=list(map(str, range(len(rows))))) for rows in sites)
    assert not FeatureModality().copied_digests(ours, theirs)


@pytest.mark.parametrize(("value", "ours", "theirs"), [(0, 1, 1), (0, 6, 6), (5.987, 2, 2), (5.987, 1, 12)])
def test_rows_of_zeros_or_imputed_means_are_no_copies(value, ours, theirs):
    target, source = np.random.default_rng(0).gamma(2, 3, (2, 300, 8)).round(2)
    target[:ours] = source[:theirs] = value
    source[-1] = target[-1]
    assert np.flatnonzero(is_copy(target, source)).tolist() == [299]


@pytest.mark.parametrize("keep_sparse", [False, True])
def test_a_copied_row_of_measurements_is_found_even_if_it_repeats(keep_sparse):
    target, source = np.random.default_rng(0).gamma(2, 3, (2, 300, 8)).round(2)
    target[:2] = source[:3] = target[0]
    assert np.flatnonzero(is_copy(target, source, keep_sparse=keep_sparse)).tolist() == [0, 1]


def test_a_repeated_row_of_each_columns_mean_is_no_copy():
    target, source = np.random.default_rng(0).gamma(2, np.arange(1, 9), (2, 300, 8)).round(2)
    target[:3] = source[:4] = source.mean(axis=0)
    assert not is_copy(target, source).any()
