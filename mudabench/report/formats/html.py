"""The HTML format: one page that needs no network. Its parts are in `page/`.

The tables and plots of the selection rule that the page opens with are plain HTML. The other rules, the runs behind
each cell and the exports can only be reached with JavaScript, so they are compressed, and stored in the section that
they belong to. That keeps the file small, and a new row changes only the lines of the sections that show it. A report
of many sections also compresses every view but each section's first.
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
from mudabench.report.formats.page.views import PageView, gain_shade, menus_by_kind, navigation, plotted_rows, views
from mudabench.report.formats.plot_layout import lay_out

log = logging.getLogger(__name__)

# Beyond this many sections, plain HTML for every view would make the page large and slow to open.
MOST_PLAIN_SECTIONS = 12


class _RenderedView(NamedTuple):
    view: PageView
    markup: str | None  # the HTML under the rule that the page opens with, unless that is compressed too
    for_scripts: Texts  # all that only the scripts read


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
        menus_by_kind=menus_by_kind,
        lay_out=lay_out,
        plots=plots,
        terms=terms,
    )
    template = templates.get_template("view.html")
    cells = CellDetails(document.sections)
    is_small = len(document.sections) <= MOST_PLAIN_SECTIONS

    def write(view: PageView, section: Section, *, is_plain: bool) -> _RenderedView:
        log.info("Writing %s: %s", view.title, section.title)
        opening = document.selection if view.follows_rule else None
        markup = {rule: template.render(content=each, section=section) for rule, each in view.by_rule.items()}
        for_scripts: Texts = {
            rule or "any": {
                "markup": [] if is_plain and rule == opening else markup[rule].split("\n"),
                "rows": cells.rows_of(content.table, section) if content.table else [],
                "exports": exports(content.table) if content.table else {},
            }
            for rule, content in view.by_rule.items()
        }
        return _RenderedView(view, markup[opening] if is_plain else None, for_scripts)

    def pack_section(section: Section, rendered: list[_RenderedView]) -> str:
        for_scripts: Texts = {
            "views": [each.for_scripts for each in rendered],
            "baselines": compact(cells.baselines_of(section)),
            "plotted": compact(plotted_rows(section)),
            "cells": cells.described[section.place],
        }
        return pack(for_scripts)

    written = []
    for section in document.sections:
        numbered = enumerate(views(section, document.rules))
        written.append([write(view, section, is_plain=is_small or number == 0) for number, view in numbered])
    packed = list(map(pack_section, document.sections, written))
    return templates.get_template("page.html").render(
        kind="leaderboard" if document.is_leaderboard else "report",
        document=document,
        sections=zip(document.sections, written, packed, strict=True),
        navigation=navigation(document.sections),
        methods=method_entries(document),
        aliases=METHOD_ALIASES,
        meanings={name: rule_named(name).meaning for name in document.rules},
    )
