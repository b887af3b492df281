"""Reads the `.ts` files of the UEA and UCR archives, which aeon and sktime also write."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mudabench.core.errors import MudabenchError
from mudabench.data.layouts.found import FoundSplit
from mudabench.data.layouts.text import MOST_FEATURE_TEXT_BYTES, first_lines, open_text, refuse_large
from mudabench.data.recordings.in_memory import numbered_split
from mudabench.data.recordings.recording import (
    Signal,
    checked_signal,
    refuse_large_signal,
)

_COMMENTS = ("#", "%")
_LONGEST_DESCRIPTION = 2**16  # in characters, of the comments above the header


def reads_as_ts(file: Path) -> bool:
    """Return whether a file has the suffix and a header line. TypeScript and video files have the suffix too."""
    if file.suffix.lower() != ".ts":
        return False
    lines = first_lines(file, _LONGEST_DESCRIPTION)
    return any(line.casefold().startswith(("@data", "@problemname", "@classlabel")) for line in lines)


def read_ts(file: Path) -> FoundSplit:
    """Return a file's signals, each named by its position from 0."""
    refuse_large(file, MOST_FEATURE_TEXT_BYTES)
    signals: list[Signal] = []
    labels = []
    with open_text(file) as text:
        stripped = ((number, line.strip().strip("\x1a")) for number, line in enumerate(text, 1))
        lines = ((number, line) for number, line in stripped if line and not line.startswith(_COMMENTS))
        classes = _read_header(file, lines)
        for number, line in lines:
            name = f"{file}: sample {len(signals)}, on line {number},"
            channels = line.split(":")
            labels.append("" if classes is None else _label(name, channels.pop().strip(), classes))
            signals.append(_signal(name, channels))
    if not signals:
        raise MudabenchError(f"{file} has no signals below its @data line.")
    return numbered_split(file.name, signals, labels)


def _read_header(file: Path, lines: Iterator[tuple[int, str]]) -> dict[str, str] | None:
    """Read the lines up to `@data`. Return the classes by their lower case, or None if the signals have no labels."""
    header: dict[str, list[str]] = {}
    for _, line in lines:
        tag, *values = line.split()
        header[tag.casefold()] = values
        if "@data" in header or not tag.startswith("@"):
            break
    if "@data" not in header:
        raise MudabenchError(f"{file} has no line @data between its header and its signals. Add it.")
    true_tags = {tag for tag, values in header.items() if values and values[0].casefold() == "true"}
    if "@timestamps" in true_tags:
        raise MudabenchError(f"{file} has time stamps, which are not read. Save it with evenly spaced values instead.")
    if "@targetlabel" in true_tags:
        raise MudabenchError(f"{file} has measurements as its labels, and mudabench only classifies. Bin them.")
    if "@classlabel" not in true_tags:
        return None
    return {name.casefold(): name for name in header["@classlabel"][1:]}


def _label(name: str, written: str, classes: dict[str, str]) -> str:
    """Return a line's class, which is empty if it is missing, or refuse one that the header does not list."""
    if written in ("", "?"):
        return ""
    if "," in written or (classes and written.casefold() not in classes):
        raise MudabenchError(
            f"{name} ends in {written[:40]!r}, which is no class of the line @classLabel. The line may be cut short."
        )
    return written


def _signal(name: str, channels: list[str]) -> Signal:
    """Parse one line's channels, each of which is a list of values with commas between them."""
    lengths = sorted({channel.count(",") + 1 for channel in channels})
    if len(lengths) != 1:
        what = f"channels of {lengths[0]:,} and {lengths[-1]:,} steps" if lengths else "no values"
        raise MudabenchError(f"{name} has {what}. All channels of a signal need one length.")
    refuse_large_signal(name, len(channels), lengths[0])
    cells = ",".join(channels).replace("?", "nan").split(",")
    try:
        values = np.array([cell.strip() or "nan" for cell in cells], np.float64)
    except ValueError as error:
        raise MudabenchError(f"{name} holds more than numbers ({error}). Mend it.") from error
    return checked_signal(name, values.reshape(len(channels), -1))
