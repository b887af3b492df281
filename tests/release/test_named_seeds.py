"""A contributed bundle cannot add seeds to a published row."""

from dataclasses import replace

import pytest

from mudabench.catalog.leaderboards import read_leaderboard
from mudabench.planning.leaderboard_runs import LeaderboardRuns
from mudabench.store.results import PUBLISHED, Results, read_results
from scripts.leaderboard import LEADERBOARD


def with_named_seeds(results):
    return LeaderboardRuns(read_leaderboard(LEADERBOARD)).with_named_seeds(results)


@pytest.fixture(scope="module")
def published():
    return read_results(PUBLISHED).runs


def changed(run, **fields):
    return replace(run, record=run.record.model_copy(update=fields))


def test_every_published_row_keeps_its_seeds_and_gains_none(published):
    mfsan = [run for run in published if run.record.spec.method.name == "mfsan" and not run.record.description.variant]
    last_seeds = {run.record.spec_hash: run for run in sorted(mfsan, key=lambda run: run.record.seed)}
    more = [
        changed(run, seed=run.record.seed + 1, drawn=run.record.spec.drawn(run.record.seed + 1))
        for run in last_seeds.values()
    ]
    assert len(more) > 30
    assert with_named_seeds(Results([*more, *published], [])).runs == published


def test_a_contributed_row_keeps_all_its_seeds(published):
    run = next(run for run in published if run.record.spec.trial is None)
    method = run.record.spec.method.model_copy(update={"name": "contributed"})
    spec = run.record.spec.model_copy(update={"method": method})
    runs = [changed(run, spec=spec, spec_hash=spec.digest(), seed=seed) for seed in range(7)]
    assert with_named_seeds(Results(runs, [])).runs == runs
