"""From `predict --sample` to `audit`."""

import csv
import io
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mudabench
from making import cli, mentions, picture, store_run
from mudabench.data.label_sheet import MOST_SHEET_BYTES
from mudabench.store.arrays import SampleNames

CLASSES = ("=mug", "007", "desk chair")
NAMES = [f"{('=', chr(39), 'é, ', 'new/')[i % 4]}{i}.jpg" for i in range(100)]
TRUTH = {name: CLASSES[i % 3] for i, name in enumerate(NAMES)}


@pytest.fixture
def runs(results):
    folders = {}
    for method, seed, correct in (("source-only", 0, 50), ("dan", 0, 95), ("dan", 1, 90), ("mcc", 0, 52)):
        folder = store_run(results, method, [correct], seed=seed, classes=CLASSES, labelled=False)
        folder.update_names(SampleNames(names=list(NAMES)), folder.record().description)
        folders[method, seed] = folder.path
    return folders


def sheet(rows, name="labels.csv", header=("path", "label"), encoding="utf-8", **dialect):
    with Path(name).open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows([header, *rows])
    return name


def test_a_sample_shows_no_prediction_and_is_the_same_for_every_run(runs):
    first, second = (mudabench.predict(runs[method, 0], sample=n) for method, n in (("dan", 20), ("mcc", 50)))
    assert list(first) == ["path", "label", "checksum"]
    assert set(first.label) == {""}
    assert list(first.path) == list(second.path[:20]) != NAMES[:20]
    assert second.path.nunique() == 50
    for size in (0, 101):
        assert "from 1 to 100" in cli("predict", runs["dan", 0], "--sample", size).stderr


def test_a_filled_sheet_is_not_overwritten(runs):
    for size in (20, 30):
        assert cli("predict", runs["dan", 0], "--sample", size, "-o", "labels.csv").exit_code == 0
    before = Path(sheet(TRUTH.items())).read_bytes()
    assert "somebody has written in" in cli("predict", runs["dan", 0], "--sample", 5, "-o", "labels.csv").stderr
    assert "somebody has written in" in cli("predict", runs["dan", 0], "-o", "labels.csv").stderr
    assert Path("labels.csv").read_bytes() == before
    assert [cli("predict", runs["dan", 0], "-o", "answers.csv").exit_code for _ in range(2)] == [0, 0]


def test_runs_that_saw_other_images_under_the_same_names_are_not_scored_together(tree):
    def train():
        options = {"track": "frozen", "backbone": "pixels", "steps": 2, "seed": 0, "quiet": True}
        return mudabench.run(dataset=tree, protocol="source-combine", method="source-only", **options).run_id[0]

    for index in range(12):
        picture(tree / f"new/{index}.png")
    first = train()
    labels = sheet((f"new/{index}.png", "mug") for index in range(12))
    picture(tree / "new/later.png")
    train()
    assert len(mudabench.audit(labels)) == 2  # one more image changes none of the sheet's

    for index in range(12):
        picture(tree / f"new/{index}.png", seed=index)
    last = train()
    with pytest.raises(mudabench.MudabenchError, match="saw different images") as refusal:
        mudabench.audit(labels)
    assert first in str(refusal.value) and last in str(refusal.value)


def test_a_sampled_sheet_follows_its_rows_when_the_table_is_sorted():
    def train():
        options = {"protocol": "source-combine", "method": "logistic", "target": "new", "seed": 0, "quiet": True}
        return Path("results/runs", mudabench.run(dataset="sites", **options).run_id[0])

    random, y = np.random.default_rng(0), np.arange(40) % 2
    tables = [pd.DataFrame(random.normal(size=(40, 2)) + 10 * np.eye(2)[y], columns=["a", "b"]) for _ in range(3)]
    labels = np.array(["nut", "bolt"])[y]
    Path("sites").mkdir()
    for name, table in zip(("one", "two"), tables, strict=False):
        table.assign(label=labels).to_csv(f"sites/{name}.csv", index=False)
    tables[2].to_csv("sites/new.csv", index=False)
    drawn = mudabench.predict(train(), sample=20)
    drawn.assign(label=labels[[int(path.split(":")[1]) for path in drawn.path]]).to_csv("labels.csv", index=False)
    drawn.assign(label=pd.read_csv("labels.csv").label).drop(columns="checksum").to_csv("bare.csv", index=False)

    tables[2].sort_values("a").to_csv("sites/new.csv", index=False)
    train()  # the same run, under the rows' new numbers
    assert mudabench.audit("labels.csv").accuracy.tolist() == [100]
    assert mudabench.audit("bare.csv").accuracy[0] < 100


def test_every_row_is_scored_on_the_labelled_lines(runs):
    drawn = pd.read_csv(io.StringIO(cli("predict", runs["dan", 0], "--sample", 50).stdout)).path
    paths = list(mudabench.predict(runs["dan", 0], sample=50).path)
    assert any(path.startswith("'=") for path in drawn)
    sheet((written, TRUTH[path] * (i < 47)) for i, (written, path) in enumerate(zip(drawn, paths, strict=True)))
    right = {
        key: np.mean([mudabench.predict(run).set_index("path").predicted[path] == TRUTH[path] for path in paths[:47]])
        for key, run in runs.items()
    }
    table = pd.read_csv(io.StringIO(cli("audit", "labels.csv", "--format", "csv").stdout), index_col="method")
    dan, baseline = 50 * (right["dan", 0] + right["dan", 1]), 100 * right["source-only", 0]
    assert table.accuracy.to_dict() == pytest.approx(
        {"source-only": baseline, "dan": dan, "mcc": 100 * right["mcc", 0]}
    )
    assert table.gain["dan"] == pytest.approx(dan - baseline)
    assert (set(table.n), set(table.blank)) == ({47}, {3})
    assert ((table.ci_low < table.accuracy) & (table.accuracy < table.ci_high)).all()
    assert table.verdict.to_dict() == {"source-only": "baseline", "dan": "better", "mcc": "cannot tell"}

    text = cli("audit", "labels.csv").stdout
    assert "3 blank labels skipped" in text
    assert "multi-source/mcc is worse than multi-source/dan" in text
    assert "cannot tell" in cli("audit", sheet(list(TRUTH.items())[:4])).stdout


def test_runs_whose_recipes_or_backbones_differ_are_compared(runs, results):
    for method, correct, setup in (
        ("source-only", 90, {"steps": 7}),
        ("mcc", 20, {"steps": 9}),
        ("mcc", 88, {"steps": 7}),
    ):
        folder = store_run(results, method, [correct], classes=CLASSES, labelled=False, **setup)
        folder.update_names(SampleNames(names=list(NAMES)), folder.record().description)
    table = mudabench.audit(sheet(TRUTH.items()))
    assert table.table.nunique() == 1
    rows = {(line.method, round(line.accuracy)): line for line in table.itertuples()}
    assert "steps=7" in rows["mcc", 88].row and "steps=100" in rows["mcc", 52].row
    assert (rows["mcc", 88].gain, rows["mcc", 52].gain) == pytest.approx((-2, 2))  # each over its own source-only
    assert rows["mcc", 20].verdict == "worse"  # its recipe has none
    assert rows["mcc", 88].row in rows["mcc", 52].beaten_by
    assert rows["source-only", 90].row in rows["source-only", 50].beaten_by

    other = store_run(results, "dan", [30], classes=CLASSES, labelled=False, backbone="resnet18")
    other.update_names(SampleNames(names=list(NAMES)), other.record().description)
    text = cli("audit", "labels.csv").stdout
    assert text.count("Scored on") == 1
    assert "multi-source/dan [resnet18" in text


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    retype=st.sampled_from([str, str.upper, " {} ".format, "'{}".format, lambda label: label.lstrip("0")]),
    order=st.permutations(NAMES[:12]),
)
def test_a_sheet_as_a_spreadsheet_saves_it_gives_the_same(runs, delimiter, quoting, encoding, retype, order):
    rows = [(retype(TRUTH[name]), "a note\non two lines", name.replace("/", "\\"), "") for name in (*order, order[0])]
    above = [("", "", "", ""), ("Label", "Note", "PATH", "")]
    saved = sheet([*above, *rows, ()], "saved.csv", ("Site 4",), encoding, delimiter=delimiter, quoting=quoting)
    pd.testing.assert_frame_equal(mudabench.audit(saved), mudabench.audit(sheet(list(TRUTH.items())[:12])))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(NAMES[0], "007"), (NAMES[1], "desk chiar")], "line 3: 'desk chiar'; did you mean 'desk chair'?"),
        ([(NAMES[0], "007"), (), ("gone.jpg", "007")], "line 4: 'gone.jpg'"),
        ([(NAMES[0], "007"), (NAMES[0], "=mug")], "line 3: '=0.jpg' has another on line 2"),
        ([(NAMES[0], "")], "no labels yet"),
    ],
)
def test_a_fault_is_named_with_its_line(runs, rows, message):
    result = cli("audit", sheet(rows))
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_what_cannot_be_audited_is_refused(runs, results):
    assert "no header line" in cli("audit", sheet([], header=("path", "predicted"))).stderr
    assert "UTF-8" in cli("audit", sheet(TRUTH.items(), encoding="cp1252")).stderr
    Path("huge.csv").write_bytes(bytes(MOST_SHEET_BYTES + 1))
    assert "the limit" in cli("audit", "huge.csv").stderr
    mudabench.write_bundle("runs.zip")
    assert mentions(cli("audit", sheet(TRUTH.items()), "--results-dir", "runs.zip").stderr, "bundle", "no paths")

    other = store_run(results, classes=CLASSES, labelled=False, dataset="other", data="e" * 64)
    other.update_names(SampleNames(names=list(NAMES)), other.record().description)
    assert "Choose with --dataset" in cli("audit", "labels.csv").stderr
    assert len(mudabench.audit("labels.csv", dataset="toy")) == 3


@pytest.mark.slow
def test_audit_imports_no_torch(runs):
    code = "import sys; from mudabench.cli import main; main(standalone_mode=False); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, "audit", sheet(TRUTH.items())], check=True)


@pytest.mark.parametrize("transfer", [shutil.copy, shutil.move])
def test_images_that_became_a_source_do_not_serve_for_the_audit(tree, results, caplog, transfer):
    def run():
        options = {"dataset": tree, "track": "frozen", "backbone": "pixels", "seed": 0, "quiet": True}
        return results / "runs" / mudabench.run(protocol="multi-source", method="graph-ridge", **options).run_id[0]

    classes = ("bike", "desk chair", "mug")
    truth = {f"new/{picture(tree / 'new' / f'{i}.png', i).name}": classes[i % 3] for i in range(12)}
    used = list(mudabench.predict(run(), sample=6).path)
    first = sheet((path, truth[path]) for path in used)
    for number, path in enumerate(used):
        (tree / "labelled" / truth[path]).mkdir(parents=True, exist_ok=True)
        transfer(tree / path, tree / "labelled" / truth[path] / f"renamed {number}.png")
    later = run()
    assert mudabench.audit(first).n.tolist() == [6]  # the earlier run alone
    assert "source" in caplog.text
    assert set(mudabench.predict(later, sample=6).path) == truth.keys() - set(used)

    shutil.copytree(later, Path("later/runs") / later.name)
    refused = cli("audit", first, "--results-dir", "later")
    assert refused.exit_code == 1
    assert "a source" in refused.stderr
    if transfer is shutil.copy:
        assert mudabench.audit(sheet(truth.items()), results_dir="later").n.tolist() == [6]


def test_a_withheld_class_is_right_when_it_is_called_unknown(features, results):
    options = {"dataset": features, "target": "c", "unknown": 1, "seed": 0, "quiet": True}
    run = mudabench.run(protocol="source-combine", method="logistic", **options).iloc[0]
    answers = mudabench.predict(results / "runs" / run.run_id)
    labels = np.load(features / "c.npz")["y"]
    assert (answers.predicted[labels == 3] == "unknown").any()
    expected = 100 * np.mean(answers.predicted == np.where(labels == 3, "unknown", labels.astype(str)))
    assert mudabench.audit(sheet(zip(answers.path, labels, strict=True))).accuracy.tolist() == pytest.approx([expected])
