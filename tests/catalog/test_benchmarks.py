"""A benchmark is one record in the catalog."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, balanced_accuracy_score

import mudabench
from making import cli, feature_files, mentions
from mudabench.catalog.benchmarks import BENCHMARKS
from mudabench.catalog.records.record import Benchmark, GitHubFiles, KnownDomain
from mudabench.data.load import load_dataset
from mudabench.modalities.choices import choose_backbone
from mudabench.protocols.metrics import METRICS
from mudabench.store.results import PUBLISHED, read_results

ORCHARDS = Benchmark(
    name="orchards",
    title="Three Orchards",
    description="Measurements of apples from three orchards.",
    kind="features",
    aliases=("apples",),
    domains=(
        KnownDomain("north", "N", 40, ("a",)),
        KnownDomain("south", "S", 33, ("b",)),
        KnownDomain("west", "W", 50, ("c",)),
    ),
    targets="W N",
    classes=4,
    origin="the growers",
    terms="Free to use.",
    metric="class-mean",
)


def test_a_benchmark_added_in_one_place_is_listed_imported_run_and_reported(monkeypatch, tmp_path):
    monkeypatch.setitem(BENCHMARKS, ORCHARDS.name, ORCHARDS)
    assert "north (N), south (S), west (W)" in cli("list", "datasets").stdout
    assert mudabench.list_datasets().set_index("name").terms["orchards"] == "Free to use."

    run = ("run", "--dataset", "apples", "--protocol", "source-combine", "--method", "logistic", "--seed", 0)
    assert "Get it from the growers" in cli(*run).stderr
    assert mudabench.import_data(feature_files(tmp_path / "download"), name="apples").name == "orchards"
    assert cli(*run).exit_code == 0

    page = mudabench.write_report(figures=False)
    assert "<h2>Three Orchards</h2>" in page
    assert ORCHARDS.description in page
    table = json.loads(mudabench.write_report(format="json", selection="last"))["tables"][0]
    assert table["header"][2:4] == ["N,S→W", "S,W→N"]
    assert METRICS["class-mean"].title in table["caption"]


def test_a_benchmarks_metric_is_the_default_everywhere_and_a_chosen_one_wins(monkeypatch, tmp_path):
    monkeypatch.setitem(BENCHMARKS, ORCHARDS.name, ORCHARDS)
    random = np.random.default_rng(0)
    labels = np.repeat(range(4), (28, 4, 4, 4))
    (tmp_path / "orchards").mkdir()
    for site in ("north", "south", "west"):
        np.savez(tmp_path / f"orchards/{site}.npz", x=random.normal(labels[:, None], 1.5, (40, 3)), y=labels)
    options = ("--dataset", tmp_path / "orchards", "--protocol", "source-combine", "--target", "W", "--seed", 0)
    printed = cli("run", *options, "--method", "logistic,source-only", "--set", "steps=2").stderr
    [run] = [run for run in read_results(Path("results")).runs if run.record.spec.method.name == "logistic"]
    by_class = f"{100 * balanced_accuracy_score(run.labels, run.predictions['last'][0]):.1f}"
    plain = f"{100 * accuracy_score(run.labels, run.predictions['last'][0]):.1f}"
    assert by_class != plain
    assert mentions(printed, "logistic", by_class, "class-mean")

    mudabench.write_bundle("runs.zip")
    for place in ("results", "runs.zip"):
        for command in (("report", "--format", "markdown"), ("table", "logistic")):
            usual = cli(*command, "--results-dir", place).stdout
            assert mentions(usual, by_class) and mentions(usual, "class-mean accuracy") and not mentions(usual, plain)
            chosen = cli(*command, "--results-dir", place, "--metric", "accuracy").stdout
            assert mentions(chosen, plain) and not mentions(chosen, "class-mean")
        for metric, expected in ((None, "class-mean"), ("accuracy", "accuracy")):
            compared = mudabench.compare("logistic", against="source-only", results_dir=place, metric=metric)
            assert set(compared.metric) == {expected}


def test_the_fingerprints_are_those_of_the_published_runs():
    published = {(run.record.description.dataset, run.record.spec.data) for run in read_results(PUBLISHED).runs}
    recorded = {(name, benchmark.fingerprint) for name, benchmark in BENCHMARKS.items() if benchmark.fingerprint}
    assert recorded >= {(name, data) for name, data in published if name in BENCHMARKS}


@pytest.mark.parametrize("benchmark", [each for each in BENCHMARKS.values() if each.shipped_in], ids=lambda b: b.name)
def test_a_shipped_benchmark_is_as_its_record_says(benchmark):
    dataset = load_dataset(benchmark.name)
    assert dataset.fingerprint == benchmark.fingerprint
    assert dataset.modality.name == benchmark.kind
    assert (Path(mudabench.__file__).parent / "data" / benchmark.shipped_in).is_dir()


def test_every_record_has_a_known_metric_and_targets_among_its_domains():
    for benchmark in BENCHMARKS.values():
        assert benchmark.metric in METRICS
        assert all(map(benchmark.domain, benchmark.target_names))


def test_every_download_from_github_is_pinned():
    for benchmark in BENCHMARKS.values():
        if isinstance(benchmark.download, GitHubFiles):
            assert re.fullmatch("[0-9a-f]{40}", benchmark.download.commit)
            for checksum in (*benchmark.download.files.values(), benchmark.fingerprint):
                assert re.fullmatch("[0-9a-f]{64}", checksum or ""), benchmark.name
            assert benchmark.citation


def test_a_record_may_name_its_backbone_which_holds_only_for_its_kind_of_data(monkeypatch):
    monkeypatch.setitem(BENCHMARKS, "digits-mini", replace(BENCHMARKS["digits-mini"], backbone="cnn-small"))
    images, features = (load_dataset(name).modality for name in ("digits-mini", "heart"))
    assert choose_backbone(images, "full", None, "digits-mini").name == "cnn-small"
    assert choose_backbone(images, "full", "cnn-mini", "digits-mini").name == "cnn-mini"
    assert choose_backbone(features, "frozen", None, "digits-mini").name == "none"


def test_the_manual_lists_every_benchmark_and_the_notices_have_the_terms_of_every_download():
    root = Path(__file__).parents[2]
    manual, notices = ((root / page).read_text(encoding="utf-8") for page in ("docs/benchmarks.md", "NOTICE.md"))
    for name, benchmark in BENCHMARKS.items():
        assert f"| `{name}` |" in manual
        if benchmark.download:
            assert mentions(notices, name, benchmark.citation, benchmark.terms)
