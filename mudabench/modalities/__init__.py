"""The kinds of input, such as images and features, and the code that turns any of them into tensors.

Each kind has a folder with two main classes. Its `Modality` reads and checks the data and holds the defaults, and needs
no torch. Its `Inputs` makes a run's tensors. No code outside this package asks which kind it has.
"""

from mudabench.modalities.features.modality import FeatureModality
from mudabench.modalities.images.modality import ImageModality
from mudabench.modalities.modality import Modality
from mudabench.modalities.signals.modality import SignalModality
from mudabench.modalities.text.modality import TextModality

# A later entry is asked first whether an array is its own. Images take whatever no other does.
MODALITIES: dict[str, Modality] = {
    modality.name: modality for modality in (ImageModality(), FeatureModality(), SignalModality(), TextModality())
}
