"""Arrays that are not pictures, and pictures of more than 8 bits."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from data_making import (
    array_sites,
    configure,
    fingerprint,
    follow,
    load_unlabelled,
    picture_files,
    refusal,
    shades,
    stretched,
)
from making import mentions
from mudabench.data.load import load_dataset
from mudabench.modalities.images.samples import resized_pixels

FEATURES = 'arrays = "features"'
RANGE = r"pixel_range = \[.+?\]"


def flattened(site, x, y):
    return x.reshape(len(x), -1), y


@pytest.mark.parametrize("shape", [(40, 1, 1), (1, 1, 40), (1, 40), (40, 1)])
def test_a_row_with_further_axes_of_one_is_features(tmp_path, shape):
    dataset = load_dataset(array_sites(tmp_path / "pooled", shape=shape))
    assert dataset.fingerprint == fingerprint(array_sites(tmp_path / "flat", flattened, shape=shape))
    assert f"40 features (stored as {'×'.join(map(str, shape))})" in dataset.summary


@pytest.mark.parametrize(
    "shape",
    [(62, 5), (20, 128), (128, 9), (14, 20), (1, 22, 60), (3, 10, 60), (62, 5, 3), (7, 7, 16), (4, 8, 8), (2, 3, 4, 5)],
)
@pytest.mark.parametrize("scale", [lambda x: x, np.abs, lambda x: np.abs(x) / np.abs(x).max()])
def test_signals_are_not_taken_for_pictures(tmp_path, shape, scale):
    root = array_sites(tmp_path / "signals", lambda site, x, y: (scale(x), y), shape=shape)
    message = refusal(root)
    assert str((12, *shape)) in message
    flat = array_sites(tmp_path / "flat", lambda site, x, y: flattened(site, scale(x), y), shape=shape)
    assert follow(root, message, FEATURES).fingerprint == fingerprint(flat)


def test_square_arrays_that_do_not_look_like_pictures_are_pointed_out(tmp_path):
    root = array_sites(tmp_path / "data", lambda site, x, y: (np.abs(x) / np.abs(x).max(), y), shape=(16, 16))
    assert FEATURES in load_dataset(root).warnings[0]
    assert load_dataset(configure(root, 'arrays = "images"')).warnings == ()


def test_signals_with_their_axes_swapped_in_one_domain_are_refused(tmp_path):
    root = array_sites(tmp_path / "data", lambda s, x, y: (x.swapaxes(1, 2) if s == "west" else x, y), shape=(6, 4))
    assert "west (4, 6)" in refusal(configure(root, FEATURES))


def picture_arrays(root, convert):
    return array_sites(root, lambda site, x, y: (np.stack([convert(shades(site, n)) for n in range(12)]), y))


def pixels(samples):
    return resized_pixels(samples, 8)[np.argsort(samples.names)].astype(int)


def west(dataset):
    return pixels(dataset.domains[2].train.samples)


@pytest.mark.parametrize("write", [picture_files, picture_arrays])
@pytest.mark.parametrize(
    "depth",
    [
        *((0, 2**bits - 1, np.uint16) for bits in (10, 12, 14)),
        (30_000, 33_000, np.uint16),
        (-1024, 3071, np.int32),
        (0, 4095, np.float32),
        (0, 0.06, np.float32),
        (0, 9.5, np.float32),
        (-1, 1, np.float32),
    ],
)
def test_pixels_that_misfit_their_scale_are_refused_with_the_range_that_mends_them(tmp_path, write, depth):
    root = write(tmp_path / "deep", stretched(*depth))
    message = refusal(root)
    assert f"from {depth[0]} to {depth[1]}" in message
    mended = follow(root, message, RANGE)
    assert mended.warnings == ()
    assert np.abs(west(mended) - west(load_dataset(write(tmp_path / "plain", np.uint8)))).max() <= 1


@pytest.mark.parametrize("write", [picture_files, picture_arrays])
@pytest.mark.parametrize("depth", [(0, 65535, np.uint16), (0, 1, np.float32), (0, 255, np.float32)])
def test_pixels_that_fill_their_scale_need_no_setting(tmp_path, write, depth):
    dataset = load_dataset(write(tmp_path / "deep", stretched(*depth)))
    assert dataset.warnings == ()
    assert np.abs(west(dataset) - west(load_dataset(write(tmp_path / "plain", np.uint8)))).max() <= 1


def test_the_range_is_part_of_the_fingerprint_only_where_it_changes_pixels(tmp_path):
    deep = picture_files(tmp_path / "deep", stretched(0, 40_000, np.uint16), "png")
    usual = load_dataset(deep)
    narrowed = load_dataset(configure(deep, "pixel_range = { West = [0, 40000] }"))
    assert (west(usual).max(), west(narrowed).max()) == pytest.approx((155, 255), abs=2)
    changed = [
        a.train.samples.fingerprint != b.train.samples.fingerprint
        for a, b in zip(usual.domains, narrowed.domains, strict=True)
    ]
    assert changed == [False, False, True]
    assert np.array_equal(pixels(load_unlabelled(deep / "west")), west(narrowed))
    assert fingerprint(configure(deep, "pixel_range = [0, 65535]")) == usual.fingerprint
    plain = picture_files(tmp_path / "plain", np.uint8)
    assert fingerprint(plain) == fingerprint(configure(plain, "pixel_range = [0, 4095]"))


def test_a_few_dark_images_are_named(tmp_path):
    root = picture_files(tmp_path / "data", stretched(0, 65535, np.uint16))
    Image.fromarray(shades("dim", 0).astype(np.uint16)).save(root / "west/a/dim.tif")
    assert mentions(load_dataset(root).warnings[0], "1 of west's", "west/a/dim.tif")


def test_small_whole_numbers_are_read_as_ever_and_pointed_out(tmp_path):
    dataset = load_dataset(picture_arrays(tmp_path / "data", lambda values: values // 15))
    assert (west(dataset).max(), "pixel_range = [0, 17]" in dataset.warnings[0]) == (17, True)


def test_colour_of_twelve_bits_is_noticed(tmp_path):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    root = picture_files(tmp_path / "data", np.uint8, "png")
    for file in root.glob("west/*/*"):  # Pillow cannot write these
        rows = (np.asarray(Image.open(file).convert("RGB")).astype(int) * 16).astype(">u2")
        chunks = (
            b"IHDR" + struct.pack(">2I5B", 16, 12, 16, 2, 0, 0, 0),
            b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)),
            b"IEND",
        )
        file.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))
    assert west(follow(root, refusal(root), RANGE)).max() > 230


def test_a_range_is_advised_only_if_it_fits_more_images(tmp_path):
    root = configure(picture_files(tmp_path / "data", stretched(0, 4095, np.uint16)), "pixel_range = [0, 4095]")
    for name, values in {"dim": [0, 200], "flat": [4000, 4095]}.items():  # together they span the range that is set
        Image.fromarray(np.uint16([values] * 2)).save(root / "west/a" / f"{name}.tif")
    [warning] = load_dataset(root).warnings
    assert ("2 of west's images" in warning, "pixel_range" in warning) == (True, False)
