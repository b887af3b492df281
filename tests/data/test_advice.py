"""The lines of `dataset.toml` that a message offers can be pasted without harm, and do what they say."""

import tomllib

import numpy as np
import pandas as pd
import pytest

import mudabench
from data_making import configure, fingerprint, offered_lines, refusal, wards
from mudabench.data.load import load_dataset
from mudabench.data.tables.pairing import pair_words

ROWS = np.arange(120)
DAYS = pd.Timestamp("2023-02-25") + pd.to_timedelta(ROWS * 7 % 50 * 7, "D")


def with_columns(root, at=None, **columns):
    return wards(root, lambda table, site: table.assign(**columns), at)


def column_of(dataset, site, name):
    domain = next(domain for domain in dataset.domains if domain.name == site)
    return domain.train.samples.array()[:, domain.feature_names.index(name)]


def schema_column(dataset, name):
    return next(column for column in dataset.domains[0].schema.columns if column.name == name)


@pytest.mark.parametrize(
    ("words", "values", "pairs"),
    [
        (["No", "Yes"], [0, 1], [0, 1]),
        (["Y", "N"], ["no", "yes"], ["yes", "no"]),
        (["M", "F"], ["female", "male"], ["male", "female"]),
        (["ja", "nein"], ["no", "yes"], [..., ...]),
        (["m", "w"], ["female", "male"], [..., ...]),
        (["no", "yes"], [1, 2], [..., ...]),
        (["high", "low", "medium"], [1, 2, 3], [..., ..., ...]),
    ],
)
def test_words_are_paired_by_what_they_say_or_not_at_all(words, values, pairs):
    assert pair_words(words, values) == dict(zip(words, pairs, strict=True))


def test_a_line_with_open_pairs_is_refused_until_it_is_filled_in(tmp_path):
    root = wards(tmp_path / "data", lambda table, site: table.assign(rash=table.rash.map({0: "nein", 1: "ja"})), "west")
    line = offered_lines(refusal(root))[0]
    with pytest.raises(mudabench.MudabenchError, match="not TOML"):
        load_dataset(configure(root, line))
    filled = line.replace("ja = ...", "ja = 1").replace("nein = ...", "nein = 0")
    assert fingerprint(configure(root, filled)) == fingerprint(wards(tmp_path / "clean"))


def test_a_code_in_one_column_does_not_join_those_that_are_declared_for_all(tmp_path):
    stay = np.where(ROWS % 5, ROWS % 50 + 1, -1)
    root = with_columns(tmp_path / "data", stay=stay, trend=ROWS % 3 - 1, note=np.where(ROWS % 9, ROWS % 7, "n.d."))
    line = offered_lines(refusal(configure(root, 'columns.missing = ["n.d."]')))[0]
    dataset = load_dataset(configure(root, line))
    assert [np.isnan(column_of(dataset, "west", name)).sum() for name in ("stay", "trend", "note")] == [24, 0, 14]


@pytest.mark.parametrize(("code", "is_general"), [(-1, False), (-9999, True)])
def test_only_an_unmistakable_code_of_many_columns_is_declared_for_all(tmp_path, code, is_general):
    labs = {f"lab{number}": np.where(ROWS % 5, ROWS * 7 % 50 + 1, code) for number in range(9)}
    line = offered_lines(refusal(with_columns(tmp_path / "data", **labs)))[0]
    assert tomllib.loads(line)["columns"]["missing"] == ([code] if is_general else {name: [code] for name in labs})


@pytest.mark.parametrize(("usual", "stuck"), [(["yes", "no"] * 60, "Yes"), (ROWS % 40 * 1.5, 123456789)])
def test_the_line_for_a_stuck_column_empties_it_whatever_its_spelling_or_size(tmp_path, usual, stuck):
    root = wards(tmp_path / "data", lambda table, site: table.assign(dose=stuck if site == "west" else usual))
    [finding] = [finding for finding in load_dataset(root).findings if finding.kind == "stuck"]
    dataset = load_dataset(configure(root, offered_lines(finding.advice)[-1]))
    assert [finding.kind for finding in dataset.findings] == ["empty"]


def test_a_measurement_that_is_stuck_at_most_sites_is_named(tmp_path):
    root = wards(tmp_path / "data", lambda table, site: table if site == "east" else table.assign(weight=0))
    assert [each.sites for each in load_dataset(root).findings if each.kind == "stuck"] == [("north",), ("west",)]


def test_a_small_site_with_other_codes_raises_a_question(tmp_path):
    root = wards(tmp_path / "data", lambda table, site: table.assign(rash=table.rash + 1)[:20], "west")
    assert [finding.sites for finding in load_dataset(root).findings if finding.question] == [("west",)]


def test_a_new_category_beside_a_usual_one_is_named_but_raises_no_question(tmp_path):
    def change(table, site):
        return table.assign(scanner=["Siemens", "Philips" if site == "west" else "GE"] * 60)

    findings = load_dataset(wards(tmp_path / "data", change)).findings
    assert [(finding.sites, finding.question) for finding in findings] == [(("west",), None)]


def test_the_column_that_a_site_lacks_is_proposed_before_a_status(tmp_path):
    def change(table, site):
        table = table.rename(columns={"label": "sepsis"}).assign(smoking_status=ROWS % 3)
        return table.drop(columns="sepsis") if site == "west" else table

    [line] = offered_lines(refusal(wards(tmp_path / "data", change)))
    assert tomllib.loads(line) == {"columns": {"label": "sepsis"}}


def test_one_cell_that_became_a_date_does_not_cost_its_column(tmp_path):
    root = wards(tmp_path / "data", lambda table, site: table.assign(weight=["1-Mar", *table.weight[1:]]), "west")
    dataset = load_dataset(configure(root, offered_lines(refusal(root))[0]))
    assert np.isnan(column_of(dataset, "west", "weight")).sum() == 1


@pytest.mark.parametrize(
    "form", ["%Y%m%dT%H%M%S", "%Y-%m-%d %H:%M:%S CET", "%a %b %d %H:%M:%S %Y", "%a, %d %b %Y", "%Y_%m_%d", "%G-W%V"]
)
def test_more_formats_of_dates_are_left_out(tmp_path, form):
    dataset = load_dataset(with_columns(tmp_path / "data", seen=DAYS.strftime(form)))
    assert (schema_column(dataset, "seen").role, schema_column(dataset, "seen").type) == ("left out", "date")


def test_many_categories_like_dates_are_asked_about(tmp_path):
    line = offered_lines(refusal(with_columns(tmp_path / "data", seen=DAYS.strftime("%m/%d"))))[0]
    assert tomllib.loads(line) == {"columns": {"ignore": ["seen"]}}


@pytest.mark.parametrize("values", [["octane87", "octane91"], ["Market 10", "Market 12"], ["14-35-14", "10-46-20"]])
def test_categories_that_resemble_dates_stay(tmp_path, values):
    dataset = load_dataset(with_columns(tmp_path / "data", kind=values * 60))
    assert schema_column(dataset, "kind").values == tuple(sorted(values))


def test_what_passes_for_dates_can_be_declared_categories(tmp_path):
    root = configure(with_columns(tmp_path / "data", mix=["10-10-10", "20-20-20"] * 60), 'columns.categories = ["mix"]')
    assert schema_column(load_dataset(root), "mix").values == ("10-10-10", "20-20-20")


def test_an_id_with_many_missing_values_is_no_feature(tmp_path):
    dataset = load_dataset(with_columns(tmp_path / "data", record_id=np.where(ROWS % 4, ROWS * 7 % 121, np.nan)))
    assert schema_column(dataset, "record_id").role == "id"


@pytest.mark.parametrize("name", ["Patient-ID", "USUBJID"])
def test_repeated_subjects_are_asked_about_under_more_names(tmp_path, name):
    root = with_columns(tmp_path / "data", **{name: [f"S{row % 40}" for row in ROWS]})
    assert tomllib.loads(offered_lines(refusal(root))[0]) == {"columns": {"ignore": [name]}}


def test_a_model_predicts_a_batch_in_which_a_value_stands_apart_and_warns(tmp_path, caplog):
    root = with_columns(tmp_path / "data", stay=ROWS % 50 + 1)
    options = {"target": "west", "seeds": 1, "results_dir": tmp_path / "results", "quiet": True}
    mudabench.run(method="logistic", protocol="source-combine", dataset=root, save_model=True, **options)
    [model] = (tmp_path / "results").rglob("*.safetensors")
    batch = pd.read_csv(root / "west.csv").assign(stay=np.where(ROWS % 5, ROWS % 50 + 1, -1))
    assert len(mudabench.load_model(model).predict(batch)) == 120
    assert "stay = [-1]" in caplog.text
