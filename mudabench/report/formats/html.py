"""One page that needs no network. Its parts are in `page/`.

The tables and plots of the opening rule are plain HTML. What only JavaScript can reach, which is the other rules, the
runs behind each cell and the exports, is compressed: written out, it would make the file several times as large.
"""

import base64
import gzip
import json
import logging
from pathlib import Path

import jinja2

from mudabench.protocols.rules import rule_named
from mudabench.report.document import Document
from mudabench.report.formats.page import plots
from mudabench.report.formats.page.cells import Cells
from mudabench.report.formats.page.exports import exports
from mudabench.report.formats.page.methods import method_address, method_entries
from mudabench.report.formats.page.views import by_backbone, gain_shade, navigation, views
from mudabench.report.formats.plot_layout import lay_out

log = logging.getLogger(__name__)


def to_html(document: Document, title: str = "report") -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("page") / "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    cells = Cells()
    templates.globals.update(
        cell_numbers=cells.numbers,
        method_address=method_address,
        gain_shade=gain_shade,
        lay_out=lay_out,
        plots=plots,
        by_backbone=by_backbone,
    )
    template = templates.get_template("view.html")

    sections, unseen = [], {}
    for section in document.sections:
        shown = []
        for view in views(section, document.rules):
            log.info("Writing %s: %s", view.title, section.title)
            pages = {
                rule: template.render(content=content, section_title=section.title)
                for rule, content in view.by_rule.items()
            }
            shown.append((view, pages.pop(document.selection if view.follows_rule else None)))
            unseen[f"{section.place.address} {view.title}"] = {
                "pages": pages,
                "exports": {rule or "any": exports(c.table) for rule, c in view.by_rule.items() if c.table},
            }
        sections.append((section, shown))

    packed = json.dumps({"views": unseen, "cells": cells.described}, separators=(",", ":")).encode()
    return templates.get_template("page.html").render(
        title=title,
        document=document,
        sections=sections,
        navigation=navigation(document.sections),
        methods=method_entries(document),
        meanings={name: rule_named(name).meaning for name in document.rules},
        packed=base64.b64encode(gzip.compress(packed, 6, mtime=0)).decode(),
    )
