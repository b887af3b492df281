"""A part of a domain never becomes a domain or a class, and no image is left out unannounced."""

import numpy as np
import pytest

import mudabench
from data_making import load_unlabelled, sizes
from making import image_tree, mentions, picture
from mudabench.data.load import load_dataset

SITES = ("north", "south")


@pytest.mark.parametrize("parts", [("train", "val"), ("train", "test", "val")])
def test_a_validation_list_is_the_test_part_or_is_left_out(tmp_path, parts):
    root = image_tree(tmp_path / "data", SITES)
    for site in SITES:
        for index, part in enumerate(parts):
            images = root.glob(f"{site}/*/frame {index}.png")
            (root / f"{site}_{part}.txt").write_text("".join(f"{path} {path.parent.name}\n" for path in images))
    dataset = load_dataset(root)
    assert sizes(dataset) == dict.fromkeys(SITES, [3, 3])  # noqa: RUF024
    assert all("frame 1" in name for name in dataset.domains[0].test.samples.names)
    assert any("north_val.txt is not used" in line for line in dataset.warnings) == ("test" in parts)


def test_a_folder_beside_train_and_test_is_left_out(tmp_path):
    for site in SITES:
        image_tree(tmp_path / "data" / site, ["train", "test", "rejected"], ["bike", "mug"])
    dataset = load_dataset(tmp_path / "data")
    assert dataset.classes == ("bike", "mug")
    assert "north/rejected is not used" in dataset.warnings[0]


def test_parts_in_separate_array_files_are_refused_and_x_beside_x_test_is_the_training_part(tmp_path):
    random, root = np.random.default_rng(0), tmp_path / "work"
    for site in SITES:
        np.savez(root / site, x=random.random((4, 5)), y=[0, 1, 0, 1], x_test=random.random((2, 5)), y_test=[0, 1])
    assert sizes(load_dataset(root)) == {"north": [4, 2], "south": [4, 2]}
    np.savez(root / "north_val", x=random.random((2, 5)), y=[0, 1])
    with pytest.raises(mudabench.MudabenchError, match="parts of one domain"):
        load_dataset(root)


def test_pictures_that_are_not_used_are_named(tree, caplog):
    (tree / "phone").mkdir()
    (tree / "phone" / "one.HEIC").write_bytes(b"x")
    assert "phone: one.HEIC cannot be read" in load_dataset(tree).warnings[0]
    load_unlabelled(tree)
    assert "one.HEIC" in caplog.text

    rows = [f"{path},{path.parent.name},{path.parts[-3]}" for path in tree.glob("[ad]*/*/*")]
    (tree / "manifest.csv").write_text("\n".join(["path,label,domain", *rows]))
    assert "webcam is not used: manifest.csv lists none of its images." in load_dataset(tree).warnings


def test_a_missing_file_is_not_taken_for_one_that_another_line_names(tree):
    (tree / "dslr.txt").write_text("dslr/batch2/mug/frame 0.png mug\ndslr/mug/frame 0.png mug\n")
    with pytest.raises(mudabench.MudabenchError, match="line 1: dslr/batch2"):
        load_dataset(tree)


def test_folders_that_are_dates_and_not_classes_are_pointed_out(tree):
    for month in ("2024-01", "2024-02"):
        picture(tree / "new" / month / "one.png")
    assert mentions(load_dataset(tree).warnings[0], "new's classes", "2024-01, 2024-02")
