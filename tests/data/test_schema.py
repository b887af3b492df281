"""Each column gets one role and type for all sites, and one message asks whatever is in doubt."""

import tempfile
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mudabench
from data_making import SITES, configure, fingerprint, offered_lines, refusal, ward, wards
from making import cli
from mudabench.data.load import load_dataset
from mudabench.data.tables import column_types
from mudabench.data.tables.schema import Schema

ROWS = np.arange(120)
DAYS = pd.Timestamp("2023-02-25") + pd.to_timedelta(ROWS * 7 % 50, "D")
FEATURES = ("enzyme", "marker", "weight", "rash")


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return fingerprint(wards(tmp_path_factory.mktemp("clean")))


def settled(root):
    """The data set under all the lines of a message of several questions, or the first line of one."""
    message = refusal(root)
    lines = offered_lines(message)
    return load_dataset(configure(root, *(lines[:1] if "one of these" in message else lines)))


def test_data_check_prints_the_schema(tmp_path):
    def change(table, site):
        return table.assign(bed_id=ROWS * 7 % 121, seen=DAYS, arm=["left", "right"] * 60)

    assert cli("data", "check", wards(tmp_path / "data", change)).output.splitlines()[3:8] == [
        "4 columns of numbers: enzyme, marker, weight, rash",
        "1 column of categories: arm (left, right)",
        "label: label",
        "id: bed_id",
        "left out (date): seen",
    ]


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%d-%b-%y", "%B %d, %Y", "%d%b%Y", "%Y%m%d", "%Y-%m"]
)
def test_a_date_is_never_a_category(tmp_path, clean, form):
    root = wards(tmp_path / "data", lambda table, site: table.assign(seen=DAYS.strftime(form)))
    dataset = load_dataset(root)
    assert (dataset.fingerprint, dataset.warnings[0][:33]) == (clean, "Left out as dates or times: seen.")
    if form != "%Y%m%d":  # which can be kept as the number that it is
        assert "holds dates" in refusal(configure(root, 'columns.keep = ["seen"]'))


@pytest.mark.parametrize("values", [["10-19", "20-29"], ["May", "June"], ["1/2", "3/4"], ["T1", "T2"]])
def test_ranges_and_months_are_categories(tmp_path, values):
    root = wards(tmp_path / "data", lambda table, site: table.assign(group=values * 60))
    assert len(load_dataset(root).domains[0].feature_names) == 6


@pytest.mark.parametrize("name", ["subject", "mouse"])
@pytest.mark.parametrize("spell", ["m{:02}".format, int], ids=["text", "number"])
def test_subjects_with_several_rows_are_asked_about_whatever_they_are_called(tmp_path, name, spell):
    def change(table, site):
        subjects = ROWS * 7 % 30
        return table.assign(
            label=np.random.default_rng(0).integers(0, 2, 30)[subjects], **{name: list(map(spell, subjects))}
        )

    assert settled(wards(tmp_path / "data", change)).domains[0].feature_names == FEATURES


def test_rows_that_are_logged_twice_do_not_make_subjects_of_a_measurement(tmp_path):
    def change(table, site):
        cells = np.random.default_rng(list(site.encode())).integers(1000, 90_000, 120)
        return table.assign(cells=cells).iloc[ROWS.repeat(2)]

    assert load_dataset(wards(tmp_path / "data", change)).domains[0].feature_names == (*FEATURES, "cells")


def test_measurements_with_names_or_values_like_ids_are_never_left_out_unasked(tmp_path):
    def change(table, site):
        return table.assign(rank=table.weight.rank(method="first").astype(int), serum_NO=ROWS * 7919 % 8009)

    root = wards(tmp_path / "data", change)
    _, keep = offered_lines(refusal(root))
    assert load_dataset(configure(root, keep)).domains[0].feature_names == (*FEATURES, "rank", "serum_NO")


def test_one_line_names_every_column_that_some_site_lacks(tmp_path):
    changes = {
        "east": lambda table: table.drop(columns="weight"),
        "north": lambda table: table.drop(columns="rash"),
        "west": lambda table: table.drop(columns="label").assign(floor=ROWS % 3, height=ROWS % 17 + 160),
    }
    dataset = settled(wards(tmp_path / "data", lambda table, site: changes[site](table)))
    assert (dataset.domains[0].feature_names, dataset.targets) == (("enzyme", "marker"), ("west",))


@pytest.mark.parametrize("name", ["outcome", "state"])
def test_the_proposed_label_is_neither_a_treatment_nor_a_column_of_the_new_site(tmp_path, name):
    def change(table, site):
        table = table.rename(columns={"label": name}).assign(arm=["drug", "placebo"] * 60)
        return table.drop(columns=name).assign(floor=ROWS % 3) if site == "west" else table

    dataset = settled(wards(tmp_path / "data", change))
    assert (dataset.classes, dataset.targets) == (("ill", "well"), ("west",))


def test_in_one_table_the_label_and_the_domain_are_proposed_by_their_names(tmp_path):
    table = pd.concat(ward(site).assign(centre=site, arm=["drug", "placebo"] * 60) for site in SITES)
    table.rename(columns={"label": "outcome"}).to_csv(tmp_path / "trial.csv", index=False)
    dataset = settled(tmp_path)
    assert (dataset.classes, sorted(dataset.targets)) == (("ill", "well"), sorted(SITES))


@pytest.mark.parametrize("label_first", [True, False])
@pytest.mark.parametrize("numbered", [True, False])
def test_a_table_with_a_sample_in_each_column_is_refused(tmp_path, label_first, numbered):
    for site in SITES:
        table = ward(site, 30)
        labels = table.pop("label")
        table.insert(0 if label_first else 4, "label", (labels == "ill").astype(int) if numbered else labels)
        table.rename(index="p{}".format).T.to_csv(tmp_path / f"{site}.csv")
    assert "row called label" in refusal(tmp_path)


def test_spellings_of_a_category_at_two_sites_are_one_and_side_by_side_are_asked_about(tmp_path):
    def answers(table, site):
        return table.assign(smokes=(["Yes", "No"] if site == "west" else ["yes", "no"]) * 60)

    alike = wards(tmp_path / "alike", lambda table, site: answers(table, "east"))
    assert fingerprint(wards(tmp_path / "unlike", answers)) == fingerprint(alike)
    root = wards(tmp_path / "genes", lambda table, site: table.assign(gene=["AA", "Aa", "aa"] * 40))
    widths = [
        len(load_dataset(configure(root, line)).domains[0].feature_names) for line in offered_lines(refusal(root))
    ]
    assert widths == [7, 5]


def test_words_at_one_site_for_the_numbers_of_the_others_are_recoded(tmp_path, clean):
    root = wards(tmp_path / "data", lambda t, site: t.assign(rash=t.rash.map({0: "no", 1: "yes"})), at="north")
    assert settled(root).fingerprint == clean


def test_categories_are_advised_and_taken_only_where_they_fit_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(column_types, "MOST_CATEGORY_CELLS", 50_000)
    root = wards(tmp_path / "data", lambda table, site: table.assign(note=[f"{site} {row % 100}" for row in ROWS]))
    assert "columns.categories" not in refusal(root)
    assert "pass the limit" in refusal(configure(root, 'columns.categories = ["note"]'))


def test_a_setting_tells_apart_columns_that_differ_in_case(tmp_path):
    root = wards(tmp_path / "data", lambda table, site: table.rename(columns={"marker": "T", "weight": "t"}))
    assert load_dataset(configure(root, 'columns.ignore = ["t"]')).domains[0].feature_names == ("enzyme", "T", "rash")


def test_data_in_memory_takes_the_lines_that_its_message_gives():
    data = {site: ward(site).assign(weight=lambda table: table.weight.mask(ROWS % 9 == 0, -9999)) for site in SITES}
    with pytest.raises(mudabench.MudabenchError, match="data_settings") as caught:
        mudabench.check_data(data)
    stated = tomllib.loads(offered_lines(str(caught.value))[0])
    with_gaps = {site: table.replace(-9999, np.nan) for site, table in data.items()}
    assert mudabench.check_data(data, data_settings=stated).fingerprint == mudabench.check_data(with_gaps).fingerprint


def test_the_names_of_an_earlier_model_give_back_its_columns():
    names = ("age", "income=<=50K", "income=>50K", "a=b=x", "a=b=y", "only=one")
    schema = Schema.of_feature_names(names)
    assert [(column.name, len(column.values)) for column in schema.columns] == [
        ("age", 0),
        ("income", 2),
        ("a=b", 2),
        ("only", 1),
    ]
    assert schema.feature_names == names


DOUBTS = {
    "label": lambda table, site: table.rename(columns={"label": "diagnosis"}),
    "subject": lambda table, site: table.assign(subject=ROWS // 4),
    "extra": lambda table, site: table.assign(**{'odd "name", too': ROWS % 5}) if site == "west" else table,
    "word": lambda table, site: table.assign(weight=table.weight.astype(object).mask(ROWS == 5, "n.d.")),
    "code": lambda table, site: (
        table.assign(marker=table.marker.mask(ROWS % 4 == 0, -200)) if site == "east" else table
    ),
    "notes": lambda table, site: table.assign(note=[f"{site} {row % 100}" for row in ROWS]),
    "copy": lambda table, site: table.assign(is_ill=ward(site).label == "ill"),
}


@settings(max_examples=25)
@given(doubts=st.lists(st.sampled_from(list(DOUBTS)), min_size=2, unique=True), stated=st.booleans())
def test_the_lines_of_one_message_settle_all_its_questions(doubts, stated):
    def change(table, site):
        for doubt in doubts:
            table = DOUBTS[doubt](table, site)
        return table

    with tempfile.TemporaryDirectory() as folder:
        root = configure(wards(Path(folder), change), 'columns.ignore = ["rash"]' * stated)
        message = refusal(root)
        assert f"leaves {len(doubts)} questions" in message
        lines = offered_lines(message)
        kept = ['columns.ignore = ["rash"]'] * (stated and not any("ignore" in line for line in lines))
        dataset = load_dataset(configure(root, *kept, *lines))
    assert (dataset.classes, dataset.domains[0].feature_names) == (("ill", "well"), FEATURES[: 4 - stated])
