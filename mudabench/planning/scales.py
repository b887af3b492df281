"""Choosing each task's scaling before training, and advising on it."""

from collections.abc import Sequence

from mudabench.core.grouping import group_by
from mudabench.core.text import some_of
from mudabench.data.dataset import Dataset, Finding
from mudabench.modalities.problem import find_domain, training_samples
from mudabench.planning.tasks import Transfer
from mudabench.store.spec import Recipe

# The values of `normalize` that deal with each kind of finding.
_REMEDIES = {"units": ("zscore", "histogram"), "far value": ("log", "counts", "histogram")}
_HINTS = {
    "units": "To scale each domain by its own mean and SD, whatever its units, add --set normalize=zscore.",
    "far value": "To keep a far value from swamping the others, add --set normalize=log.",
}


def task_recipes(recipe: Recipe, dataset: Dataset, transfers: Sequence[Transfer]) -> list[Recipe]:
    """Return each task's recipe, with automatic settings such as `normalize=auto` decided by its sources alone."""

    def settled(transfer: Transfer) -> Recipe:
        sources = training_samples(dataset, transfer.sources, recipe.holdout)
        feature_names = find_domain(dataset, transfer.sources[0].name).feature_names
        return dataset.modality.recipe_for_task(recipe, sources, feature_names)

    return [settled(transfer) for transfer in transfers]


def open_findings(recipes: Sequence[Recipe], dataset: Dataset, transfers: Sequence[Transfer]) -> list[Finding]:
    """Return the findings on the tasks' sites, except those that every task's scaling deals with."""
    names = {transfer.target for transfer in transfers}
    for transfer in transfers:
        names.update(source.name for source in transfer.sources)
    scalings = {recipe.normalize for recipe in recipes}
    findings = (finding for finding in dataset.findings if not names.isdisjoint(finding.sites))
    return [finding for finding in findings if scalings - set(_REMEDIES.get(finding.kind, ()))]


def scaling_hints(recipes: Sequence[Recipe], findings: Sequence[Finding], transfers: Sequence[Transfer]) -> list[str]:
    """Return advice on `--set normalize`."""
    return [*_unlike_scalings(recipes, transfers), *(_HINTS[each.kind] for each in findings if each.kind in _HINTS)]


def _unlike_scalings(recipes: Sequence[Recipe], transfers: Sequence[Transfer]) -> list[str]:
    """Return a hint if the tasks are scaled in two ways, since they then go into two tables."""
    tasks = group_by(zip(recipes, transfers, strict=True), lambda task: task[0].normalize)
    if len(tasks) < 2:
        return []
    sources = dict.fromkeys(source.name for _, transfer in tasks["counts"] for source in transfer.sources)
    return [
        f"Only some tasks have sources that hold counts ({some_of(list(sources))}), so the tasks are scaled in two "
        "ways, and go into two tables. For one table, add --set normalize=counts or --set normalize=standard."
    ]
