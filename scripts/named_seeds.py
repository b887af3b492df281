"""A published row keeps the seeds that its suite names, so that no later bundle can move its figures."""

import functools
import logging
from dataclasses import replace

from mudabench.core.grouping import group_by
from mudabench.core.names import FROZEN_BACKBONE
from mudabench.core.text import counted, some_of
from mudabench.planning.request import Request
from mudabench.planning.suites import load_suite, shipped_suites
from mudabench.protocols.conditions import in_force
from mudabench.store.record import RunRecord
from mudabench.store.results import Results

log = logging.getLogger(__name__)

# The commands under "Further rows" and "digits4" in results/README.md.
_FURTHER_SUITES = (
    *("mfsan-table1", "mfsan-table4", "mfsan-sensitivity", "later-methods"),
    *("dctn-table1", "dctn-table4", "dctn-table6", "dctn-ablation"),
)
_OFFICE = {"dataset": "office31", "track": "frozen", "backbone": FROZEN_BACKBONE, "seeds": 5}
_DIGITS4 = {"dataset": "digits4", "backbone": "cnn-mini", "steps": 1000, "seeds": 3}
_FURTHER_RUNS = (
    _OFFICE | {"method": "adabn,dctn-released,dan,revgrad"},
    _OFFICE | {"method": "adabn", "shift": "overlap"},
    _OFFICE | {"method": "adabn", "shift": "disjoint"},
    _DIGITS4 | {"method": "mfsan,adabn"},
)


def with_named_seeds(results: Results) -> Results:
    """A row that no suite names, as a contributed one, keeps all of its seeds."""
    kept, surplus = set(), []
    for runs in group_by(results.runs, lambda run: (run.record.spec_hash, run.record.description.dataset)).values():
        seeds = named_seeds(runs[0].record)
        kept |= {run for run in runs if not seeds or run.record.seed in seeds}
        surplus += [run.origin for run in runs if run not in kept]
    if surplus:
        log.warning("Not shown: %s with a seed that no suite names: %s", counted(len(surplus), "run"), some_of(surplus))
    return replace(results, runs=[run for run in results.runs if run in kept])


def named_seeds(record: RunRecord) -> set[int]:
    return {seed for request in _requests() if _names(request, record) for seed in request.each_seed()}


@functools.cache
def _requests() -> list[Request]:
    suites = [load_suite(name) for name in shipped_suites() if name.startswith("leaderboard-")]
    suites += [load_suite(name, {"track": "frozen", "backbone": FROZEN_BACKBONE}) for name in _FURTHER_SUITES]
    suites.append(load_suite("dctn-table3", _DIGITS4))
    further = [Request.parse({"protocol": "multi-source", **options}) for options in _FURTHER_RUNS]
    return [*(request for suite in suites for request in suite.requests), *further]


def _names(request: Request, record: RunRecord) -> bool:
    """Whether the request makes this run's row, on any task."""
    spec = record.spec
    if spec.method.name not in request.method or spec.method.source_digest:
        return False
    values = spec.recipe.model_dump() | spec.method.config
    return (
        (str(request.dataset), request.protocol) == (record.description.dataset, spec.protocol)
        and in_force(request) == in_force(spec)
        and request.track in (None, spec.track)
        and request.backbone in (None, spec.backbone)
        and request.steps in (None, spec.recipe.steps)
        and spec.trial_number < request.search
        and record.description.variant.keys() <= request.settings.keys()
        and all(values[name] in allowed for name, allowed in request.settings.items() if name in values)
    )
