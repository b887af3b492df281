"""From a data set, a backbone and a track to tensors. Only the classes named here know one track from another."""

from mudabench.core.names import Track
from mudabench.data.dataset import Kind
from mudabench.inputs.frozen import FrozenTrack
from mudabench.inputs.full import FullTrack
from mudabench.inputs.track import Inputs

TRACK_INPUTS: dict[Track, type[Inputs]] = {"full": FullTrack, "frozen": FrozenTrack}


def default_track(kind: Kind) -> Track:
    """The first that takes this kind of data."""
    return next(track for track, inputs in TRACK_INPUTS.items() if kind != "features" or inputs.takes_features)
