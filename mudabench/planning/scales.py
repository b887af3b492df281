"""Settling each task's scaling of feature files before training."""

from collections.abc import Sequence

from mudabench.core.grouping import group_by
from mudabench.core.text import some_of
from mudabench.data.dataset import Dataset
from mudabench.data.far_scales import far_scales, far_values
from mudabench.inputs.problem import find_domain, source_features
from mudabench.inputs.scaling import automatic_scaling
from mudabench.planning.tasks import Transfer
from mudabench.store.spec import Recipe


def task_recipes(recipe: Recipe, dataset: Dataset, transfers: Sequence[Transfer]) -> list[Recipe]:
    """The recipe of each task, with `normalize=auto` settled by that task's sources alone."""

    def settled(transfer: Transfer) -> Recipe:
        sources = source_features(dataset, transfer.sources, recipe.holdout)
        feature_names = find_domain(dataset, transfer.sources[0].name).feature_names
        return recipe.model_copy(update={"normalize": automatic_scaling(sources, feature_names)})

    return [settled(transfer) if recipe.normalize == "auto" else recipe for transfer in transfers]


def scale_warnings(recipes: Sequence[Recipe], dataset: Dataset, transfers: Sequence[Transfer]) -> list[str]:
    """Those that the tasks' scaling does not answer."""
    if dataset.kind != "features":
        return []
    names = {name for transfer in transfers for name in (transfer.target, *(each.name for each in transfer.sources))}
    domains = [domain for domain in dataset.domains if domain.name in names]
    scalings = {recipe.normalize for recipe in recipes}
    warnings = _unlike_scalings(recipes, transfers)
    if scalings - {"zscore", "histogram"}:
        warnings += far_scales(domains)
    if scalings - {"log", "counts", "histogram"}:
        warnings += far_values(domains)
    return warnings


def _unlike_scalings(recipes: Sequence[Recipe], transfers: Sequence[Transfer]) -> list[str]:
    tasks = group_by(zip(recipes, transfers, strict=True), lambda task: task[0].normalize)
    if len(tasks) < 2:
        return []
    sources = dict.fromkeys(source.name for _, transfer in tasks["counts"] for source in transfer.sources)
    return [
        f"Only some tasks have sources that hold counts ({some_of(list(sources))}), so the tasks are scaled in two "
        "ways, and go into two tables. For one table, add --set normalize=counts or --set normalize=standard."
    ]
