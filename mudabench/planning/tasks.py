"""Deciding each task's target, its sources, and the classes that each source keeps."""

from collections.abc import Sequence
from dataclasses import dataclass

from mudabench.core.errors import UsageError, unknown_name
from mudabench.core.spelling import name_key
from mudabench.planning.request import Request
from mudabench.protocols.conditions import UNKNOWN_CLASSES, in_force, orders_sources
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


def plan_transfers(
    request: Request,
    domains: Sequence[DomainOutline],
    classes: Sequence[str],
    default_targets: Sequence[str],
    *,
    keep_order: bool = False,
) -> list[Transfer]:
    """Return the request's transfers. Sources go in the data set's order, except under a shift or `keep_order`."""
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
        if named_sources and (keep_order or orders_sources(in_force(request))):
            sources = named_sources
        specs = _with_classes(sources, classes, request)
        unlike = len({spec.classes for spec in specs}) > 1
        if unlike and request.protocol == "single-best" and UNKNOWN_CLASSES in in_force(request):
            raise UsageError(
                f"The sources of {target.name} have different classes, so under single-best each would be scored on "
                "another meaning of unknown. Use --protocol source-combine."
            )
        groups = [(spec,) for spec in specs] if request.protocol == "single-best" else [specs]
        transfers += [Transfer(sources=group, target=target.name) for group in groups]
    return transfers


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
