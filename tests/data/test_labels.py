"""Labels that disagree between domains or collapse within one, and the settings that settle them."""

import numpy as np
import pytest

from data_making import (
    SITES,
    array_sites,
    configure,
    fingerprint,
    follow,
    loose_images,
    refusal,
    save_rows,
    table_rows,
    write_sites,
)
from making import image_tree, mentions
from mudabench.data.load import load_dataset

LOOKALIKES = ("a", "A", "1", "01", "1.0")


def as_manifest(root):
    save_rows(root / "manifest.csv", [["path", "label", "domain"], *loose_images(root, LOOKALIKES, each=1)])


def as_lists(root):
    rows = loose_images(root, LOOKALIKES, each=1)
    for site in SITES:
        save_rows(root / f"{site}.txt", [row[:2] for row in rows if row[2] == site], " ")


def as_arrays(root):
    array_sites(root, lambda site, x, y: (x, np.array(LOOKALIKES)[y]), classes=5)


def as_tables(root):
    def save(path, x, y):
        save_rows(path.with_suffix(".csv"), [[*"uvwxyz"[:5], "z", "label"], *table_rows(x, np.resize(LOOKALIKES, 12))])

    write_sites(root, save)


@pytest.mark.parametrize(
    "write", [as_manifest, as_lists, as_arrays, as_tables, lambda r: image_tree(r, SITES, LOOKALIKES, 1)]
)
def test_labels_that_look_alike_are_never_merged_in_silence(tmp_path, write):
    write(root := tmp_path / "data")
    message = refusal(root)
    assert "'01'" in message
    assert sorted(follow(root, message, 'spellings = "distinct"').classes) == sorted(LOOKALIKES)
    assert len(follow(root, message, 'spellings = "merge"').classes) == 2


def test_a_rare_spelling_is_merged_and_named(tmp_path):
    names = np.array(["cat", "dog", "Cat"])
    clean = array_sites(tmp_path / "clean", lambda site, x, y: (x, names[y]), classes=2)
    slip = array_sites(tmp_path / "slip", lambda site, x, y: (x, names[[2 * (site == "west"), *y[1:]]]), classes=2)
    dataset = load_dataset(slip)
    assert dataset.fingerprint == fingerprint(clean)
    assert mentions(dataset.warnings[0], "west", "'Cat' / 'cat'", "one class")


@pytest.mark.parametrize(("first", "others", "classes"), [(1, 0, 5), (0, 1, 5), (1, 0, 2)])
def test_a_domain_that_counts_from_elsewhere_is_refused_and_can_be_lined_up(tmp_path, first, others, classes):
    clean = array_sites(tmp_path / "clean", lambda site, x, y: (x, y + others), classes=classes)
    root = array_sites(tmp_path / "odd", lambda s, x, y: (x, y + (first if s == "west" else others)), classes=classes)
    message = refusal(root)
    assert message.startswith(f"The labels of west run from {first} to")
    assert "shift by one" in message
    mended = follow(root, message, r"first_label = \{.+?\}")
    assert (mended.fingerprint, mended.warnings) == (fingerprint(clean), ())
    assert len(follow(root, message, r"first_label = \d").classes) == classes + 1


@pytest.mark.parametrize(("classes", "odd"), [(2, [-1, 1]), (10, [10, *range(1, 10)])])
def test_other_codes_for_the_same_classes_are_refused_and_can_be_relabelled(tmp_path, classes, odd):
    root = array_sites(tmp_path / "odd", lambda s, x, y: (x, np.array(odd)[y] if s == "west" else y), classes=classes)
    mended = follow(root, refusal(root), r"relabel = \{.+?\} \}")
    assert mended.fingerprint == fingerprint(array_sites(tmp_path / "clean", classes=classes))


def test_a_test_part_that_counts_from_elsewhere_is_refused(tmp_path):
    root = write_sites(tmp_path / "data", lambda path, x, y: np.savez(path, x=x, y=y, x_test=-x, y_test=y + 1))
    assert mentions(refusal(root), "0 to 2", "training", "1 to 3", "test")


@pytest.mark.parametrize(
    ("west", "warning"),
    [
        ([2, 3, 4, 5], "east and west have 4 classes each"),
        ([1, 2, 3, 3], "west has no label 0"),
        (["a", "b", "c", "d"], "use relabel"),
        ([0, 1, 3, 3], None),
    ],
)
def test_domains_with_different_classes_are_read_and_doubtful_ones_pointed_out(tmp_path, west, warning):
    root = array_sites(tmp_path / "data", lambda s, x, y: (x, np.array(west)[y] if s == "west" else y), classes=4)
    assert [warning in line for line in load_dataset(root).warnings[:1]] == [True] * bool(warning)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("array = 'features'", "Unknown setting 'array'. Did you mean 'arrays'?"),
        ("arrays = features", "is not TOML"),
        ("arrays = 'sounds'", 'arrays must be "images" or "features" or "signals"'),
        ("pixel_range = [9, 1]", "pixel_range must be black and white"),
        ("first_label = { wset = 1 }", "Unknown domain 'wset'. Did you mean 'west'?"),
        ("first_label = { west = 1 }", "gives west a first_label of 1, but it has the label 0"),
        ("relabel.west.7 = 0", "relabels '7' in west, which has no such label"),
        ("label = 'last'", "write columns.label"),
        ("[columns]\nlabel = 3\narrays = 'features'", "arrays stands under [columns]"),
        ("manifest = 'gone.csv'", "names the manifest gone.csv, which is not in"),
        ("lists = 'splits/{domain}.txt'", "no list in"),
        pytest.param("#" * 2**21, "the limit for settings", id="too large"),
    ],
)
def test_a_fault_in_the_settings_is_named(tmp_path, text, message):
    assert message in refusal(configure(array_sites(tmp_path / "data"), text))
