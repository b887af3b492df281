"""The scaling of feature files, the filling of gaps, and domains in other units."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from sklearn.datasets import dump_svmlight_file
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

import mudabench
from data_making import SITES, array_sites, clusters, save_npz, write_sites
from mudabench.data.arrays.sparse import SparseRows
from mudabench.execution.job import Execution
from mudabench.modalities.features.moments import SelectedRows
from mudabench.modalities.features.scaling import Scaling, automatic_scaling, fit_scalings
from mudabench.modalities.problem import build_problem
from mudabench.planning.plan import make_plan
from mudabench.planning.request import Request
from mudabench.planning.suites import load_suite
from mudabench.store.results import PUBLISHED, read_results

CPU = torch.device("cpu")
TASK = {"protocol": "source-combine", "method": "source-only", "target": "west", "seed": 0, "steps": 10}


def planned(root, **options):
    return make_plan([Request.parse(TASK | {"dataset": root} | options)], Execution(), CPU)


def trained(root, **options):
    """Each method's folder."""
    results = Path(f"results of {root.name}")
    mudabench.run(**TASK | options, dataset=root, results_dir=results, device="cpu", quiet=True)
    return {run.record.spec.method.name: run.origin for run in read_results(results).runs}


def whole(x):
    return SelectedRows(x, np.arange(len(x)))


def as_sparse(x):
    return SparseRows(scipy.sparse.csr_array(x))


def counts(site, width=300):
    return np.random.default_rng(list(site.encode())).poisson(0.2, (12, width)).astype(np.float32), np.arange(12) % 3


@pytest.mark.parametrize("form", [np.asarray, as_sparse])
def test_standard_and_counts_are_what_scikit_learn_computes(form):
    first, second, target = (counts(site, 20)[0] + np.eye(12, 20, dtype=np.float32) for site in SITES)
    first[0, 1] = second[3, 2] = target[5, 1] = np.nan
    target[6] = 0
    sources, pooled = [whole(form(first)), whole(form(second))], np.concatenate([first, second])
    filled = SimpleImputer().fit(pooled).transform(target)
    expected = {
        "none": filled,
        "log": np.log1p(filled),
        "counts": normalize(np.log1p(filled)),
        "histogram": StandardScaler().fit_transform(normalize(filled, "l1")),
        "standard": np.nan_to_num(StandardScaler().fit(pooled).transform(target)),
        "zscore": make_pipeline(StandardScaler(), SimpleImputer(strategy="constant")).fit_transform(target),
    }
    for name, by_reference in expected.items():
        scaling = fit_scalings(name, sources, {"west": form(target)})["west"]
        np.testing.assert_allclose(scaling.of_domain(form(target))[:], by_reference, atol=1e-5, err_msg=name)
        np.testing.assert_allclose(scaling.of_rows(target), by_reference, atol=1e-5, err_msg=name)


def test_a_column_that_is_constant_or_empty_in_the_sources_is_ignored():
    source = np.float32([[0.1, np.nan, 0, row] for row in range(7)])
    scaling = fit_scalings("standard", [whole(source)], {"west": source})["west"]
    np.testing.assert_allclose(scaling.of_rows(np.float32([[1e9, 5, -3, 5]])), [[0, 0, 0, 1]])


def test_enormous_sparse_features_are_scaled_with_no_dense_copy():
    rows = SparseRows(scipy.sparse.eye_array(50_000, 100_000))  # 20 GB if dense
    for name, first in {"counts": 1, "standard": 49_999**0.5, "zscore": 49_999**0.5}.items():
        scaled = fit_scalings(name, [whole(rows)], {"west": rows})["west"].of_domain(rows)
        assert scaled[:2][0, 0] == pytest.approx(first)


def test_counts_are_hundreds_of_columns_of_whole_numbers_that_are_mostly_0():
    x = counts("east")[0]
    with_gap = x.copy()
    with_gap[0, 0] = np.nan
    assert {automatic_scaling([whole(each)], ()) for each in (x, as_sparse(x), with_gap)} == {"counts"}
    assert {automatic_scaling([whole(each)], ()) for each in (x[:, :50], x / 2, -x, x + 1)} == {"standard"}
    assert automatic_scaling([whole(x)], ["age", *(f"town={n}" for n in range(299))]) == "standard"


def test_the_targets_values_do_not_decide_the_scaling_and_the_command_names_it(tmp_path):
    root = write_sites(tmp_path / "data", save_npz, counts)
    save_npz(root / "west", *clusters("west", (300,)))
    [job] = planned(root).jobs
    assert job.spec.recipe.normalize == "counts"
    assert job.description.command.endswith("--set normalize=counts")
    assert planned(root, settings={"normalize": "counts"}).jobs[0].run_id == job.run_id

    [warning] = [each for each in planned(root, target=SITES).hints if "two tables" in each]
    for advised in re.findall(r"normalize=(\w+)", warning):
        plan = planned(root, target=SITES, settings={"normalize": advised})
        assert not any("two tables" in each for each in plan.hints)


def test_neither_the_target_nor_held_out_rows_reach_the_statistics(tmp_path):
    root = array_sites(tmp_path / "data", lambda site, x, y: (x + 2 * (site == "west"), y))
    plan = planned(root, settings={"holdout": 0.4})
    [job], [dataset] = plan.jobs, plan.datasets.values()
    seen = build_problem(job.spec, dataset, job.inputs(CPU)).sources[0].training.resident.numpy()
    np.testing.assert_allclose([seen.mean(axis=0), seen.std(axis=0) - 1], 0, atol=1e-5)


@pytest.mark.parametrize(
    "factors",
    [1e-5, 10.0 ** np.arange(-2, 10), *10 ** np.random.default_rng(0).uniform(-8, 8, (2, 12))],
    ids=["volts", "columns of unlike scale", "random", "other random"],
)
def test_a_positive_constant_on_any_column_changes_no_prediction(tmp_path, factors):
    plain = array_sites(tmp_path / "plain", lambda site, x, y: (x + 5, y), shape=(12,), count=48)
    scaled = array_sites(tmp_path / "scaled", lambda site, x, y: ((x + 5) * factors, y), shape=(12,), count=48)
    before, after = (trained(root, method="source-only,drcn,graph-ridge,forest") for root in (plain, scaled))
    for method in before:
        expected, got = mudabench.predict(before[method]), mudabench.predict(after[method])
        assert list(got.predicted) == list(expected.predicted) == list("012" * 16)
        np.testing.assert_allclose(got.confidence, expected.confidence, atol=1e-3)


def test_a_saved_model_fills_gaps_and_scales_as_its_run_did(tmp_path):
    def save_with_gaps(path, x, y):
        table = pd.DataFrame(1000 * x + 5000).mask(np.eye(*x.shape, dtype=bool)).add_prefix("sensor ")
        table.assign(label=y).to_csv(f"{path}.csv", index=False)

    root = write_sites(tmp_path / "data", save_with_gaps)
    [folder] = trained(root, save_model=True, save_embeddings=True).values()
    stored, again = mudabench.predict(folder), mudabench.predict(folder, root / "west.csv")
    assert list(again.predicted) == list(stored.predicted) == list("012" * 4)
    np.testing.assert_allclose(again.confidence, stored.confidence, atol=1e-3)
    assert np.isfinite(read_results(Path(folder).parents[1]).runs[0].embeddings.features).all()


def test_a_model_that_was_saved_with_no_values_for_gaps_says_so():
    with pytest.raises(mudabench.MudabenchError, match="no values to fill them"):
        Scaling("backbone", None).of_rows(np.float32([[np.nan]]))


@pytest.mark.parametrize(
    ("site", "factors", "words"),
    [
        ("west", 1e-3, "12 columns: .* times smaller"),
        ("east", [1, 40, *[1] * 10], "1 column: column 2 .* larger"),
        ("east", [1, 2.54, *[1] * 10], "1 column: column 2 is about 2.. times larger"),
    ],
)
def test_a_domain_in_other_units_is_named_and_zscore_is_the_remedy(tmp_path, site, factors, words):
    def in_other_units(name, x, y):
        return (x + 20) * (factors if name == site else 1), y

    root = array_sites(tmp_path / "data", in_other_units, shape=(12,))
    [warning] = planned(root).warnings
    assert re.match(f"{site} is on another scale in {words}", warning)
    assert mudabench.check_data(root).warnings == [warning]

    remedy = {"normalize": re.search(r"--set normalize=(\w+)", planned(root).hints[0])[1]}
    assert planned(root, settings=remedy).warnings == []
    assert list(mudabench.predict(trained(root, settings=remedy)["source-only"]).predicted) == list("012" * 4)


@pytest.mark.parametrize("save", [save_npz, lambda path, x, y: dump_svmlight_file(x, y, f"{path}.svmlight")])
def test_a_far_value_is_named_and_log_is_the_remedy(tmp_path, save):
    def make(site):
        x, y = clusters(site)
        x[7, 3] += -54321 * (site == "west")
        return x, y

    root = write_sites(tmp_path / "data", save, make)
    [warning] = planned(root).warnings
    assert re.match(r"west .* in column 4\. west\.\w+:07 holds -543", warning)
    assert mudabench.check_data(root).warnings == [warning]
    assert (
        planned(root, settings={"normalize": re.search(r"--set normalize=(\w+)", planned(root).hints[0])[1]}).warnings
        == []
    )


def test_domains_that_only_shift_are_not_named(features):
    assert mudabench.check_data(features).warnings == []


def test_the_published_amazon_suite_keeps_the_scaling_of_its_runs():
    assert not any("normalize" in row.settings for row in load_suite("leaderboard-amazon-reviews").requests)
    runs = read_results(PUBLISHED / "amazon-reviews.zip").runs
    assert {run.record.spec.recipe.normalize for run in runs} == {"counts"}


def test_a_wild_reading_in_the_target_does_not_spoil_the_other_answers():
    def site(seed):
        y = np.arange(300) % 3
        return (4 * np.eye(6)[y] + np.random.default_rng(seed).normal(size=(300, 6))).astype(np.float32), y

    x, y = site(2)
    x[0, 0] = 54_321.5
    data = {"north": site(0), "south": site(1), "west": (x, y)}
    runs = mudabench.run(**TASK | {"method": "bn-only", "steps": 60}, dataset=data, quiet=True)
    assert runs[runs.selection == "last"].accuracy.item() > 90
