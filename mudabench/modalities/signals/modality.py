"""The modality of signals: how they are read, checked and shown, and their default backbones and recipes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mudabench.core.errors import MudabenchError, UsageError
from mudabench.core.names import Setting
from mudabench.core.text import counted, some_of
from mudabench.data.arrays.rows import ArrayContent, ArrayPlace, refuse_column_settings
from mudabench.data.dataset import Domain, Finding, Samples
from mudabench.data.layouts.found import Found, FoundDomain, FoundSplit, Reading
from mudabench.data.recordings.recording import SIGNALS, RecordingFormat, checked_signal, digest_of, ragged
from mudabench.data.recordings.sound import FRAMES_PER_SECOND
from mudabench.data.samples import Ordered, SelectedSamples, Subset, order_array, whole_and_rows
from mudabench.data.settings import SETTINGS_FILE, by_domain, for_domain
from mudabench.modalities.modality import Modality
from mudabench.modalities.showing import Differences, ShownSample
from mudabench.modalities.signals import aligning
from mudabench.modalities.signals.levels import channel_differences, channel_levels, compare_channels, some_signals
from mudabench.modalities.signals.pictures import draw_lanes, draw_signal
from mudabench.store.spec import Recipe

if TYPE_CHECKING:
    from mudabench.modalities.backbones import BackboneChoice
    from mudabench.modalities.inputs import Inputs
    from mudabench.modalities.new_samples import InputFormat, NewSamples

KERNELS = "kernels"
CNN = "cnn-1d"

# Chosen once, on uci-har and myo-emg.
_CNN_RECIPE: dict[str, Setting] = {"steps": 1000, "optimizer": "adam", "lr": 0.001, "lr_schedule": "cosine"}

# An array is taken for signals unasked only if no picture has its proportions.
_MOST_CHANNELS_UNASKED = 15
_LEAST_STEPS_PER_CHANNEL = 4
_DEVIATIONS_SHOWN = 3.0


@dataclass(frozen=True)
class SignalModality(Modality):
    """Samples of (channels, length). They are never resized, cropped or mirrored."""

    name = SIGNALS
    how_to_remove_labels = "remove the labels, or put its recordings directly in its folder"
    has_pictures = True
    how_to_read_pictures = (
        f"Time runs to the right. Each channel is drawn to {_DEVIATIONS_SHOWN:g} standard deviations either side of "
        "its mean at its own site, so the pictures show differences of shape between sites, and not of level."
    )
    backbone_names = (KERNELS, CNN)

    def takes_shape(self, shape: tuple[int, ...]) -> bool:
        if len(shape) != 2:
            return False
        short, long = sorted(shape)
        return 1 < short <= _MOST_CHANNELS_UNASKED and long >= _LEAST_STEPS_PER_CHANNEL * short

    def read_array(self, reading: Reading, origin: ArrayPlace, x: Any, label_column: int | None) -> ArrayContent:
        if not isinstance(x, np.ndarray) or x.ndim > 3:
            raise MudabenchError(
                f"{origin} has the shape {x.shape}, and signals are dense (samples, channels, length)."
            )
        if not origin.rows:  # A table's columns are settled already.
            refuse_column_settings(reading, origin, self.name)
        if x.ndim == 2:
            x = x[:, None]
        elif _has_channels_last(reading, origin, x.shape):
            x = x.transpose(0, 2, 1)
        signals = [checked_signal(f"{origin}: {origin.sample(row)}", values) for row, values in enumerate(x)]
        extremes = np.array([[signal.min(), signal.max()] for signal in signals], float).T
        return ArrayContent(ragged(signals), extremes)

    def align(self, domains: Mapping[str, FoundDomain], reading: Reading) -> None:
        splits = [split for parts in domains.values() for split in parts.values()]
        channels = aligning.commonest_channel_count(splits)
        aligning.refuse_other_channels(splits, channels, whose="Most signals have")
        lengths = {
            name: [signal.shape[1] for split in parts.values() for signal in aligning.signals_of(split)]
            for name, parts in domains.items()
        }
        all_lengths = [length for of_domain in lengths.values() for length in of_domain]
        length = aligning.common_length(all_lengths, channels, reading.settings.length)
        if not reading.settings.length:
            reading.warnings.extend(_lengths_that_follow_the_site(lengths))
        for name, parts in domains.items():
            for split in parts.values():
                facts = {
                    "lengths": (min(all_lengths), max(all_lengths)),
                    "channels_last": for_domain(reading.settings.channels, name) == "last",
                }
                split.recording = (split.recording or RecordingFormat()).model_copy(update=facts)
                signals = aligning.signals_of(split)
                # They are hashed before they are padded, so that a sheet still finds them once the length has changed.
                of_sounds = split.digests or [b""] * len(signals)
                split.digests = [known or digest_of(signal) for known, signal in zip(of_sounds, signals, strict=True)]
                split.content = aligning.at_length(signals, length)
                split.shape = (channels, length)

    def order(self, domain: str, split: FoundSplit, labels: Sequence[int], reading: Reading) -> Ordered:
        assert split.recording is not None
        length = split.shape[1]
        is_whole = split.recording.lengths == (length, length)
        return order_array(split, labels, decoding="" if is_whole else f"length {length}")

    def new_samples(self, expected: "InputFormat") -> "NewSamples":
        from mudabench.modalities.signals.new_samples import NewSignals

        return NewSignals(expected)

    def findings(self, domains: Sequence[Domain], found: Found) -> tuple[Finding, ...]:
        recording = domains[0].recording
        if recording and recording.is_sound:  # Mel bands have no units, and a microphone may well lack some.
            return ()
        return tuple(compare_channels(domains))

    def describe_sample(self, shape: tuple[int, ...]) -> str:
        return self.name  # A model checks their channels itself, and pads or cuts them to its length.

    def describe_shapes(self, shapes: Collection[tuple[int, ...]]) -> str:
        [(channels, length)] = shapes
        return f"signals of {counted(channels, 'channel')} and {counted(length, 'step')}"

    def describe_scale(self, splits: Sequence[FoundSplit]) -> str:
        recording = splits[0].recording
        assert recording is not None
        length = splits[0].shape[1]
        text = ""
        if recording.is_sound:
            text = f"; log-mel bands of sound at {recording.rate:,.0f} Hz, {FRAMES_PER_SECOND} steps a second"
        if recording.lengths != (length, length):
            shortest, longest = recording.lengths
            text += f"; lengths of {shortest:,} to {longest:,} are padded or cut to {length:,}"
        return text

    def pictures(self, samples: Samples, size: int) -> NDArray[np.uint8]:
        return np.array([draw_signal(signal, size, _DEVIATIONS_SHOWN) for signal in _scaled_for_drawing(samples)])

    def show(self, domain: Domain, rows: Sequence[int], size: int) -> list[ShownSample]:
        signals = _scaled_for_drawing(Subset(domain.train.samples, np.array(rows, np.intp)))
        return [ShownSample(picture=draw_lanes(signal, size, _DEVIATIONS_SHOWN)) for signal in signals]

    def differences(self, sources: Sequence[Domain], target: Domain) -> Differences:
        return channel_differences(sources, target)

    def trains_by_default(self, backbone: str) -> bool:
        return backbone == CNN

    def default_backbone(self, dataset: str, *, trains_backbone: bool) -> str:
        return CNN if trains_backbone else KERNELS

    def choose_backbone(self, option: str, dataset: str, *, trains_backbone: bool) -> "BackboneChoice":
        from mudabench.modalities.signals.inputs import choose_backbone

        return choose_backbone(option, dataset, trains_backbone=trains_backbone)

    def default_recipe(self, backbone: "BackboneChoice", *, trains_backbone: bool) -> dict[str, Setting]:
        return {"normalize": "standard", **(_CNN_RECIPE if trains_backbone else {})}

    def check_recipe(self, recipe: Recipe, backbone: "BackboneChoice", *, trains_backbone: bool) -> None:
        if recipe.resize or recipe.crop or recipe.augment or recipe.eval_view != "crop":
            raise UsageError("resize, crop, augment and eval_view apply to images, and this data set holds signals.")
        if recipe.normalize not in ("standard", "none"):
            raise UsageError(f"normalize={recipe.normalize} does not apply to signals. Use standard or none.")

    def inputs_class(self, *, trains_backbone: bool) -> "type[Inputs]":
        from mudabench.modalities.signals.inputs import KernelFeatures, ScaledSignals

        return ScaledSignals if trains_backbone else KernelFeatures


def _scaled_for_drawing(samples: Samples) -> NDArray[np.float32]:
    """Return the signals with each channel on the scale that it has in their whole domain, so that sizes compare."""
    whole, rows = whole_and_rows(samples)
    first_rows = SelectedSamples(whole, np.arange(min(len(whole), 64)))
    mean, spread = channel_levels(some_signals([first_rows]))
    return np.asarray((whole.array()[rows] - mean[:, None]) / np.where(spread > 0, spread, 1)[:, None])


def _has_channels_last(reading: Reading, origin: ArrayPlace, shape: tuple[int, ...]) -> bool:
    """Return whether an array is (samples, length, channels), and ask if it may be and nothing says."""
    stated = for_domain(reading.settings.channels, origin.domain)
    if stated:
        return bool(stated == "last")
    if reading.recording:
        return reading.recording.channels_last
    _, channels, length = shape
    if channels > length > 1:
        raise MudabenchError(
            f"{origin} has the shape {shape}, which would be {channels:,} channels of {length:,} steps, so channels "
            f'and time may be exchanged. In {SETTINGS_FILE}, write channels = "last" if they are at every site, or '
            f"""{by_domain("channels", [origin.domain], '"last"')} if only here. Write channels = "first" if they """
            'are not, or arrays = "features" if these are no signals.'
        )
    return length == 1


def _lengths_that_follow_the_site(lengths: Mapping[str, Sequence[int]]) -> list[str]:
    """Return a warning if each site has windows of one length, and these differ. The rates may then differ too."""
    by_site = {name: of_site[0] for name, of_site in lengths.items() if len(set(of_site)) == 1}
    if len(by_site) < len(lengths) or len(set(by_site.values())) == 1:
        return []
    listed = some_of([f"{name} {length:,}" for name, length in by_site.items()], 12)
    return [
        f"The sites' signals have different lengths ({listed}), and are padded or cut to one. If their sampling rates "
        f"differ, resample them. If not, write the length to use in {SETTINGS_FILE}, as in length = "
        f"{min(by_site.values())}."
    ]
