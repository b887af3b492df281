"""Labels that are numbers: which are classes, how they are spelled, and what is said when some are missing."""

import numpy as np
import pandas as pd
import pytest

from data_making import SITES, array_sites, clusters, configure, fingerprint, follow, refusal, sizes
from making import mentions
from mudabench.data.load import load_dataset


def table(site, labels):
    return pd.DataFrame(clusters(site, (2,), count=len(labels))[0], columns=["a", "b"]).assign(label=labels)


def labelled(root, labels_of):
    root.mkdir(exist_ok=True)
    for site in SITES:
        table(site, labels_of(site)).to_csv(root / f"{site}.csv", index=False)
    return root


@pytest.mark.parametrize(
    ("written", "shown"),
    [(["007", "010"], ("007", "010")), (["7.0", "10.0"], ("7", "10")), (["+7", "1e1"], ("7", "10"))],
)
def test_the_spelling_of_a_whole_number_changes_no_fingerprint(tmp_path, written, shown):
    dataset = load_dataset(labelled(tmp_path / "written", lambda site: written * 6))
    assert dataset.classes == shown
    assert dataset.fingerprint == fingerprint(labelled(tmp_path / "plain", lambda site: [7, 10] * 6))


def test_codes_with_decimals_are_classes_as_they_are_written(tmp_path):
    codes = ["038.9", "250.1", "250.10", "401.9", "486"]
    assert sorted(load_dataset(labelled(tmp_path, lambda site: codes * 3)).classes) == codes


def test_a_code_is_one_class_however_each_site_stores_it(tmp_path):
    root = labelled(tmp_path, lambda site: ["401.90" if site == "east" else "401.9", "486"] * 6)
    table("south", np.float32([401.9, 486] * 6)).to_parquet(root / "south.parquet")
    assert load_dataset(root).classes == ("486", "401.9")
    arrays = array_sites(tmp_path / "arrays", lambda site, x, y: (x, np.float32([401.9, 486, 0.1])[y]))
    assert load_dataset(arrays).classes == ("486", "0.1", "401.9")


def test_a_lone_fraction_among_whole_numbers_is_a_slip(tmp_path):
    root = labelled(tmp_path, lambda site: [0, 1] * 5 + [1, 1.5 if site == "north" else 0])
    assert mentions(refusal(root), "1.5", "north.csv:11", "whole number")


@pytest.mark.parametrize("decimals", [1, 4], ids=["values repeat", "values differ"])
def test_measurements_are_refused_until_they_are_binned(tmp_path, decimals):
    def stay(site):
        return np.random.default_rng(list(site.encode())).normal(5, 0.6, 150).round(decimals)

    arrays = array_sites(tmp_path / "arrays", lambda site, x, y: (x, stay(site)), count=150)
    for root in (labelled(tmp_path / "tables", stay), arrays):
        message = refusal(root)
        assert all(words in message for words in ("look like measurements", "only classifies", "bin them"))
        assert len(follow(root, message, 'spellings = "distinct"').classes) > 20
    binned = labelled(tmp_path / "binned", lambda site: pd.cut(stay(site), [0, 5, 10]))
    assert len(load_dataset(binned).classes) == 2


@pytest.mark.parametrize(("by", "count"), [("domain", "east.csv has 6 rows with no"), ("file", "6 rows in 3 tables")])
def test_rows_without_a_label_are_counted_at_all_sites_and_may_be_left_out(tmp_path, by, count):
    tables = {site: table(site, [None] * gaps + ["p", "q"] * 6) for gaps, site in enumerate(SITES, start=1)}
    tables["south"] = table("south", [None] * 12)  # an unlabelled domain, which does not count
    joined = pd.concat(rows.assign(domain=site) for site, rows in tables.items())

    def save(rows):
        for site, own in rows.groupby("domain") if by == "file" else [("east", rows)]:
            own.to_csv(tmp_path / f"{site}.csv", index=False)
        return configure(tmp_path)

    message = refusal(save(joined))
    assert (count in message, "leave them out" in message) == (True, True)
    mended = save(joined[joined.label.notna() | (joined.domain == "south")])
    assert sizes(load_dataset(mended)) == {site: [12] for site in tables}
