"""What reports say of a method, and which versions of a plug-in they show."""

import json

import pytest

import mudabench
from making import cli, mentions, store_row
from mudabench.catalog.benchmarks import BENCHMARKS
from mudabench.catalog.methods import DEVELOPED_ON, MEMBERS, built_in_methods
from reading import leaderboard, tables
from scripts.method_catalog import declared_methods


def test_the_catalog_says_what_the_classes_declare():
    assert built_in_methods() == declared_methods(), "run `python -m scripts.method_catalog`"


def test_the_catalog_and_the_list_of_methods_agree():
    listed = {each.name: (each.summary, each.citation) for each in mudabench.list_methods().itertuples()}
    for name, method in built_in_methods().items():
        assert (method.summary, method.citation) == listed[name]
        assert all([method.title, method.summary, *method.settings.values()])


def test_our_own_methods_and_the_benchmarks_they_were_developed_on_exist():
    assert DEVELOPED_ON.keys() <= built_in_methods().keys()
    assert set().union(*DEVELOPED_ON.values()) <= BENCHMARKS.keys()
    assert set(MEMBERS).union(*MEMBERS.values()) <= DEVELOPED_ON.keys()


def test_a_plugin_never_gets_the_citation_of_a_built_in_method_of_its_name(results):
    store_row(results, "dan", [70], ["webcam"], source_digest="a" * 64)
    page = mudabench.write_report(figures=False)
    assert mentions(page, "plug-in", "hash aaaaaaaa")
    assert "Long et al." not in page


def test_the_methods_of_an_unlabelled_target_are_listed_too(results):
    store_row(results, "dan", [70], ["webcam"], labelled=False)
    assert "Long et al., 2015" in mudabench.write_report(figures=False)


def store_edits(results, **options):
    for letter, day, correct in (("c", 1, 90), ("a", 3, 70), ("b", 2, 80)):
        when = f"2026-01-0{day}T00:00:00+00:00"
        store_row(results, "mine", [correct], ["webcam"], source_digest=letter * 64, finished=when, **options)


def test_tables_show_the_newest_version_and_count_the_others_which_the_csv_keeps(results, caplog):
    store_edits(results)
    assert {name: row["Avg"]["value"] for name, row in leaderboard().items()} == {"mine": 70}
    report = json.loads(mudabench.write_report(format="json", selection="last"))
    assert mentions(report["tables"][0]["notes"][-1], "2 earlier versions", "mine", "cccccccc, bbbbbbbb")
    assert {run["code"]: run["accuracy"] for run in report["runs"]} == {"a" * 8: 70, "b" * 8: 80, "c" * 8: 90}
    assert all(letter * 8 in mudabench.write_report(format="csv") for letter in "abc")

    assert "| mine | 70.0 |" in cli("table", "mine", "--format", "markdown").stdout
    assert "2 earlier versions" in caplog.text
    assert "| Old | **90.0** |" in mudabench.write_table(["mine@aaaaaaaa", "mine@cccccccc=Old"], format="markdown")
    assert list(mudabench.compare("mine@aaaaaaaa", against="mine@bbbbbbbb").gain) == [-10]


def test_a_table_that_has_only_an_earlier_version_keeps_it_and_says_which(results):
    store_edits(results)
    store_row(results, "mine", [5], ["webcam"], source_digest="c" * 64, label_shift="tail")
    assert [[name for _, name in table] for table in tables("leaderboard")] == [
        ["mine (aaaaaaaa)"],
        ["mine (cccccccc)"],
    ]


@pytest.mark.parametrize(("source_digest", "disclosed"), [(None, True), ("f" * 64, False)], ids=["built-in", "plug-in"])
def test_tables_say_that_graph_ridge_was_developed_with_target_labels(results, source_digest, disclosed):
    store_row(results, "source-only", [60, 61])
    store_row(results, "graph-ridge", [70, 70], source_digest=source_digest)
    texts = (mudabench.write_report(format="markdown"), mudabench.write_table(["source-only", "graph-ridge"]))
    assert ["with target labels in view" in text for text in texts] == [disclosed] * 2
