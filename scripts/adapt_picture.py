"""Redraw docs/adapt.png, the top of adapt's report on digits-mini: python -m scripts.adapt_picture"""

import contextlib
import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import mudabench

_PICTURE = Path(__file__).resolve().parents[1] / "docs/adapt.png"
_WIDTH = 1280


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), sync_playwright() as playwright:
        mudabench.adapt("digits-mini", "out", target="mfeat")
        flags = ["--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        page.set_viewport_size({"width": _WIDTH, "height": 800})
        page.goto(Path(folder, "out/report.html").as_uri())
        # The picture ends below the second class of the samples that are shown side by side.
        height = page.evaluate("document.querySelectorAll('.examples tbody')[1].getBoundingClientRect().bottom")
        shot = page.screenshot(full_page=True, clip={"x": 0, "y": 0, "width": _WIDTH, "height": height})
    Image.open(io.BytesIO(shot)).convert("RGB").quantize(256).save(_PICTURE, optimize=True)


if __name__ == "__main__":
    main()
