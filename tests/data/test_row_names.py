"""The number in a sample's name is its row's place in the user's file, whatever is skipped above it."""

import csv
import json
import tempfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mudabench
from data_making import SITES, clusters, configure
from mudabench.data.in_memory import InMemory
from mudabench.data.load import load_dataset
from mudabench.data.tables.schema import Schema, SchemaColumn
from mudabench.modalities.features.modality import FeatureModality
from mudabench.modalities.features.new_samples import NewRows
from mudabench.modalities.new_samples import InputFormat

FEATURES = list("abc")
HEADER = [*FEATURES, "id", "label"]
SCHEMA = Schema(columns=(*Schema.of_numbers(FEATURES).columns, SchemaColumn(name="id", number=4, role="id")))
EMPTY_ROW, BLANK_LINE, COMMENT, UNITS = [None] * len(HEADER), [], ["# checked again"], ["mm", "kg", "s", None, None]


def sample_rows(site):
    x, y = clusters(site, (len(FEATURES),))
    x = (x + 10 * np.eye(len(FEATURES))[y]).round(3)  # so that every prediction is right
    return [[*row, f"{site}-{at * 5 % 12:03}", "pqr"[y[at]]] for at, row in enumerate(x.tolist())]


def is_sample(row):
    return bool(row) and isinstance(row[0], float)


@st.composite
def untidy(draw, site):
    """Return the rows above a site's header, and those below it."""
    title = draw(st.lists(st.sampled_from([["Survey of March"], BLANK_LINE, EMPTY_ROW, COMMENT]), max_size=3))
    body = [UNITS] * draw(st.booleans()) + sample_rows(site)
    for row in draw(st.lists(st.sampled_from([EMPTY_ROW, BLANK_LINE, COMMENT]), min_size=1, max_size=5)):
        body.insert(draw(st.integers(0, len(body))), row)
    if draw(st.booleans()):  # as where two files were joined
        first = next(at for at, row in enumerate(body) if is_sample(row))
        body.insert(draw(st.integers(first + 1, len(body))), HEADER)
    return title, body


def as_frame(body):
    """Where columns have types, a row that is no sample can only be empty."""
    return pd.DataFrame([row if is_sample(row) else EMPTY_ROW for row in body], columns=HEADER)


def save_csv(path, title, body):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([*title, HEADER, *body])


def save_xlsx(path, title, body):
    book = openpyxl.Workbook()
    for row in [*title, HEADER, *body]:
        book.active.append(row)
    book.save(path)


def save_jsonl(path, title, body):
    lines = (
        json.dumps(dict(zip(HEADER, row, strict=True))) if is_sample(row) or row == EMPTY_ROW else "" for row in body
    )
    path.write_text("\n".join(lines))


SAVERS = {
    "csv": save_csv,
    "xlsx": save_xlsx,
    "jsonl": save_jsonl,
    "parquet": lambda path, title, body: as_frame(body).to_parquet(path),
}


def number(name):
    return int(name.rpartition(":")[2])


def assert_joins(names, ids, x, body):
    assert list(ids) == [body[number(name)][-2] for name in names]
    assert sorted(map(number, names)) == [at for at, row in enumerate(body) if is_sample(row)]
    np.testing.assert_array_equal(x, np.float32([body[number(name)][:-2] for name in names]))


def assert_all_join(dataset, bodies):
    for domain, body in zip(dataset.domains, bodies, strict=True):
        samples = domain.train.samples
        assert_joins(samples.names, samples.ids, samples.array(), body)
        assert [dataset.classes[at] for at in domain.train.labels] == [body[number(name)][-1] for name in samples.names]


def assert_joins_in_predict(given, body):
    unseen = NewRows(InputFormat(FeatureModality(), (len(FEATURES),), FEATURES, schema=SCHEMA))
    x = np.concatenate(list(unseen.batches(given)))
    assert_joins(unseen.names, unseen.ids, x, body)


SITE_TABLES = st.tuples(*map(untidy, SITES[:2]))


@pytest.mark.parametrize("suffix", SAVERS)
@settings(max_examples=15)
@given(tables=SITE_TABLES)
def test_every_name_joins_to_its_own_row_of_a_file(suffix, tables):
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{site}.{suffix}") for site in SITES[:2]]
        for file, (title, body) in zip(files, tables, strict=True):
            SAVERS[suffix](file, title, body)
        assert_all_join(load_dataset(Path(folder)), [body for _, body in tables])
        assert_joins_in_predict(files[0], tables[0][1])


@settings(max_examples=10)
@given(tables=SITE_TABLES)
def test_every_name_joins_to_its_own_row_of_a_dataframe(tables):
    bodies = [body for _, body in tables]
    assert_all_join(InMemory(dict(zip(SITES, map(as_frame, bodies), strict=False))).load(), bodies)
    assert_joins_in_predict(as_frame(bodies[0]), bodies[0])


def names_of_east(root, change, *lines):
    """Return the samples' names when `change` has rewritten the lines of each site's CSV, header first."""
    for site in SITES:
        text = [",".join(map(str, row)) for row in [HEADER, *sample_rows(site)]]
        (root / f"{site}.csv").write_text("\n".join(change(text)))
    return sorted(load_dataset(configure(root, *lines)).domains[0].train.samples.names)


def test_a_clean_file_is_numbered_from_zero(tmp_path):
    assert names_of_east(tmp_path, list) == [f"east.csv:{row:02}" for row in range(12)]


def test_a_quoted_cell_over_several_lines_is_one_row(tmp_path):
    def with_notes(text):
        return [f"{text[0]},note", *(f'{line},"seen\n\ntwice"' for line in text[1:])]

    assert list(map(number, names_of_east(tmp_path, with_notes, 'columns.ignore = ["note"]'))) == list(range(12))


def test_without_a_header_rows_count_from_the_top(tmp_path):
    names = names_of_east(tmp_path, lambda text: ["# made today", "", *text[1:]], 'columns.label = "last"')
    assert list(map(number, names)) == list(range(2, 14))


def test_the_predictions_of_run_predict_and_adapt_join_to_the_file(tmp_path):
    (root := tmp_path / "data").mkdir()
    bodies = {site: [EMPTY_ROW, *sample_rows(site), BLANK_LINE, *sample_rows(site.upper())] for site in SITES}
    for site, body in bodies.items():
        save_csv(root / f"{site}.csv", [["Survey of March"]], body)
    options = {"method": "logistic", "protocol": "source-combine", "target": "west", "seed": 0, "quiet": True}
    mudabench.run(dataset=root, results_dir=tmp_path / "results", save_model=True, **options)
    run = next((tmp_path / "results").rglob("model.safetensors")).parent
    mudabench.adapt(root, target="west", output=tmp_path / "out", quiet=True)
    adapted = pd.read_csv(tmp_path / "out" / "predictions.csv")
    for table in (mudabench.predict(run), mudabench.predict(run, root / "west.csv"), adapted):
        assert table.predicted.tolist() == [bodies["west"][number(name)][-1] for name in table.path]
        assert table.id.tolist() == [bodies["west"][number(name)][-2] for name in table.path]
        assert len(table) == 24
