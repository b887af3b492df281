"""`--published`, and adding seeds to a published row."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import mudabench
from making import cli, store_row
from mudabench.store import results as reading


@pytest.fixture
def publish(tmp_path, monkeypatch, results):
    """Move the stored runs to a leaderboard of the test's own."""
    monkeypatch.setattr(reading, "PUBLISHED", tmp_path / "published")

    def move():
        mudabench.write_bundle(tmp_path / "published/all.zip")
        shutil.rmtree(results)

    return move


def test_the_published_rows_are_there_only_when_asked_for(results, publish):
    store_row(results, "dan", [60, 61, 62])
    publish()
    assert "--published" in cli("table", "dan").stderr
    assert "61.0" in cli("table", "dan", "--published").stdout
    store_row(results, "mine", [70, 71, 72])
    assert "--published" in cli("compare", "mine", "--against", "dan").stderr
    assert "is better than" in cli("compare", "mine", "--against", "dan", "--published").stdout
    assert "multi-source,dan" in cli("report", "--format", "csv", "--published").stdout
    assert set(mudabench.load_results().method) == {"mine"}
    assert len(mudabench.load_results(reading.PUBLISHED, published=True).drop_duplicates("run_id")) == 9
    assert "is an input" in cli("report", "--published", "--force", "-o", reading.PUBLISHED / "all.zip").stderr


def test_the_real_ones_are_found_from_any_folder():
    assert "DAN" in mudabench.write_table(
        "source-combine/dan", published=True, dataset="digits-mini", label_shift="none"
    )


def test_a_rival_with_fewer_published_seeds_is_named_with_its_share_of_the_variance(results, publish):
    rivals = {"noisy": [60, 70, 80], "steady": [70, 70, 71], "once": [70], "equal": [60, 61, 62, 63, 64]}
    for method, by_seed in rivals.items():
        store_row(results, method, by_seed, ["webcam"])
    publish()
    mine = [70, 72, 74, 76, 78]
    store_row(results, "mine", mine, ["webcam"])
    store_row(results, "local", [1, 2], ["webcam"])
    tests = mudabench.compare("mine", against=[*rivals, "local"], published=True)
    noisy, steady, once, equal, local = tests.seeds_note
    theirs, ours = np.var(rivals["noisy"], ddof=1) / 3, np.var(mine, ddof=1) / 5
    assert f"what limits the test: they give {theirs / (theirs + ours):.0%} of the variance" in noisy
    assert "not the test's main limit" in steady and "allows none" in once and equal == local == ""
    assert [command.partition("--seed ")[2] for command in tests.seeds_command] == ["3,4", "3,4", "1,2,3,4", "", ""]


@pytest.mark.slow
@pytest.mark.parametrize(
    "row",
    [
        {"protocol": "multi-source", "method": "source-only", "sources": ["c", "a"], "target": "b"},
        {"protocol": "single-best", "method": "logistic"},
        {"protocol": "source-combine", "method": "dan", "search": 2, "target": ["a", "c"]},
    ],
    ids=["chosen sources", "single best", "search"],
)
def test_the_command_trains_only_the_missing_seeds_and_they_join_the_row(features, publish, row, caplog):
    shutil.copytree(features, "sites")
    shared = {"dataset": "sites", "steps": 2, "quiet": True}
    published = mudabench.run(**shared, **row, seeds=1)
    publish()
    mine = row | {"protocol": "source-combine", "method": "nearest-neighbor", "search": 1}
    mudabench.run(**shared, **mine, seeds=3, results_dir="my results")
    name = row["method"] + (":search=2" if "search" in row else "")
    rows = ("nearest-neighbor", "--against", name, "--published", "--results-dir", "my results")

    [command] = re.findall("^  (mudabench run .*)", cli("compare", *rows).stdout, re.MULTILINE)
    assert cli("table", *rows).exit_code == 0 and command in caplog.text
    assert cli(*shlex.split(command)[1:]).exit_code == 0
    added = mudabench.load_results("my results").query("method != 'nearest-neighbor'")
    specs = {run_id.removesuffix("-0") for run_id in published.run_id}
    assert set(added.run_id) == {f"{spec}-{seed}" for spec in specs for seed in (1, 2)}
    after = cli("compare", *rows).stdout
    assert "3 against 3" in after and "mudabench run" not in after
    assert not Path("results").exists()
