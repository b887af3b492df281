"""Files whose stored numbers are not what a viewer shows, and TIFFs of several pages."""

import hashlib
import io

import h5py
import numpy as np
import pytest
import scipy.io
from PIL import Image, TiffImagePlugin

from data_making import SITES, configure, fingerprint, picture_files, refusal, save_npz, save_v73, shades, write_sites
from mudabench.data.load import load_dataset
from mudabench.modalities.images.decoding import decode
from mudabench.modalities.images.samples import ImageFiles

WHITE_IS_ZERO = {262: 0}


def as_released(files):
    """Samples known by their bytes alone."""
    by_digest = dict(sorted((hashlib.sha256(file.read_bytes()).digest(), file) for file in files))
    return ImageFiles(list(map(str, by_digest.values())), list(by_digest), list(by_digest.values()))


def deep(values):
    return (values * 257).astype(np.uint16)


@pytest.mark.parametrize(
    ("kind", "white", "scale", "compression"),
    [
        ("<u2", 65535, None, None),
        ("<u2", 65535, None, "tiff_lzw"),
        (">u2", 65535, None, None),
        ("<u2", 4095, (0, 4095), None),
        ("f4", 1, None, None),
    ],
)
def test_white_is_zero_is_shown_as_a_viewer_shows_it(kind, white, scale, compression):
    shown = shades("west", 0)
    stored = Image.fromarray(((255 - shown) * (white / 255)).astype(kind))
    stored.save(file := io.BytesIO(), "TIFF", tiffinfo=WHITE_IS_ZERO, compression=compression)
    for given in (file.getvalue(), Image.open(file)):
        assert np.array_equal(np.asarray(decode(given, scale)[0])[..., 0], shown)


def test_only_files_that_were_read_as_negatives_get_a_new_fingerprint(tmp_path):
    root = picture_files(tmp_path / "xray", deep)
    for site, convert in (("west", deep), ("north", np.uint8)):
        for file in root.glob(f"{site}/*/*"):
            Image.fromarray(convert(shades(site, int(file.stem)))).save(file, tiffinfo=WHITE_IS_ZERO)
    kept = {
        domain.name: domain.train.samples.fingerprint == as_released(root.glob(f"{domain.name}/*/*")).fingerprint
        for domain in load_dataset(root).domains
    }
    assert kept == {"east": True, "north": True, "west": False}


def test_a_stack_is_refused_until_its_pages_are_files_of_their_own(tmp_path):
    root = picture_files(tmp_path / "stacks", np.uint8)
    pages = [Image.fromarray(np.uint8(shades("stack", number))) for number in range(3)]
    pages[0].save(stack := root / "west/a/stack.tif", save_all=True, append_images=pages[1:])
    assert "west/a/stack.tif: it has 3 pages" in refusal(root)
    assert list(load_dataset(root, skip_bad_images=True).bad_files) == ["west/a/stack.tif"]
    stack.unlink()
    for number, page in enumerate(pages):
        page.save(stack.with_stem(f"page{number}"))
    assert len(load_dataset(root).domains[2].train.samples) == 7


def test_a_preview_is_no_page(tmp_path):
    root = picture_files(tmp_path / "scans", np.uint8)
    image = Image.fromarray(np.uint8(shades("scan", 0)))
    with TiffImagePlugin.AppendingTiffWriter(file := root / "west/a/scan.tif", new=True) as pages:
        image.save(pages, "tiff")
        pages.newFrame()
        image.reduce(2).save(pages, "tiff", tiffinfo={254: 1})
    assert load_dataset(root).domains[2].train.samples.fingerprint == as_released(root.glob("west/*/*")).fingerprint
    assert np.array_equal(np.asarray(decode(file.read_bytes())[0])[..., 0], image)


def save_logical_v7(path, x, y):
    scipy.io.savemat(path.with_suffix(".mat"), {"x": x, "y": y})


def save_packed_doubles(path, x, y):
    """MATLAB stores doubles that are small whole numbers as bytes."""
    scipy.io.savemat(file := path.with_suffix(".mat"), {"x": np.uint8(x), "y": y})
    content = bytearray(file.read_bytes())
    assert content[144] == 9  # the first variable's class: uint8
    content[144] = 6
    file.write_bytes(content)


def save_logical_v73(path, x, y):
    save_v73(file := path.with_suffix(".mat"), {"x": np.uint8(x), "y": y})
    with h5py.File(file, "r+") as opened:
        opened["x"].attrs["MATLAB_class"] = np.bytes_("logical")


@pytest.mark.parametrize("save", [save_logical_v7, save_packed_doubles, save_logical_v73])
def test_matlabs_true_is_white(tmp_path, save):
    def masks(site):
        return np.array([shades(site, number) > 127 for number in range(4)]), np.arange(4) % 2

    expected = fingerprint(
        write_sites(tmp_path / "bytes", lambda path, x, y: save_npz(path, np.uint8(x) * 255, y), masks)
    )
    dataset = load_dataset(root := write_sites(tmp_path / "masks", save, masks))
    assert (dataset.fingerprint, dataset.warnings, dataset.targets) == (expected, (), SITES)
    assert fingerprint(configure(root, "pixel_range = [0, 4095]")) == expected
