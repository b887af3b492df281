"""A site is read whatever table it came in, or else its file is named."""

import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mudabench
from data_making import SITES, clusters, fingerprint, refusal, sizes
from making import mentions
from mudabench.data.label_sheet import Sheet
from mudabench.data.load import load_dataset
from mudabench.data.tables.schema import Schema
from mudabench.modalities.features.modality import FeatureModality
from mudabench.modalities.features.new_samples import NewRows
from mudabench.modalities.new_samples import InputFormat

NAMES = ("a", "b", "c", "pain=dull", "pain=sharp")
MODEL = InputFormat(FeatureModality(), (5,), NAMES, schema=Schema.of_feature_names(NAMES))


def patients(site):
    x, y = clusters(site, (3,))
    x[2, 1] = np.nan
    return pd.DataFrame(x, columns=list("abc")).assign(pain=["dull", "sharp"] * 6, label=np.array([*"pqr"])[y])


def save_arff(table, path):
    numbers = [f"@attribute {name} numeric" for name in "abc"]
    head = [
        "% from Weka",
        "@relation site",
        *numbers,
        "@attribute pain {dull,sharp}",
        "@attribute label {p,q,r}",
        "@data",
    ]
    path.write_text("\n".join([*head, table.to_csv(index=False, header=False, na_rep="?", lineterminator="\n")]))


def save_binary_parquet(table, path):
    table.assign(pain=table.pain.map(str.encode), label=table.label.map(str.encode)).to_parquet(path)


SAVERS = {
    "dta": lambda table, path: table.astype({"label": "category"}).to_stata(path, write_index=False),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "arff": save_arff,
    "parquet": save_binary_parquet,
}


def csv_sites(root, sites=SITES):
    for site in sites:
        patients(site).to_csv(root / f"{site}.csv", index=False)
    return root


def workbook(path, sheets, hidden=()):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        for name, table in sheets.items():
            table.to_excel(book, sheet_name=name, index=False)
        for name in hidden:
            book.sheets[name].sheet_state = "hidden"
    return path


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return fingerprint(csv_sites(tmp_path_factory.mktemp("clean")))


@pytest.mark.parametrize("suffix", SAVERS)
def test_one_site_may_be_in_another_format(tmp_path, clean, suffix):
    SAVERS[suffix](patients("west"), file := tmp_path / f"west.{suffix}")
    dataset = load_dataset(csv_sites(tmp_path, SITES[:2]))
    assert (dataset.fingerprint, dataset.classes, dataset.warnings) == (clean, ("p", "q", "r"), ())
    as_text = NewRows(MODEL).find(csv_sites(tmp_path) / "west.csv")
    np.testing.assert_array_equal(NewRows(MODEL).find(file).content, as_text.content)
    assert load_dataset(tmp_path).warnings == (f"west.{suffix} not used, in favour of west.csv.",)


@pytest.mark.parametrize("suffix", ["dta", "arff", "jsonl"])
def test_a_damaged_file_is_named(tmp_path, suffix):
    (tmp_path / f"west.{suffix}").write_text('{"a": 1, "b": 2}\n{"a": 1, ')
    assert f"west.{suffix}" in refusal(csv_sites(tmp_path, SITES[:2]))


def test_a_site_in_a_txt_file_is_known_by_its_header(tmp_path):
    for site, suffix in zip(SITES, ("csv", "csv", "txt"), strict=True):
        patients(site)[["a", "pain", "label"]].to_csv(tmp_path / f"{site}.{suffix}", index=False)
    assert sizes(load_dataset(tmp_path)) == {site: [12] for site in SITES}


@pytest.mark.parametrize("name", ["south.sav", "south.RData", "south.json", "south.sas7bdat", "south.csv.gz", "s.new"])
def test_a_file_that_is_not_read_is_named_until_it_is_saved_as_csv(tmp_path, name):
    (file := tmp_path / name).write_bytes(b"\x00\x01 not text")
    advice = "that format is not read. If it holds samples, save them as CSV."
    assert f"{name} not used: {advice}" in refusal(tmp_path)
    assert f"{name} not used: {advice}" in refusal(csv_sites(tmp_path, ["east"]))
    assert load_dataset(csv_sites(tmp_path)).warnings == (f"{name} not used: {advice}",)
    with pytest.raises(mudabench.MudabenchError, match=advice):
        NewRows(MODEL).find(file)
    assert load_dataset(csv_sites(tmp_path, [name.partition(".")[0]])).warnings == ()


def test_such_files_are_named_inside_a_wrapping_folder(tmp_path):
    (tmp_path / "sites").mkdir()
    (tmp_path / "sites" / "west.rds").write_bytes(b"\x1f\x8b")
    assert mentions(refusal(tmp_path), "sites/west.rds", "not used", "format")


def test_notes_and_code_are_not_named(tmp_path):
    for name in ("README", "notes.txt", "protocol.pdf", "clean.R", "export.do", "Makefile", "~$west.xlsx"):
        (tmp_path / name).write_text("Words.")
    assert load_dataset(csv_sites(tmp_path)).warnings == ()


CODEBOOK = pd.DataFrame({"variable": [*"abc"], "label": ["Arm", "Back", "Chest"], "least": 0, "most": 9})
NOTES = pd.DataFrame({"Notes": ["Collected in March."]})


def test_a_workbook_may_have_a_sheet_for_each_site(tmp_path, clean):
    sheets = {"Notes": NOTES, **{site: patients(site) for site in SITES}, "Codebook": CODEBOOK}
    file = workbook(tmp_path / "all.xlsx", sheets)
    dataset = load_dataset(tmp_path)
    assert dataset.fingerprint == clean
    [warning] = dataset.warnings
    assert warning.endswith("are not used: Notes, Codebook.")
    names = [f"all.xlsx:{site}:{row:02}" for site in SITES for row in range(12)]
    assert sorted(name for domain in dataset.domains for name in domain.train.samples.names) == names
    unseen = NewRows(MODEL).find(file)
    assert unseen.names == names
    np.testing.assert_array_equal(np.asarray(unseen.content)[24:, 0], np.float32(patients("west").a))


def test_sheets_beside_other_files_are_said_to_be_domains(tmp_path, clean):
    workbook(tmp_path / "sources.xlsx", {site: patients(site) for site in SITES[:2]})
    dataset = load_dataset(csv_sites(tmp_path, ["west"]))
    assert dataset.fingerprint == clean
    assert mentions(dataset.warnings[0], "east, north", "sources.xlsx", "domain")


def test_a_codebook_and_hidden_sheets_leave_a_site_its_file_s_name(tmp_path, clean):
    sheets = {"Codebook": CODEBOOK, "Sheet1": patients("west"), "old": patients("old"), "lists": NOTES}
    workbook(tmp_path / "west.xlsx", sheets, hidden=["old", "lists"])
    dataset = load_dataset(csv_sites(tmp_path, SITES[:2]))
    assert (dataset.fingerprint, min(dataset.domains[2].train.samples.names)) == (clean, "west.xlsx:00")
    assert dataset.warnings[1:] == ("west.xlsx: hidden sheets are not used: old.",)


def test_sheets_that_are_not_domains_are_refused(tmp_path):
    workbook(tmp_path / "all.xlsx", {"train": patients("east"), "test": patients("west")})
    assert "such as all_train.csv and all_test.csv" in refusal(tmp_path)
    workbook(tmp_path / "all.xlsx", {year: patients(year).assign(domain=["u"] * 6 + ["v"] * 6) for year in "12"})
    assert mentions(refusal(tmp_path), "u, v", "Join")


def test_a_fault_is_named_with_its_sheet(tmp_path):
    sheets = {site: patients(site) for site in SITES}
    sheets["north"].loc[3, "label"] = None
    workbook(tmp_path / "all.xlsx", sheets)
    assert mentions(refusal(tmp_path), "all.xlsx:north", "1 row", "no label", "line 5")


def test_a_sheet_of_labels_may_stand_beside_longer_notes(tmp_path):
    labels = pd.DataFrame({"path": ["west.csv:03"], "label": ["p"]})
    file = workbook(tmp_path / "labels.xlsx", {"Codebook": CODEBOOK, "Labels": labels})
    assert Sheet.read(file).lines == [(2, "west.csv:03", "p", "", "")]
    with pytest.raises(mudabench.MudabenchError, match="Mine, Yours"):
        Sheet.read(workbook(file, {"Mine": labels, "Yours": labels}))


def west_with_cells(root, **cells):
    book = openpyxl.load_workbook(file := workbook(root / "west.xlsx", {"Sheet1": patients("west")}))
    for place, value in cells.items():
        book.active[place] = value
    book.save(file)
    return csv_sites(root, SITES[:2])


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("#DIV/0!", "missing: B4 (#DIV/0!). Mend their formulas"),
        ("=A4*2", "missing: B4. Open the workbook in a spreadsheet"),
    ],
)
def test_a_cell_with_no_value_is_a_gap_that_is_named(tmp_path, clean, cell, words):
    dataset = load_dataset(west_with_cells(tmp_path, B4=cell))
    [warning] = dataset.warnings
    assert (dataset.fingerprint, warning.startswith("west.xlsx: "), words in warning) == (clean, True, True)


def test_formulas_with_stored_results_and_marked_gaps_need_no_word(tmp_path, clean):
    assert load_dataset(west_with_cells(tmp_path, B4="#N/A")).warnings == ()
    file = west_with_cells(tmp_path, A2="=ONE", B4="=TWO") / "west.xlsx"
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    # openpyxl stores no results, so they are put in as a spreadsheet program would.
    sheet = members["xl/worksheets/sheet1.xml"].decode().replace("<v />", "").replace("<v></v>", "").replace("<v/>", "")
    sheet = sheet.replace("<f>ONE</f>", f"<f>ONE</f><v>{patients('west').a[0]}</v>")
    members["xl/worksheets/sheet1.xml"] = sheet.replace('r="B4"', 'r="B4" t="str"').encode()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    dataset = load_dataset(tmp_path)
    assert (dataset.fingerprint, dataset.warnings) == (clean, ())


LOOKUP = pd.DataFrame({"code": range(900), "text": "some words"})


def test_a_long_list_of_codes_is_not_taken_for_the_samples(tmp_path, clean):
    workbook(tmp_path / "all.xlsx", {"Codes": LOOKUP, **{site: patients(site) for site in SITES}})
    assert fingerprint(tmp_path) == clean
    (tmp_path / "all.xlsx").unlink()
    workbook(
        tmp_path / "west.xlsx", {"Codes": LOOKUP, "Book": CODEBOOK, "Data": patients("west").drop(columns="label")}
    )
    assert sizes(load_dataset(csv_sites(tmp_path, SITES[:2]))) == {site: [12] for site in SITES}


def test_workbooks_with_the_same_sheets_are_read_once_the_extra_ones_are_hidden(tmp_path, clean):
    def save(hidden):
        for site in SITES:
            workbook(tmp_path / f"{site}.xlsx", {"Sheet1": patients(site), "Sheet2": patients(site.upper())}, hidden)

    save(hidden=[])
    message = refusal(tmp_path)
    assert "hide" in message
    assert "join" in message
    save(hidden=["Sheet2"])
    assert fingerprint(tmp_path) == clean


UNRELATED = {
    "export_log.jsonl": lambda path: path.write_text('{"site": "north", "rows": 80, "errors": 0}\n' * 2),
    "codebook.dta": lambda path: CODEBOOK.to_stata(path, write_index=False),
    "pred.csv": lambda path: path.write_text("path,predicted,confidence,p,q\n" + "west.csv:00,p,0.9,0.9,0.1\n" * 40),
}


@pytest.mark.parametrize("name", UNRELATED)
def test_a_table_with_other_columns_is_named_and_passed_over(tmp_path, clean, name):
    UNRELATED[name](tmp_path / name)
    for site in SITES:
        patients(site).to_csv(tmp_path / f"{site}_2021.csv", index=False)
    dataset = load_dataset(tmp_path)
    assert dataset.fingerprint == clean
    assert [warning.split()[0] for warning in dataset.warnings] == [name]


def test_a_site_that_renames_all_its_features_is_not_passed_over(tmp_path):
    patients("west").set_axis([*"stuv", "label"], axis=1).to_csv(tmp_path / "west.csv", index=False)
    assert "west.csv" in refusal(csv_sites(tmp_path, SITES[:2]))


@pytest.mark.parametrize("name", ["south", "south/south.csv"])
def test_a_site_with_no_suffix_or_in_a_subfolder_is_named(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    patients("south").to_csv(tmp_path / name, index=False)
    (tmp_path / "out").mkdir()
    UNRELATED["pred.csv"](tmp_path / "out" / "pred.csv")
    assert [warning.split()[0] for warning in load_dataset(csv_sites(tmp_path)).warnings] == [name]


def ids_of_west(dataset):
    samples = dataset.domains[2].train.samples
    return [each for _, each in sorted(zip(samples.names, samples.ids, strict=True))]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@pytest.mark.parametrize("first_id", [6001, 10**17 + 1])
def test_an_empty_row_leaves_whole_ids_as_they_are(tmp_path, suffix, first_id):
    ids = list(range(first_id, first_id + 12))
    rows = patients("west").assign(patient_id=ids).to_dict("records")
    if suffix == "jsonl":
        (tmp_path / "west.jsonl").write_text("\n".join(["", *map(json.dumps, rows)]))
    else:
        pq.write_table(pa.Table.from_pylist([*rows, {}]), tmp_path / "west.parquet")
    assert ids_of_west(load_dataset(csv_sites(tmp_path, SITES[:2]))) == list(map(str, ids))


@pytest.mark.parametrize("note", ["Exported 2021 ", "Total"])
def test_a_row_with_only_an_id_is_a_sample_and_a_note_is_not(tmp_path, note):
    ids = [f"P-{number}" for number in range(13)]
    rows = patients("west").drop(columns="label").set_index(pd.Index(ids[1:], name="id")).to_csv().splitlines()
    (tmp_path / "west.csv").write_text("\n".join([rows[0], "P-0,,,,", *rows[1:], f"{note},,,,"]))
    dataset = load_dataset(csv_sites(tmp_path, SITES[:2]))
    assert ids_of_west(dataset) == ids
    assert sum("line 15" in warning for warning in dataset.warnings) == 1


@pytest.mark.parametrize("columns", [["a", "b", "label"], ["label"]])
def test_a_table_that_ends_in_titres_is_no_svmlight_file(tmp_path, columns):
    for site in SITES:
        table = patients(site).assign(label=[0, 1, 2] * 4)[columns].assign(titre=["1:80", "1:160"] * 6)
        table.to_csv(tmp_path / f"{site}.csv", index=False)
    (tmp_path / "dataset.toml").write_text('columns.categories = ["titre"]')
    assert load_dataset(tmp_path).domains[0].feature_names[-2:] == ("titre=1:160", "titre=1:80")


def test_one_column_in_common_does_not_make_a_log_a_site(tmp_path, clean):
    (tmp_path / "log.jsonl").write_text('{"a": 1, "rows": 3}\n' * 2)
    assert fingerprint(csv_sites(tmp_path)) == clean
