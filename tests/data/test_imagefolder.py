"""A table of images for each part, as in Hugging Face's imagefolder."""

import re

import pandas as pd
import pytest

from data_making import SITES, configure, fingerprint, follow, loose_images, refusal, save_rows, sizes
from making import CLASSES, picture
from mudabench.data.load import load_dataset

COLUMNS = ["file_name", "label", "domain"]
WHOLE = {site: [3, 3] for site in SITES}


def write_parts(root, table="{part}/metadata.csv", columns=COLUMNS, sites=(SITES, SITES), parts=("train", "test")):
    """Both parts use the same file names, for different images."""
    for part, part_sites in zip(parts, sites, strict=True):
        rows = [[f"{site}{n}.png", label, site] for site in part_sites for n, label in enumerate(CLASSES)]
        for row in rows:
            picture(root / part / row[0], CLASSES.index(row[1]))
            row[0] = row[0] if "/" in table else f"{part}/{row[0]}"
        frame, file = pd.DataFrame(rows, columns=columns), root / table.format(part=part)
        if file.suffix == ".jsonl":
            frame.to_json(file, orient="records", lines=True)
        elif file.suffix == ".parquet":
            frame.to_parquet(file)
        else:
            frame.to_csv(file, index=False)
    return root


@pytest.mark.parametrize("wrapper", ["", "data"])
@pytest.mark.parametrize(
    "table", ["{part}/metadata.csv", "{part}/metadata.jsonl", "{part}/metadata.parquet", "{part}.csv"]
)
def test_all_parts_are_read(tmp_path, table, wrapper):
    write_parts((root := tmp_path / "hub") / wrapper, table)
    dataset = load_dataset(root)
    assert (sizes(dataset), dataset.classes, dataset.warnings) == (WHOLE, CLASSES, ())
    rows = [
        [f"{part}/{site}{n}.png", label, site, part]
        for part in ("train", "test")
        for site in SITES
        for n, label in enumerate(CLASSES)
    ]
    save_rows(root / wrapper / "manifest.csv", [["path", "label", "domain", "split"], *rows])
    assert fingerprint(root) == dataset.fingerprint


@pytest.mark.parametrize("wrapper", ["", "train"])
def test_one_table(tmp_path, wrapper):
    rows = loose_images(root := tmp_path / "hub" / wrapper)
    pd.DataFrame(rows, columns=COLUMNS).to_json(root / "metadata.jsonl", orient="records", lines=True)
    assert sizes(load_dataset(tmp_path / "hub")) == {site: [6] for site in SITES}


def test_only_the_columns_that_are_still_unknown_are_asked_for(tmp_path):
    root = write_parts(tmp_path / "hub", columns=["file_name", "finding", "hospital"])
    [line] = re.findall(r"columns\..+", refusal(configure(root, 'columns.label = "finding"')))
    assert sizes(load_dataset(configure(root, 'columns.label = "finding"', line))) == WHOLE


def test_a_domain_that_is_only_in_the_test_folder(tmp_path):
    root = write_parts(tmp_path / "hub", sites=(SITES[:2], SITES[1:]))
    assert sizes(follow(root, refusal(root), r'columns.split = ""')) == {"east": [3], "north": [6], "west": [3]}


def test_parts_with_class_folders_can_still_be_the_domains(tmp_path):
    for part in ("train", "validation"):
        rows = [[f"{name}/1.png", name] for name in CLASSES]
        for path, _ in rows:
            picture(tmp_path / "visda" / part / path)
        save_rows(tmp_path / "visda" / part / "metadata.csv", [COLUMNS[:2], *rows])
    dataset = follow(tmp_path / "visda", refusal(tmp_path / "visda"), r'manifest = ""')
    assert sizes(dataset) == {"train": [3], "validation": [3]}


def test_a_parts_empty_table_is_named(tmp_path):
    (write_parts(tmp_path / "hub") / "train/metadata.csv").write_text("")
    assert "train/metadata.csv" in refusal(tmp_path / "hub").splitlines()[0]
