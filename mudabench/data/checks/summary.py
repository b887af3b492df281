"""Describes what was read from a data set's files."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mudabench.core.text import counted, some_of
from mudabench.data.layouts.found import FoundSplit
from mudabench.data.samples import Ordered

if TYPE_CHECKING:
    from mudabench.modalities.modality import Modality


def summarise(
    layout: str, modality: "Modality", splits: Sequence[tuple[FoundSplit, Ordered]], classes: Sequence[str]
) -> str:
    """Return one line on a data set's layout, samples, range of values and classes."""
    count = sum(len(ordered.samples) for _, ordered in splits)
    shapes = {shape for _, ordered in splits for shape in ordered.shapes}
    extremes = [value for _, ordered in splits for value in ordered.extremes]
    scale = modality.describe_scale([split for split, _ in splits])
    return (
        f"Read from {layout}: {counted(count, 'sample')}; {modality.describe_shapes(shapes)}; "
        f"{modality.range_name} {min(extremes):.6g} to {max(extremes):.6g}{scale}; "
        f"{len(classes):,} classes ({some_of(classes)})."
    )
