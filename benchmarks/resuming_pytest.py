"""A pytest plug-in that notes each test as it passes, and skips those that are noted."""

from collections.abc import Generator
from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--passed-in", type=Path, help="The file that lists the tests that have passed.")


def pytest_runtest_setup(item: pytest.Item) -> None:
    passed: Path = item.config.getoption("passed_in")
    if passed.is_file() and item.nodeid in passed.read_text(encoding="utf-8").splitlines():
        pytest.skip("passed earlier")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    yield  # which raises if the test fails or skips
    with item.config.getoption("passed_in").open("a", encoding="utf-8") as passed:
        print(item.nodeid, file=passed)
