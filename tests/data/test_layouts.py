"""Lists, manifests, wrappers and links, wherever the field's archives put them."""

import shutil

import pytest

import mudabench
from data_making import SITES, configure, fingerprint, follow, loose_images, refusal, save_rows, sizes
from making import CLASSES, DOMAINS, cli, image_tree, mentions, picture
from mudabench.data.load import load_dataset

ALL = (0, 1, 2)


def write_lists(root, pattern, frames, domains=DOMAINS):
    """`frames` says, for each part, which of each class's three images it has. Classes count from 1."""
    for domain in domains:
        for part, own in frames.items():
            file = root / pattern.format(domain=domain, part=part)
            file.parent.mkdir(parents=True, exist_ok=True)
            lines = [[f"{domain}/{name}/frame {n}.png", str(k)] for k, name in enumerate(CLASSES, 1) for n in own]
            save_rows(file, lines, "," if file.suffix == ".csv" else " ")


@pytest.mark.parametrize("wrapper", ["", "kfold", "raw/kfold"])
def test_a_test_list_that_the_other_lists_divide_is_the_whole_domain(tree, tmp_path, wrapper):
    root = tmp_path / "download"
    shutil.copytree(tree, root / wrapper)
    write_lists(root, "{domain}_{part}_kfold.txt", {"train": (0, 1), "crossval": (2,), "test": ALL})
    dataset = load_dataset(root)
    assert (dataset.fingerprint, dataset.classes) == (fingerprint(tree), CLASSES)
    [warning] = dataset.warnings
    assert "amazon_crossval_kfold.txt" in warning


@pytest.mark.parametrize(
    "pattern",
    [
        "splits/{domain}_{part}.txt",
        "meta/v2/lists/{domain}-{part}-fold1.lst",
        "{part}_{domain}.txt",
        "txt/{domain}/{part}.txt",
        "{domain}/{part}_list.txt",
        "splits/{domain}_{part}.csv",
        "{domain}.{part}",
    ],
)
@pytest.mark.parametrize("wrapper", ["", "images"])
def test_lists_give_the_parts_wherever_they_lie(tmp_path, pattern, wrapper):
    root = tmp_path / "data"
    image_tree(root / wrapper)
    write_lists(root, pattern, {"train": (0, 1), "test": (2,)})
    dataset = load_dataset(root)
    assert (sizes(dataset), dataset.classes, dataset.warnings) == ({name: [6, 3] for name in DOMAINS}, CLASSES, ())


def test_lists_in_a_subfolder_name_the_domains_of_images_that_share_a_folder(tmp_path):
    rows = loose_images(root := tmp_path / "data")
    (root / "splits").mkdir()
    for site in SITES:
        save_rows(root / "splits" / f"{site}.txt", [row[:2] for row in rows if row[2] == site], " ")
    assert sizes(load_dataset(root)) == {site: [6] for site in SITES}


def test_a_folders_only_list_names_its_domain_unless_it_needs_the_folder_to_be_read(tree):
    write_lists(tree, "{domain}_31_list.txt", {"": ALL})
    assert load_dataset(tree).targets == ("amazon_31", "dslr_31", "webcam_31")
    for file in tree.glob("*.txt"):
        file.write_text("\n".join(line.partition("/")[2] for line in file.read_text().splitlines()))
    assert load_dataset(tree).targets == DOMAINS


def test_of_several_sets_of_lists_none_is_guessed(tree):
    clean = fingerprint(tree)
    write_lists(tree, "splits/{domain}_{part}.txt", {"train": (0, 1), "test": (2,)})
    write_lists(tree, "splits_mini/{domain}_{part}.txt", {"train": (0,), "test": (1,)})
    dataset = load_dataset(tree)
    assert dataset.fingerprint == clean
    assert "splits_mini/dslr_test.txt" in dataset.warnings[0]
    assert sizes(follow(tree, dataset.warnings[0], r'lists = ".+?"'))["dslr"] == [6, 3]


def test_folds_beside_the_folders_do_not_become_domains(tree):
    clean = fingerprint(tree)
    write_lists(tree, "{domain}_{part}.txt", {"fold1": (0,), "fold2": (1, 2)})
    assert '"{domain}_fold1.txt", "{domain}_fold2.txt"' in refusal(tree)
    assert sizes(load_dataset(configure(tree, 'lists = "{domain}_fold2.txt"'))) == {name: [6] for name in DOMAINS}
    assert fingerprint(configure(tree, 'lists = ""')) == clean
    assert len(load_dataset(configure(tree, 'lists = "{domain}.txt"')).domains) == 6


@pytest.mark.parametrize("name", ["dslr_10.txt", "train.txt", "notes/dslr_hard.txt"])
def test_a_list_that_is_not_used_is_named(tree, name):
    clean = fingerprint(tree)
    write_lists(tree, "{domain}.txt", {"": ALL})
    write_lists(tree, name, {"": (0,)}, domains=["dslr"])
    dataset = load_dataset(tree)
    assert dataset.fingerprint == clean
    assert name in dataset.warnings[0]


def test_two_lists_of_the_same_images_are_not_two_domains(tree):
    for name in ("source.txt", "target.txt"):
        write_lists(tree, name, {"": ALL}, domains=["dslr"])
    assert mentions(refusal(tree), "source.txt", "target.txt", "same images")


@pytest.mark.parametrize("note", ["", "9e107d9d{n}", "a photograph, number {n}", "1043{n}"])
def test_listings_of_files_checksums_or_captions_are_not_labels(tree, note):
    clean = fingerprint(tree)
    for domain in DOMAINS:
        rows = [[f"{path.relative_to(tree)}", note.format(n=n)] for n, path in enumerate(tree.glob(f"{domain}/*/*"))]
        save_rows(tree / domain / "files.txt", rows, " ")
    dataset = load_dataset(tree)
    assert dataset.fingerprint == clean
    assert "amazon/files.txt" in dataset.warnings[0]


@pytest.mark.parametrize("wrapper", ["Office", "download/v1/office 31"])
@pytest.mark.parametrize("level", ["", "images"])
def test_a_folder_that_only_wraps_the_data_set_is_passed_through(tree, tmp_path, wrapper, level):
    root = tmp_path / "unpacked"
    for domain in DOMAINS:
        shutil.copytree(tree / domain, root / wrapper / domain / level)
    (root / "docs").mkdir()
    (root / "docs/README.txt").write_text("Thanks for downloading")
    picture(root / "teaser.png")
    dataset = load_dataset(root)
    assert (dataset.fingerprint, dataset.name) == (fingerprint(tree), "office31")
    assert f"class folders in {wrapper}" in dataset.summary


def test_a_single_domain_is_no_wrapper(tmp_path):
    image_tree(tmp_path / "one/amazon", ["train", "test"])
    assert mentions(refusal(tmp_path / "one"), "only", "amazon")


def test_links_that_are_broken_loop_or_repeat_are_named_and_left_out(tree, tmp_path, caplog):
    clean = fingerprint(tree)
    links = {
        "amazon/mug/more": "../../gone",
        "amazon/bike/up": "..",
        "dslr/bike/top": "../..",
        "dslr/mug/others": "../bike",
        "dslr/cups": "mug",
        "webcam/mug/self": "self",
        "latest": "webcam",
        "moved": "/nowhere/at/all",
    }
    for link, target in links.items():
        (tree / link).symlink_to(target)
    dataset = load_dataset(tree)
    assert dataset.fingerprint == clean
    assert sorted(warning.split()[2] for warning in dataset.warnings) == sorted(links)
    assert fingerprint(mudabench.import_data(tree, name="copy", data_dir=tmp_path / "store")) == clean
    assert "amazon/mug/more" in caplog.text


def test_links_to_folders_elsewhere_are_followed(tree, tmp_path):
    (root := tmp_path / "linked").mkdir()
    for domain in DOMAINS:
        (root / domain).symlink_to(tree / domain)
    dataset = load_dataset(root)
    assert (dataset.fingerprint, dataset.warnings) == (fingerprint(tree), ())


def test_a_manifest_with_other_column_names_says_how_to_read_it(tmp_path):
    rows = loose_images(root := tmp_path / "wilds", folder="train")
    save_rows(root / "metadata.csv", [["", "filename", "y", "location"], *([str(n), *r] for n, r in enumerate(rows))])
    message = refusal(root)
    assert "metadata.csv" in message
    assert "filename, y, location" in message
    named = follow(root, message, r"columns\..+")
    assert (sizes(named), named.classes, named.warnings) == ({site: [6] for site in SITES}, CLASSES, ())
    save_rows(root / "metadata.csv", rows, "\t")
    assert fingerprint(configure(root, "[columns]", "path = 1", "label = 2", 'domain = "last"')) == named.fingerprint


def test_a_table_beside_class_folders_is_named_and_used_on_request(tree):
    clean = fingerprint(tree)
    rows = [[str(path), path.parent.name, path.parts[-3]] for path in tree.glob("*/*/frame 0.png")]
    save_rows(tree / "subset.csv", [["path", "label", "domain"], *rows])
    dataset = load_dataset(tree)
    assert (dataset.fingerprint, "subset.csv" in dataset.warnings[0]) == (clean, True)
    assert sizes(load_dataset(configure(tree, 'manifest = "subset.csv"')))["dslr"] == [3]


@pytest.mark.parametrize("splits", [("train", "val"), ("Training", "VALID"), ("train", "test", "val")])
def test_val_rows_are_the_test_part_unless_there_is_one(tmp_path, splits):
    rows = loose_images(root := tmp_path / "data", each=len(splits))
    save_rows(
        root / "manifest.csv", [["path", "label", "domain", "split"], *([*r, splits[int(r[0][-5])]] for r in rows)]
    )
    dataset = load_dataset(root)
    assert sizes(dataset) == {site: [3, 3] for site in SITES}
    assert all(name.endswith("-1.png") for name in dataset.domains[0].test.samples.names)
    assert [mentions(line, "val", "east", "not used") for line in dataset.warnings[:1]] == [True] * ("test" in splits)
    assert sizes(load_dataset(configure(root, 'columns.split = ""')))["east"] == [3 * len(splits)]


@pytest.mark.parametrize(("line", "column", "later"), [(5, 1, "x"), (5, 3, "x"), (5, 3, '"a, b"'), (19, 0, "x")])
def test_an_open_quote_is_named_at_its_own_line(tmp_path, line, column, later):
    root = tmp_path / "data"
    rows = [["path", "label", "domain", "note"], *([*row, "x"] for row in loose_images(root))]
    rows[11][3] = later
    rows[line - 1][column] = '"' + rows[line - 1][column]
    save_rows(root / "manifest.csv", rows)
    assert refusal(root).endswith(f'line {line} opens a quote (") that it does not close. Close or remove the quote.')


def test_a_note_may_span_lines(tmp_path):
    root = tmp_path / "data"
    rows = [[*row, '"two\nlines"'] for row in loose_images(root)]
    save_rows(root / "manifest.csv", [["path", "label", "domain", "note"], *rows])
    assert sizes(load_dataset(root))["west"] == [6]


def test_own_sites_called_c_i_and_p_are_not_imageclef(tmp_path):
    root = image_tree(tmp_path / "clinics", "cip", "abcdefghijkl", each=1)
    assert mudabench.import_data(root, data_dir=tmp_path / "store").name == "clinics"


def test_check_says_what_it_took_the_data_to_be(tree):
    expected = (
        "Read from class folders: 27 samples; images of 12×12; values 0 to 255; 3 classes (bike, desk chair, mug)."
    )
    assert cli("data", "check", tree).stdout.splitlines()[1] == expected == mudabench.check_data(tree).summary


@pytest.mark.slow
def test_the_real_pacs(real_data):
    if not (real_data / "PACS").is_dir():
        pytest.skip("PACS is not in MUDABENCH_DATA")
    dataset = load_dataset("pacs", data_dir=real_data)
    assert sizes(dataset) == {"art_painting": [2048], "cartoon": [2344], "photo": [1670], "sketch": [3929]}
    assert (dataset.fingerprint[:16], len(dataset.classes), dataset.warnings) == ("3abfc6a4cecf57cf", 7, ())
