"""`confusion`, against scikit-learn's count of the stored predictions."""

import csv
import io
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

import mudabench
from making import CLASSES, cli, mentions, store_row, store_run
from mudabench.store.results import PUBLISHED
from typesetting import typeset

ODD_NAMES = ("<b>&_%", "=1+1", "$x^2$ | [y]")
MANY = tuple(f"class number {number}" for number in range(65))


def reference(folders, rule="last", **options):
    labels = np.concatenate([folder.labels() for folder in folders])
    predicted = np.concatenate([folder.predictions()[rule][0] for folder in folders])
    return confusion_matrix(labels, predicted, **options)


@pytest.mark.parametrize("rule", ["last", "oracle"])
def test_it_counts_every_seed_of_one_cell_in_a_folder_and_in_its_bundle(results, rule):
    folders = [store_run(results, "dan", [90, right], seed=right, heads=True) for right in (40, 70)]
    store_run(results, "dan", [10], target="dslr")
    store_run(results, "mfsan", [20])
    mudabench.write_bundle("runs.zip")
    for place in (results, "runs.zip"):
        options = {"target": "W", "selection": rule, "results_dir": place}
        counts = mudabench.confusion_matrix("dan", counts=True, **options)
        assert list(counts.index) == list(counts.columns) == list(CLASSES)
        np.testing.assert_array_equal(counts, reference(folders, rule))
        percentages = mudabench.confusion_matrix("dan", **options)
        np.testing.assert_allclose(percentages, 100 * reference(folders, rule, normalize="true"))


def test_single_best_shows_the_source_that_the_table_shows(results):
    store_run(results, "dan", [40], protocol="single-best", sources=["amazon"])
    best = store_run(results, "dan", [80], protocol="single-best", sources=["dslr"])
    np.testing.assert_array_equal(mudabench.confusion_matrix("dan", counts=True), reference([best]))
    assert mentions(mudabench.write_confusion("dan"), "source", "dslr")


def test_the_withheld_classes_are_one_class():
    bundle = PUBLISHED / "office31-unknown.zip"
    runs = mudabench.load_results(bundle).query("selection == 'last' and variant == ''")
    run = runs.iloc[0]
    row = f"{run.protocol}/{run.method}"
    counts = mudabench.confusion_matrix(row, target=run.target, counts=True, results_dir=bundle)
    assert len(counts) == 31 - run.unknown + 1
    assert counts.index[-1] == counts.columns[-1] == "unknown"
    cell = runs[(runs.protocol == run.protocol) & (runs.method == run.method) & (runs.target == run.target)]
    assert 100 * np.trace(counts) / counts.to_numpy().sum() == pytest.approx(cell.accuracy.mean())


def test_a_class_that_the_target_lacks_has_no_percentages(results):
    store_run(results, "dan", [50], labels=np.arange(100) % 2)
    matrix = mudabench.confusion_matrix("dan")
    assert matrix.loc["mug"].isna().all()
    assert matrix.loc["desk chair", "mug"] > 0
    assert "nan" not in mudabench.write_confusion("dan")


def test_the_error_gives_options_that_choose_each_task(results):
    store_row(results, "dan", [70], targets=["dslr", "webcam"])
    store_run(results, "dan", [30], sources=["amazon"])
    refusal = cli("confusion", "dan", "--target", "nowhere")
    assert refusal.exit_code == 2
    choices = refusal.stderr.partition("from: ")[2].strip().removesuffix(".").split("; ")
    right = []
    for choice in choices:
        printed = cli("confusion", "dan", *shlex.split(choice), "--counts", "--format", "csv").stdout
        right.append(np.trace(np.loadtxt(io.StringIO(printed), delimiter=",", skiprows=1, usecols=(1, 2, 3))))
    assert sorted(right) == [30, 70, 70]
    with pytest.raises(mudabench.UsageError, match=r"dslr.*webcam"):
        mudabench.confusion_matrix("dan")


def test_failed_runs_are_counted_and_damaged_ones_refused(results):
    store_run(results, "dan", status="diverged")
    with pytest.raises(mudabench.MudabenchError, match="no finished run"):
        mudabench.confusion_matrix("dan")
    folder = store_run(results, "dan", seed=1)
    assert mentions(mudabench.write_confusion("dan"), "1 seed", "1 failed run")
    (folder.path / "predictions.npz").write_bytes(b"")
    with pytest.raises(mudabench.MudabenchError, match="predictions"):
        mudabench.confusion_matrix("dan")


def test_an_unlabelled_target_is_refused(results):
    store_run(results, "dan", labelled=False)
    with pytest.raises(mudabench.MudabenchError, match="no labels"):
        mudabench.confusion_matrix("dan")


def test_names_stay_text(results):
    store_run(results, "dan", classes=ODD_NAMES)
    header, *lines = csv.reader(io.StringIO(mudabench.write_confusion("dan", format="csv")))
    assert header[1:] == [line[0] for line in lines] == ["<b>&_%", "'=1+1", "$x^2$ | [y]"]
    grid = [line for line in mudabench.write_confusion("dan", format="markdown").splitlines() if line.startswith("|")]
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in grid} == {6}
    assert "<b>" not in "".join(grid)
    saved = cli("confusion", "dan=Ours", "-o", "errors.png")
    assert Path("errors.png").read_bytes().startswith(b"\x89PNG")
    assert mentions(saved.stdout, "Ours", "A,D→W")


def test_what_a_format_cannot_hold_is_refused(results):
    store_run(results, "dan", classes=tuple(map(str, range(100))))
    assert mentions(cli("confusion", "dan").stderr, "100", "FILE.pdf")
    assert mentions(cli("confusion", "dan", "--format", "pdf").stderr, "confusion.pdf")


@pytest.mark.slow
@pytest.mark.parametrize("classes", [ODD_NAMES, MANY], ids=["odd names", "65 classes"])
def test_the_table_and_the_picture_fit_a_page(results, classes):
    store_run(results, "dan", [500], images=650, classes=classes)
    mudabench.write_confusion("dan", "picture.pdf")
    text = typeset(mudabench.write_confusion("dan") + r"\par\noindent\includegraphics[width=\linewidth]{picture}")
    assert text.count(classes[1]) >= 3  # as a row of the table, and on both axes of the picture
