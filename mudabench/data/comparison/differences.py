"""The ways in which a column at one site can stand out. Each yields the pairs of site and column that do.

The thresholds leave ordinary shifts alone: other means, spreads, class mixes and shares of gaps.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mudabench.data.comparison.profiles import WIDE, Profile

_FEWEST_ROWS = 8
_CHANCE = 0.01  # that any column of any site is named by chance
_MORE_GAPS = 0.5  # than at the usual site, as a share of the rows
_STUCK_SHARE = 0.99
_SPIKE_SHARE, _SPIKE_RATIO = 0.2, 10
_FEW_VALUES = 12
_USES_OF_A_VALUE = 4  # on average; a small site has few values of a measurement too
_FEWEST_ON_A_SCALE = 4
_NEW_SHARE = 0.05
_ODD_SHARE = 0.1  # of values that other sites lack, where none of theirs is missing
_USUAL_SHARE = 0.02  # a value with less is a rarity, and a column with one may have more that were not seen

_FAR_RATIO = 7  # so that a factor of 10 is found in spite of noise
_LEAST_RATIO = 1.5  # of a column that varies and lies wholly apart, as Fahrenheit does from Celsius
_LEAST_SPREAD_RATIO = 2  # other units change the spread too, and an offset does not
# In standard deviations of a column's logarithms. Among many columns, a few lie a little apart by chance.
_APART, _PLAINLY_APART, _SHARE_APART = 1.5, 5, 0.1


class SiteColumn(NamedTuple):
    """One column at one site."""

    site: int
    column: int


class OtherValues(NamedTuple):
    site: int
    column: int
    own: list[float]
    usual: list[float]
    is_recoded: bool  # whether it lacks one of the usual values too


class OtherUnits(NamedTuple):
    site: int
    column: int
    ratio: float
    usual_site: int


def empty(profile: Profile) -> Iterator[SiteColumn]:
    """Yield the columns that are mostly gaps at a site, and mostly known at another."""
    gaps = profile.gap_share
    stands_out = (gaps - gaps.min(axis=0) >= _MORE_GAPS) & (profile.rows >= _FEWEST_ROWS)
    yield from _cells(stands_out)


def stuck(profile: Profile) -> Iterator[SiteColumn]:
    """Yield the columns that have one value at a site, where they vary too much at the others for that to be chance."""
    is_filled = profile.known >= _FEWEST_ROWS
    is_constant = is_filled & (profile.commonest_share >= _STUCK_SHARE)
    varies = is_filled & ~is_constant
    for site, column in _cells(is_constant & (varies.sum(axis=0) >= is_constant.sum(axis=0))):
        value = profile.commonest[site, column]
        if len(profile.spans) > WIDE and (profile.commonest[varies[:, column], column] == value).any():
            continue  # among many counts, as of words, some are bound to be missing at a site
        other_values = 1 - profile.share_of(value, column)[varies[:, column]].max()
        # An ordinary shift may halve the share of the other values.
        if (1 - other_values / 2) ** profile.known[site, column] < _CHANCE / profile.known.size:
            yield SiteColumn(site, column)


def spikes(profile: Profile) -> Iterator[SiteColumn]:
    """Yield the columns of measurements in which a site keeps repeating one value, as one that fills its gaps does."""
    share = profile.commonest_share
    repeats = (share >= _SPIKE_SHARE) & (share < _STUCK_SHARE) & (share * profile.known >= _FEWEST_ROWS)
    for site, column in _cells(repeats & (share >= _SPIKE_RATIO * share.min(axis=0) / 2)):
        others = (np.arange(len(share)) != site) & (profile.distinct[:, column] > _FEW_VALUES)
        elsewhere = profile.share_of(profile.commonest[site, column], column)[others]
        if others.any() and share[site, column] >= _SPIKE_RATIO * np.median(elsewhere):
            yield SiteColumn(site, column)


def other_values(profile: Profile, is_labelled: Sequence[bool]) -> Iterator[OtherValues]:
    """Yield the columns of a few values in which a site has values that most others never do."""
    is_category = np.array([bool(span.column.values) for span in profile.spans])
    repeats = profile.known >= np.maximum(_FEWEST_ROWS, _USES_OF_A_VALUE * profile.distinct)
    has_few = repeats & (profile.distinct > 1) & ((profile.distinct <= _FEW_VALUES) | is_category)
    quantiles = profile.quantiles
    differs = (np.fmin.reduce(quantiles) != np.fmax.reduce(quantiles)).any(axis=0)
    for column in np.flatnonzero((2 * has_few.sum(axis=0) > len(has_few)) & (differs | is_category)).tolist():
        shares = {site: profile.shares(site, column) for site in np.flatnonzero(has_few[:, column]).tolist()}
        # The usual values are those of most sites. In a tie they are a labelled site's.
        sites_with = Counter(tuple(of_site) for of_site in shares.values())
        usual_site = max(shares, key=lambda site: (sites_with[tuple(shares[site])], is_labelled[site]))
        for site in shares.keys() - {usual_site}:
            if found := _against_the_others(site, column, shares, usual_site, profile):
                yield found


def _against_the_others(
    site: int, column: int, shares: dict[int, dict[float, float]], usual_site: int, profile: Profile
) -> OtherValues | None:
    own, usual = shares[site], shares[usual_site]
    others = [of_site for other, of_site in shares.items() if other != site]
    rows = int(profile.known[site, column])
    chance = math.log(_CHANCE / profile.known.size)

    def at_most_sites(value: float) -> float:
        """Return the share that more than half of the other sites reach."""
        return sorted(of_site.get(value, 0) for of_site in others)[(len(others) - 1) // 2]

    new_share = sum(share for value, share in own.items() if value not in usual and not at_most_sites(value))
    lost_share = sum(min(share, at_most_sites(value)) for value, share in usual.items() if value not in own)
    rows_elsewhere = int(profile.known[:, column].sum()) - rows
    is_new = new_share >= _NEW_SHARE and rows_elsewhere * math.log1p(-new_share / 2) < chance
    if not is_new:
        return None
    is_recoded = rows * math.log1p(-lost_share / 2) < chance
    if not profile.spans[column].column.values and len(usual) >= _FEWEST_ON_A_SCALE:
        # A shift along a scale of ratings or counts gains values at one end, and loses them at the other.
        step = min(np.diff(list(usual)))
        is_off_the_scale = min(own) < min(usual) - 2 * step or max(own) > max(usual) + 2 * step
        unlike = [of_site for of_site in others if of_site.keys() != own.keys()]
        is_alone = not any(value in of_site for of_site in unlike for value in own.keys() - usual.keys())
        is_recoded = is_recoded and is_alone and len(own) == len(usual) and min(usual.values()) >= _USUAL_SHARE
        if not (is_recoded or (is_off_the_scale and min(usual.values()) >= _USUAL_SHARE)):
            return None
    if is_recoded or new_share >= _ODD_SHARE:
        return OtherValues(site, column, list(own), list(usual), is_recoded)
    return None


def other_units(profile: Profile) -> Iterator[OtherUnits]:
    """Yield the columns that are far larger or smaller at a site than at the middle site."""
    is_number = np.array([not span.column.values for span in profile.spans])
    sizes = np.where(is_number & (profile.commonest_share < _STUCK_SHARE), profile.log_size, np.nan)
    measured = np.count_nonzero(~np.isnan(sizes), axis=0)
    every = np.arange(sizes.shape[1])
    middle = np.argsort(sizes, axis=0)[measured // 2, every]  # NaN sorts last
    gaps = sizes - sizes[middle, every]
    middle_noise = profile.log_spread[middle, every]
    noise = np.maximum(profile.log_spread, middle_noise)
    spread, middle_spread = profile.spread, profile.spread[middle, every]
    spread_follows = np.where(
        gaps > 0, spread >= _LEAST_SPREAD_RATIO * middle_spread, middle_spread >= _LEAST_SPREAD_RATIO * spread
    )

    far = spread_follows & (np.abs(gaps) > np.maximum(np.log(_FAR_RATIO), _APART * noise))
    varies = np.minimum(profile.log_spread, middle_noise) > 1e-3
    plain = (far | (varies & (np.abs(gaps) > np.log(_LEAST_RATIO)))) & (np.abs(gaps) > _PLAINLY_APART * noise)
    far |= plain
    is_many = far.sum(axis=1) > _SHARE_APART * np.count_nonzero(~np.isnan(gaps), axis=1)
    for site, column in _cells(far & (plain.any(axis=1) | is_many)[:, None]):
        yield OtherUnits(site, column, float(np.exp(gaps[site, column])), int(middle[column]))


def _cells(holds: NDArray[Any]) -> Iterator[SiteColumn]:
    return (SiteColumn(site, column) for site, column in np.argwhere(holds).tolist())
