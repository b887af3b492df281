"""The level and the spread of each channel, which scale the signals and show what differs between sites."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mudabench.core.text import some_of
from mudabench.data.dataset import Domain, Finding
from mudabench.data.samples import SelectedSamples, whole_and_rows
from mudabench.modalities.showing import MOST_CHANGES_SHOWN, Change, Differences, short_number

_MOST_VALUES = 2**21  # that are examined; more would not change the result
_FEWEST_SIGNALS = 16
_TAIL = 0.001
_OTHER_UNITS = 8.0  # times the other sites' spread. From g to m/s² is 9.8.
_LEAST_GAP = 0.2  # in standard deviations; a report does not list a channel that differs less


class Levels(NamedTuple):
    """The mean and the standard deviation of each channel."""

    mean: NDArray[np.float64]
    spread: NDArray[np.float64]


def some_signals(parts: Sequence[SelectedSamples]) -> NDArray[np.float32]:
    """Return signals from evenly spaced rows of the parts. Rows are in the order of a hash, so these are random."""
    sizes = [len(part.rows) for part in parts]
    most = max(_MOST_VALUES // int(np.prod(parts[0].samples.shape)), _FEWEST_SIGNALS)
    chosen = np.linspace(0, sum(sizes) - 1, min(most, sum(sizes))).astype(int)
    starts = np.cumsum([0, *sizes])
    taken = []
    for part, start, end in zip(parts, starts, starts[1:], strict=False):
        positions = chosen[(start <= chosen) & (chosen < end)] - start
        taken.append(part.samples.array()[part.rows[positions]])
    return np.concatenate(taken)


def channel_levels(signals: NDArray[np.float32]) -> Levels:
    """Return each channel's levels, with its most extreme values clipped so that one wild reading moves nothing."""
    values = signals.transpose(1, 0, 2).reshape(signals.shape[1], -1)
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL], axis=1, keepdims=True, method="nearest")
    clipped = np.where(low < high, values.clip(low, high), values)  # A channel of rare spikes has only extremes.
    return Levels(clipped.mean(axis=1, dtype=np.float64), clipped.std(axis=1, dtype=np.float64))


def compare_channels(domains: Sequence[Domain]) -> Iterator[Finding]:
    """Yield a finding for each site whose channels are flat, or far wider or narrower than at the other sites."""
    spreads = []
    for domain in domains:
        samples = domain.train.samples
        spreads.append(channel_levels(some_signals([SelectedSamples(samples, np.arange(len(samples)))])).spread)
    for position, domain in enumerate(domains):
        own = spreads[position]
        others = np.delete(spreads, position, axis=0)
        usual = np.median(others, axis=0)
        ratios = np.divide(own, usual, out=np.ones_like(own), where=usual > 0)
        if (is_flat := ratios == 0).any():
            sentence = f"At {domain.name}, {_channels(domain, is_flat)} never changes, as it does elsewhere."
            yield Finding(sites=(domain.name,), sentence=sentence, advice="Check that sensor.")
        is_wider = own > _OTHER_UNITS * np.quantile(others, 0.75, axis=0, method="higher")
        is_narrower = own * _OTHER_UNITS < np.quantile(others, 0.25, axis=0, method="lower")
        if (stands_out := (is_wider | is_narrower) & (usual > 0) & ~is_flat).any():
            sentence = (
                f"At {domain.name}, {_channels(domain, stands_out)} varies about {np.median(ratios[stands_out]):.3g} "
                "times as much as elsewhere."
            )
            yield Finding(sites=(domain.name,), sentence=sentence, advice="If it is in other units, convert it.")


def channel_differences(sources: Sequence[Domain], target: Domain) -> Differences:
    """Return the channels whose level or spread differs most between the pooled sources and the target."""

    def levels_of(domains: Sequence[Domain]) -> Levels:
        wholes = [whole_and_rows(domain.train.samples) for domain in domains]
        return channel_levels(some_signals(wholes))

    old = levels_of(sources)
    new = levels_of([target])
    wider = np.maximum(old.spread, new.spread).clip(min=np.finfo(np.float32).tiny)
    gaps = np.hypot(new.mean - old.mean, new.spread - old.spread) / wider
    differing = [at for at in np.argsort(-gaps, kind="stable") if gaps[at] > _LEAST_GAP]

    def described(levels: Levels, channel: int) -> str:
        return f"{short_number(levels.mean[channel])} ± {short_number(levels.spread[channel])}"

    names = target.recording.channel_names if target.recording else ()
    changes = [
        Change(names[at] if names else str(at + 1), described(old, at), described(new, at))
        for at in differing[:MOST_CHANGES_SHOWN]
    ]
    if changes:
        explanation = "These channels differ most in their mean ± standard deviation."
    else:
        explanation = "No channel differs much in its mean or its standard deviation."
    explanation += " The plots hide such differences, since each is drawn to the scale of its own site."
    subject = "Band" if target.recording and target.recording.is_sound else "Channel"
    return Differences(subject=subject, explanation=explanation, changes=changes)


def _channels(domain: Domain, is_meant: NDArray[np.bool_]) -> str:
    """Return the subject of a sentence about these channels."""
    names = domain.recording.channel_names if domain.recording else ()
    listed = [names[at] if names else str(at + 1) for at in np.flatnonzero(is_meant)]
    return f"channel {listed[0]}" if len(listed) == 1 else f"each of the channels {some_of(listed)}"
