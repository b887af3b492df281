"""Errors that a user can mend. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable


class MudabenchError(Exception):
    """Something outside the program is wrong. The message gives the cause and the remedy."""


class UsageError(MudabenchError):
    """The options ask for something unknown or impossible."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """Build the error for a name that is not among `known`, with a suggestion for a near miss."""
    choices = list(known)
    close = difflib.get_close_matches(name.lower(), choices, n=1)
    suggestion = f" Did you mean {close[0]!r}?" if close else ""
    return UsageError(f"Unknown {kind} {name!r}.{suggestion} Choose from: {', '.join(choices)}.")
