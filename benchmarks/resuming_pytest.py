"""A pytest plug-in that notes each test as it passes, and skips those that are noted."""

from collections.abc import Generator
from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--passed-in", type=Path, help="The file that lists the tests that have passed.")


def _passed_file(item: pytest.Item) -> Path:
    """Return the file's absolute path, since a test may change the working folder."""
    return item.config.invocation_params.dir / Path(item.config.getoption("passed_in"))


def pytest_runtest_setup(item: pytest.Item) -> None:
    passed = _passed_file(item)
    if passed.is_file() and item.nodeid in passed.read_text(encoding="utf-8").splitlines():
        pytest.skip("passed earlier")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    yield  # which raises if the test fails or skips
    with _passed_file(item).open("a", encoding="utf-8") as passed:
        print(item.nodeid, file=passed)
