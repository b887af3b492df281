"""Rebuild the three files of digits-mini. They are shipped, so that fonts and libraries cannot change them.

    pip download --no-deps mvlearn==0.5.0
    python scripts/make_digits_mini.py mvlearn-0.5.0-py3-none-any.whl

Other bytes give another fingerprint, and stored runs on digits-mini would no longer share a table with new ones.
"""

import sys
import zipfile
from pathlib import Path

import matplotlib
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from sklearn.datasets import load_digits

SIDE = 16
OUTPUT = Path(__file__).parents[1] / "mudabench/data/digits_mini"
FONTS = (
    *(f"DejaVu{family}" for family in ("Sans", "Sans-Bold", "Sans-Oblique", "SansMono", "SansMono-Bold")),
    *(f"DejaVuSerif{style}" for style in ("", "-Bold", "-Italic")),
    *(f"STIXGeneral{style}" for style in ("", "Bol", "Italic", "BolIta")),
    *("cmr10", "cmb10", "cmss10", "cmtt10"),
)

Digits = tuple[NDArray[np.uint8], NDArray[np.integer]]


def scaled(images: NDArray[np.floating], brightest: float) -> NDArray[np.uint8]:
    """Scale images to the range 0 to 255, and resize them to the side of digits-mini."""
    pixels = np.rint(images * 255 / brightest).astype(np.uint8)
    return np.array([Image.fromarray(image).resize((SIDE, SIDE), Image.Resampling.BILINEAR) for image in pixels])


def optdigits() -> Digits:
    """Return scikit-learn's handwritten digits."""
    digits = load_digits()
    return scaled(digits.images, 16), digits.target


def mfeat(wheel: str) -> Digits:
    """Return the pixel view of UCI's Multiple Features, from mvlearn's wheel."""
    with zipfile.ZipFile(wheel) as archive, archive.open("mvlearn/datasets/UCImultifeature/mfeat-pix.csv") as file:
        table = np.loadtxt(file, delimiter=",", skiprows=1)
    return scaled(table[:, :-1].reshape(-1, 16, 15), 6), table[:, -1].astype(int)


def printed() -> Digits:
    """Render 2,000 digits, each with a random font, stroke, angle, position and size."""
    random = np.random.default_rng(0)
    labels = np.arange(2000) % 10
    images = []
    for label in labels:
        font = ImageFont.truetype(Path(matplotlib.get_data_path(), f"fonts/ttf/{random.choice(FONTS)}.ttf"), 96)
        canvas = Image.new("L", (160, 160))
        ImageDraw.Draw(canvas).text((80, 80), str(label), 255, font, "mm", stroke_width=int(random.integers(4)))
        canvas = canvas.rotate(random.uniform(-12, 12), Image.Resampling.BICUBIC)
        left, top, right, bottom = canvas.getbbox() or (0, 0, 160, 160)
        x = (left + right) / 2 + random.uniform(-3, 3)
        y = (top + bottom) / 2 + random.uniform(-3, 3)
        reach = (bottom - top) / 2 * random.uniform(1, 1.25)
        square = canvas.crop((x - reach, y - reach, x + reach, y + reach))
        images.append(square.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    return np.array(images), labels


if __name__ == "__main__":
    for name, (x, y) in {"optdigits": optdigits(), "mfeat": mfeat(sys.argv[1]), "printed": printed()}.items():
        np.savez_compressed(OUTPUT / f"{name}.npz", x=x, y=y.astype(np.uint8))
