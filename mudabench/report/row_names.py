"""Finding the rows that `[PROTOCOL/]METHOD[:VARIANT][@QUALIFIER]` names."""

from collections.abc import Sequence

from mudabench.errors import UsageError, unknown_name
from mudabench.names import METHOD_ALIASES, PROTOCOLS, Setting, setting_text
from mudabench.report.rows import Row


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
    """A name with no variant means the default settings, if they were run."""
    head, *qualifiers = name.strip().split("@")
    head, _, variant = head.partition(":")
    protocol, _, method = head.lower().rpartition("/")
    if protocol and protocol not in PROTOCOLS:
        raise unknown_name("protocol", protocol, PROTOCOLS)
    pairs = [setting.partition("=") for setting in variant.split(",") if setting.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise UsageError(f"In {name!r}, write the variant as KEY=VALUE, as in mfsan:weight=0.5.")
    settings = {key.strip().replace("-", "_"): value.strip() for key, _, value in pairs}

    found = [
        row
        for row in rows
        if row.method.name == METHOD_ALIASES.get(method, method)
        and protocol in ("", row.protocol)
        and set(qualifiers) <= set(row.qualifiers)
        and _has(row.method.config | row.variant, settings)
    ]
    exact = [row for row in found if row.variant.keys() <= settings.keys()]
    return exact if exact or settings else [row for row in found if row.trials == 1] or found


def _has(own: dict[str, Setting], typed: dict[str, str]) -> bool:
    return all(key in own and _same(own[key], value) for key, value in typed.items())


def _same(value: Setting, typed: str) -> bool:
    try:
        return value == float(typed)
    except ValueError:
        return setting_text(value).casefold() == typed.casefold()
