"""The whole wording of one small report in each format. Other tests check data, so that wording is pinned only here.

After a change that is meant, run this file with `UPDATE_SNAPSHOTS=1`, and read the difference before committing it.
"""

import os
import re
from importlib.metadata import version
from pathlib import Path

import pytest

import mudabench
from making import store_tasks
from reading import unpacked

SNAPSHOTS = Path(__file__).with_name("snapshots")


def page_text():
    """The page's words and figures, without its markup, styles and scripts."""
    page = re.sub(r"(?s)<(style|script)>.*?</\1>", "", unpacked(mudabench.write_report(format="html")))
    lines = (" ".join(re.sub(r"<[^<>]*>", " ", line).split()) for line in page.splitlines())
    return "\n".join(dict.fromkeys(filter(None, lines))) + "\n"


WRITERS = {
    "report.md": lambda: mudabench.write_report(format="markdown"),
    "report.tex": lambda: mudabench.write_report(format="latex"),
    "report.csv": lambda: mudabench.write_report(format="csv"),
    "report.json": lambda: mudabench.write_report(format="json"),
    "page.txt": page_text,
    "paper-table.tex": lambda: mudabench.write_table(["source-only", "dan"]),
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_wording_is_that_of_the_snapshot(results, name):
    store_tasks(results, "source-only", [[60, 62, 61], [70, 69, 73]])
    store_tasks(results, "dan", [[66, 67, 69], [71, 68, 74]])
    written = WRITERS[name]().replace(version("mudabench"), "VERSION").replace("\r\n", "\n")
    written = re.sub(r"\d+\.\d{7,}", lambda number: f"{float(number[0]):.6g}", written)  # last digits vary by machine
    if os.environ.get("UPDATE_SNAPSHOTS"):
        (SNAPSHOTS / name).write_text(written, encoding="utf-8")
    assert written == (SNAPSHOTS / name).read_text(encoding="utf-8")
