"""Deciding each task's target, its sources, and the classes that each source keeps."""

from collections.abc import Sequence
from dataclasses import dataclass

from mudabench.core.errors import UsageError, unknown_name
from mudabench.core.spelling import name_key
from mudabench.planning.request import Request
from mudabench.protocols.conditions import UNKNOWN_CLASSES, InForce, chooses_sources, in_force, orders_sources
from mudabench.store.spec import SourceSpec


@dataclass(frozen=True, kw_only=True)
class DomainOutline:
    """A domain's names and classes, without its samples."""

    name: str
    abbreviation: str
    alias: str = ""
    classes: tuple[str, ...] | None  # It is None if the domain has no labels.


@dataclass(frozen=True, kw_only=True)
class Transfer:
    """The sources and the target of one run. Under single-best, a table's task has one for each source."""

    sources: tuple[SourceSpec, ...]
    target: str
    named_sources: tuple[str, ...]  # What `--sources` must name to repeat the run.


def plan_transfers(
    request: Request,
    domains: Sequence[DomainOutline],
    classes: Sequence[str],
    default_targets: Sequence[str],
    *,
    keep_order: bool = False,
) -> list[Transfer]:
    """Return the request's transfers.

    Sources go in the data set's order, unless a condition or `keep_order` gives the named order a meaning.
    """
    conditions = in_force(request)
    for condition in conditions:
        if condition.relabel_first_source and request.protocol == "single-best":
            raise UsageError(
                f"{condition.option} changes the first of a task's sources, but single-best trains on one at a time. "
                "Use --protocol multi-source or source-combine."
            )
    named_sources = _find(request.sources, domains)
    targets = _find(request.target, domains)
    if not targets:
        targets = [domain for domain in _find(default_targets, domains) if domain not in named_sources]
    if not targets:
        raise UsageError("--sources leaves none of the usual targets. Name one with --target.")
    for source in named_sources:
        if source.classes is None:
            raise UsageError(f"{source.name!r} has no labels, so it cannot be a source. Use it as the --target.")
        if source in targets:
            raise UsageError(f"{source.name!r} is both a source and a target. Take it out of --sources or --target.")

    transfers = []
    for target in targets:
        candidates = named_sources or domains
        sources = [each for each in domains if each in candidates and each != target and each.classes is not None]
        if not sources:
            raise UsageError(f"No labelled domain is left as a source for {target.name!r}. Add one to the data set.")
        if named_sources and (keep_order or orders_sources(conditions)):
            sources = named_sources
        sources = _chosen(sources, target, conditions)
        specs = _with_classes(sources, classes, request)
        unlike = len({spec.classes for spec in specs}) > 1
        if unlike and request.protocol == "single-best" and UNKNOWN_CLASSES in conditions:
            raise UsageError(
                f"The sources of {target.name} have different classes, so under single-best each would be scored on "
                "another meaning of unknown. Use --protocol source-combine."
            )
        groups = [(spec,) for spec in specs] if request.protocol == "single-best" else [specs]
        for group in groups:
            # One run of single-best has too few sources to choose among, so its command names all those of its task.
            named = specs if chooses_sources(conditions) else group
            transfers.append(Transfer(sources=group, target=target.name, named_sources=tuple(s.name for s in named)))
    return transfers


def _chosen(sources: list[DomainOutline], target: DomainOutline, conditions: InForce) -> list[DomainOutline]:
    """Return the sources that the conditions leave to a task."""
    for condition, value in conditions.items():
        if condition.choose_sources:
            kept = condition.choose_sources(value, target.name, [source.name for source in sources])
            sources = [source for source in sources if source.name in kept]
    return sources


def _with_classes(sources: Sequence[DomainOutline], classes: Sequence[str], request: Request) -> tuple[SourceSpec, ...]:
    """Return the sources with the classes that the request's conditions leave to each."""
    owned = [set(source.classes or ()) for source in sources]
    names = [source.name for source in sources]
    for condition, value in in_force(request).items():
        # Classes are withheld before any division, which then deals only the known classes.
        if condition.withhold_classes:
            withheld = set(condition.withhold_classes(value, classes))
            owned = [have - withheld for have in owned]
            empty = [name for name, have in zip(names, owned, strict=True) if not have]
            if empty:
                raise UsageError(f"{condition.option} {value} leaves {empty[0]} no class. Take it out of --sources.")
    for condition, value in in_force(request).items():
        if condition.divide_classes is None:
            continue
        present = [name for name in classes if any(name in have for have in owned)]
        parts = condition.divide_classes(value, request.protocol, names, present)
        owned = [have & set(part) for have, part in zip(owned, parts, strict=True)]
        empty = [name for name, have in zip(names, owned, strict=True) if not have]
        if empty:
            raise UsageError(
                f"{condition.option} {value} gives {empty[0]} only classes that it lacks. Reorder --sources."
            )
    specs = []
    for source, have in zip(sources, owned, strict=True):
        specs.append(SourceSpec(name=source.name, classes=tuple(name for name in classes if name in have)))
    return tuple(specs)


def _find(names: Sequence[str], domains: Sequence[DomainOutline]) -> list[DomainOutline]:
    """Return the domains with these names or abbreviations, however they are spelled. An exact name wins."""
    by_key = {name_key(domain.alias): domain for domain in domains if domain.alias}
    by_key |= {name_key(domain.name): domain for domain in domains}
    known = {domain.abbreviation.casefold(): domain for domain in domains}
    known |= {domain.name.casefold(): domain for domain in domains} | {domain.name: domain for domain in domains}
    found = []
    for name in names:
        domain = known.get(name) or known.get(name.casefold()) or by_key.get(name_key(name))
        if domain is None:
            quoted = (f"'\"{domain.name}\"'" if "," in domain.name else domain.name for domain in domains)
            raise unknown_name("domain", name, quoted)
        found.append(domain)
    return list(dict.fromkeys(found))
