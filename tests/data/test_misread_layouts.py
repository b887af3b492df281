"""Layouts that could be taken for others, and whether the advice about them can be followed."""

import re
import shutil

import pytest

import mudabench
from data_making import (
    SITES,
    array_sites,
    clusters,
    configure,
    fingerprint,
    follow,
    loose_images,
    refusal,
    save_npz,
    save_rows,
    sizes,
    table_rows,
    write_sites,
)
from making import CLASSES, image_tree, mentions, picture
from mudabench.data.load import load_dataset


@pytest.mark.parametrize(("above", "below"), [("train", ""), ("train", "images"), ("sources", "")])
def test_a_folder_above_the_domains_is_no_domain(tmp_path, above, below):
    root = tmp_path / "contexts"
    for site, classes in zip(SITES, (CLASSES[:2], CLASSES[1:], CLASSES[::2]), strict=True):
        image_tree(root / above / site, [below], classes, each=1)
    picture(root / "public test/1.png")
    assert f"{above} has folders inside east, north, west" in refusal(root)
    for site in SITES:
        shutil.move(root / above / site, root)
    dataset = load_dataset(root)
    assert (dataset.classes, dataset.targets, len(dataset.domains)) == (CLASSES, ("public test",), 4)


def test_domains_with_no_class_in_common_under_a_part_are_no_classes(tmp_path):
    for part in ("train", "val"):
        for site in SITES:
            image_tree(tmp_path / "data" / part, [site], [f"{site} a", f"{site} b"], each=1)
    assert "<domain>/train/<class>/" in refusal(tmp_path / "data")


def test_folders_inside_the_classes_are_read_once_the_settings_say_so(tmp_path):
    for site in SITES:
        image_tree(tmp_path / "data" / site, CLASSES, [f"{site} by day", f"{site} by night"], each=1)
    dataset = follow(tmp_path / "data", refusal(tmp_path / "data"), r'subfolders = ".+?"')
    assert (dataset.classes, sizes(dataset)["west"], dataset.warnings) == (CLASSES, [6], ())


def test_parts_may_be_domains_and_a_class_may_have_folders_of_its_own(tmp_path):
    for part in ("train", "validation"):
        image_tree(tmp_path / "visda", [part], each=1)
    for name in CLASSES:
        image_tree(tmp_path / "visda/real", [name], [f"{name} 1", f"{name} 2"], each=1)
    assert sizes(load_dataset(tmp_path / "visda")) == {"real": [6], "train": [3], "validation": [3]}


def write_lists(root, folders):
    for site, names in zip(SITES, folders, strict=True):
        image_tree(root, [site], names, each=1)
        save_rows(root / f"{site}.txt", [[f"{site}/{name}/frame 0.png", str(n)] for n, name in enumerate(names)], " ")
    return root


def test_lists_that_agree_but_for_folder_names_ask_whether_those_are_one_class(tmp_path):
    usual = ["bear", "dog", "horse"]
    root = write_lists(tmp_path / "data", [["bear", "puppy", "horse"], usual, ["bear", "dog", "wild pony"]])
    message = refusal(root)
    assert mentions(message, "1", "'puppy'", "east", "'dog'", "north")
    same, different = re.findall(r"relabel = .+", message)
    dataset = load_dataset(configure(root, same))
    assert (dataset.classes, dataset.warnings) == (tuple(usual), ())
    dataset = load_dataset(configure(root, different))
    assert (len(dataset.classes), dataset.warnings) == (5, ())


def test_minus_one_is_a_class_once_the_settings_say_so(tmp_path):
    root = array_sites(tmp_path / "moods", lambda site, x, y: (x, y - 1))
    doubted = load_dataset(root)
    settled = follow(root, doubted.warnings[0], r"first_label = -1")
    assert (settled.fingerprint, settled.warnings) == (doubted.fingerprint, ())


def test_a_domain_answers_to_the_name_of_its_file(tmp_path):
    (root := tmp_path / "regions").mkdir()
    for name in ("north_east", "south_east"):
        save_npz(root / name, *clusters(name))
    assert "north is north_east.npz, south is south_east.npz" in mudabench.check_data(root).summary
    options = {"protocol": "source-combine", "steps": 1, "seeds": 1, "results_dir": tmp_path / "results"}
    mudabench.run(dataset=root, method="source-only", target="north_east", **options)
    assert [
        run.parent.name for run in tmp_path.glob("results/runs/*/run.json") if '"target": "north"' in run.read_text()
    ]


def test_a_label_column_is_not_asked_for_twice(tmp_path):
    root = write_sites(tmp_path / "data", lambda path, x, y: save_npz(path, x, 0 * y))
    assert "columns.label" not in refusal(configure(root, 'columns.label = "last"'))


def test_lists_of_the_same_images_are_not_settled_by_the_line_that_chose_them(tmp_path):
    root = write_lists(tmp_path / "data", [CLASSES] * 3)
    shutil.copy(root / "east.txt", root / "north.txt")
    message = refusal(configure(root, 'lists = "{domain}.txt"'))
    assert sizes(follow(root, message, r'lists = ".*?"')) == {site: [3] for site in SITES}


@pytest.mark.parametrize("settings", [(), ('columns.label = "tumor"', 'columns.domain = "center"')])
@pytest.mark.parametrize("folder", ["patches", "patches/{site}", "{site}", "."])
def test_a_table_beside_images_needs_their_paths(tmp_path, folder, settings):
    root = tmp_path / "slides"
    rows = [[f"{folder.format(site=site)}/{site}{n}.png", str(n % 2), site] for site in SITES for n in range(4)]
    for path, _, _ in rows:
        picture(root / path)
    described = [[str(n * n), str(n % 5), *row[1:]] for n, row in enumerate(rows)]
    save_rows(root / "metadata.csv", [["x", "node", "tumor", "center"], *described])
    assert mentions(refusal(configure(root, *settings)), "column", "paths")
    save_rows(root / "metadata.csv", [["path", "label", "domain"], *rows])
    assert sizes(load_dataset(configure(root))) == {site: [4] for site in SITES}


def save_table(path, x, y):
    save_rows(path.with_suffix(".csv"), [[*"abcdef", "label"], *table_rows(x, y)])


def test_tables_beside_many_figures_are_features_once_the_settings_say_so(tmp_path):
    root = write_sites(tmp_path / "data", save_table)
    clean = fingerprint(root)
    picture(root / "figures/overview.png")
    assert fingerprint(root) == clean
    loose_images(root, folder="figures")
    assert follow(root, refusal(root), r'manifest = ""').fingerprint == clean


@pytest.mark.parametrize("wrapper", ["", "images"])
def test_a_table_without_paths_beside_class_folders_is_named(tmp_path, wrapper):
    image_tree((root := tmp_path / "data") / wrapper, each=1)
    save_table(root / "metadata", *clusters("east"))
    [warning] = load_dataset(root).warnings
    assert "metadata.csv" in warning
    assert mentions(refusal(configure(root, 'columns.label = "label"')), "column", "paths")
    assert load_dataset(configure(root, 'columns.label = "label"', 'manifest = ""')).warnings == ()
