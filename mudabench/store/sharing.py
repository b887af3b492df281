"""What a bundle keeps of a record, and a report of a failure.

A message may name any path or image, in a form that no pattern finds. So none of its words are kept: it only chooses
one of a few fixed phrases.
"""

import builtins
import re
import shlex
from pathlib import PureWindowsPath

from mudabench.store.record import RunRecord

_EXCEPTIONS = {name for name in vars(builtins) if name.endswith("Error")}
_ASK_STATUS = "for the reason, run mudabench status on its folder"
_PATH_OPTIONS = ("--dataset", "--data-dir", "--plugin", "--backbone")


def for_sharing(record: RunRecord) -> RunRecord:
    execution = record.environment.execution
    if execution not in ("eager", "compiled"):
        execution = "eager: compilation failed"
    return record.model_copy(
        update={
            "error": kind_of_failure(record),
            "model_holds": None,
            "environment": record.environment.model_copy(update={"data_path": None, "execution": execution}),
            "description": record.description.model_copy(update={"command": _command(record.description.command)}),
        }
    )


def kind_of_failure(record: RunRecord) -> str | None:
    if (error := record.error) is None:
        return None
    if record.status == "diverged":
        return (
            "the predictions are not finite" if error.startswith("the predictions") else "the loss stopped being finite"
        )
    if error.startswith("out of memory"):
        return "out of memory"
    if error.startswith(("its worker process", "its process", "Slurm task")):
        return "its process ended without a result"
    return next((part for part in error.split(": ") if part in _EXCEPTIONS), _ASK_STATUS)


def _command(command: str) -> str:
    try:
        words = shlex.split(command)
    except ValueError:  # it was edited by hand
        return ""
    options = ["", *words]
    kept = [_path(word) if option in _PATH_OPTIONS else word for option, word in zip(options, words, strict=False)]
    return command if kept == words else shlex.join(kept)


def _path(argument: str) -> str:
    """A path that leaves the working folder means nothing elsewhere, and often holds the user's name."""
    named = re.match(r"[^/\\=]+=", argument)  # as in --backbone NAME=FILE
    prefix = named[0] if named else ""
    path = PureWindowsPath(argument.removeprefix(prefix))  # it knows both kinds of slash
    return prefix + path.name if path.anchor or ".." in path.parts or str(path).startswith("~") else argument
