"""Tables with many sources: their tasks' names, their width on paper, and their note on unequal samples."""

import json
import re

import pytest

import mudabench
from making import cli, mentions, store_run
from mudabench.core.names import task_name
from mudabench.report.document import Figure, Panel
from mudabench.report.formats.splitting import short_figures

SITES = tuple(f"site{number}" for number in range(1, 17))


def main_table():
    report = json.loads(mudabench.write_report(format="json", selection="last"))
    [table] = [table for table in report["tables"] if table["kind"] == "leaderboard"]
    return table


def test_many_sources_are_called_the_rest_and_every_format_says_which(results):
    store_run(results, domains=SITES, target="site2")
    assert "rest→site2" in main_table()["header"]
    reports = [mudabench.write_report(format=format, figures=False) for format in ("markdown", "latex", "html")]
    for text in (*reports, mudabench.write_table(["dan"])):
        assert mentions(text, "Rest", "15 sources", "site1, site3", "site16")


def test_a_few_sources_with_long_names_are_the_rest_only_if_they_are_all_the_others(results):
    sites = tuple(f"saint-somebody-hospital-{number}" for number in range(4))
    store_run(results, domains=sites, target=sites[0])
    assert f"rest→{sites[0]}" in main_table()["header"]
    assert mentions(" ".join(main_table()["notes"]), "Rest", "3 sources", sites[3])
    assert task_name(sites[1:3], sites[0], {name: name for name in sites}) == f"{sites[1]},{sites[2]}→{sites[0]}"


def test_status_names_a_failed_runs_task_as_the_tables_do(results):
    sites = tuple(f"saint-somebody-hospital-{number}" for number in range(4))
    store_run(results, domains=sites, target=sites[0], status="crashed")
    assert f" rest→{sites[0]}: crashed" in cli("status").output


def test_the_note_gives_each_task_its_own_sources_if_they_differ(results):
    store_run(results, domains=SITES, target="site1", sources=SITES[1:6])
    store_run(results, domains=SITES, target="site2", sources=SITES[6:11])
    notes = " ".join(main_table()["notes"])
    assert mentions(notes, "rest→site1", ", ".join(SITES[1:6]), "rest→site2", ", ".join(SITES[6:11]))


def test_latex_splits_a_wide_table_and_loses_no_column(results):
    for number, site in enumerate(SITES):
        store_run(results, correct=(50 + number,), domains=SITES, target=site)
    parts = mudabench.write_table(["dan"]).split("\\begin{tabular}")[1:]
    assert len(parts) > 1
    assert [site for part in parts for site in re.findall(r"rightarrow\$(site\d+)", part)] == list(SITES)
    assert [int(each) for part in parts for each in re.findall(r"& (\d\d)\.0", part)] == list(range(50, 66))
    columns = re.findall(r"\\begin\{tabular\}\{(\w+)\}", mudabench.write_report(format="latex"))
    assert max(map(len, columns)) < len(SITES)


def test_a_figure_with_many_panels_is_saved_in_parts():
    panels = [Panel(title=site, series=[]) for site in SITES]
    first, second = short_figures(Figure(kind="losses", title="Losses", caption="By step.", panels=panels))
    assert first.panels + second.panels == panels
    assert first.caption == "By step."


@pytest.mark.parametrize(("most", "is_noted"), [(3000, False), (3001, True)])
def test_a_note_gives_each_rows_samples_if_they_differ_by_more_than_three_times(results, most, is_noted):
    for method, images in {"mfsan": 1000, "dan": 2000, "dctn": most}.items():
        file = store_run(results, method).path / "run.json"
        record = json.loads(file.read_bytes())
        record["effort"]["images"] = images
        file.write_text(json.dumps(record), encoding="utf-8")
    for text in (" ".join(main_table()["notes"]), mudabench.write_table(["mfsan", "dan", "dctn"])):
        assert mentions(text, "samples", "1,000", "mfsan", "2,000", "dan", f"{most:,}", "dctn") == is_noted
