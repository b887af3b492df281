"""A lab's table is read as it is, or refused with lines that end the refusal."""

import re
import shutil
import tempfile
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mudabench
from data_making import SITES, clusters, configure, fingerprint, loose_images, refusal, save_rows, sizes
from making import mentions
from mudabench.data.label_sheet import Sheet
from mudabench.data.load import load_dataset
from mudabench.data.table_files import delimited

NAMES = list("abcdef")
ROWS = np.arange(12)


def measured(site):
    x, y = clusters(site)
    return pd.DataFrame(x, columns=NAMES).assign(label=y)


def tables(root, change=lambda table, site: table, **options):
    root.mkdir(exist_ok=True)
    for site in SITES:
        change(measured(site), site).to_csv(root / f"{site}.csv", **{"index": False} | options)
    return root


def features(dataset, domain=0):
    """In the order of the file's rows."""
    chosen = dataset.domains[domain]
    samples = chosen.train.samples
    return pd.DataFrame(samples.array()[np.argsort(samples.names)], columns=chosen.feature_names)


def answers(root):
    """The data set under each line that the refusal offers."""
    message = refusal(root)
    lines = re.findall(r"(?m)^  (columns\..+)", message) or re.findall(r"header = \w+", message)
    before = (root / "dataset.toml").read_text() if (root / "dataset.toml").exists() else ""
    return message, [load_dataset(configure(root, before, line)) for line in lines]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    root = tmp_path_factory.mktemp("clean")
    for site in SITES:
        np.savez(root / site, x=measured(site)[NAMES], y=measured(site).label)
    return fingerprint(root)


def test_a_column_of_text_is_not_taken_for_the_label(tmp_path):
    def change(table, site):
        table.insert(0, "sex", ["F", "M"] * 6)
        return table.rename(columns={"label": "outcome"})

    message, [dataset] = answers(tables(tmp_path / "data", change))
    assert "sex, a, b, c, d, e, f, outcome" in message
    assert (dataset.classes, dataset.domains[0].feature_names) == (("0", "1", "2"), ("sex=F", "sex=M", *NAMES))


def test_one_message_asks_for_the_label_and_the_domain(tmp_path, clean):
    table = pd.concat(measured(site).assign(clinic_site=site) for site in SITES).rename(columns={"label": "kind"})
    table.to_csv(tmp_path / "all.csv", index=False)
    assert fingerprint(configure(tmp_path, *refusal(tmp_path).splitlines()[1:])) == clean


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Unnamed: 0", lambda site: ROWS),
        ("row", lambda site: ROWS + 1.0),
        ("entry", lambda site: 3 * ROWS + SITES.index(site)),
        ("patient_id", lambda site: ROWS**2),
        ("line", lambda site: np.where(ROWS == 4, np.nan, ROWS)),
        ("specimen", lambda site: [f"s{row}" for row in ROWS]),
    ],
)
def test_a_column_that_counts_or_names_the_rows_is_left_out_wherever_it_stands(tmp_path, clean, name, values):
    def change(table, site):
        table.insert(3, name, values(site))
        return table

    dataset = load_dataset(root := tables(tmp_path / "data", change, index=True))
    assert dataset.fingerprint == clean
    assert f"naming the rows: column 1, {name}." in dataset.warnings[0]
    kept = load_dataset(configure(root, f'columns.keep = ["{name}"]'))
    assert kept.domains[0].feature_names[3].startswith(name)


@pytest.mark.parametrize("values", [ROWS[::-1] * 5 % 12 + 100, ROWS * 5 % 12 * 10])
def test_shuffled_numbers_of_the_rows_are_asked_about_since_they_may_be_ranks(tmp_path, clean, values):
    _, (without, kept) = answers(tables(tmp_path / "data", lambda table, site: table.assign(case=values)))
    assert (without.fingerprint, kept.domains[0].feature_names[-1]) == (clean, "case")


def test_rows_may_be_counted_anew_in_each_domain_of_one_table(tmp_path, clean):
    pd.concat(measured(site).assign(n=ROWS, domain=site) for site in SITES).to_csv(tmp_path / "all.csv", index=False)
    assert fingerprint(tmp_path) == clean


def test_a_column_that_the_rows_are_sorted_by_is_asked_about(tmp_path, clean):
    _, (without, kept) = answers(tables(tmp_path / "data", lambda table, site: table.assign(age=20 + ROWS**2)))
    assert (without.fingerprint, kept.domains[0].feature_names[-1]) == (clean, "age")


def test_rows_that_were_numbered_before_some_were_removed_or_by_two_levels(tmp_path):
    def change(table, site):
        numbers = np.random.default_rng(0).permutation(90)[:60]
        return pd.concat([table] * 5).assign(row=numbers).set_index([numbers // 10, numbers % 10])

    _, (without, _) = answers(tables(tmp_path / "data", change, index=True))
    assert without.domains[0].feature_names == tuple(NAMES)


def test_a_measurement_that_is_called_index_stays(tmp_path):
    root = tables(tmp_path / "data", lambda table, site: table.assign(index=ROWS % 5, cell_number=ROWS * 35 % 97))
    assert load_dataset(root).domains[0].feature_names[6:] == ("index", "cell_number")


@pytest.mark.parametrize("code", [-9999, -999.9, 999, -99, -9])
def test_a_code_is_refused_until_it_is_declared(tmp_path, code):
    iq = np.where(ROWS % 5 == 3, code, 100 + ROWS % 7)
    message, (missing, real) = answers(tables(tmp_path / "data", lambda table, site: table.assign(iq=iq)))
    assert f"east.csv:03: {code} stands apart from the other values in iq" in message
    np.testing.assert_array_equal(features(missing).iq, np.where(iq == code, np.nan, iq))
    np.testing.assert_array_equal(features(real).iq, np.float32(iq))


def test_advice_keeps_what_is_declared_and_a_measured_999_needs_no_line(tmp_path):
    columns = {"p": [-9999, 1, 2] * 4, "q": [5, 6, -999] * 4, "r": [999, 800, 20] * 4}
    columns = {name: sorted(values) for name, values in columns.items()}  # or they would repeat the label
    root = configure(tables(tmp_path / "data", lambda t, site: t.assign(**columns)), "columns.missing.p = [-9999]")
    dataset = load_dataset(configure(root, refusal(root).splitlines()[1]))
    assert features(dataset)[list(columns)].isna().sum().tolist() == [4, 4, 0]


def test_words_among_numbers_are_refused_in_one_message(tmp_path):
    columns = {"p": ["1", "2", "n.d.", "2"] * 3, "q": ["4", "4", "7", "ND"] * 3}
    message, (gaps, without, categories) = answers(tables(tmp_path / "data", lambda t, site: t.assign(**columns)))
    assert "line 4: 'n.d.' in column p" in message
    assert features(gaps)[["p", "q"]].isna().sum().tolist() == [3, 3]
    assert categories.domains[0].feature_names[6:] == ("p=1", "p=2", "p=n.d.", "q=4", "q=7", "q=ND")
    assert without.domains[0].feature_names == tuple(NAMES)


@pytest.mark.parametrize("form", ["{}%", "1,{:03}", "${}.50", "{} kg"])
def test_numbers_with_marks_are_neither_names_nor_categories(tmp_path, form):
    root = tables(tmp_path / "data", lambda table, site: table.assign(p=list(map(form.format, ROWS))))
    assert mentions(refusal(root), "column p", "not a number")


def test_the_label_cannot_come_in_again_as_a_category(tmp_path, clean):
    root = tables(tmp_path / "data", lambda table, site: table.assign(kind=np.array(["p", "q", "r"])[table.label]))
    _, (without, kept) = answers(root)
    assert (without.fingerprint, kept.domains[0].feature_names[6]) == (clean, "kind=p")


@pytest.mark.parametrize(
    "copies",
    [lambda y: {"code": 10 * y + 1}, lambda y: {f"is_{label}": y == label for label in (1, 2)}],
    ids=["renumbered", "one-hot"],
)
def test_the_label_cannot_come_in_again_as_numbers(tmp_path, clean, copies):
    _, (without, kept) = answers(tables(tmp_path / "data", lambda table, site: table.assign(**copies(table.label))))
    assert (without.fingerprint, kept.domains[0].feature_names[6:]) == (clean, tuple(copies(ROWS)))


@pytest.mark.parametrize(
    "values",
    [np.arange(36) * 0.02, -np.arange(36) // 2, np.r_[:35, 3], [f"day {row // 3}" for row in range(36)]],
    ids=["times", "falling pairs", "a row added", "texts"],
)
def test_a_column_in_the_order_of_the_rows_is_asked_about_only_if_the_classes_are_too(tmp_path, values):
    def long(table, site):
        return pd.DataFrame(clusters(site, count=36)[0], columns=NAMES).assign(label=np.arange(36) % 3, when=values)

    assert len(load_dataset(tables(tmp_path / "mixed", long)).domains[0].feature_names) > 6
    root = tables(tmp_path / "sorted", lambda table, site: long(table, site).assign(label=np.arange(36) // 12))
    message, (without, kept) = answers(root)
    assert mentions(message, "sorted by class", "when")
    assert (without.domains[0].feature_names, kept.domains[0].feature_names[6][:4]) == (tuple(NAMES), "when")


def test_an_id_that_several_rows_share_is_asked_about(tmp_path, clean):
    root = tables(tmp_path / "data", lambda table, site: table.assign(patient_id=ROWS * 5 % 12 // 2 + 6 * len(site)))
    assert answers(root)[1][0].fingerprint == clean


def test_a_site_that_spells_a_category_otherwise_is_named(tmp_path):
    root = tables(tmp_path / "a", lambda t, site: t.assign(sex=(["male", "female"] if site == "west" else [*"MF"]) * 6))
    [finding] = load_dataset(root).findings
    assert finding.sites == ("west",)
    recoded = load_dataset(configure(root, finding.advice.splitlines()[1]))
    assert (recoded.findings, recoded.domains[0].feature_names[6:]) == ((), ("sex=F", "sex=M"))
    assert features(recoded, 2)["sex=M"].tolist() == [1, 0] * 6


@pytest.mark.parametrize("columns", [["p"], ["p", "q", "r"], ["a"]])
def test_a_table_needs_no_two_columns_of_numbers(tmp_path, columns):
    def change(table, site):
        table = table.assign(p=list("uv") * 6, q=list("uuvv") * 3, r="w", label=np.array([*"xyz"])[table.label])
        return table[columns if site == "west" else [*columns, "label"]]

    dataset = load_dataset(tables(tmp_path / "data", change))
    assert (sizes(dataset), dataset.targets) == ({site: [12] for site in SITES}, ("west",))


def test_arrays_have_gaps_and_codes_as_tables_do(tmp_path):
    def coded(table, site):
        return table.assign(a=table.a.mask(ROWS == 0), b=table.b.mask(ROWS == 3, -9999), c=-0.0)

    expected = [dataset.fingerprint for dataset in answers(tables(tmp_path / "tables", coded))[1]]
    (root := tmp_path / "arrays").mkdir()
    pairs = {site: (coded(measured(site), site)[NAMES].to_numpy(), measured(site).label) for site in SITES}
    for site, (x, y) in pairs.items():
        np.savez(root / site, x=np.where(x == 0, 0, x), y=y)
    message, datasets = answers(root)
    assert mentions(message, "east.npz:03", "-9999", "column 2")
    assert [dataset.fingerprint for dataset in datasets] == expected
    for with_gaps in (lambda x: np.ma.masked_equal(x, -9999), lambda x: np.where(x == -9999, None, x)):
        in_memory = {site: (with_gaps(x), y) for site, (x, y) in pairs.items()}
        assert mudabench.check_data(in_memory).fingerprint == expected[0]


def test_free_text_is_not_made_into_categories_unasked(tmp_path, clean):
    root = tables(tmp_path / "data", lambda table, site: table.assign(note=[f"{site} {r % 11}" for r in ROWS]))
    _, (without, kept) = answers(root)
    assert (without.fingerprint, len(kept.domains[0].feature_names)) == (clean, 39)


def test_subjects_may_be_divided_between_two_files(tmp_path):
    for part, subjects in {"train": "13", "test": "2"}.items():
        table = pd.concat(measured(subject).assign(subject=subject) for subject in subjects)
        table.assign(Activity=table.pop("label")).to_csv(tmp_path / f"{part}.csv", index=False)
    domain = 'columns.domain = "subject"'
    [line] = re.findall('columns.split = ""', refusal(configure(tmp_path, domain)))
    assert sizes(load_dataset(configure(tmp_path, domain, line))) == {subject: [12] for subject in "123"}


@pytest.mark.parametrize(("suffix", "options"), [("txt", {"sep": " ", "header": False}), ("csv", {})])
def test_labels_and_subjects_in_their_own_files_get_a_way_to_join_them(tmp_path, monkeypatch, clean, suffix, options):
    for part, sites in {"train": SITES[:2], "test": SITES[2:]}.items():
        (folder := tmp_path / "har" / part).mkdir(parents=True)
        table = pd.concat(measured(site).assign(subject=site) for site in sites)
        for name, columns in {"X": NAMES, "y": "label", "subject": "subject"}.items():
            table[columns].to_csv(folder / f"{name}_{part}.{suffix}", index=False, **options)
    finding, _, program = refusal(root := tmp_path / "har").partition("\n")
    assert f"train/y_train.{suffix}, train/subject_train.{suffix}" in finding
    monkeypatch.chdir(root)
    exec(textwrap.dedent(program), {})
    for part in ("train", "test"):
        shutil.rmtree(root / part)
    assert fingerprint(configure(root, *re.findall('columns.split = ""', finding))) == clean


def clinical(table, site):
    pain = ["dull", "none", "", "sharp" if site == "west" else "dull"] * 3
    return table.assign(pain=pain, smokes=[True, False, None, True] * 3, a=table.a.mask(ROWS == 0))


def test_a_sample_in_both_parts_of_its_domain_is_no_leak_and_one_in_two_domains_is(tmp_path):
    def change(table, site):
        return pd.concat(
            [table.assign(split="train"), measured("west")[:1].assign(split="test")[: int(site != "east")]]
        )

    root = tables(tmp_path / "data", change)
    assert [
        line.partition(" share ")[0] for line in load_dataset(root).warnings if "share" in line or "both" in line
    ] == [
        "Leak: north's test part and west",
        "Leak: north's test part and west's test part",
    ]
    assert any(line.startswith("west has 1 sample(s) in both") for line in mudabench.check_data(root).warnings)


def test_truths_categories_and_gaps(tmp_path):
    dataset = load_dataset(tables(tmp_path / "data", clinical, na_rep="NA"))
    east, west = features(dataset), features(dataset, 2)
    assert list(east)[6:] == ["pain=dull", "pain=none", "pain=sharp", "smokes"]
    np.testing.assert_array_equal(east.iloc[:4, 6:], [[1, 0, 0, 1], [0, 1, 0, 0], [np.nan] * 4, [1, 0, 0, 1]])
    assert (west["pain=sharp"].sum(), east.a.isna().tolist()) == (3, list(ROWS == 0))


def test_a_saved_model_reads_new_tables_as_it_read_its_own(tmp_path, caplog):
    def change(table, site):
        return clinical(table, site).assign(iq=[-9999, 90, 110, 95] * 3)

    root = configure(tables(tmp_path / "data", change), "columns.missing = [-9999]")
    options = {"method": "logistic", "protocol": "source-combine", "target": "west", "seed": 0, "quiet": True}
    mudabench.run(dataset=root, results_dir=tmp_path / "results", save_model=True, **options)
    model = mudabench.load_model(next((tmp_path / "results").rglob("model.safetensors")))

    def probabilities(samples):
        return model.predict(samples, probabilities=True).select_dtypes("number").to_numpy()

    west = change(measured("west"), "west")
    expected = probabilities(root / "west.csv")
    west.iloc[:1, ::-1].to_csv(tmp_path / "one.csv")  # with no dataset.toml, and one category of the three
    for new in (tmp_path / "one.csv", west[:1], west[:1].assign(iq=np.nan)):
        np.testing.assert_allclose(probabilities(new), expected[:1], atol=1e-6)
    ready = features(load_dataset(root), 2)[:1].assign(**{"pain=dull": 0})
    np.testing.assert_allclose(probabilities(west[:1].assign(pain="burning")), probabilities(ready))
    assert mentions(caplog.text, "not seen", "burning", "pain")


def test_rows_that_start_with_a_hash_are_samples_and_comments_are_not(tmp_path):
    def change(table, site):
        table.loc[3, NAMES] = np.nan
        return table.assign(label=np.array(["#3", "# 4", "one"])[table.label])[["label", *NAMES]]

    root = tables(tmp_path / "data", change)
    (root / "west.csv").write_text(f"# made today\n{(root / 'west.csv').read_text()}# the end, at last\n")
    dataset = load_dataset(root)
    assert (len(dataset.classes), sizes(dataset)) == (3, {site: [12] for site in SITES})


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("gap", ["", "NA", "n.d."])
@pytest.mark.parametrize("place", [0, 6])
def test_a_first_row_of_gaps_is_a_sample(tmp_path, header, gap, place):
    def change(table, site):
        table.loc[0, NAMES] = np.nan
        table.insert(place, "label", np.array(["p", "q", "r"])[table.pop("label")])
        return table

    root = tables(tmp_path / "data", change, header=header, na_rep=gap)
    configure(root, f"columns.label = {place + 1}", 'columns.missing = ["n.d."]')
    assert sizes(load_dataset(root)) == {site: [12] for site in SITES}


def test_a_missing_label_is_no_class(tmp_path):
    root = tables(tmp_path / "data", lambda t, site: t.assign(label=t.label.mask(ROWS % 6 == 1)), na_rep="NA")
    message, [dataset] = answers(root)
    assert ("no label: line 3, 9" in message, "NA" in dataset.classes) == (True, True)
    root = tables(tmp_path / "b", lambda t, site: t.assign(label="NA") if site == "west" else t)
    assert load_dataset(root).targets == ("west",)


@pytest.mark.parametrize("gap", ["None", "-", "na", "Null", "-9999", "99"])
def test_other_marks_of_a_gap_among_numbered_classes(tmp_path, gap):
    root = tables(tmp_path / "data", lambda t, site: t.assign(label=t.label.astype(str).mask(ROWS == 1, gap)))
    message, [dataset] = answers(root)
    assert ("no label: line 3" in message, gap in dataset.classes) == (True, True)


@pytest.mark.parametrize("names", [["None", "mild", "severe"], ["-", "+", "++"], ["97", "98", "99"]])
def test_such_marks_may_be_classes_among_their_like(tmp_path, names):
    root = tables(tmp_path / "data", lambda table, site: table.assign(label=np.array(names)[table.label]))
    assert set(load_dataset(root).classes) == set(names)


def test_a_domain_of_a_manifest_whose_labels_are_all_gaps_is_unlabelled(tmp_path):
    rows = [(path, "NA" if site == "west" else label, site) for path, label, site in loose_images(tmp_path, each=1)]
    save_rows(tmp_path / "manifest.csv", [["path", "label", "domain"], *rows])
    assert load_dataset(tmp_path).targets == ("west",)


def test_a_table_with_paths_beside_images_is_never_asked_for_paths(tmp_path):
    table = pd.DataFrame(loose_images(tmp_path, each=1), columns=["path", "label", "domain"])
    table.to_excel(tmp_path / "metadata.xlsx", index=False)
    assert sizes(load_dataset(tmp_path)) == {site: [3] for site in SITES}
    table.assign(path=table.path.str[:-4]).to_excel(tmp_path / "metadata.xlsx", index=False)
    assert "cannot be found" in refusal(tmp_path)


def test_a_missing_label_in_a_manifest_is_no_class(tmp_path):
    save_rows(tmp_path / "manifest.csv", [["path", "label", "domain"], *loose_images(tmp_path, ["a", "b", "NA"], 1)])
    message, [dataset] = answers(tmp_path)
    assert ("no label: line 4" in message, dataset.classes) == (True, ("a", "b", "NA"))


@pytest.mark.parametrize("names", [range(450, 1050, 100), [7.5, 1, 30, 2, 9, 4]])
def test_a_header_of_numbers_is_no_sample(tmp_path, clean, names):
    assert fingerprint(tables(tmp_path / "data", header=[*map(str, names), "target"])) == clean


def test_a_first_row_that_may_be_a_header_is_asked_about(tmp_path):
    def change(table, site):
        return table.assign(label=np.array(["p", "q", "r"])[table.label])

    root = configure(tables(tmp_path / "data", change, header=[*"715294", "kind"]), "columns.label = 7")
    assert [sizes(dataset)["west"] for dataset in answers(root)[1]] == [[12], [13]]


def test_a_class_called_target_makes_no_header(tmp_path):
    root = tables(tmp_path / "data", lambda t, site: t.assign(label=["target", "other"] * 6), header=False)
    assert sizes(load_dataset(configure(root, "columns.label = 7")))["west"] == [12]


def test_a_column_is_read_alike_in_every_piece_of_a_long_file(tmp_path, monkeypatch):
    root = tables(tmp_path / "data", lambda t, s: clinical(t, s).assign(n=[1] * 6 + [300, 2.5, None, 1, 1, 1]))
    whole = fingerprint(root)
    monkeypatch.setattr(delimited, "_CHARACTERS_AT_ONCE", 100)
    assert fingerprint(root) == whole


_COLUMNS = st.one_of(
    st.lists(cells | st.none(), min_size=12, max_size=12)
    for cells in (
        st.booleans(),
        st.sampled_from(["dull", "a, b", 'say "ah"', "x;y", "#1", "é"]),
        st.integers(1, 80),
        st.sampled_from([-0.0, 0.5]),
        st.integers(-(10**6), 10**6).map(lambda number: number / 64 + 1 / 128),
    )
)


@settings(max_examples=8)
@given(extra=st.lists(_COLUMNS, max_size=3), separator=st.sampled_from(";\t|"), end=st.sampled_from(["\n", "\r\n"]))
def test_a_table_has_one_fingerprint_in_every_format(extra, separator, end):
    def untidy(table, path):
        text = table.to_csv(index=False, sep=separator, decimal=",", lineterminator=end + separator * 3 + end)
        path.write_bytes(f"Survey of 3 March{end}{end}{text}".encode())

    savers = [
        ("csv", lambda table, path: table.to_csv(path, index=False)),
        ("parquet", lambda table, path: table.to_parquet(path)),
        ("xlsx", lambda table, path: table.to_excel(path, index=False, startrow=2)),
        ("tsv", untidy),
    ]
    columns = {f"extra {number}": cells * 2 for number, cells in enumerate(extra)}
    table = pd.concat(measured(site).assign(domain=site) for site in SITES[:2]).assign(**columns)
    fingerprints = set()
    for suffix, save in savers:
        with tempfile.TemporaryDirectory() as folder:
            save(table, Path(folder, f"all.{suffix}"))
            fingerprints.add(fingerprint(configure(Path(folder), f"columns.keep = {list(columns)}")))
    assert len(fingerprints) == 1


def test_manifests_and_audit_sheets_may_be_workbooks(tmp_path):
    table = pd.DataFrame(loose_images(tmp_path, each=1), columns=["path", "label", "domain"])
    table.to_excel(tmp_path / "manifest.xlsx", index=False, startrow=1)
    assert sizes(load_dataset(tmp_path)) == {site: [3] for site in SITES}
    assert Sheet.read(tmp_path / "manifest.xlsx").lines[0] == (3, table.path[0], table.label[0], "", "")


def test_no_sheet_of_a_workbook_is_dropped_and_a_damaged_file_is_named(tmp_path):
    with pd.ExcelWriter(tmp_path / "all.xlsx") as book:
        for site in SITES:
            measured(site).to_excel(book, sheet_name=site)
    assert sizes(load_dataset(tmp_path)) == {site: [12] for site in SITES}
    (tmp_path / "all.xlsx").rename(tmp_path / "all.parquet")
    assert "all.parquet cannot be read" in refusal(tmp_path)
