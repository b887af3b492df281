"""A real browser, for the tests of the page."""

import os
import shutil
from contextlib import contextmanager

import pytest

CHROMIUM_FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync"
)
IN_FIREFOX = os.environ.get("MUDABENCH_BROWSER") == "firefox"


@contextmanager
def launched(*, firefox=False):
    names = ("firefox", "firefox-esr") if firefox else ("chromium", "chromium-browser")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip(f"{names[0]} is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        if firefox:  # this channel drives a stock Firefox, by WebDriver BiDi
            yield playwright.firefox.launch(executable_path=program, channel="moz-firefox")
        else:
            yield playwright.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS.split())


def shown(page, selector):
    return page.locator(f"{selector}:visible")
