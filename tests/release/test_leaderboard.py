"""The published bundles are consistent, and every figure on the committed pages comes from them."""

import re

import pytest

import mudabench
from mudabench.store.results import read_results
from scripts.leaderboard import PUBLISHED, ROOT, pages

PICTURES = re.compile(r"<details>.*?</details>|<figure .*?</figure>", re.DOTALL)


def lines(text):
    """Pictures are left out, since their bytes depend on the versions of matplotlib and of the fonts."""
    return [line for line in PICTURES.sub("", text).splitlines() if line]


@pytest.mark.parametrize("bundle", sorted(PUBLISHED.glob("*.zip")), ids=lambda path: path.name)
def test_a_published_bundle_verifies(bundle):
    findings = mudabench.verify_bundle(bundle)
    assert list(findings[findings.level == "error"].message) == []


def test_the_pages_show_the_figures_of_the_bundles():
    results = read_results(PUBLISHED)
    assert results.left_out == []
    for name, text in pages(results, with_figures=False).items():
        assert lines((ROOT / name).read_text(encoding="utf-8")) == lines(text), f"run `make leaderboard` for {name}"
