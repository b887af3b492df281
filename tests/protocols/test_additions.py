"""A condition is added in three files, as docs/contributing.md says."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mudabench

ADDITIONS = {
    "protocols/conditions.py": {
        "        CATEGORY_SHIFT,\n": (
            '        Condition(name="every", noun="stride", help="", title="every {}", spelled=str, order=str,\n'
            "            thin_target=lambda n, target: [y.argsort(kind='stable')[:: int(n)] for y in target.labels]),\n"
        ),
        "    shift: str | None": "    every: str | None\n",
    },
    "planning/request.py": {"    label_shift: str": '    every: str = "none"\n'},
    "store/spec.py": {"    label_shift: str": '    every: str = "none"\n'},
}
SCRIPT = """
import sys
from mudabench.cli import main

run = f"run --dataset {sys.argv[1]} --target c --protocol source-combine --method source-only,dan --seeds 2 --steps 60"
for command in (
    run,
    f"{run} --every 2",
    "bundle -o runs.zip",
    "verify runs.zip",
    "status",
    "report --results-dir runs.zip -o page.html",
    "report --results-dir runs.zip -o all.json --selection last",
    "compare dan --against source-only --every 2 --selection last",
):
    main(command.split(), standalone_mode=False)
"""


@pytest.fixture(scope="module")
def extended(tmp_path_factory, features):
    """A folder in which a copy of the package, with the additions, has run the script. And what that printed."""
    folder = tmp_path_factory.mktemp("extended")
    shutil.copytree(Path(mudabench.__file__).parent, folder / "mudabench")
    for name, insertions in ADDITIONS.items():
        text = (file := folder / "mudabench" / name).read_text(encoding="utf-8")
        for following, added in insertions.items():
            assert text.count(following) == 1
            text = text.replace(following, added + following)
        file.write_text(text, encoding="utf-8")
    environment = os.environ | {"PYTHONPATH": str(folder)}
    done = subprocess.run([sys.executable, "-c", SCRIPT, features], cwd=folder, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return folder, done.stdout.decode(), json.loads((folder / "all.json").read_bytes())


def test_the_condition_thins_the_task_and_has_its_own_tables_column_and_filter(extended):
    _, printed, report = extended
    assert {(run["every"], run["target_size"]) for run in report["runs"]} == {("none", 50), ("2", 25)}
    assert "Strides side by side" in [table["title"] for table in report["tables"]]
    assert "frozen track, no backbone, every 2; selection" in printed
    assert "error:" not in printed
