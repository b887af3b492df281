"""A leak, or a finding about the data, goes from the data set into every output. Chance is no leak."""

import io
import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mudabench
from making import cli, store_run
from mudabench.data import load
from mudabench.data.dataset import Finding
from mudabench.store.folder import RunFolder
from mudabench.store.formats import NEWEST_FORMAT
from reading import unpacked

QUIETLY = {"device": "cpu", "quiet": True}
LEAK = "a source holds samples of new (30 of 60)"
ROWS = ("logistic", "nearest-neighbor")


def write_sites(tables):
    Path("sites").mkdir()
    for name, table in tables.items():
        table.to_csv(f"sites/{name}.csv", index=False)


def gauges(leak):
    random, y = np.random.default_rng(0), np.arange(60) % 2
    tables = {
        name: pd.DataFrame(random.normal(y[:, None], 1, (60, 4)).round(3), columns=list("pqrs")).assign(label=y)
        for name in ("east", "west", "new")
    }
    if leak:
        tables["east"] = pd.concat([tables["east"], tables["new"][:30]])
    write_sites(tables)


def questionnaires(size=300):
    random, y = np.random.default_rng(1), np.arange(size) % 2
    tables = {
        name: pd.DataFrame(y[:, None] ^ (random.random((size, 8)) < 0.2)).add_prefix("q").assign(label=y)
        for name in ("east", "west", "new")
    }
    write_sites(tables)
    return y


def run(**options):
    usual = {"dataset": "sites", "method": ",".join(ROWS), "protocol": "source-combine", "target": "new", "seed": 0}
    return mudabench.run(**usual | QUIETLY | options)


def folders():
    return [RunFolder(path) for path in sorted(Path("results").glob("runs/*"))]


def rewrite(folder, **fields):
    path = folder.path / "run.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | fields))


def every_text(results_dir="results"):
    where = {"results_dir": results_dir}
    texts = {f"report {each}": mudabench.write_report(format=each, **where) for each in ("markdown", "latex", "json")}
    texts["report html"] = unpacked(mudabench.write_report(figures=False, **where))
    texts |= {f"table {each}": mudabench.write_table(ROWS, format=each, **where) for each in ("markdown", "latex")}
    texts["summary"] = mudabench.write_table(ROWS, summary=True, **where)
    for each in ("text", "csv"):
        arguments = (ROWS[0], "--against", ROWS[1], "--format", each, "--results-dir", results_dir)
        texts[f"compare {each}"] = cli("compare", *arguments).stdout
    return texts


def fill_in(sheet, labels):
    table = pd.read_csv(sheet)
    table.assign(label=labels[table.path.str.rpartition(":")[2].astype(int)]).to_csv(sheet, index=False)
    return set(table.path)


@pytest.mark.parametrize("source", ["results", "runs.zip"])
def test_a_leak_is_noted_in_every_output(source):
    gauges(leak=True)
    run()
    mudabench.write_bundle("runs.zip")
    assert [name for name, text in every_text(source).items() if LEAK not in text] == []
    assert set(pd.read_csv(io.StringIO(mudabench.write_report(format="csv", results_dir=source))).leaked) == {30}


def test_verify_flags_a_leak_and_the_bundle_names_no_sample():
    gauges(leak=True)
    run()
    mudabench.write_bundle("runs.zip")
    flag, last = cli("verify", "runs.zip").stdout.splitlines()
    assert flag.startswith("flag: Leak") and LEAK in flag
    assert "a leak flatters 2 runs" in last
    with zipfile.ZipFile("runs.zip") as archive:
        assert not any(b".csv" in archive.read(name) for name in archive.namelist())


def test_only_runs_that_learn_from_the_copies_have_a_leak():
    gauges(leak=True)
    run(sources="west")
    run(method="source-only", protocol="ceiling", steps=2)
    assert [folder.record().leaked for folder in folders()] == [0, 0, 0]
    assert "leaked" not in mudabench.load_results()
    assert "Leak" not in mudabench.write_report(format="markdown")


def test_tables_that_join_others_note_a_leak_among_the_samples_that_a_condition_keeps():
    gauges(leak=True)
    run()
    run(label_shift="tail")
    for folder in folders():
        copied = [at for at, name in enumerate(folder.names()) if int(name.rpartition(":")[2]) < 30]
        assert (folder.in_sources(), folder.record().leaked) == (copied, len(copied))
    tables = json.loads(mudabench.write_report(format="json", selection="last"))["tables"]
    [joined] = [table for table in tables if "side by side" in table["section"]]
    assert sum("new (up to 30 of 60)" in note for note in joined["notes"]) == 1


def test_repeating_its_command_gives_an_earlier_run_its_leak_without_training():
    gauges(leak=True)
    run()
    now = [folder.record() for folder in folders()]
    for folder in folders():
        rewrite(folder, schema_version=3, leaked=0)
    run()
    assert [folder.record() for folder in folders()] == now
    assert {record.schema_version for record in now} == {NEWEST_FORMAT}


def test_repeating_its_command_takes_rows_equal_by_chance_out_of_an_earlier_runs_copies():
    questionnaires()
    run(method="logistic")
    [folder] = folders()
    folder.update_findings(np.arange(200), 0, ())
    assert len(folder.in_sources()) == 200
    run(method="logistic")
    assert folder.in_sources() == []


def test_rows_equal_by_chance_are_all_scored_and_drawn_from_but_for_those_of_a_sheet():
    labels = questionnaires()
    assert not any("Leak" in warning for warning in mudabench.check_data("sites").warnings)
    first = mudabench.adapt("sites", "out", target="new", **QUIETLY)
    assert first.accuracy == pytest.approx(100 * np.mean(first.predictions.predicted.astype(int) == labels))
    assert len(mudabench.predict(first.run_dir, sample=300)) == 300
    taught = fill_in(first.sheet, labels)
    assert list(mudabench.audit(first.sheet).n) == [50]

    second = mudabench.adapt("sites", "out", target="new", labels=first.sheet, **QUIETLY)
    assert set(mudabench.predict(second.run_dir, sample=250).path) == set(first.predictions.path) - taught
    assert RunFolder(second.run_dir).record().leaked == 0


def test_the_twin_of_a_reading_on_a_sheet_counts_as_trained_on_but_is_no_leak():
    gauges(leak=False)
    twice = pd.read_csv("sites/new.csv").loc[np.arange(60).repeat(2)]
    twice.to_csv("sites/new.csv", index=False)
    pd.DataFrame({"path": [f"new.csv:{row}" for row in range(0, 10, 2)], "label": [0, 1, 0, 1, 0]}).to_csv(
        "sheet.csv", index=False
    )
    folder = RunFolder(mudabench.adapt("sites", "out", target="new", labels="sheet.csv", **QUIETLY).run_dir)
    assert {folder.names()[at] for at in folder.in_sources()} == {f"new.csv:00{row}" for row in range(10)}
    assert folder.record().leaked == 0


def test_a_run_keeps_the_findings_on_its_own_sites_and_each_output_notes_them_once(monkeypatch):
    findings = (
        Finding(sites=("east",), sentence="The column p is stuck at east."),
        Finding(sites=("west",), sentence="The column q is empty at west."),
    )
    assemble = load.assemble
    monkeypatch.setattr(load, "assemble", lambda *given: replace(assemble(*given), findings=findings))
    gauges(leak=False)
    run(sources="east")
    assert {folder.record().findings for folder in folders()} == {(findings[0].sentence,)}
    mudabench.write_bundle("runs.zip")
    shutil.rmtree("results")
    counts = {name: text.count(findings[0].sentence) for name, text in every_text("runs.zip").items()}
    assert counts.pop("report html") and counts.pop("report json")  # these hold a table for each rule
    assert set(counts.values()) == {1}
    assert set(mudabench.load_results("runs.zip").findings) == {findings[0].sentence}
    assert findings[0].sentence in mudabench.verify_bundle("runs.zip").query("level == 'flag'").message.item()


def test_many_findings_are_noted_briefly(results):
    rewrite(store_run(results), findings=[f"The column c{number} is empty at dslr." for number in range(40)])
    report = mudabench.write_report(format="markdown")
    assert report.count("is empty at dslr") == 3
    assert "37 more findings" in report


def test_the_names_in_a_finding_stay_text(results):
    for method in ROWS:
        rewrite(store_run(results, method), findings=["=cmd <script>x</script> \\input{y} *z* \x1b[2J is empty."])
    texts = every_text()
    assert all("is empty." in text for text in texts.values())
    assert "<script>x" not in mudabench.write_report(figures=False)
    for name in ("report markdown", "table markdown"):
        assert "<script>" not in texts[name] and "*z*" not in texts[name]
    for name in ("report latex", "table latex", "summary"):
        assert "\\input{y}" not in texts[name]
    assert "\x1b" not in texts["compare text"]
    assert pd.read_csv(io.StringIO(mudabench.write_report(format="csv"))).findings.str.startswith("'=cmd").all()
