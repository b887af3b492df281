"""Parquet files with images inside. The same images in folders are the reference."""

import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mudabench
from data_making import configure, fingerprint, refusal, sizes
from making import CLASSES, DOMAINS, cli, image_tree, mentions
from mudabench.data.load import load_dataset
from mudabench.data.parquet_images import ParquetImage, with_bytes
from mudabench.modalities.images.samples import resized_pixels

NAMES = {"label": CLASSES[::-1], "domain": DOMAINS[::-1]}  # not sorted, so that numbers cannot pass for names
WHOLE = "data/train-00000-of-00001.parquet"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return image_tree(tmp_path_factory.mktemp("data") / "sites", each=4)


@pytest.fixture
def rows(folders):
    """One for each image, shuffled. The last image of each class has the part test."""
    files = np.random.default_rng(0).permutation(sorted(folders.rglob("*.png")))
    return pd.DataFrame(
        {
            "image": {"bytes": file.read_bytes(), "path": file.name},
            "domain": file.parts[-3],
            "label": file.parts[-2],
            "part": "test" if file.stem.endswith("3") else "train",
        }
        for file in files
    )


@pytest.fixture
def root(tmp_path):
    (tmp_path / "hub").mkdir()
    (tmp_path / "hub/README.md").write_text("---\nlicense: mit\n---\n# Sites\n")
    return tmp_path / "hub"


def write(file, rows, numbered=("label", "domain")):
    """Write rows as the `datasets` library does, in row groups of 5."""
    numbered = [column for column in numbered if column in rows]
    features = {column: {"names": NAMES[column], "_type": "ClassLabel"} for column in numbered}
    numbers = {column: pd.Index(NAMES[column]).get_indexer(rows[column]) for column in numbered}
    table = pa.Table.from_pandas(rows.assign(**numbers), preserve_index=False)
    file.parent.mkdir(parents=True, exist_ok=True)
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(metadata), file, row_group_size=5)
    return file


def write_shards(root, rows):
    return [write(root / f"data/train-0000{number}-of-00003.parquet", rows[number::3]) for number in range(3)]


def all_pixels(root, cache, monkeypatch):
    monkeypatch.setenv("MUDABENCH_CACHE", str(cache))  # a shared cache would give the first reading's pixels twice
    return np.concatenate([resized_pixels(domain.train.samples, 8) for domain in load_dataset(root).domains])


def test_shards_have_the_fingerprint_and_the_pixels_of_their_folders(root, rows, folders, tmp_path, monkeypatch):
    write_shards(root, rows)
    dataset = load_dataset(root)
    assert (dataset.fingerprint, dataset.classes, dataset.warnings) == (fingerprint(folders), CLASSES, ())
    expected = all_pixels(folders, tmp_path / "first", monkeypatch)
    assert np.array_equal(all_pixels(root, tmp_path / "second", monkeypatch), expected)
    shutil.copy(next(folders.rglob("*.png")), root / "teaser.png")
    assert fingerprint(root) == dataset.fingerprint
    assert fingerprint(mudabench.import_data(root, data_dir=tmp_path / "home", name="own")) == dataset.fingerprint


@pytest.mark.slow
def test_files_of_the_datasets_library_are_read(root, rows, folders):
    import datasets

    features = {column: datasets.ClassLabel(names=list(names)) for column, names in NAMES.items()}
    columns = rows.drop(columns="part").to_dict("list")
    written = datasets.Dataset.from_dict(columns, features=datasets.Features(image=datasets.Image(), **features))
    (root / "data").mkdir()
    written.to_parquet(root / WHOLE)
    assert fingerprint(root) == fingerprint(folders)


@pytest.mark.parametrize(
    "pattern", ["{}.parquet", "data/{}-00000-of-00001-0a1b2c.parquet", "{}/train-00000-of-00001.parquet"]
)
def test_a_path_gives_the_domain_where_no_column_does(root, rows, folders, pattern):
    for domain, own in rows.groupby("domain"):
        write(root / pattern.format(domain), own.drop(columns="domain"), numbered=())
    assert fingerprint(root) == fingerprint(folders)


@pytest.mark.parametrize(
    "pattern", ["data/{1}-00000-of-00001.parquet", "data/{0}_{1}-00000-of-00001.parquet", "{0}/{1}/0000.parquet"]
)
def test_a_path_or_a_column_gives_the_part(root, rows, folders, tmp_path, pattern):
    for name, own in rows.groupby(list(map(pattern.format, rows.domain, rows.part))):
        write(root / name, own.drop(columns="domain" if "{0}" in pattern else []))
    assert sizes(load_dataset(root)) == {domain: [9, 3] for domain in DOMAINS}
    write(tmp_path / "other" / WHOLE, rows.rename(columns={"part": "split"}))
    assert fingerprint(tmp_path / "other") == fingerprint(root)
    assert fingerprint(configure(root, 'columns.split = ""')) == fingerprint(folders)


def test_settings_name_the_columns(root, rows, folders):
    renamed = rows.rename(columns={"image": "photo", "label": "kind", "domain": "site"})
    write(root / WHOLE, renamed.assign(mask=rows.image[::-1].tolist()))
    settings = []
    for role, column in (("path", "photo"), ("label", "kind"), ("domain", "site")):
        message = refusal(root)
        assert mentions(message, column, f"columns.{role}")
        settings.append(f'columns.{role} = "{column}"')
        configure(root, *settings)
    assert fingerprint(root) == fingerprint(folders)


def test_minus_one_is_no_label_and_never_the_last_class(root, rows):
    write(root / WHOLE, rows.assign(label=rows.label.mask(rows.domain == "dslr")))
    dataset = load_dataset(root)
    assert (dataset.targets, dataset.classes) == (("dslr",), CLASSES)
    write(root / WHOLE, rows.assign(label=rows.label.mask(rows.index == 7)))
    assert mentions(refusal(root), rows.domain[7], "train-00000-of-00001.parquet:07")


def test_bad_images_are_named_by_their_rows_and_can_be_skipped(root, rows, tmp_path):
    write(tmp_path / "rest" / WHOLE, rows.drop([3, 11, 30]))
    rows.at[3, "image"] = {"bytes": rows.image[3]["bytes"][:80], "path": "cut.png"}
    rows.at[11, "image"] = {"bytes": None, "path": "elsewhere.png"}
    rows.at[30, "image"] = None
    write(root / WHOLE, rows)
    assert all(mentions(refusal(root), f"train-00000-of-00001.parquet:{row}") for row in ("03", "11", "30"))
    assert load_dataset(root, skip_bad_images=True).fingerprint == fingerprint(tmp_path / "rest")


def test_shards_that_are_not_the_whole_data_set_are_refused(root, rows):
    shard = write_shards(root, rows)[1]
    content = shard.read_bytes()
    shard.write_bytes(content[:-100])
    assert mentions(refusal(root), shard.name, "cannot be read")
    shard.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    assert mentions(refusal(root), shard.name, "git lfs pull")
    shard.unlink()
    assert mentions(refusal(root), "train", "2", "3", "number 1")
    write(shard, rows.assign(image=[{"bytes": None, "path": "a.png"}] * len(rows)))
    assert mentions(refusal(root), shard.name, "paths")
    shard.write_bytes(content)
    write(root / WHOLE, rows)
    assert mentions(refusal(root), "versions", "train-00000-of-00001.parquet")
    (root / "small").mkdir()
    (root / WHOLE).rename(root / "small/train-00000-of-00001.parquet")
    assert mentions(refusal(root), "data", "small", "versions")


def test_an_export_beside_the_folders_is_left_out(rows, folders, tmp_path):
    root = shutil.copytree(folders, tmp_path / "both")
    write(root / "export.parquet", rows[:9])
    dataset = load_dataset(root)
    assert dataset.fingerprint == fingerprint(folders)
    assert mentions("\n".join(dataset.warnings), "export.parquet", "not used")


def test_a_row_group_is_read_once_for_a_domains_pixels(root, rows, tmp_path, monkeypatch):
    write(root / WHOLE, rows.sort_values("domain"))
    monkeypatch.setenv("MUDABENCH_CACHE", str(tmp_path / "cache"))
    samples = load_dataset(root).domains[1].train.samples
    groups = []
    read = pq.ParquetFile.iter_batches

    def noting(self, *arguments, row_groups, **options):
        groups.extend(row_groups)
        return read(self, *arguments, row_groups=row_groups, **options)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", noting)
    resized_pixels(samples, 8)
    assert groups == [2, 3, 4]  # those of rows 12 to 23


def test_memory_does_not_grow_with_a_row_group(tmp_path):
    def peak_bytes(count):
        random = np.random.default_rng(0)
        file = tmp_path / f"{count}.parquet"
        pq.write_table(pa.table({"image": [random.bytes(1024) for _ in range(count)]}), file)
        before = pa.total_allocated_bytes()
        images = with_bytes(ParquetImage(file, "image", row) for row in range(count))
        return max(pa.total_allocated_bytes() for _ in images) - before

    assert 0 < peak_bytes(30_000) < 1.5 * peak_bytes(3000)


def test_a_shard_that_changes_after_it_was_hashed_is_refused(root, rows, tmp_path, monkeypatch):
    monkeypatch.setenv("MUDABENCH_CACHE", str(tmp_path / "cache"))
    write(root / WHOLE, rows)
    samples = load_dataset(root).domains[0].train.samples
    for changed in (rows[::-1], rows[:2]):
        write(root / WHOLE, changed)
        with pytest.raises(mudabench.MudabenchError, match="changed"):
            resized_pixels(samples, 8)


@pytest.mark.slow
def test_check_run_and_predict_give_what_they_give_on_folders(root, rows, folders, tmp_path, results):
    write(root / WHOLE, rows)
    for data in (root, folders):
        assert cli("data", "check", data, "--contact-sheet", tmp_path / f"{data.name}.png").exit_code == 0
    assert (tmp_path / "hub.png").read_bytes() == (tmp_path / "sites.png").read_bytes()

    options = ("--protocol", "source-combine", "--method", "source-only", "--target", "dslr", "--seed", 0)
    ran = cli("run", "--dataset", root, *options, "--backbone", "cnn-mini", "--set", "steps=3", "--save-model")
    assert ran.exit_code == 0, ran.output
    [run] = results.glob("runs/*/")
    files = [folders / row.domain / row.label / row.image["path"] for row in rows.itertuples()]
    expected = mudabench.predict(run, files)
    for given in (root, root / WHOLE):
        predicted = mudabench.predict(run, given)
        assert predicted.confidence.tolist() == pytest.approx(expected.confidence.tolist())
        assert predicted.id.tolist() == [file.name for file in files]
    rows.at[0, "image"] = {"bytes": b"no image", "path": "bad.png"}
    predicted = mudabench.predict(run, write(tmp_path / "new.parquet", rows[["image"]]), skip_bad_images=True)
    assert predicted.id.tolist() == [file.name for file in files[1:]]
