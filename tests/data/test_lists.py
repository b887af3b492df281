import csv
import io
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mudabench
from making import CLASSES, DOMAINS, image_tree, mentions, picture
from mudabench.data.load import load_dataset


def entries(root, domain):
    return [
        (file.relative_to(root).as_posix(), CLASSES.index(file.parent.name))
        for file in sorted(root.glob(f"{domain}/*/*"))
    ]


def write_lists(root, line="{path} {label}\n", name="{domain}.txt", domains=DOMAINS):
    for domain in domains:
        text = "".join(line.format(path=path, label=label) for path, label in entries(root, domain))
        (root / name.format(domain=domain)).write_text(text)


def identity(dataset):
    return (
        dataset.fingerprint,
        dataset.classes,
        [(domain.name, domain.train.samples.names) for domain in dataset.domains],
    )


def saved(draw, lines):
    """As an editor or a spreadsheet might."""
    end = draw(st.sampled_from(["\n", "\r\n", "\r", "\n\n", " \n"]))
    title = draw(st.sampled_from(["", "Our photographs, June 2024" + end, end]))
    return (title + end.join(lines) + draw(st.sampled_from(["", end]))).encode(
        draw(st.sampled_from(["utf-8", "utf-8-sig"]))
    )


PATH_STYLES = st.sampled_from(
    [
        str,
        str.upper,
        "./{}".format,
        "../data/office/{}".format,
        lambda path: "/mnt/elsewhere/" + path.replace("/", "/images/", 1),
        lambda path: "C:\\Users\\Me\\My data\\" + path.replace("/", "\\"),
        lambda path: path.partition("/")[2],
    ]
)


@given(st.data())
def test_a_list_gives_the_same_data_as_the_folders_however_it_is_saved(data):
    with tempfile.TemporaryDirectory() as folder:
        root = image_tree(Path(folder), each=2)
        clean = identity(load_dataset(root))
        style, label = data.draw(PATH_STYLES), data.draw(st.sampled_from([str, float, CLASSES.__getitem__]))
        line = data.draw(st.sampled_from(["{} {}", "{}\t{}", "{},{}", "{} ; {}", '"{}","{}"', "  {}   {}"]))
        name = data.draw(st.sampled_from(["{}.txt", "{}_list.txt", "{}List.txt"]))
        for domain in DOMAINS:
            lines = [line.format(style(path), label(number)) for path, number in entries(root, domain)]
            (root / name.format(domain)).write_bytes(saved(data.draw, data.draw(st.permutations(lines))))
        assert identity(load_dataset(root)) == clean


@given(st.data())
def test_a_manifest_gives_the_same_data_as_the_folders_however_it_is_saved(data):
    with tempfile.TemporaryDirectory() as folder:
        root = image_tree(Path(folder), each=2)
        clean = identity(load_dataset(root))
        style, case = data.draw(PATH_STYLES), data.draw(st.sampled_from([str, str.upper, str.title, " {} ".format]))
        rows = [["path", "label", "domain", "note"], [""] * 4]
        rows += [
            [style(path), CLASSES[n], domain, "a, b; c"] for domain in DOMAINS for path, n in entries(root, domain)
        ]
        order, text = data.draw(st.permutations(range(4))), io.StringIO()
        quoting = data.draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
        writer = csv.writer(text, delimiter=data.draw(st.sampled_from(",;\t|")), quoting=quoting)
        writer.writerows([case(row[column]) for column in order] for row in rows)
        (root / "Manifest.CSV").write_bytes(saved(data.draw, text.getvalue().splitlines()))
        assert identity(load_dataset(root)) == clean


def test_a_list_wins_over_the_folders(tree):
    write_lists(tree, domains=["dslr"])
    lines = (tree / "dslr.txt").read_text().splitlines()
    (tree / "dslr.txt").write_text("\n".join(["dslr/bike/frame 0.png 2", *lines[1:-1]]))
    dataset = load_dataset(tree)
    split = dataset.domains[1].train
    assert [len(domain.train.samples) for domain in dataset.domains] == [9, 8, 9]
    assert dataset.classes[split.labels[split.samples.names.index("dslr/bike/frame 0.png")]] == "mug"


def test_lists_that_number_the_classes_differently_are_matched_by_folder(tree):
    clean = load_dataset(tree).fingerprint
    write_lists(tree)
    (tree / "dslr.txt").write_text("".join(f"{path} {2 - label}\n" for path, label in entries(tree, "dslr")))
    dataset = load_dataset(tree)
    assert dataset.fingerprint == clean
    assert "number their classes differently" in dataset.warnings[0]


@pytest.mark.parametrize("line", ["{path}\n", "{path} -1\n"])
def test_a_list_without_labels_is_an_unlabelled_domain(tree, line):
    write_lists(tree)
    write_lists(tree, line, domains=["dslr"])
    dataset = load_dataset(tree)
    assert (dataset.classes, dataset.domains[1].train.labels) == (CLASSES, None)


def test_train_and_test_lists_are_the_two_parts(tree):
    write_lists(tree)
    for domain in DOMAINS:
        lines = (tree / f"{domain}.txt").read_text().splitlines()
        (tree / f"{domain}_train.txt").write_text("\n".join(line for line in lines if "frame 0" not in line))
        (tree / f"{domain}_test.txt").write_text("\n".join(lines[::3]))
    assert [len(split.samples) for split in load_dataset(tree).domains[0].splits] == [6, 3]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("dslr.txt", b"dslr/mug/frame 0.png 2\n\ndslr/pen/frame 1.png 3", r"line 3: dslr/pen/frame 1\.png"),
        ("dslr.txt", b"dslr/mug/frame 0.pgn 2\ndslr/bike/frame 1.png 0", "line 1: expected an image's path"),
        ("dslr.txt", b"dslr/mug/frame 0.png 2 7", "more than one label"),
        (
            "dslr.txt",
            b"dslr/mug/frame 0.png 2\ndslr/bike/frame 1.png",
            r"has labels, but not for dslr/bike/frame 1\.png",
        ),
        ("dslr.txt", "dslr/mug/frame 0.png 2".encode("utf-16"), "not text in UTF-8"),
        ("dslr.txt", b"", "names no image"),
        ("dslr_test.txt", b"dslr/mug/frame 0.png 2", "needs both"),
        ("manifest.csv", b"file,class,site\n", "no header line with the columns path, label and domain"),
        ("manifest.csv", b"path,label,domain,Label\n", "two columns named label"),
        ("manifest.csv", b"path,label,domain\na,b.png,mug,dslr", "line 2 has more cells"),
        ("manifest.csv", b"path,label,domain\na.png,mug,", "line 2 has no domain"),
        ("manifest.csv", b"path,label,domain,split\na.png,mug,dslr,dev", "line 2: the split must be"),
        ("manifest.csv", b"Title\npath,label,domain\n\ngone.png,mug,dslr", r"line 4: gone\.png"),
        ("manifest.csv", "path,label,domain\né.png,mug,dslr".encode("cp1252"), "not text in UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_cause(tree, name, content, message):
    (tree / name).write_bytes(content)
    with pytest.raises(mudabench.MudabenchError, match=message):
        load_dataset(tree)


@pytest.mark.slow
@pytest.mark.parametrize("dialect", ["relative", "per-domain", "absolute"])
def test_the_real_office31_lists_give_the_same_data_as_the_folders(real_data, tmp_path, dialect):
    for domain in DOMAINS:
        (tmp_path / domain).symlink_to(real_data / "office31" / domain)
        shutil.copy(next((real_data / f"lists/office31-{dialect}").glob(f"{domain}*")), tmp_path / f"{domain}_list.txt")
    listed = load_dataset("office31", data_dir=tmp_path)
    assert identity(listed) == identity(load_dataset("office31", data_dir=real_data))
    assert [listed.classes[i] for i in (0, 10, 15, 20, 30)] == [
        "back_pack",
        "headphones",
        "monitor",
        "phone",
        "trash_can",
    ]
    assert listed.warnings == ()


@pytest.mark.slow
@pytest.mark.parametrize("flat", [False, True])
def test_the_real_imageclef_lists(real_data, tmp_path, flat):
    for file in shutil.copytree(real_data / "lists/imageclef", tmp_path / "imageclef/list").iterdir():
        for path in file.read_text().split()[::2]:
            picture(tmp_path / "imageclef" / (f"{path[0]}/{Path(path).name}" if flat else path))
    dataset = load_dataset("imageclef", data_dir=tmp_path)
    assert [np.bincount(domain.train.labels).tolist() for domain in dataset.domains] == [[50] * 12] * 3
    assert (dataset.classes[0], dataset.classes[-1], dataset.targets) == ("aeroplane", "people", ("p", "c", "i"))
    [warning] = dataset.warnings
    assert mentions(warning, "p", "9", "different labels")


@pytest.mark.slow
def test_the_real_office_home_lists(real_data, tmp_path):
    for file in (real_data / "lists/office-home").iterdir():
        shutil.copy(file, tmp_path)
        for path in file.read_text().split()[::2]:
            picture(tmp_path / path.removeprefix("/data/office-home/images/").replace("Real_World", "Real World"))
    dataset = load_dataset("officehome", data_dir=tmp_path)
    assert [len(domain.train.samples) for domain in dataset.domains] == [2427, 4365, 4439, 4357]
    assert (len(dataset.classes), dataset.classes[0], dataset.warnings) == (65, "Alarm_Clock", ())


def test_lists_may_merge_folders_into_one_class(tmp_path):
    for domain, dogs in {"north": ["husky", "husky", "poodle"], "south": ["husky", "poodle", "poodle"]}.items():
        lines = [(f"{domain}/{name}/{i}.png", int(name == "tabby")) for i, name in enumerate([*dogs, "tabby"])]
        for path, _ in lines:
            picture(tmp_path / "pets" / path)
        (tmp_path / "pets" / f"{domain}.txt").write_text("".join(f"{path} {label}\n" for path, label in lines))
    dataset = load_dataset(tmp_path / "pets")
    assert [np.bincount(domain.train.labels).tolist() for domain in dataset.domains] == [[3, 1], [3, 1]]
    assert dataset.warnings == ()
