"""The sources' class mix, as a folder and its bundle give it."""

import numpy as np
import pytest

import mudabench
from making import store_run
from mudabench.store.results import read_results


def test_a_bundle_keeps_each_runs_mix_exactly_or_that_it_is_unknown(results):
    mixes = [None, *np.random.default_rng(0).dirichlet(np.ones(3), 4).tolist()]
    for seed, mix in enumerate(mixes):
        store_run(results, seed=seed, source_mix=mix)
    mudabench.write_bundle("runs.zip")
    for stored in (results, "runs.zip"):
        assert [
            None if run.source_mix is None else run.source_mix.tolist() for run in read_results(stored).runs
        ] == mixes


@pytest.mark.parametrize("mix", [[0.5, 0.5], [0.5, 0.5, 0.5], [1.5, -0.5, 0], [np.nan, 0.5, 0.5]])
def test_what_is_no_mix_of_the_classes_is_damage(results, mix):
    store_run(results, source_mix=mix)
    [run] = read_results(results).runs
    assert run.source_mix is None
    assert "3 shares" in run.damage[0]
