"""Finding the rows that `[PROTOCOL/]METHOD[:VARIANT][@QUALIFIER]` names."""

import logging
import re
import shlex
from collections.abc import Sequence

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.published import QUOTED_PREFIX, matching_quotations, printed_rows
from mudabench.analysis.ranking.rows import Row
from mudabench.core.errors import MudabenchError, UsageError, unknown_name
from mudabench.core.names import BASELINE, CEILING, EVERY_PROTOCOL, METHOD_ALIASES, Setting, is_typed_as, setting_text
from mudabench.core.text import printable
from mudabench.store.results import FILTERS, filter_value

log = logging.getLogger(__name__)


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


def _is_row(name: str, rows: Sequence[Row]) -> bool:
    try:
        return bool(matching_quotations(name, printed_rows()) if is_quoted(name) else matching_rows(name, rows))
    except UsageError:
        return False


def is_quoted(name: str) -> bool:
    """Return whether a name is that of a paper's own figures."""
    return name.strip().lower().startswith(QUOTED_PREFIX)


def name_and_label(text: str, boards: Sequence[Board]) -> tuple[str, str | None]:
    """Split `ROW=LABEL` into its two parts.

    Both a variant and a label may hold `=`, so the row is the longest start of the text that names one.
    """
    rows = [row for board in boards for row in board.rows_and_ceilings]
    if _is_row(text, rows):
        return text, None
    equals_signs = [place for place, character in enumerate(text) if character == "="]
    for cut in reversed(equals_signs):
        if _is_row(text[:cut], rows):
            label = text[cut + 1 :].strip()
            if not label:
                raise UsageError(f"{text!r} has no label after its =.")
            return text[:cut], label
    # The text names no row. Return the part that the later error should quote.
    name = text.partition("=")[0]
    if ":" in name or not name:
        return text, None
    return name, None


def named_versions(names: Sequence[str]) -> list[str]:
    """Return the hashes of the plug-in versions that these rows' names ask for."""
    return re.findall("@([0-9a-f]{8})", " ".join(names))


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


def boards_with(names: Sequence[str], boards: Sequence[Board], advice: str = "") -> list[Board]:
    """Return the boards that hold all of these rows, which may differ only in such things as their budgets.

    If they differ in data set, track, backbone or condition, ask for a filter. `advice` ends that message.
    """
    holding = shared_boards(names, boards)
    if set(_differing_filters(holding)) - {"steps"}:
        lines = [f"  {printable(line)}" for line in filter_lines(holding)]
        start = "These rows are in several tables. Add the filter of the one that you mean:"
        raise UsageError("\n".join([start, *lines, advice]).rstrip())
    return holding


def one_board(names: Sequence[str], boards: Sequence[Board], advice: str = "") -> Board:
    """Return the one board with these rows.

    If `boards_with` leaves several, the user's own runs win over published ones, and then the board with most runs.
    """

    def preference(board: Board) -> tuple[bool, int, int]:
        rows = [row for name in names for row in matching_rows(name, board.rows_and_ceilings)]
        runs = [run for row in rows for run in row.all_runs]
        return any(run.is_local for run in runs), len(runs), board.spec.recipe.steps

    holding = boards_with(names, boards, advice)
    chosen = max(holding, key=preference)
    if len(holding) > 1:
        lines = [
            f"Warning: these rows are in {len(holding)} tables. Your own runs come first, and then the most runs and "
            f"steps, so this is {chosen.title}. The others are:",
            *(f"  {line}" for board, line in zip(holding, filter_lines(holding), strict=True) if board is not chosen),
            advice,
        ]
        log.warning("%s", "\n".join(map(printable, lines)).rstrip())
    return chosen


def filter_lines(boards: Sequence[Board]) -> list[str]:
    """Return a line for each board, with the filters that tell it from the others, and its title."""
    return filter_lines_of_groups([(board.title, [board]) for board in boards])


def filter_lines_of_groups(groups: Sequence[tuple[str, Sequence[Board]]]) -> list[str]:
    """Return a line for each titled group of boards, with filters that keep all of it and tell it from the others."""
    varied = {name for _, boards in groups for name in _differing_filters(boards)}
    firsts = [boards[0] for _, boards in groups]
    lines = []
    for title, (board, *_) in groups:
        options = []
        alike = firsts
        # Each filter is named only if it still narrows the choice, so a line has no more of them than it needs.
        for name in FILTERS:
            if name in _differing_filters(alike) and name not in varied:
                value = _filter_value(board, name)
                options += [f"--{name.replace('_', '-')}", value]
                alike = [other for other in alike if _filter_value(other, name) == value]
        settings = []
        for key, setting in board.spec.recipe:
            same = [other for other in alike if getattr(other.spec.recipe, key) == setting]
            if len(same) < len(alike):
                settings.append(f"{key}={setting_text(setting)}")
                alike = same
        if settings:
            options += ["--recipe", ",".join(settings)]
        lines.append(f"{shlex.join(options)}  ({title})" if options else title)
    return lines


def _differing_filters(boards: Sequence[Board]) -> list[str]:
    return [name for name in FILTERS if len({_filter_value(board, name) for board in boards}) > 1]


def _filter_value(board: Board, name: str) -> str:
    return filter_value(board.description, board.spec, name)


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
