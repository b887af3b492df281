"""Tables, svmlight, sparse matrices and MATLAB v7.3 give what the same numbers in an `.npz` do."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

import mudabench
from data_making import (
    SITES,
    array_sites,
    clusters,
    configure,
    fingerprint,
    follow,
    load_unlabelled,
    refusal,
    save_npz,
    save_rows,
    save_v73,
    sizes,
    svmlight_lines,
    table_rows,
    word_counts,
    write_sites,
)
from making import mentions
from mudabench.data.arrays import array_files as arrays
from mudabench.data.load import load_dataset

NAMES = np.array(["cup", "fern leaf", "owl"])
LABEL_FORMS = {
    "row": np.float64,
    "one-hot": lambda y: np.eye(3)[y],
    "char": NAMES.take,
    "cell": lambda y: NAMES[y].tolist(),
}
HEADER = [f"f{column}" for column in range(6)]
LABEL_LAST = 'columns.label = "last"'


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """Fingerprints of the `.npz` files."""
    folder = tmp_path_factory.mktemp("clean")
    return {
        "numbers": fingerprint(array_sites(folder / "numbers")),
        "names": fingerprint(array_sites(folder / "names", lambda site, x, y: (x, NAMES[y]))),
        "counts": fingerprint(write_sites(folder / "counts", save_npz, word_counts)),
    }


def resaved(draw, lines, blank=""):
    end = draw(st.sampled_from(["\n", "\r\n", "\r", f"\n{blank}\n"]))
    title = draw(st.sampled_from([[], ["Features of 3 March, by Ada"], ["# exported"], [f"Survey{blank}", blank]]))
    return (end.join([*title, *lines]) + draw(st.sampled_from(["", end]))).encode(
        draw(st.sampled_from(["utf-8", "utf-8-sig"]))
    )


@given(data=st.data())
def test_a_table_gives_the_same_data_however_it_is_saved(clean, data):
    draw = data.draw
    separator, labels = (
        draw(st.sampled_from([",", ";", "\t", "|", " ", ", "])),
        draw(st.sampled_from(["numbers", "names"])),
    )
    header = draw(st.sampled_from([None, "label", "Class", "Y", "species"]))
    place = draw(st.sampled_from([0, 6, 3] if header in ("label", "Class", "Y") else [0, 6]))
    mark = draw(st.sampled_from(".,")) if separator in ";\t" else "."
    suffix, quote = draw(st.sampled_from([".csv", ".TSV", ".txt"])), draw(st.sampled_from(["{}", '"{}"']))
    form = draw(st.sampled_from(["{:d}", "{:.1f}", "{:e}"]))

    def save(path, x, y):
        written = [f'"{NAMES[k]}"' if labels == "names" else quote.format(form.format(k).replace(".", mark)) for k in y]
        rows = [[quote.format(f"{value:.4f}".replace(".", mark)) for value in row] for row in x]
        rows = [[*row[:place], label, *row[place:]] for row, label in zip(rows, written, strict=True)]
        rows = [[*HEADER[:place], header, *HEADER[place:]]] * bool(header) + rows
        path.with_suffix(suffix).write_bytes(
            resaved(draw, [separator.join(row) for row in rows], separator.strip(" ") * 6)
        )

    with tempfile.TemporaryDirectory() as folder:
        root = write_sites(Path(folder), save)
        if header in (None, "species"):
            configure(root, f"columns.label = {place + 1}")
        dataset = load_dataset(root)
    assert (dataset.fingerprint, dataset.warnings) == (clean[labels], ())


@pytest.mark.parametrize(
    "save",
    [
        lambda path, x, y: pd.DataFrame(np.c_[x, y]).to_csv(path),
        lambda path, x, y: pd.DataFrame(np.c_[x, y]).to_csv(path, index=False),
        lambda path, x, y: pd.DataFrame(x).assign(label=y).sample(frac=1, random_state=0).to_csv(path),
        lambda path, x, y: pd.DataFrame(x, columns=HEADER).assign(kind=y).to_csv(path, index_label=False),
        lambda path, x, y: np.savetxt(path, np.c_[x, y], header=" ".join([*HEADER, "label"])),
        lambda path, x, y: save_rows(path, [[*row, ""] for row in table_rows(x, y)]),
    ],
)
def test_tables_as_programs_write_them(tmp_path, clean, save):
    root = write_sites(tmp_path / "data", lambda path, x, y: save(path.with_suffix(".csv"), x, y))
    assert fingerprint(configure(root, LABEL_LAST)) == clean["numbers"]


def test_columns_are_matched_by_name(tmp_path, clean):
    def save(path, x, y):
        table = pd.DataFrame(x, columns=HEADER).assign(label=y)
        table.iloc[:, :: -1 if path.stem == "west" else 1].to_csv(f"{path}.csv", index=False)

    assert fingerprint(write_sites(tmp_path / "data", save)) == clean["numbers"]


def test_a_header_of_wavelengths_is_no_sample(tmp_path):
    def save(path, x, y):
        save_rows(path.with_suffix(".csv"), [[*map(str, range(400, 560, 10)), "leaf"], *table_rows(x, NAMES[y])])

    root = write_sites(tmp_path / "data", save, lambda site: clusters(site, (16,)))
    dataset = follow(root, refusal(root), 'columns.label = "leaf"')
    assert (dataset.classes, sizes(dataset)["west"]) == (tuple(NAMES), [12])


def test_one_table_may_hold_all_domains_and_their_parts(tmp_path, clean):
    frames = [pd.DataFrame(x, columns=HEADER).assign(y=y, site=s, note="ok") for s in SITES for x, y in [clusters(s)]]
    (root := tmp_path / "data").mkdir()
    pd.concat(frames).to_csv(root / "all.csv", index=False)
    assert 'columns.domain = "site"' in refusal(root)
    assert fingerprint(configure(root, 'columns = { domain = "site", ignore = ["note"] }')) == clean["numbers"]
    pd.concat(frames).assign(split=["train", "train", "val"] * 12).to_csv(root / "all.csv", index=False)
    assert sizes(load_dataset(root)) == {site: [8, 4] for site in SITES}


def test_a_column_of_image_names_makes_no_list_of_a_table(tmp_path, clean):
    def save(path, x, y):
        save_rows(path.with_suffix(".csv"), [[f"{n}.jpg", *row] for n, row in enumerate(table_rows(x, y))])

    root = write_sites(tmp_path / "data", save)
    assert follow(root, refusal(root), LABEL_LAST).fingerprint == clean["numbers"]


def test_a_label_among_counts_is_not_guessed(tmp_path, clean):
    root = write_sites(
        tmp_path / "data", lambda p, x, y: save_rows(p.with_suffix(".csv"), table_rows(x, y)), word_counts
    )
    assert follow(root, refusal(root), 'columns.label = "last"').fingerprint == clean["counts"]


def test_a_table_with_one_column_fewer_is_the_unlabelled_target(tmp_path):
    def save(path, x, y):
        save_rows(path.with_suffix(".csv"), [row[: 6 if path.name == "west" else 7] for row in table_rows(x, y)])

    dataset = load_dataset(root := configure(write_sites(tmp_path / "data", save), LABEL_LAST))
    assert (dataset.targets, dataset.warnings) == (
        ("west",),
        ("west.csv has one column fewer than the others, so it has no labels.",),
    )
    for domain in dataset.domains:
        assert load_unlabelled(root / f"{domain.name}.csv", model_width=6).digests == domain.train.samples.digests


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1.5,2.5,3.5,0", "line 4 has 4 cell(s), and the table 7 columns"),
        ("1.5,2.5,3.5,4.5,5.5,6.5,0,1", "line 4 has 8 cell(s)"),
        ("1.5,2.5,<0.1,4.5,5.5,6.5,0", "line 4: '<0.1' in column 3 is not a number"),
        ("#DIV/0!,2.5,3.5,4.5,5.5,6.5,0", "line 4: '#DIV/0!' in column 1 is not a number"),
        ('1.5,"2.5,3.5,4.5,5.5,6.5,0', "line 4 opens a quote"),
        ('1.5,"2,500",3.5,4.5,5.5,6.5,0', "may mark decimals or thousands"),
        ("1.5,2.5,1e30,4.5,5.5,6.5,0", "sample 3, on line 4, holds 1e+30"),
        ("1.5,2.5,3.5,4.5,5.5,6.5,", "has 1 row with no label: line 4"),
    ],
)
def test_a_fault_in_a_table_is_named_with_its_line(tmp_path, line, message):
    def save(path, x, y):
        rows = table_rows(x, y)
        save_rows(path.with_suffix(".csv"), [*rows[:3], [line], *rows[4:]] if path.name == "west" else rows)

    assert message in refusal(configure(write_sites(tmp_path / "data", save), LABEL_LAST))


@given(data=st.data())
def test_svmlight_gives_the_same_data_however_it_is_saved(clean, data):
    first, suffix = (
        data.draw(st.sampled_from([0, 1])),
        data.draw(st.sampled_from([".svmlight", ".txt", ".csv", ".x", ""])),
    )
    style = data.draw(
        st.sampled_from([str, "+{} # a review".format, lambda line: line.replace(" ", "\t"), " {} ".format])
    )

    def save(path, x, y):
        path.with_suffix(suffix).write_bytes(resaved(data.draw, list(map(style, svmlight_lines(x, y, first)))))

    with tempfile.TemporaryDirectory() as folder:
        assert fingerprint(write_sites(Path(folder), save, word_counts)) == clean["counts"]


def svmlight_sites(root, first=lambda site: 0, make=word_counts):
    return write_sites(root, lambda p, x, y: p.write_text("\n".join(svmlight_lines(x, y, first(p.name)))), make)


@pytest.mark.parametrize("first", [0, 1])
def test_a_domain_that_lacks_the_first_and_last_words_gets_the_same_columns(tmp_path, first):
    def make(site):
        x, y = word_counts(site)
        x[:, [0, -1]] *= site != "west"
        return x, y

    root = svmlight_sites(tmp_path / "data", lambda site: first, make)
    dataset = load_dataset(root)
    assert dataset.fingerprint == fingerprint(write_sites(tmp_path / "dense", save_npz, make))
    assert load_unlabelled(root / "east", model_width=9).digests == dataset.domains[0].train.samples.digests
    with pytest.raises(mudabench.MudabenchError, match=r"from 0.*from 1"):
        load_unlabelled(root / "west", model_width=9)
    configure(root, f"first_index = {first}")
    assert load_unlabelled(root / "west", model_width=9).digests == dataset.domains[2].train.samples.digests


def test_domains_whose_indices_start_differently_are_refused_and_can_be_lined_up(tmp_path, clean):
    root = svmlight_sites(tmp_path / "data", lambda site: int(site == "west"))
    assert follow(root, refusal(root), r"first_index = \{.+?\}").fingerprint == clean["counts"]


@pytest.mark.parametrize("line", ["1 4:1 2:1", "good 1:1", "1 2:1,5", "1,2 3:1", "1 -3:1"])
def test_a_fault_in_svmlight_is_named_with_its_line(tmp_path, line):
    root = svmlight_sites(tmp_path / "data")
    lines = (root / "west").read_text().splitlines()
    (root / "west").write_text("\n".join(["", *lines[:7], line, *lines[7:]]))
    assert f"west, line 9: {line!r}" in refusal(root)


@pytest.mark.parametrize("name", ["{site}_{part}.svm", "{site}.{part}", "{part}-{site}.csv", "{site}_{part}_5k.npz"])
def test_files_for_training_and_testing_are_the_parts_of_one_domain(tmp_path, name):
    (root := tmp_path / "wrapper" / "data").mkdir(parents=True)
    for site in SITES:
        for part, count in {"train": 12, "test": 6}.items():
            file, (x, y) = root / name.format(site=site, part=part), clusters(site + part, count=count)
            text = map(",".join, table_rows(x, y)) if file.suffix == ".csv" else svmlight_lines(x, y)
            save_npz(file, x, y) if file.suffix == ".npz" else file.write_text("\n".join(text))
    if name.endswith(".csv"):
        configure(root, LABEL_LAST)
    assert sizes(load_dataset(root.parent)) == {site: [12, 6] for site in SITES}


def with_labels_beside(path, x, y):
    scipy.sparse.save_npz(path, scipy.sparse.coo_array(x))
    np.save(f"{path}_labels", y)


@pytest.mark.parametrize(
    "save",
    [
        with_labels_beside,
        lambda path, x, y: savemat(f"{path}.mat", {"fts": scipy.sparse.csc_matrix(x.T), "labels": y}),
        lambda path, x, y: save_v73(
            f"{path}.mat", {"X": scipy.sparse.csc_matrix(x), "Y": scipy.sparse.csc_matrix(np.eye(3)[y])}
        ),
    ],
)
def test_a_sparse_matrix_is_the_same_data_as_its_dense_copy(tmp_path, clean, save):
    dataset = load_dataset(write_sites(tmp_path / "data", save, word_counts))
    assert (dataset.fingerprint, dataset.warnings) == (clean["counts"], ())
    samples = dataset.domains[2].train.samples
    assert np.array_equal(np.asarray(samples.array())[np.argsort(samples.names)], word_counts("west")[0])


def test_a_matrix_with_its_label_in_a_column_says_how_to_read_it(tmp_path, clean):
    root = write_sites(tmp_path / "a", lambda p, x, y: scipy.sparse.save_npz(p, scipy.sparse.csr_array(np.c_[x, y])))
    assert follow(root, refusal(root), 'columns.label = "last"').fingerprint == clean["numbers"]


def test_zeros_do_not_count_against_the_limit(tmp_path):
    def save(path, x, y):
        rows = np.arange(5000)
        matrix = scipy.sparse.csc_matrix(
            (rows + len(path.name) + ord(path.name[0]), (rows, 399 * rows)), (5000, 2_000_000)
        )
        savemat(f"{path}.mat", {"x": matrix, "y": rows % 2}, do_compression=True)

    dataset = load_dataset(write_sites(tmp_path / "data", save))
    rows = dataset.domains[0].train.samples.array()
    assert (rows.shape, np.count_nonzero(rows[np.arange(2)])) == ((5000, 2_000_000), 2)
    with pytest.raises(mudabench.MudabenchError, match="zeros written out"):
        np.asarray(rows)


def test_all_domains_as_coordinates_in_one_file_get_a_way_to_convert(tmp_path):
    matrix = scipy.sparse.coo_array(word_counts("all")[0].T)
    pieces = {"xx_data": matrix.data, "xx_row": matrix.row, "xx_col": matrix.col, "xx_shape": matrix.shape}
    np.savez(tmp_path / "work/amazon.npz", **pieces, yy=np.ones((12, 1)), offset=[[0], [6], [12]])
    assert all(words in refusal(tmp_path / "work") for words in ("sparse matrix", "offset", "dump_svmlight_file"))


@given(
    labels=st.sampled_from(list(LABEL_FORMS)),
    turned=st.booleans(),
    sparse=st.booleans(),
    names=st.sampled_from([("fts", "labels"), ("X", "Y")]),
)
def test_matlab_v73_gives_the_same_data_however_it_is_laid_out(clean, labels, turned, sparse, names):
    def save(path, x, y):
        x = x.T if turned else x
        variables = scipy.sparse.csc_matrix(x) if sparse else x, LABEL_FORMS[labels](y)
        save_v73(f"{path}.mat", dict(zip(names, variables, strict=True)))

    with tempfile.TemporaryDirectory() as folder:
        assert (
            fingerprint(write_sites(Path(folder), save)) == clean["names" if labels in ("char", "cell") else "numbers"]
        )


def test_a_matlab_string_array_is_not_read_as_numbers(tmp_path):
    import h5py

    root = write_sites(tmp_path / "data", lambda p, x, y: save_v73(f"{p}.mat", {"x": x[:6], "y": y[:6].astype("u4")}))
    with h5py.File(root / "west.mat", "r+") as file:
        file["y"].attrs["MATLAB_class"] = np.bytes_("string")
    assert mentions(refusal(root), "numbers", "cell of texts")


@pytest.mark.parametrize("value", [1e39, -1e30, 3e16])
def test_a_value_too_large_for_float32_is_named(tmp_path, value):
    root = array_sites(tmp_path / "data")
    x, y = clusters("west")
    x[7, 3] = value
    save_npz(root / "west", x, y)
    assert f"west.npz: sample 7 holds {value:g}" in refusal(root)
    x[7, 3] = -99999
    save_npz(root / "west", x, y)
    assert "west.npz:07: -99999 stands apart" in refusal(root)


def test_files_past_the_limits_are_refused(tmp_path, monkeypatch):
    for name, line in {"a.csv": "1.5,2.5,0\n", "a.svm": "1 1:2 4:1\n"}.items():
        (root := tmp_path / name).mkdir()
        with (root / name).open("w") as file:
            file.write(line * 10_000)
            file.truncate(2**30 + 1)
        assert mentions(refusal(root), "1,024 MB", "limit")
    (root / name).write_text("1 1:2 2000000000:1")
    assert mentions(refusal(root), "limit", "sparse")
    monkeypatch.setattr(arrays, "MOST_ARRAY_BYTES", 300)
    assert mentions(
        refusal(write_sites(tmp_path / "c", lambda p, x, y: save_v73(f"{p}.mat", {"x": x}))), "limit", "array file"
    )


def test_a_file_in_another_format_is_named(tmp_path, clean):
    save_rows((root := array_sites(tmp_path / "data")) / "south.csv", table_rows(*clusters("south")))
    dataset = load_dataset(root)
    assert (dataset.fingerprint, dataset.warnings[0][:18]) == (clean["numbers"], "south.csv not used")


def test_an_empty_file_among_the_domains_is_named(tmp_path):
    ((root := svmlight_sites(tmp_path / "data")) / "south").touch()
    assert load_dataset(root).warnings == ("south not used: no rows of features were found there.",)


def test_a_further_column_in_one_table_does_not_take_the_labels_from_the_others(tmp_path):
    def save(path, x, y):
        save_rows(path.with_suffix(".csv"), [["0.5"] * (path.name == "west") + row for row in table_rows(x, y)])

    assert "east.csv has 7 columns, and west.csv has 8" in refusal(
        configure(write_sites(tmp_path / "data", save), LABEL_LAST)
    )


def test_a_folder_here_may_have_the_name_of_a_benchmark_that_is_not_installed(clean):
    array_sites(Path("amazon-reviews"))
    assert load_dataset("amazon-reviews").fingerprint == clean["numbers"]


@pytest.mark.slow
def test_the_real_amazon_reviews(real_data):
    dataset = load_dataset("amazon-reviews", data_dir=real_data)
    tested = {"books": 4465, "dvd": 3586, "electronics": 5681, "kitchen": 5945}
    assert sizes(dataset) == {name: [2000, count] for name, count in tested.items()}
    options = {"protocol": "source-combine", "method": "source-only", "seed": 0, "quiet": True}
    runs = mudabench.run(dataset="amazon-reviews", data_dir=real_data, **options)
    assert runs[runs.selection == "last"].accuracy.mean() >= 80
