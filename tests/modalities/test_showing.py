"""How a modality shows a row, and which columns it says differ at a new site."""

import numpy as np
import pandas as pd
import scipy.sparse

from data_making import wards
from making import mentions
from mudabench.data.load import load_dataset
from mudabench.modalities.problem import find_domain


def at_west(root):
    """Return the changes at the site west by their names, and its first sample with that sample's row."""
    dataset = load_dataset(root)
    west = find_domain(dataset, "west")
    differences = dataset.modality.differences([each for each in dataset.domains if each is not west], west)
    [sample] = dataset.modality.show(west, [0], 128)
    row = int(west.train.samples.names[0].partition(":")[2])
    return {name: values for name, *values in differences.changes}, sample, row


def test_sites_that_are_alike_have_no_differences(tmp_path):
    assert at_west(wards(tmp_path / "data"))[0] == {}


def test_categories_gaps_and_stuck_columns_are_described_in_their_own_terms(tmp_path):
    def change(table, site):
        if site != "west":
            return table.assign(arm=["left", "right"] * 60)
        return table.assign(arm=["left", *["right"] * 9] * 12, weight=np.nan, marker=1234.5)

    changes, sample, row = at_west(wards(tmp_path / "data", change))
    assert set(changes) == {"weight", "marker", "arm"} and list(changes)[-1] == "arm"
    assert mentions(" ".join(changes["arm"]), "right", "50%", "right", "90%")
    assert mentions(" ".join(changes["weight"]), "median", "always missing")
    assert mentions(changes["marker"][1], "always", "1,234")
    written = pd.read_csv(tmp_path / "data/west.csv", dtype=str).fillna("missing").drop(columns="label").iloc[row]
    assert dict(sample.cells) == {name: cell.removesuffix(".0") for name, cell in written.items()}


def test_a_sparse_row_shows_only_the_cells_that_are_not_zero(tmp_path):
    from sklearn.datasets import dump_svmlight_file

    (tmp_path / "data").mkdir()
    for seed, site in enumerate(("east", "north", "west")):
        x = scipy.sparse.random(80, 3000, 0.002, random_state=seed).ceil().tolil()
        x[:, 2499] = 3 if site == "west" else 1
        dump_svmlight_file(x.tocsr(), np.arange(80) % 2, str(tmp_path / f"data/{site}.svmlight"), zero_based=False)
    changes, sample, row = at_west(tmp_path / "data")
    assert list(changes) == ["column 2500"]
    assert dict(sample.cells) == {f"column {at + 1}": f"{x[row, at]:g}" for at in x.rows[row]}
