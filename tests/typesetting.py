"""Pasting LaTeX into a paper."""

import shutil
import subprocess
from pathlib import Path

import pytest

PAPER = r"""\documentclass[twocolumn]{article}
\usepackage{booktabs,graphicx}
\begin{document}
Some text.
\input{pasted}
\end{document}
"""


def typeset(latex):
    """The text of the PDF. Nothing may stick out of its column."""
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("needs pdflatex and pdftotext")
    Path("pasted.tex").write_text(latex, encoding="utf-8")
    Path("paper.tex").write_text(PAPER, encoding="utf-8")
    log = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], capture_output=True, stdin=subprocess.DEVNULL)
    assert log.returncode == 0, log.stdout[-1000:]
    assert b"Overfull" not in log.stdout, log.stdout[-1000:]
    return subprocess.run(["pdftotext", "paper.pdf", "-"], capture_output=True, text=True).stdout
