"""Finding the rows that `[PROTOCOL/]METHOD[:VARIANT][@QUALIFIER]` names."""

from collections.abc import Sequence

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.rows import Row
from mudabench.core.errors import MudabenchError, UsageError, unknown_name
from mudabench.core.names import BASELINE, CEILING, EVERY_PROTOCOL, METHOD_ALIASES, Setting, setting_text
from mudabench.core.text import printable
from mudabench.store.results import FILTERS, filter_value


def split_rows(text: str) -> list[str]:
    """Split a list of rows at its commas, except those between a variant's settings.

    So `mfsan:a=1,b=2,dan` is two rows.
    """
    rows: list[str] = []
    for piece in filter(None, map(str.strip, text.split(","))):
        follows_variant = bool(rows) and ":" in rows[-1]
        is_setting = ":" not in piece and piece.find("=") > 0
        if follows_variant and is_setting:
            rows[-1] += f",{piece}"
        else:
            rows.append(piece)
    return rows


def matching_rows(name: str, rows: Sequence[Row]) -> list[Row]:
    """Return the rows that a name fits.

    A name with no variant means the default settings, if they were run. A ceiling is found only if it is asked for.
    """
    head, *qualifiers = name.strip().split("@")
    head, _, variant = head.partition(":")
    protocol, _, method = head.lower().rpartition("/")
    if (protocol, method) == ("", CEILING):
        protocol, method = CEILING, BASELINE
    if protocol and protocol not in EVERY_PROTOCOL:
        raise unknown_name("protocol", protocol, EVERY_PROTOCOL)
    settings = _variant_settings(variant, name)

    matching = [
        row
        for row in rows
        if row.method.name == METHOD_ALIASES.get(method, method)
        and (protocol == row.protocol or (not protocol and row.protocol != CEILING))
        and set(qualifiers) <= {*row.qualifiers, row.origin}
        and _has_settings(row.method.config | row.variant, settings)
    ]
    exact = [row for row in matching if row.variant.keys() <= settings.keys()]
    if exact or settings:
        return exact
    without_search = [row for row in matching if row.trials == 1]
    return without_search or matching


def _variant_settings(variant: str, name: str) -> dict[str, str]:
    """Parse the `KEY=VALUE,...` part of the row `name`. The values stay as they were typed."""
    settings = {}
    for setting in filter(str.strip, variant.split(",")):
        key, equals, value = setting.partition("=")
        if not equals:
            raise UsageError(f"In {name!r}, write the variant as KEY=VALUE, as in mfsan:weight=0.5.")
        settings[key.strip().replace("-", "_")] = value.strip()
    return settings


def shared_boards(names: Sequence[str], boards: Sequence[Board]) -> list[Board]:
    """Return every labelled board that holds all of these rows, or raise an error that says why there is none."""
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
    labelled = [board for board in holding if board.labelled]
    if not labelled:
        raise MudabenchError("The target has no labels, so there is no accuracy to compare. See `mudabench report`.")
    return labelled


def boards_with(names: Sequence[str], boards: Sequence[Board]) -> list[Board]:
    """Return the board that holds all of these rows, and ask for a filter if there are several.

    Several are returned only if no filter could choose between them, as when they differ in budget alone.
    """
    holding = shared_boards(names, boards)
    if len(set(map(_filter_values, holding))) > 1:
        options = ", ".join(f"--{name.replace('_', '-')}" for name in FILTERS)
        raise UsageError(
            f"These rows are in several tables. Choose with one of {options}:\n"
            + "\n".join(f"  {printable(board.title)}" for board in holding)
        )
    return holding


def _filter_values(board: Board) -> tuple[str, ...]:
    return tuple(filter_value(board.description, board.spec, name) for name in FILTERS)


def one_row(name: str, board: Board) -> Row:
    """Return the board's row of this name, which must exist. Refuse a name that fits several."""
    rows = matching_rows(name, board.rows_and_ceilings)
    if len(rows) > 1:
        raise UsageError(f"{name!r} is ambiguous. Choose from: {', '.join(map(_candidate, rows))}.")
    return rows[0]


def _candidate(row: Row) -> str:
    """Return a row's full name. Rows that only a qualifier tells apart also get the time of their last run."""
    latest = max(run.record.environment.finished for runs in row.runs.values() for run in runs)
    return f"{row.name} (last run {latest})" if row.qualifiers else row.name


def _has_settings(settings: dict[str, Setting], typed: dict[str, str]) -> bool:
    return all(key in settings and is_typed_as(settings[key], value) for key, value in typed.items())


def is_typed_as(value: Setting, typed: str) -> bool:
    """Return whether a text spells this value, as `0.50` spells 0.5 and `True` spells true."""
    try:
        return value == float(typed)
    except ValueError:
        return setting_text(value).casefold() == typed.casefold()
