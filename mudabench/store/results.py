"""Reading a results folder or a bundle."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, Unpack

from mudabench.core.errors import MudabenchError, UsageError, unknown_name
from mudabench.core.grouping import group_by
from mudabench.core.names import METHOD_ALIASES, MetricName
from mudabench.core.options import explain
from mudabench.core.spelling import name_key
from mudabench.core.text import counted, printable, some_of
from mudabench.protocols.conditions import CONDITIONS, ConditionOptions
from mudabench.protocols.metrics import METRICS
from mudabench.store.bundle import BadBundle, unpack
from mudabench.store.bundle_parts import bundle_files, is_bundle, missing_parts, read_parts
from mudabench.store.folder import RECORD, DamagedRun, RunFolder
from mudabench.store.formats import NewerFormat
from mudabench.store.record import Description
from mudabench.store.spec import RunSpec
from mudabench.store.stored_run import StoredRun

log = logging.getLogger(__name__)

DEFAULT_RESULTS = "results"
# A wheel carries a copy of the repository's results/published/ folder; a checkout has the folder itself.
_IN_WHEEL = Path(__file__).with_name("published")
PUBLISHED = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2] / "results" / "published"


class Filters(ConditionOptions, total=False):
    dataset: str | None
    track: str | None
    backbone: str | None


FILTERS = ("dataset", "track", "backbone", *CONDITIONS)


@dataclass(frozen=True)
class Results:
    runs: list[StoredRun]
    left_out: list[str]  # a line on each record or bundle that could not be read
    location: str | Path = DEFAULT_RESULTS

    def only(self, **filters: Unpack[Filters]) -> Self:
        """The runs that match every filter given, in any usual spelling."""
        wanted = {name: str(value) for name, value in filters.items() if value is not None}
        if unknown := [name for name in filters if name not in FILTERS]:
            raise unknown_name("option", unknown[0], FILTERS)
        if "dataset" in wanted and Path(wanted["dataset"]).is_dir():  # `run` names such data after its folder
            wanted["dataset"] = Path(wanted["dataset"]).resolve().name
        runs = self.runs
        for name in filter(wanted.__contains__, FILTERS):
            value = CONDITIONS[name].spelled(wanted[name]) if name in CONDITIONS else wanted[name]
            stored = [filter_value(run.record.description, run.record.spec, name) for run in runs]
            matching = [run for run, has in zip(runs, stored, strict=True) if name_key(has) == name_key(value)]
            if not matching:
                noun = "data set" if name == "dataset" else name.replace("_", " ")
                raise UsageError(f"No stored run matches. {unknown_name(noun, value, sorted(set(stored)))}")
            if name == "dataset":  # a copy in a folder of another name is the same data, and shares its tables
                data = {run.record.spec.data for run in matching}
                matching = [run for run in runs if run.record.spec.data in data]
            runs = matching
        return replace(self, runs=runs)

    def of_methods(self, names: Sequence[str]) -> Self:
        """Each is NAME, or NAME@HASH for one version of a plug-in."""
        spelled = {run: (run.record.spec.method.name, run.record.spec.method.source_digest or "") for run in self.runs}
        kept = set()
        for name in names:
            method, _, version = name.lower().partition("@")
            method = METHOD_ALIASES.get(method, method)
            matching = {run for run, (its, digest) in spelled.items() if its == method and digest.startswith(version)}
            if not matching:
                known = {f"{its}@{digest[:8]}" if digest and version else its for its, digest in spelled.values()}
                raise UsageError(f"No stored run matches. {unknown_name('method', name, sorted(known))}")
            kept |= matching
        return replace(self, runs=[run for run in self.runs if run in kept])

    def with_newest_rules(self) -> Self:
        """Of an edited plug-in rule, only the version that was last run counts."""
        by_age = sorted((run.record for run in self.runs), key=lambda record: record.environment.finished)
        newest = {rule: code for record in by_age for rule, code in record.rule_code.items()}
        outdated = ({rule for rule, code in run.record.rule_code.items() if code != newest[rule]} for run in self.runs)
        return replace(self, runs=list(map(StoredRun.without_rules, self.runs, map(frozenset, outdated))))

    def scored_by(self, metric: MetricName | None) -> Self:
        """With None, each table has its usual metric."""
        runs = self.with_newest_rules().runs
        if metric is not None:
            if metric not in METRICS:
                error = unknown_name("metric", metric, METRICS)
                raise UsageError(f"{error} For a metric of your own, add --plugin FILE.")
            if not (runs := [run for run in runs if run.takes(metric)]):
                raise UsageError(f"The metric {metric} needs runs that were made with --unknown, and these were not.")
        scored = {run: run.scored_by(metric or run.usual_metric) for run in runs}
        lost = [line for run, view in scored.items() if view is None for line in run.damage]
        for line in lost:
            log.warning("Left out: %s", printable(line))
        return replace(self, runs=[view for view in scored.values() if view], left_out=[*self.left_out, *lost])


def filter_value(description: Description, spec: RunSpec, name: str) -> str:
    return description.dataset if name == "dataset" else str(getattr(spec, name))


def is_folder(location: str | Path) -> bool:
    """Whether runs can be stored there, now or once it exists."""
    return not is_bundle(Path(location))


def published_bundles() -> list[Path]:
    if not (bundles := sorted(PUBLISHED.glob("*.zip"))):
        raise MudabenchError(f"This copy of mudabench has no published runs in {PUBLISHED}. Install it again.")
    return bundles


def published_runs(*, but: Sequence[Path]) -> list[StoredRun]:
    """Without those of some files, since a submission may already lie among the published ones."""
    others = (path for path in published_bundles() if not any(map(path.samefile, but)))
    return [run for path in others for run in unpack(path)[0]]


def read_results(location: str | Path, *, with_bundles: bool = True, published: bool = False) -> Results:
    """Every finished run in a folder or a bundle, once. What is damaged is logged and left out.

    `published` adds the leaderboard's runs after them.
    """
    location = Path(location)
    or_published = ", or add --published for the leaderboard's" if with_bundles else ""
    runs: list[StoredRun] = []
    left_out: list[str] = []
    bundles: list[Path] = []
    if is_bundle(location):
        runs, left_out = read_parts(location)
    elif location.is_dir():
        runs, left_out = _read_folders(location)
        bundles = sorted(location.rglob("*.zip")) if with_bundles else []
    elif not published:
        raise UsageError(
            f"{location} does not exist. Make runs with `mudabench run`{or_published}, or give --results-dir."
        )
    elif location != Path(DEFAULT_RESULTS):
        log.warning("Warning: %s does not exist, so there are only the published runs.", location)
    if published:
        read = {path.resolve() for path in (location, *bundles)}
        bundles += [path for path in published_bundles() if path.resolve() not in read]

    left_out += missing_parts(bundles)
    bundle_of: dict[StoredRun, Path] = {}
    for path in bundles:
        try:
            bundled, damaged = unpack(path)
        except BadBundle as error:
            bundled, damaged = [], [str(error)]
        runs += bundled
        bundle_of |= dict.fromkeys(bundled, path)
        left_out += damaged
    runs, overruled = _each_once(runs, bundle_of)
    left_out += overruled
    for line in left_out:
        log.warning("Left out: %s", printable(line))
    if not runs:
        raise MudabenchError(
            f"{location} holds no finished run{'' if with_bundles else ' of its own'} that can be read. "
            f"Make some with `mudabench run`{or_published}, or give another --results-dir."
        )
    return Results(runs, left_out, location)


def run_files(folder: Path) -> Iterator[Path]:
    return (file for file in folder.rglob("*") if file.suffix in (".json", ".npz", ".safetensors"))


def files_read(location: str | Path, *, with_bundles: bool = True) -> Iterator[Path]:
    """The files behind `read_results`, which no output may replace."""
    location = Path(location)
    if with_bundles:
        yield from PUBLISHED.glob("*.zip")
    if is_bundle(location):
        yield from bundle_files(location)
        return
    for folder in location.glob("runs/*/"):
        yield from run_files(folder)
    if with_bundles:
        yield from location.rglob("*.zip")


def _each_once(runs: list[StoredRun], bundle_of: dict[StoredRun, Path]) -> tuple[list[StoredRun], list[str]]:
    """The first copy of each run that did not crash, and a line on each bundle that another bundle overrules."""
    kept, clashes = [], []
    for copies in group_by(runs, lambda run: (run.record.spec_hash, run.record.seed)).values():
        first, *others = [run for run in copies if run.record.status != "crashed"] or copies
        kept.append(first)
        if first in bundle_of:
            clashes += [(first, run) for run in others if run.record.selections != first.record.selections]
    return kept, [
        f"{loser}: {counted(len(pairs), 'run')} that {winner} holds too, with other figures: "
        + some_of([run.record.run_id for _, run in pairs], 3)
        for (winner, loser), pairs in group_by(clashes, lambda pair: (bundle_of[pair[0]], bundle_of[pair[1]])).items()
    ]


def _read_folders(results_dir: Path) -> tuple[list[StoredRun], list[str]]:
    runs, damaged = [], []
    for path in sorted(results_dir.glob("runs/*/"), key=str):
        folder = RunFolder(path)
        try:
            runs.append(StoredRun(folder.record(), str(path), folder))
        except (FileNotFoundError, NotADirectoryError):
            continue  # still training, or interrupted
        except (DamagedRun, NewerFormat, OSError) as error:
            damaged.append(f"{path / RECORD}: {explain(error)}")
    return runs, damaged
