"""The report of `adapt`: one page that needs no network and no server. Only labelling needs its script."""

import base64
import csv
import hashlib
import io
import re
from collections.abc import Sequence
from pathlib import Path

import jinja2
import pandas as pd

from mudabench.adaptation import sentences
from mudabench.adaptation.answer import SURE, Adaptation
from mudabench.adaptation.audits import MOST_SKIPPED
from mudabench.adaptation.gallery import Gallery, data_url
from mudabench.adaptation.next_sheet import NextSheet
from mudabench.adaptation.scores import CONTENDERS, FEWEST_TO_SCORE
from mudabench.adaptation.verdict import Verdict
from mudabench.adaptation.wording import METRIC_NAMES, decimals_for, interval, listed, percent
from mudabench.core.terminal import harmless
from mudabench.core.text import counted, printable
from mudabench.report.formats.csv import to_csv

_ASSETS = Path(__file__).parent / "assets"
_SHARED_ASSETS = Path(__file__).parents[1] / "report/formats/page/assets"
_NAME_PIECE = re.compile(r"[^/:_]*[/:_]|[^/:_]+")


def adaptation_page(
    adaptation: Adaptation,
    *,
    verdict: Verdict,
    next_step: str,
    gallery: Gallery,
    sheet: NextSheet | None,
    data_warnings: Sequence[str],
    file_notes: Sequence[str],
) -> bytes:
    """Return the report as HTML."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([_ASSETS, _SHARED_ASSETS]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_without_controls,
    )
    templates.filters.update(percent=percent, interval=interval, counted=counted, listed=listed)
    templates.filters.update(data_url=data_url, decimals_for=decimals_for, name_pieces=_NAME_PIECE.findall)
    script = (_ASSETS / "labelling.js").read_text(encoding="utf-8")
    page = templates.get_template("report.html").render(
        adaptation=adaptation,
        validation=adaptation.validation,
        verdict=verdict,
        next_step=next_step,
        say=sentences,
        gallery=gallery,
        sheet=sheet,
        labelling=_labelling_data(sheet, list(adaptation.source_mix)),
        data_warnings=data_warnings,
        file_notes=file_notes,
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        metric_names=METRIC_NAMES,
        contenders=CONTENDERS,
        sure=SURE,
        fewest_to_score=FEWEST_TO_SCORE,
        most_skipped=MOST_SKIPPED,
    )
    return page.encode(errors="backslashreplace")


def _without_controls(value: object) -> object:
    """Spell out the control characters in any plain text, since some would turn the words around it."""
    return harmless(value) if type(value) is str else value


def _labelling_data(sheet: NextSheet | None, classes: Sequence[str]) -> dict[str, object] | None:
    """Return what the page's script needs to fill in and save the sheet, or None if there is no blank one."""
    if sheet is None or sheet.blank is None:
        return None
    labels = [cell for [cell] in _cells(pd.DataFrame({"label": classes}))[1:]]
    header, *lines = _cells(sheet.blank)
    return {
        "file": sheet.file.name,
        # A browser keeps labels under this key, so they never pass to a sheet of other samples.
        "key": f"mudabench labels {hashlib.sha256(ascii(lines).encode()).hexdigest()}",
        "header": header,
        "lines": lines,
        "classes": [{"name": printable(name), "cell": cell} for name, cell in zip(classes, labels, strict=True)],
    }


def _cells(table: pd.DataFrame) -> list[list[str]]:
    """Return a table's header and rows as our CSV files have them, with formulas made harmless."""
    return list(csv.reader(io.StringIO(to_csv(table), newline="")))
