"""Removing private details from a record, for a bundle or for a report of a failure.

An error message may name any path or image, in a form that no pattern would find. So none of its words are kept, and it
only decides which of a few fixed phrases is used.
"""

import builtins
import re
import shlex
from pathlib import PureWindowsPath

from mudabench.store.record import RunRecord

_EXCEPTIONS = {name for name in vars(builtins) if name.endswith("Error")}
_ASK_STATUS = "for the reason, run mudabench status on its folder"
_BEFORE_A_PATH = ("--dataset", "--data-dir", "--plugin", "--backbone", "adapt", "-o", "--labels")


def for_sharing(record: RunRecord) -> RunRecord:
    """Return a copy of the record without the messages and paths that could name people or files."""
    execution = record.environment.execution
    if execution not in ("eager", "compiled"):
        execution = "eager: compilation failed"
    environment = record.environment.model_copy(update={"data_path": None, "execution": execution})
    description = record.description.model_copy(update={"command": _shareable_command(record.description.command)})
    error = kind_of_failure(record)
    return record.model_copy(
        update={"error": error, "model_holds": None, "environment": environment, "description": description}
    )


def kind_of_failure(record: RunRecord) -> str | None:
    """Return a fixed phrase for why a run failed, or None if it did not."""
    error = record.error
    if error is None:
        return None
    if record.status == "diverged":
        if error.startswith("the predictions"):
            return "the predictions are not finite"
        return "the loss stopped being finite"
    if error.startswith("out of memory"):
        return "out of memory"
    if error.startswith(("its worker process", "its process", "Slurm task")):
        return "its process ended without a result"
    return next((part for part in error.split(": ") if part in _EXCEPTIONS), _ASK_STATUS)


def _shareable_command(command: str) -> str:
    """Return a command with its private paths shortened."""
    try:
        words = shlex.split(command)
    except ValueError:  # It was edited by hand.
        return ""
    kept = list(words)
    for position, word in enumerate(words[:-1]):
        if word in _BEFORE_A_PATH:
            kept[position + 1] = _shareable_path(words[position + 1])
    return command if kept == words else shlex.join(kept)


def _shareable_path(argument: str) -> str:
    """Cut a path that leaves the working folder to its last part.

    Such a path means nothing on another machine, and often holds the user's name.
    """
    named = re.match(r"[^/\\=]+=", argument)  # as in --backbone NAME=FILE
    prefix = named[0] if named else ""
    path = PureWindowsPath(argument.removeprefix(prefix))  # This class knows both kinds of slash.
    leaves_folder = path.anchor or ".." in path.parts or str(path).startswith("~")
    return prefix + path.name if leaves_folder else argument
