"""The page of recipes, followed from top to bottom with a tiny budget."""

import re
import shlex
from pathlib import Path

import pytest

from making import cli, mentions

PAGE = Path(__file__).parents[2] / "docs" / "recipes.md"
TINY = ["--steps", "2", "--seeds", "2", "--target", "va", "--device", "cpu"]


def follow_the_page():
    """Save each file and run each command. Return the commands that read runs, each with what it printed."""
    printed = {}
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", PAGE.read_text(encoding="utf-8")):
        if language == "toml":
            Path(block.split()[1]).write_text(block, encoding="utf-8")
            continue
        for line in block.splitlines():
            _, *words = shlex.split(line)
            trains = words[0] in ("run", "sweep")
            result = cli(*words, *(TINY if trains else []))
            assert result.exit_code == 0, f"{line}\n{result.output}"
            if not trains:
                printed[tuple(words)] = result.stdout
    return printed


@pytest.mark.slow
def test_the_recipes_make_what_they_promise_and_so_does_their_bundle():
    printed = follow_the_page()
    captions = {Path(words[-1]).stem: text for words, text in printed.items() if words[-1].endswith(".pdf")}
    assert mentions(captions["weight"], "MFSAN", "weight")
    assert mentions(captions["sources"], "source")
    assert mentions(captions["noise"], "noise")
    assert mentions(captions["confusion"], "Ours")
    made = {path.name: path.read_bytes() for path in Path("paper").glob("[a-z]*")}
    assert mentions(made["ablation.tex"].decode(), "mfsan", "2 rows")  # its tests alone are corrected for
    assert b"One noisy source" in made["leaderboard.html"]

    # Each command still works now that the later recipes have added tables, and a reviewer gets the same files.
    for words in printed:
        if words[0] in ("table", "figure", "confusion"):
            Path(words[-1]).unlink()
            result = cli(*words, "--results-dir", "runs.zip")
            assert result.exit_code == 0, result.output
            assert Path(words[-1]).read_bytes() == made[Path(words[-1]).name]
