"""The HTML format: one page that needs no network. Its parts are in `page/`.

The tables and plots of the selection rule that the page opens with are plain HTML. The other rules, the runs behind
each cell and the exports can only be reached with JavaScript, so they are compressed, and stored beside the view or
section that they belong to. That keeps the file small, and a new row changes only the lines of the sections that show
it.
"""

import logging
from pathlib import Path
from typing import NamedTuple

import jinja2

from mudabench.core.names import METHOD_ALIASES
from mudabench.protocols.rules import rule_named
from mudabench.report.document import Document, Section
from mudabench.report.formats.page import plots, terms
from mudabench.report.formats.page.cells import CellDetails
from mudabench.report.formats.page.exports import exports
from mudabench.report.formats.page.methods import method_address, method_entries
from mudabench.report.formats.page.packing import Texts, compact, pack
from mudabench.report.formats.page.views import PageView, gain_shade, navigation, plotted_rows, views
from mudabench.report.formats.plot_layout import lay_out

log = logging.getLogger(__name__)


class _RenderedView(NamedTuple):
    view: PageView
    markup: str  # the HTML under the rule that the page opens with
    packed: str  # all that only the scripts read, compressed


def to_html(document: Document) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("page") / "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        method_address=method_address,
        gain_shade=gain_shade,
        lay_out=lay_out,
        plots=plots,
        terms=terms,
    )
    template = templates.get_template("view.html")
    cells = CellDetails(document.sections)

    def write(view: PageView, section: Section) -> _RenderedView:
        log.info("Writing %s: %s", view.title, section.title)
        opening = document.selection if view.follows_rule else None
        markup = {rule: template.render(content=each, section=section) for rule, each in view.by_rule.items()}
        for_scripts: Texts = {
            rule or "any": {
                "markup": [] if rule == opening else markup[rule].split("\n"),
                "rows": cells.rows_of(content.table, section) if content.table else [],
                "exports": exports(content.table) if content.table else {},
            }
            for rule, content in view.by_rule.items()
        }
        return _RenderedView(view, markup[opening], pack(for_scripts))

    written = []
    for section in document.sections:
        written.append([write(view, section) for view in views(section, document.rules)])
    packed = [
        pack({"cells": cells.described[section.place], "plotted": compact(plotted_rows(section))})
        for section in document.sections
    ]
    return templates.get_template("page.html").render(
        kind="leaderboard" if document.is_leaderboard else "report",
        document=document,
        sections=zip(document.sections, written, packed, strict=True),
        navigation=navigation(document.sections),
        methods=method_entries(document),
        aliases=METHOD_ALIASES,
        meanings={name: rule_named(name).meaning for name in document.rules},
    )
