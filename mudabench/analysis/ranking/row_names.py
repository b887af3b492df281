"""Finding the rows that `[PROTOCOL/]METHOD[:VARIANT][@QUALIFIER]` names."""

import logging
from collections.abc import Sequence

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.rows import Row
from mudabench.core.errors import MudabenchError, UsageError, unknown_name
from mudabench.core.names import (
    BASELINE,
    CEILING,
    EVERY_PROTOCOL,
    FROZEN_BACKBONE,
    METHOD_ALIASES,
    Setting,
    setting_text,
)
from mudabench.core.text import printable
from mudabench.protocols.conditions import CATEGORY_SHIFT
from mudabench.store.results import FILTERS, filter_value

log = logging.getLogger(__name__)


def split_rows(text: str) -> list[str]:
    """At commas, except those between a variant's settings: `mfsan:a=1,b=2,dan` is two rows."""
    rows: list[str] = []
    for piece in filter(None, map(str.strip, text.split(","))):
        if rows and ":" in rows[-1] and ":" not in piece and piece.find("=") > 0:
            rows[-1] += f",{piece}"
        else:
            rows.append(piece)
    return rows


def matching_rows(name: str, rows: Sequence[Row]) -> list[Row]:
    """A name with no variant means the default settings, if they were run. A ceiling must be asked for."""
    head, *qualifiers = name.strip().split("@")
    head, _, variant = head.partition(":")
    protocol, _, method = head.lower().rpartition("/")
    if (protocol, method) == ("", CEILING):
        protocol, method = CEILING, BASELINE
    if protocol and protocol not in EVERY_PROTOCOL:
        raise unknown_name("protocol", protocol, EVERY_PROTOCOL)
    pairs = [setting.partition("=") for setting in variant.split(",") if setting.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise UsageError(f"In {name!r}, write the variant as KEY=VALUE, as in mfsan:weight=0.5.")
    settings = {key.strip().replace("-", "_"): value.strip() for key, _, value in pairs}

    matching = [
        row
        for row in rows
        if row.method.name == METHOD_ALIASES.get(method, method)
        and (protocol == row.protocol or (not protocol and row.protocol != CEILING))
        and set(qualifiers) <= {*row.qualifiers, row.origin}
        and _has(row.method.config | row.variant, settings)
    ]
    exact = [row for row in matching if row.variant.keys() <= settings.keys()]
    return exact if exact or settings else [row for row in matching if row.trials == 1] or matching


def shared_boards(names: Sequence[str], boards: Sequence[Board]) -> list[Board]:
    """Every labelled board that holds all of these rows."""
    every_row = [row for board in boards for row in board.rows_and_ceilings]
    for name in names:
        if not matching_rows(name, every_row):
            unknown = unknown_name("row", name, sorted({row.name for row in every_row}))
            if all(run.is_local for board in boards for run in board.runs):
                raise UsageError(f"{unknown} For the leaderboard's rows, add --published.")
            raise unknown
    holding = [board for board in boards if all(matching_rows(name, board.rows_and_ceilings) for name in names)]
    if not holding:
        raise UsageError(f"No one table holds all of {', '.join(names)}: their data, backbone, shift or recipe differ.")
    if not (holding := [board for board in holding if board.labelled]):
        raise MudabenchError("The target has no labels, so there is no accuracy to compare. See `mudabench report`.")
    return holding


def boards_with(names: Sequence[str], boards: Sequence[Board]) -> list[Board]:
    """More than one only if no filter could choose between them, as when they differ in budget alone."""
    holding = shared_boards(names, boards)
    meant = holding if _count_filterable(holding) == 1 else _most_likely_meant(holding)
    if _count_filterable(meant) > 1:
        options = ", ".join(f"--{name.replace('_', '-')}" for name in FILTERS)
        raise UsageError(
            f"These rows are in several tables. Choose with one of {options}:\n"
            + "\n".join(f"  {printable(board.title)}" for board in holding)
        )
    if meant != holding:
        log.warning(
            "These rows are in %d tables. This is %s. A filter such as --backbone or --label-shift gives another.",
            *(len(holding), printable(meant[0].title)),
        )
    return meant


def _count_filterable(boards: Sequence[Board]) -> int:
    return len({tuple(filter_value(board.description, board.spec, name) for name in FILTERS) for board in boards})


def _most_likely_meant(boards: list[Board]) -> list[Board]:
    """The user's own tables, or else those with `run`'s defaults, so that publishing a table breaks no command."""
    if local := [board for board in boards if any(run.is_local for run in board.runs)]:
        return local
    if len({(board.description.dataset, board.spec.shift) for board in boards}) > 1:
        return boards
    plain = [board for board in boards if board.conditions.keys() <= {CATEGORY_SHIFT}] or boards
    return [board for board in plain if board.spec.backbone == FROZEN_BACKBONE] or plain


def one_row(name: str, board: Board) -> Row:
    rows = matching_rows(name, board.rows_and_ceilings)
    if len(rows) > 1:
        raise UsageError(f"{name!r} is ambiguous. Choose from: {', '.join(map(_candidate, rows))}.")
    return rows[0]


def _candidate(row: Row) -> str:
    latest = max(run.record.environment.finished for runs in row.runs.values() for run in runs)
    return f"{row.name} (last run {latest})" if row.qualifiers else row.name


def _has(settings: dict[str, Setting], typed: dict[str, str]) -> bool:
    return all(key in settings and _same(settings[key], value) for key, value in typed.items())


def _same(value: Setting, typed: str) -> bool:
    try:
        return value == float(typed)
    except ValueError:
        return setting_text(value).casefold() == typed.casefold()
