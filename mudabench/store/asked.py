"""Notes of when each version of a plug-in was last asked to run.

The runs' own times cannot tell, since a command trains nothing if all its runs are already stored.
"""

from datetime import UTC, datetime
from pathlib import Path

from mudabench.core.files import atomic_path


def note_asked(results_dir: Path, source_digest: str) -> None:
    """Record that this version of a plug-in is being asked to run now."""
    with atomic_path(_note(results_dir, source_digest)) as scratch:
        scratch.write_text(datetime.now(UTC).isoformat(timespec="microseconds"), encoding="utf-8")


def last_asked(results_dir: Path, source_digest: str) -> str | None:
    """Return when this version was last asked to run, as UTC in ISO 8601, or None if the note is missing or damaged."""
    try:
        time = datetime.fromisoformat(_note(results_dir, source_digest).read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None
    return time.isoformat(timespec="microseconds")


def _note(results_dir: Path, source_digest: str) -> Path:
    return results_dir / "asked" / source_digest[:16]
