"""The record of one kind of input. It imports no torch, so that data can be read and checked without it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mudabench.core.names import Setting
from mudabench.data.arrays.rows import ArrayContent, ArrayPlace, checked_extremes, refuse_column_settings
from mudabench.data.dataset import Domain, Finding, Samples
from mudabench.data.layouts.found import Found, FoundDomain, FoundSplit, Reading
from mudabench.data.samples import Ordered, SelectedSamples, Subset, order_array
from mudabench.modalities.showing import MOST_CELLS_SHOWN, Differences, ShownSample
from mudabench.store.spec import Recipe

if TYPE_CHECKING:
    from mudabench.modalities.backbones import BackboneChoice
    from mudabench.modalities.inputs import Inputs
    from mudabench.modalities.new_samples import InputFormat, NewSamples


class Modality(ABC):
    """One kind of input: its samples, checks, default backbones and recipes, and how a sample is shown.

    The defaults suit samples that are float32 arrays of one shape, so a new modality needs only the abstract methods.
    """

    name: ClassVar[str]  # A plural noun, which is also the value of `arrays` in `dataset.toml`.
    noun: ClassVar[str] = "samples"  # What messages call the things that they count.
    range_name: ClassVar[str] = "values"  # What a summary gives the lowest and the highest of.
    how_to_remove_labels: ClassVar[str] = "remove the labels"
    has_columns: ClassVar[bool] = False  # Whether settings and saved models may name a sample's columns.
    has_pictures: ClassVar[bool] = False  # Whether `pictures` can draw the samples.
    how_to_read_pictures: ClassVar[str] = ""
    equal_by_chance: ClassVar[bool] = False  # Whether two samples can be equal though neither is a copy.
    settings_in_command: ClassVar[tuple[str, ...]] = ()  # The recipe's settings that a run's command always states.
    backbone_names: ClassVar[tuple[str, ...]] = ()  # The built-in backbones by which `check-method` knows this kind.

    # Reading samples

    @abstractmethod
    def takes_shape(self, shape: tuple[int, ...]) -> bool:
        """Return whether an array's samples of this shape are of this kind, if `dataset.toml` does not say."""

    def read_array(self, reading: Reading, origin: ArrayPlace, x: Any, label_column: int | None) -> ArrayContent:
        """Check an array of samples, and return it as it is to be kept.

        `label_column` is the position of the column of labels, if one was taken out of `x`.
        """
        refuse_column_settings(reading, origin, self.name)
        extremes = checked_extremes(origin, x)
        return ArrayContent(np.ascontiguousarray(x, np.float32), extremes)

    def for_domains(self, domains: Mapping[str, FoundDomain]) -> "Modality":
        """Return the record for a data set with these domains, or refuse domains whose samples do not match."""
        return self

    def align(self, domains: Mapping[str, FoundDomain], reading: Reading) -> None:
        """Bring the samples of all splits to one shape, in place, if they were not read so."""
        return

    def order(self, domain: str, split: FoundSplit, labels: Sequence[int], reading: Reading) -> Ordered:
        """Hash a split's samples, and put them in the order of their hashes."""
        return order_array(split, labels)

    def new_samples(self, expected: "InputFormat") -> "NewSamples":
        """Return a reader of the samples that a saved model is asked to predict."""
        from mudabench.modalities.new_samples import NewSamples

        return NewSamples(expected)

    # Checking a data set

    def findings(self, domains: Sequence[Domain], found: Found) -> tuple[Finding, ...]:
        """Return what stands out when the domains' values are compared."""
        return ()

    def copied_digests(self, first: Samples, second: Samples) -> frozenset[bytes]:
        """Return the digests of the samples that both hold, and that chance does not explain."""
        return frozenset(first.digests).intersection(second.digests)

    def hidden_copies(self, parts: Mapping[str, Samples]) -> Iterator[str]:
        """Yield a warning for each two parts that share samples whose digests differ. Only `data check` asks."""
        yield from ()

    # Showing samples

    def describe_sample(self, shape: tuple[int, ...]) -> str:
        """Return what a model with samples of this shape takes. A model accepts samples that are described alike."""
        return f"{self.name} of {shape_text(shape)}"

    def describe_shapes(self, shapes: Collection[tuple[int, ...]]) -> str:
        """Return what a data set's summary says of its samples, which are stored in these shapes."""
        written = [shape_text(shape) for shape in sorted(shapes)]
        if len(written) > 3:
            return f"{self.name} of {len(written):,} sizes"
        return f"{self.name} of {' or '.join(written)}"

    def describe_scale(self, splits: Sequence[FoundSplit]) -> str:
        """Return what a data set's summary adds after the range of its values."""
        return ""

    def pictures(self, samples: Samples, size: int) -> NDArray[np.uint8]:
        """Draw the few samples that are shown, as RGB pictures of (n, size, any width, 3). It needs `has_pictures`."""
        raise NotImplementedError

    def show(self, domain: Domain, rows: Sequence[int], size: int) -> list[ShownSample]:
        """Return a few of a domain's training samples as a page shows them. A picture is about `size` pixels high."""
        samples = Subset(domain.train.samples, np.array(rows, np.intp))
        if self.has_pictures:
            return [ShownSample(picture=Image.fromarray(pixels)) for pixels in self.pictures(samples, size)]
        return [ShownSample(text=np.array2string(values, threshold=MOST_CELLS_SHOWN)) for values in samples.array()[:]]

    def differences(self, sources: Sequence[Domain], target: Domain) -> Differences | None:
        """Return what differs most at the target, or None if only samples side by side can show it."""
        return None

    # Backbones and recipes

    def trains_by_default(self, backbone: str) -> bool:
        """Return whether the backbone trains if no track is named. It is in lower case, and empty for the default."""
        return False

    @abstractmethod
    def default_backbone(self, dataset: str, *, trains_backbone: bool) -> str: ...

    @abstractmethod
    def choose_backbone(self, option: str, dataset: str, *, trains_backbone: bool) -> "BackboneChoice":
        """Return the backbone that `--backbone` or the default names, or refuse it. This may import torch."""

    def default_recipe(self, backbone: "BackboneChoice", *, trains_backbone: bool) -> dict[str, Setting]:
        """Return the settings in which this modality departs from the common recipe."""
        return {}

    def check_recipe(self, recipe: Recipe, backbone: "BackboneChoice", *, trains_backbone: bool) -> None:
        """Refuse settings that do not apply to this modality or backbone."""
        return

    def recipe_for_task(
        self, recipe: Recipe, sources: Sequence[SelectedSamples], feature_names: Sequence[str]
    ) -> Recipe:
        """Return the recipe with its automatic settings decided from the rows that a task trains on."""
        return recipe

    @abstractmethod
    def inputs_class(self, *, trains_backbone: bool) -> "type[Inputs]":
        """Return the class that makes a run's tensors. Import it inside this method, since it needs torch."""


def shape_text(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))
