"""Finding the modality of an array, a data set or a run.

The modalities are built on this package, and yet its readers hand them their samples. This is the one module here that
imports them, and it does so only when it is called.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from mudabench.core.errors import MudabenchError
from mudabench.data.layouts.found import FoundDomain, FoundSplit, Reading
from mudabench.data.recordings.recording import SIGNALS
from mudabench.data.settings import SETTINGS_FILE, quoted

if TYPE_CHECKING:
    from mudabench.modalities.modality import Modality


def modality_of_array(reading: Reading, shape: tuple[int, ...]) -> "Modality":
    """Return the modality of an array whose samples have this shape.

    `dataset.toml` decides first. A saved model decides next, unless the samples are plain rows. Then the shape decides.
    """
    modalities = _modalities()
    if reading.settings.arrays and shape:  # Texts have no shape, and can be nothing else.
        if reading.settings.arrays not in modalities:
            raise MudabenchError(
                f"In {SETTINGS_FILE}, arrays must be {' or '.join(map(quoted, reversed(modalities)))}."
            )
        return modalities[reading.settings.arrays]
    if reading.modality and (len(shape) > 1 or reading.recording):
        return modalities[reading.modality]
    if reading.settings.pixel_range and len(shape) > 1:
        modalities.pop(SIGNALS)
    return next(modality for modality in modalities.values() if modality.takes_shape(shape))


def modality_of_split(split: FoundSplit) -> "Modality":
    return _modalities()[split.modality]


def modality_of_domains(domains: Mapping[str, FoundDomain]) -> "Modality":
    """Return the modality of a data set, or refuse domains whose samples do not match."""
    holders: dict[str, str] = {}
    for domain, parts in domains.items():
        for split in parts.values():
            holders.setdefault(split.modality, domain)
    first = next(modality for name, modality in _modalities().items() if name in holders)
    modality = first.for_domains(domains)  # Its own refusal comes first, since that says more.
    if len(holders) > 1:
        listed = " and ".join(f"{domain} holds {name}" for name, domain in holders.items())
        raise MudabenchError(f"All domains need samples of one kind, but {listed}.")
    return modality


def modality_named(name: str) -> "Modality":
    """Return the modality that a job or a saved model names."""
    modalities = _modalities()
    if name not in modalities:
        raise MudabenchError(f"This mudabench cannot read {name!r}. Upgrade mudabench.")
    return modalities[name]


def _modalities() -> dict[str, "Modality"]:
    """Return the modalities by name, in the order in which they are asked."""
    from mudabench.modalities import MODALITIES

    return dict(reversed(MODALITIES.items()))
