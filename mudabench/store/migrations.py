"""What changed between releases, in one table, and how to read what was stored before each change.

A new field with a default needs no row, since an earlier file simply lacks it. Stored files are not converted.
Two conversions need code from higher layers, and live there: `methods/committee/format3.py` for that method's models,
and `adaptation/earlier_sheets.py` for label sheets.
"""

from collections.abc import Collection
from dataclasses import dataclass

from mudabench.store.spec import MethodSpec, RunSpec


@dataclass(frozen=True, kw_only=True)
class MethodCorrection:
    """A built-in method's new version, which trains as the one before it did on short budgets.

    A run on such a budget records the version before, so that stored runs keep their ids and are reused.
    """

    method: str
    version: int
    unchanged_up_to: int  # steps


@dataclass(frozen=True, kw_only=True)
class SameModels:
    """A built-in method's new version, which trains otherwise but predicts from the last one's models as that did."""

    method: str
    version: int


@dataclass(frozen=True, kw_only=True)
class UnrecordedTargetUse:
    """The built-in methods that never read the target, from before a run recorded whether it did."""

    methods: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class NewBundleMember:
    """A file that bundles of earlier formats lack."""

    name: str
    since_format: int


@dataclass(frozen=True, kw_only=True)
class ChangedDefault:
    """A recipe setting with a new default under one backbone. Earlier commands relied on the old one."""

    setting: str
    backbone: str


MIGRATIONS = (
    MethodCorrection(method="dctn", version=2, unchanged_up_to=2000),
    MethodCorrection(method="dctn-released", version=2, unchanged_up_to=2000),
    SameModels(method="logistic", version=2),
    SameModels(method="committee", version=2),
    UnrecordedTargetUse(methods=("source-only", "logistic", "forest", "nearest-neighbor", "sframe")),
    NewBundleMember(name="source_mixes.jsonl", since_format=3),
    ChangedDefault(setting="normalize", backbone="none"),  # On feature files, it was `backbone` before format 3.
)


def recorded_version(built_ins: Collection[str], version: int, steps: int) -> int:
    """Return the version that a run of this budget records.

    built_ins: the built-in methods that its class is or derives from, whose corrections it shares.
    """
    if any(_changes_nothing(method, version, steps) for method in built_ins):
        return version - 1
    return version


def newest_equal_version(method: MethodSpec, steps: int) -> int:
    """Return the newest version of a method that gives a stored run's results on its budget."""
    if _changes_nothing(method.name, method.version + 1, steps):
        return method.version + 1
    return method.version


def predicts_as_saved(method: MethodSpec, version: int) -> bool:
    """Return whether this version of a built-in method predicts from a saved model as the version that saved it did."""
    later_versions = range(method.version + 1, version + 1)
    return all(SameModels(method=method.name, version=later) in MIGRATIONS for later in later_versions)


def never_read_target(method: MethodSpec) -> bool:
    """Return whether a method is known to ignore the target, for a run that does not record it."""
    known = (change.methods for change in MIGRATIONS if isinstance(change, UnrecordedTargetUse))
    return method.source_digest is None and any(method.name in methods for methods in known)


def bundle_has(member: str, format_number: int) -> bool:
    """Return whether a bundle of this format holds the member."""
    for change in MIGRATIONS:
        if isinstance(change, NewBundleMember) and change.name == member:
            return format_number >= change.since_format
    return True


def current_command(command: str, spec: RunSpec) -> str:
    """Return a stored command with the settings added that it needs to repeat its run today."""
    if command.startswith("mudabench adapt "):  # It takes no --set.
        return command
    for change in MIGRATIONS:
        if not isinstance(change, ChangedDefault):
            continue
        if change.backbone == spec.backbone and f"{change.setting}=" not in command:
            command += f" --set recipe.{change.setting}={getattr(spec.recipe, change.setting)}"
    return command


def _changes_nothing(method: str, version: int, steps: int) -> bool:
    """Return whether this version of a method trains as the one before it did, on a budget of so many steps."""
    for change in MIGRATIONS:
        if isinstance(change, MethodCorrection) and (change.method, change.version) == (method, version):
            return steps <= change.unchanged_up_to
    return False
