import os
import shutil

import numpy as np
import pytest
from PIL import Image

import mudabench
from making import CLASSES, DOMAINS, cli, image_tree, mentions, picture
from mudabench.core.spelling import name_key
from mudabench.data.load import load_dataset
from mudabench.modalities.images.decoding import decode
from mudabench.modalities.images.samples import resized_pixels


def labels_by_name(dataset):
    return {
        name: dataset.classes[label]
        for domain in dataset.domains
        for name, label in zip(domain.train.samples.names, domain.train.labels, strict=True)
    }


def flatten(folder, into=""):
    for number, file in enumerate(sorted(folder.rglob("*.png"))):
        (folder / into).mkdir(exist_ok=True)
        file.rename(folder / into / f"{number}.png")


def test_folders_give_each_image_its_class_in_an_order_that_hides_it(tree):
    dataset = load_dataset(tree)
    assert (dataset.classes, dataset.targets, dataset.warnings) == (CLASSES, DOMAINS, ())
    assert labels_by_name(dataset) == {str(file.relative_to(tree)): file.parent.name for file in tree.rglob("*.png")}
    assert any((np.diff(domain.train.labels) < 0).any() for domain in dataset.domains)


def test_an_images_folder_and_clutter_change_nothing(tree):
    clean = load_dataset(tree).fingerprint
    (tree / "amazon").rename(tree / "images")
    (tree / "amazon").mkdir()
    (tree / "images").rename(tree / "amazon/images")
    for folder in (tree, tree / "amazon", tree / "dslr", tree / "dslr/mug"):
        for name in (".DS_Store", "Thumbs.db", "._x.jpg", "README.txt", "README.md"):
            (folder / name).write_text("Photographs such as mug/1.jpg")
        picture(folder / "__MACOSX/mug/a.jpg")
        picture(folder / ".ipynb_checkpoints/a.jpg")
        (folder / "empty").mkdir()
    (tree / "dslr/mug/loop").symlink_to(tree / "dslr/mug")
    assert load_dataset(tree).fingerprint == clean


def test_one_class_is_refused(tmp_path):
    with pytest.raises(mudabench.MudabenchError, match="the one class 'images'"):
        load_dataset(image_tree(tmp_path / "one", classes=["images"]))


def test_a_class_has_one_index_in_domains_with_different_classes(tmp_path):
    root = image_tree(image_tree(tmp_path / "uneven", ["x"], "abc"), ["y"], "ac")
    assert all(name.split("/")[1] == label for name, label in labels_by_name(load_dataset(root)).items())
    options = "--protocol", "single-best", "--method", "nearest-neighbor", "--track", "frozen", "--backbone", "pixels"
    assert mentions(cli("run", "--dataset", root, *options).stderr, "x", "y lacks", "wrong", "b")


def test_spellings_of_a_class_are_merged_and_a_near_miss_is_pointed_out(tmp_path):
    for domain, classes in {"x": ["Back Pack", "mug"], "y": ["back_pack", "mugs"], "z": ["backpack", "mug"]}.items():
        image_tree(tmp_path / "spelt", [domain], classes)
    dataset = load_dataset(tmp_path / "spelt")
    assert dataset.classes == ("backpack", "mug", "mugs")
    assert dataset.warnings == ("'mug' and 'mugs' are kept as two classes. If they are one, give them one name.",)


def test_a_slip_beside_the_right_name_is_pointed_out_but_similar_classes_are_not(tmp_path):
    root = image_tree(tmp_path / "alike", classes=["desktop", "desktop pc", "bike"])
    assert load_dataset(root).warnings == ()
    picture(root / "dslr" / "bike." / "one.png")
    assert mentions(load_dataset(root).warnings[0], "'bike'", "'bike.'", "two classes")


def test_names_that_differ_in_meaning_keep_their_own_keys():
    names = ["1-1", "11", "-11", "A+", "A-", "A", "1.5", "15", "<b>&_%", "=1+1"]
    assert len(set(map(name_key, names))) == len(names)
    assert name_key("cafe\u0301") == name_key("CAF\u00c9")
    assert name_key("03") == name_key("3.0")


def test_two_spellings_within_one_domain_are_ambiguous(tree):
    picture(tree / "dslr/desk_chair/1.png")
    with pytest.raises(mudabench.MudabenchError, match="both 'desk chair' and 'desk_chair'"):
        load_dataset(tree)


@pytest.mark.parametrize("inner", ["", "images", "unknown"])
def test_a_domain_without_class_folders_is_the_unlabelled_target(tree, inner):
    before = load_dataset(tree).domains[1].train.samples.fingerprint
    flatten(tree / "dslr", inner)
    dataset = load_dataset(tree)
    assert (dataset.classes, dataset.targets, dataset.domains[1].train.labels) == (CLASSES, ("dslr",), None)
    assert dataset.domains[1].train.samples.fingerprint == before


def test_an_image_outside_the_class_folders_is_named(tree):
    picture(tree / "dslr/stray.jpg")
    with pytest.raises(mudabench.MudabenchError, match=r"samples outside them: stray\.jpg"):
        load_dataset(tree)


def test_train_and_test_folders_are_parts_but_a_train_among_classes_is_a_class(tmp_path):
    image_tree(tmp_path / "parts", ["x/train", "y/train"], each=3)
    image_tree(tmp_path / "parts", ["x/test", "y/test"], each=1)
    domain = load_dataset(tmp_path / "parts").domains[0]
    assert (len(domain.train.samples), len(domain.scored.samples)) == (9, 3)
    assert load_dataset(image_tree(tmp_path / "vehicles", classes=["bus", "train"])).classes == ("bus", "train")


def test_every_bad_image_is_named_and_skipping_them_changes_the_fingerprint(tree):
    clean = load_dataset(tree).fingerprint
    (tree / "amazon/mug/frame 0.png").write_bytes(b"")
    (tree / "dslr/mug/text.jpg").write_text("not found")
    cut = tree / "webcam/bike/cut.jpg"
    Image.effect_noise((200, 200), 60).save(cut)
    cut.write_bytes(cut.read_bytes()[:3000])
    Image.new("1", (10_000, 9000)).save(tree / "dslr/bike/huge.png")
    with (tree / "dslr/bike/heavy.png").open("wb") as file:
        file.truncate(2**30)
    for _ in ("decoded", "from the cache"):
        with pytest.raises(mudabench.MudabenchError) as refusal:
            load_dataset(tree)
        reasons = [
            "0.png: it is empty",
            "text.jpg: it is not an image",
            "cut.jpg: it is cut short",
            "80 megapixels",
            "256 MB",
        ]
        assert [reason for reason in reasons if reason not in str(refusal.value)] == []
    skipped = load_dataset(tree, skip_bad_images=True)
    assert sum(len(domain.train.samples) for domain in skipped.domains) == 26
    assert skipped.fingerprint != clean


def test_a_changed_added_or_removed_image_is_noticed(tree):
    def seen():
        dataset = load_dataset(tree)
        return dataset.fingerprint, resized_pixels(dataset.domains[1].train.samples, 8).tobytes()

    states, file = [seen()], tree / "dslr/mug/frame 0.png"
    times = file.stat()
    os.utime(picture(file, seed=1), ns=(times.st_atime_ns, times.st_mtime_ns))
    states.append(seen())
    picture(tree / "dslr/mug/new.png")
    states.append(seen())
    file.unlink()
    states.append(seen())
    assert [len(set(aspect)) for aspect in zip(*states, strict=True)] == [4, 4]


def test_an_image_in_two_domains_is_a_leak(tree):
    shutil.copy(tree / "amazon/mug/frame 1.png", tree / "webcam/mug/copy.png")
    [warning] = load_dataset(tree).warnings
    assert mentions(warning, "Leak", "amazon", "webcam", "share 1")
    assert "amazon/mug/frame 1.png = webcam/mug/copy.png" in warning


RED, GREY = (200, 30, 30), (100, 100, 100)


@pytest.mark.parametrize(
    ("name", "image", "shown"),
    [
        *(
            (name, Image.new("RGB", (8, 8), RED), RED)
            for name in ("a.JPG", "a.jpeg", "a.png", "a.webp", "a.bmp", "a.tif")
        ),
        ("grey.png", Image.new("L", (8, 8), 100), GREY),
        ("deep.png", Image.fromarray(np.full((8, 8), 100 * 257, np.uint16)), GREY),
        ("deep.tif", Image.fromarray(np.full((8, 8), 100 * 257, np.uint16)), GREY),
        ("float.tif", Image.new("F", (8, 8), 100 / 255), GREY),
        ("palette.png", Image.new("RGB", (8, 8), RED).quantize(), RED),
        ("clear.png", Image.new("RGBA", (8, 8), (0, 0, 0, 0)), (255, 255, 255)),
        ("half.png", Image.new("LA", (8, 8), (0, 155)), GREY),
        ("print.jpg", Image.new("CMYK", (8, 8), (55, 225, 225, 0)), RED),
    ],
)
def test_an_image_is_read_as_a_viewer_shows_it(tree, name, image, shown):
    image.save(tree / "dslr/mug" / name)
    samples = load_dataset(tree).domains[1].train.samples
    pixels = resized_pixels(samples, 4)[samples.names.index(f"dslr/mug/{name}")]
    assert pixels == pytest.approx(np.broadcast_to(shown, (4, 4, 3)), abs=3)


def test_an_exif_rotation_is_applied(tmp_path):
    stored, exif = Image.new("L", (32, 16)), Image.Exif()
    stored.paste(255, (0, 0, 16, 16))
    exif[0x0112] = 6  # turn clockwise, so the left half goes to the top
    stored.save(tmp_path / "phone.jpg", exif=exif)
    shown = np.asarray(decode((tmp_path / "phone.jpg").read_bytes())[0])
    assert shown.shape == (32, 16, 3)
    assert shown[:14].min() > 240 > 15 > shown[18:].max()


def test_check_counts_and_finds_every_kind_of_fault(tree):
    shutil.copy(tree / "amazon/mug/frame 1.png", tree / "amazon/mug/again.png")
    Image.open(tree / "amazon/bike/frame 1.png").save(tree / "webcam/bike/resaved.bmp")
    (tree / "dslr/bike/empty.jpg").touch()
    (tree / "dslr/bike/phone.heic").touch()
    (tree / "dslr/mug").rename(tree / "dslr/mugs")
    check = mudabench.check_data(tree, contact_sheet="sheet.png")
    assert check.counts.loc[["mug", "mugs"]].to_numpy().tolist() == [[4, 0, 3], [0, 3, 0]]
    assert check.bad_files == {"dslr/bike/empty.jpg": "it is empty"}
    assert check.duplicates == [["amazon/mug/again.png", "amazon/mug/frame 1.png"]]
    findings = ["'mug' and 'mugs'", "Only dslr has mugs", "frame 1.png = webcam/bike/resaved.bmp", "phone.heic"]
    result = cli("data", "check", tree)
    assert [finding for finding in findings if finding not in result.output] == []
    assert result.exit_code == 1
    assert Image.open("sheet.png").height > 4 * 48


def test_a_benchmark_takes_the_papers_names_and_warns_of_other_counts(tmp_path):
    image_tree(tmp_path / "OfficeHomeDataset_10072016", ["Art", "Clipart", "Product", "Real World"])
    for data_dir in (tmp_path, tmp_path / "OfficeHomeDataset_10072016"):
        dataset = load_dataset("Office-Home", data_dir=data_dir)
        assert [domain.abbreviation for domain in dataset.domains] == list("ACPR")
        assert dataset.targets == ("art", "clipart", "product", "real_world")
        assert mentions(dataset.warnings[-1], "real_world", "4,357", "9")


def test_folders_above_the_classes_are_refused(tmp_path):
    for domain in DOMAINS:
        image_tree(tmp_path / "sites" / domain, domains=["images", "masks"])
    with pytest.raises(mudabench.MudabenchError, match=r"amazon.*images, masks"):
        load_dataset(tmp_path / "sites")


def test_a_part_named_before_its_domain_is_no_domain(tmp_path):
    with pytest.raises(mudabench.MudabenchError, match="parts of one domain"):
        load_dataset(image_tree(tmp_path / "sites", domains=["train_north", "test_north", "south"]))


def test_a_label_that_is_ignored_is_named(tree):
    image_tree(tree, domains=["new"], classes=["lamp"])
    assert load_dataset(tree).warnings == ("new's only label, 'lamp', is no class elsewhere, and is ignored.",)
