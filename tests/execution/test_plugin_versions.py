"""Which version of an edited plug-in a table shows."""

import json
import re
import sys
from pathlib import Path

import pytest

import mudabench
from making import cli, mentions, store_run
from mudabench.interface import registry

pytestmark = pytest.mark.usefixtures("own_registry")

PLUGIN = """
import numpy as np
from mudabench import ShallowMethod, register

@register("mine")
class Mine(ShallowMethod):
    def fit(self, sources, target):
        pass

    def predict(self, x):
        return np.eye(4)[np.full(len(x), {answer})]
"""
# Of the target's 50 rows, 13 are of class 0 and 12 of class 3. There is no class 9.
FIRST, EDIT, BROKEN = 0, 3, 9


@pytest.fixture
def run(features):
    def as_a_new_process(answer, *options):
        registry._plugins.clear()
        sys.modules.pop("mine", None)
        Path("mine.py").write_text(PLUGIN.format(answer=answer))
        task = ("--dataset", features, "--protocol", "source-combine", "--target", "c", "--seed", 0)
        return cli("run", "--plugin", "mine.py", "--method", "mine", *task, *options).stderr

    return as_a_new_process


def shown(**filters):
    mudabench.write_bundle("runs.zip")
    folder, bundle = (
        mudabench.write_table("mine=Ours", format="markdown", results_dir=place, **filters)
        for place in ("results", "runs.zip")
    )
    assert folder == bundle
    return float(re.search(r"Ours \| \**([\d.]+)", folder)[1])


def test_a_table_shows_the_code_that_was_last_asked_for(run):
    for answer, accuracy in [(FIRST, 26), (EDIT, 24), (FIRST, 26), (EDIT, 24)]:
        said = run(answer)
        assert shown() == accuracy
    assert "already stored" in said
    [code] = set(mudabench.load_results().query("accuracy == 24").code)
    assert f"mine@{code}" in said
    run(FIRST, "--dry-run")
    assert shown() == 24


def test_asking_for_it_in_one_table_counts_for_all(run):
    for answer in (FIRST, EDIT):
        run(answer)
    run(FIRST, "--label-shift", "tail")
    assert shown(label_shift="none") == 26


def test_an_edit_that_only_failed_hides_nothing_and_is_named(run, caplog):
    run(FIRST)
    assert "crashed" in run(BROKEN)
    assert shown() == 26
    [code] = set(mudabench.load_results().query("status == 'crashed'").code)
    assert f"every run of a later version of the plug-in mine ({code}) failed" in caplog.text
    notes = json.loads(mudabench.write_report(format="json", selection="last"))["tables"][0]["notes"]
    assert any(code in note and "failed" in note for note in notes)


def test_where_every_version_failed_the_last_is_shown(results):
    for letter, year in (("a", "2026"), ("b", "2025")):
        store_run(results, "mine", status="crashed", source_digest=letter * 64, finished=year)
    assert mentions(mudabench.write_report(format="markdown"), "1 earlier version", "mine", "bbbbbbbb")


def test_stored_runs_are_reused_where_nothing_can_be_written(run, results):
    run(FIRST)
    (results / "asked").rename("elsewhere")
    (results / "asked").touch()  # permissions would not stop root
    said = run(FIRST)
    assert "already stored" in said
    assert "may show another version" in said
    assert shown() == 26
